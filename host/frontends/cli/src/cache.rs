//! `offramp cache`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use offramp_jit::cache::{Cache, Listing};

#[derive(Clone, Copy, Subcommand)]
pub enum CacheAction {
    /// Show the entries, most recently used first
    List,
    /// Check every entry, and fail if any is damaged
    Verify,
    /// Remove every entry
    Clear,
}

pub fn run(action: CacheAction) -> Result<ExitCode> {
    let cache = Cache::from_environment(&offramp_system::stderr::warn);
    let cache = cache.context("there is no cache; set OFFRAMP_CACHE_DIR or HOME")?;
    let folder = cache.folder.display();
    let listings = cache.list().with_context(|| format!("cannot read {folder}"))?;

    let count = listings.len();
    let mut text = String::new();
    let mut status = ExitCode::SUCCESS;
    match action {
        CacheAction::List => {
            text.extend(listings.iter().map(row));
            let bytes: u64 = listings.iter().map(|listing| listing.size).sum();
            text +=
                &format!("{count} entries, {bytes} of at most {} bytes, in {folder}\n", cache.cap);
        }
        CacheAction::Verify => {
            let damaged: Vec<&Listing> =
                listings.iter().filter(|listing| listing.description().is_none()).collect();
            text.extend(
                damaged.iter().map(|listing| format!("damaged: {}\n", listing.path.display())),
            );
            text += &format!("{count} entries, {} damaged\n", damaged.len());
            if !damaged.is_empty() {
                text += "a damaged entry is never used; `offramp cache clear` removes it\n";
                status = ExitCode::FAILURE;
            }
        }
        CacheAction::Clear => {
            ensure!(
                !cache.is_read_only,
                "OFFRAMP_CACHE_READ_ONLY or ACPP_RT_NO_JIT_CACHE_POPULATION is set"
            );
            text = format!(
                "{} entries removed\n",
                cache.clear().with_context(|| format!("cannot clear {folder}"))?
            );
        }
    }
    crate::print(&text).map(|_| status)
}

fn row(listing: &Listing) -> String {
    let key: String =
        listing.path.file_name().unwrap_or_default().to_string_lossy().chars().take(12).collect();
    let description = listing.description().unwrap_or_else(|| "damaged".into());
    format!("{key}  {:>10}  {}\n", listing.size, description.escape_debug())
}
