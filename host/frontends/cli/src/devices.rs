//! `offramp devices`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use offramp::internal::{Config, Device, Runtime, Skipped};
use offramp_diagnostics::Messages;
use offramp_plugin::table::ACCELERATOR;
use offramp_system::{environment, stderr};
use serde_json::{Value, json};

use crate::installation::Installation;

pub fn list(installation: &Installation, plugins: &[String], as_json: bool) -> Result<ExitCode> {
    let runtime = Runtime::new(&Config {
        tools: vec![Arc::new(Messages { is_debugging: false })],
        ..installation.config(plugins)?
    });
    if environment::text("OMP_TARGET_OFFLOAD").is_some_and(|it| it == "disabled") {
        stderr::warn(format_args!("OMP_TARGET_OFFLOAD is disabled, so programs see no devices"));
    } else {
        runtime.start_all();
    }
    let text = if as_json { json_text(&runtime) } else { table_text(&runtime) };
    crate::print(&text)
}

fn json_text(runtime: &Runtime) -> String {
    let device = |device: &Device| {
        let ((plugin, index), description) = (device.origin(), device.description());
        json!({
            "number": device.number(),
            "plugin": plugin,
            "index": index,
            "name": description.name(),
            "arch": description.arch(),
            "memory_bytes": description.memory,
            "accelerator": description.has(ACCELERATOR),
        })
    };
    let skip = |Skipped { plugin, index, reason }| json!({"plugin": plugin, "index": index, "reason": reason});
    let devices: Vec<Value> = runtime.devices().map(device).collect();
    let skipped: Vec<Value> = runtime.skipped().into_iter().map(skip).collect();
    format!("{:#}\n", json!({"devices": devices, "skipped": skipped}))
}

fn table_text(runtime: &Runtime) -> String {
    let row = |number: &str, plugin: &str, arch: &str, memory: &str, name: &str| {
        format!("{number:<7} {plugin:<10} {arch:<10} {memory:>10}  {name}\n")
    };
    let mut text = match runtime.device_count() {
        0 => "no devices\n".into(),
        _ => row("DEVICE", "PLUGIN", "ARCH", "MEMORY", "NAME"),
    };
    for device in runtime.devices() {
        let description = device.description();
        let memory = match description.memory {
            0 => "unknown".into(),
            bytes => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
        };
        let number = device.number().to_string();
        text += &row(&number, device.origin().0, &description.arch(), &memory, &description.name());
    }
    text.extend(runtime.skipped().iter().map(|skipped| format!("{skipped}\n")));
    text
}
