//! The calls into Fortran's library that a kernel can make. `docs/gpu.md` lists what is left out.

use offramp_device::console::{self, c_string};

use crate::libc::decimal;

/// flang's array descriptor, as far as its dimensions.
#[repr(C)]
struct Descriptor {
    data: *mut u8,
    element_size: usize,
    version: i32,
    rank: u8,
    type_code: i8,
    attribute: u8,
    extra: u8,
    dimensions: [Dimension; 0],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Dimension {
    lower_bound: i64,
    extent: i64,
    byte_stride: i64,
}

/// The type code of a derived type, whose assignment may have to copy components deeply.
const DERIVED_TYPE: i8 = 42;

/// # Safety
/// `array` must be a whole descriptor, and `axis` below its rank.
unsafe fn dimension(array: *const Descriptor, axis: u8) -> Dimension {
    // SAFETY: the caller's promise.
    unsafe { (&raw const (*array).dimensions).cast::<Dimension>().add(axis.into()).read() }
}

/// # Safety
/// `array` must be a whole descriptor.
unsafe fn element_count(array: *const Descriptor) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { (0..(*array).rank).map(|axis| dimension(array, axis).extent.max(0) as u64).product() }
}

/// The element at `index` in array order. A scalar is every element.
///
/// # Safety
/// `array` must be a whole descriptor, with that many elements.
unsafe fn element(array: *const Descriptor, mut index: u64) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        (0..(*array).rank).fold((*array).data, |address, axis| {
            let Dimension { extent, byte_stride, .. } = dimension(array, axis);
            let extent = (extent as u64).max(1);
            let position = index % extent;
            index /= extent;
            address.offset((position as i64 * byte_stride) as isize)
        })
    }
}

/// Assignment between arrays of one intrinsic type and shape, or from a scalar.
#[unsafe(no_mangle)]
unsafe extern "C" fn _FortranAAssign(
    to: *mut Descriptor,
    from: *const Descriptor,
    file: *const u8,
    line: u32,
) {
    // SAFETY: flang passes whole descriptors, and the check makes their elements correspond.
    unsafe {
        let (count, size) = (element_count(to), (*to).element_size);
        let same_extent = |axis: u8| dimension(to, axis).extent == dimension(from, axis).extent;
        let conforms =
            (*from).rank == 0 || (*from).rank == (*to).rank && (0..(*to).rank).all(same_extent);
        let is_plain = (*to).type_code != DERIVED_TYPE && (*from).element_size == size;
        if !conforms || !is_plain || (*to).data.is_null() {
            let mut space = [0; 10];
            let reason =
                b": on a device, an assignment cannot allocate, pad, or copy a derived type";
            console::fail(&[c_string(file, usize::MAX), b":", decimal(line, &mut space), reason]);
        }
        // flang leaves it to the library to cope with sides that overlap.
        let needs_copy = count > 1 && overlap(to, from);
        let copy = needs_copy.then(|| crate::allocation::from_heap(count as usize * size));
        let copied = |index: u64| copy.map(|copy| copy.as_ptr().add(index as usize * size));
        for index in (0..count).take_while(|_| needs_copy) {
            copied(index).inspect(|slot| slot.copy_from(element(from, index), size));
        }
        for index in 0..count {
            element(to, index)
                .copy_from(copied(index).unwrap_or_else(|| element(from, index)), size);
        }
        if let Some(copy) = copy {
            offramp_device::heap::release(copy);
        }
    }
}

/// # Safety
/// Both must be whole descriptors.
unsafe fn overlap(first: *const Descriptor, second: *const Descriptor) -> bool {
    // SAFETY: the caller's promise.
    let span = |array: *const Descriptor| unsafe {
        let start = (*array).data.addr() as i64;
        (0..(*array).rank).fold(
            (start, start + (*array).element_size as i64),
            |(low, high), axis| {
                let Dimension { extent, byte_stride, .. } = dimension(array, axis);
                let reach = (extent - 1).max(0) * byte_stride;
                (low + reach.min(0), high + reach.max(0))
            },
        )
    };
    let ((first_low, first_high), (second_low, second_high)) = (span(first), span(second));
    first_low < second_high && second_low < first_high
}

#[unsafe(no_mangle)]
extern "C" fn _FortranAStopStatement(code: u32, _is_error: bool, _is_quiet: bool) -> ! {
    console::fail(&[b"STOP ", decimal(code, &mut [0; 10])])
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _FortranAStopStatementText(
    text: *const u8,
    len: usize,
    _is_error: bool,
    _is_quiet: bool,
) -> ! {
    // SAFETY: flang passes that many characters.
    console::fail(&[b"STOP ", unsafe { c_string(text, len) }])
}
