//! `offramp launch`.

mod passing;
mod values;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use offramp::{Argument, Buffer, Device, Grid, Module, Runtime};
use offramp_inspect::{
    FileReport, ImageReport, KernelReport, OffloadModel, list_contents, needed_libraries, printable,
};
use offramp_system::arch;

use self::passing::{pack_for_rust, run_region};
use self::values::ArgumentValue;
use crate::Selection;
use crate::installation::Installation;

/// With `--items` and no `--threads`.
const USUAL_THREADS: usize = 128;

#[derive(Args)]
pub struct LaunchOptions {
    #[command(flatten)]
    selection: Selection,
    /// The number of blocks: SYCL's work groups, or OpenMP's teams [default: 1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = axes, conflicts_with = "items")]
    blocks: Option<[usize; 3]>,
    /// The number of threads in all, which is rounded up to whole blocks
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = axes)]
    items: Option<[usize; 3]>,
    /// The number of threads in a block [default: 128 with --items, or else 1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = axes)]
    threads: Option<[usize; 3]>,
    /// The shared memory of each block, which SYCL calls local
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared_memory: u32,
    /// A file whose device code the kernel imports from. It comes before FILE's own libraries
    #[arg(long, value_name = "LIBRARY")]
    with: Vec<PathBuf>,
    /// Any file that `offramp inspect` reads
    file: PathBuf,
    /// The kernel's number, symbol or name as `offramp inspect` shows it, or a part of the name
    kernel: String,
    /// One for each parameter: in:FILE, inout:FILE, out:FILE:TYPE:SHAPE, NUMBER, TYPE:NUMBER, bytes:HEX or null
    #[arg(allow_negative_numbers = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
}

fn axes(text: &str) -> Result<[usize; 3], String> {
    match text
        .split(',')
        .map(|axis| axis.trim().parse())
        .collect::<Result<Vec<usize>, _>>()
        .as_deref()
    {
        Ok(given @ ([_] | [_, _] | [_, _, _])) => {
            Ok([0, 1, 2].map(|axis| *given.get(axis).unwrap_or(&1)))
        }
        _ => Err("it is not one to three numbers with commas between them".into()),
    }
}

pub fn run(installation: &Installation, request: &LaunchOptions) -> Result<ExitCode> {
    // Any part of a message may come from a file.
    launch(installation, request).map(|()| ExitCode::SUCCESS).map_err(|error| {
        let lines: Vec<String> = match error.downcast_ref::<LongError>() {
            Some(LongError(lines)) => lines.iter().map(|line| printable(line)).collect(),
            None => format!("{error:#}").lines().map(printable).collect(),
        };
        anyhow!(lines.join("\n  "))
    })
}

/// An error of several lines.
#[derive(Debug)]
struct LongError(Vec<String>);

impl std::fmt::Display for LongError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

fn open(path: &Path) -> Result<FileReport> {
    let file = FileReport::open(path);
    file.errors.first().map_or(Ok(()), |why| Err(anyhow!("{}: {why}", path.display())))?;
    Ok(file)
}

fn launch(installation: &Installation, request: &LaunchOptions) -> Result<()> {
    let mut file: FileReport = open(&request.file)?;
    // An HCF object lists its own kernels.
    let needs_jit: bool = file.images.iter().any(|image| image.model != OffloadModel::Sycl);
    let jit = if needs_jit { crate::inspect::jit(installation) } else { Err(String::new()) };
    list_contents(&mut file, jit.as_ref().map_err(String::as_str));
    let versions: Vec<(&ImageReport, &KernelReport)> =
        file.find_kernel(&request.kernel).map_err(|lines| anyhow!(LongError(lines)))?;

    let runtime = Runtime::from_config(&installation.config(&request.selection.plugins)?);
    let (image, kernel, module, device) = choose(&runtime, &versions)?;
    let _providers: Vec<Module> = load_providers(&runtime, request, &file, image)?;
    let loaded: offramp::Kernel = match &image.unit {
        Some(unit) => device.sycl_kernel(unit.object.id.0, &kernel.names.symbol)?,
        None => module.kernel(&device, &kernel.names.symbol)?,
    };

    let mut values: Vec<ArgumentValue> = request.values(image, kernel)?;
    let upload = |value: &ArgumentValue| match value {
        ArgumentValue::Buffer(array, _) => device.upload(&array.data).map(Some),
        ArgumentValue::Bits(..) => Ok(None),
    };
    let mut buffers: Vec<Option<Buffer<u8>>> =
        values.iter().map(upload).collect::<Result<_, _>>()?;
    let arguments: Vec<Argument<'_>> = (values.iter().zip(&mut buffers))
        .filter_map(|(value, buffer)| match value {
            ArgumentValue::Bits(bytes, flags) => Some(Argument::of_bytes(bytes.clone(), *flags)),
            ArgumentValue::Buffer(..) => buffer.as_mut().map(Argument::slice_mut),
        })
        .collect();

    // SAFETY: the user asked for this kernel to run with these arguments, as they would run a program.
    unsafe {
        match image.model {
            OffloadModel::OpenMP => run_region(&loaded, request, image, &arguments)?,
            OffloadModel::Rust => {
                loaded.launch(request.grid(), &[pack_for_rust(&values, &arguments)])?
            }
            OffloadModel::Sycl | OffloadModel::Other => {
                loaded.launch(request.grid(), &arguments)?
            }
        }
    }
    drop(arguments);

    for (value, buffer) in values.iter_mut().zip(&buffers) {
        if let (ArgumentValue::Buffer(array, Some(path)), Some(buffer)) = (value, buffer) {
            buffer.slice(..).copy_to(&mut array.data)?;
            array.write(path)?;
        }
    }
    Ok(())
}

impl LaunchOptions {
    fn values(&self, image: &ImageReport, kernel: &KernelReport) -> Result<Vec<ArgumentValue>> {
        // Only these two models pass exactly what the image lists.
        let table = kernel
            .parameters
            .as_deref()
            .filter(|_| matches!(image.model, OffloadModel::Sycl | OffloadModel::Other));
        if let Some(count) = table.map(<[_]>::len).filter(|&count| count != self.arguments.len()) {
            bail!("`{}` takes {count} arguments, not {}", kernel.names.name, self.arguments.len());
        }
        let parse = |(index, word): (usize, &String)| {
            ArgumentValue::parse(word, table.and_then(|table| table.get(index)))
                .with_context(|| format!("argument {index} (`{word}`)"))
        };
        self.arguments.iter().enumerate().map(parse).collect()
    }

    fn grid(&self) -> Grid {
        let grid = match self.items {
            Some(items) => Grid::covering(items, self.threads.unwrap_or([USUAL_THREADS, 1, 1])),
            None => Grid::new(self.blocks.unwrap_or([1; 3]), self.threads.unwrap_or([1; 3])),
        };
        grid.with_shared_memory(self.shared_memory as usize)
    }
}

fn load(runtime: &Runtime, image: &ImageReport) -> Result<Module> {
    let bytes: &[u8] = image.unit.as_ref().map_or(&image.bytes, |unit| &unit.bytes);
    // SAFETY: the user asked for this file's code to run.
    Ok(unsafe { runtime.load(bytes) }?)
}

/// The version of the kernel that has the best device. GPUs go first.
fn choose<'a>(
    runtime: &Runtime,
    versions: &[(&'a ImageReport, &'a KernelReport)],
) -> Result<(&'a ImageReport, &'a KernelReport, Module, Device)> {
    let mut usable = Vec::new();
    let mut refusal = anyhow!("the file has no such kernel");
    let mut modules: Vec<Module> = Vec::new();
    for &(image, kernel) in versions {
        let module: Module = load(runtime, image)?;
        match module.best_device() {
            Ok(device) => usable.push((image, kernel, module, device)),
            Err(why) => {
                // While it is loaded, the next refusal has its reasons too.
                modules.push(module);
                refusal = why.into();
            }
        }
    }
    usable.into_iter().min_by_key(|(.., device)| device.arch() == arch::NAME).ok_or(refusal)
}

/// The other images of the same model, in the file, its `--with` files and its libraries.
fn load_providers(
    runtime: &Runtime,
    request: &LaunchOptions,
    file: &FileReport,
    own: &ImageReport,
) -> Result<Vec<Module>> {
    let mut others: Vec<FileReport> =
        request.with.iter().map(|path| open(path)).collect::<Result<_>>()?;
    // Finished GPU code lists no imports, and has none.
    if own.imports.iter().all(|import| import.provider.is_some()) {
        return Ok(Vec::new());
    }
    others.extend(needed_libraries(&request.file).iter().map(|path| FileReport::open(path)));
    let images = file.images.iter().chain(others.iter().flat_map(|file| &file.images));
    let images = images.filter(|image| image.model == own.model && !std::ptr::eq(*image, own));
    images.map(|image| load(runtime, image)).collect()
}
