//! Asking the compiler, through the cache.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use offramp_system::environment;
use serde::de::DeserializeOwned;
use serde_bytes::Bytes;

use crate::cache::{self, Cache, Key};
use crate::embedded;
use crate::protocol::{Effort, Job, REFUSAL, Request};
use crate::toolkits::{self, Llvm};
use crate::{Compilation, Compiled, Symbols, Target, keep};

const COMPILER: &str = "offramp-jit";
const THIS_PROGRAM: &str = "/proc/self/exe";

type ProcessAndKey = (u32, [u8; blake3::OUT_LEN]);
type Answer = Result<Arc<[u8]>, String>;
type Answers = BTreeMap<ProcessAndKey, Arc<OnceLock<Answer>>>;

/// LLVM can have a great deal to say about one fault.
const MAX_LINES: usize = 24;

/// How one run of the compiler ended.
enum Outcome {
    Answer(Vec<u8>),
    Refusal(String),
    Crash(String),
}

/// A compiler and its cache.
#[derive(Debug)]
pub struct Jit {
    folder: PathBuf,
    compiler: PathBuf,
    llvm: Llvm,
    cache: Option<Cache>,
    /// This process's answers, so that threads share a compilation even with no cache. A process id
    /// is in the key because the child of a `fork` would wait for ever for its parent's threads.
    answers: Mutex<Answers>,
    /// The process that made it.
    process: u32,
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
            let program = std::env::current_exe().unwrap_or_default();
            let folder = program.parent().unwrap_or(Path::new("/"));
            return Self::with_compiler(folder, THIS_PROGRAM.into(), cache);
        }
        let own = offramp_system::loader::own_folder().ok_or("it cannot find its own folder")?;
        let searched = environment::paths("PATH").into_iter().filter(|folder| folder.is_absolute());
        let mut folders = std::iter::once(own.clone()).chain(searched);
        Self::new(&folders.find(|folder| folder.join(COMPILER).is_file()).unwrap_or(own), cache)
    }

    fn with_compiler(
        folder: &Path,
        compiler: PathBuf,
        cache: Option<Cache>,
    ) -> Result<Self, String> {
        let (folder, llvm) = (folder.into(), Llvm::find()?);
        Ok(Self {
            folder,
            compiler,
            llvm,
            cache,
            answers: Mutex::default(),
            process: std::process::id(),
        })
    }

    /// What `image` is for, and what it defines and imports.
    pub fn symbols(&self, image: &[u8]) -> Result<Symbols, String> {
        self.ask(
            Job::Symbols(Bytes::new(image)),
            &format!("symbols of {} bytes of bitcode", image.len()),
        )
    }

    /// Compiles an image.
    pub fn compile(&self, compilation: Compilation<'_>) -> Result<Compiled, String> {
        let (target, math) = match &compilation.target {
            Target::Simulator => ("sim", Ok(Vec::new())),
            Target::Gpu(arch) => (arch.as_str(), toolkits::math_library(&self.folder, arch)),
        };
        let description =
            format!("code for {target} from {} bytes of bitcode", compilation.image.len());
        let compiled: Compiled = self.ask(Job::Compile(compilation.clone(), math), &description)?;
        keep::keep_if_asked(&compilation, &compiled.code);
        Ok(compiled)
    }

    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        job: Job<'_>,
        description: &str,
    ) -> Result<T, String> {
        let is_small = matches!(job, Job::Symbols(_));
        let mut tools =
            vec![self.compiler.clone(), self.llvm.library.clone(), self.llvm.linker.clone()];
        if let Job::Compile(_, Ok(math)) = &job {
            tools.extend_from_slice(math);
        }
        let mut request = Request { llvm: self.llvm.clone(), effort: Effort::Full, job };
        let key = key_of(&postcard::to_stdvec(&request).map_err(|why| why.to_string())?, &tools);
        let slot = (std::process::id(), *key.as_bytes());
        let shared: Arc<OnceLock<Answer>> = self
            .answers()
            .map(|mut all| Arc::clone(all.entry(slot).or_default()))
            .unwrap_or_default();
        let answer = shared.get_or_init(|| self.answer(&key, &mut request, description)).clone();
        if (!is_small || answer.is_err())
            && let Some(mut all) = self.answers()
        {
            all.remove(&slot);
        }
        postcard::from_bytes(&answer?)
            .map_err(|why| format!("the JIT's answer cannot be read: {why}"))
    }

    /// The child of a `fork` may have got the lock held, so it does without rather than wait.
    fn answers(&self) -> Option<MutexGuard<'_, Answers>> {
        if self.process == std::process::id() {
            Some(self.answers.lock().unwrap_or_else(PoisonError::into_inner))
        } else {
            self.answers.try_lock().ok()
        }
    }

    fn answer(&self, key: &Key, request: &mut Request<'_>, description: &str) -> Answer {
        if let Some(cached) = self.cache.as_ref().and_then(|cache| cache.get(key)) {
            return Ok(cached.into());
        }
        let answer =
            self.compile_somehow(request).map_err(|why| format!("cannot run the JIT: {why}"))??;
        // A full disk or a read-only home only costs the next run its time.
        let _ = self.cache.as_ref().map(|cache| cache.put(key, description, &answer));
        Ok(answer.into())
    }

    /// Asks again with less optimisation while LLVM fails.
    fn compile_somehow(&self, request: &mut Request<'_>) -> io::Result<Result<Vec<u8>, String>> {
        let crash = match self.run_compiler(request)? {
            Outcome::Answer(answer) => return Ok(Ok(answer)),
            Outcome::Crash(why) if matches!(request.job, Job::Compile(..)) => why,
            Outcome::Crash(why) | Outcome::Refusal(why) => return Ok(Err(why)),
        };
        for (effort, loss) in
            [(Effort::WithoutOpenMp, "LLVM's OpenMP optimiser"), (Effort::Least, "optimisation")]
        {
            request.effort = effort;
            match self.run_compiler(request)? {
                Outcome::Answer(answer) => {
                    offramp_system::stderr::warn(format_args!(
                        "an image is compiled without {loss}, since {crash}"
                    ));
                    return Ok(Ok(answer));
                }
                Outcome::Refusal(why) => return Ok(Err(why)),
                Outcome::Crash(_) => {}
            }
        }
        Ok(Err(crash))
    }

    /// Uses files and not pipes, since writing to a child that has crashed would kill a C program.
    fn run_compiler(&self, request: &Request<'_>) -> io::Result<Outcome> {
        let scratch =
            || rustix::fs::memfd_create(COMPILER, rustix::fs::MemfdFlags::CLOEXEC).map(File::from);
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
            return Ok(Outcome::Refusal(format!(
                "{} does not know the GPU {gpu}",
                self.llvm.library.display()
            )));
        }
        if let Some((answer, checksum)) = answer.split_last_chunk::<{ blake3::OUT_LEN }>()
            && blake3::hash(answer) == *checksum
        {
            return Ok(Outcome::Answer(answer.into()));
        }
        if let Some((_, why)) = errors.split_once(REFUSAL) {
            return Ok(Outcome::Refusal(
                why.lines().take(MAX_LINES).collect::<Vec<&str>>().join("\n"),
            ));
        }
        let said: String = cause_in(&errors);
        Ok(Outcome::Crash(match status {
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
fn key_of(request: &[u8], tools: &[PathBuf]) -> Key {
    let mut hasher = blake3::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    for metadata in tools.iter().filter_map(|tool| tool.metadata().ok()) {
        for number in [metadata.len() as i64, metadata.mtime(), metadata.mtime_nsec()] {
            hasher.update(&number.to_le_bytes());
        }
    }
    hasher.update(request).finalize()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::Jit;

    #[test]
    fn the_child_of_a_fork_does_not_wait_for_a_lock_that_it_got_held() {
        let made = Jit::with_compiler(Path::new("/"), "/bin/true".into(), None).unwrap();
        let inherited = Jit { process: 0, ..made };
        let _held = inherited.answers.lock().unwrap();
        assert_eq!(inherited.symbols(b""), Err("the JIT ended with no answer".into()));
    }
}
