//! Memory. A device's is mapped with no access, except while the device itself uses it.
//!
//! Addresses are never reused, and new memory is never zero.

use std::collections::BTreeMap;
use std::ptr;

use offramp_system::memory::page_size;

use crate::devices::{capacity, sees_host};
use crate::state::{CallResult, INVALID_VALUE, OUT_OF_MEMORY, broken, require};

const ARENA_SIZE: usize = 1 << 40;
const SPOILED_BYTES: usize = 64 << 10;
const ACCESSIBLE: i32 = libc::PROT_READ | libc::PROT_WRITE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AllocationKind {
    Device(usize),
    Pinned,
    Managed,
    /// A variable of a module on this device.
    Global(usize),
}

#[derive(Default)]
pub struct FakeMemory {
    arena: usize,
    used: usize,
    blocks: BTreeMap<usize, (usize, AllocationKind)>,
    taken: BTreeMap<usize, usize>,
}

fn map(size: usize, access: i32) -> CallResult<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: this asks for new memory.
    match unsafe { libc::mmap(ptr::null_mut(), size, access, flags, -1, 0) } {
        libc::MAP_FAILED => Err(OUT_OF_MEMORY),
        memory => Ok(memory as usize),
    }
}

fn protect(address: usize, size: usize, access: i32) {
    // SAFETY: every caller passes memory of the double's own.
    unsafe {
        libc::mprotect(
            (address & !(page_size() - 1)) as *mut _,
            size + address % page_size(),
            access,
        )
    };
}

impl FakeMemory {
    pub fn allocate(&mut self, size: usize, kind: AllocationKind) -> CallResult<usize> {
        require(size > 0, "a block is not empty");
        // The vendors do not say which error a size gets that no address space could hold.
        if size >= 1 << 48 {
            return Err(INVALID_VALUE);
        } else if size > capacity() {
            return Err(OUT_OF_MEMORY);
        }

        let address = match kind {
            AllocationKind::Device(device) => {
                let taken = self.taken.entry(device).or_default();
                *taken = Some(*taken + size).filter(|&it| it <= capacity()).ok_or(OUT_OF_MEMORY)?;
                if self.arena == 0 {
                    self.arena = map(ARENA_SIZE, libc::PROT_NONE)?;
                }
                let address = self.arena + self.used;
                self.used += size.next_multiple_of(page_size());
                address
            }
            _ => {
                let address = map(size, ACCESSIBLE)?;
                // SAFETY: the memory is new. As with a real driver's, a child of a fork lacks it.
                unsafe { libc::madvise(address as *mut _, size, libc::MADV_DONTFORK) };
                address
            }
        };

        self.blocks.insert(address, (size, kind));
        let spoiled = size.min(SPOILED_BYTES);
        // SAFETY: the block is new.
        self.with_access(address, spoiled, || unsafe {
            (address as *mut u8).write_bytes(0xA5, spoiled)
        });
        Ok(address)
    }

    pub fn free(&mut self, address: usize, is_pinned: bool) {
        let (size, kind) =
            self.blocks.remove(&address).unwrap_or_else(|| broken("a freed block is live"));
        let is_right = (kind == AllocationKind::Pinned) == is_pinned
            && !matches!(kind, AllocationKind::Global(_));
        require(is_right, "a block is freed by the function for its kind");
        if let AllocationKind::Device(device) = kind {
            *self.taken.entry(device).or_default() -= size;
        }
        protect(address, size, libc::PROT_NONE);
        // SAFETY: the block is the double's own.
        unsafe { libc::madvise(address as *mut _, size, libc::MADV_DONTNEED) };
    }

    pub fn add_global(&mut self, address: usize, size: usize, device: usize) {
        self.blocks.insert(address, (size, AllocationKind::Global(device)));
    }

    pub fn remove_global(&mut self, address: usize) {
        self.blocks.remove(&address);
    }

    /// As when the driver shuts down.
    pub fn revoke_all(&self) {
        for (&address, &(size, kind)) in &self.blocks {
            if matches!(kind, AllocationKind::Pinned | AllocationKind::Managed) {
                protect(address, size, libc::PROT_NONE);
            }
        }
    }

    pub fn block_count(&self) -> usize {
        self.blocks.values().filter(|(_, kind)| !matches!(kind, AllocationKind::Global(_))).count()
    }

    fn is_in_arena(&self, address: usize) -> bool {
        (self.arena..self.arena + self.used).contains(&address)
    }

    fn kind_of(&self, address: usize, size: usize) -> Option<AllocationKind> {
        let (start, &(len, kind)) = self.blocks.range(..=address).next_back()?;
        (address + size <= start + len).then_some(kind)
    }

    /// How many bytes of a device's block start at `address`.
    pub fn room_at(&self, address: usize) -> Option<usize> {
        let (start, &(len, _)) = self.blocks.range(..=address).next_back()?;
        (start + len).checked_sub(address).filter(|&room| room > 0 && self.is_in_arena(address))
    }

    pub fn check_device_range(&self, address: usize, size: usize, device: usize) {
        let is_valid = match self.kind_of(address, size) {
            Some(AllocationKind::Device(owner) | AllocationKind::Global(owner)) => owner == device,
            Some(AllocationKind::Pinned | AllocationKind::Managed) => true,
            None => sees_host() && !self.is_in_arena(address),
        };
        require(is_valid, "a copy stays inside one live block of its device");
    }

    pub fn check_host_range(&self, address: usize) {
        let is_global = matches!(self.kind_of(address, 1), Some(AllocationKind::Global(_)));
        require(!self.is_in_arena(address) && !is_global, "a copy's host address is the host's");
    }

    pub fn with_access<T>(&self, address: usize, size: usize, work: impl FnOnce() -> T) -> T {
        if !self.is_in_arena(address) {
            return work();
        }
        protect(address, size, ACCESSIBLE);
        let result = work();
        protect(address, size, libc::PROT_NONE);
        result
    }

    pub fn with_all<T>(&self, work: impl FnOnce() -> T) -> T {
        self.with_access(self.arena, self.used, work)
    }

    pub fn copy(&self, to: usize, from: usize, size: usize) {
        // SAFETY: the ranges were checked when the copy was queued.
        let copy = || unsafe { (to as *mut u8).copy_from(from as *const u8, size) };
        self.with_access(to, size, || self.with_access(from, size, copy));
    }

    pub fn word(&self, address: usize) -> usize {
        let mut word: usize = 0;
        self.copy(&raw mut word as usize, address, size_of::<usize>());
        word
    }
}
