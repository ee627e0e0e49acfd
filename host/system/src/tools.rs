//! Which of the drop-in library's tools the environment turns on, for those who must say that none ran.

use crate::environment::{boolean, path, text};

/// What they would have done, such as `checked or traced`.
pub fn asked_for() -> Option<String> {
    let is_on = |name: &str| text(name).and_then(|text| boolean(&text)) == Some(true);
    let tools = [
        ("checked", is_on("OFFRAMP_CHECK")),
        ("profiled", is_on("OFFRAMP_PROFILE")),
        ("traced", path("LIBOMPTARGET_PROFILE").is_some()),
    ];
    let asked: Vec<&str> =
        tools.iter().filter(|(_, is_on)| *is_on).map(|(work, _)| *work).collect();
    (!asked.is_empty()).then(|| asked.join(" or "))
}
