//! `offramp devices`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use offramp::internal::{Backend, Config, Device, PluginSource, Runtime, Skipped};
use offramp_diagnostics::Messages;
use offramp_plugin::table::ACCELERATOR;
use offramp_plugin_remote::{RemoteDevices, Whereabouts};
use offramp_system::{environment, rank, stderr};
use serde_json::{Value, json};

use crate::installation::Installation;
use crate::ranks::{self, RankRole};
use crate::remote::{self, RemotePlan, Remotes};

pub fn list(
    installation: &Installation,
    plugins: &[String],
    remotes: &Remotes,
    as_json: bool,
) -> Result<ExitCode> {
    if !remotes.is_wanted() {
        return print(installation.config(plugins)?, None, as_json);
    }
    if remotes.mpi && ranks::role()? == RankRole::Server {
        return ranks::serve(installation, plugins, remotes);
    }

    let RemotePlan { settings, selection } = remotes.plan(installation, plugins)?;
    let devices = Arc::new(RemoteDevices::new(settings));
    let linked_plugins = vec![(remote::PLUGIN.into(), PluginSource::Value(devices.clone()))];
    let config = Config { linked_plugins, selection: Some(selection), ..installation.config(&[])? };
    let started = devices.start().context("cannot use the remote devices");
    let printed = started.and_then(|_| print(config, Some(&devices), as_json));
    devices.leave();
    printed
}

/// Nothing for a device of this machine.
fn whereabouts<'a>(device: &Device, remote: Option<&'a RemoteDevices>) -> Option<Whereabouts<'a>> {
    let (plugin, index) = device.origin();
    remote.filter(|_| plugin == remote::PLUGIN)?.whereabouts(index)
}

fn print(config: Config, remote: Option<&RemoteDevices>, as_json: bool) -> Result<ExitCode> {
    let runtime =
        Runtime::new(&Config { tools: vec![Arc::new(Messages { is_debugging: false })], ..config });
    if environment::text("OMP_TARGET_OFFLOAD").is_some_and(|it| it == "disabled") {
        stderr::warn(format_args!("OMP_TARGET_OFFLOAD is disabled, so programs see no devices"));
    } else {
        runtime.start_all();
    }
    let text = if as_json { json_text(&runtime, remote) } else { table_text(&runtime, remote) };
    crate::print(&text)
}

fn json_text(runtime: &Runtime, remote: Option<&RemoteDevices>) -> String {
    let device = |device: &Device| {
        let ((plugin, index), description) = (device.origin(), device.description());
        let mut record = json!({
            "number": device.number(),
            "plugin": plugin,
            "index": index,
            "name": description.name(),
            "arch": description.arch(),
            "memory_bytes": description.memory,
            "accelerator": description.has(ACCELERATOR),
        });
        if remote.is_some() {
            let place: Option<Whereabouts<'_>> = whereabouts(device, remote);
            record["host"] =
                place.as_ref().map_or_else(rank::host_name, |it| it.host.into()).into();
            record["served_by"] = place.map(|it| it.plugin).into();
        }
        record
    };
    let skip = |Skipped { plugin, index, reason }| json!({"plugin": plugin, "index": index, "reason": reason});
    let devices: Vec<Value> = runtime.devices().map(device).collect();
    let skipped: Vec<Value> = runtime.skipped().into_iter().map(skip).collect();
    format!("{:#}\n", json!({"devices": devices, "skipped": skipped}))
}

fn table_text(runtime: &Runtime, remote: Option<&RemoteDevices>) -> String {
    let host_of = |device: &Device| whereabouts(device, remote).map_or("(local)", |it| it.host);
    let width: usize = runtime.devices().map(|it| host_of(it).len()).fold("HOST".len(), usize::max);
    let first_columns = |number: &str, host: &str| match remote {
        Some(_) => format!("{number:<7} {host:<width$} "),
        None => number.into(),
    };
    let row = |number: &str, plugin: &str, arch: &str, memory: &str, name: &str| {
        format!("{number:<7} {plugin:<10} {arch:<10} {memory:>10}  {name}\n")
    };
    let mut text = match runtime.device_count() {
        0 => "no devices\n".into(),
        _ => row(&first_columns("DEVICE", "HOST"), "PLUGIN", "ARCH", "MEMORY", "NAME"),
    };
    for device in runtime.devices() {
        let description = device.description();
        let memory = match description.memory {
            0 => "unknown".into(),
            bytes => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
        };
        let number: String = first_columns(&device.number().to_string(), host_of(device));
        let plugin: &str = whereabouts(device, remote).map_or(device.origin().0, |it| it.plugin);
        text += &row(&number, plugin, &description.arch(), &memory, &description.name());
    }
    text.extend(runtime.skipped().iter().map(|skipped| format!("{skipped}\n")));
    text
}
