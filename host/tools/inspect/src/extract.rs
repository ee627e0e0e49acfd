//! Writing images out.

use std::fs::{self, File as Output};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::report::FileReport;

/// Writes each image into `folder`, and records where.
///
/// A name is a running number and then only letters, digits, `-` and `_` from what the file says, so
/// it is unique and stays in the folder. What is there by that name is replaced, and never followed.
pub fn extract(files: &mut [FileReport], folder: &Path) -> Result<(), String> {
    let fail = |path: &Path, why: io::Error| format!("cannot write {}: {why}", path.display());
    fs::create_dir_all(folder).map_err(|why| fail(folder, why))?;

    let images = files.iter_mut().flat_map(|FileReport { path, images, .. }| {
        let stem: String = path.file_stem().unwrap_or_default().to_string_lossy().into();
        images.iter_mut().map(move |image| (stem.clone(), image))
    });
    for (number, (stem, image)) in images.enumerate() {
        let target = [&image.name, &image.arch, &image.triple].into_iter().flatten().next();
        let parts = [Some(&stem), image.member.as_ref(), target].into_iter().flatten();
        let label: Vec<String> = parts.map(|part| format!("{part:.60}")).collect();
        let label = label.join("-").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let extension: &str = match image.format.as_str() {
            "bitcode" | "llvm-ir" => "bc",
            "elf" => "so",
            "cubin" => "cubin",
            "ptx" => "ptx",
            "fatbinary" => "fatbin",
            "code-object" => "hsaco",
            "spir-v" => "spv",
            _ => "bin",
        };
        let path: PathBuf = folder.join(format!("{number}-{label}.{extension}"));
        // If this fails for another reason than absence, so does the next step.
        let _ = fs::remove_file(&path);
        let written = Output::create_new(&path).and_then(|mut file| file.write_all(&image.bytes));
        written.map_err(|why| fail(&path, why))?;
        image.extracted = Some(path.to_string_lossy().into());
    }
    Ok(())
}
