//! Each parser as a function of plain bytes, with valid input of any size.
//!
//! The fuzzer, the tests of limits and the benchmark of growth all work from [`PARSERS`].

mod counting;
pub mod samples;
mod server;

use std::ffi::CString;

use offramp_core::hcf::{self, Document, Object};
use offramp_core::image::entries::EntryTable;
use offramp_core::image::gpu::{CodeContents, CodeKind, code_object, fatbinary};
use offramp_core::image::{Image, container};
use offramp_jit::cache::{self, CacheKey};
use offramp_jit::{BitcodeSymbols, Compiled};
use offramp_worker::protocol::{self, CrashReport, Reply, WorkerRequest};

pub use counting::{counted, read};

pub struct Parser {
    pub name: &'static str,
    /// Reads the bytes, panics if that breaks a promise, and says why they were refused.
    pub read: fn(&[u8]) -> Result<(), String>,
    /// Valid inputs of each form, with this many items.
    pub samples: fn(usize) -> Vec<Vec<u8>>,
    /// How many items a large real program brings.
    pub usual: usize,
}

pub const PARSERS: [Parser; 10] = [
    Parser { name: "container", read: containers, samples: samples::containers, usual: 20 },
    Parser { name: "entries", read: entries, samples: samples::entry_tables, usual: 1000 },
    Parser { name: "hcf", read: hcf, samples: samples::hcf_objects, usual: 200 },
    Parser { name: "rewrite", read: rewrite, samples: samples::shared_objects, usual: 1000 },
    Parser { name: "cache", read: cache_entry, samples: samples::cache_entries, usual: 1000 },
    Parser { name: "protocol", read: message, samples: samples::messages, usual: 1000 },
    Parser { name: "server", read: server::converse, samples: server::conversations, usual: 1000 },
    Parser { name: "npy", read: array, samples: samples::arrays, usual: 5_000_000 },
    Parser { name: "gpu-code", read: gpu_code, samples: samples::gpu_code, usual: 20 },
    Parser { name: "inspect", read: inspect, samples: samples::files, usual: 20 },
];

fn text(why: impl ToString) -> String {
    why.to_string()
}

fn containers(bytes: &[u8]) -> Result<(), String> {
    for part in container::split(bytes) {
        assert_eq!(container::parse(part).map(|container| container.size), Ok(part.len()));
    }
    let images = Image::unpack(bytes);
    assert!(images.iter().all(|image| image.to_string().ends_with(" bytes")));
    images.iter().find_map(Image::defect).map_or(Ok(()), |why| Err(text(why)))
}

fn entries(bytes: &[u8]) -> Result<(), String> {
    let name_at = |address: usize| CString::from([c"kernel", c"p_decl_tgt_ref_ptr"][address % 2]);
    let table = EntryTable::read(bytes, name_at).map_err(|why| format!("{why:?}"))?;
    assert!(
        table
            .entries
            .iter()
            .all(|entry| entry.host.start().0 != 0 && entry.host.start() <= entry.host.end())
    );
    Ok(())
}

fn hcf(bytes: &[u8]) -> Result<(), String> {
    hcf::embedded(bytes);
    let document = Document::parse(bytes).map_err(text)?;
    if let Ok(written) = document.write() {
        assert_eq!(Document::parse(&written).as_ref(), Ok(&document));
    }
    let object = Object::parse(bytes).map_err(text)?;
    for kernel in &object.kernels {
        let _ = (kernel.argument_sizes(), object.bitcode_of(kernel));
    }
    Ok(())
}

/// Does with an image all that loading it on a CPU device would, short of the loader.
fn rewrite(bytes: &[u8]) -> Result<(), String> {
    use offramp_core::image::elf::Elf;
    use offramp_plugin::table::Binding;
    use offramp_plugin_cpu::rewrite;

    let elf = Elf::parse(bytes).map_err(text)?;
    let imports = elf.imports().map_err(text)?;
    let names: Vec<CString> =
        imports.iter().filter_map(|import| CString::new(import.name).ok()).collect();
    elf.definitions().map_err(text)?;
    names.last().map(|name| rewrite::slots(bytes, name)).transpose().map_err(text)?;

    let bound = |name| Binding { name: CString::as_c_str(name).into(), address: 1 };
    let bindings: Vec<Binding<'_>> = names.iter().step_by(2).map(bound).collect();
    assert_eq!(rewrite::rewrite(bytes, 0, &bindings, &[]).map_err(text)?.bytes.len(), bytes.len());
    Ok(())
}

/// No fuzzer would get past the checksum, so the input is also read as a result that has.
fn cache_entry(bytes: &[u8]) -> Result<(), String> {
    let (key, other) = (CacheKey::from_bytes([1; 32]), CacheKey::from_bytes([2; 32]));
    assert_eq!(cache::open(&key, bytes), None);
    let entry = cache::seal(&key, "an\nentry", bytes);
    assert_eq!(cache::open(&key, &entry), Some((&b"an entry"[..], bytes)));
    assert_eq!(cache::open(&other, &entry).or(cache::open(&key, &entry[..entry.len() - 1])), None);
    let symbols = postcard::from_bytes::<BitcodeSymbols>(bytes).map(drop);
    postcard::from_bytes::<Compiled>(bytes).map(drop).or(symbols).map_err(text)
}

fn message(bytes: &[u8]) -> Result<(), String> {
    let (reply, last) = (
        protocol::decode::<Reply>(bytes).map(drop),
        protocol::decode::<CrashReport>(bytes).map(drop),
    );
    protocol::decode::<WorkerRequest<'_>>(bytes)
        .map(drop)
        .or(reply)
        .or(last)
        .map_err(|why| format!("{why:?}"))
}

fn array(bytes: &[u8]) -> Result<(), String> {
    let array = offramp_npy::Array::parse(bytes.into()).map_err(text)?;
    // Fortran's order changes where the bytes are, but not which.
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>();
    let stored: &[u8] = &bytes[bytes.len() - array.data.len()..];
    assert!(stored == array.data || sum(stored) == sum(&array.data));
    assert!(array.len <= array.data.len());
    Ok(())
}

fn gpu_code(bytes: &[u8]) -> Result<(), String> {
    match CodeKind::of(bytes) {
        Some(CodeKind::Fatbinary) => return fatbinary::members(bytes).map(drop).map_err(text),
        Some(CodeKind::CodeObject) => drop(code_object::without_automatic_kernels(bytes)),
        _ => {}
    }
    CodeContents::read(bytes).map(drop).map_err(text)
}

fn inspect(bytes: &[u8]) -> Result<(), String> {
    let file = offramp_inspect::FileReport::read(bytes);
    if file.images.is_empty() { Err("it has no images".into()) } else { Ok(()) }
}
