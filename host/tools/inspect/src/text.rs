//! The report as text for a terminal.

use std::fmt;

use crate::printable;
use crate::report::{FileReport, ImageReport, KernelReport, OffloadModel, ParameterReport};

impl fmt::Display for FileReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<String> = vec![match self.images.len() {
            0 => format!("{}: no device code", self.path.display()),
            1 => format!("{}: 1 image", self.path.display()),
            count => format!("{}: {count} images", self.path.display()),
        }];
        for (number, image) in self.images.iter().enumerate() {
            describe(number, image, &mut lines);
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", printable(line)))
    }
}

fn describe(number: usize, image: &ImageReport, lines: &mut Vec<String>) {
    let model: &str = match image.model {
        OffloadModel::OpenMP => "OpenMP, ",
        OffloadModel::Rust => "Rust, ",
        OffloadModel::Sycl => "SYCL, ",
        OffloadModel::Other => "",
    };
    lines.push(format!("image {number}: {model}{}, {} bytes", image.format, image.size));
    let mut row = |label: &str, value: &str| lines.push(format!("  {label:<10} {value}"));

    let devices =
        image.devices.iter().map(|device| format!("{} ({})", device.number, device.plugin));
    let devices: String = devices.collect::<Vec<String>>().join(", ");
    for (label, value) in [
        ("member", &image.member),
        ("object", &image.object),
        ("name", &image.name),
        ("variant", &image.variant),
        ("triple", &image.triple),
        ("arch", &image.arch),
        ("extracted", &image.extracted),
    ] {
        value.iter().for_each(|value| row(label, value));
    }
    image.producers.iter().for_each(|producer| row("producer", producer));
    row("runs on", if devices.is_empty() { "no device here" } else { &devices });
    image.warnings.iter().for_each(|warning| row("warning", warning));

    for KernelReport { number, names, parameters, compile_options, error, .. } in &image.kernels {
        row(&format!("kernel {number}"), &names.name);
        error.iter().for_each(|error| row("", &format!("  malformed: {error}")));
        for (index, parameter) in parameters.iter().flatten().enumerate() {
            row("", &format!("  {index}: {parameter}"));
        }
        if !compile_options.is_empty() {
            row("", &format!("  compiled with {}", compile_options.join(", ")));
        }
    }

    for global in &image.globals {
        row("global", &format!("{}, {} bytes", global.names.name, global.size));
    }
    image.exports.iter().for_each(|export| row("export", &export.name));
    for import in &image.imports {
        match &import.provider {
            Some(provider) => row("import", &format!("{}, from {provider}", import.names.name)),
            None => row("import", &format!("{}, with no provider found", import.names.name)),
        }
    }
}

impl fmt::Display for ParameterReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(f, "{}, ", kind.name()))?;
        write!(f, "{} byte{}", self.size, if self.size == 1 { "" } else { "s" })?;
        if let Some((offset, argument)) = self.offset.zip(self.argument) {
            write!(f, ", at {offset} in argument {argument}")?;
        }
        self.annotations.iter().try_for_each(|annotation| write!(f, ", {annotation}"))
    }
}
