//! Expanding the templates of SYCL's builtins, as their crate describes them.

use std::collections::{BTreeSet, HashMap};
use std::mem::offset_of;

use offramp_core::image::gpu::Vendor;
use offramp_device_protocol::native::{Block, WHOLE_BLOCK};
use offramp_device_protocol::{CONSOLE_CAPACITY, Console, SERVICES, Services};
use offramp_device_sycl::{AMD, COMMON, CPU, NVIDIA};
use offramp_jit::sycl::LoweringTarget;

use super::reflection::{self, MAX_GROUP};

type Bindings = Vec<(String, String)>;

/// The definitions for one destination. Each is a template, and what to put in it.
pub struct BuiltinLibrary {
    templates: Vec<String>,
    definitions: HashMap<String, (usize, Bindings)>,
}

impl BuiltinLibrary {
    pub fn of(destination: &LoweringTarget) -> Self {
        let own: &[&str] = match destination {
            LoweringTarget::Cpu(_) => CPU,
            LoweringTarget::Gpu(Vendor::Nvidia, _) => NVIDIA,
            LoweringTarget::Gpu(Vendor::Amd, _) => AMD,
        };
        let text: String = [own, COMMON].concat().join("\n\n");

        let lets = text.lines().filter_map(|line| line.strip_prefix("; let ")?.split_once('='));
        let mut settings: Bindings = layout(destination);
        settings.extend(lets.map(|(name, value)| (name.trim().into(), value.trim().into())));

        let mut library = Self { templates: Vec::new(), definitions: HashMap::new() };
        for paragraph in fill(&text, &settings).split("\n\n") {
            let (comments, code): (Vec<&str>, Vec<&str>) =
                paragraph.lines().partition(|line| line.starts_with(';'));
            let Some(heading) = code.iter().find(|line| line.contains('@')) else { continue };
            for bindings in repetitions(&comments) {
                let name: Option<String> =
                    names_in(&fill(heading, &bindings)).next().map(Into::into);
                let definition = (library.templates.len(), bindings);
                library.definitions.insert(name.unwrap_or_default(), definition);
            }
            library.templates.push(code.join("\n"));
        }
        library
    }

    /// Whether a kernel may call `name`. The other definitions are the builtins' own.
    pub fn has(&self, name: &str) -> bool {
        name.starts_with("__") && self.definitions.contains_key(name)
    }

    /// The definitions of those of `wanted` that there are, and of all that they use.
    pub fn text(&self, mut wanted: Vec<String>) -> String {
        let (mut text, mut done) = (String::new(), BTreeSet::<String>::new());
        while let Some(name) = wanted.pop() {
            if let Some((template, bindings)) = self.definitions.get(&name)
                && done.insert(name)
            {
                let definition: String = fill(&self.templates[*template], bindings);
                wanted.extend(names_in(&definition).map(String::from));
                text.extend([&definition, "\n"]);
            }
        }
        text
    }
}

/// Tells the builtins that Offramp supplies, which are the same on every device.
pub fn builtin_test() -> impl Fn(&str) -> bool {
    let host = LoweringTarget::host();
    let library = BuiltinLibrary::of(&host);
    move |name| library.has(name) || reflection::constant(&host, name, false).is_some()
}

/// What the templates must agree on with the protocol.
fn layout(destination: &LoweringTarget) -> Bindings {
    let numbers: [(&str, usize); 14] = [
        ("SUB_GROUP", reflection::sub_group_size(destination) as usize),
        ("MAX_GROUP", MAX_GROUP as usize),
        ("WHOLE_BLOCK", WHOLE_BLOCK as usize),
        ("BLOCK_SIZE", size_of::<Block>()),
        ("INDEX_OFFSET", offset_of!(Block, index)),
        ("COUNT_OFFSET", offset_of!(Block, count)),
        ("SIZE_OFFSET", offset_of!(Block, size)),
        ("SHARED_OFFSET", offset_of!(Block, shared)),
        ("MEET_OFFSET", offset_of!(Block, meet)),
        ("SERVICES_SIZE", size_of::<Services>()),
        ("CONSOLE_OFFSET", offset_of!(Services, console)),
        ("CONSOLE_CAPACITY", CONSOLE_CAPACITY),
        ("USED_OFFSET", offset_of!(Console, used)),
        ("OUTPUT_OFFSET", offset_of!(Console, output)),
    ];
    let numbers = numbers.map(|(name, number)| (name.into(), number.to_string()));
    numbers.into_iter().chain([("SERVICES".into(), SERVICES.to_string_lossy().into())]).collect()
}

/// In order, so a value may mention a later name.
fn fill(template: &str, bindings: &Bindings) -> String {
    let put = |text: String, (name, value): &(String, String)| {
        text.replace(&format!("${{{name}}}"), value)
    };
    bindings.iter().fold(template.into(), put)
}

fn repetitions(comments: &[&str]) -> Vec<Bindings> {
    let (mut finished, mut current): (Vec<Bindings>, Vec<Bindings>) =
        (Vec::new(), vec![Vec::new()]);
    for comment in comments {
        let words: Vec<&str> = comment.split(' ').collect();
        let [";", keyword @ ("for" | "or"), names, "in", tuples @ ..] = &words[..] else {
            continue;
        };
        if *keyword == "or" {
            finished.append(&mut current);
            current.push(Vec::new());
        }
        let extended = |earlier: &Bindings, tuple: &str| -> Bindings {
            let added = names.split(',').map(String::from).zip(tuple.split(',').map(String::from));
            earlier.iter().cloned().chain(added).collect()
        };
        current = (current.iter())
            .flat_map(|earlier| tuples.iter().map(|tuple| extended(earlier, tuple)))
            .collect();
    }
    finished.append(&mut current);
    finished
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.';
    text.split('@').skip(1).filter_map(move |rest| rest.split(ends_name).next())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::io::Write;
    use std::process::Command;

    use offramp_jit::sycl::LoweringTarget;
    use offramp_jit::toolkits::Llvm;

    use super::BuiltinLibrary;

    #[test]
    fn every_target_has_the_same_builtins_and_all_are_valid() {
        let mut offered = BTreeSet::new();
        for arch in [offramp_system::arch::NAME, "sm_80", "gfx90a"] {
            let library = BuiltinLibrary::of(&LoweringTarget::of_device("", arch).unwrap());
            let names: BTreeSet<String> = library.definitions.keys().cloned().collect();
            let mut file = tempfile::NamedTempFile::new().unwrap();
            file.write_all(library.text(names.iter().cloned().collect()).as_bytes()).unwrap();
            let mut check = Command::new(Llvm::find().unwrap().linker.with_file_name("llvm-as"));
            let checked = check.arg("--disable-output").arg(file.path()).output().unwrap();
            assert!(
                checked.status.success(),
                "{arch}: {}",
                String::from_utf8_lossy(&checked.stderr)
            );
            offered.insert(names.into_iter().filter(|name| library.has(name)).collect::<Vec<_>>());
        }
        assert_eq!(offered.len(), 1);
    }
}
