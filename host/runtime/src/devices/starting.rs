//! Starting the plugins and devices that a library's images can use.

use std::sync::Arc;
use std::time::Duration;

use offramp_core::registry::{DeviceKey, DeviceNumber, Library, MAX_DEVICES, OpenDevice};
use offramp_plugin::Failure;
use offramp_plugin::table::{self, Description};
use offramp_system::loader;

use super::device::Device;
use super::plugins::{OfferedDevice, Opened, PluginSlot, best_image, is_recognized};
use crate::backend::Backend;
use crate::event::Event;
use crate::gate::Gate;
use crate::registration::Registrar;
use crate::runtime::Runtime;

/// How long to wait for a start on another thread, before asking whether that is safe.
const PATIENCE: Duration = Duration::from_secs(3);

/// An open device that may have no number yet.
struct Unnumbered<'a> {
    key: DeviceKey,
    plugin: (&'a PluginSlot, &'a Arc<dyn Backend>),
    description: &'a Description,
}

/// One offer of a library to all the plugins.
struct Round<'a> {
    /// `None` starts everything.
    library: Option<&'a Library>,
    opened: Vec<Unnumbered<'a>>,
    /// Whether this thread has started a plugin or opened a device.
    has_started: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Starter<'a>(pub(crate) &'a Runtime);

impl<'a> Starter<'a> {
    /// Tells the tools of the plugins that discovery has opened.
    pub(crate) fn report_openings(self) {
        for (_, plugin) in self.0.plugins().iter() {
            plugin.opened().into_iter().for_each(|opened| self.report_opening(plugin, opened));
        }
    }

    fn report_opening(self, plugin: &PluginSlot, opened: &Opened) {
        let name: &str = plugin.name();
        match opened {
            Ok(_) => self.0.progress(format_args!("plugin {name} is open")),
            Err(why) => self.0.progress(format_args!("plugin {name} is skipped: {why}")),
        }
    }

    /// Starts what `library` can use, or everything.
    pub(crate) fn start(self, library: Option<&'a Library>) {
        // Libraries that registered during a start could not use it, so they are offered again.
        let mut has_started: bool = self.offer(library).has_started;
        library.into_iter().for_each(|library| self.warn_if_kept_local(library));
        while has_started {
            has_started = false;
            for (_, library) in self.0.registry().libraries() {
                has_started |= Starter(self.0).offer(Some(&library)).has_started;
            }
        }
    }

    /// Remote devices are there because the user has asked, so it is news if none takes a library.
    fn warn_if_kept_local(self, library: &Library) {
        for (_, plugin) in self.0.plugins().iter() {
            let (Some(backend), Some(Ok(candidates))) = (plugin.backend(), plugin.started.get())
            else {
                continue;
            };
            let refusal = |candidate: &OfferedDevice| {
                let description =
                    candidate.description.as_ref().ok().filter(|it| it.has(table::REMOTE))?;
                best_image(&**backend, candidate.index, description, library).err()
            };
            let refusals: Option<Vec<Vec<String>>> = candidates.iter().map(refusal).collect();
            if let Some([reasons, ..]) = refusals.as_deref().filter(|_| !library.images.is_empty())
            {
                let reasons: String = if reasons.is_empty() {
                    "it has no code for them".into()
                } else {
                    reasons.join("; ")
                };
                self.0.warn(format_args!("no remote device can run {}: {reasons}", library.name));
            }
        }
    }

    fn offer(self, library: Option<&'a Library>) -> Round<'a> {
        let mut round = Round { library, opened: Vec::new(), has_started: false };
        for (position, plugin) in self.0.plugins().iter() {
            self.offer_to(position, plugin, &mut round);
        }
        self.number(&round.opened);
        round
    }

    fn offer_to(self, position: usize, plugin: &'a PluginSlot, round: &mut Round<'a>) {
        if let Some(opened) = plugin.open_for(round.library) {
            self.report_opening(plugin, opened);
        }
        let Some(backend) = plugin.backend() else { return };
        let is_wanted = |it: &Library| it.images.iter().any(|it| is_recognized(&**backend, it));
        if !round.library.is_none_or(is_wanted) {
            return;
        }

        let mut is_first: bool = false;
        let started = self.await_start(plugin, &plugin.started, || {
            is_first = true;
            self.start_plugin(plugin, &**backend)
        });
        round.has_started |= is_first;
        let Some(Ok(candidates)) = started else { return };
        if is_first {
            Registrar(self.0).announce_all();
        }

        for candidate in candidates {
            let key = DeviceKey { plugin: position, index: candidate.index };
            if self.0.registry().lock().devices.number_of(key).is_none()
                && let Some(description) = self.open(plugin, &**backend, candidate, round)
            {
                round.opened.push(Unnumbered { key, plugin: (plugin, backend), description });
            }
        }
    }

    /// Waits as long as a slow driver takes, since going on without it would change the devices'
    /// numbers. But the thread that is starting it may need the loader lock, so a thread that holds
    /// that lock does go on. The other then sees to its library.
    fn await_start<T>(
        self,
        plugin: &PluginSlot,
        gate: &'a Gate<T>,
        mut work: impl FnMut() -> T,
    ) -> Option<&'a T> {
        loop {
            let result = gate.pass(PATIENCE, &mut work);
            if !gate.is_busy_elsewhere() {
                return result.or_else(|| gate.get());
            }
            if loader::may_hold_loader_lock(PATIENCE) && gate.is_busy_elsewhere() {
                self.0.warn(format_args!(
                    "plugin {} is still starting on another thread, so its devices may be numbered last",
                    plugin.name()
                ));
                return None;
            }
        }
    }

    fn start_plugin(
        self,
        plugin: &PluginSlot,
        backend: &dyn Backend,
    ) -> Result<Vec<OfferedDevice>, Failure> {
        let name: &str = plugin.name();
        let count = backend.start().and_then(|count| match count {
            ..=0 => Err(Failure::new("it has no devices")),
            _ => Ok(count.min(MAX_DEVICES as i32)),
        });
        match &count {
            Ok(count) => {
                self.0.progress(format_args!("plugin {name} has started with {count} devices"))
            }
            Err(why) => self.0.progress(format_args!("plugin {name} is skipped: {why}")),
        }

        let candidate = |index: i32| OfferedDevice {
            index,
            description: backend.describe(index).inspect_err(|why| self.skip(plugin, index, why)),
            opened: Gate::default(),
        };
        Ok((0..count?).map(candidate).collect())
    }

    fn skip(self, plugin: &PluginSlot, index: i32, why: &Failure) {
        self.0.progress(format_args!("{} device {index} is skipped: {why}", plugin.name()));
    }

    /// Opens the device if it suits the round's library, and then describes it.
    fn open(
        self,
        plugin: &PluginSlot,
        backend: &dyn Backend,
        candidate: &'a OfferedDevice,
        round: &mut Round<'a>,
    ) -> Option<&'a Description> {
        let (name, index) = (plugin.name(), candidate.index);
        let description: &Description = candidate.description.as_ref().ok()?;
        if matches!(candidate.opened.get(), Some(Err(_))) {
            return None;
        }
        if let Some(library) = round.library
            && let Err(reasons) = best_image(backend, index, description, library)
        {
            let (library, reasons) = (&library.name, reasons.join("; "));
            self.0.progress(format_args!("{name} device {index} declines {library}: {reasons}"));
            return None;
        }

        let open = || {
            round.has_started = true;
            let described = backend.open(index).and_then(|()| backend.describe(index));
            described.inspect_err(|why| self.skip(plugin, index, why))
        };
        self.await_start(plugin, &candidate.opened, open)?.as_ref().ok()
    }

    fn number(self, opened: &[Unnumbered<'_>]) {
        if opened.is_empty() {
            return;
        }
        let traits = |device: &Unnumbered<'_>| OpenDevice {
            key: device.key,
            is_accelerator: device.description.has(table::ACCELERATOR | table::REMOTE),
            wants_zero_copy: device.description.has(table::ZERO_COPY),
        };
        let traits: Vec<OpenDevice> = opened.iter().map(traits).collect();
        let make = |(number, position): (DeviceNumber, usize)| {
            let Unnumbered { key, plugin, description } = opened[position];
            Device::new(number, key, plugin, description)
        };

        let mut registry = self.0.registry().lock();
        let numbers = registry.devices.assign(&traits);
        let added: Vec<&Device> = self.0.device_list().extend(numbers.into_iter().map(make));
        registry.publish();

        for device in added {
            let (number, (name, index)) = (device.number(), device.origin());
            self.0.progress(format_args!("device {number} is {name} device {index}"));
            self.0.tell(Event::Started(device));
        }
    }
}
