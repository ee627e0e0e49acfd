//! The container's syntax: nodes, pairs and attachments.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;
use core::str::FromStr;

use memchr::memmem;

use super::{HcfError, MARKER, MAX_DEPTH, MAX_ENTRIES, MAX_HEADER_BYTES, excerpt};

const OPEN: &str = "{.";
const CLOSE: &str = "}.";
const ATTACHMENT: &str = "__binary";
pub(super) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A node. Keys and names may repeat, and a look-up finds the first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// Its name. The root has none.
    pub name: String,
    /// Its keys and values, in order.
    pub pairs: Vec<(String, String)>,
    /// Its children, in order.
    pub children: Vec<Node>,
}

impl Node {
    /// A node with nothing in it.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A node whose children's names are `items`.
    pub fn of_items(name: &str, items: &[String]) -> Self {
        Self { children: items.iter().map(|item| Self::new(item)).collect(), ..Self::new(name) }
    }

    /// Adds a pair.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.pairs.push((key.into(), value.to_string()));
        self
    }

    /// The value of `key`.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.pairs.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    /// The child called `name`.
    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    /// The items of the list `name`, which is empty if it is missing.
    pub fn items(&self, name: &str) -> Vec<String> {
        let items = self.child(name).into_iter().flat_map(|list| &list.children);
        items.map(|item| item.name.clone()).collect()
    }

    pub(super) fn required(&self, key: &str) -> Result<&str, String> {
        self.value(key).ok_or_else(|| format!("`{key}` is missing"))
    }

    pub(super) fn number<T: FromStr>(&self, key: &str) -> Result<T, String> {
        let text: &str = self.required(key)?;
        decimal(text).ok_or_else(|| {
            format!("`{key}` is `{}`, which is not a decimal number in range", excerpt(text))
        })
    }

    /// Where its attachment lies in the appendix, if it has one.
    fn attached(&self) -> Result<Option<Range<usize>>, String> {
        let Some(place) = self.child(ATTACHMENT) else { return Ok(None) };
        let describe = |why: String| format!("its attachment's {why}");
        let start: usize = place.number("start").map_err(describe)?;
        let size: usize = place.number("size").map_err(describe)?;
        Ok(Some(start..start.saturating_add(size)))
    }

    /// Where the last attachment below it ends. None may end past `available`.
    pub(super) fn extent(&self, available: usize) -> Result<usize, HcfError> {
        let here = |cause: String| HcfError::at("", cause);
        let mut end: usize = self.attached().map_err(here)?.map_or(0, |range| range.end);
        if end > available {
            return Err(here(format!(
                "its attachment ends at byte {end} of the appendix, which is cut short at {available}"
            )));
        }
        for child in &self.children {
            end = end.max(child.extent(available).map_err(|error| below(child, error))?);
        }
        Ok(end)
    }

    fn write(&self, depth: usize, text: &mut String) -> Result<(), HcfError> {
        let refuse = |what: &str, which: &str| {
            HcfError::at("", format!("the {what} `{}` would not read back", excerpt(which)))
        };
        let is_plain = |part: &str| !part.contains('\n') && !part.contains(MARKER);
        let is_bare = |part: &str| is_plain(part) && trim(part) == part;
        if depth > MAX_DEPTH {
            return Err(HcfError::at("", format!("nodes nest more than {MAX_DEPTH} deep")));
        }
        for (key, value) in &self.pairs {
            let is_syntax = [OPEN, CLOSE, BYTE_ORDER_MARK].iter().any(|it| key.starts_with(it));
            if !is_bare(key) || key.contains('=') || is_syntax {
                return Err(refuse("key", key));
            }
            if !is_bare(value) {
                return Err(refuse("value", value));
            }
            text.extend([key, "=", value, "\n"]);
        }
        for child in &self.children {
            if !is_plain(&child.name) || child.name.ends_with(is_blank) {
                return Err(refuse("name", &child.name));
            }
            text.extend([OPEN, &child.name, "\n"]);
            child.write(depth + 1, text).map_err(|error| below(child, error))?;
            text.extend([CLOSE, &child.name, "\n"]);
        }
        Ok(())
    }
}

/// An error from inside `node`, as its parent sees it.
fn below(node: &Node, error: HcfError) -> HcfError {
    let name: &str = excerpt(&node.name);
    match error {
        HcfError::Node { path, cause } if path.is_empty() => HcfError::at(name, cause),
        HcfError::Node { path, cause } => HcfError::at(&format!("{name}/{path}"), cause),
        other => other,
    }
}

/// Digits alone, since `parse` also takes a sign.
pub(super) fn decimal<T: FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

fn is_blank(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\x0b'
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

/// A tree, and the bytes that its attachments lie in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Document {
    /// The root.
    pub root: Node,
    /// What follows the marker.
    pub appendix: Vec<u8>,
}

impl Document {
    /// Reads a whole container, and checks that every attachment lies inside it.
    pub fn parse(bytes: &[u8]) -> Result<Self, HcfError> {
        let Some(end) = memmem::find(bytes, MARKER.as_bytes()) else {
            let line: usize = memchr::memchr_iter(b'\n', bytes).count() + 1;
            let cause: String = format!("it is cut short: the text ends before `{MARKER}`");
            return Err(HcfError::Syntax { line, cause });
        };
        let (root, appendix) = (parse_header(&bytes[..end])?, &bytes[end + MARKER.len()..]);
        root.extent(appendix.len())?;
        Ok(Self { root, appendix: appendix.into() })
    }

    /// The container's bytes, unless some text in it would read back as something else.
    pub fn write(&self) -> Result<Vec<u8>, HcfError> {
        let mut text = String::new();
        self.root.write(0, &mut text)?;
        self.root.extent(self.appendix.len())?;
        Ok([text.as_bytes(), MARKER.as_bytes(), &self.appendix].concat())
    }

    /// Appends `bytes`, and makes them the attachment of `node`, which must then join the tree.
    pub fn attach(&mut self, node: &mut Node, bytes: &[u8]) {
        let place = Node::new(ATTACHMENT).with("start", self.appendix.len());
        node.children.push(place.with("size", bytes.len()));
        self.appendix.extend_from_slice(bytes);
    }

    /// The attachment of one of the tree's nodes.
    pub fn attachment(&self, node: &Node) -> Option<&[u8]> {
        self.appendix.get(node.attached().ok()??)
    }
}

/// The tree in the text before the marker.
pub(super) fn parse_header(header: &[u8]) -> Result<Node, HcfError> {
    let header: &[u8] = header.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(header);
    if header.len() > MAX_HEADER_BYTES {
        return Err(HcfError::at("", format!("the text has more than {MAX_HEADER_BYTES} bytes")));
    }
    // Each open node's parent, and the line that opened the node.
    let mut parents: Vec<(Node, usize)> = Vec::new();
    let (mut node, mut entries) = (Node::default(), 0);
    for (index, raw) in header.split(|&byte| byte == b'\n').enumerate() {
        let fail = |cause: String| HcfError::Syntax { line: index + 1, cause };
        let line = trim(str::from_utf8(raw).map_err(|_| fail("it is not UTF-8 text".into()))?);
        let closed: Option<&str> = line.strip_prefix(CLOSE);
        if line.is_empty() {
            continue;
        }
        if closed == Some(&node.name)
            && let Some((parent, _)) = parents.pop()
        {
            let child: Node = core::mem::replace(&mut node, parent);
            node.children.push(child);
            continue;
        }
        entries += 1;
        if entries > MAX_ENTRIES {
            return Err(fail(format!("there are more than {MAX_ENTRIES} nodes and pairs")));
        }
        if let Some(name) = line.strip_prefix(OPEN) {
            if parents.len() == MAX_DEPTH {
                return Err(fail(format!("nodes nest more than {MAX_DEPTH} deep")));
            }
            parents.push((core::mem::replace(&mut node, Node::new(name)), index + 1));
        } else if let Some((key, value)) = line.split_once('=') {
            node.pairs.push((trim(key).into(), trim(value).into()));
        } else {
            let line: &str = excerpt(line);
            return Err(fail(match (closed, parents.last()) {
                (Some(_), Some((_, opened))) => {
                    format!("`{line}` does not close `{}` of line {opened}", excerpt(&node.name))
                }
                (Some(_), None) => format!("`{line}` closes nothing"),
                (None, _) => format!("`{line}` is neither a node nor `key=value`"),
            }));
        }
    }
    match parents.last() {
        Some(&(_, line)) => {
            let cause: String = format!("`{}` is never closed", excerpt(&node.name));
            Err(HcfError::Syntax { line, cause })
        }
        None => Ok(node),
    }
}
