//! One plugin's devices as a server offers them, and the requests that are alike on every transport.
//!
//! No handle, index or length in a request is believed. An image is, since running it is the point.

use std::sync::Arc;

use offramp_plugin::Failure;
use offramp_plugin::table::{ACCELERATOR, Description, Image};
use offramp_runtime::internal::{Backend, PluginSource};
use offramp_system::rank;

use super::images::{self, ImageUse};
use super::memory::ServedDevice;
use crate::protocol::{
    Answer, DeviceMessage, Machine, Offer, Ranking, ServerShare, SymbolMessage, VERSION,
    WorkerRequest,
};

/// What a server tries if it is told of no plugin. The last is also for one that gets no GPU.
const USUAL_PLUGINS: [&str; 3] = ["cuda", "amdgpu", FALLBACK];
const FALLBACK: &str = "cpu";

const HIDING_VARIABLES: [&str; 3] =
    ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

/// Gives the backend of the plugin that has this name.
pub type OpenPlugin = dyn Fn(&str) -> Result<Arc<dyn Backend>, Failure> + Send + Sync;

/// Opens a plugin that is beside this program, or in one of this machine's plugin folders.
pub(super) fn installed_plugin(name: &str) -> Result<Arc<dyn Backend>, Failure> {
    let program = std::env::current_exe().map_err(Failure::new)?;
    let named = offramp_system::environment::paths("OFFRAMP_PLUGIN_PATH").into_iter();
    let own = program.parent().unwrap_or(&program).to_path_buf();
    let has_it = |it: &_| offramp_plugin::catalog::file(it, name).is_file();
    let folder = named.filter(|it| it.is_absolute()).find(|it| has_it(it)).unwrap_or(own);
    PluginSource::installed(&folder, name).open(name).map_err(Failure::new)
}

/// The answer to `Hello`.
pub(super) fn greet(version: u32) -> Result<Answer, Failure> {
    let (host, release) = (rank::host_name(), env!("CARGO_PKG_VERSION"));
    if version != VERSION {
        return Err(Failure::new(format_args!(
            "Offramp {release} on {host} speaks version {VERSION} of the protocol, and the program's \
             speaks version {version}; install the same release on both"
        )));
    }
    let visible_gpus: String = format!("{:?}", HIDING_VARIABLES.map(std::env::var_os));
    Ok(Answer::Hello(Machine { host, visible_gpus }))
}

pub(super) struct Session {
    backend: Arc<dyn Backend>,
    devices: Vec<ServedDevice>,
}

impl Session {
    /// Opens this server's share of the first of the plugins that has a device for it.
    pub(super) fn start(
        plugins: &[String],
        share: ServerShare,
        open: &OpenPlugin,
    ) -> Result<(Self, Offer), Failure> {
        let mut names: Vec<&str> = plugins.iter().map(String::as_str).collect();
        if names.is_empty() {
            names = USUAL_PLUGINS.into();
        }

        let mut skipped: Vec<String> = Vec::new();
        while let Some(&name) = names.get(skipped.len()) {
            let why: Failure = match Self::with_plugin(name, share, open) {
                Ok(session) if session.devices.is_empty() => {
                    names.extend((!names.contains(&FALLBACK)).then_some(FALLBACK));
                    Failure::new("the machine's other servers have all its devices")
                }
                Ok(session) => {
                    let offer: Offer = session.offer(name, skipped);
                    return Ok((session, offer));
                }
                Err(why) => why,
            };
            skipped.push(format!("plugin {name} is skipped: {why}"));
        }
        Err(Failure::new(skipped.join("; ")))
    }

    fn with_plugin(name: &str, share: ServerShare, open: &OpenPlugin) -> Result<Self, Failure> {
        // The name becomes part of a path. And a server that served servers would never end.
        if name == "remote"
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(Failure::new("a server has no such plugin"));
        }
        let backend: Arc<dyn Backend> = open(name)?;
        let count: u16 = backend.start()?.clamp(0, u16::MAX.into()) as u16;
        if count == 0 {
            return Err(Failure::new("it has no devices"));
        }

        // Devices that are not accelerators are all the same processor, so one is enough.
        let indexes = if backend.describe(0)?.has(ACCELERATOR) { share.of(count) } else { 0..1 };
        let open_device = |index: i32| {
            backend.open(index)?;
            Ok(ServedDevice::new(Arc::clone(&backend), index, backend.describe(index)?))
        };
        let devices = indexes.map(i32::from).map(open_device).collect::<Result<_, Failure>>()?;
        Ok(Self { backend, devices })
    }

    fn offer(&self, plugin: &str, skipped: Vec<String>) -> Offer {
        let describe = |it: &Description| DeviceMessage {
            name: it.name(),
            arch: it.arch(),
            memory: it.memory,
            is_accelerator: it.has(ACCELERATOR),
            has_wide_warps: it.has(offramp_plugin::table::WIDE_WARPS),
        };
        Offer {
            plugin: plugin.into(),
            devices: self.devices.iter().map(|device| describe(device.description())).collect(),
            binds: self.backend.binds(),
            links: self.backend.links(),
            skipped,
        }
    }

    pub(super) fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    pub(super) fn device(&self, device: u16) -> Result<&ServedDevice, Failure> {
        let found: Option<&ServedDevice> = self.devices.get(usize::from(device));
        found.ok_or_else(|| Failure::new(format_args!("the server has no device {device}")))
    }

    fn rank(&self, image: &Image<'_>) -> Ranking {
        let backend: &dyn Backend = self.backend();
        let is_recognized: bool = backend.recognizes(image);
        let rank = |device: &ServedDevice| match is_recognized {
            true => backend.rank(device.index(), image).map_err(Into::into),
            false => Err(Failure::new("the image is not of its kind").into()),
        };
        let ranks: Vec<_> = self.devices.iter().map(rank).collect();

        let list = || {
            let symbols = backend.list_symbols(image)?.into_iter();
            Ok(symbols.map(|(name, role)| SymbolMessage(name, role)).collect())
        };
        let symbols = (backend.links() && ranks.iter().any(Result::is_ok)).then(list);
        Ranking { ranks, symbols }
    }

    /// # Safety
    /// The images that the request brings or names are run.
    pub(super) unsafe fn answer(
        &self,
        device: u16,
        request: WorkerRequest<'_>,
    ) -> Result<Answer, Failure> {
        let (backend, device) = (self.backend(), self.device(device)?);
        let (index, done) = (device.index(), |()| Answer::Done);
        // SAFETY: the caller vouches for the images, and each handle is checked before it is used.
        unsafe {
            match request {
                WorkerRequest::Rank(image) => {
                    Ok(Answer::Ranked(self.rank(&images::view(&image)).into()))
                }
                WorkerRequest::Load(load) => images::load(backend, index, *load),
                WorkerRequest::Unload { image } => images::unload(backend, index, image).map(done),
                WorkerRequest::Find { image, name, kind } => {
                    images::find(backend, index, image, &name, kind).map(Answer::Address)
                }
                WorkerRequest::Bind { image, import } if backend.binds() => {
                    let _used: ImageUse = images::use_image(index, image)?;
                    backend.bind(index, image, &images::binding(&import)?).map(done)
                }
                WorkerRequest::Link { image, providers } => {
                    let all = providers.iter().chain([&image]);
                    let _used: Vec<ImageUse> =
                        all.map(|&it| images::use_image(index, it)).collect::<Result<_, _>>()?;
                    backend.link(index, image, &providers).map(done)
                }
                WorkerRequest::Retire { library } => {
                    backend.library_removed(library);
                    Ok(Answer::Done)
                }

                WorkerRequest::Allocate { size } => device.allocate(size).map(Answer::Address),
                WorkerRequest::Release { address } => device.release(address).map(done),
                WorkerRequest::Copy { to, from, source } => {
                    device.copy_from(to, self.device(source)?, from).map(done)
                }
                _ => Err(Failure::new("this server does not take that request")),
            }
        }
    }
}
