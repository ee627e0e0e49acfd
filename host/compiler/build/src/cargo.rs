//! What the cargo that runs the build script has been asked to do.

use std::fs;
use std::os::unix::process::parent_id;

/// Cargo's own options that take a value, and may come before the subcommand.
const WITH_VALUE: [&str; 4] = ["--color", "--config", "-C", "-Z"];

/// Whether nothing is going to be linked. Cargo tells a build script nothing of this, so its command line is
/// read. `cargo clippy` and editors run `cargo check`. Anything that is not recognised counts as a build.
pub fn is_only_checking() -> bool {
    let line: Vec<u8> = fs::read(format!("/proc/{}/cmdline", parent_id())).unwrap_or_default();
    matches!(subcommand(&String::from_utf8_lossy(&line)), Some("check" | "c" | "doc" | "d" | "fix"))
}

fn subcommand(line: &str) -> Option<&str> {
    let mut words = line.split('\0').skip(1);
    loop {
        match words.next()? {
            option if WITH_VALUE.contains(&option) => drop(words.next()),
            option if option.starts_with(['-', '+']) => {}
            subcommand => return Some(subcommand),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_subcommand_is_the_first_word_that_is_no_option_and_no_value() {
        for (line, expected) in [
            ("cargo check --workspace", Some("check")),
            ("cargo +stable -q --color always check", Some("check")),
            ("cargo -C check build", Some("build")),
            ("cargo run --bin check", Some("run")),
            ("cargo --offline", None),
        ] {
            assert_eq!(super::subcommand(&line.replace(' ', "\0")), expected, "{line}");
        }
    }
}
