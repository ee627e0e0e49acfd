//! The account of names that nothing defines.

use offramp_core::missing::explain;

#[test]
fn the_programs_own_names_are_in_its_language() {
    let text = explain(["_QMsolverPadvance", "_ZN7physics4fluxEd", "time_step", "random_walk"]);
    assert!(text.contains(
        "`physics::flux(double)`, `random_walk`, `solver::advance`, `time_step`: put each"
    ));
    assert_eq!(text.matches('\n').count(), 1);
}

#[test]
fn each_feature_has_one_line() {
    let text = explain([
        "_FortranAioBeginOpenUnit",
        "time",
        "_FortranAioSetFile",
        "strtoll",
        "omp_target_alloc",
    ]);
    let starts: Vec<&str> =
        text.lines().skip(1).filter_map(|line| line.trim().split(':').next()).collect();
    let wanted = [
        "Fortran input or file I/O (`ioBeginOpenUnit`, `ioSetFile`)",
        "parsing a number (`strtoll`)",
        "the system's clock (`time`)",
        "a part of OpenMP that only the host has (`omp_target_alloc`)",
    ];
    assert_eq!(starts, wanted);
    assert_eq!(explain([]), "");
}
