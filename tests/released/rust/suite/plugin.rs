//! A plugin in Rust that has only the required functions, and the signatures of the others.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_plugin::table::{
    Binding, Description, Direction, FORMAT_UNKNOWN, Foreign, Image, Launch, Load, MemoryKind,
    Queue, Role, SymbolKind, Table, VERSION,
};
use offramp_plugin::{Failure, Plugin, exam, export_plugin};

const IMAGE: &[u8] = b"the exam's kernel, which the plugin knows by heart";

/// One device whose kernel adds `ERROR` too much.
struct Abacus<const ERROR: u64>;

static BLOCKS: Mutex<BTreeMap<usize, Layout>> = Mutex::new(BTreeMap::new());
static TOTAL: AtomicU64 = AtomicU64::new(0);

impl<const ERROR: u64> Plugin for Abacus<ERROR> {
    fn recognizes(image: &Image<'_>) -> bool {
        IMAGE.starts_with(image.bytes.get())
    }

    fn start() -> Result<i32, Failure> {
        Ok(1)
    }

    fn describe(_: i32) -> Result<Description, Failure> {
        Ok(Description::new("Abacus", "beads", 0, 0))
    }

    fn rank(_: i32, image: &Image<'_>) -> Result<i32, Failure> {
        if image.bytes.get() == IMAGE { Ok(1) } else { Err(Failure::new("it is cut short")) }
    }

    fn open(_: i32) -> Result<(), Failure> {
        Ok(())
    }

    unsafe fn load_image(_: i32, _: &Load<'_>) -> Result<usize, Failure> {
        TOTAL.store(0, Ordering::Relaxed);
        Ok(1)
    }

    unsafe fn unload_image(_: i32, _: usize) {}

    unsafe fn find_symbol(
        _: i32,
        _: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        Ok(match (name.to_bytes(), kind) {
            (b"exam_add", SymbolKind::Kernel) => Some(1),
            (b"exam_total", SymbolKind::Variable) => Some(TOTAL.as_ptr() as usize),
            _ => None,
        })
    }

    fn allocate(_: i32, size: usize, _: MemoryKind) -> Result<usize, Failure> {
        let layout = Layout::from_size_align(size.max(1), 64).map_err(Failure::new)?;
        // SAFETY: the layout is not empty.
        let block = unsafe { alloc::alloc(layout) } as usize;
        if block == 0 {
            return Err(Failure::OutOfMemory);
        }
        BLOCKS.lock().unwrap().insert(block, layout);
        Ok(block)
    }

    unsafe fn release(_: i32, address: usize, _: MemoryKind) -> Result<(), Failure> {
        let layout = BLOCKS.lock().unwrap().remove(&address).unwrap();
        // SAFETY: the block was allocated with this layout, and is no longer listed.
        unsafe { alloc::dealloc(address as *mut u8, layout) };
        Ok(())
    }

    unsafe fn copy(
        _: i32,
        _: Direction,
        to: usize,
        from: usize,
        size: usize,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: the caller vouches for both ranges, and the device's memory is the host's.
        unsafe { ptr::copy(from as *const u8, to as *mut u8, size) };
        Ok(())
    }

    unsafe fn launch(_: i32, _: usize, launch: &Launch<'_>, _: &mut Queue) -> Result<(), Failure> {
        let &[word, amount] = launch.parameters.get() else { panic!("it takes two parameters") };
        // SAFETY: the exam passes the address of a word that it has allocated here.
        let word = unsafe { &mut *(word as *mut u64) };
        *word += amount as u64 + ERROR;
        TOTAL.fetch_add(*word, Ordering::Relaxed);
        Ok(())
    }
}

export_plugin!(offramp_plugin_abacus, Abacus<0>);
export_plugin!(offramp_plugin_miscounting, Abacus<1>);

#[expect(dead_code, reason = "compiling it is the test")]
#[expect(clippy::type_complexity, reason = "each signature is written out")]
fn optional_items<P: Plugin>() {
    type Done = Result<(), Failure>;
    let _: [bool; 3] = [P::BINDS, P::COPIES_BETWEEN, P::LINKS];
    let _: unsafe fn(i32, Queue) -> Done = P::synchronize;
    let _: fn(i32, i32) = P::numbered;
    let _: unsafe fn(i32, usize, &Binding<'_>) -> Done = P::bind;
    let _: unsafe fn((i32, usize), (i32, usize), usize) -> Done = P::copy_between;
    let _: fn(&Load<'_>) = P::library_added;
    let _: fn(u64) = P::library_removed;
    let _: fn(&Image<'_>, &mut dyn FnMut(&CStr, Role)) -> Done = P::list_symbols;
    let _: unsafe fn(i32, usize, &[usize]) -> Done = P::link;
    let _: unsafe fn(i32, Option<&mut Queue>) -> Result<Foreign, Failure> = P::interop;
}

#[test]
fn the_exam_passes_a_right_plugin_and_fails_a_wrong_one() {
    let image = Image { bytes: IMAGE.into(), format: FORMAT_UNKNOWN, machine: 0 };
    // SAFETY: neither plugin has been started, and both run the exam's kernel for this image.
    let sit = |table: &'static Table| unsafe { exam::sit(table, &image) };
    assert_eq!(sit(offramp_plugin_abacus()), Ok(1));
    assert!(sit(offramp_plugin_miscounting()).is_err());
}

#[test]
fn the_exported_table_leaves_out_what_the_plugin_lacks() {
    let entry: extern "C" fn() -> &'static Table = offramp_plugin_abacus;
    let table = entry();
    assert_eq!((table.version, table.size as usize), (VERSION, size_of::<Table>()));
    assert!(table.bind.is_none() && table.copy_between.is_none() && table.link.is_none());
}
