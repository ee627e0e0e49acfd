use offramp_core::hcf::{self, Document, MARKER, MAX_DEPTH, Object, ObjectId, ParameterKind};

/// Written by hand, so that the reader is not only checked against the writer.
const TEXT: &str = "object-id=18446744073709551615
generator=hipSYCL SSCP
{.images
{.llvm-ir.global
variant=global-module
format=llvm-ir
{.__binary
start=2
size=4
}.__binary
{.exported-symbols
{._Z5twicef
}._Z5twicef
}.exported-symbols
}.llvm-ir.global
}.images
{.kernels
{.scale$1.x
{.image-providers
{.llvm-ir.global
}.llvm-ir.global
}.image-providers
{.compile-flags
fast-math=1
ptx-ftz=0
}.compile-flags
{.compile-options
known-group-size-x=64
}.compile-options
{.host-side-parameter-sizes
0=16
}.host-side-parameter-sizes
{.parameters
{.1
byte-offset=8
byte-size=4
original-index=0
type=floating-point
{.annotations
specialized=1
restrict=0
novel=1
}.annotations
}.1
{.0
byte-offset=0
byte-size=8
original-index=0
type=pointer
}.0
}.parameters
}.scale$1.x
{.idle
{.image-providers
{.llvm-ir.global
}.llvm-ir.global
}.image-providers
{.parameters
}.parameters
}.idle
}.kernels
";

fn file(text: &str) -> Vec<u8> {
    [text, MARKER, "..B\0\r\n"].concat().into_bytes()
}

fn edited(from: &str, to: &str) -> Vec<u8> {
    assert!(TEXT.contains(from), "{from}");
    file(&TEXT.replacen(from, to, 1))
}

#[test]
fn an_object_says_everything_about_its_kernels_and_images() {
    let object = Object::parse(&file(TEXT)).unwrap();
    assert_eq!((object.id, &*object.generator), (ObjectId(u64::MAX), "hipSYCL SSCP"));
    let [image] = &object.images[..] else { panic!("{object:?}") };
    assert_eq!((&*image.format, &*image.variant), ("llvm-ir", "global-module"));
    assert_eq!((&*image.bytes, &*image.exports), (&b"B\0\r\n"[..], &["_Z5twicef".into()][..]));
    assert_eq!(object.kernels_of(image).count(), 2);
    let kernel = object.kernel("scale$1.x").unwrap().unwrap();
    let table: Vec<_> = kernel.parameters.iter().map(|it| (it.range(), it.kind)).collect();
    assert_eq!(table, [(0..8, ParameterKind::Pointer), (8..12, ParameterKind::FloatingPoint)]);
    assert_eq!(kernel.parameters[1].annotations, ["specialized", "novel"]);
    assert_eq!((&*kernel.host_sizes, &*kernel.flags), (&[16][..], &["fast-math".into()][..]));
    assert_eq!(kernel.options, [("known-group-size-x".into(), "64".into())]);
    assert!(object.kernel("scale").is_none());
}

#[test]
fn layout_and_line_ends_make_no_difference() {
    let clean = Object::parse(&file(TEXT)).unwrap();
    let all = format!("\u{feff}\r\n {}", TEXT.replace('\n', " \r\n\r\n\t").replace('=', " =\t"));
    for text in [
        TEXT.replace('\n', "\r\n"),
        format!("\u{feff}{TEXT}"),
        TEXT.replace('\n', "\n  \t"),
        TEXT.replace('\n', "\n\n"),
        TEXT.replace('=', " = "),
        TEXT.trim_end().into(),
        all,
    ] {
        assert!(hcf::is_hcf(&file(&text)), "{text}");
        assert_eq!(Object::parse(&file(&text)).unwrap(), clean, "{text}");
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = file(TEXT);
    for len in 0..whole.len() {
        let why = Object::parse(&whole[..len]).unwrap_err().to_string();
        let place = if len < TEXT.len() + MARKER.len() { "line " } else { "images/llvm-ir.global" };
        assert!(why.starts_with(place) && why.contains("cut short"), "{len}: {why}");
    }
}

#[test]
fn an_inconsistent_file_gets_the_place_and_the_cause() {
    for (from, to, expected) in [
        ("}.kernels\n", "", "line 17: `kernels` is never closed"),
        ("}.__binary", "}.binary", "line 10: `}.binary` does not close `__binary` of line 7"),
        ("{.images", "}.\n{.images", "line 3: `}.` closes nothing"),
        ("start=2", "start 2", "line 8: `start 2` is neither"),
        ("size=4", "size=-1", "images/llvm-ir.global: its attachment's `size` is `-1`"),
        ("size=4", "size=+4", "`size` is `+4`"),
        ("size=4", "size=18446744073709551615", "images/llvm-ir.global: its attachment ends"),
        ("format=llvm-ir\n", "", "images/llvm-ir.global: `format` is missing"),
        ("object-id=", "id=", "the root: `object-id` is missing"),
        ("551615", "551616", "the root: `object-id` is `18446744073709551616`"),
    ] {
        let why = Object::parse(&edited(from, to)).unwrap_err().to_string();
        assert!(why.contains(expected), "{why}");
    }
    let why = Document::parse(&[b"a=1\nb=\xff\n", MARKER.as_bytes()].concat()).unwrap_err();
    assert_eq!(why.to_string(), "line 2: it is not UTF-8 text");
}

#[test]
fn a_malformed_kernel_is_named_and_costs_no_other() {
    for (from, to, expected) in [
        ("byte-size=4\n", "", "parameter 1: `byte-size` is missing"),
        ("original-index=0\n", "", "parameter 1: `original-index` is missing"),
        ("type=pointer\n", "", "parameter 0: `type` is missing"),
        ("byte-size=8", "byte-size=4", "no pointer has 4 bytes"),
        ("}.parameters", "{.3\n}.3\n}.parameters", "parameter 2 is missing"),
        ("}.parameters", "{.1\n}.1\n}.parameters", "parameter 1 is there twice"),
        ("0=16", "1=16", "host-side size 0 is missing"),
        ("0=16", "0=11", "parameter 1 lies outside argument 0"),
        ("}.image-providers", "{.ptx\n}.ptx\n}.image-providers", "no image `ptx`"),
    ] {
        let object = Object::parse(&edited(from, to)).unwrap();
        let why = object.kernel("scale$1.x").unwrap().unwrap_err().to_string();
        assert!(why.contains("`scale$1.x`") && why.contains(expected), "{why}");
        assert!(object.kernel("idle").unwrap().is_ok());
    }
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| file(&["{.a\n".repeat(depth), "}.a\n".repeat(depth)].concat());
    assert!(Document::parse(&nested(MAX_DEPTH)).is_ok());
    let why = Document::parse(&nested(100_000)).unwrap_err().to_string();
    assert_eq!(why, "line 65: nodes nest more than 64 deep");
}

#[test]
fn code_compiled_ahead_of_time_is_listed_by_its_target() {
    let text = " object-id=3\n generator=syclcc\n {.sm_70\n  {.__binary\n   start=0\n   size=2\n  \
                }.__binary\n }.sm_70\n";
    let object = Object::parse(&file(text)).unwrap();
    assert_eq!((&*object.images[0].name, &*object.images[0].bytes), ("sm_70", &b".."[..]));
}

#[test]
fn objects_are_found_among_other_data() {
    let (whole, lone) = (file(TEXT), format!("object-id={MARKER}\0junk"));
    let data =
        [lone.as_bytes(), &whole, b"\0", &edited("start=2", "start"), b"\0", &whole].concat();
    let found = hcf::embedded(&data);
    assert_eq!(found.len(), 3);
    assert_eq!((found[0].offset, &found[0].bytes), (lone.len(), &Ok(&whole[..])));
    assert!(found[1].bytes.is_err());
    assert_eq!(found[2].bytes, Ok(&whole[..]));
    assert!(!hcf::is_hcf(&[b"\x7fELF", &data[..]].concat()));
}
