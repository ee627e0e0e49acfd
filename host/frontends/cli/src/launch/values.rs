//! A kernel's arguments as the command line gives them.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use offramp_core::hcf::ParameterKind::{self, FloatingPoint, Integer, Other, Pointer};
use offramp_inspect::ParameterReport;
use offramp_npy::Array;
use offramp_plugin::table::{VALUE_IS_FLOAT, VALUE_IS_SIGNED};

const FORMS: &str = "in:FILE, inout:FILE, out:FILE:TYPE:SHAPE, TYPE:NUMBER, bytes:HEX or null";

pub enum ArgumentValue {
    /// Plain bits, and the plugin table's flags for their type.
    Bits(Vec<u8>, usize),
    /// A buffer, and the file that it goes to afterwards.
    Buffer(Array, Option<PathBuf>),
}

impl ArgumentValue {
    /// A bare number takes its type from `parameter`, where that is known.
    pub fn parse(word: &str, parameter: Option<&ParameterReport>) -> Result<Self> {
        let value: Self = match (word.split_once(':'), parameter.map(|it| (it.kind, it.size))) {
            (Some(("in", path)), _) => Self::Buffer(Array::read(path.as_ref())?, None),
            (Some(("inout", path)), _) => {
                Self::Buffer(Array::read(path.as_ref())?, Some(path.into()))
            }
            (Some(("out", rest)), _) => output(rest)?,
            (Some(("bytes", digits)), _) => Self::Bits(hexadecimal(digits)?, 0),
            (Some((name, text)), _) => number(name, text)?,
            _ if word == "null" => Self::Bits(0_usize.to_le_bytes().into(), 0),
            (None, Some((Some(FloatingPoint), size))) => number(&format!("f{}", 8 * size), word)?,
            (None, Some((Some(Integer), size))) => {
                let sign: char = if word.starts_with('-') { 'i' } else { 'u' };
                number(&format!("{sign}{}", 8 * size), word)?
            }
            _ => bail!("the image does not say that this is a number; write {FORMS}"),
        };

        let kind: Option<ParameterKind> = parameter.and_then(|parameter| parameter.kind);
        let (given, allowed): (&str, &[ParameterKind]) = match &value {
            Self::Buffer(..) => ("a buffer", &[Pointer]),
            _ if word == "null" => ("a pointer", &[Pointer]),
            _ if word.starts_with("bytes:") => return Ok(value),
            Self::Bits(_, VALUE_IS_FLOAT) => ("a float", &[FloatingPoint, Other]),
            Self::Bits(..) => ("an integer", &[Integer, Other]),
        };
        match kind.filter(|kind| !allowed.contains(kind)) {
            Some(kind) => bail!("it is {given}, but the parameter's type is {}", kind.name()),
            None => Ok(value),
        }
    }
}

fn output(text: &str) -> Result<ArgumentValue> {
    let [shape, name, path] = text.rsplitn(3, ':').collect::<Vec<&str>>()[..] else {
        bail!("write out:FILE:TYPE:SHAPE, such as out:c.npy:f32:100x20");
    };
    let axes = shape.split(['x', ',']).map(str::parse).collect::<Result<Vec<usize>, _>>();
    let axes = axes.ok().with_context(|| format!("`{shape}` is not a shape such as 100x20"))?;
    Ok(ArgumentValue::Buffer(Array::zeros(name, &axes)?, Some(path.into())))
}

fn hexadecimal(digits: &str) -> Result<Vec<u8>> {
    let values: Option<Vec<u32>> = digits.chars().map(|digit| digit.to_digit(16)).collect();
    let values = values.filter(|values| values.len() % 2 == 0);
    let values: Vec<u32> = values.context("bytes are pairs of hexadecimal digits")?;
    Ok(values.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect())
}

fn number(name: &str, text: &str) -> Result<ArgumentValue> {
    macro_rules! parsed {
        ($($type:ident)*) => {
            match name {
                $(stringify!($type) => text.parse::<$type>().ok().map(|it| it.to_le_bytes().into()),)*
                "bool" => ["false", "true", "0", "1"].iter().position(|&it| it == text).map(|at| vec![at as u8 % 2]),
                _ => bail!("`{name}` is not a type of number; write {FORMS}"),
            }
        };
    }
    let bytes: Option<Vec<u8>> = parsed!(i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64);
    let bytes: Vec<u8> =
        bytes.with_context(|| format!("`{text}` is not a number that fits {name}"))?;

    // A float that is too large parses as infinity, which has no digit when it is meant.
    let is_infinite: bool = match name {
        "f32" => text.parse().is_ok_and(f32::is_infinite),
        "f64" => text.parse().is_ok_and(f64::is_infinite),
        _ => false,
    };
    let is_overflow: bool = is_infinite && text.contains(|c: char| c.is_ascii_digit());
    ensure!(!is_overflow, "`{text}` is not a number that fits {name}");

    let flags: usize = match name.chars().next() {
        Some('f') => VALUE_IS_FLOAT,
        Some('i') => VALUE_IS_SIGNED,
        _ => 0,
    };
    Ok(ArgumentValue::Bits(bytes, flags))
}
