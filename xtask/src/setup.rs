//! Installing what a new machine lacks.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use offramp_jit::toolkits;

use crate::compilers::{Clang, LLVM};
use crate::shell::{self, on_path, target};

/// Debian packages, each with a file that shows that it is there.
type Packages = [(&'static str, &'static str)];

const FOR_PROGRAMS: &Packages = &[
    ("clang-22", "/usr/lib/llvm-22/bin/clang"),
    ("clang-tools-22", "/usr/lib/llvm-22/bin/clang-linker-wrapper"),
    ("lld-22", "/usr/lib/llvm-22/bin/ld.lld"),
    ("llvm-22", "/usr/lib/llvm-22/bin/llvm-offload-binary"),
    ("libomp-22-dev", "/usr/lib/llvm-22/lib/libomp.so"),
    ("liboffload-22-dev", "/usr/lib/llvm-22/lib/libomptarget.so"),
];

const FOR_TESTS: &Packages = &[
    ("flang-22", "/usr/lib/llvm-22/bin/flang"),
    ("libflang-22-dev", "/usr/share/doc/libflang-22-dev"),
    ("llvm-22-dev", "/usr/lib/llvm-22/include/llvm-c/Core.h"),
    ("openmpi-bin", "/usr/bin/mpirun.openmpi"),
    ("libopenmpi-dev", "/usr/share/doc/libopenmpi-dev"),
    ("cmake", "/usr/bin/cmake"),
    ("make", "/usr/bin/make"),
    ("pkgconf", "/usr/bin/pkg-config"),
    ("git", "/usr/bin/git"),
    ("valgrind", "/usr/bin/valgrind"),
    ("g++", "/usr/bin/g++"),
    ("gdb", "/usr/bin/gdb"),
    ("libclang-rt-22-dev", "/usr/share/doc/libclang-rt-22-dev"),
    ("chromium", "/usr/bin/chromium"),
];

const FOR_REMOTE: &Packages = &[
    ("openmpi-bin", "/usr/bin/mpirun.openmpi"),
    ("libopenmpi-dev", "/usr/share/doc/libopenmpi-dev"),
    ("openssh-client", "/usr/bin/ssh-keygen"),
];

/// clang 22 and LLVM's runtime.
pub fn for_programs() -> Result<()> {
    install(FOR_PROGRAMS)
}

/// LLVM's tools for bitcode.
pub fn for_device() -> Result<()> {
    install(&[("llvm-22", "/usr/lib/llvm-22/bin/opt")])
}

/// The machine's CUDA toolkit, or else the few parts of one that building needs, under `target/`.
pub fn cuda() -> Result<PathBuf> {
    if let Ok(installed) = toolkits::cuda(&target("tools")) {
        return Ok(installed);
    }
    let home = target("tools/cuda");
    once(&home, |home| {
        let packages = home.join("packages");
        fs::create_dir(&packages)?;
        fetch_conda(&packages, &["--no-deps", "cuda-nvcc-tools=12.9", "cuda-nvvm-tools=12.9"])?;
        for folder in ["bin", "include", "nvvm/libdevice"] {
            fs::create_dir_all(home.join(folder))?;
        }
        // Copied, because flang does not recognise a toolkit through links.
        for file in ["bin/ptxas", "bin/nvlink", "bin/fatbinary", "nvvm/libdevice/libdevice.10.bc"] {
            shell::copy(&packages.join(file), &home.join(file))?;
        }
        // clang reads the toolkit's version from this header.
        fs::write(home.join("include/cuda.h"), "#define CUDA_VERSION 12090\n")?;
        Ok(fs::remove_dir_all(packages)?)
    })?;
    Ok(home)
}

/// The folder above the machine's `amdgcn/bitcode`, or else one under `target/`.
pub fn rocm() -> Result<PathBuf> {
    let installed = toolkits::rocm(&target("tools")).ok();
    if let Some(root) = installed.as_ref().and_then(|bitcode| bitcode.ancestors().nth(2)) {
        return Ok(root.into());
    }
    let home = target("tools/rocm");
    once(&home, |home| fetch_conda(home, &["--no-deps", "rocm-device-libs=6.4.3"])).map(|()| home)
}

/// Where [`for_tests`] unpacks Debian's HIP 5.2, which is too old to use, with its headers.
pub fn old_hip() -> PathBuf {
    target("tools/hip-5")
}

/// The folder in which [`for_tests`] puts the real `cuda.h`. Every host can read this platform's.
pub fn cuda_headers() -> PathBuf {
    target("tools/cuda-headers/targets/x86_64-linux/include")
}

/// What the plugins for real GPUs are checked against.
fn for_drivers() -> Result<()> {
    let hip = "libamdhip64-dev libamdhip64-5 libamd-comgr2 libhsa-runtime64-1 libhsakmt1 libdrm2 \
               libdrm-amdgpu1 libelf1 libnuma1";
    once(&old_hip(), |home| unpack_debian(home, hip))?;
    once(&target("tools/cuda-headers"), |home| {
        fetch_conda(home, &["--no-deps", "cuda-cudart-dev_linux-64=12.9"])
    })
}

/// Where [`for_remote`] unpacks MPICH. Installing it would change which `mpirun` the machine has.
pub fn mpich() -> PathBuf {
    target("tools/mpich")
}

/// Where [`for_remote`] unpacks OpenSSH's server. Installing it would start one.
pub fn sshd() -> PathBuf {
    target("tools/sshd")
}

/// Both MPI libraries, and both ends of ssh.
pub fn for_remote() -> Result<()> {
    install(&[FOR_PROGRAMS, FOR_REMOTE].concat())?;
    once(&mpich(), |home| unpack_debian(home, "mpich libmpich12 libslurm38 libgfortran5"))?;
    once(&sshd(), |home| unpack_debian(home, "openssh-server libwrap0 libnsl2"))
}

/// The compilers of the benchmarks.
pub fn for_benchmarks() -> Result<()> {
    install(&[FOR_PROGRAMS, FOR_TESTS].concat()).and_then(|()| cuda()).map(drop)
}

/// The compilers of the GPU kit's programs.
pub fn for_kit() -> Result<()> {
    for_benchmarks()?;
    rocm()?;
    once(&Clang::V19.home(), |home| unpack_debian_clang(home, 19))
}

pub fn for_tests() -> Result<()> {
    for_kit()?;
    for (component, subcommand) in [("clippy", "clippy"), ("rustfmt", "fmt")] {
        if shell::output(shell::cargo().args([subcommand, "--version"])).is_err() {
            println!("installing {component}");
            shell::run(Command::new("rustup").current_dir(shell::root()).args([
                "component",
                "add",
                component,
            ]))?;
        }
    }
    for_drivers()?;
    for_remote()?;
    once(&Clang::V16.home(), |home| unpack_debian_clang(home, 16))?;
    once(&Clang::V23.home(), fetch_clang_23)
}

fn install(packages: &Packages) -> Result<()> {
    let missing = packages.iter().filter(|(_, file)| !Path::new(file).exists());
    let names: Vec<&str> = missing.map(|&(name, _)| name).collect();
    if names.is_empty() {
        return Ok(());
    }
    println!("installing {}", names.join(", "));
    apt_as_root(&[&["install", "--yes", "--no-install-recommends"], &names[..]].concat())
}

/// Refreshes the package lists and runs `apt-get`, or fails with the one command that would.
fn apt_as_root(arguments: &[&str]) -> Result<()> {
    let script =
        format!("apt-get update && DEBIAN_FRONTEND=noninteractive apt-get {}", arguments.join(" "));
    if on_path("apt-get").is_none() {
        bail!("this is not Debian, so install the equivalent of: apt-get {}", arguments.join(" "));
    }
    if rustix::process::geteuid().is_root() {
        shell::run(Command::new("sh").args(["-c", &script]))
    } else if shell::output(Command::new("sudo").args(["--non-interactive", "true"])).is_ok() {
        shell::run(Command::new("sudo").args(["sh", "-c", &script]))
    } else {
        bail!("that needs root. Run this, and then try again:\n\n    sudo sh -c '{script}'")
    }
}

/// Fills `home` unless an earlier run finished doing so.
fn once(home: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let marker = home.join(".complete");
    if !marker.exists() {
        println!("fetching {}", home.display());
        shell::empty_folder(home)?;
        fill(home)?;
        fs::write(marker, "")?;
    }
    Ok(())
}

fn unpack_debian_clang(home: &Path, version: u32) -> Result<()> {
    let packages = "clang-V clang-tools-V libclang-cppV libclang1-V libclang-common-V-dev libllvmV llvm-V \
                    llvm-V-linker-tools lld-V libomp-V-dev libomp5-V";
    unpack_debian(home, &packages.replace('V', &version.to_string()))
}

/// Downloads the packages and unpacks them into `home`, which needs no root.
fn unpack_debian(home: &Path, packages: &str) -> Result<()> {
    let downloads = home.join("downloads");
    fs::create_dir(&downloads)?;
    let download = || {
        shell::output(
            Command::new("apt-get")
                .current_dir(&downloads)
                .arg("download")
                .args(packages.split_whitespace()),
        )
    };
    if download().is_err() {
        // The package lists may be missing or stale.
        apt_as_root(&["check"])?;
        download()?;
    }
    for package in downloads.read_dir()? {
        shell::output(Command::new("dpkg").arg("--extract").arg(package?.path()).arg(home))?;
    }
    Ok(fs::remove_dir_all(downloads)?)
}

fn fetch_clang_23(home: &Path) -> Result<()> {
    fetch_conda(home, &["clang=23", "llvm-openmp=23"])?;
    fs::create_dir(home.join("borrowed"))?;
    for tool in ["clang-linker-wrapper", "llvm-offload-binary"] {
        symlink(Path::new(LLVM).join("bin").join(tool), home.join("borrowed").join(tool))?;
    }
    Ok(())
}

fn fetch_conda(home: &Path, packages: &[&str]) -> Result<()> {
    fs::remove_dir(home)?;
    offramp_build::internal::conda_create(home, packages).map_err(anyhow::Error::from_boxed)
}
