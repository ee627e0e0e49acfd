//! A kernel and its arguments, for a launch that maps nothing.

use std::marker::PhantomData;
use std::ptr;

use offramp_plugin::table::{VALUE_IS_FLOAT, VALUE_IS_SIGNED};

/// A kernel that is loaded on a device.
#[derive(Clone, Copy, Debug)]
pub struct FoundKernel<'a> {
    /// What the device's backend knows it by.
    pub handle: usize,
    /// Its name, unless it is the one that the call's [`Site`](crate::internal::Site) has the key of.
    pub name: Option<&'a str>,
}

/// How a plain function on the CPU takes a value that fits a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueClass {
    /// As an unsigned number, a pointer or a record.
    Bits,
    /// As a signed number.
    Signed,
    /// As a floating-point number.
    Float,
}

/// One argument that a kernel gets a copy of.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    address: usize,
    size: usize,
    class: ValueClass,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Value<'a> {
    /// The bytes of `value`, with any padding.
    #[inline]
    pub fn of<T: ?Sized>(value: &'a T, class: ValueClass) -> Self {
        let address: usize = ptr::from_ref(value).expose_provenance();
        Self { address, size: size_of_val(value), class, bytes: PhantomData }
    }

    #[inline]
    fn traits(&self) -> usize {
        self.size
            | match self.class {
                ValueClass::Bits => 0,
                ValueClass::Signed => VALUE_IS_SIGNED,
                ValueClass::Float => VALUE_IS_FLOAT,
            }
    }
}

/// What a kernel is called with.
#[derive(Clone, Copy, Debug)]
pub enum Arguments<'a> {
    /// One word for each parameter, as an OpenMP region takes them.
    Words(&'a [usize]),
    /// Values of any size, for a launch whose convention is `Values`.
    Values(&'a [Value<'a>]),
}

impl Arguments<'_> {
    /// Calls `launch` with the parameters as the plugin table has them: for values, each one's
    /// address, and then each one's size and class.
    #[inline]
    pub(super) fn with_words<T>(self, launch: impl FnOnce(&[usize]) -> T) -> T {
        let (pair, list): ([usize; 2], Vec<usize>);
        launch(match self {
            Self::Words(words) => words,
            // A Rust kernel takes one record, and its launch must not allocate.
            Self::Values([only]) => {
                pair = [only.address, only.traits()];
                &pair
            }
            Self::Values(values) => {
                let addresses = values.iter().map(|value| value.address);
                list = addresses.chain(values.iter().map(Value::traits)).collect();
                &list
            }
        })
    }
}
