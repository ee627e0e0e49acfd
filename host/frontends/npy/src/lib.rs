//! NumPy's `.npy` files, versions 1 to 3, of little-endian numbers.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_AXES: usize = 64;

/// Each type's name as Rust spells it, NumPy's code for it, and its size.
const TYPES: [(&str, &str, usize); 14] = [
    ("bool", "b1", 1),
    ("i8", "i1", 1),
    ("i16", "i2", 2),
    ("i32", "i4", 4),
    ("i64", "i8", 8),
    ("u8", "u1", 1),
    ("u16", "u2", 2),
    ("u32", "u4", 4),
    ("u64", "u8", 8),
    ("f16", "f2", 2),
    ("f32", "f4", 4),
    ("f64", "f8", 8),
    ("c64", "c8", 8),
    ("c128", "c16", 16),
];

/// An array. Its elements are in C's order, whichever the file has.
#[derive(Debug, PartialEq, Eq)]
pub struct Array {
    header: Vec<u8>,
    /// The axes that are longer than 1, if there are several and the file has Fortran's order.
    transposed: Option<Vec<usize>>,
    /// How many elements it has.
    pub len: usize,
    /// Their bytes.
    pub data: Vec<u8>,
}

fn count(shape: &[usize], size: usize) -> Result<usize> {
    ensure!(shape.len() <= MAX_AXES, "its shape has more than {MAX_AXES} axes");
    let len = shape.iter().try_fold(1, |len: usize, &axis| len.checked_mul(axis));
    len.filter(|len| len.checked_mul(size).is_some()).context("its shape is too large")
}

/// What follows `key` in the header, which is a Python dictionary.
fn field<'a>(header: &'a str, key: &str) -> Result<&'a str> {
    let rest = header.split_once(&format!("'{key}'")).and_then(|(_, rest)| rest.split_once(':'));
    rest.map(|(_, value)| value.trim_start()).with_context(|| format!("its header has no `{key}`"))
}

/// The elements of `data`, which has these `axes` in C's order, in Fortran's.
fn transpose(data: &[u8], axes: &[usize]) -> Result<Vec<u8>> {
    let size: usize = data.len() / axes.iter().product::<usize>();
    let mut result: Vec<u8> = Vec::new();
    result.try_reserve_exact(data.len()).ok().context("there is no memory to reorder it")?;

    // The index counts like an odometer whose first wheel turns fastest.
    let (mut index, mut offset) = (vec![0; axes.len()], 0);
    while result.len() < data.len() {
        result.extend_from_slice(&data[offset..offset + size]);
        let mut stride: usize = data.len();
        for (position, &axis) in index.iter_mut().zip(axes) {
            stride /= axis;
            if *position + 1 < axis {
                (*position, offset) = (*position + 1, offset + stride);
                break;
            }
            (*position, offset) = (0, offset - *position * stride);
        }
    }
    Ok(result)
}

impl Array {
    /// Zeros of a type such as `f32`.
    pub fn zeros(name: &str, shape: &[usize]) -> Result<Self> {
        let Some(&(_, code, size)) = TYPES.iter().find(|(known, ..)| *known == name) else {
            bail!("`{name}` is not one of {}", TYPES.map(|(name, ..)| name).join(", "));
        };
        let (len, order) = (count(shape, size)?, if size == 1 { '|' } else { '<' });
        let axes: Vec<String> = shape.iter().map(usize::to_string).collect();
        let axes: String = axes.join(", ") + if shape.len() == 1 { "," } else { "" };
        let text =
            format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({axes}), }}");
        // The data starts at a multiple of 64 bytes, after a newline.
        let width: usize = (text.len() + 11).next_multiple_of(64) - 11;
        let text: String = format!("{text:width$}\n");
        let header = [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat();
        let mut data: Vec<u8> = Vec::new();
        data.try_reserve_exact(len * size).ok().context("there is no memory for its shape")?;
        data.resize(len * size, 0);
        Ok(Self { header, transposed: None, len, data })
    }

    /// The array in a whole file's bytes.
    pub fn parse(mut bytes: Vec<u8>) -> Result<Self> {
        let rest: &[u8] = bytes.strip_prefix(MAGIC).context("it is not a .npy file")?;
        let (text_len, rest): (usize, &[u8]) = match *rest {
            [1, _, low, high, ref rest @ ..] => (u16::from_le_bytes([low, high]).into(), rest),
            [2 | 3, _, a, b, c, d, ref rest @ ..] => {
                (u32::from_le_bytes([a, b, c, d]) as usize, rest)
            }
            [version @ (0 | 4..), ..] => bail!("it has version {version}; 1 to 3 are known"),
            _ => bail!("its header is cut short"),
        };
        let (text, data) = rest.split_at_checked(text_len).context("its header is cut short")?;
        let text: String = String::from_utf8_lossy(text).replace('"', "'");
        let stated = field(&text, "descr")?.strip_prefix('\'').and_then(|it| it.split_once('\''));
        let (stated, _) = stated.context("its elements are records, not numbers")?;
        let code: &str = stated.trim_start_matches(['<', '>', '|', '=']);
        let known = TYPES.iter().find(|(_, known, _)| *known == code);
        let &(.., size) =
            known.with_context(|| format!("its type `{stated:.20}` is not a number"))?;
        ensure!(size == 1 || !stated.starts_with('>'), "its type `{stated:.20}` is big-endian");
        let shape = field(&text, "shape")?.strip_prefix('(').and_then(|it| it.split_once(')'));
        let axes = shape.context("its shape is not a tuple")?.0.split(',').map(str::trim);
        let axes = axes.filter(|axis| !axis.is_empty()).map(|it| it.trim_end_matches('L').parse());
        let shape: Vec<usize> =
            axes.collect::<Result<_, _>>().ok().context("its shape is damaged")?;
        let (len, actual) = (count(&shape, size)?, data.len());
        ensure!(actual == len * size, "its shape needs {} bytes, but it has {actual}", len * size);

        let is_fortran: bool = match field(&text, "fortran_order")? {
            value if value.starts_with("True") => true,
            value if value.starts_with("False") => false,
            _ => bail!("its `fortran_order` is neither True nor False"),
        };
        let axes: Vec<usize> = shape.into_iter().filter(|&axis| axis > 1).collect();
        let transposed = Some(axes).filter(|axes| is_fortran && len > 0 && axes.len() > 1);

        // In C's order the data stays in the file's buffer, so a large array is not held twice.
        let header: Vec<u8> = bytes.drain(..bytes.len() - actual).collect();
        if let Some(axes) = &transposed {
            bytes = transpose(&bytes, &axes.iter().rev().copied().collect::<Vec<usize>>())?;
        }
        Ok(Self { header, transposed, len, data: bytes })
    }

    /// The array in a regular file.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
            Self::parse(fs::read(path)?)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Writes it with the header and order that it came with. A failure leaves an earlier file as it was.
    pub fn write(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let reordered = self.transposed.as_ref().map(|axes| transpose(&self.data, axes));
            let reordered: Option<Vec<u8>> = reordered.transpose()?;
            let data: &[u8] = reordered.as_ref().unwrap_or(&self.data);
            let put = |file: &mut fs::File| file.write_all(&self.header).and(file.write_all(data));

            let Some(old) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else {
                return Ok(put(&mut fs::File::create(path)?)?);
            };
            let path = path.canonicalize()?;
            let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            new.as_file().set_permissions(old.permissions())?;
            put(new.as_file_mut())?;
            Ok(new.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
