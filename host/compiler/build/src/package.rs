//! A build script's work: building its package's library for each vendor, and linking the images in.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::command::{Result, named_by, output};
use crate::entries::{self, Kernel};
use crate::toolchain::{FOLDER, RustTarget, Toolchain, VENDORS};
use crate::{cargo, ir, rewrite};

fn variable(name: &str) -> Result<String> {
    Ok(env::var(name).map_err(|why| format!("{name}, which cargo gives a build script: {why}"))?)
}

/// Makes finished code from the bitcode in a folder, and gives the options that pack it.
pub type Precompile<'a> = &'a dyn Fn(&Path) -> Result<String>;

pub fn embed_images(precompile: Option<Precompile<'_>>) -> Result<()> {
    println!("cargo::rerun-if-env-changed=OFFRAMP_LLVM");
    let target = variable("TARGET")?;
    // The builds below run this script too.
    if VENDORS.iter().any(|vendor| vendor.triple == target) {
        return Ok(());
    }

    let out = PathBuf::from(variable("OUT_DIR")?);
    if cargo::is_only_checking() {
        go_without(&out, "cargo was only checking when this crate was compiled");
        return Ok(());
    }
    let prepared = Toolchain::new(shared_folder(&out)).and_then(|it| it.prepare().map(|_| it));
    let toolchain = match prepared {
        Ok(toolchain) => toolchain,
        Err(why) if precompile.is_some() => {
            return Err(format!("no GPU images were built: {why}").into());
        }
        Err(why) => {
            let why = format!("no GPU images were built: {why}").replace('\n', " ");
            println!("cargo::warning={why}");
            go_without(&out, &why);
            return Ok(());
        }
    };

    let (manifest, features) = (variable("CARGO_MANIFEST_PATH")?, variable("CARGO_CFG_FEATURE")?);
    let mut hasher = DefaultHasher::new();
    (&manifest, &features).hash(&mut hasher);
    let package =
        Package { manifest, features, key: format!("offramp_images_{:016x}", hasher.finish()) };

    let (mut library, mut images, mut signatures) = (String::new(), String::new(), String::new());
    for vendor in VENDORS {
        let rust: String = match package.compile(&toolchain, vendor) {
            Ok(rust) => rust,
            Err(errors) => return defer(&out, &errors.to_string()),
        };
        library = library_name(&rust).ok_or("rustc did not name the library")?.into();
        watch_sources(&toolchain.built(vendor).join(format!("lib{library}.d")))?;

        let kernels: Vec<Kernel> = Kernel::all_in(&rust)?;
        finish_image(&toolchain, vendor, &out, &rust, &kernels)?;
        images += &format!("--image=file={0}.bc,triple={0},producer=rust ", vendor.triple);
        for Kernel { path, signature, .. } in &kernels {
            signatures += &format!("{} {path} {signature}\n", vendor.triple);
        }
    }
    package.watch_manifests();
    if let Some(precompile) = precompile {
        images += &precompile(&out)?;
    }

    toolchain.llvm(&out, "llvm-offload-binary", &format!("{images}-o images"))?;
    fs::write(out.join("signatures"), signatures)?;
    link_in(&toolchain, &out, &target, &package.key)?;
    println!("cargo::rustc-env=OFFRAMP_GPU_IMAGES={library} {}", package.key);
    Ok(())
}

/// Tells the library's kernels why they have no images. Cargo would reuse this answer, so it is told to
/// watch a file that never exists, which makes the next build ask again.
fn go_without(out: &Path, why: &str) {
    println!("cargo::rustc-env=OFFRAMP_GPU_IMAGES=!{why}");
    println!("cargo::rerun-if-changed={}", out.join("never").display());
}

/// Leaves a GPU's errors for the host's build to fail with, unless that finds ordinary ones first.
fn defer(out: &Path, errors: &str) -> Result<()> {
    let file: PathBuf = out.join("errors");
    fs::write(&file, errors)?;
    println!("cargo::rustc-env=OFFRAMP_GPU_ERRORS={}", file.display());
    go_without(out, "its library does not build for GPUs");
    Ok(())
}

/// A folder in cargo's target folder, so that all packages and profiles share one `core`.
fn shared_folder(out: &Path) -> PathBuf {
    let is_usual = out.ancestors().nth(2).is_some_and(|folder| folder.ends_with("build"));
    out.ancestors().nth(4).filter(|_| is_usual).unwrap_or(out).join(FOLDER)
}

struct Package {
    manifest: String,
    features: String,
    /// A name that no other package in the program has.
    key: String,
}

impl Package {
    /// The library and all that it uses, as LLVM text.
    fn compile(&self, toolchain: &Toolchain, vendor: RustTarget) -> Result<String> {
        // Beside cargo's own output, since cargo will not write it again while that is fresh.
        let text = toolchain.built(vendor).join(&self.key).with_extension("ll");
        let mut cargo = toolchain.cargo(vendor, "rustc");
        cargo.args(["--quiet", "--lib", "--crate-type=staticlib", "--no-default-features"]);
        cargo.args(["--manifest-path", &self.manifest, "--features", &self.features, "--"]);
        output(cargo.arg(format!("--emit=llvm-ir={}", text.display()))).map_err(|why| {
            format!(
                "the library does not build for {}. It must be #![no_std], and what only the host \
                 depends on goes under [target.'cfg(unix)'.dependencies].\n{why}",
                vendor.triple
            )
        })?;
        Ok(fs::read_to_string(text)?)
    }

    fn watch_manifests(&self) {
        let folders = Path::new(&self.manifest).ancestors().skip(1);
        let files = folders.flat_map(|it| [it.join("Cargo.toml"), it.join("Cargo.lock")]);
        files
            .filter(|file| file.is_file())
            .for_each(|file| println!("cargo::rerun-if-changed={}", file.display()));
    }
}

fn library_name(rust: &str) -> Option<&str> {
    rust.lines().find_map(|line| line.strip_prefix("source_filename = \""))?.split('.').next()
}

/// Has the script run again when any file in this Makefile rule changes.
fn watch_sources(rule: &Path) -> Result<()> {
    let rule = fs::read_to_string(rule)?.replace("\\ ", "\0");
    for file in rule.split_whitespace().skip(1) {
        println!("cargo::rerun-if-changed={}", file.replace('\0', " "));
    }
    Ok(())
}

/// Writes bitcode that has the kernels, and only what they use.
fn finish_image(
    toolchain: &Toolchain,
    vendor: RustTarget,
    out: &Path,
    rust: &str,
    kernels: &[Kernel],
) -> Result<()> {
    let (rust, glue) = (rewrite::functions(vendor, rust, kernels), entries::glue(vendor, kernels)?);
    let linked = ir::link(toolchain, vendor, out, &rust, &glue)?;
    let symbols: Vec<String> = kernels.iter().map(Kernel::symbol).collect();
    let exposed: Vec<String> = linked.lines().map(ir::expose_environment).collect();
    fs::write(out.join("exposed.ll"), exposed.join("\n"))?;
    fs::write(out.join("exports"), symbols.join("\n") + "\n__offramp_services\n")?;
    let options = "exposed.ll -passes=internalize,globaldce -internalize-public-api-file=exports";
    toolchain.llvm(out, "opt", &format!("{options} -o {}.bc", vendor.triple)).map(drop)
}

/// Links the file `images` into the library, in the section where clang puts a program's images. The
/// file `signatures` goes with it.
fn link_in(toolchain: &Toolchain, out: &Path, target: &str, symbol: &str) -> Result<()> {
    let size = out.join("images").metadata()?.len();
    let text_size: u64 = out.join("signatures").metadata()?.len();
    let source = format!(
        r#"#![no_std]
        #[repr(C, align(8))] pub struct Bytes([u8; {size}]);
        #[repr(C)] pub struct Images(&'static Bytes, usize, &'static [u8; {text_size}], usize);
        #[unsafe(link_section = ".llvm.offloading")] static BYTES: Bytes = Bytes(*include_bytes!("images"));
        #[unsafe(no_mangle)] pub static {symbol}: Images = Images(&BYTES, {size}, include_bytes!("signatures"), {text_size});"#
    );
    fs::write(out.join("images.rs"), source)?;
    let mut rustc = named_by("RUSTC", "rustc");
    rustc.args(["--edition=2024", "--crate-type=lib", "--crate-name", symbol, "--target", target]);
    rustc
        .args(["--cap-lints=allow", "-Ccodegen-units=1", "--emit=obj", "-o"])
        .arg(out.join("images.o"));
    output(rustc.arg(out.join("images.rs")))?;
    toolchain.llvm(out, "llvm-ar", &format!("rcs lib{symbol}.a images.o"))?;
    println!(
        "cargo::rustc-link-search=native={}\ncargo::rustc-link-lib=static={symbol}",
        out.display()
    );
    Ok(())
}
