//! Compilers' symbols, as their source spells them.

use alloc::string::String;
use alloc::vec::Vec;

use cpp_demangle::{DemangleOptions, Symbol};

/// The function and the line of the target region whose kernel this is.
pub fn region(symbol: &str) -> Option<(String, &str)> {
    // Two ids of the source file follow the prefix.
    let place: &str = symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
    let (function, line) = place.rsplit_once("_l")?;
    let name: Option<String> = cpp_name(function).or_else(|| fortran_name(function));
    Some((name.unwrap_or_else(|| function.into()), line))
}

fn cpp_name(symbol: &str) -> Option<String> {
    // Anything else would be read as a type, so that `f` became `float`.
    let parsed = Symbol::new(Some(symbol).filter(|it| it.starts_with("_Z"))?).ok()?;
    parsed.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()
}

/// `solver::advance` for `_QMsolverPadvance`, or nothing if the symbol is not of that kind.
///
/// Names are in lower case, and a capital before each says what it is: a module, a submodule, a host
/// procedure, and then a procedure or a variable.
pub fn fortran_name(symbol: &str) -> Option<String> {
    let tagged: &str = symbol.strip_prefix("_Q")?;
    if tagged == "Qmain" {
        return Some("main".into());
    }

    let is_tag = |c: char| c.is_ascii_uppercase();
    let is_known: bool =
        tagged.starts_with(is_tag) && tagged.matches(is_tag).all(|it| "MSFPEC".contains(it));
    // The main program's name is left out, and a constant has two capitals.
    let names: Vec<&str> = tagged.split(is_tag).filter(|name| !name.is_empty()).collect();
    (is_known && !names.is_empty()).then(|| names.join("::"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_has_its_function_in_each_language() {
        for (mangled, function) in [
            ("f", "f"),
            ("step_left", "step_left"),
            ("_QMsolverPadvance", "solver::advance"),
            ("_ZN6solver7advanceIdEEvPT_i", "solver::advance<double>"),
        ] {
            let symbol = alloc::format!("__omp_offloading_fd01_2a_{mangled}_l15");
            assert_eq!(region(&symbol), Some((function.into(), "15")));
        }
        assert_eq!(region("saxpy"), None);
    }

    #[test]
    fn each_scope_is_named() {
        for (symbol, name) in [
            ("_QMsolverPadvance", Some("solver::advance")),
            ("_QMsolverSpartFouterPinner_2", Some("solver::part::outer::inner_2")),
            ("_QMsolverEweights", Some("solver::weights")),
            ("_QFPcontained", Some("contained")),
            ("_QPalone", Some("alone")),
            ("_QQmain", Some("main")),
            ("_QQclX1234", None),
            ("_Queue", None),
            ("step", None),
        ] {
            assert_eq!(fortran_name(symbol).as_deref(), name, "{symbol}");
        }
    }
}
