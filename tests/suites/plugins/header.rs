//! `offramp_plugin.h` and the Rust table describe the same bytes.

use std::fs;
use std::mem::{offset_of, transmute};

use anyhow::Result;
use offramp_core::image::Format;
use offramp_plugin::table::*;
use offramp_plugin::{FaultKind, FaultRecord};
use xtask::dist::Profile;
use xtask::shell;

use crate::fixtures::cc;

/// A C expression, and the value that Rust has for it.
type Fact = (String, usize);

/// The facts of one record. A field gives its offset unless Rust has a field of its name.
macro_rules! record {
    ($c:ident, $rust:ty: $($field:ident $(= $offset:expr)?),*) => {
        vec![
            (format!("sizeof({})", stringify!($c)), size_of::<$rust>()),
            (format!("_Alignof({})", stringify!($c)), align_of::<$rust>()),
            $((
                format!("offsetof({}, {})", stringify!($c), stringify!($field)),
                record!(@offset $rust, $field $(, $offset)?),
            ),)*
        ]
    };
    (@offset $rust:ty, $field:ident) => { offset_of!($rust, $field) };
    (@offset $rust:ty, $field:ident, $offset:expr) => { $offset };
}

/// Where in a span its count is. The pointer is the other word.
fn count_offset() -> usize {
    // SAFETY: a span is two words, with no padding.
    let words: [usize; 2] = unsafe { transmute(Span::from(&[0u8; 3][..])) };
    words.iter().position(|&word| word == 3).unwrap() * size_of::<usize>()
}

/// Where in a description its name and its architecture are.
fn text_offsets() -> [usize; 2] {
    let description = Description::new("N", "A", 0, 0);
    // SAFETY: the fields before `memory` are arrays of bytes, with no padding.
    let bytes =
        unsafe { *(&raw const description).cast::<[u8; offset_of!(Description, memory)]>() };
    [b'N', b'A'].map(|first| bytes.iter().position(|&byte| byte == first).unwrap())
}

fn layouts() -> Vec<Fact> {
    let (count, [name, arch]) = (count_offset(), text_offsets());
    [
        record!(offramp_status, Status:),
        record!(offramp_queue, Queue:),
        record!(offramp_error, ErrorText: text = 0),
        record!(offramp_image, Image: bytes, size = offset_of!(Image, bytes) + count, format, machine),
        record!(offramp_description, Description: name = name, arch = arch, memory, flags),
        record!(offramp_entry, Entry: name, host, size, kind),
        record!(offramp_binding, Binding: name, address),
        record!(offramp_foreign, Foreign: runtime, vendor, device, context, stream),
        record!(offramp_fault, FaultRecord: kind, line, file, message, team, thread),
        record!(offramp_load, Load: image, library,
            entries, entry_count = offset_of!(Load, entries) + count,
            bindings, binding_count = offset_of!(Load, bindings) + count,
            providers, provider_count = offset_of!(Load, providers) + count),
        record!(offramp_launch, Launch:
            parameters, parameter_count = offset_of!(Launch, parameters) + count,
            convention = offset_of!(Launch, shape.convention),
            has_teams = offset_of!(Launch, shape.has_teams),
            teams = offset_of!(Launch, shape.teams),
            threads = offset_of!(Launch, shape.threads),
            trip_count = offset_of!(Launch, shape.trip_count),
            group_memory = offset_of!(Launch, shape.group_memory)),
        record!(offramp_plugin, Table: version, size, recognizes, start, describe, rank, open,
            load_image, unload_image, find_symbol, allocate, release, copy, launch, synchronize,
            numbered, bind, copy_between, library_added, library_removed, list_symbols, link,
            interop, last_fault, query, choose_grid, fill, record_event, time_events, release_event),
    ]
    .concat()
}

fn constants() -> Vec<Fact> {
    let values = [
        ("PLUGIN_VERSION", VERSION),
        ("OK", OK as u32),
        ("FAILED", FAILED as u32),
        ("OUT_OF_MEMORY", OUT_OF_MEMORY as u32),
        ("FORMAT_UNKNOWN", Format::Unknown as u32),
        ("FORMAT_UNKNOWN", FORMAT_UNKNOWN),
        ("FORMAT_ELF", Format::Elf as u32),
        ("FORMAT_ELF", FORMAT_ELF),
        ("FORMAT_BITCODE", Format::Bitcode as u32),
        ("FORMAT_BITCODE", FORMAT_BITCODE),
        ("FORMAT_FATBINARY", Format::Fatbinary as u32),
        ("FORMAT_FATBINARY", FORMAT_FATBINARY),
        ("FORMAT_PTX", Format::Ptx as u32),
        ("FORMAT_PTX", FORMAT_PTX),
        ("FORMAT_SPIRV", Format::SpirV as u32),
        ("FORMAT_SPIRV", FORMAT_SPIRV),
        ("FORMAT_NATIVE", Format::Native as u32),
        ("FORMAT_NATIVE", FORMAT_NATIVE),
        ("DEVICE_ACCELERATOR", ACCELERATOR),
        ("DEVICE_SEES_HOST", SEES_HOST),
        ("DEVICE_ZERO_COPY", ZERO_COPY),
        ("DEVICE_SURVIVES_FORK", SURVIVES_FORK),
        ("DEVICE_LOADS_EARLY", LOADS_EARLY),
        ("DEVICE_PLAIN_MEMORY", PLAIN_MEMORY),
        ("DEVICE_REMOTE", REMOTE),
        ("DEVICE_BINDS_IMPORTS", BINDS_IMPORTS),
        ("DEVICE_WIDE_WARPS", WIDE_WARPS),
        ("ENTRY_KERNEL", SymbolKind::Kernel as u32),
        ("ENTRY_VARIABLE", SymbolKind::Variable as u32),
        ("ENTRY_INDIRECT", SymbolKind::Indirect as u32),
        ("MEMORY_DEVICE", MemoryKind::Device as u32),
        ("MEMORY_PINNED", MemoryKind::Pinned as u32),
        ("MEMORY_MANAGED", MemoryKind::Managed as u32),
        ("TO_DEVICE", Direction::ToDevice as u32),
        ("TO_HOST", Direction::ToHost as u32),
        ("ON_DEVICE", Direction::OnDevice as u32),
        ("SYMBOL_DEFINED", Role::Defined as u32),
        ("SYMBOL_IMPORTED", Role::Imported as u32),
        ("SYMBOL_WEAK_IMPORT", Role::WeakImport as u32),
        ("FAULT_OTHER", FaultKind::Other as u32),
        ("FAULT_ACCESS", FaultKind::Access as u32),
        ("FAULT_STACK_OVERFLOW", FaultKind::StackOverflow as u32),
        ("FAULT_ASSERTION", FaultKind::Assertion as u32),
        ("FAULT_PANIC", FaultKind::Panic as u32),
        ("FAULT_DEADLOCK", FaultKind::Deadlock as u32),
        ("CALL_WORDS", Convention::Words as u32),
        ("CALL_ENVIRONMENT_FIRST", Convention::EnvironmentFirst as u32),
        ("CALL_VALUES", Convention::Values as u32),
        ("CALL_ENVIRONMENT_LAST", Convention::EnvironmentLast as u32),
    ];
    let wide = [("VALUE_IS_FLOAT", VALUE_IS_FLOAT), ("VALUE_IS_SIGNED", VALUE_IS_SIGNED)];
    let all = values.map(|(name, value)| (name, value as usize)).into_iter().chain(wide);
    all.map(|(name, value)| (format!("OFFRAMP_{name}"), value)).collect()
}

#[test]
fn sizes_offsets_and_constants_are_equal() -> Result<()> {
    let mut text = String::from("#include <offramp_plugin.h>\n");
    for (expression, value) in [layouts(), constants()].concat() {
        text +=
            &format!("_Static_assert({expression} == {value}, \"{expression} is not {value}\");\n");
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile()?;
    fs::write(&file, text)?;
    shell::output(cc().args(["-std=c11", "-pedantic", "-fsyntax-only"]).arg(file.path())).map(drop)
}

#[test]
fn every_constant_in_the_header_is_compared() -> Result<()> {
    let header = fs::read_to_string(Profile::Checked.folder().join("include/offramp_plugin.h"))?;
    let compared = constants();
    let words = header.split(|c: char| !c.is_alphanumeric() && c != '_');
    let missing: Vec<&str> = words
        .filter(|word| {
            word.starts_with("OFFRAMP_") && !compared.iter().any(|(name, _)| name == word)
        })
        .collect();
    assert_eq!(missing, ["OFFRAMP_PLUGIN_H"; 2], "only the include guard is no constant");
    Ok(())
}
