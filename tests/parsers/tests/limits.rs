//! What parsers may allocate, and how they refuse what is past their limits.

use std::fs;
use std::os::unix::fs::symlink;

use offramp_core::hcf::{Document, MARKER, MAX_DEPTH, MAX_HEADER_BYTES};
use offramp_core::image::container::MAX_MEMBERS;
use offramp_core::image::elf::Elf;
use offramp_jit::cache::{Cache, CacheKey};
use parsers::{PARSERS, counted, read, samples};

fn refuses(name: &str, bytes: &[u8], why: &str) {
    let (answer, allocated) = read(PARSERS.iter().find(|it| it.name == name).unwrap(), bytes);
    assert!(answer.as_ref().is_err_and(|said| said.contains(why)), "{name}: {answer:?}");
    assert!(allocated < 16 << 20, "{name} allocated {allocated} bytes");
}

#[test]
fn memory_grows_no_faster_than_the_input() {
    for parser in &PARSERS {
        // Ten times a large array would need gigabytes.
        let count = parser.usual.min(100_000);
        for (usual, tenfold) in (parser.samples)(count).iter().zip((parser.samples)(10 * count)) {
            let [(small, before), (large, after)] =
                [usual, &tenfold].map(|bytes| read(parser, bytes));
            assert_eq!((small, large), (Ok(()), Ok(())), "{}", parser.name);
            // A vector that doubles may be up to twice as empty.
            assert!(after <= 20 * before, "{}: {before} and then {after}", parser.name);
        }
    }
}

#[test]
fn any_cut_or_extreme_field_is_answered_in_little_memory() {
    for parser in &PARSERS {
        for sample in (parser.samples)(2) {
            for at in (0..sample.len()).step_by(sample.len() / 1000 + 1) {
                let mut extreme = sample.clone();
                extreme[at..].iter_mut().take(4).for_each(|byte| *byte = 0xFF);
                for bytes in [&sample[..at], &extreme] {
                    assert!(read(parser, bytes).1 < 16 << 20, "{} at {at}", parser.name);
                }
            }
        }
    }
}

#[test]
fn a_container_has_a_limit_on_its_images_and_on_their_overlap() {
    assert_eq!((PARSERS[0].read)(&samples::container(&[(0, 0); MAX_MEMBERS], b"")), Ok(()));
    refuses(
        "container",
        &samples::container(&[(0, 0); MAX_MEMBERS + 1], b""),
        "more than 4096 images",
    );
    refuses(
        "container",
        &samples::container(&[(0, 1 << 20); MAX_MEMBERS], &[1; 1 << 20]),
        "overlap too much",
    );
}

/// Where a section's bytes are in an ELF file.
fn place_of(image: &[u8], section: &str) -> std::ops::Range<usize> {
    let bytes = Elf::parse(image).unwrap().section(section).unwrap();
    let start = bytes.as_ptr().addr() - image.as_ptr().addr();
    start..start + bytes.len()
}

#[test]
fn names_that_all_run_to_the_end_of_an_elf_table_are_refused() {
    let variables: String = (0..2000).map(|at| format!("int v{at};")).collect();
    let code_object = samples::compile(
        &variables,
        "-fvisibility=protected -nogpulib --target=amdgcn-amd-amdhsa -mcpu=gfx90a",
    );
    for (parser, mut image) in
        [("rewrite", samples::shared_objects(1000).remove(0)), ("gpu-code", code_object)]
    {
        let strings = place_of(&image, ".dynstr");
        image[strings.start..strings.end - 1].fill(b'x');
        refuses(parser, &image, "overlap too much");
    }
}

#[test]
fn a_code_objects_metadata_has_a_limit_on_its_nesting() {
    const LIST_OF_ONE: u8 = 0x91;
    let nested = |depth: usize| {
        let mut image = samples::gpu_code(1).remove(1);
        // The note's header and its name come first.
        let document = place_of(&image, ".note").start + 20;
        image[document..][..depth].fill(LIST_OF_ONE);
        image[document + depth] = 0;
        image
    };
    refuses("gpu-code", &nested(15), "names no target");
    refuses("gpu-code", &nested(16), "depth limit");
}

#[test]
fn a_kernel_in_ptx_has_a_limit_on_its_parameters() {
    let ptx = |count: usize| {
        let parameters = vec![".param .u8 p"; count].join(",");
        format!(".version 8.0\n.target sm_90\n.entry k({parameters}) {{ ret; }}")
    };
    let contents = offramp_core::image::gpu::CodeContents::read(ptx(32_768).as_bytes()).unwrap();
    assert_eq!(contents.kernels["k"], Some(vec![1; 32_768]));
    refuses("gpu-code", ptx(32_769).as_bytes(), "more than 32768 parameters");
}

#[test]
fn a_cubin_has_limits_on_its_parameters_and_on_its_names() {
    let real = samples::gpu_code(1).remove(2);
    let attributes = place_of(&real, ".nv.info.k0");
    // The section's header is pointed at new attributes, each of which is a parameter of one byte.
    let cubin = |count: u16| {
        let place = |start: usize, len: usize| [start, len].map(usize::to_le_bytes).concat();
        let old = place(attributes.start, attributes.len());
        let (mut image, at) = (real.clone(), real.windows(16).position(|it| it == old).unwrap());
        image[at..][..16].copy_from_slice(&place(real.len(), 16 * usize::from(count)));
        for [low, high] in (0..count).map(u16::to_le_bytes) {
            image.extend([4, 0x17, 12, 0, 0, 0, 0, 0, low, high, 0, 0, 0, 0, 4, 0]);
        }
        image
    };
    let contents = offramp_core::image::gpu::CodeContents::read(&cubin(32_768)).unwrap();
    assert_eq!(contents.kernels["k0"], Some(vec![1; 32_768]));
    refuses("gpu-code", &cubin(32_769), "more than 32768 parameters");

    let mut image = samples::gpu_code(200).remove(2);
    let strings = place_of(&image, ".strtab");
    image[strings.start..strings.end - 1].fill(b'x');
    refuses("gpu-code", &image, "overlap too much");
}

#[test]
fn hcf_has_a_limit_on_its_nodes_and_pairs() {
    let text = ["{.a\n", &"=\n".repeat(1 << 23), "}.a\n", MARKER].concat();
    let why = Document::parse(text.as_bytes()).unwrap_err().to_string();
    assert_eq!(why, "line 8388609: there are more than 8388608 nodes and pairs");
}

#[test]
fn a_cache_entry_of_over_a_gibibyte_is_a_miss_and_is_not_read() {
    let (folder, key) = (tempfile::tempdir().unwrap(), CacheKey::from_bytes([1; 32]));
    let cache = Cache { folder: folder.path().into(), cap: u64::MAX, is_read_only: false };
    cache.put(&key, "an entry", b"code").unwrap();
    assert_eq!(cache.get(&key).unwrap(), b"code");
    let listing = cache.list().unwrap().remove(0);
    fs::File::options().write(true).open(&listing.path).unwrap().set_len((1 << 30) + 1).unwrap();
    let (answers, allocated) = counted(|| (cache.get(&key), listing.description()));
    assert_eq!(answers, (None, None));
    assert!(allocated < 1 << 20, "it allocated {allocated} bytes");
}

#[test]
fn inspect_takes_images_of_four_times_the_file_and_says_when_there_are_more() {
    let payload = [1; 4096];
    let half = samples::container(&[(0, 0); 9], &payload).len() / 2;
    for (last, count, errors) in [(0, 9, &[][..]), (1, 8, &["its images overlap"])] {
        let members = [&[(0, half); 8][..], &[(0, last)]].concat();
        let file = offramp_inspect::FileReport::read(&samples::container(&members, &payload));
        assert_eq!(file.errors, errors);
        assert_eq!(file.images.len(), count);
    }
}

#[test]
fn inspect_follows_no_more_than_1024_libraries() {
    const LINK: &str = "-shared -nostdlib -fuse-ld=lld";
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let build = |name: &str, needed: &[String]| {
        let options = [&[LINK.into()], needed].concat().join(" ");
        fs::write(path(name), samples::compile("", &options)).unwrap();
        path(name)
    };
    let leaf = build("leaf", &[]);
    let leaves: Vec<String> = (0..1200).map(|at| path(&format!("{at}.so"))).collect();
    leaves.iter().for_each(|name| symlink(&leaf, name).unwrap());
    let top = build("top", &[build("left", &leaves[..600]), build("right", &leaves[600..])]);
    assert_eq!(offramp_inspect::needed_libraries(top.as_ref()).len(), 1024);
}

#[test]
fn hcf_has_a_limit_on_its_nesting() {
    let opened: String = (0..=MAX_DEPTH).map(|depth| format!("{{.{depth}\n")).collect();
    refuses("hcf", (opened + MARKER).as_bytes(), &MAX_DEPTH.to_string());
}

#[test]
fn hcf_has_limits_on_its_text_and_its_images() {
    let text = [&vec![b'\n'; MAX_HEADER_BYTES + 1], MARKER.as_bytes()].concat();
    refuses("hcf", &text, &format!("more than {MAX_HEADER_BYTES} bytes"));
    let images = format!("object-id=1\n{{.images\n{}}}.images\n{MARKER}", "{.a\n}.a\n".repeat(257));
    refuses("hcf", images.as_bytes(), "more than 256 images");
}

#[test]
fn a_count_that_the_input_cannot_hold_reserves_nothing() {
    let huge = [0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x0F];
    // The addresses of a `Locate` and the bytes of a `Write`, with a count over the limit and one under.
    for count in [&huge[..], &[0x80, 0x80, 0x80, 0x80, 0x04]] {
        for request in [&[11][..], &[8, 0]] {
            refuses("protocol", &[request, count].concat(), "Malformed");
        }
    }
    refuses("cache", &huge, "");
    let npy = |shape: &str| {
        let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({shape}), }}");
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat()
    };
    refuses("npy", &npy("1000000000000,"), "needs 8000000000000 bytes");
    refuses("npy", &npy("4294967296, 4294967296"), "too large");
    refuses("npy", &npy(&"1,".repeat(65)), "more than 64 axes");
}
