//! The bounds of the host's static variables, from the symbols of its files.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::image::elf::Elf;
use offramp_system::fork::ForkMutex;
use offramp_system::loader::LoadedObject;

/// A file's variables, in order. Those that overlap are joined, as Fortran's `equivalence` has them.
type Variables = Arc<[Range<usize>]>;

/// By each file's name and where it is loaded.
#[derive(Default)]
pub(super) struct Statics(ForkMutex<HashMap<(std::ffi::CString, usize), Variables>>);

fn read(object: &LoadedObject) -> Option<Variables> {
    let bytes: Vec<u8> = std::fs::read(object.path()).ok()?;
    let mut all: Vec<Range<usize>> = Elf::parse(&bytes).ok()?.variables().ok()?;
    all.sort_unstable_by_key(|variable| variable.start);
    all.dedup_by(|later, earlier| {
        let overlaps: bool = later.start < earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    Some(all.into_iter().map(|it| it.start + object.bias..it.end + object.bias).collect())
}

impl Statics {
    /// The variable that `bytes` start in, if they go past its end.
    pub(super) fn left_by(&self, bytes: &Range<usize>) -> Option<Range<usize>> {
        let object = LoadedObject::holding(HostAddr(bytes.start))?;
        let key = (object.name.clone(), object.bias);
        let known: Option<Variables> = self.0.lock().get(&key).cloned();
        let variables: Variables = known.unwrap_or_else(|| {
            let variables: Variables = read(&object).unwrap_or_default();
            self.0.lock().insert(key, Arc::clone(&variables));
            variables
        });

        let after: usize = variables.partition_point(|variable| variable.start <= bytes.start);
        let variable: &Range<usize> = variables.get(after.checked_sub(1)?)?;
        (bytes.start < variable.end && variable.end < bytes.end).then(|| variable.clone())
    }
}
