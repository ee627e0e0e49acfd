//! Building HCF objects, the host files that embed them, and arrays.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Result, ensure};
use bytemuck::Pod;
use offramp_core::hcf::{HcfImage, HcfKernel, Object, ObjectId, Parameter, ParameterKind};
use offramp_tests::{Double, Outcome, Run, offramp, programs_folder};
use tempfile::TempDir;
use xtask::compilers::Clang;
use xtask::dist::Profile;
use xtask::shell::{self, target};

/// Above 2^63, as real ids often are.
pub const MAIN: u64 = 18_000_000_000_000_000_001;
pub const TWIST: u64 = 2;
pub const BEND: u64 = 3;

/// A parameter is `p`, or `i`, `f` or `o` with a size, and then any annotations after `+`.
const KERNELS: [(&str, &str); 16] = [
    ("add", "p p p i8"),
    ("places", "p"),
    ("reduce", "i8 p p"),
    ("reverse", "p i4 i4"),
    ("rotate", "p+restrict"),
    ("atomics", "p p"),
    ("groups", "p"),
    ("math", "p f8"),
    ("reflect", "p"),
    ("memories", "p o24 p"),
    ("scale", "p+restrict p+restrict f4+specialized i4+specialized"),
    ("call", "p"),
    ("sort", "p"),
    ("misdeclared", "p"),
    ("check", "i4"),
    ("dynamic", "p+fcall_specialized_config"),
];

pub fn source(name: &str) -> PathBuf {
    programs_folder().join("sycl").join(name)
}

/// Compiles a source once for all the tests and processes that want it so.
pub fn compiled(name: &str, flags: &[&str]) -> Result<PathBuf> {
    let mut digest = DefaultHasher::new();
    (fs::read(source(name))?, fs::read(source("builtins.h"))?, flags).hash(&mut digest);
    fs::create_dir_all(target("programs"))?;
    let path = target(&format!("programs/sycl-{:016x}", digest.finish()));
    let lock = fs::File::create(path.with_extension("lock"))?;
    lock.lock()?;
    if !path.exists() {
        let mut clang = Clang::V22.compiler(&source(name));
        shell::output(clang.args(["-Wall", "-Werror", "-o"]).arg(&path).args(flags))?;
    }
    Ok(path)
}

fn image(name: &str, flag: &str, exports: &[&str], imports: &[&str]) -> Result<HcfImage> {
    let flags = ["-c", "-emit-llvm", "-g", "-fPIE", "-fno-math-errno", flag];
    let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    Ok(HcfImage {
        name: "llvm-ir.global".into(),
        format: HcfImage::BITCODE.into(),
        variant: "global-module".into(),
        exports: names(exports),
        imports: names(imports),
        bytes: fs::read(compiled(name, &flags)?)?,
    })
}

pub fn kernel(name: &str, table: &str) -> HcfKernel {
    let mut offset = 0;
    let parameter = |word: &str| {
        let mut parts = word.split('+');
        let (kind, size) = parts.next().unwrap().split_at(1);
        let size: u32 = size.parse().unwrap_or(8);
        let kind = match kind {
            "p" => ParameterKind::Pointer,
            "i" => ParameterKind::Integer,
            "f" => ParameterKind::FloatingPoint,
            _ => ParameterKind::Other,
        };
        offset += size;
        let annotations = parts.map(String::from).collect();
        Parameter { original_index: 0, offset: offset - size, size, kind, annotations }
    };
    let (images, parameters) = (vec!["llvm-ir.global".into()], table.split(' ').map(parameter));
    HcfKernel {
        name: name.into(),
        images,
        parameters: parameters.collect(),
        ..HcfKernel::default()
    }
}

fn object(id: u64, image: HcfImage, kernels: Vec<HcfKernel>) -> Object {
    let generator = "hipSYCL SSCP".into();
    Object { id: ObjectId(id), generator, images: vec![image], kernels, malformed: vec![] }
}

/// Unoptimised, as AdaptiveCpp leaves device code.
pub fn main_object() -> Result<Object> {
    let imports = ["_Z5twistf", "_Z33__spirv_BuiltInGlobalInvocationIdi"];
    let kernels = KERNELS.map(|(name, table)| kernel(name, table)).into();
    Ok(object(MAIN, image("kernels.cpp", "-O0", &[], &imports)?, kernels))
}

/// Exports `twist`, which multiplies what `bend` gives.
pub fn twist_object(id: u64, factor: u32) -> Result<Object> {
    let image = image("library.cpp", &format!("-DFACTOR={factor}"), &["_Z5twistf"], &["_Z4bendf"])?;
    Ok(object(id, image, vec![kernel("call", "p")]))
}

/// Exports `bend`, a square root.
pub fn bend_object() -> Result<Object> {
    Ok(object(BEND, image("library.cpp", "-O2", &["_Z4bendf"], &[])?, vec![]))
}

pub fn acpp_library() -> PathBuf {
    Profile::Release.lib().join("libofframp_acpp.so")
}

/// Where a kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Cpu,
    Sim(&'static str),
    Driver(Double),
}

pub const PLACES: [Place; 3] = [Place::Cpu, Place::Sim("nvidia"), Place::Sim("amd")];

/// A folder to work in.
pub struct Scratch(TempDir);

impl Scratch {
    /// With [`main_object`] as `main.hcf`.
    pub fn new() -> Result<Self> {
        let scratch = Self(TempDir::new()?);
        scratch.put("main.hcf", main_object()?.write()?)?;
        Ok(scratch)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<PathBuf> {
        fs::write(self.path(name), bytes)?;
        Ok(self.path(name))
    }

    /// Builds a host file that embeds `object`. An object file's flags must have `-c`.
    pub fn embed(&self, name: &str, object: &Object, flags: &[&str]) -> Result<PathBuf> {
        let embedded = self.put(&format!("{name}.hcf"), object.write()?)?;
        let mut clang = Clang::V22.compiler(&source("host.c"));
        clang.current_dir(self.path("")).args(["-std=c23", "-O1", "-fPIC", "-o", name]).args(flags);
        clang.args([format!("-DFILE={embedded:?}"), format!("-DID={}u", object.id)]);
        if !flags.contains(&"-c") {
            clang.args(["-L.", "-Wl,-rpath,$ORIGIN"]).arg(acpp_library());
            clang.arg(format!("-Wl,-rpath,{}", Profile::Release.lib().display()));
        }
        shell::output(&mut clang)?;
        Ok(self.path(name))
    }

    /// Writes an array as NumPy would, with this code for its type.
    pub fn put_array<T: Pod>(&self, name: &str, code: &str, values: &[T]) -> Result<()> {
        let shape = values.len();
        let header =
            format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape},), }}");
        let header = format!("{header:117}\n");
        let parts = [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), bytemuck::cast_slice(values)];
        self.put(name, parts.concat()).map(drop)
    }

    pub fn array<T: Pod>(&self, name: &str) -> Result<Vec<T>> {
        let bytes = fs::read(self.path(name))?;
        let data = &bytes[10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]))..];
        Ok(data.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }

    /// The `offramp` command with these words, in this folder.
    pub fn command(&self, place: Place, words: &str) -> Result<Run> {
        let run = offramp()?.folder(self.0.path()).args(words.split_whitespace());
        let run = run.env("OFFRAMP_CACHE_DIR", target("test-cache"));
        match place {
            Place::Cpu => Ok(run.env("OFFRAMP_DEVICES", "cpu")),
            Place::Sim(vendor) => {
                Ok(run.env("OFFRAMP_DEVICES", "sim").env("OFFRAMP_SIM_VENDOR", vendor))
            }
            Place::Driver(double) => run.with_double(double),
        }
    }

    pub fn launch(&self, place: Place, words: &str) -> Result<Outcome> {
        succeeded(self.command(place, &format!("launch {words}"))?.finish()?)
    }

    /// Fails unless the command does, with each of `parts` in what it says.
    pub fn refused(&self, place: Place, words: &str, parts: &[&str]) -> Result<Outcome> {
        let outcome = self.command(place, words)?.finish()?;
        ensure!(outcome.status.code() == Some(2), "`{words}` gave {outcome:?}");
        outcome.said(parts)
    }
}

pub fn succeeded(outcome: Outcome) -> Result<Outcome> {
    ensure!(outcome.status.success(), "{}: {}", outcome.status, outcome.stderr);
    Ok(outcome)
}

/// Runs the calling test's `body` in a process of its own, which has a cache and a dump folder of its
/// own. The body is given the folder above those. Returns what the process printed.
pub fn alone(body: impl FnOnce(&Path) -> Result<()>) -> Result<Option<Outcome>> {
    const FOLDER: &str = "SYCL_TEST_FOLDER";
    if let Some(folder) = env::var_os(FOLDER) {
        return body(folder.as_ref()).map(|()| None);
    }
    let (folder, test) = (TempDir::new()?, thread::current());
    let outcome = Run::plain(env::current_exe()?)
        .args(["--exact", test.name().unwrap(), "--nocapture"])
        .env(FOLDER, folder.path())
        .env("OFFRAMP_CACHE_DIR", folder.path().join("cache"))
        .env("ACPP_HCF_DUMP_DIRECTORY", folder.path().join("dump folder"))
        .finish()?;
    ensure!(outcome.stdout.contains("1 passed"), "{}{}", outcome.stdout, outcome.stderr);
    Ok(Some(outcome))
}
