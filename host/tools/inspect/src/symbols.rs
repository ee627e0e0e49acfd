//! Listing the kernels, variables and imports of one image.

use std::borrow::Cow;
use std::collections::BTreeSet;

use object::elf;
use object::read::elf::{SectionHeader, Sym};
use offramp_core::hcf::{self, ParameterKind};
use offramp_core::image::elf::{ENDIAN, Elf};
use offramp_core::image::gpu::{CodeContents, CodeKind};
use offramp_core::image::{Format, ImageError};
use offramp_jit::outline::{Measured, Outline};
use offramp_jit::toolkits::is_vendor_math;

use crate::find::parse_elf;
use crate::names::REGION_PREFIX;
use crate::report::{
    GlobalReport, ImageReport, ImportReport, KernelReport, OffloadModel, ParameterReport, Symbol,
};

/// Reads bitcode, which takes LLVM.
pub(crate) type Outliner<'a> = &'a dyn Fn(&[u8]) -> Result<Outline, String>;

/// The starts of the names that compilers and device runtimes define for themselves.
const OWN_PREFIXES: [&str; 12] = [
    REGION_PREFIX,
    "__omp_",
    "__kmpc_",
    "__llvm_",
    "__offramp_",
    "__start_",
    "__stop_",
    "__oclc_",
    "__init_array",
    "__fini_array",
    ".",
    "omp_",
];

fn is_the_programs(symbol: &str) -> bool {
    !OWN_PREFIXES.iter().any(|prefix| symbol.starts_with(prefix))
        && !symbol.ends_with(".kd")
        && !["_init", "_fini"].contains(&symbol)
}

impl ImageReport {
    /// Fills in what the code itself says. A part that cannot be read becomes a warning.
    pub(crate) fn list(&mut self, outliner: Outliner<'_>) {
        let outcome = match (CodeKind::of(&self.bytes), Format::of(&self.bytes)) {
            _ if self.unit.is_some() && self.format == hcf::HcfImage::BITCODE => {
                self.list_object(outliner)
            }
            (Some(kind), _) => self.list_gpu_code(kind),
            (None, Format::Bitcode) => {
                self.format = "bitcode".into();
                outliner(&self.bytes).map(|outline| self.list_bitcode(outline))
            }
            (None, Format::Elf) => self.list_cpu_code(),
            (None, other) => {
                if self.format.is_empty() {
                    self.format = if other == Format::SpirV { "spir-v" } else { "unknown" }.into();
                }
                Err("Offramp does not read its format".into())
            }
        };
        self.warnings.extend(outcome.err());
        let is_region = |kernel: &KernelReport| kernel.names.symbol.starts_with(REGION_PREFIX);
        if self.model == OffloadModel::Other && self.kernels.iter().any(is_region) {
            self.model = OffloadModel::OpenMP;
        }
    }

    fn add_kernel(&mut self, symbol: &str, parameters: Option<Vec<ParameterReport>>) {
        // Only Rust's kernels have this in their names, and a bare image has no container to say so.
        if self.model == OffloadModel::Other && symbol.contains('$') && !symbol.starts_with('_') {
            self.model = OffloadModel::Rust;
        }
        let names = Symbol::of_kernel(symbol, self.model);
        self.kernels.push(KernelReport { names, parameters, ..KernelReport::default() });
    }

    fn add_global(&mut self, symbol: &str, size: usize) {
        if is_the_programs(symbol) {
            self.globals.push(GlobalReport { names: Symbol::of(symbol), size });
        }
    }

    fn add_import(&mut self, symbol: &str, provider: Option<&str>) {
        self.imports
            .push(ImportReport { names: Symbol::of(symbol), provider: provider.map(Into::into) });
    }

    fn list_object(&mut self, outliner: Outliner<'_>) -> Result<(), String> {
        let unit = self.unit.clone().ok_or("it has no object")?;
        let mut images = unit.object.images.iter();
        let own =
            images.find(|it| Some(&it.name) == self.name.as_ref()).ok_or("it has no entry")?;

        for kernel in unit.object.kernels_of(own) {
            let parameter = |parameter: &hcf::Parameter| ParameterReport {
                kind: Some(parameter.kind),
                size: parameter.size as usize,
                argument: Some(parameter.original_index),
                offset: Some(parameter.offset),
                annotations: parameter.annotations.clone(),
            };
            let options = kernel.options.iter().map(|(name, value)| format!("{name}={value}"));
            self.kernels.push(KernelReport {
                names: Symbol::of_kernel(&kernel.name, OffloadModel::Sycl),
                parameters: Some(kernel.parameters.iter().map(parameter).collect()),
                argument_sizes: kernel.host_sizes.clone(),
                compile_options: kernel.flags.iter().cloned().chain(options).collect(),
                ..KernelReport::default()
            });
        }

        // Such an entry may not say which image it is for, so the first lists it.
        let first = unit.object.images.iter().find(|it| it.format == hcf::HcfImage::BITCODE);
        if first.is_some_and(|first| std::ptr::eq(first, own)) {
            self.kernels.extend(unit.object.malformed.iter().map(|entry| KernelReport {
                names: Symbol::of_kernel(&entry.name, OffloadModel::Sycl),
                error: Some(entry.cause.clone()),
                ..KernelReport::default()
            }));
        }
        self.exports = own.exports.iter().map(|symbol| Symbol::of(symbol)).collect();
        own.imports.iter().for_each(|symbol| self.add_import(symbol, None));

        let outline: Outline = outliner(&self.bytes)?;
        // The object lists no name that starts so, which leaves out the builtins.
        let is_unlisted = |it: &&String| it.starts_with("__") && *it != "__gxx_personality_v0";
        for symbol in outline.imports.iter().filter(is_unlisted) {
            self.add_import(symbol, None);
        }
        for Measured { name, size } in &outline.variables {
            self.add_global(name, *size);
        }
        self.triple = Some(outline.triple);
        self.producers.extend(outline.producers);
        Ok(())
    }

    fn list_bitcode(&mut self, outline: Outline) {
        let Outline { triple, processor, producers, kernels, variables, functions, imports } =
            outline;
        self.triple.get_or_insert(triple);
        self.arch = self.arch.take().or(Some(processor).filter(|name| !name.is_empty()));
        self.producers.extend(producers);
        for (symbol, parameters) in kernels {
            let parameter = |Measured { name, size }| {
                let kind = match name.split(' ').next().unwrap_or_default() {
                    "ptr" => ParameterKind::Pointer,
                    "half" | "bfloat" | "float" | "double" => ParameterKind::FloatingPoint,
                    integer if integer.starts_with('i') => ParameterKind::Integer,
                    _ => ParameterKind::Other,
                };
                ParameterReport { kind: Some(kind), size, ..ParameterReport::default() }
            };
            self.add_kernel(&symbol, Some(parameters.into_iter().map(parameter).collect()));
        }
        variables.iter().for_each(|variable| self.add_global(&variable.name, variable.size));
        let exports = functions.iter().filter(|symbol| is_the_programs(symbol));
        self.exports = exports.map(|symbol| Symbol::of(symbol)).collect();
        imports.iter().for_each(|symbol| self.add_import(symbol, supplier(symbol)));
    }

    fn list_gpu_code(&mut self, kind: CodeKind) -> Result<(), String> {
        self.triple.get_or_insert_with(|| kind.vendor().triple().into());
        self.format = match kind {
            CodeKind::Cubin => "cubin",
            CodeKind::Ptx => "ptx",
            CodeKind::CodeObject => "code-object",
            CodeKind::Fatbinary => "fatbinary",
        }
        .into();
        if kind == CodeKind::Fatbinary {
            return Ok(());
        }
        let CodeContents { arch, kernels, variables, .. } =
            CodeContents::read(&self.bytes).map_err(|why| why.to_string())?;
        self.arch = Some(arch);
        for (symbol, sizes) in kernels {
            let parameter = |size: usize| ParameterReport { size, ..ParameterReport::default() };
            self.add_kernel(&symbol, sizes.map(|sizes| sizes.into_iter().map(parameter).collect()));
        }
        variables.iter().for_each(|(symbol, size)| self.add_global(symbol, *size));
        self.producers
            .extend(parse_elf(&self.bytes).iter().flat_map(|it| compilers(it, &self.bytes)));
        Ok(())
    }

    fn list_cpu_code(&mut self) -> Result<(), String> {
        self.format = "elf".into();
        let bytes: Vec<u8> = self.bytes.clone();
        let file: Elf<'_> = parse_elf(&bytes)?;
        self.producers.extend(compilers(&file, &bytes));
        let machine = match file.header().e_machine.get(ENDIAN) {
            elf::EM_X86_64 => Some("x86_64"),
            elf::EM_AARCH64 => Some("aarch64"),
            _ => None,
        };
        self.arch = self.arch.take().or(machine.map(Into::into));
        self.list_symbols(&file, &bytes).map_err(|why| why.to_string())
    }

    fn list_symbols(&mut self, file: &Elf<'_>, bytes: &[u8]) -> Result<(), ImageError> {
        // An image in an object file is not linked yet.
        let is_linked: bool = file.header().e_type.get(ENDIAN) != elf::ET_REL;
        let table = if is_linked { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB };
        let symbols = file.sections().symbols(ENDIAN, bytes, table)?;

        for symbol in symbols.iter().filter(|symbol| !symbol.is_local()) {
            let name = String::from_utf8_lossy(symbols.symbol_name(ENDIAN, symbol)?);
            match symbol.st_type() {
                _ if symbol.is_undefined(ENDIAN) && !is_linked => {
                    self.add_import(&name, supplier(&name))
                }
                _ if symbol.is_undefined(ENDIAN) => {}
                elf::STT_FUNC if name.starts_with(REGION_PREFIX) => self.add_kernel(&name, None),
                elf::STT_OBJECT => self.add_global(&name, symbol.st_size(ENDIAN) as usize),
                _ => {}
            }
        }
        self.kernels.sort_by(|a, b| a.names.symbol.cmp(&b.names.symbol));

        // The runtime binds hidden functions too, so they count as exports.
        let functions =
            file.definitions()?.into_iter().filter(|it| it.is_function && !it.is_static);
        let names: BTreeSet<Cow<'_, str>> =
            functions.map(|it| String::from_utf8_lossy(it.name)).collect();
        self.exports =
            names.iter().filter(|it| is_the_programs(it)).map(|it| Symbol::of(it)).collect();

        for import in file.imports()?.into_iter().filter(|it| !(it.is_system && it.is_weak)) {
            let name = String::from_utf8_lossy(import.name);
            self.add_import(
                &name,
                supplier(&name).or(import.is_system.then_some("the system's libraries")),
            );
        }
        Ok(())
    }
}

/// What supplies an import that no image defines, if its name tells.
fn supplier(symbol: &str) -> Option<&'static str> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| symbol.starts_with(prefix));
    match () {
        () if is_vendor_math(symbol) => Some("the vendor's math library"),
        () if starts(&["__kmpc_", "omp_", "__llvm_omp_"]) => Some("the OpenMP runtime"),
        () => None,
    }
}

/// The compilers that an ELF file's comments name.
fn compilers(file: &Elf<'_>, bytes: &[u8]) -> Vec<String> {
    let section = file.sections().section_by_name(ENDIAN, b".comment");
    let comments = section.and_then(|(_, section)| section.data(ENDIAN, bytes).ok());
    let comments = comments.unwrap_or_default().split(|&byte| byte == 0);
    comments
        .map(String::from_utf8_lossy)
        .filter(|it| it.contains(" version "))
        .map(Into::into)
        .collect()
}
