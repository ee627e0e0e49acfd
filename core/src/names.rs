//! flang's symbols, as their source spells them.

use alloc::string::String;
use alloc::vec::Vec;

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
