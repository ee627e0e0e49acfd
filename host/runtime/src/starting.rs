//! Starting the plugins and devices that a library's images can use, and numbering the devices.

use std::sync::atomic::Ordering;
use std::time::Duration;

use offramp_core::image::Image;
use offramp_core::registry::{DeviceNumber, Library, Requirements};
use offramp_plugin::table::{self, Description};
use offramp_plugin::{Driver, Failure};

use crate::device::Device;
use crate::event::Event;
use crate::gate::Gate;
use crate::plugins::{Candidate, Plugin, view};
use crate::process;
use crate::runtime::{MAX_DEVICES, Runtime};

/// How long to wait for a start on another thread, before asking whether that is safe.
const PATIENCE: Duration = Duration::from_secs(3);

/// An open device that may have no number yet.
struct Opened<'a> {
    plugin: &'a Plugin,
    driver: &'a Driver,
    index: i32,
    description: &'a Description,
}

/// The index of the library's best image for a device, or why each is declined.
pub(crate) fn best_image(
    driver: &Driver,
    index: i32,
    description: &Description,
    library: &Library,
) -> Result<usize, Vec<String>> {
    let requirements = library.requirements.unwrap_or_default();
    if requirements.includes(Requirements::UNIFIED_SHARED_MEMORY)
        && !description.has(table::SEES_HOST)
    {
        return Err(vec!["the device lacks unified_shared_memory".into()]);
    }
    let mut best: Option<(i32, usize)> = None;
    let mut reasons: Vec<String> = Vec::new();
    for (number, image) in library.images.iter().enumerate() {
        if !is_recognized(driver, image) {
            continue;
        }
        match driver.rank(index, &view(image)) {
            Ok(rank) if best.is_none_or(|(best, _)| rank > best) => best = Some((rank, number)),
            Ok(_) => {}
            Err(why) => reasons.push(format!("image {number}: {why}")),
        }
    }
    best.map(|(_, number)| number).ok_or(reasons)
}

pub(crate) fn is_recognized(driver: &Driver, image: &Image) -> bool {
    image.defect().is_none() && driver.recognizes(&view(image))
}

impl Device {
    /// Whether the device could run this image.
    pub fn accepts(&self, image: &Image) -> bool {
        is_recognized(self.driver(), image) && self.driver().rank(self.index, &view(image)).is_ok()
    }
}

impl Runtime {
    /// Starts every plugin and every device, whether or not an image needs it.
    pub fn start_all(&self) {
        self.start_and_catch_up(None);
    }

    /// Starts what `library` can use, or everything.
    pub(crate) fn start_and_catch_up(&self, library: Option<&Library>) {
        // Libraries that registered during a start could not use it, so they are offered again.
        let mut has_started = self.start_for(library);
        while has_started {
            has_started = false;
            for library in self.libraries() {
                has_started |= self.start_for(Some(&library));
            }
        }
    }

    /// Says whether this call started a plugin or opened a device.
    fn start_for(&self, library: Option<&Library>) -> bool {
        let mut has_started = false;
        let mut opened: Vec<Opened<'_>> = Vec::new();
        for plugin in &self.plugins {
            plugin.open_for(library, |event| self.tell(event));
            let Some(driver) = plugin.usable() else { continue };
            let is_wanted =
                |library: &Library| library.images.iter().any(|i| is_recognized(driver, i));
            if !library.is_none_or(is_wanted) {
                continue;
            }
            let mut is_first = false;
            let start = || {
                is_first = true;
                self.start_plugin(plugin, driver)
            };
            let started = self.await_start(plugin, &plugin.started, start);
            has_started |= is_first;
            let Some(Ok(candidates)) = started else { continue };
            if is_first {
                self.libraries().iter().for_each(|library| self.announce(library));
            }
            for candidate in candidates {
                if let Some(description) =
                    self.open(plugin, driver, candidate, library, &mut has_started)
                {
                    opened.push(Opened { plugin, driver, index: candidate.index, description });
                }
            }
        }
        opened.sort_by_key(|device| !device.description.has(table::ACCELERATOR));
        self.number(&opened);
        has_started
    }

    /// Waits as long as a slow driver takes, since going on without it would change the devices'
    /// numbers. But the thread that is starting it may need the loader lock, so a thread that holds
    /// that lock does go on. The other then sees to its library.
    fn await_start<'a, T>(
        &self,
        plugin: &Plugin,
        gate: &'a Gate<T>,
        mut work: impl FnMut() -> T,
    ) -> Option<&'a T> {
        loop {
            let result = gate.pass(PATIENCE, &mut work);
            if !gate.is_busy_elsewhere() {
                return result.or_else(|| gate.get());
            }
            if process::may_hold_loader_lock(PATIENCE) && gate.is_busy_elsewhere() {
                self.tell(Event::Warning(format_args!(
                    "plugin {} is still starting on another thread, so its devices may be numbered last",
                    plugin.name
                )));
                return None;
            }
        }
    }

    fn start_plugin(&self, plugin: &Plugin, driver: &Driver) -> Result<Vec<Candidate>, Failure> {
        let name = &plugin.name;
        let count = driver.start().and_then(|count| match count {
            ..=0 => Err(Failure::new("it has no devices")),
            _ => Ok(count.min(MAX_DEVICES as i32)),
        });
        match &count {
            Ok(count) => {
                self.progress(format_args!("plugin {name} has started with {count} devices"))
            }
            Err(why) => self.progress(format_args!("plugin {name} is skipped: {why}")),
        }
        let candidate = |index| Candidate {
            index,
            description: driver.describe(index).inspect_err(|why| self.skip(plugin, index, why)),
            opened: Default::default(),
        };
        Ok((0..count?).map(candidate).collect())
    }

    fn skip(&self, plugin: &Plugin, index: i32, why: &Failure) {
        self.progress(format_args!("{} device {index} is skipped: {why}", plugin.name));
    }

    /// Opens the device if it suits the library and has no number, and then describes it.
    fn open<'a>(
        &self,
        plugin: &Plugin,
        driver: &Driver,
        candidate: &'a Candidate,
        library: Option<&Library>,
        has_started: &mut bool,
    ) -> Option<&'a Description> {
        let (name, index) = (&plugin.name, candidate.index);
        let description = candidate.description.as_ref().ok()?;
        if self.is_numbered(plugin, index) || matches!(candidate.opened.get(), Some(Err(_))) {
            return None;
        }
        if let Some(library) = library
            && let Err(reasons) = best_image(driver, index, description, library)
        {
            let (library, reasons) = (&library.name, reasons.join("; "));
            self.progress(format_args!("{name} device {index} declines {library}: {reasons}"));
            return None;
        }
        let open = || {
            *has_started = true;
            let described = driver.open(index).and_then(|()| driver.describe(index));
            described.inspect_err(|why| self.skip(plugin, index, why))
        };
        self.await_start(plugin, &candidate.opened, open)?.as_ref().ok()
    }

    fn is_numbered(&self, plugin: &Plugin, index: i32) -> bool {
        self.devices().any(|device| device.index == index && device.plugin == plugin.name)
    }

    fn number(&self, opened: &[Opened<'_>]) {
        if opened.is_empty() {
            return;
        }
        let state = self.state.lock();
        let first = self.device_count();
        let mut next = first;
        for &Opened { plugin, driver, index, description } in opened {
            if let Some(slot) = self.devices.get(next).filter(|_| !self.is_numbered(plugin, index))
            {
                let number = DeviceNumber(next);
                slot.get_or_init(|| {
                    Box::new(Device::new(number, &plugin.name, *driver, index, description))
                });
                next += 1;
            }
        }
        self.device_count.store(next, Ordering::Release);
        self.note_change(&state);
        drop(state);
        for device in self.devices().take(next).skip(first) {
            let (number, name, index) = (device.number(), &device.plugin, device.index);
            self.progress(format_args!("device {number} is {name} device {index}"));
            self.tell(Event::Started(device.number));
        }
    }
}
