//! The shared libraries that a file links, found but not loaded.
//!
//! The search is the loader's, with the usual folders in place of its cache.

use std::collections::HashSet;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf;
use object::read::elf::Dyn;
use offramp_core::image::elf::{ENDIAN, Elf, is_system_library};
use offramp_system::arch::MULTIARCH;

use crate::find::read_regular;

/// No more names than this are looked for, and in no more folders.
const MAX_LIBRARIES: usize = 1024;
const MAX_FOLDERS: usize = 256;

/// The libraries that `path` needs, directly or not, in the loader's order. The C, C++ and OpenMP
/// libraries are left out, as are those that cannot be found.
pub fn needed_libraries(path: &Path) -> Vec<PathBuf> {
    // Each file, with the `RPATH` that it inherits.
    let mut files: Vec<(PathBuf, Vec<PathBuf>)> = vec![(path.into(), Vec::new())];
    let mut seen: HashSet<PathBuf> = HashSet::new();
    let mut next: usize = 0;
    let usual = format!("/usr/local/lib:/usr/lib/{MULTIARCH}:/lib/{MULTIARCH}:/usr/lib64:/usr/lib");

    while let Some((file, inherited)) = files.get(next).cloned() {
        next += 1;
        let tags = Tags::of(&file).unwrap_or_default();
        let rpath: Vec<PathBuf> =
            tags.rpath.into_iter().chain(inherited).take(MAX_FOLDERS).collect();

        let named = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let named = env::split_paths(&named).filter(|folder| !folder.as_os_str().is_empty());
        let first: Vec<PathBuf> = if tags.runpath.is_empty() { rpath.clone() } else { Vec::new() };
        let folders = first.into_iter().chain(named).chain(tags.runpath);
        let folders: Vec<PathBuf> = folders.chain(env::split_paths(&usual)).collect();

        for name in tags.needed {
            if seen.len() == MAX_LIBRARIES || !seen.insert(name.clone()) {
                continue;
            }
            let found = match name.as_os_str().as_bytes().contains(&b'/') {
                true => Some(name).filter(|file| file.is_file()),
                false => folders.iter().map(|folder| folder.join(&name)).find(|it| it.is_file()),
            };
            files.extend(found.map(|found| (found, rpath.clone())));
        }
    }
    files.into_iter().skip(1).map(|(file, _)| file).collect()
}

#[derive(Default)]
struct Tags {
    needed: Vec<PathBuf>,
    rpath: Vec<PathBuf>,
    runpath: Vec<PathBuf>,
}

impl Tags {
    fn of(path: &Path) -> Option<Self> {
        let bytes: Vec<u8> = read_regular(path).ok()?;
        let file = Elf::parse(&bytes).ok()?;
        let (entries, link) = file.sections().dynamic(ENDIAN, &*bytes).ok()??;
        let strings = file.sections().strings(ENDIAN, &*bytes, link).ok()?;

        let origin: PathBuf = path.canonicalize().ok()?.parent()?.into();
        let expand = |folder: &[u8]| {
            let rest = folder.strip_prefix(b"$ORIGIN").or(folder.strip_prefix(b"${ORIGIN}"));
            let whole = rest.map(|rest| [origin.as_os_str().as_bytes(), rest].concat());
            PathBuf::from(OsStr::from_bytes(whole.as_deref().unwrap_or(folder)))
        };

        let mut tags = Self::default();
        for entry in entries.iter().filter(|entry| entry.is_string(ENDIAN)).take(MAX_LIBRARIES) {
            let text: &[u8] = entry.string(ENDIAN, strings).ok()?;
            let folders =
                || text.split(|&byte| byte == b':').take(MAX_FOLDERS).map(expand).collect();
            match entry.tag32(ENDIAN) {
                Some(elf::DT_NEEDED) if !is_system_library(text) => tags.needed.push(expand(text)),
                Some(elf::DT_RPATH) => tags.rpath = folders(),
                Some(elf::DT_RUNPATH) => tags.runpath = folders(),
                _ => {}
            }
        }
        Some(tags)
    }
}
