//! All the servers' devices as one backend.

use std::ffi::{CStr, CString};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;
use offramp_plugin::Failure;
use offramp_plugin::table::{
    self, Binding, Description, Direction, Image, Launch, Load, MemoryKind, Queue, Role, SymbolKind,
};
use offramp_runtime::internal::Backend;
use offramp_system::fork::Generation;
use offramp_system::sync::Mutex;
use offramp_worker::describe_image;
use offramp_worker::protocol::{
    Answer, DeviceBytes, KernelCall, Offer, SymbolMessage, WorkerRequest,
};

use crate::between;
use crate::device::RemoteDevice;
use crate::link::Link;
use crate::queue::RemoteQueue;
use crate::servers::{Servers, ask_each};
use crate::settings::{MpiUse, RemoteSettings};

/// What every device thinks of one image.
struct ImageVerdict {
    ranks: Vec<Result<i32, Failure>>,
    symbols: Result<Vec<(CString, Role)>, Failure>,
}

/// Where a remote device is.
pub struct Whereabouts<'a> {
    pub host: &'a str,
    /// The plugin that its server runs it with.
    pub plugin: &'a str,
}

struct Offered {
    servers: &'static Servers,
    offers: Vec<Offer>,
    devices: Vec<RemoteDevice>,
}

/// Once it has started, its servers last until [`RemoteDevices::leave`] or the end of the process.
pub struct RemoteDevices {
    settings: RemoteSettings,
    servers: OnceLock<Result<(&'static Servers, Generation), Failure>>,
    offered: OnceLock<Result<Offered, Failure>>,
    /// By the digest of the image.
    verdicts: Mutex<HashMap<blake3::Hash, Arc<ImageVerdict>>>,
    #[expect(clippy::vec_box, reason = "a queue is lent by its address")]
    spare_queues: Mutex<Vec<Box<RemoteQueue>>>,
    is_let_go: AtomicBool,
}

impl RemoteDevices {
    pub fn new(settings: RemoteSettings) -> Self {
        Self {
            settings,
            servers: OnceLock::new(),
            offered: OnceLock::new(),
            verdicts: Mutex::default(),
            spare_queues: Mutex::default(),
            is_let_go: AtomicBool::new(false),
        }
    }

    pub(crate) fn uses_mpi(&self) -> bool {
        self.settings.mpi != MpiUse::No
    }

    /// Starts the commands and joins the job, but asks the servers nothing.
    pub fn reach(&self) -> Result<(), Failure> {
        self.servers().map(drop)
    }

    fn servers(&self) -> Result<&'static Servers, Failure> {
        let reach =
            || Ok((&*Box::leak(Servers::reach(&self.settings)?.into()), Generation::current()));
        self.servers.get_or_init(reach).clone().map(|(servers, _)| servers)
    }

    /// Ends the servers, if this process has reached them. In the child of a `fork`, it only lets go.
    pub fn leave(&self) {
        if let Some(Ok((servers, generation))) = self.servers.get()
            && !self.is_let_go.swap(true, Ordering::Relaxed)
        {
            match generation.is_current() {
                true => servers.leave(),
                false => servers.links.iter().for_each(|link| link.carrier().abandon()),
            }
        }
    }

    pub fn whereabouts(&self, index: i32) -> Option<Whereabouts<'_>> {
        self.device(index).ok().map(|it| Whereabouts { host: it.link.host(), plugin: &it.plugin })
    }

    fn offered(&self) -> Result<&Offered, Failure> {
        let start = || {
            let servers: &Servers = self.servers()?;
            let offers: Vec<Offer> = servers.start(&self.settings.plugins)?;
            let mut devices: Vec<RemoteDevice> = Vec::new();
            for (server, offer) in servers.links.iter().enumerate().zip(&offers) {
                let positions = 0..offer.devices.len() as u16;
                devices
                    .extend(positions.map(|position| RemoteDevice::new(server, offer, position)));
            }
            Ok(Offered { servers, offers, devices })
        };
        self.offered.get_or_init(start).as_ref().map_err(Failure::clone)
    }

    fn device(&self, index: i32) -> Result<&RemoteDevice, Failure> {
        let device: Option<&RemoteDevice> = self.offered()?.devices.get(index as usize);
        device.ok_or_else(|| Failure::new("there is no such device"))
    }

    /// The runtime asks each device in turn, and again for each load. All are asked the first time.
    fn verdict(&self, image: &Image<'_>) -> Result<Arc<ImageVerdict>, Failure> {
        let digest: blake3::Hash = blake3::hash(image.bytes.get());
        if let Some(verdict) = self.verdicts.lock().get(&digest) {
            return Ok(Arc::clone(verdict));
        }

        let Offered { servers, offers, .. } = self.offered()?;
        let request = WorkerRequest::Rank(describe_image(image));
        let answers = ask_each(&servers.links, |_, link| link.post(0, &request));
        let mut verdict = ImageVerdict { ranks: Vec::new(), symbols: Ok(Vec::new()) };
        for ((link, offer), answer) in servers.links.iter().zip(offers).zip(answers) {
            verdict.add(link, offer, answer);
        }
        Ok(Arc::clone(self.verdicts.lock().entry(digest).or_insert(verdict.into())))
    }

    /// The queue's work. It is given some if it is empty.
    ///
    /// # Safety
    /// The queue must be empty or this backend's.
    unsafe fn work_of<'a>(&self, queue: &'a mut Queue) -> &'a mut RemoteQueue {
        let spare = || NonNull::from(Box::leak(self.spare_queues.lock().pop().unwrap_or_default()));
        // SAFETY: the caller's promise, and the queue owns its work until it is synchronized.
        unsafe { queue.0.get_or_insert_with(|| spare().cast()).cast().as_mut() }
    }
}

impl ImageVerdict {
    fn add(&mut self, link: &Link, offer: &Offer, answer: Result<Answer, Failure>) {
        let count: usize = offer.devices.len();
        let ranking = match answer {
            Ok(Answer::Ranked(ranking)) if ranking.ranks.len() == count => *ranking,
            // Declining would move its work to another device unseen. This way, its first use says why.
            other => {
                other.map_or_else(drop, |_| drop(link.unexpected()));
                return self.ranks.extend(vec![Ok(1); count]);
            }
        };

        let Offer { plugin, skipped, .. } = offer;
        let skipped: String = skipped.iter().map(|why| format!(" ({why})")).collect();
        let declined =
            |why: Failure| link.placed(Failure::new(format_args!("{plugin}: {why}{skipped}")));
        self.ranks
            .extend(ranking.ranks.into_iter().map(|it| it.map_err(|why| declined(why.into()))));

        let listed = |all: Vec<SymbolMessage>| all.into_iter().map(|it| (it.0, it.1)).collect();
        if let Some(symbols) = ranking.symbols {
            self.symbols = symbols.map(listed).map_err(|why| link.placed(why.into()));
        }
    }
}

impl Backend for RemoteDevices {
    /// Only the servers know what they can run.
    fn recognizes(&self, image: &Image<'_>) -> bool {
        image.format != table::FORMAT_NATIVE
    }

    fn start(&self) -> Result<i32, Failure> {
        match self.offered()?.devices.len() {
            0 => Err(Failure::new("it has no server; use `offramp run` with --via or --mpi")),
            count => Ok(count as i32),
        }
    }

    fn describe(&self, index: i32) -> Result<Description, Failure> {
        Ok(self.device(index)?.description.clone())
    }

    fn rank(&self, index: i32, image: &Image<'_>) -> Result<i32, Failure> {
        self.device(index)?;
        self.verdict(image)?.ranks[index as usize].clone()
    }

    fn open(&self, index: i32) -> Result<(), Failure> {
        self.device(index).map(drop)
    }

    fn numbered(&self, index: i32, number: i32) {
        self.device(index).into_iter().for_each(|it| it.number.store(number, Ordering::Relaxed));
    }

    fn binds(&self) -> bool {
        true
    }

    fn links(&self) -> bool {
        true
    }

    fn copies_between(&self) -> bool {
        true
    }

    fn list_symbols(&self, image: &Image<'_>) -> Result<Vec<(CString, Role)>, Failure> {
        self.verdict(image)?.symbols.clone()
    }

    unsafe fn load_image(&self, index: i32, load: &Load<'_>) -> Result<usize, Failure> {
        self.device(index)?.load(load, self.offered()?.devices.len() as i32)
    }

    unsafe fn unload_image(&self, index: i32, image: usize) {
        self.device(index).into_iter().for_each(|device| device.unload(image));
    }

    unsafe fn find_symbol(
        &self,
        index: i32,
        image: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        Ok(Some(self.device(index)?.find(image, name, kind)?).filter(|&address| address != 0))
    }

    unsafe fn bind(&self, index: i32, image: usize, binding: &Binding<'_>) -> Result<(), Failure> {
        self.device(index)?.bind(image, binding)
    }

    unsafe fn link(&self, index: i32, image: usize, providers: &[usize]) -> Result<(), Failure> {
        let device: &RemoteDevice = self.device(index)?;
        if device.description.has(table::BINDS_IMPORTS) {
            return Ok(());
        }
        device.ask(&WorkerRequest::Link { image, providers: providers.into() }).map(drop)
    }

    /// A GPU runs the library's destructors now.
    fn library_removed(&self, library: u64) {
        let Some(Ok(Offered { devices, .. })) = self.offered.get() else { return };
        if self.is_let_go.load(Ordering::Relaxed) {
            return;
        }
        let is_told = |it: &&RemoteDevice| {
            !it.description.has(table::BINDS_IMPORTS)
                && !it.link.is_lost()
                && it.has_library(library)
        };
        let mut told: Vec<&RemoteDevice> = devices.iter().filter(is_told).collect();
        told.dedup_by_key(|device| device.server);
        // A server that fails now says so at its next use.
        ask_each(told.iter().map(|it| it.link), |_, link| {
            link.post(0, &WorkerRequest::Retire { library })
        });
    }

    fn allocate(&self, index: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        let device: &RemoteDevice = self.device(index)?;
        match kind {
            MemoryKind::Device => device.allocate(size),
            MemoryKind::Pinned | MemoryKind::Managed => Err(device
                .link
                .placed(Failure::new("a remote device shares no memory with the host"))),
        }
    }

    unsafe fn release(&self, index: i32, address: usize, _: MemoryKind) -> Result<(), Failure> {
        self.device(index)?.release(address)
    }

    unsafe fn copy(
        &self,
        index: i32,
        direction: Direction,
        to: usize,
        from: usize,
        len: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        let target = self.device(index)?.target();
        if len == 0 {
            return Ok(());
        }
        // SAFETY: the runtime vouches for the queue, and for the host's range until it synchronizes.
        unsafe {
            let work: &mut RemoteQueue = self.work_of(queue);
            match direction {
                Direction::ToDevice => work.write(target, DeviceBytes { address: to, len }, from),
                Direction::ToHost => work.read(target, to, DeviceBytes { address: from, len }),
                Direction::OnDevice => work
                    .finish(target)
                    .and_then(|()| self.copy_between((index, to), (index, from), len)),
            }
        }
    }

    unsafe fn copy_between(
        &self,
        to: (i32, usize),
        from: (i32, usize),
        len: usize,
    ) -> Result<(), Failure> {
        let end =
            |(index, address)| self.device(index).map(|it| (it, DeviceBytes { address, len }));
        between::copy(end(to)?, end(from)?, self.settings.patience)
    }

    unsafe fn launch(
        &self,
        index: i32,
        kernel: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        let target = self.device(index)?.target();
        // SAFETY: the runtime vouches for the queue and the parameters.
        unsafe { self.work_of(queue).launch(target, KernelCall::of(kernel, launch)) }
    }

    fn queries(&self, _index: i32) -> bool {
        true
    }

    unsafe fn query(&self, index: i32, queue: &Queue) -> bool {
        let (Ok(device), Some(work)) = (self.device(index), queue.0) else { return true };
        // SAFETY: `work_of` made the queue, which only one thread has at a time.
        unsafe { work.cast::<RemoteQueue>().as_mut() }.is_finished(device.target())
    }

    unsafe fn synchronize(&self, index: i32, queue: &mut Queue) -> Result<(), Failure> {
        let Some(work) = queue.0.take() else { return Ok(()) };
        // SAFETY: `work_of` made the queue from a box, and the runtime gives it back once.
        let mut work: Box<RemoteQueue> = unsafe { Box::from_raw(work.cast().as_ptr()) };
        let finished: Result<(), Failure> = work.finish(self.device(index)?.target());
        self.spare_queues.lock().push(work);
        finished
    }
}
