//! What parsers may allocate, and how they refuse what is past their limits.

use offramp_core::hcf::{MARKER, MAX_DEPTH, MAX_HEADER_BYTES};
use offramp_core::image::container::MAX_MEMBERS;
use parsers::{PARSERS, read, samples};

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

#[test]
fn names_that_all_run_to_the_end_of_an_elf_table_are_refused() {
    let mut image = samples::shared_objects(1000).remove(0);
    let strings = offramp_core::image::elf::Elf::parse(&image).unwrap().section(".dynstr").unwrap();
    let (start, len) = (strings.as_ptr().addr() - image.as_ptr().addr(), strings.len());
    image[start..start + len - 1].fill(b'x');
    refuses("rewrite", &image, "overlap too much");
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
