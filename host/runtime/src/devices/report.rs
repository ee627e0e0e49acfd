//! Why a plugin or device is not in use.

use std::fmt;
use std::sync::Arc;

use offramp_core::registry::{Library, LibraryId};

use super::plugins::{OfferedDevice, PluginSlot, Plugins, best_image, is_recognized};
use crate::backend::Backend;

/// A plugin, or one of its devices, that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    /// The plugin's name.
    pub plugin: String,
    /// The plugin's own number for the device, unless the whole plugin is skipped.
    pub index: Option<i32>,
    /// Why.
    pub reason: String,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { plugin, index, reason } = self;
        match index {
            None => write!(f, "plugin {plugin} is skipped: {reason}"),
            Some(index) => write!(f, "{plugin} device {index} is skipped: {reason}"),
        }
    }
}

pub(crate) fn skipped(plugins: &Plugins) -> Vec<Skipped> {
    let mut skipped: Vec<Skipped> = Vec::new();
    for (_, plugin) in plugins.iter() {
        let mut skip = |index: Option<i32>, reason: &dyn fmt::Display| {
            skipped.push(Skipped {
                plugin: plugin.name().into(),
                index,
                reason: reason.to_string(),
            });
        };
        match (plugin.opened(), plugin.started.get()) {
            (Some(Err(why)), _) => skip(None, why),
            (_, Some(Err(why))) => skip(None, why),
            (_, Some(Ok(candidates))) => {
                for OfferedDevice { index, description, opened } in candidates {
                    if let (Err(why), _) | (_, Some(Err(why))) = (description, opened.get()) {
                        skip(Some(*index), why);
                    }
                }
            }
            (_, None) => {}
        }
    }
    skipped
}

pub(crate) fn explain(
    plugins: &Plugins,
    libraries: &[(LibraryId, Arc<Library>)],
    without_code: Option<&str>,
) -> Vec<String> {
    let mut lines: Vec<String> = skipped(plugins).iter().map(Skipped::to_string).collect();
    if plugins.is_empty() {
        lines.push("no plugin was found".into());
    }
    lines.extend(without_code.filter(|_| libraries.is_empty()).map(String::from));

    for (_, library) in libraries {
        lines.extend(image_lines(library));
        for (_, plugin) in plugins.iter() {
            if let Some(backend) = plugin.backend() {
                explain_refusals(plugin, &**backend, library, &mut lines);
            }
        }
    }
    lines
}

/// What each of the library's images is, or why no device can use it.
pub(crate) fn image_lines(library: &Library) -> impl Iterator<Item = String> {
    let name = &library.name;
    library.images.iter().enumerate().map(move |(number, image)| match image.defect() {
        None => format!("image {number} of {name}: {image}"),
        Some(why) => format!("image {number} of {name} is declined: {why}"),
    })
}

fn explain_refusals(
    plugin: &PluginSlot,
    backend: &dyn Backend,
    library: &Library,
    lines: &mut Vec<String>,
) {
    let (name, title) = (plugin.name(), &library.name);
    if !library.images.iter().any(|image| is_recognized(backend, image)) {
        return lines.push(format!("plugin {name} declines {title}: no image is of its kind"));
    }

    match plugin.started.get() {
        None => lines.push(format!("plugin {name} has not finished starting")),
        Some(Err(_)) => {}
        Some(Ok(candidates)) => {
            for OfferedDevice { index, description, opened } in candidates {
                let Ok(description) = description else { continue };
                match best_image(backend, *index, description, library) {
                    Err(reasons) => lines.push(format!(
                        "{name} device {index} declines {title}: {}",
                        reasons.join("; ")
                    )),
                    Ok(_) if opened.get().is_none() => {
                        lines.push(format!("{name} device {index} has not finished starting"))
                    }
                    Ok(_) => {}
                }
            }
        }
    }
}
