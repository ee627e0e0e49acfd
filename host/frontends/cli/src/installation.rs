//! Where Offramp's libraries are: beside this command, or unpacked from it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use offramp::internal::Config;

use crate::bundle;
use crate::private::Retention;

pub struct Installation {
    pub lib: PathBuf,
}

impl Installation {
    pub fn find(need: Retention) -> Result<Self> {
        if let Some(lib) = bundle::unpack(need) {
            return Ok(Self { lib: lib? });
        }
        let command = std::env::current_exe()
            .context("cannot tell where this command is; /proc must be mounted")?;
        let root = command.ancestors().nth(2).context("this command is not in a `bin` folder")?;
        let installation = Self { lib: root.join("lib") };
        let library = installation.drop_in();
        ensure!(
            library.exists(),
            "{} is missing; keep the command in its package, or `cargo install` it without --debug",
            library.display()
        );
        Ok(installation)
    }

    pub fn drop_in(&self) -> PathBuf {
        self.lib.join("libomptarget.so.22.1")
    }

    /// The settings that a program would get, with `plugins` in place of `OFFRAMP_DEVICES` if given.
    pub fn config(&self, plugins: &[String]) -> Result<Config> {
        let mut config = Config::from_environment(Some(self.lib.clone()));
        if !plugins.is_empty() {
            let known = config.plugin_names();
            for name in plugins {
                ensure!(
                    known.contains(name),
                    "there is no plugin `{name}`; there are: {}",
                    known.join(", ")
                );
            }
            config.selection = Some(plugins.into());
        }
        Ok(config)
    }
}
