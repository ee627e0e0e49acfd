//! The cache's keys and entries, through the library.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::PathBuf;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use offramp_jit::cache::{Cache, CacheKey};
use offramp_jit::{Compilation, Compiled, Target};
use tempfile::TempDir;

use crate::fixtures::{StandIn, bitcode, cache_in, compile, gpu};

const RESULT: &[u8] = b"a result\nof two lines";

fn key(number: u8) -> CacheKey {
    CacheKey::from_bytes([number; 32])
}

/// Stores [`RESULT`], and returns its file.
fn store(cache: &Cache, number: u8) -> Result<PathBuf> {
    cache.put(&key(number), "a description", RESULT)?;
    Ok(cache.folder.join(format!("{}.entry", key(number))))
}

fn hits(cache: &Cache) -> Vec<u8> {
    (0..10).filter(|&number| cache.get(&key(number)).as_deref() == Some(RESULT)).collect()
}

fn backdate(path: &PathBuf, seconds: u64) -> Result<()> {
    Ok(File::open(path)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))?)
}

#[test]
fn the_key_has_all_that_the_code_depends_on() -> Result<()> {
    let (compiler, folder) = (StandIn::counted()?, TempDir::new()?);
    let built = |name: &str, flag: &str| bitcode(name, "sm_80", &[flag]);
    let (one, two) = (built("scale.c", "-DOFFSET=1")?, built("scale.c", "-DOFFSET=2")?);
    let (five, six) = (built("provider.c", "-DFACTOR=5")?, built("provider.c", "-DFACTOR=6")?);
    let importer = built("importer.c", "-Wall")?;
    let plain = Compilation::new(&one, [], gpu("sm_80"));
    let variants = [
        plain.clone(),
        Compilation::new(&two, [], gpu("sm_80")),
        Compilation::new(&one, [], gpu("sm_90")),
        Compilation::new(&one, [], Target::Simulator),
        Compilation::new(&importer, [&five[..]], gpu("sm_80")),
        Compilation::new(&importer, [&six[..]], gpu("sm_80")),
    ];
    let compile_all = |variants: &[Compilation<'_>]| -> Result<Vec<Compiled>> {
        let jit = compiler.jit(Some(cache_in(folder.path())))?;
        variants.iter().map(|variant| compile(&jit, variant.clone())).collect()
    };
    let cold = compile_all(&variants)?;
    assert_eq!(compiler.runs(), variants.len());
    assert!((0..cold.len()).all(|index| !cold[..index].contains(&cold[index])));
    assert!(compile_all(&variants)? == cold);
    assert_eq!(compiler.runs(), variants.len());

    backdate(&compiler.compiler(), 1)?;
    compile_all(&[plain])?;
    assert_eq!(compiler.runs(), variants.len() + 1, "another compiler's entry was used");
    Ok(())
}

#[test]
fn threads_that_want_one_entry_compile_it_once() -> Result<()> {
    const THREADS: usize = 8;
    let (compiler, folder) = (StandIn::counted()?, TempDir::new()?);
    let (jit, start) = (compiler.jit(Some(cache_in(folder.path())))?, Barrier::new(THREADS));
    let image = bitcode("scale.c", "sm_80", &["-DOFFSET=1"])?;
    let ask = || {
        start.wait();
        compile(&jit, Compilation::new(&image, [], Target::Simulator))
    };
    let answers: Vec<Compiled> = thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(ask));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<_>>()
    })?;
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_eq!(compiler.runs(), 1);
    Ok(())
}

#[test]
fn an_entry_that_is_changed_or_cut_anywhere_is_a_miss() -> Result<()> {
    let folder = TempDir::new()?;
    let cache = cache_in(folder.path());
    let path = store(&cache, 1)?;
    let whole = fs::read(&path)?;
    let is_hit = |entry: &[u8]| fs::write(&path, entry).map(|()| cache.get(&key(1)).is_some());
    for index in 0..whole.len() {
        let mut changed = whole.clone();
        changed[index] ^= 1;
        assert!(!is_hit(&changed)? && !is_hit(&whole[..index])?, "at byte {index}");
    }
    assert!(!is_hit(&[&whole[..], b"more"].concat())?);
    assert!(is_hit(&whole)?);
    Ok(())
}

#[test]
fn an_entry_of_another_version_or_key_is_a_miss_and_is_replaced() -> Result<()> {
    let folder = TempDir::new()?;
    let cache = cache_in(folder.path());
    let (first, second) = (store(&cache, 1)?, store(&cache, 2)?);
    let whole = fs::read(&first)?;
    fs::write(second, &whole)?;
    fs::write(first, [b"OFFRAMP2", whole.strip_prefix(b"OFFRAMP1").unwrap()].concat())?;
    assert!(hits(&cache).is_empty());
    let mut described: Vec<_> = cache.list()?.iter().map(|it| it.description()).collect();
    described.sort();
    assert_eq!(described, [None, Some("an entry of another release".into())]);
    store(&cache, 1)?;
    assert_eq!(hits(&cache), [1]);
    Ok(())
}

#[test]
fn an_entry_that_another_user_could_write_is_a_miss() -> Result<()> {
    const NOBODY: u32 = 65534;
    let folder = TempDir::new()?;
    let cache = cache_in(folder.path());
    let path = store(&cache, 1)?;
    let is_trusted = || {
        let is_hit = hits(&cache) == [1];
        assert_eq!(cache.list().unwrap()[0].description().is_some(), is_hit, "the listing differs");
        is_hit
    };
    for (mode, expected) in [(0o620, false), (0o602, false), (0o644, true)] {
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
        assert_eq!(is_trusted(), expected, "with mode {mode:o}");
    }
    // Only root can give a file away.
    let is_given_away = chown(&path, Some(NOBODY), None).is_ok();
    assert_eq!(is_trusted(), !is_given_away);
    Ok(())
}

#[test]
fn the_folder_and_its_entries_are_private() -> Result<()> {
    let home = TempDir::new()?;
    let cache = cache_in(&home.path().join("cache/offramp"));
    let entry = store(&cache, 1)?;
    assert_eq!(
        (cache.folder.metadata()?.mode() & 0o777, entry.metadata()?.mode() & 0o777),
        (0o700, 0o600)
    );
    Ok(())
}

#[test]
fn the_cap_evicts_the_least_recently_used() -> Result<()> {
    let folder = TempDir::new()?;
    let mut cache = cache_in(folder.path());
    let foreign = folder.path().join("notes.entry");
    fs::write(&foreign, "not the cache's")?;
    backdate(&foreign, 0)?;
    for number in 1..=3 {
        backdate(&store(&cache, number)?, number.into())?;
    }
    cache.cap = cache.list()?.iter().map(|listing| listing.size).sum();
    assert!(cache.get(&key(1)).is_some());
    store(&cache, 4)?;
    assert_eq!(hits(&cache), [1, 3, 4]);
    assert!(foreign.exists());
    Ok(())
}

#[test]
fn an_entry_larger_than_the_cap_evicts_nothing() -> Result<()> {
    let folder = TempDir::new()?;
    let mut cache = cache_in(folder.path());
    cache.cap = store(&cache, 1)?.metadata()?.len();
    cache.put(&key(2), "a description+", RESULT)?;
    assert_eq!(hits(&cache), [1]);
    Ok(())
}

#[test]
fn a_read_only_cache_is_used_and_not_changed() -> Result<()> {
    let folder = TempDir::new()?;
    let path = store(&cache_in(folder.path()), 1)?;
    backdate(&path, 0)?;
    let cache = Cache { is_read_only: true, ..cache_in(folder.path()) };
    store(&cache, 2)?;
    assert_eq!(hits(&cache), [1]);
    assert_eq!(path.metadata()?.modified()?, SystemTime::UNIX_EPOCH);
    Ok(())
}
