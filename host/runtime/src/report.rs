//! Why a plugin or device is not in use.

use std::fmt;

use offramp_core::registry::Library;
use offramp_plugin::Driver;

use crate::plugins::{Candidate, Plugin};
use crate::runtime::Runtime;
use crate::starting::{best_image, is_recognized};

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

impl Runtime {
    /// The plugins and devices that have failed so far.
    pub fn skipped(&self) -> Vec<Skipped> {
        let mut skipped: Vec<Skipped> = Vec::new();
        for plugin in &self.plugins {
            let mut skip = |index: Option<i32>, reason: &dyn fmt::Display| {
                skipped.push(Skipped {
                    plugin: plugin.name.clone(),
                    index,
                    reason: reason.to_string(),
                });
            };
            match (plugin.driver.get(), plugin.started.get()) {
                (Some(Err(why)), _) => skip(None, why),
                (_, Some(Err(why))) => skip(None, why),
                (_, Some(Ok(candidates))) => {
                    for Candidate { index, description, opened } in candidates {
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

    /// One line for each image, and for each plugin or device that declines a library.
    /// `without_code` is the line for a program that has registered none.
    pub fn explain(&self, without_code: Option<&str>) -> Vec<String> {
        let mut lines: Vec<String> = self.skipped().iter().map(Skipped::to_string).collect();
        if self.plugins.is_empty() {
            lines.push("no plugin was found".into());
        }
        let libraries = self.libraries();
        lines.extend(without_code.filter(|_| libraries.is_empty()).map(String::from));
        for library in libraries {
            lines.extend(image_lines(&library));
            for plugin in &self.plugins {
                if let Some(driver) = plugin.usable() {
                    explain_refusals(plugin, driver, &library, &mut lines);
                }
            }
        }
        lines
    }
}

/// What each of the library's images is, or why no device can use it.
pub(crate) fn image_lines(library: &Library) -> impl Iterator<Item = String> {
    let name = &library.name;
    library.images.iter().enumerate().map(move |(number, image)| match image.defect() {
        None => format!("image {number} of {name}: {image}"),
        Some(why) => format!("image {number} of {name} is declined: {why}"),
    })
}

fn explain_refusals(plugin: &Plugin, driver: &Driver, library: &Library, lines: &mut Vec<String>) {
    let (name, title) = (&plugin.name, &library.name);
    if !library.images.iter().any(|image| is_recognized(driver, image)) {
        return lines.push(format!("plugin {name} declines {title}: no image is of its kind"));
    }
    match plugin.started.get() {
        None => lines.push(format!("plugin {name} has not finished starting")),
        Some(Err(_)) => {}
        Some(Ok(candidates)) => {
            for Candidate { index, description, opened } in candidates {
                let Ok(description) = description else { continue };
                match best_image(driver, *index, description, library) {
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
