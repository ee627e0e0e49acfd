//! The variables and blocks that kernels have of their own, and which of them an address is near.

use std::ops::Range;
use std::ptr;

use offramp_core::check::shadow::state::{LOCAL, OPEN, QUIET, UNFILLED};
use offramp_jit::checked::{DYNAMIC_SIZE, RED_ZONE, Variable, heap};
use offramp_worker::Allocator;

use super::engine::Engine;
use super::images::COPY_SITE;
use super::incidents::{AccessMistake, OwnObject, Storage};
use crate::arena::GuardedArena;

#[derive(Clone)]
pub(super) struct StackVariable {
    pub(super) bytes: Range<usize>,
    site: u32,
}

pub(super) enum ObjectKind {
    Global(Box<Variable>),
    /// With the site that names it.
    Shared(u32),
    Block(HeapBlock),
}

#[derive(Clone, Copy)]
pub(super) struct HeapBlock {
    /// What the arena gave, which is lower if the block needs more alignment.
    base: usize,
    /// Whether it is a local variable that other threads may see.
    is_variable: bool,
    made_at: u32,
    freed_at: Option<u32>,
}

pub(super) struct KernelObject {
    pub(super) bytes: Range<usize>,
    pub(super) kind: ObjectKind,
}

pub(super) struct KernelHeap {
    arena: GuardedArena,
    /// The bytes that the program has asked for and not freed.
    used: usize,
}

impl KernelHeap {
    pub(super) fn new(addresses: Range<usize>) -> Self {
        Self { arena: GuardedArena::packed(addresses), used: 0 }
    }
}

fn distance(bytes: &Range<usize>, address: usize) -> usize {
    bytes.start.saturating_sub(address).max((address + 1).saturating_sub(bytes.end))
}

impl Engine {
    pub(super) fn add_object(&mut self, object: KernelObject, state: u8) {
        self.open(object.bytes.clone(), state);
        self.objects.insert(object.bytes.start, object);
    }

    pub(super) fn remove_object(&mut self, start: usize) {
        self.objects.remove(&start).into_iter().for_each(|object| self.shadow.close(object.bytes));
    }

    /// Gives how many variables the thread had before.
    #[inline]
    pub(super) fn push_variable(&mut self, site: u32, start: usize, size: usize) -> usize {
        let depth: usize = self.thread().variables.len();
        if start == 0 {
            return depth;
        }

        // A loop brings the same ones to life again and again.
        let bytes: Range<usize> = start..start + size;
        let recent = self.thread().variables.iter().rev().take(32);
        if !recent.into_iter().any(|known| known.bytes == bytes) {
            self.thread().variables.push(StackVariable { bytes: bytes.clone(), site });
        }
        self.open(bytes, OPEN | UNFILLED | QUIET | LOCAL);
        depth
    }

    pub(super) fn pop_variables(&mut self, depth: usize) {
        let variables = &mut self.threads[self.order.thread() as usize].variables;
        for variable in variables.drain(depth.min(variables.len())..) {
            self.shadow.close(variable.bytes);
        }
    }

    pub(super) fn share(&mut self, site: u32, start: usize, size: usize) {
        let dynamic: usize = self.kernel().map_or(0, |kernel| kernel.dynamic_bytes as usize);
        let size: usize = if size as u64 == DYNAMIC_SIZE { dynamic } else { size };
        let is_exempt: bool = self.images.variable(site).is_some_and(|it| it.is_exempt);
        let state: u8 = OPEN | LOCAL | if is_exempt { QUIET } else { UNFILLED };

        if !self.shared.contains(&start) {
            self.shared.push(start);
        } else if is_exempt {
            return;
        }
        self.add_object(
            KernelObject { bytes: start..start + size, kind: ObjectKind::Shared(site) },
            state,
        );
    }

    fn last_call(&mut self) -> u32 {
        self.thread().calls.last().copied().unwrap_or(COPY_SITE)
    }

    /// Gives 0 if the heap is full.
    pub(super) fn allocate(&mut self, size: usize, alignment: usize, kind: usize) -> usize {
        let is_variable: bool = kind & heap::VARIABLE != 0;
        // An optimiser would have found room elsewhere for most variables.
        let (limit, counted) =
            (self.kernel().map_or(0, |it| it.heap_bytes), if is_variable { 0 } else { size });
        let own: &mut KernelHeap = &mut self.heaps[self.device];
        let padded =
            size.checked_add(if alignment > GuardedArena::ALIGNMENT { alignment } else { 0 });
        let fits =
            |_: &usize| counted <= limit.saturating_sub(own.used) && alignment.is_power_of_two();
        let Some(placement) = padded.filter(fits).and_then(|size| own.arena.allocate(size, false))
        else {
            if kind & heap::REQUIRED != 0 {
                let site: u32 = self.last_call();
                self.stop(AccessMistake::HeapFull, site, 0..0);
            }
            return 0;
        };
        own.used += counted;

        let (base, made_at) = (placement.section.start, self.last_call());
        let start: usize = base.next_multiple_of(alignment);
        let freed: Vec<usize> =
            self.objects.range(placement.slot).map(|(&start, _)| start).collect();
        freed.iter().for_each(|start| drop(self.objects.remove(start)));

        let mut state: u8 = OPEN | UNFILLED | if is_variable { LOCAL } else { 0 };
        if kind & heap::ZEROED != 0 {
            state &= !UNFILLED;
            // SAFETY: the block is new, and its bytes are always writable there.
            unsafe {
                ptr::with_exposed_provenance_mut::<u8>(self.space.resolve(start))
                    .write_bytes(0, size)
            };
        }
        let kind = ObjectKind::Block(HeapBlock { base, is_variable, made_at, freed_at: None });
        self.add_object(KernelObject { bytes: start..start + size, kind }, state);
        start
    }

    /// The live block that starts at `start`. Anything else is a mistake, unless it is the device runtime's.
    fn live_block(&mut self, start: usize) -> Option<(Range<usize>, HeapBlock)> {
        match self.objects.get(&start) {
            Some(&KernelObject { ref bytes, kind: ObjectKind::Block(block) })
                if block.freed_at.is_none() =>
            {
                return Some((bytes.clone(), block));
            }
            _ if start == 0 || self.lent.iter().any(|memory| memory.contains(&start)) => {}
            _ => {
                let site: u32 = self.last_call();
                self.note(AccessMistake::BadFree, site, start..start);
            }
        }
        None
    }

    pub(super) fn release(&mut self, start: usize) {
        let Some((bytes, block)) = self.live_block(start) else { return };
        let freed_at: u32 = self.last_call();
        let own: &mut KernelHeap = &mut self.heaps[self.device];
        if own.arena.release(block.base).is_some() && !block.is_variable {
            own.used -= bytes.len();
        }

        self.shadow.close(bytes.clone());
        let kind = ObjectKind::Block(HeapBlock { freed_at: Some(freed_at), ..block });
        self.objects.insert(start, KernelObject { bytes, kind });
    }

    pub(super) fn reallocate(&mut self, old: usize, size: usize) -> usize {
        let kept: Option<usize> = self.live_block(old).map(|(bytes, _)| bytes.len().min(size));
        let new: usize = self.allocate(size, 1, 0);
        if let Some(len) = kept.filter(|_| new != 0) {
            let site: u32 = self.last_call();
            let (to, from) = self.copy(site, new, old, len);
            // SAFETY: both blocks have that many bytes there.
            unsafe {
                ptr::with_exposed_provenance_mut::<u8>(to)
                    .copy_from(ptr::with_exposed_provenance(from), len)
            };
            self.release(old);
        }
        new
    }

    fn named(&self, site: u32, storage: Storage, bytes: &Range<usize>) -> OwnObject {
        OwnObject::of(self.images.variable(site), storage, bytes.clone())
    }

    /// The kernels' own object that has `address`, or has it in a red zone.
    pub(super) fn target_at(&self, address: usize) -> Option<OwnObject> {
        let on_stack = self.threads.iter().flat_map(|thread| &thread.variables);
        if let Some(variable) = on_stack.min_by_key(|it| distance(&it.bytes, address))
            && distance(&variable.bytes, address) <= RED_ZONE
        {
            return Some(self.named(variable.site, Storage::Stack, &variable.bytes));
        }

        let neighbours =
            [self.objects.range(..=address).next_back(), self.objects.range(address..).next()];
        let nearest =
            neighbours.into_iter().flatten().min_by_key(|(_, it)| distance(&it.bytes, address));
        let (_, KernelObject { bytes, kind }) = nearest?;
        let is_in_heap: bool = self.space.parts(self.device)[1].contains(&address);
        // A variable has its red zone behind it.
        let is_near: bool = address >= bytes.start && distance(bytes, address) <= RED_ZONE;
        let is_near: bool = is_near || is_in_heap || distance(bytes, address) < RED_ZONE / 2;

        is_near.then(|| match *kind {
            ObjectKind::Global(ref variable) => {
                OwnObject::of(Some(variable), Storage::Global, bytes.clone())
            }
            ObjectKind::Shared(site) => self.named(site, Storage::Shared, bytes),
            ObjectKind::Block(HeapBlock { is_variable, made_at, freed_at, .. }) => OwnObject {
                made_at: self.images.frames(made_at),
                freed_at: freed_at.map(|site| self.images.frames(site)),
                ..self.named(
                    made_at,
                    if is_variable { Storage::Escaped } else { Storage::Heap },
                    bytes,
                )
            },
        })
    }
}
