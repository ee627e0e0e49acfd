//! Finding the kernel that a person means.

use crate::report::{FileReport, ImageReport, KernelReport};

/// How many kernels a refusal lists.
const MAX_LISTED: usize = 20;

type ChosenKernel<'a> = (&'a ImageReport, &'a KernelReport);

impl FileReport {
    /// The one kernel with this number, symbol, name or part of a name, in each image that has it. An
    /// error is lines of text.
    pub fn find_kernel(&self, wanted: &str) -> Result<Vec<ChosenKernel<'_>>, Vec<String>> {
        let all =
            || self.images.iter().flat_map(|image| image.kernels.iter().map(move |it| (image, it)));
        let tests: [&dyn Fn(&KernelReport) -> bool; 5] = [
            &|kernel| kernel.names.symbol == wanted,
            &|kernel| kernel.names.name == wanted || kernel.number.to_string() == wanted,
            // SYCL's compiler makes a twin of each loop, for a range with an offset.
            &|kernel| has_word(&kernel.names.name, wanted) && !is_twin(kernel),
            &|kernel| has_part(&kernel.names.name, wanted) && !is_twin(kernel),
            &|kernel| {
                has_part(&kernel.names.name, wanted) || has_part(&kernel.names.symbol, wanted)
            },
        ];
        let mut matches = tests.iter().map(|test| all().filter(|(_, it)| test(it)).collect());
        let found: Vec<ChosenKernel<'_>> =
            matches.find(|it: &Vec<ChosenKernel<'_>>| !it.is_empty()).unwrap_or_default();

        let path = self.path.display();
        let Some((first_image, first)) = found.first() else {
            let heading: String = match all().next() {
                Some(_) => format!("{path} has no kernel `{wanted}`; it has:"),
                None => format!("{path} has no kernels"),
            };
            let warnings =
                self.images.iter().filter(|it| it.unit.is_none()).flat_map(|it| &it.warnings);
            return Err(listing(heading, all()).into_iter().chain(warnings.cloned()).collect());
        };

        let is_same = |(image, kernel): &ChosenKernel<'_>| {
            image.object == first_image.object && kernel.names.symbol == first.names.symbol
        };
        if found.iter().all(is_same) {
            return Ok(found);
        }
        let heading = format!("`{wanted}` fits several kernels of {path}; give one's number:");
        Err(listing(heading, found.into_iter()))
    }
}

fn is_twin(kernel: &KernelReport) -> bool {
    kernel.names.name.split('<').next().is_some_and(|launcher| launcher.ends_with("_for_offset"))
}

/// A number stands only for the kernel that has it.
fn has_part(name: &str, part: &str) -> bool {
    !part.bytes().all(|byte| byte.is_ascii_digit()) && name.contains(part)
}

fn has_word(name: &str, word: &str) -> bool {
    has_part(name, word)
        && name.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == word)
}

fn listing<'a>(heading: String, kernels: impl Iterator<Item = ChosenKernel<'a>>) -> Vec<String> {
    let rows = kernels.map(|(image, kernel)| {
        let object = image.object.as_ref().map(|id| format!(" (object {id})"));
        format!("{}: {}{}", kernel.number, kernel.names.name, object.unwrap_or_default())
    });
    let mut lines: Vec<String> = [heading].into_iter().chain(rows.take(MAX_LISTED + 1)).collect();
    if let Some(last) = lines.get_mut(MAX_LISTED + 1) {
        *last = "and more, which `offramp inspect` lists".into();
    }
    lines
}
