//! What an object says about one kernel.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

use hashbrown::HashSet;

use super::document::{Node, decimal};
use super::excerpt;

const PROVIDERS: &str = "image-providers";
const PARAMETERS: &str = "parameters";
const HOST_SIZES: &str = "host-side-parameter-sizes";
const FLAGS: &str = "compile-flags";
const OPTIONS: &str = "compile-options";
const ANNOTATIONS: &str = "annotations";

/// What sort of value a parameter is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// An address.
    Pointer,
    /// An integer, of either signedness.
    Integer,
    /// A floating-point number.
    FloatingPoint,
    /// Any other bytes.
    Other,
}

impl ParameterKind {
    /// Its name in a file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pointer => "pointer",
            Self::Integer => "integer",
            Self::FloatingPoint => "floating-point",
            Self::Other => "other-by-value",
        }
    }

    fn named(name: &str) -> Self {
        let known = [Self::Pointer, Self::Integer, Self::FloatingPoint];
        known.into_iter().find(|kind| kind.name() == name).unwrap_or(Self::Other)
    }
}

/// One scalar of the arguments that the source passes, which the compiler has flattened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// The argument in the source that it is part of.
    pub original_index: u32,
    /// Where it lies in that argument.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// What sort of value it is.
    pub kind: ParameterKind,
    /// Such as `specialized`. Unknown ones are kept.
    pub annotations: Vec<String>,
}

impl Parameter {
    /// Whether it has this annotation.
    pub fn has(&self, annotation: &str) -> bool {
        self.annotations.iter().any(|own| own == annotation)
    }

    /// Its bytes in the source's argument.
    pub fn range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.size as usize
    }

    fn read(node: &Node) -> Result<Self, String> {
        Ok(Self {
            original_index: node.number("original-index")?,
            offset: node.number("byte-offset")?,
            size: node.number("byte-size")?,
            kind: ParameterKind::named(node.required("type")?),
            annotations: switches(node, ANNOTATIONS),
        })
    }

    fn node(&self, index: usize) -> Node {
        let node = Node::new(&index.to_string())
            .with("byte-offset", self.offset)
            .with("byte-size", self.size)
            .with("original-index", self.original_index)
            .with("type", self.kind.name());
        Node { children: [of_switches(ANNOTATIONS, &self.annotations)].into(), ..node }
    }
}

/// A kernel. Its name is unique only within its object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HcfKernel {
    /// Its symbol.
    pub name: String,
    /// The names of the object's images that define it.
    pub images: Vec<String>,
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
    /// The size of each argument in the source. Older compilers give none.
    pub host_sizes: Vec<u32>,
    /// Its compile flags, such as `fast-math`.
    pub flags: Vec<String>,
    /// Its compile options, with their values.
    pub options: Vec<(String, String)>,
}

/// A kernel entry that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the entry of kernel `{name}` is malformed: {cause}")]
pub struct Malformed {
    /// The kernel's symbol.
    pub name: String,
    /// What is wrong with it.
    pub cause: String,
}

impl HcfKernel {
    pub(super) fn read(node: &Node, known_images: &HashSet<&str>) -> Result<Self, String> {
        let images: Vec<String> = node.items(PROVIDERS);
        if images.is_empty() {
            return Err(format!("`{PROVIDERS}` names no image"));
        }
        if let Some(image) = images.iter().find(|image| !known_images.contains(image.as_str())) {
            return Err(format!("the object has no image `{}`", excerpt(image)));
        }
        let table = node.child(PARAMETERS).ok_or_else(|| format!("`{PARAMETERS}` is missing"))?;
        let entries = table.children.iter().map(|entry| (entry.name.as_str(), entry));
        let parameters = numbered("parameter", entries, Parameter::read)?;
        let sizes = node.child(HOST_SIZES).into_iter().flat_map(|sizes| &sizes.pairs);
        let host_sizes: Vec<u32> =
            numbered("host-side size", sizes.map(|(key, size)| (key.as_str(), size)), |size| {
                decimal(size).ok_or_else(|| format!("`{}` is not a size", excerpt(size)))
            })?;
        for (index, parameter) in parameters.iter().enumerate() {
            let Parameter { original_index, size, kind, .. } = *parameter;
            if size == 0 || kind == ParameterKind::Pointer && size != 8 {
                return Err(format!("parameter {index}: no {} has {size} bytes", kind.name()));
            }
            let room: Option<&u32> = host_sizes.get(original_index as usize);
            let fits: bool = room.is_some_and(|&room| parameter.range().end <= room as usize);
            if !fits && !host_sizes.is_empty() {
                return Err(format!(
                    "parameter {index} lies outside argument {original_index} of `{HOST_SIZES}`"
                ));
            }
        }
        let options = node.child(OPTIONS).map(|options| options.pairs.clone()).unwrap_or_default();
        let (name, flags) = (node.name.clone(), switches(node, FLAGS));
        Ok(Self { name, images, parameters, host_sizes, flags, options })
    }

    pub(super) fn node(&self) -> Node {
        let parameters = self.parameters.iter().enumerate().map(|(index, it)| it.node(index));
        let sizes = self.host_sizes.iter().enumerate();
        let sizes = sizes.map(|(index, size)| (index.to_string(), size.to_string()));
        let mut children: Vec<Node> = Vec::from([
            Node::of_items(PROVIDERS, &self.images),
            of_switches(FLAGS, &self.flags),
            Node { pairs: self.options.clone(), ..Node::new(OPTIONS) },
            Node { children: parameters.collect(), ..Node::new(PARAMETERS) },
        ]);
        if !self.host_sizes.is_empty() {
            children.push(Node { pairs: sizes.collect(), ..Node::new(HOST_SIZES) });
        }
        Node { children, ..Node::new(&self.name) }
    }

    /// The least size of each argument in the source, if the table accounts for all of them.
    pub fn argument_sizes(&self) -> Option<Vec<usize>> {
        if !self.host_sizes.is_empty() {
            return Some(self.host_sizes.iter().map(|&size| size as usize).collect());
        }
        /// An empty argument has no parameter, so indices may skip. This bounds what they cost.
        const MAX_ARGUMENTS: usize = 1 << 12;
        let mut sizes: Vec<usize> = Vec::new();
        for parameter in &self.parameters {
            let index = Some(parameter.original_index as usize).filter(|&it| it < MAX_ARGUMENTS)?;
            sizes.resize(sizes.len().max(index + 1), 0);
            sizes[index] = sizes[index].max(parameter.range().end);
        }
        Some(sizes)
    }
}

/// Reads entries whose names count from 0 with no gap, in any order.
fn numbered<'a, E, T>(
    what: &str,
    entries: impl Iterator<Item = (&'a str, E)>,
    read: impl Fn(E) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let number = |(name, entry): (&str, E)| match decimal(name) {
        Some(number) => Ok((number, entry)),
        None => Err(format!("{what} `{}` is not named by a number", excerpt(name))),
    };
    let mut entries: Vec<(usize, E)> = entries.map(number).collect::<Result<_, _>>()?;
    entries.sort_by_key(|&(number, _)| number);
    let checked = |(index, (number, entry)): (usize, (usize, E))| match number {
        _ if number < index => Err(format!("{what} {number} is there twice")),
        _ if number > index => Err(format!("{what} {index} is missing")),
        _ => read(entry).map_err(|why| format!("{what} {index}: {why}")),
    };
    entries.into_iter().enumerate().map(checked).collect()
}

/// The keys of the child `name` that are set to 1.
fn switches(node: &Node, name: &str) -> Vec<String> {
    let pairs = node.child(name).into_iter().flat_map(|child| &child.pairs);
    pairs.filter(|(_, value)| value == "1").map(|(key, _)| key.clone()).collect()
}

fn of_switches(name: &str, keys: &[String]) -> Node {
    keys.iter().fold(Node::new(name), |node, key| node.with(key, 1))
}
