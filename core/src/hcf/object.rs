//! One translation unit's images and kernels.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use hashbrown::HashSet;

use super::document::{Document, Node};
use super::kernel::{HcfKernel, Malformed};
use super::{HcfError, excerpt};

pub(super) const ID: &str = "object-id";
const EXPORTS: &str = "exported-symbols";
const IMPORTS: &str = "imported-symbols";

/// The number that the compiler drew for an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub u64);

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Device code in an object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HcfImage {
    /// What kernels name it by.
    pub name: String,
    /// Such as [`HcfImage::BITCODE`]. Code that was compiled ahead of time states none.
    pub format: String,
    /// Such as `global-module`.
    pub variant: String,
    /// The `SYCL_EXTERNAL` functions that it defines.
    pub exports: Vec<String>,
    /// The functions that it needs from other objects.
    pub imports: Vec<String>,
    /// The code.
    pub bytes: Vec<u8>,
}

impl HcfImage {
    /// The format of LLVM bitcode that is not yet for any device.
    pub const BITCODE: &str = "llvm-ir";
}

/// An HCF object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object {
    /// What it registers as.
    pub id: ObjectId,
    /// The compiler that made it.
    pub generator: String,
    /// Its images.
    pub images: Vec<HcfImage>,
    /// The kernels that can be used.
    pub kernels: Vec<HcfKernel>,
    /// The others, which are not written.
    pub malformed: Vec<Malformed>,
}

impl Object {
    /// Reads an object. A fault in a kernel's entry costs only that kernel.
    pub fn parse(bytes: &[u8]) -> Result<Self, HcfError> {
        let document = Document::parse(bytes)?;
        let root: &Node = &document.root;
        let id = ObjectId(root.number(ID).map_err(|why| HcfError::at("", why))?);
        let images: Vec<HcfImage> = read_images(&document)?;
        let names: HashSet<&str> = images.iter().map(|image| image.name.as_str()).collect();
        let (mut kernels, mut malformed) = (Vec::new(), Vec::new());
        let mut seen: HashSet<&str> = HashSet::new();
        for entry in root.child("kernels").into_iter().flat_map(|all| &all.children) {
            let kernel = match seen.insert(&entry.name) {
                true => HcfKernel::read(entry, &names),
                false => Err("it repeats an earlier entry's name".into()),
            };
            match kernel {
                Ok(kernel) => kernels.push(kernel),
                Err(cause) => malformed.push(Malformed { name: entry.name.clone(), cause }),
            }
        }
        drop(names);
        let generator: String = root.value("generator").unwrap_or_default().into();
        Ok(Self { id, generator, images, kernels, malformed })
    }

    /// The object in the layout that AdaptiveCpp's compiler writes.
    pub fn write(&self) -> Result<Vec<u8>, HcfError> {
        let (mut document, mut images) = (Document::default(), Node::new("images"));
        for HcfImage { name, format, variant, exports, imports, bytes } in &self.images {
            let mut node = Node::new(name).with("variant", variant).with("format", format);
            document.attach(&mut node, bytes);
            node.children
                .extend([Node::of_items(EXPORTS, exports), Node::of_items(IMPORTS, imports)]);
            images.children.push(node);
        }
        let kernels: Vec<Node> = self.kernels.iter().map(HcfKernel::node).collect();
        document.root = Node::default().with(ID, self.id).with("generator", &self.generator);
        document.root.children =
            [images, Node { children: kernels, ..Node::new("kernels") }].into();
        document.write()
    }

    /// The kernel `name`, or why its entry is of no use, unless the object has no such entry.
    pub fn kernel(&self, name: &str) -> Option<Result<&HcfKernel, &Malformed>> {
        let usable = self.kernels.iter().find(|kernel| kernel.name == name).map(Ok);
        usable.or_else(|| self.malformed.iter().find(|entry| entry.name == name).map(Err))
    }

    /// The kernels that `image` defines.
    pub fn kernels_of<'a>(&'a self, image: &'a HcfImage) -> impl Iterator<Item = &'a HcfKernel> {
        self.kernels.iter().filter(|kernel| kernel.images.contains(&image.name))
    }

    /// The index of the image that `kernel` can be compiled from.
    pub fn bitcode_of(&self, kernel: &HcfKernel) -> Option<usize> {
        let serves =
            |it: &HcfImage| it.format == HcfImage::BITCODE && kernel.images.contains(&it.name);
        self.images.iter().position(serves)
    }
}

fn read_images(document: &Document) -> Result<Vec<HcfImage>, HcfError> {
    /// Far more than there are targets. It keeps questions about each image and kernel cheap.
    const MAX_IMAGES: usize = 256;
    let described: Option<&Node> = document.root.child("images");
    let mut nodes: Vec<(String, &Node)> = Vec::new();
    match described {
        Some(all) => nodes.extend(all.children.iter().map(|node| (node.name.clone(), node))),
        // The ahead-of-time flows have a node for each target, directly or under its back end's.
        None => {
            for target in &document.root.children {
                let name = |node: &Node| format!("{}/{}", excerpt(&target.name), node.name);
                let all = target.children.iter().map(|node| (name(node), node));
                let all = [(target.name.clone(), target)].into_iter().chain(all);
                nodes.extend(all.filter(|(_, node)| document.attachment(node).is_some()));
            }
        }
    }
    if nodes.len() > MAX_IMAGES {
        return Err(HcfError::at("", format!("there are more than {MAX_IMAGES} images")));
    }
    // Overlapping attachments would let a small file fill the memory.
    let mut room: usize = document.appendix.len();
    let image = |(name, node): (String, &Node)| {
        let fail = |cause: String| HcfError::at(&format!("images/{}", excerpt(&name)), cause);
        let text = |key: &str| match described {
            Some(_) => node.required(key).map(String::from).map_err(fail),
            None => Ok(String::new()),
        };
        let (format, variant) = (text("format")?, text("variant")?);
        let bytes = document.attachment(node).ok_or_else(|| fail("nothing is attached".into()))?;
        room = (room.checked_sub(bytes.len()))
            .ok_or_else(|| fail("its attachment overlaps another".into()))?;
        let (exports, imports) = (node.items(EXPORTS), node.items(IMPORTS));
        Ok(HcfImage { name, format, variant, exports, imports, bytes: bytes.into() })
    };
    nodes.into_iter().map(image).collect()
}
