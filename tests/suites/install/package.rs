//! The archive of `cargo xtask package`, unpacked in a path with spaces.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use offramp_tests::{Run, programs_folder};
use tempfile::TempDir;
use xtask::compilers::{CPU_OFFLOAD, LLVM};
use xtask::shell::root;

use crate::{as_user, printed, wrong_on_llvm};

static ARCHIVE: LazyLock<PathBuf> = LazyLock::new(|| xtask::package::archive().unwrap());

struct Unpacked {
    home: TempDir,
    top: PathBuf,
}

impl Unpacked {
    fn new() -> Result<Self> {
        let home = TempDir::new()?;
        let place = home.path().join("my own tools");
        fs::create_dir(&place)?;
        printed(Run::plain("tar").args(["-xf"]).args([&*ARCHIVE]).folder(&place))?;
        let name = ARCHIVE.file_name().unwrap().to_string_lossy().replace(".tar.gz", "");
        assert_eq!(place.read_dir()?.count(), 1);
        Ok(Self { top: place.join(name), home })
    }

    fn command(&self, program: impl AsRef<Path>) -> Run {
        as_user(program, self.home.path()).folder(self.home.path())
    }

    fn offramp(&self, arguments: &[&str]) -> Run {
        self.command(self.top.join("bin/offramp")).args(arguments)
    }

    /// Runs a script that has the package's command and clang on its `PATH`.
    fn shell(&self, script: &str) -> Run {
        let path = format!("{}/bin:{LLVM}/bin:/usr/bin:/bin", self.top.display());
        self.command("bash").args(["-ec", script]).env("PATH", path).env("TOP", &self.top)
    }
}

#[test]
fn it_runs_a_binary_that_llvms_runtime_gets_wrong() -> Result<()> {
    let (package, program) = (Unpacked::new()?, wrong_on_llvm()?);
    let outcome = package.offramp(&["run", "--"]).args([&program]).finish()?.passed()?;
    assert_eq!(outcome.stderr, "");
    package.command(&program).env("LD_LIBRARY_PATH", package.top.join("lib")).finish()?.passed()?;

    let top = package.top.canonicalize()?;
    for link in printed(package.shell(r#"find "$TOP" -type l"#))?.lines() {
        let is_inside =
            fs::read_link(link)?.is_relative() && fs::canonicalize(link)?.starts_with(&top);
        assert!(is_inside, "{link} leads out of the package");
    }
    Ok(())
}

#[test]
fn a_link_goes_only_where_no_other_user_can_change_it() -> Result<()> {
    let (package, program) = (Unpacked::new()?, wrong_on_llvm()?);
    let (home, open) = (package.home.path(), package.home.path().join(".local/share/offramp"));
    fs::create_dir_all(&open)?;
    fs::set_permissions(&open, fs::Permissions::from_mode(0o777))?;
    package.offramp(&["run", "--"]).args([program]).env("TMPDIR", home).finish()?.passed()?;
    assert_eq!(open.read_dir()?.count(), 0);
    // A program must not be linked to a folder that will be cleared.
    let refused = package.offramp(&["flags", "--arch", "cpu"]).env("TMPDIR", home).finish()?;
    assert_eq!(refused.said(&["another user", "XDG_DATA_HOME"])?.status.code(), Some(2));
    Ok(())
}

#[test]
fn a_cmake_project_builds_for_the_cpu_and_for_a_gpu() -> Result<()> {
    let package = Unpacked::new()?;
    let script = r#"cmake -S "$PROJECT" -B build -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_PREFIX_PATH="$TOP" -DVERSION="$VERSION" -DPLUGIN="$PLUGIN" && cmake --build build"#;
    let build = package.shell(script).env("PROJECT", programs_folder().join("install/project"));
    let build = build.env("VERSION", env!("CARGO_PKG_VERSION"));
    printed(build.env("PLUGIN", root().join("tests/plugins/example.c")))?;
    package.command("build/on_cpu").finish()?.passed()?;
    package.command("build/on_gpu").env("OFFRAMP_DEVICES", "sim").finish()?.passed().map(drop)
}

#[test]
fn its_flags_and_pkg_configs_link_a_program_to_it() -> Result<()> {
    let (package, source) = (Unpacked::new()?, programs_folder().join("install/project/main.c"));
    let by_pkg_config = format!(
        r#"export PKG_CONFIG_PATH="$TOP/lib/pkgconfig"
        eval clang {} '"$SOURCE"' "$(pkg-config --cflags --libs offramp)" && ./a.out"#,
        CPU_OFFLOAD.join(" ")
    );
    for script in [r#"clang $(offramp flags --arch cpu) "$SOURCE" && ./a.out"#, &by_pkg_config] {
        package.shell(script).env("SOURCE", &source).finish()?.passed()?;
    }
    Ok(())
}

#[test]
fn it_has_man_pages_and_completions() -> Result<()> {
    let package = Unpacked::new()?;
    let read = |file: &str| fs::read_to_string(package.top.join("share").join(file));
    assert!(read("man/man1/offramp.1")?.contains(r"offramp\-run(1)"));
    assert!(read("man/man1/offramp-run.1")?.contains(r"\-\-bind\-rank"));
    for file in ["zsh/site-functions/_offramp", "fish/vendor_completions.d/offramp.fish"] {
        assert!(read(file)?.contains("bind-rank"));
    }
    let script = r#"source "$TOP/share/bash-completion/completions/offramp"
        COMP_WORDS=(offramp run --prof); COMP_CWORD=2; _offramp offramp --prof run; echo $COMPREPLY"#;
    assert_eq!(printed(package.shell(script))?, "--profile\n");
    Ok(())
}
