//! Valid input for each parser, with a given number of items.

use std::borrow::Cow;
use std::fs;
use std::process::Command;

use offramp_core::hcf::MARKER;
use offramp_core::image::container::MAGIC;
use offramp_core::image::gpu::Vendor;
use offramp_jit::{BitcodeSymbols, Compiled, CompiledKernel};
use offramp_plugin::table::{Convention, Shape};
use offramp_worker::protocol::{Answer, Batch, KernelCall, Output, Reply, WorkerRequest};

fn bytes_of(words: impl IntoIterator<Item = usize>) -> Vec<u8> {
    words.into_iter().flat_map(usize::to_le_bytes).collect()
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

/// The file `out` that a tool makes of the file `in`.
fn convert(tool: &mut Command, input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), input).unwrap();
    assert!(tool.current_dir(&folder).status().unwrap().success());
    fs::read(folder.path().join("out")).unwrap()
}

/// What clang makes of C source.
pub fn compile(source: &str, options: &str) -> Vec<u8> {
    let mut clang = xtask::compilers::llvm_tool("clang");
    convert(clang.args(options.split(' ')).args(["-x", "c", "in", "-o", "out"]), source.as_bytes())
}

/// A container of version 2 whose members are at these places in `payload`.
pub fn container(members: &[(usize, usize)], payload: &[u8]) -> Vec<u8> {
    const TEXTS: &[u8] = b"arch\0sm_90\0\0\0\0\0\0";
    let (strings, texts) = (32 + 40 * members.len(), 32 + 40 * members.len() + 24);
    let start = texts + TEXTS.len();
    let header =
        [u32::from_le_bytes(MAGIC) as usize | 2 << 32, start + payload.len(), 32, members.len()];
    let entries = members.iter().flat_map(|&(at, len)| [1 << 16, strings, 1, start + at, len]);
    [&bytes_of(header.into_iter().chain(entries).chain([texts, texts + 5, 5])), TEXTS, payload]
        .concat()
}

pub fn containers(count: usize) -> Vec<Vec<u8>> {
    let image = b".version 8.0\n.target sm_90\n.address_size 64\n\n\n\n\n";
    let members: Vec<(usize, usize)> =
        (0..count).map(|at| (at * image.len(), image.len())).collect();
    let mut first_version = container(&members[..1], image);
    first_version[4] = 1;
    vec![container(&members, &image.repeat(count)), first_version.repeat(count)]
}

pub fn entry_tables(count: usize) -> Vec<Vec<u8>> {
    let fields = (1..=count).map(|at| (at << 8, at, at % 3 * 8, [0, 0x8, 0x10, 0x2][at % 4]));
    let old = fields
        .clone()
        .flat_map(|(address, name, size, flags)| [address, name, size, flags | 8 << 32]);
    let new = fields.flat_map(|(address, name, size, flags)| {
        [0, 1 | 1 << 16 | flags << 32, address, name, size, 8, 0]
    });
    vec![bytes_of(old), bytes_of(new)]
}

pub fn hcf_objects(count: usize) -> Vec<Vec<u8>> {
    let node = |name: &str, inside: &str| format!("{{.{name}\n{inside}}}.{name}\n");
    let parameter = |at: usize| {
        let fields =
            format!("byte-offset={}\nbyte-size=8\noriginal-index=0\ntype=pointer\n", 8 * at);
        node(&at.to_string(), &(fields + &node("annotations", "restrict=1\n")))
    };
    let kernel = node("image-providers", &node("llvm-ir.global", ""))
        + &node("compile-options", "known-group-size-x=64\n")
        + &node("host-side-parameter-sizes", "0=16\n")
        + &node("parameters", &numbered(2, parameter));
    let image = String::from("variant=global-module\nformat=llvm-ir\n")
        + &node("__binary", "start=0\nsize=4\n")
        + &node("exported-symbols", &numbered(count, |at| node(&format!("f{at}"), "")));
    let kernels = node("kernels", &numbered(count, |at| node(&format!("k{at}"), &kernel)));
    let images = node("images", &node("llvm-ir.global", &image));
    vec![format!("object-id=7\ngenerator=hipSYCL SSCP\n{images}{kernels}{MARKER}code").into()]
}

pub fn shared_objects(count: usize) -> Vec<Vec<u8>> {
    let functions = numbered(count, |at| {
        format!("int g{at}(void), f{at}(void) , v{at}; int f{at}(void) {{ return g{at}(); }}\n")
    });
    let source = functions
        + "int puts(const char *), omp_get_device_num(void); int f(void) { return puts(\"\") + omp_get_device_num(); }";
    vec![compile(&source, "-shared -fPIC -nostartfiles -fuse-ld=lld")]
}

pub fn cache_entries(count: usize) -> Vec<Vec<u8>> {
    let names = (0..count).map(|at| format!("kernel{at}"));
    let kernels =
        names.clone().map(|name| CompiledKernel { name, parameter_sizes: vec![8, 4] }).collect();
    let compiled =
        Compiled { code: vec![7; 20 * count], warp_size: 32, kernels, imports: Vec::new() };
    let symbols = BitcodeSymbols {
        built_for: None,
        vendor: Vendor::Amd,
        defined: names.collect(),
        imported: vec![("sin".into(), true)],
    };
    vec![postcard::to_stdvec(&compiled).unwrap(), postcard::to_stdvec(&symbols).unwrap()]
}

pub fn messages(count: usize) -> Vec<Vec<u8>> {
    let call = KernelCall {
        kernel: 1,
        shape: Shape::single(Convention::Words),
        parameters: vec![1, 2],
        values: Vec::new(),
    };
    let batch = Cow::Owned(Batch { calls: vec![call; count], order: vec![0; count] });
    let output = vec![Output { is_error: false, text: b"line\n".to_vec().into() }; count];
    vec![
        postcard::to_stdvec(&WorkerRequest::Run { batch, watches: vec![1..2, 4..8] }).unwrap(),
        postcard::to_stdvec(&Reply { output, answer: Ok(Answer::Done) }).unwrap(),
    ]
}

pub fn arrays(count: usize) -> Vec<Vec<u8>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    offramp_npy::Array::zeros("f32", &[count, 2]).unwrap().write(file.path()).unwrap();
    vec![fs::read(file.path()).unwrap()]
}

pub fn gpu_code(count: usize) -> Vec<Vec<u8>> {
    let source = |kind: &str| {
        let kernel = |at| {
            format!(
                "int v{at}; __attribute__(({kind}_kernel)) void k{at}(int *p, char c) {{ *p = c + v{at}; }}\n"
            )
        };
        numbered(count, kernel)
    };
    let ptx = compile(
        &source("nvptx"),
        "-O1 -S -nogpulib --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx80",
    );
    let code_object =
        compile(&source("amdgpu"), "-O1 -nogpulib --target=amdgcn-amd-amdhsa -mcpu=gfx90a");
    let cuda = xtask::setup::cuda().unwrap().join("bin");
    let cubin = convert(
        Command::new(cuda.join("ptxas")).args(["-O0", "-arch=sm_80", "in", "-o", "out"]),
        &ptx,
    );
    let options = ["-64", "--create=out", "--compress=false", "--image3=kind=elf,sm=80,file=in"];
    let fat = convert(Command::new(cuda.join("fatbinary")).args(options), &cubin);
    vec![ptx, code_object, cubin, fat]
}

pub fn files(count: usize) -> Vec<Vec<u8>> {
    let embedded = |section: &str, bytes: &[u8]| {
        let list = numbered(bytes.len(), |at| format!("{},", bytes[at]));
        let source = format!(
            "__attribute__((section(\"{section}\"), aligned(8))) const unsigned char held[] = {{{list}}};"
        );
        compile(&source, "-c")
    };
    let objects = [
        embedded(".llvm.offloading", &containers(count)[1]),
        embedded(".rodata", &hcf_objects(count)[0]),
    ];
    let member = |object: &Vec<u8>| {
        let header =
            format!("{:16}{:12}{:6}{:6}{:8}{:<10}`\n", "a.o/", "0", "0", "0", "644", object.len());
        [header.as_bytes(), object, &b"\n"[..object.len() % 2]].concat()
    };
    let archive = [b"!<arch>\n".into(), member(&objects[0]), member(&objects[1])].concat();
    objects.into_iter().chain([archive]).collect()
}
