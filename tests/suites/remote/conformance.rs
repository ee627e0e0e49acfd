//! The plugins' conformance suite, through the plugin `remote`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use offramp_core::image::Image;
use offramp_plugin::conformance;
use offramp_tests::{exam_code, open_plugin, table_image};
use tempfile::NamedTempFile;
use xtask::dist::Profile;
use xtask::shell::{self, root};

use crate::fixtures::{BOTH, MPICH, Transport, trials};

const IMAGE_VARIABLE: &str = "CONFORMANCE_IMAGE";

pub fn trials() -> Vec<Trial> {
    trials![BOTH => [cpu_conforms, sim_conforms], [MPICH] => [cpu_conforms]]
}

/// What this program does when one of the tests has started it, with servers.
pub fn as_candidate() -> Option<Result<()>> {
    let check = |file: PathBuf| {
        let images: Vec<Image> = Image::unpack(&fs::read(file)?);
        let plugin: PathBuf = Profile::Checked.lib().join("offramp/libofframp_plugin_remote.so");
        // SAFETY: the file is one of this project's plugins, which is new to this process and stays
        // loaded, and the image is the suite's.
        let count = unsafe { conformance::check(open_plugin(&plugin)?, &table_image(&images[0])) }?;
        println!("{count} devices ok");
        Ok(())
    };
    env::var_os(IMAGE_VARIABLE).map(|file| check(file.into()))
}

fn conforms(transport: Transport, plugin: &str, image: &Path) -> Result<()> {
    let run = transport.run(2, &["--device", plugin], &env::current_exe()?)?;
    let outcome = run.env(IMAGE_VARIABLE, image).finish()?.passed()?;
    ensure!(outcome.stdout == "2 devices ok\n", "{outcome:?}");
    Ok(())
}

fn cpu_conforms(transport: Transport) -> Result<()> {
    let (source, image) = (root().join("tests/plugins/exam_image.c"), NamedTempFile::new()?);
    shell::output(
        Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(image.path()).arg(source),
    )?;
    conforms(transport, "cpu", image.path())
}

fn sim_conforms(transport: Transport) -> Result<()> {
    let image = NamedTempFile::new()?;
    fs::write(&image, exam_code("gfx90a", &["-emit-llvm", "-c"])?)?;
    conforms(transport, "sim", image.path())
}
