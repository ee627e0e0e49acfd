//! The warnings' words, and giving each once.

use offramp_core::check::{Allocation, Level, Name, Origin, Site, Warning};
use offramp_core::mapping::MapItem;

use crate::checker::Checker;
use crate::current::current_site;
use crate::report::{Position, Report, spelling, title};

/// A warning that has been given.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Given {
    ByAddress(Warning, Site, Name),
    /// An optimiser may make several calls of one construct.
    ByLine(Warning, String, Option<String>),
}

/// Gives a warning about the variable `name` at `site`, unless it has been given or is silenced.
/// `details` follow the construct's line.
fn give(
    checker: &Checker,
    warning: Warning,
    (site, name): (Site, &Name),
    headline: impl FnOnce() -> String,
    details: impl FnOnce(Report<'_>) -> Report<'_>,
) {
    if !checker.is_new(Given::ByAddress(warning, site, name.clone())) {
        return;
    }

    let position = Position::of(checker, site);
    let place = position.as_ref().map(|position| position.text.clone()).unwrap_or_default();
    let level = checker.policy.level(warning, &place);
    if level == Level::Allow
        || !checker.is_new(Given::ByLine(warning, place, spelling(checker, name)))
    {
        return;
    }

    let report = details(Report::new(checker, headline()).position("construct", position));
    let tag = format!(" [{}]", warning.name());
    if level == Level::Deny {
        checker.claim_error();
        report.stop(&tag);
    }
    report.print("warning", &tag);
}

/// The variable as a clause would have it.
fn in_clause(checker: &Checker, name: &Name) -> String {
    spelling(checker, name).unwrap_or_else(|| "...".into())
}

/// A kernel of this thread's construct has read what is stale, or was never filled.
pub(crate) fn bad_read(
    checker: &Checker,
    warning: Warning,
    allocation: &Allocation,
    line: impl FnOnce() -> Option<String>,
) {
    let is_stale = warning == Warning::StaleRead;
    let headline = || match is_stale {
        true => format!(
            "a kernel reads {}, whose host copy has changed since it was sent",
            title(checker, allocation)
        ),
        false => format!("a kernel reads {}, which was never filled", title(checker, allocation)),
    };

    give(checker, warning, (current_site(), &allocation.name), headline, |report| {
        let (report, item) =
            (report.in_kernel(line()).history(allocation), in_clause(checker, &allocation.name));
        let update = format!("`#pragma omp target update to({item})`");
        match (is_stale, allocation.origin) {
            (true, Origin::Variable(_)) => {
                report.fix(format_args!("put {update} before the construct"))
            }
            (true, _) => report.fix(format_args!(
                "put {update} before the construct, or use `map(always, to: {item})`"
            )),
            (false, _) => report
                .fix(format_args!("first map it with `to` or `tofrom`, or send it with {update}")),
        }
    });
}

pub(crate) fn dropped_results(checker: &Checker, allocation: &Allocation) {
    let site = allocation.freed_at.unwrap_or_default();
    let headline = || {
        format!(
            "what kernels wrote to {} is dropped without being copied back",
            title(checker, allocation)
        )
    };
    give(checker, Warning::DroppedResults, (site, &allocation.name), headline, |report| {
        let (mut mapped, item) = (allocation.clone(), in_clause(checker, &allocation.name));
        mapped.freed_at = None;
        report.history(&mapped).fix(format_args!(
            "unmap it with `from` or `tofrom`, or put `#pragma omp target update from({item})` first"
        ))
    });
}

pub(crate) fn left_mapped(checker: &Checker, allocation: &Allocation) {
    let headline = || format!("{} is still mapped at exit", title(checker, allocation));
    give(
        checker,
        Warning::LeftMapped,
        (allocation.made_at, &allocation.name),
        headline,
        |report| {
            let item = in_clause(checker, &allocation.name);
            report.variable(&allocation.name).fix(format_args!(
            "match each `target enter data` with `#pragma omp target exit data map(release: {item})`"
        ))
        },
    );
}

pub(crate) fn unmapped_update(checker: &Checker, item: &MapItem, is_partly_mapped: bool) {
    let name = Name::Item(item.label);
    let headline = || {
        let what =
            spelling(checker, &name).map_or_else(|| "data".into(), |name| format!("`{name}`"));
        match is_partly_mapped {
            true => {
                format!("an update of {what} moves only part of it, since the rest is not mapped")
            }
            false => format!("an update of {what} does nothing, since it is not mapped"),
        }
    };
    give(checker, Warning::UnmappedUpdate, (current_site(), &name), headline, |report| {
        report.variable(&name).fix(
            "map all of it first with `target data` or `target enter data`, on the same device",
        )
    });
}
