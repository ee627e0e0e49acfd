//! The cache of compiled images: one file for each, with no index, so that any number of processes
//! can share it. Nothing that goes wrong here is worse than a miss.
//!
//! An entry is [`MAGIC`], a checksum of its key and the rest, a line that describes it, and the result.

use std::fmt;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use offramp_system::environment::{boolean, path, setting, size};
use offramp_system::process::{self, file_size_limit};

/// Its last byte is the format's version. An entry of any other version is a miss.
const MAGIC: &[u8; 8] = b"OFFRAMP1";
const EXTENSION: &str = "entry";

/// What a file is called until it is whole. One that a crash leaves behind is evicted like an entry.
const UNFINISHED_PREFIX: &str = "unfinished-";

/// Offramp's own, and AdaptiveCpp's under its present and former names.
const READ_ONLY_VARIABLES: [&str; 3] = [
    "OFFRAMP_CACHE_READ_ONLY",
    "ACPP_RT_NO_JIT_CACHE_POPULATION",
    "HIPSYCL_RT_NO_JIT_CACHE_POPULATION",
];

/// A larger file is a miss, and is not read.
const MAX_ENTRY: u64 = 1 << 30;

const DEFAULT_CAP: u64 = 1 << 30;

/// A hash of everything that a result depends on.
pub type CacheKey = blake3::Hash;

/// A folder of entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    /// Where it is. It need not exist.
    pub folder: PathBuf,
    /// The most bytes that it keeps. The least recently used entries go first.
    pub cap: u64,
    /// Whether it must not be changed.
    pub is_read_only: bool,
}

/// One file of the cache.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Where it is.
    pub path: PathBuf,
    /// Its size in bytes.
    pub size: u64,
    /// When it was last written or used.
    pub used: SystemTime,
}

impl Listing {
    /// What the entry holds, or `None` if it is damaged or not to be trusted.
    pub fn description(&self) -> Option<String> {
        let key = CacheKey::from_hex(self.path.file_stem()?.as_encoded_bytes()).ok()?;
        let (_, entry) = read_trusted(&self.path)?;
        // Releases may share the folder, and only its own can judge an entry.
        let [name @ .., version] = MAGIC;
        if entry.strip_prefix(name)?.first()? != version {
            return Some("an entry of another release".into());
        }
        open(&key, &entry).map(|(description, _)| String::from_utf8_lossy(description).into())
    }
}

/// An entry is code that will run, so it must be one that only this user or root could write.
fn read_trusted(path: &Path) -> Option<(File, Vec<u8>)> {
    // Opening a pipe would wait for a writer.
    let mut file: File = path.is_file().then(|| File::open(path))?.ok()?;
    let metadata: fs::Metadata = file.metadata().ok()?;
    if ![0, process::user()].contains(&metadata.uid())
        || metadata.mode() & 0o022 != 0
        || metadata.len() > MAX_ENTRY
    {
        return None;
    }
    let mut entry: Vec<u8> = Vec::new();
    file.read_to_end(&mut entry).ok()?;
    Some((file, entry))
}

/// Fills a new file. Writing past `ulimit -f` would kill the program, so that is an error first.
pub(crate) fn fill(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    if bytes.len() as u64 > file_size_limit() {
        let why: String =
            format!("a file of {} bytes is more than `ulimit -f` allows", bytes.len());
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    }
    file.write_all(bytes)
}

fn checksum(key: &CacheKey, body: &[u8]) -> blake3::Hash {
    blake3::keyed_hash(key.as_bytes(), body)
}

/// The contents of an entry's file.
pub fn seal(key: &CacheKey, description: &str, result: &[u8]) -> Vec<u8> {
    let body = [description.replace('\n', " ").as_bytes(), b"\n", result].concat();
    [MAGIC, &checksum(key, &body).as_bytes()[..], &body].concat()
}

/// An entry's description and result, unless it is damaged or for another key.
pub fn open<'a>(key: &CacheKey, entry: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (stated, body) = entry.strip_prefix(MAGIC)?.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    let end =
        body.iter().position(|&byte| byte == b'\n').filter(|_| checksum(key, body) == *stated)?;
    Some((&body[..end], &body[end + 1..]))
}

impl Cache {
    /// The user's cache, as the environment describes it, or `None` if there is no home to put it in.
    pub fn from_environment(warn: &dyn Fn(fmt::Arguments<'_>)) -> Option<Self> {
        let absolute = |name: &str| path(name).filter(|path| path.is_absolute());
        let base = || absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
        let folder = path("OFFRAMP_CACHE_DIR").or_else(|| Some(base()?.join("offramp")))?;
        Some(Self {
            folder: std::path::absolute(folder).ok()?,
            cap: setting("OFFRAMP_CACHE_SIZE", "a size such as 500M", size, warn)
                .unwrap_or(DEFAULT_CAP),
            is_read_only: READ_ONLY_VARIABLES
                .iter()
                .any(|name| setting(name, "a boolean", boolean, warn) == Some(true)),
        })
    }

    fn path_of(&self, key: &CacheKey) -> PathBuf {
        self.folder.join(key.to_hex().as_str()).with_extension(EXTENSION)
    }

    /// The result that is stored for `key`.
    pub fn get(&self, key: &CacheKey) -> Option<Vec<u8>> {
        let (file, entry) = read_trusted(&self.path_of(key))?;
        let (_, result) = open(key, &entry)?;
        if !self.is_read_only {
            // Failing to mark it only makes it look older.
            let _ = file.set_modified(SystemTime::now());
        }
        Some(result.into())
    }

    /// Stores a result unless the cache is read-only, and evicts what no longer fits.
    pub fn put(&self, key: &CacheKey, description: &str, result: &[u8]) -> io::Result<()> {
        let entry: Vec<u8> = seal(key, description, result);
        if self.is_read_only || entry.len() as u64 > self.cap.min(MAX_ENTRY) {
            return Ok(());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut file = tempfile::Builder::new()
            .prefix(UNFINISHED_PREFIX)
            .suffix(&format!(".{EXTENSION}"))
            .tempfile_in(&self.folder)?;
        fill(file.as_file_mut(), &entry)?;
        // The kernel's own stamp is coarse, and could make this look older than an entry just used.
        let _ = file.as_file().set_modified(SystemTime::now());
        file.persist(self.path_of(key))?;
        let mut kept: u64 = 0;
        for listing in self.list()? {
            kept += listing.size;
            if kept > self.cap {
                remove(&listing.path)?;
            }
        }
        Ok(())
    }

    /// The cache's own files, most recently used first. Others in its folder are left alone.
    pub fn list(&self) -> io::Result<Vec<Listing>> {
        let files = match self.folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?,
        };
        // Another process may remove a file at any moment.
        let listing = |file: io::Result<fs::DirEntry>| {
            let path = Some(file.ok()?.path())
                .filter(|path| path.extension().is_some_and(|it| it == EXTENSION))?;
            let stem = path.file_stem()?.to_str()?;
            let is_ours = CacheKey::from_hex(stem).is_ok() || stem.starts_with(UNFINISHED_PREFIX);
            let metadata = path.metadata().ok().filter(|metadata| is_ours && metadata.is_file())?;
            Some(Listing { size: metadata.len(), used: metadata.modified().ok()?, path })
        };
        let mut listings: Vec<Listing> = files.filter_map(listing).collect();
        listings.sort_by_key(|listing| std::cmp::Reverse(listing.used));
        Ok(listings)
    }

    /// Removes every entry, and says how many there were.
    pub fn clear(&self) -> io::Result<usize> {
        let listings = self.list()?;
        listings.iter().try_for_each(|listing| remove(&listing.path)).map(|()| listings.len())
    }
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
