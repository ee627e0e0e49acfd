//! The names and source locations that compilers attach to constructs and items.

use std::fmt;

use offramp_core::HostAddr;
use offramp_core::mapping::Label;
use offramp_runtime::internal::Location;
use offramp_system::loader::read_constant_string;

/// What flang gives for the file of a data construct.
const NO_FORTRAN_FILE: &str = "FIRModule";

/// For an item in an included file, flang gives no name, but its own form of the place.
const MLIR_LOCATION: &str = "loc(";

/// What is known of an item or construct. Without `-g`, clang says nothing.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Source {
    pub name: Option<String>,
    /// `file:line:column`, or `line 7` if the file is not known.
    pub place: Option<String>,
}

impl Source {
    pub fn of_item(label: Label) -> Self {
        text_of(label).map(|text| Self::parse(&text)).unwrap_or_default()
    }

    /// flang names its items with or without `-g`, and puts the file first.
    #[cold]
    pub fn is_from_flang(label: Label) -> bool {
        text_of(label).is_some_and(|text| {
            text.starts_with(MLIR_LOCATION) || text.split(';').nth(1).is_some_and(is_fortran_file)
        })
    }

    /// The place of a call, and its function if that is known.
    pub fn of_call(location: Location) -> Self {
        match location {
            Location::OpenMp(text) => Self::at(text),
            Location::Rust(place) => Self { name: None, place: Some(place.to_string()) },
        }
    }

    /// The function and place in a construct's location string, which may be null.
    pub fn at(location: HostAddr) -> Self {
        let text = Some(location).filter(|at| at.0 != 0).and_then(read_constant_string);
        let fields: Vec<&str> = text.as_deref().unwrap_or_default().split(';').collect();
        match fields[..] {
            [_, file, function, line, column, ..] => Self::new(function, file, line, column),
            _ => Self::default(),
        }
    }

    /// clang writes `;name;file;line;column;;`, flang swaps the first two, and an entry has only a name.
    fn parse(text: &str) -> Self {
        if text.starts_with(MLIR_LOCATION) {
            // As in `loc(fused<...>["inner.inc":3:18, "outer.f90":14:1])`.
            let mut parts = text.split('"').skip(1);
            let first =
                parts.next().zip(parts.next().and_then(|it| it.split([',', ']', ')']).next()));
            return Self {
                name: None,
                place: first.map(|(file, numbers)| [file, numbers].concat()),
            };
        }
        match text.split(';').collect::<Vec<&str>>()[..] {
            [_, file, name, line, column, ..]
                if is_fortran_file(file) && !is_fortran_file(name) =>
            {
                Self::new(name, file, line, column)
            }
            [_, name, file, line, column, ..] => Self::new(name, file, line, column),
            _ => Self { name: Some(text.into()), place: None },
        }
    }

    fn new(name: &str, file: &str, line: &str, column: &str) -> Self {
        let is_known = |field: &str| !field.is_empty() && field != "unknown";
        Self {
            name: is_known(name).then(|| name.into()),
            place: is_known(file).then(|| match file {
                NO_FORTRAN_FILE => format!("line {line}"),
                _ => format!("{file}:{line}:{column}"),
            }),
        }
    }

    /// `file:line`, if both are known.
    pub fn line(&self) -> Option<String> {
        self.place.as_deref().filter(|place| place.contains(':')).map(without_column)
    }
}

fn text_of(label: Label) -> Option<String> {
    Some(label.0).filter(|&at| at != 0).and_then(|at| read_constant_string(HostAddr(at)))
}

/// A [`Source::place`] with a short path and no column.
pub fn without_column(place: &str) -> String {
    let line = place.rsplit_once(':').map_or(place, |(line, _)| line);
    offramp_lines::shorten(line.as_ref()).display().to_string()
}

/// Whether `text` is a Fortran file's path, and not a C member access such as `s.f`.
fn is_fortran_file(text: &str) -> bool {
    let extension = text.rsplit_once('.').map_or("", |(_, extension)| extension).to_lowercase();
    let is_path = text.contains('/') && !text.contains('[');
    ["f90", "f95", "f03", "f08", "f18"].contains(&extension.as_str())
        || is_path && ["f", "for", "ftn", "fpp"].contains(&extension.as_str())
}

/// An item's name and where it is declared.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "`{name}`")?,
            None => write!(f, "an unnamed item")?,
        }
        self.place.iter().try_for_each(|place| write!(f, " (declared at {place})"))
    }
}

#[cfg(test)]
mod tests {
    use super::Source;

    #[test]
    fn an_item_of_an_included_fortran_file_has_only_a_place() {
        let text = r#"loc(fused<#fir<loc_kind_array[ base,  inclusion]>>["/a/b.inc":304:18, "/a/c.F90":14:1])"#;
        assert_eq!(
            Source::parse(text),
            Source { name: None, place: Some("/a/b.inc:304:18".into()) }
        );
    }
}
