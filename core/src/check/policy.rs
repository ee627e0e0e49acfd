//! Which warnings the user has silenced, or made errors.

use alloc::string::String;
use alloc::vec::Vec;
use core::str::FromStr;

use super::Finding;

/// What becomes of a warning. Among rules that are as specific, the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// It is not printed.
    Allow,
    /// It is printed.
    Warn,
    /// It is an error.
    Deny,
}

/// A set of warnings: `all` or one's name, and then perhaps `@file` or `@file:line`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    warning: Option<Finding>,
    place: Option<String>,
}

/// A selector that names no warning.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not one of: all, {names}", names = Finding::ALL.iter().map(|it| it.name()).collect::<Vec<_>>().join(", "))]
pub struct UnknownFinding(String);

impl FromStr for Selector {
    type Err = UnknownFinding;

    fn from_str(text: &str) -> Result<Self, UnknownFinding> {
        let (name, place) = text.split_once('@').unwrap_or((text, ""));
        let (name, place) = (name.trim(), place.trim());
        let warning = Finding::ALL.iter().copied().find(|it| it.name().eq_ignore_ascii_case(name));
        if warning.is_none() && !name.eq_ignore_ascii_case("all") {
            return Err(UnknownFinding(name.into()));
        }
        Ok(Self { warning, place: (!place.is_empty()).then(|| place.into()) })
    }
}

impl Selector {
    fn selects(&self, warning: Finding, place: &str) -> bool {
        let file = place.rsplit_once(':').map_or(place, |(file, _)| file);
        let is_here = |wanted: &String| {
            let mut folders = [place, file].into_iter().filter_map(|it| it.strip_suffix(&**wanted));
            folders.any(|folder| folder.is_empty() || folder.ends_with('/'))
        };
        // `all` stands for the warnings, so that it silences no error.
        self.warning.map_or(warning.usual_level() == Level::Warn, |own| own == warning)
            && self.place.as_ref().is_none_or(is_here)
    }

    fn precision(&self) -> (Option<bool>, bool) {
        (self.place.as_ref().map(|place| place.contains(':')), self.warning.is_some())
    }
}

/// The user's rules, in any order.
#[derive(Clone, Debug, Default)]
pub struct Policy(pub Vec<(Selector, Level)>);

impl Policy {
    /// The level of a finding that has these places, each `file:line`, by the most specific rule.
    pub fn level(&self, finding: Finding, places: &[&str]) -> Level {
        let selects = |selector: &Selector| {
            places.iter().chain(&[""]).any(|place| selector.selects(finding, place))
        };
        let rules = self.0.iter().filter(|(selector, _)| selects(selector));
        let best = rules.map(|(selector, level)| (selector.precision(), *level)).max();
        best.map_or(finding.usual_level(), |(_, level)| level)
    }

    /// Whether the user has asked for any finding to fail the run.
    pub fn denies_any(&self) -> bool {
        self.0.iter().any(|(_, level)| *level == Level::Deny)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_rule_wins() {
        let rules = [
            ("all", Level::Deny),
            (" Stale-Read ", Level::Allow),
            ("stale-read@a.c", Level::Deny),
            ("all@src/a.c:7", Level::Allow),
        ];
        let policy = Policy(rules.map(|(text, level)| (text.parse().unwrap(), level)).into());
        assert_eq!(policy.level(Finding::LeftMapped, &["b.c:1"]), Level::Deny);
        assert_eq!(policy.level(Finding::StaleRead, &["data.c:1"]), Level::Allow);
        assert_eq!(policy.level(Finding::StaleRead, &["/src/a.c:17"]), Level::Deny);
        assert_eq!(policy.level(Finding::StaleRead, &["/src/a.c:7"]), Level::Allow);
        assert_eq!(Policy::default().level(Finding::StaleRead, &["a.c:7"]), Level::Warn);
        let silent = Policy([("all".parse().unwrap(), Level::Allow)].into());
        assert_eq!(silent.level(Finding::OutOfBounds, &[]), Level::Deny);
        assert!("stale".parse::<Selector>().is_err());
    }
}
