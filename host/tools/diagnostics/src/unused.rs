//! Saying which of the user's settings came to nothing.

use offramp_system::environment::{boolean, path, text};
use offramp_system::{process, stderr};

fn is_on(variable: &str) -> bool {
    text(variable).and_then(|text| boolean(&text)) == Some(true)
}

/// Whether the environment turns the checker on.
pub fn is_check_asked_for() -> bool {
    is_on("OFFRAMP_CHECK")
}

/// For the exit of a process that has had no device code.
///
/// `offramp run` preloads the drop-in library into every process that its program starts. Only the first
/// speaks, and only if it is not a script or launcher whose children may have done the work. Says
/// whether this one has.
pub fn report_tools() -> bool {
    let first: Option<u32> = text("OFFRAMP_RUN_PID").and_then(|text| text.parse().ok());
    if first != Some(std::process::id()) || process::had_children() {
        return false;
    }

    let tools = [
        ("checked", is_check_asked_for()),
        ("profiled", is_on("OFFRAMP_PROFILE") || path("OFFRAMP_PROFILE_REPORT").is_some()),
        ("traced", path("LIBOMPTARGET_PROFILE").is_some()),
        (
            "run remotely",
            text("OFFRAMP_DEVICES").is_some_and(|it| it.split(',').any(|it| it == "remote")),
        ),
    ];
    let asked: Vec<&str> =
        tools.iter().filter(|(_, is_on)| *is_on).map(|(work, _)| *work).collect();
    if !asked.is_empty() {
        let work: String = asked.join(" or ");
        stderr::warn(format_args!(
            "nothing was {work}, since the program offloaded no OpenMP code"
        ));
    }
    !asked.is_empty()
}

/// For the variables that end in `_DEV_` and perhaps a number. A library may bring more devices at any
/// time, so their `count` is not known before the exit.
pub fn report_device_variables(variables: &[(String, Option<u32>)], count: usize) {
    for (name, number) in variables {
        if number.is_none_or(|number| number as usize >= count) {
            stderr::warn(format_args!(
                "{name} had no effect: it names none of the {count} devices"
            ));
        }
    }
}
