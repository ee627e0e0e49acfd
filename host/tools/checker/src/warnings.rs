//! The words of the findings about mappings that both modes make.

use offramp_core::check::{Allocation, AllocationName, Finding, Origin, SourceSite};
use offramp_core::mapping::MapItem;

use crate::checker::Checker;
use crate::current::current_site;
use crate::host;
use crate::report::{Diagnostic, Language, in_clause, spelling, title};

/// A finding about a variable at a site, which need not be put into words again.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Given(pub(crate) Finding, pub(crate) SourceSite, pub(crate) AllocationName);

/// A kernel of this thread's construct has read what is stale, or was never filled. `start` takes a headline.
pub(crate) fn bad_read<'a>(
    checker: &'a Checker,
    finding: Finding,
    allocation: &Allocation,
    start: impl FnOnce(String) -> Diagnostic<'a>,
) -> Diagnostic<'a> {
    let (what, item) = (title(checker, allocation), in_clause(checker, &allocation.name));
    let update: String =
        Language::of(&allocation.name).directive(&format!("target update to({item})"));
    let is_rust: bool = allocation.made_at.rust.is_some() || current_site().rust.is_some();

    if finding == Finding::UnfilledRead {
        let report = start(format!("a kernel reads {what}, which was never filled"));
        return report.of(finding).history(allocation).fix(match allocation.origin {
            _ if is_rust => "upload its values, or have a kernel write them first".into(),
            Origin::Routine | Origin::Shared => {
                "fill it with omp_target_memcpy or omp_target_memset, or in a kernel; it does not start as zeros".into()
            }
            _ => format!("first map it with `to` or `tofrom`, or send it with {update}"),
        });
    }

    // What has changed may be the allocator's own notes.
    if let Some(calls) = host::freed_at(checker, allocation) {
        let report = start(format!(
            "a kernel reads {what}, whose host buffer has been freed and used again"
        ));
        return host::add_free(checker, report.history(allocation), allocation, &calls);
    }
    let report =
        start(format!("a kernel reads {what}, whose host copy has changed since it was sent"));
    report.of(finding).history(allocation).fix(match allocation.origin {
        _ if is_rust => "send the changes before the launch".into(),
        Origin::Variable(_) => format!("put {update} before the construct"),
        _ => format!("put {update} before the construct, or use `map(always, to: {item})`"),
    })
}

pub(crate) fn dropped_results(checker: &Checker, allocation: &Allocation) {
    let (finding, site) = (Finding::DroppedResults, allocation.freed_at.unwrap_or_default());
    if !checker.is_new(Given(finding, site, allocation.name.clone())) {
        return;
    }

    let what: String = title(checker, allocation);
    let headline = format!("what kernels wrote to {what} is dropped without being copied back");
    let (mut mapped, item) = (allocation.clone(), in_clause(checker, &allocation.name));
    mapped.freed_at = None;
    let update: String =
        Language::of(&allocation.name).directive(&format!("target update from({item})"));
    let report = Diagnostic::new(checker, headline).of(finding).site(site).history(&mapped);
    report.fix(format_args!("unmap it with `from` or `tofrom`, or put {update} first")).give();
}

pub(crate) fn left_mapped(checker: &Checker, allocation: &Allocation) {
    let headline = format!("{} is still mapped at exit", title(checker, allocation));
    let item: String = in_clause(checker, &allocation.name);
    let exit =
        Language::of(&allocation.name).directive(&format!("target exit data map(release: {item})"));
    let report =
        Diagnostic::new(checker, headline).of(Finding::LeftMapped).site(allocation.made_at);
    report
        .variable(&allocation.name)
        .fix(format_args!("match each `target enter data` with {exit}"))
        .give();
}

pub(crate) fn unmapped_update(checker: &Checker, item: &MapItem, is_partly_mapped: bool) {
    let (finding, name) = (Finding::UnmappedUpdate, AllocationName::Item(item.label));
    if !checker.is_new(Given(finding, current_site(), name.clone())) {
        return;
    }

    let what = spelling(checker, &name).map_or_else(|| "data".into(), |name| format!("`{name}`"));
    let headline: String = match is_partly_mapped {
        true => format!("an update of {what} moves only part of it, since the rest is not mapped"),
        false => format!("an update of {what} does nothing, since it is not mapped"),
    };
    let report =
        Diagnostic::new(checker, headline).of(finding).site(current_site()).variable(&name);
    report
        .fix("map all of it first with `target data` or `target enter data`, on the same device")
        .give();
}
