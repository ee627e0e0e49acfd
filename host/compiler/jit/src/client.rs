//! Asking the compiler, through the cache.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use offramp_system::fork::PerProcess;
use offramp_system::sync::Mutex;
use offramp_system::{environment, progress, shared_memory};
use serde::de::DeserializeOwned;
use serde_bytes::Bytes;

use crate::cache::{self, Cache, CacheKey};
use crate::embedded;
use crate::protocol::{DUMP_AFTER, DUMP_BEFORE, Effort, JitJob, JitRequest, REFUSAL};
use crate::toolkits::{self, Llvm};
use crate::{BitcodeSymbols, Compilation, Compiled, Target, keep};

const COMPILER: &str = "offramp-jit";
const THIS_PROGRAM: &str = "/proc/self/exe";

type JitAnswer = Result<Arc<[u8]>, String>;
type Answers = BTreeMap<[u8; blake3::OUT_LEN], Arc<OnceLock<JitAnswer>>>;

/// LLVM can have a great deal to say about one fault.
const MAX_LINES: usize = 24;

/// How one run of the compiler ended.
enum CompilerExit {
    Answer(Vec<u8>),
    Refusal(String),
    Crash(String),
}

/// A compiler and its cache.
#[derive(Debug)]
pub struct Jit {
    pub(crate) folder: PathBuf,
    compiler: PathBuf,
    llvm: Llvm,
    cache: Option<Cache>,
    /// Lets threads share a compilation even with no cache. The child of a `fork` starts afresh, since
    /// it would wait for ever for its parent's threads.
    answers: PerProcess<Mutex<Answers>>,
}

impl Jit {
    /// The compiler in `folder`, which is an installation's `lib/offramp`.
    pub fn new(folder: &Path, cache: Option<Cache>) -> Result<Self, String> {
        if !folder.join(COMPILER).is_file() {
            return Err(format!("{} is missing", folder.join(COMPILER).display()));
        }
        Self::with_compiler(folder, folder.join(COMPILER), cache)
    }

    /// The compiler for the calling code, with the user's cache: the Rust program that it is linked
    /// into, or else the one beside its file or on the `PATH`. This takes the loader lock.
    pub fn for_plugin() -> Result<Self, String> {
        let cache = Cache::from_environment(&offramp_system::stderr::warn);
        if embedded::is_available() {
            return Self::embedded(cache);
        }
        let own = offramp_system::loader::own_folder().ok_or("it cannot find its own folder")?;
        let searched = environment::paths("PATH").into_iter().filter(|folder| folder.is_absolute());
        let mut folders = std::iter::once(own.clone()).chain(searched);
        Self::new(&folders.find(|folder| folder.join(COMPILER).is_file()).unwrap_or(own), cache)
    }

    /// The compiler in this very program, which must have [its constructor](embedded).
    pub fn embedded(cache: Option<Cache>) -> Result<Self, String> {
        let program = std::env::current_exe().unwrap_or_default();
        Self::with_compiler(program.parent().unwrap_or(Path::new("/")), THIS_PROGRAM.into(), cache)
    }

    fn with_compiler(
        folder: &Path,
        compiler: PathBuf,
        cache: Option<Cache>,
    ) -> Result<Self, String> {
        Ok(Self {
            folder: folder.into(),
            compiler,
            llvm: Llvm::find()?,
            cache,
            answers: PerProcess::new(),
        })
    }

    /// What `image` is for, and what it defines and imports.
    pub fn symbols(&self, image: &[u8]) -> Result<BitcodeSymbols, String> {
        self.ask(
            JitJob::Symbols(Bytes::new(image)),
            &format!("symbols of {} bytes of bitcode", image.len()),
        )
    }

    /// Compiles an image.
    pub fn compile(&self, compilation: Compilation<'_>) -> Result<Compiled, String> {
        let (target, math) = match &compilation.target {
            Target::Simulator => ("sim", Ok(Vec::new())),
            Target::Checked { .. } => ("checking", Ok(Vec::new())),
            Target::Gpu(arch) => (arch.as_str(), toolkits::math_library(&self.folder, arch)),
        };
        let description =
            format!("code for {target} from {} bytes of bitcode", compilation.image.len());
        let compiled: Compiled =
            self.ask(JitJob::Compile(compilation.clone(), math), &description)?;
        keep::keep_if_asked(&compilation, &compiled.code);
        Ok(compiled)
    }

    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        job: JitJob<'_>,
        description: &str,
    ) -> Result<T, String> {
        let is_small = matches!(job, JitJob::Symbols(_));
        let mut tools =
            vec![self.compiler.clone(), self.llvm.library.clone(), self.llvm.linker.clone()];
        if let JitJob::Compile(_, Ok(math)) = &job {
            tools.extend_from_slice(math);
        }

        let mut request = JitRequest { llvm: self.llvm.clone(), effort: Effort::Full, job };
        let key = key_of(&postcard::to_stdvec(&request).map_err(|why| why.to_string())?, &tools);

        let answers = self.answers.get();
        let slot = *key.as_bytes();
        let shared: Arc<OnceLock<JitAnswer>> = Arc::clone(answers.lock().entry(slot).or_default());
        let answer = shared.get_or_init(|| self.answer(&key, &mut request, description)).clone();
        if !is_small || answer.is_err() {
            answers.lock().remove(&slot);
        }

        postcard::from_bytes(&answer?)
            .map_err(|why| format!("the JIT's answer cannot be read: {why}"))
    }

    fn answer(&self, key: &CacheKey, request: &mut JitRequest<'_>, description: &str) -> JitAnswer {
        // Only the compiler can write these.
        let is_dumping: bool =
            [DUMP_BEFORE, DUMP_AFTER].iter().any(|it| environment::path(it).is_some());
        if let Some(cached) =
            self.cache.as_ref().filter(|_| !is_dumping).and_then(|cache| cache.get(key))
        {
            return Ok(cached.into());
        }
        let describe = || format!("the JIT is working out the {description}");
        let answer = progress::during(&describe, || self.compile_somehow(request))
            .map_err(|why| format!("cannot run the JIT: {why}"))??;
        // A full disk or a read-only home only costs the next run its time.
        let _ = self.cache.as_ref().map(|cache| cache.put(key, description, &answer));
        Ok(answer.into())
    }

    /// Asks again with less optimisation while LLVM fails.
    fn compile_somehow(&self, request: &mut JitRequest<'_>) -> io::Result<Result<Vec<u8>, String>> {
        let crash = match self.run_compiler(request)? {
            CompilerExit::Answer(answer) => return Ok(Ok(answer)),
            CompilerExit::Crash(why) if matches!(request.job, JitJob::Compile(..)) => why,
            CompilerExit::Crash(why) | CompilerExit::Refusal(why) => return Ok(Err(why)),
        };
        for (effort, loss) in
            [(Effort::WithoutOpenMp, "LLVM's OpenMP optimiser"), (Effort::Least, "optimisation")]
        {
            request.effort = effort;
            match self.run_compiler(request)? {
                CompilerExit::Answer(answer) => {
                    offramp_system::stderr::warn(format_args!(
                        "an image is compiled without {loss}, since {crash}"
                    ));
                    return Ok(Ok(answer));
                }
                CompilerExit::Refusal(why) => return Ok(Err(why)),
                CompilerExit::Crash(_) => {}
            }
        }
        Ok(Err(crash))
    }

    /// Uses files and not pipes, since writing to a child that has crashed would kill a C program.
    fn run_compiler(&self, request: &JitRequest<'_>) -> io::Result<CompilerExit> {
        let scratch = || shared_memory::create_file(COMPILER, 0).map(File::from);
        let (mut input, output, errors) = (scratch()?, scratch()?, scratch()?);
        cache::fill(&mut input, &postcard::to_stdvec(request).map_err(io::Error::other)?)?;
        input.rewind()?;

        let mut command = Command::new(&self.compiler);
        if self.compiler == Path::new(THIS_PROGRAM) {
            command.arg0(embedded::NAME);
        }
        command
            .env_remove("LD_PRELOAD")
            .stdin(input)
            .stdout(output.try_clone()?)
            .stderr(errors.try_clone()?);

        // A program that reaps its own children takes the status, so the answer proves itself.
        let status = command.spawn()?.wait();
        let (answer, errors) = (contents(output)?, contents(errors)?);
        let errors = String::from_utf8_lossy(&errors);

        // LLVM only warns of this, and goes on to make code for no real GPU.
        if let Some((gpu, _)) =
            errors.lines().find_map(|line| line.split_once(" is not a recognized processor"))
        {
            return Ok(CompilerExit::Refusal(format!(
                "{} does not know the GPU {gpu}",
                self.llvm.library.display()
            )));
        }

        if let Some((answer, checksum)) = answer.split_last_chunk::<{ blake3::OUT_LEN }>()
            && blake3::hash(answer) == *checksum
        {
            return Ok(CompilerExit::Answer(answer.into()));
        }
        if let Some((_, why)) = errors.split_once(REFUSAL) {
            return Ok(CompilerExit::Refusal(
                why.lines().take(MAX_LINES).collect::<Vec<&str>>().join("\n"),
            ));
        }

        let said: String = cause_in(&errors);
        Ok(CompilerExit::Crash(match status {
            Ok(status) if status.code().is_none() => {
                format!("the JIT crashed ({status}) {said}").trim_end().into()
            }
            _ if said.is_empty() => "the JIT ended with no answer".into(),
            _ => said,
        }))
    }
}

/// The first lines that the compiler wrote, less LLVM's warnings, which come before the cause.
fn cause_in(errors: &str) -> String {
    let lines = errors.lines().filter(|line| !line.is_empty() && !line.starts_with("warning:"));
    lines.take(3).collect::<Vec<&str>>().join("; ")
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes: Vec<u8> = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}

/// The request has the content and the options. A tool is known by its size and time, since hashing
/// LLVM would take longer than a warm run does. Some packagers give every file one time, so the release
/// is hashed too: another's answers may have another layout.
fn key_of(request: &[u8], tools: &[PathBuf]) -> CacheKey {
    let mut hasher = blake3::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    for metadata in tools.iter().filter_map(|tool| tool.metadata().ok()) {
        for number in [metadata.len() as i64, metadata.mtime(), metadata.mtime_nsec()] {
            hasher.update(&number.to_le_bytes());
        }
    }
    hasher.update(request).finalize()
}
