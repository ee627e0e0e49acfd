//! The records of `offramp_plugin.h`, which documents each field.

#![expect(missing_docs, reason = "the C header is the one description of these records")]

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::slice;

use crate::{Failure, FaultRecord};

pub const VERSION: u32 = 1;

pub type Status = i32;
pub const OK: Status = 0;
pub const FAILED: Status = 1;
pub const OUT_OF_MEMORY: Status = 2;

#[repr(C)]
pub struct ErrorText(pub [u8; 512]);

/// A C pointer and count that Rust can treat as a slice.
#[repr(C)]
#[derive(Debug)]
pub struct Span<'a, T> {
    start: NonNull<T>,
    len: usize,
    lifetime: PhantomData<&'a [T]>,
}

impl<T> Clone for Span<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Span<'_, T> {}

impl<'a, T> From<&'a [T]> for Span<'a, T> {
    #[inline]
    fn from(items: &'a [T]) -> Self {
        Self { start: NonNull::from(items).cast(), len: items.len(), lifetime: PhantomData }
    }
}

impl<'a, T> Span<'a, T> {
    #[inline]
    pub fn get(self) -> &'a [T] {
        // SAFETY: only the runtime makes spans, and only from slices that live for 'a.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

/// A C string that Rust can treat as a `CStr`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct Name<'a>(*const c_char, PhantomData<&'a CStr>);

impl<'a> From<&'a CStr> for Name<'a> {
    fn from(name: &'a CStr) -> Self {
        Self(name.as_ptr(), PhantomData)
    }
}

impl<'a> Name<'a> {
    pub fn get(self) -> &'a CStr {
        // SAFETY: only the runtime makes names, and only from strings that live for 'a.
        unsafe { CStr::from_ptr(self.0) }
    }
}

pub const FORMAT_UNKNOWN: u32 = 0;
pub const FORMAT_ELF: u32 = 1;
pub const FORMAT_BITCODE: u32 = 2;
pub const FORMAT_FATBINARY: u32 = 4;
pub const FORMAT_PTX: u32 = 5;
pub const FORMAT_SPIRV: u32 = 6;
pub const FORMAT_NATIVE: u32 = 256;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub bytes: Span<'a, u8>,
    pub format: u32,
    pub machine: u32,
}

pub const ACCELERATOR: u32 = 1;
pub const SEES_HOST: u32 = 2;
pub const ZERO_COPY: u32 = 4;
pub const SURVIVES_FORK: u32 = 8;
pub const LOADS_EARLY: u32 = 16;
pub const PLAIN_MEMORY: u32 = 32;
pub const REMOTE: u32 = 64;
pub const BINDS_IMPORTS: u32 = 128;
pub const WIDE_WARPS: u32 = 256;

#[repr(C)]
#[derive(Clone, Debug)]
pub struct Description {
    name: [u8; 128],
    arch: [u8; 64],
    pub memory: u64,
    pub flags: u32,
}

impl Description {
    pub fn new(name: &str, arch: &str, memory: u64, flags: u32) -> Self {
        let mut description = Self { name: [0; 128], arch: [0; 64], memory, flags };
        write_text(&mut description.name, name);
        write_text(&mut description.arch, arch);
        description
    }

    pub fn name(&self) -> String {
        read_text(&self.name)
    }

    pub fn arch(&self) -> String {
        read_text(&self.arch)
    }

    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

pub(crate) fn write_text(field: &mut [u8], text: &str) {
    let len = text.floor_char_boundary(field.len() - 1);
    field[..len].copy_from_slice(&text.as_bytes()[..len]);
    field[len] = 0;
}

fn read_text(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Kernel = 0,
    Variable = 1,
    Indirect = 2,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub name: Name<'a>,
    pub host: usize,
    pub size: usize,
    pub kind: SymbolKind,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    pub name: Name<'a>,
    pub address: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Load<'a> {
    pub image: Image<'a>,
    pub library: u64,
    pub entries: Span<'a, Entry<'a>>,
    pub bindings: Span<'a, Binding<'a>>,
    pub providers: Span<'a, Image<'a>>,
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Defined = 0,
    Imported = 1,
    WeakImport = 2,
}

pub type SymbolVisitor = unsafe extern "C" fn(*mut c_void, *const c_char, u32);

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device = 0,
    Pinned = 1,
    Managed = 2,
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToDevice = 0,
    ToHost = 1,
    OnDevice = 2,
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    Words = 0,
    EnvironmentFirst = 1,
    EnvironmentLast = 2,
    Values = 3,
}

/// Everything about a launch but its parameters.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub convention: Convention,
    pub has_teams: u32,
    pub teams: [u32; 3],
    pub threads: [u32; 3],
    pub trip_count: u64,
    pub group_memory: u32,
}

impl Shape {
    /// One team, with the plugin's choice of threads.
    pub fn single(convention: Convention) -> Self {
        let (teams, threads) = ([1, 0, 0], [0; 3]);
        Self { convention, has_teams: 0, teams, threads, trip_count: 0, group_memory: 0 }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub parameters: Span<'a, usize>,
    pub shape: Shape,
}

pub const VALUE_IS_FLOAT: usize = 1 << 32;
pub const VALUE_IS_SIGNED: usize = 1 << 33;

/// The parameters of a launch whose convention is [`Convention::Values`].
#[derive(Clone, Copy, Debug)]
pub struct Values<'a> {
    /// Where each value is in the host's memory.
    pub addresses: &'a [usize],
    traits: &'a [usize],
}

impl<'a> Launch<'a> {
    #[inline]
    pub fn values(&self) -> Option<Values<'a>> {
        let (addresses, traits) = self.parameters.get().split_at(self.parameters.len / 2);
        (self.shape.convention == Convention::Values).then_some(Values { addresses, traits })
    }
}

impl Values<'_> {
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.traits.iter().map(|traits| traits % VALUE_IS_FLOAT)
    }

    pub fn has(&self, index: usize, flag: usize) -> bool {
        self.traits[index] & flag != 0
    }

    /// Fails unless a kernel with parameters of these sizes takes the values.
    pub fn check(&self, sizes: &[usize]) -> Result<(), Failure> {
        if self.sizes().eq(sizes.iter().copied()) {
            return Ok(());
        }
        let given: Vec<usize> = self.sizes().collect();
        Err(Failure::new(format_args!("it takes arguments of {sizes:?} bytes, not {given:?}")))
    }
}

#[repr(transparent)]
#[derive(Debug, Default)]
pub struct Queue(pub Option<NonNull<c_void>>);

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Foreign {
    pub runtime: i32,
    pub vendor: i32,
    pub device: isize,
    pub context: usize,
    pub stream: usize,
}

type Error = *mut ErrorText;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Table {
    pub version: u32,
    pub size: u32,
    pub recognizes: Option<unsafe extern "C" fn(&Image<'_>) -> i32>,
    pub start: Option<unsafe extern "C" fn(&mut i32, Error) -> Status>,
    pub describe: Option<unsafe extern "C" fn(i32, &mut Description, Error) -> Status>,
    pub rank: Option<unsafe extern "C" fn(i32, &Image<'_>, Error) -> i32>,
    pub open: Option<unsafe extern "C" fn(i32, Error) -> Status>,
    pub load_image: Option<unsafe extern "C" fn(i32, &Load<'_>, &mut usize, Error) -> Status>,
    pub unload_image: Option<unsafe extern "C" fn(i32, usize)>,
    pub find_symbol: Option<FindSymbolFn>,
    pub allocate: Option<unsafe extern "C" fn(i32, usize, MemoryKind, &mut usize, Error) -> Status>,
    pub release: Option<unsafe extern "C" fn(i32, usize, MemoryKind, Error) -> Status>,
    pub copy: Option<CopyFn>,
    pub launch: Option<unsafe extern "C" fn(i32, usize, &Launch<'_>, &mut Queue, Error) -> Status>,
    pub synchronize: Option<unsafe extern "C" fn(i32, Queue, Error) -> Status>,
    pub numbered: Option<unsafe extern "C" fn(i32, i32)>,
    pub bind: Option<unsafe extern "C" fn(i32, usize, &Binding<'_>, Error) -> Status>,
    pub copy_between: Option<unsafe extern "C" fn(i32, usize, i32, usize, usize, Error) -> Status>,
    pub library_added: Option<unsafe extern "C" fn(&Load<'_>)>,
    pub library_removed: Option<unsafe extern "C" fn(u64)>,
    pub list_symbols:
        Option<unsafe extern "C" fn(&Image<'_>, SymbolVisitor, *mut c_void, Error) -> Status>,
    pub link: Option<unsafe extern "C" fn(i32, usize, *const usize, usize, Error) -> Status>,
    pub interop:
        Option<unsafe extern "C" fn(i32, Option<&mut Queue>, &mut Foreign, Error) -> Status>,
    #[doc(hidden)]
    pub last_fault: Option<unsafe extern "C" fn(&mut FaultRecord) -> i32>,
    pub query: Option<unsafe extern "C" fn(i32, Queue) -> i32>,
    pub choose_grid: Option<unsafe extern "C" fn(i32, usize, &mut Launch<'_>)>,
    pub fill: Option<unsafe extern "C" fn(i32, usize, u8, usize, &mut Queue, Error) -> Status>,
    pub record_event: Option<unsafe extern "C" fn(i32, &mut Queue, &mut usize, Error) -> Status>,
    pub time_events: Option<unsafe extern "C" fn(i32, usize, usize, &mut f64, Error) -> Status>,
    pub release_event: Option<unsafe extern "C" fn(i32, usize)>,
}

type FindSymbolFn =
    unsafe extern "C" fn(i32, usize, Name<'_>, SymbolKind, &mut usize, Error) -> Status;
type CopyFn =
    unsafe extern "C" fn(i32, Direction, usize, usize, usize, &mut Queue, Error) -> Status;
