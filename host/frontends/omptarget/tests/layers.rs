//! No two modules of the drop-in library import each other, directly or through others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

/// A module's path from the crate's root.
type Module = Vec<String>;

/// The paths that one file names, as they are written.
#[derive(Default)]
struct Paths(Vec<Vec<String>>);

impl Paths {
    fn flatten(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.flatten(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.0.push(with(&name.ident)),
            UseTree::Rename(rename) => self.0.push(with(&rename.ident)),
            UseTree::Glob(_) => self.0.push(prefix.into()),
            UseTree::Group(group) => group.items.iter().for_each(|it| self.flatten(prefix, it)),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.flatten(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    /// An inline module holds the file's own tests.
    fn visit_item_mod(&mut self, _: &ItemMod) {}
}

fn read_sources(folder: &Path, parent: &[String], sources: &mut BTreeMap<Module, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = [parent, &[name.into()]].concat();
        if path.is_dir() {
            read_sources(&path, &child, sources);
        } else {
            let module = if ["mod", "lib"].contains(&name) { parent.into() } else { child };
            sources.insert(module, fs::read_to_string(&path).unwrap());
        }
    }
}

/// The other modules that `module` names. It counts as using those inside it.
fn imports(module: &Module, sources: &BTreeMap<Module, String>) -> BTreeSet<Module> {
    let mut paths = Paths::default();
    paths.visit_file(&syn::parse_file(&sources[module]).unwrap());

    let resolve = |path: Vec<String>| {
        let start = match path.first()?.as_str() {
            "crate" => &[][..],
            "super" => module.split_last()?.1,
            _ => return None,
        };
        let whole = [start, &path[1..]].concat();
        (1..=whole.len()).rev().map(|len| whole[..len].to_vec()).find(|it| sources.contains_key(it))
    };
    let inside = sources.keys().filter(|other| other.starts_with(module)).cloned();
    paths.0.into_iter().filter_map(resolve).chain(inside).filter(|other| other != module).collect()
}

/// The modules that are in a cycle, or that import from one.
fn tangled(sources: &BTreeMap<Module, String>) -> Vec<String> {
    let mut left: BTreeMap<&Module, _> =
        sources.keys().map(|it| (it, imports(it, sources))).collect();
    while let Some(&leaf) =
        left.iter().find(|(_, used)| used.iter().all(|it| !left.contains_key(it))).map(|it| it.0)
    {
        left.remove(leaf);
    }
    left.keys().map(|module| module.join("::")).collect()
}

#[test]
fn no_two_modules_import_each_other() {
    let mut sources = BTreeMap::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources);
    assert_eq!(tangled(&sources), [""; 0]);

    // `stop` needs the runtime, so the runtime's module may not need `stop`.
    *sources.get_mut(&vec!["global".into()]).unwrap() +=
        "fn back() { crate::stop::explanation(); }";
    assert!(tangled(&sources).contains(&"global".into()));
}
