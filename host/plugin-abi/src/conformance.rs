//! The conformance suite: the checks that every plugin must pass.

use std::ffi::CStr;

use crate::table::{
    Convention, Direction, Entry, Image, Launch, Load, MemoryKind, Queue, Shape, SymbolKind, Table,
};
use crate::{Driver, Failure};

const KERNEL: &CStr = c"exam_add";
const VARIABLE: &CStr = c"exam_total";

/// Starts the plugin and examines each of its devices. Returns how many there are.
///
/// # Safety
/// `table` must be what a plugin's entry point returned. The plugin must stay loaded, and must not have
/// been started. `image` must define, for its devices:
///
/// ```c
/// long exam_total;
/// void exam_add(void *environment, long *word, long amount) { exam_total += *word += amount; }
/// ```
pub unsafe fn check(table: *const Table, image: &Image<'_>) -> Result<i32, Failure> {
    // SAFETY: the caller vouches for the table.
    let driver = &unsafe { Driver::new(table) }.map_err(Failure::new)?;
    let start: &[u8] =
        image.bytes.get().get(..8).ok_or_else(|| Failure::new("the image is too short"))?;
    expect(driver.recognizes(image), "the plugin recognizes its own image")?;
    let count = driver.start()?;
    for device in 0..count {
        let candidate = Candidate { driver, device };
        expect(!driver.describe(device)?.name().is_empty(), "a device has a name")?;
        driver.rank(device, image)?;
        let stump = Image { bytes: start.into(), ..*image };
        expect(driver.rank(device, &stump).is_err(), "a truncated image is declined")?;
        driver.open(device)?;
        candidate.examine_memory()?;
        // SAFETY: the caller vouches for the image.
        unsafe { candidate.examine_kernel(image) }?;
    }
    Ok(count)
}

fn expect(holds: bool, rule: &str) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(untrue(rule)) }
}

fn untrue(rule: &str) -> Failure {
    Failure::new(format_args!("it is not true that {rule}"))
}

struct Candidate<'a> {
    driver: &'a Driver,
    device: i32,
}

impl Candidate<'_> {
    /// # Safety
    /// Both addresses must have `size` bytes, on the sides that `direction` names.
    unsafe fn copy(
        &self,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
    ) -> Result<(), Failure> {
        let mut queue = Queue::default();
        // SAFETY: the caller vouches for the addresses, and the queue is this device's.
        unsafe {
            self.driver.copy(self.device, direction, to, from, size, &mut queue)?;
            self.driver.synchronize(self.device, &mut queue)
        }
    }

    /// # Safety
    /// `address` must hold a word on the device.
    unsafe fn read_word(&self, address: usize) -> Result<u64, Failure> {
        let mut word: u64 = 0;
        // SAFETY: the caller vouches for the source, and `word` is as large.
        unsafe { self.copy(Direction::ToHost, (&raw mut word) as usize, address, 8) }?;
        Ok(word)
    }

    fn examine_memory(&self) -> Result<(), Failure> {
        let Self { driver, device } = *self;
        let huge = driver.allocate(device, 1 << 60, MemoryKind::Device);
        expect(
            huge.is_err_and(|why| why.is_out_of_memory()),
            "a huge allocation reports no memory",
        )?;
        for size in [1, 100, 4096, 5 << 20] {
            let sent: Vec<u8> = (0..size).map(|i: usize| (i % 251) as u8 + 1).collect();
            let mut received: Vec<u8> = vec![0; size];
            let first = driver.allocate(device, size, MemoryKind::Device)?;
            let second = driver.allocate(device, size, MemoryKind::Device)?;
            expect((first | second) % 64 == 0, "blocks are aligned to 64 bytes")?;
            expect(first.abs_diff(second) >= size, "blocks do not overlap")?;
            // SAFETY: each buffer and block has `size` bytes, and each block is released once.
            unsafe {
                self.copy(Direction::ToDevice, first, sent.as_ptr() as usize, size)?;
                self.copy(Direction::OnDevice, second, first, size)?;
                self.copy(Direction::ToHost, received.as_mut_ptr() as usize, second, size)?;
                driver.release(device, first, MemoryKind::Device)?;
                driver.release(device, second, MemoryKind::Device)?;
            }
            expect(sent == received, "bytes survive a copy in each direction")?;
        }
        Ok(())
    }

    /// # Safety
    /// `image` must be the one that [`sit`] describes.
    unsafe fn examine_kernel(&self, image: &Image<'_>) -> Result<(), Failure> {
        let Self { driver, device } = *self;
        let entries = [
            Entry { name: KERNEL.into(), host: 1, size: 0, kind: SymbolKind::Kernel },
            Entry { name: VARIABLE.into(), host: 2, size: 8, kind: SymbolKind::Variable },
        ];
        let (entries, bindings) = (entries[..].into(), [][..].into());
        let word = driver.allocate(device, 8, MemoryKind::Device)?;
        let start: u64 = 40;
        // SAFETY: the kernel and variable have the types that `sit` demands, and `word` has 8 bytes.
        unsafe {
            let handle = driver.load_image(
                device,
                &Load { image: *image, library: 0, entries, bindings, providers: [][..].into() },
            )?;
            if driver.links() {
                driver.link(device, handle, &[])?;
            }
            let find =
                |name: &CStr, kind: SymbolKind| driver.find_symbol(device, handle, name, kind);
            for kind in [SymbolKind::Kernel, SymbolKind::Variable] {
                expect(find(c"exam_missing", kind) == Ok(None), "a missing symbol is found at 0")?;
            }
            let found =
                find(KERNEL, SymbolKind::Kernel)?.zip(find(VARIABLE, SymbolKind::Variable)?);
            let (kernel, total) = found.ok_or_else(|| untrue("the image's symbols are found"))?;
            self.copy(Direction::ToDevice, word, (&raw const start) as usize, 8)?;
            let (parameters, mut queue) = ([word, 2], Queue::default());
            let shape = Shape::single(Convention::EnvironmentFirst);
            driver.launch(
                device,
                kernel,
                &Launch { parameters: parameters[..].into(), shape },
                &mut queue,
            )?;
            driver.synchronize(device, &mut queue)?;
            expect(self.read_word(word)? == 42, "a kernel gets its parameters")?;
            expect(self.read_word(total)? == 42, "each device has its own variables")?;
            driver.release(device, word, MemoryKind::Device)?;
            driver.unload_image(device, handle);
        }
        Ok(())
    }
}
