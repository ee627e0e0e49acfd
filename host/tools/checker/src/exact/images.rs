//! The tables of the loaded images, and what a site's number stands for.

use std::iter::successors;
use std::ops::Range;
use std::ptr;

use offramp_core::check::races::Stamp;
use offramp_core::check::shadow::state::{CONSTANT, OPEN, QUIET};
use offramp_jit::checked::{CodeSite, Hook, Tables, Variable};

use super::engine::Engine;
use super::hooks;
use super::objects::{KernelObject, ObjectKind};
use super::shadow::bytes_at;
use crate::report::SourceFrame;

/// The site of a copy's accesses. No image has it.
pub(super) const COPY_SITE: u32 = 0;

struct InstrumentedImage {
    first_site: u32,
    tables: Tables,
}

/// The addresses of a loaded image's three globals, and its own.
pub(super) struct ImageSymbols {
    pub(super) hooks: usize,
    pub(super) tables: usize,
    pub(super) globals: usize,
    /// All that it takes.
    pub(super) extent: Range<usize>,
}

/// Tables stay when their image goes, since stamps may still name their sites, and it may come back.
#[derive(Default)]
pub(super) struct CheckedImages {
    all: Vec<InstrumentedImage>,
    /// Each one's bytes, so that all devices share it.
    sources: Vec<Vec<u8>>,
    /// The handles of those that are loaded, each with its addresses and the starts of its variables.
    loaded: Vec<(usize, Range<usize>, Vec<usize>)>,
}

impl CheckedImages {
    fn find(&self, site: u32) -> Option<(&Tables, &CodeSite)> {
        let after: usize = self.all.partition_point(|image| image.first_site <= site);
        let InstrumentedImage { first_site, tables } = self.all.get(after.checked_sub(1)?)?;
        Some((tables, tables.sites.get((site - first_site) as usize)?))
    }

    pub(super) fn has_code_at(&self, address: usize) -> bool {
        self.loaded.iter().any(|(_, extent, _)| extent.contains(&address))
    }

    pub(super) fn site(&self, site: u32) -> Option<&CodeSite> {
        self.find(site).map(|(_, site)| site)
    }

    pub(super) fn variable(&self, site: u32) -> Option<&Variable> {
        let (tables, site) = self.find(site)?;
        tables.variables.get(site.variable? as usize)
    }

    /// The line of a site, and of each call that it was inlined into.
    pub(super) fn frames(&self, site: u32) -> Vec<SourceFrame> {
        let Some((tables, site)) = self.find(site) else { return Vec::new() };
        let frame = |index: Option<u32>| tables.frames.get(index? as usize);
        let text = |index: u32| tables.texts.get(index as usize).map_or("", String::as_str);
        let chain = successors(frame(site.frame), |it| frame(it.caller)).filter(|it| it.line > 0);
        chain.map(|it| SourceFrame::new(text(it.file), it.line, text(it.function))).collect()
    }

    fn add(&mut self, bytes: &[u8]) -> Result<usize, &'static str> {
        if let Some(known) = self.sources.iter().position(|source| source == bytes) {
            return Ok(known);
        }
        let tables: Tables = Tables::parse(bytes).ok_or("the JIT is of another release")?;
        let next = |last: &InstrumentedImage| last.first_site + last.tables.sites.len() as u32;
        let first_site: u32 = self.all.last().map_or(COPY_SITE + 1, next);
        if first_site as usize + tables.sites.len() > Stamp::SITES as usize {
            return Err("the program's kernels have more accesses than the checker can number");
        }

        self.all.push(InstrumentedImage { first_site, tables });
        self.sources.push(bytes.into());
        Ok(self.all.len() - 1)
    }
}

impl Engine {
    /// # Safety
    /// The symbols must be those of an image that has just been loaded.
    pub(super) unsafe fn add_image(
        &mut self,
        handle: usize,
        symbols: &ImageSymbols,
    ) -> Result<(), &'static str> {
        let word = |array: usize, index: usize| {
            ptr::with_exposed_provenance_mut::<usize>(array).wrapping_add(index)
        };
        // SAFETY: `offramp_jit::checked` gives this layout.
        let bytes =
            unsafe { bytes_at(word(symbols.tables, 1).addr(), word(symbols.tables, 0).read()) };
        let index: usize = self.images.add(bytes)?;
        let InstrumentedImage { first_site, tables } = &self.images.all[index];

        let functions = hooks::ALL.map(|(hook, function)| (hook as usize, function as usize));
        for (index, value) in functions.into_iter().chain([(Hook::COUNT, *first_site as usize)]) {
            // SAFETY: the array has a word for each hook, and one more.
            unsafe { word(symbols.hooks, index).write(value) };
        }

        let described = tables.globals.iter().filter_map(|&it| tables.variables.get(it as usize));
        let mut starts: Vec<usize> = Vec::new();
        for (index, variable) in
            described.cloned().collect::<Vec<Variable>>().into_iter().enumerate()
        {
            // SAFETY: the array has a word for each global.
            let start: usize = unsafe { word(symbols.globals, index).read() };
            let state: u8 = match variable {
                Variable { is_constant: true, .. } => OPEN | QUIET | CONSTANT,
                Variable { is_exempt: true, .. } => OPEN | QUIET,
                _ => OPEN,
            };
            let bytes = start..start + variable.size as usize;
            self.add_object(
                KernelObject { bytes, kind: ObjectKind::Global(variable.into()) },
                state,
            );
            starts.push(start);
        }
        self.images.loaded.push((handle, symbols.extent.clone(), starts));
        Ok(())
    }

    /// Gives the starts of its variables.
    pub(super) fn remove_image(&mut self, handle: usize) -> Vec<usize> {
        let gone = self.images.loaded.extract_if(.., |(loaded, ..)| *loaded == handle);
        let starts: Vec<usize> = gone.flat_map(|(.., starts)| starts).collect();
        for start in &starts {
            self.remove_object(*start);
            self.twins.remove(start);
        }
        starts
    }
}
