//! What flang keeps values in while it works out an array constructor, a `forall` or a `where`.

use crate::assign::{discard, snapshot};
use crate::derived;
use crate::descriptor::{Descriptor, Dimension};
use crate::element::{Element, Type};
use crate::memory::{self, Buffer};
use crate::stop::File;

/// An array constructor that is being filled, in the 80 bytes that flang lends.
struct Constructor {
    array: Descriptor,
    count: u64,
    /// The array's data, unless flang has allocated that itself.
    grown: Option<Buffer>,
    /// Whether the first value gives the strings' length.
    takes_length: bool,
}

const _: () = assert!(size_of::<Constructor>() <= 80);

impl Constructor {
    fn push(&mut self, value: Element) {
        let array = self.array;
        if let Some(buffer) = &mut self.grown {
            let size = array.header().element_size;
            buffer.extend(size.max(1));
            array.change(|header| header.data = buffer.start);
            array.set_dimension(
                0,
                Dimension { lower: 1, extent: self.count as i64 + 1, stride: size as i64 },
            );
        }
        let slot = array.element(self.count);
        slot.copy_from(value);
        derived::deepen_one(slot, array.element_type());
        self.count += 1;
    }
}

/// Descriptors on the heap. A stack of values owns their data too.
#[derive(Default)]
struct Stack(Buffer);

impl Stack {
    fn create() -> *mut Self {
        let stack = memory::require(size_of::<Self>()).cast::<Self>();
        // SAFETY: the block is as large.
        unsafe { stack.write(Self::default()) };
        stack
    }

    fn push(&mut self, descriptor: Descriptor) {
        // SAFETY: `extend` gives that much room, and keeps the alignment of `malloc`.
        unsafe { self.0.extend(size_of::<Descriptor>()).cast::<Descriptor>().write(descriptor) };
    }

    fn all(&self) -> impl Iterator<Item = Descriptor> {
        // SAFETY: `push` has written that many.
        (0..self.0.len / size_of::<Descriptor>())
            .map(|index| unsafe { self.0.start.cast::<Descriptor>().add(index).read() })
    }

    fn copy_to(&self, index: usize, result: Descriptor) {
        // SAFETY: flang asks only for what it has pushed, and has made room for a descriptor like it.
        unsafe {
            let kept = self.0.start.cast::<Descriptor>().add(index).read();
            Descriptor::establish(
                result.address(),
                kept.element_type(),
                kept.header().rank,
                kept.header().attribute,
            )
            .point_at(kept);
        }
    }

    /// # Safety
    /// It must come from [`Stack::create`], and `end` must suit its descriptors.
    unsafe fn destroy(stack: *mut Self, end: impl Fn(Descriptor)) {
        // SAFETY: the caller's promise.
        unsafe {
            (*stack).all().for_each(end);
            memory::free((*stack).0.start);
            memory::free(stack.cast());
        }
    }
}

export! {
    "InitArrayConstructorVector" => fn(constructor: *mut Constructor, array: Descriptor, takes_length: bool, _: File, _: u32) {
        let grown = (!array.is_allocated()).then(Buffer::default);
        if grown.is_some() {
            array.set_shape(|_| (1, 0));
        }
        // SAFETY: flang lends the room.
        unsafe { constructor.write(Constructor { array, count: 0, grown, takes_length }) };
    }
    "PushArrayConstructorValue" => fn(constructor: &mut Constructor, values: Descriptor) {
        if core::mem::take(&mut constructor.takes_length) {
            constructor.array.change(|header| header.element_size = values.header().element_size);
        }
        values.elements().for_each(|value| constructor.push(value));
    }
    "PushArrayConstructorSimpleScalar" => fn(constructor: &mut Constructor, value: *mut u8) {
        let Type { code, size, .. } = constructor.array.element_type();
        // SAFETY: flang passes a value of the array's type.
        constructor.push(unsafe { Element::at(value, code, size) });
    }

    "CreateValueStack" => fn(_: File, _: u32) -> *mut Stack { Stack::create() }
    "PushValue" => fn(stack: &mut Stack, value: Descriptor) { stack.push(snapshot(value)) }
    "ValueAt" => fn(stack: &Stack, index: usize, result: Descriptor) { stack.copy_to(index, result) }
    "DestroyValueStack" => fn(stack: *mut Stack) {
        // SAFETY: it holds snapshots.
        unsafe { Stack::destroy(stack, |value| discard(value)) }
    }

    "CreateDescriptorStack" => fn(_: File, _: u32) -> *mut Stack { Stack::create() }
    "PushDescriptor" => fn(stack: &mut Stack, value: Descriptor) { stack.push(value.duplicate()) }
    "DescriptorAt" => fn(stack: &Stack, index: usize, result: Descriptor) { stack.copy_to(index, result) }
    "DestroyDescriptorStack" => fn(stack: *mut Stack) {
        // SAFETY: it holds copies from `malloc`.
        unsafe { Stack::destroy(stack, |copy| memory::free(copy.address())) }
    }
}
