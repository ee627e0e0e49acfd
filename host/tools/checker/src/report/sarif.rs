//! The report as a file of SARIF 2.1.0.
//!
//! Each finding is added as it is made, so that a program which crashes leaves a whole file. Processes
//! take turns at it, so that a job's ranks or a test suite's programs share one.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use offramp_core::check::{Finding, Level};
use serde_json::{Value, json};

use super::{ReportLine, Words};

fn empty_log() -> Value {
    let rule = |finding: &Finding| {
        let level: &str = if finding.usual_level() == Level::Deny { "error" } else { "warning" };
        json!({
            "id": finding.name(),
            "shortDescription": { "text": finding.meaning() },
            "defaultConfiguration": { "level": level },
        })
    };
    let rules: Vec<Value> = Finding::ALL.iter().map(rule).collect();
    let driver = json!({ "name": "Offramp", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
    json!({ "version": "2.1.0", "runs": [{ "tool": { "driver": driver }, "results": [], "invocations": [] }] })
}

/// Adds `item` to one of the run's lists, unless it is there.
fn append(path: &Path, list: &str, item: Value) -> io::Result<()> {
    let mut file =
        File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    // Some network file systems have no locks.
    let _ = file.lock();

    let mut text: Vec<u8> = Vec::new();
    file.read_to_end(&mut text)?;
    let mut log: Value = if text.is_empty() { empty_log() } else { serde_json::from_slice(&text)? };
    let items = log.pointer_mut(&format!("/runs/0/{list}")).and_then(Value::as_array_mut);
    let items: &mut Vec<Value> =
        items.ok_or_else(|| io::Error::other("it holds something else"))?;
    if !items.contains(&item) {
        items.push(item);
    }

    let text: Vec<u8> = serde_json::to_vec_pretty(&log)?;
    file.rewind()?;
    file.write_all(&text)?;
    file.set_len(text.len() as u64)
}

/// A path under the working folder stays relative, which is how a CI system finds it in its checkout.
fn uri(path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'/' | b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
            char::from(byte).into()
        }
        _ => format!("%{byte:02X}"),
    };
    let scheme: &str = if path.starts_with('/') { "file://" } else { "" };
    path.bytes().map(escape).fold(scheme.into(), |all: String, part: String| all + &part)
}

fn location(place: &str) -> Option<Value> {
    let (file, line) = place.rsplit_once(':')?;
    let region = json!({ "startLine": line.parse::<u32>().ok().filter(|&line| line > 0)? });
    Some(
        json!({ "physicalLocation": { "artifactLocation": { "uri": uri(file) }, "region": region } }),
    )
}

pub(super) fn add_result(path: &Path, words: &Words, level: &str) -> io::Result<()> {
    let related = |(id, ReportLine { label, text, place }): (usize, &ReportLine)| {
        let mut related: Value = location(place.as_deref()?)?;
        let text: String = if label.is_empty() { text.clone() } else { format!("{label}: {text}") };
        (related["id"], related["message"]) = (id.into(), json!({ "text": text }));
        Some(related)
    };
    // Square brackets would make a link in a message.
    let text: String =
        format!("{}\n{}", words.headline, words.body()).replace('[', "\\[").replace(']', "\\]");
    let result = json!({
        "ruleId": words.finding.name(),
        "level": level,
        "message": { "text": text },
        "locations": Vec::from_iter(words.place().and_then(location)),
        "relatedLocations": Vec::from_iter(words.details.iter().enumerate().filter_map(related)),
    });
    append(path, "results", result)
}

pub(super) fn add_invocation(path: &Path, summary: &str, has_checked: bool) -> io::Result<()> {
    let notification = json!({ "level": "note", "message": { "text": summary } });
    let invocation = json!({
        "executionSuccessful": has_checked,
        "processId": std::process::id(),
        "toolExecutionNotifications": [notification],
    });
    append(path, "invocations", invocation)
}
