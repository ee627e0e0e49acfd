//! `exam PLUGIN IMAGE`: has a plugin's file sit the exam.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, bail, ensure};
use offramp_core::image::Image;
use offramp_plugin::exam;
use offramp_tests::{open_plugin, table_image};

fn main() -> Result<()> {
    let [plugin, image] = &env::args_os().skip(1).map(PathBuf::from).collect::<Vec<PathBuf>>()[..]
    else {
        bail!("usage: exam PLUGIN IMAGE");
    };
    let image = Image::bare(&fs::read(image)?);
    // SAFETY: the user vouches for the plugin and for the image.
    let devices = unsafe { exam::sit(open_plugin(plugin)?, &table_image(&image)) }?;
    ensure!(devices > 0, "the plugin has no devices");
    println!("{devices} devices: ok");
    Ok(())
}
