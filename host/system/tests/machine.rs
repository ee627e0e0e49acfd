//! Pages, faults, calls and the loader.

use std::sync::atomic::{AtomicU64, Ordering};

use offramp_core::HostAddr;
use offramp_system::arch::{self, Caller, PlainCall};
use offramp_system::loader::{LoadedObject, Resolve, Scope, is_in_program};
use offramp_system::memory::{self, page_of, page_size, pages_of};
use offramp_system::process::{ChildEnding, ChildProcess, exit_at_once};
use offramp_system::signal::{self, Delivery, Signal, SignalHandler};

#[test]
fn the_page_size_is_the_kernels() {
    let maps: String = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let listed = maps.lines().find_map(|line| line.strip_prefix("KernelPageSize:")).unwrap();
    let page: usize = page_size();
    assert_eq!(listed.trim(), format!("{} kB", page >> 10));
    assert!((arch::MIN_PAGE_SIZE..=arch::MAX_PAGE_SIZE).contains(&page));

    assert_eq!(page_of(3 * page - 1), 2 * page);
    assert_eq!(pages_of(&(page..2 * page)), page..2 * page);
    assert_eq!(pages_of(&(page - 1..2 * page + 1)), 0..3 * page);
}

#[test]
fn a_comparison_survives_memory_that_is_gone() {
    struct Recovery;
    impl SignalHandler for Recovery {
        fn handle(signal: &mut Signal<'_>) {
            if !arch::recover(signal) {
                exit_at_once(1);
            }
        }
    }

    let zeros: usize = memory::map_zeros(page_size()).unwrap();
    assert!(memory::is_mapped(zeros) && !memory::is_mapped(arch::UNUSED_ADDRESS));
    // SAFETY: the handler only changes registers, and begins with `recover`.
    unsafe {
        signal::install::<Recovery>(signal::SIGSEGV, Delivery::AsBefore);
        assert!(!arch::differs_if_readable(arch::UNUSED_ADDRESS, &[1; 8]));
        assert!(arch::differs_if_readable(zeros, &[1; 8]));
        assert!(!arch::differs_if_readable(zeros, &[0; 8]));
    }
}

#[test]
fn a_plain_call_passes_more_than_the_registers_hold() {
    static DIGITS: AtomicU64 = AtomicU64::new(0);
    #[rustfmt::skip]
    extern "C" fn record(a: u64, b: f64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: f32) {
        let all = [a, b as u64, c, d, e, f, g, h, i, j, k as u64];
        DIGITS.store(all.into_iter().fold(0, |number, digit| number << 4 | digit), Ordering::Relaxed);
    }

    let mut call = PlainCall::default();
    call.push_word(1).unwrap();
    call.push_float(2f64.to_bits()).unwrap();
    (3..=10).for_each(|word| call.push_word(word).unwrap());
    call.push_float(11f32.to_bits().into()).unwrap();
    // SAFETY: those are its arguments.
    unsafe { call.call(record as *const () as usize) };
    assert_eq!(DIGITS.load(Ordering::Relaxed), 0x123456789AB);
    assert!((0..1000).any(|word| call.push_word(word).is_err()));
}

extern "C" fn report_caller(caller: Caller, number: usize) -> usize {
    number + 2 * usize::from(is_in_program(caller.address())) + usize::from(caller.is_marked())
}

offramp_system::export_with_caller!(plain_name => report_caller, marked: false);
offramp_system::export_with_caller!(marked_name => report_caller, marked: true);

#[test]
fn an_export_passes_on_its_caller_and_mark() {
    unsafe extern "C" {
        safe fn plain_name(number: usize) -> usize;
        safe fn marked_name(number: usize) -> usize;
    }
    assert_eq!([plain_name(10), marked_name(20)], [12, 23]);
}

#[test]
fn a_symbol_leads_to_its_library() {
    let address = HostAddr::of(Scope::GLOBAL.symbol(c"getpid").unwrap().as_ptr());
    let library = LoadedObject::holding(address).unwrap();
    assert!(library.path().ends_with("libc.so.6") && library.is_code(address));
    assert!(library.mentions("getpid") && !library.mentions("no such name"));
    assert!(!is_in_program(address));

    assert!(Scope::of_loaded(&library.name).unwrap().symbol(c"no such name").is_none());
    // SAFETY: there is no such file.
    let missing = unsafe { Scope::open("/no/such/library.so", Resolve::Now) };
    assert!(missing.unwrap_err().contains("/no/such/library.so"));
}

#[test]
fn a_child_gets_its_environment_and_descriptors() {
    use std::os::fd::AsFd;

    let (reader, writer) = std::io::pipe().unwrap();
    let arguments = ["-c".as_ref(), "echo $WORD >&5; exit 3".as_ref()];
    let environment = [("WORD".into(), "hello".into())];
    let child =
        ChildProcess::spawn("/bin/sh".as_ref(), &arguments, environment, &[(writer.as_fd(), 5)]);
    drop(writer);
    assert_eq!(std::io::read_to_string(reader).unwrap(), "hello\n");
    assert_eq!(child.unwrap().reap(), ChildEnding::Exited(3));
}
