//! A server with a plugin that panics at any call that breaks the plugins' contract, and a host for it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, LazyLock, Mutex};

use offramp_plugin::Failure;
use offramp_plugin::table::{
    self, Convention, Description, Direction, Image, Launch, Load, MemoryKind, Queue, Shape,
    SymbolKind,
};
use offramp_runtime::internal::Backend;
use offramp_system::shared_memory::{self, MapAt, PageAccess};
use offramp_worker::protocol::{
    self, DeviceBytes, EntryMessage, ImageMessage, KernelCall, LoadMessage, StartMessage,
    Undelivered, VERSION, Work, WorkerRequest,
};
use offramp_worker::server::remote::{Executor, Next, Responder, ServerProcess, Turn};
use offramp_worker::transport::frame::{FrameKind, FrameReceiver, FrameSender, Route};
use offramp_worker::transport::stream::{StreamReceiver, StreamSender};

/// The plugin's blocks are at the same addresses in every run, so that an input can name them.
const MEMORY: usize = 0x1000_0000_0000;
const SLOT: usize = 32 << 10;
const SLOTS: usize = 4;

/// An image's one kernel has its handle plus this.
const KERNEL: usize = 1000;

/// The host stops listening after this much, or a few bytes could ask for reads without end.
const MAX_REPLIES: usize = 1 << 20;

#[derive(Default)]
struct Ledger {
    /// Each block's size, by its address.
    blocks: BTreeMap<usize, usize>,
    images: Vec<usize>,
    loads: usize,
}

#[derive(Default)]
struct StrictPlugin {
    flags: u32,
    ledger: Mutex<Ledger>,
}

/// A block's slot, from the block's end on.
fn tail(address: usize, size: usize) -> &'static [u8] {
    // SAFETY: the slots stay mapped, and one conversation has them at a time.
    unsafe {
        std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address + size), SLOT - size)
    }
}

impl StrictPlugin {
    /// A GPU's driver refuses an address that it does not know, but need not notice an overrun.
    fn check(&self, address: usize, len: usize) -> Result<(), Failure> {
        let ledger = self.ledger.lock().unwrap();
        match ledger.blocks.iter().find(|&(&start, &size)| (start..start + size).contains(&address))
        {
            Some((start, size)) => {
                assert!(len <= start + size - address, "a copy overruns its block")
            }
            None if ledger.images.is_empty() => panic!("a copy is outside every block"),
            None => return Err(Failure::new("no such address")),
        }
        Ok(())
    }

    fn check_image(&self, image: usize) {
        assert!(self.ledger.lock().unwrap().images.contains(&image), "{image} is not an image");
    }
}

impl Drop for StrictPlugin {
    fn drop(&mut self) {
        let blocks = std::mem::take(&mut self.ledger.get_mut().unwrap().blocks);
        assert!(blocks.into_iter().all(|(at, size)| tail(at, size).iter().all(|&byte| byte == 0)));
    }
}

impl Backend for StrictPlugin {
    fn recognizes(&self, image: &Image<'_>) -> bool {
        image.format == table::FORMAT_BITCODE
    }

    fn start(&self) -> Result<i32, Failure> {
        Ok(2)
    }

    fn describe(&self, device: i32) -> Result<Description, Failure> {
        self.open(device).map(|()| Description::new("strict", "", 0, self.flags))
    }

    fn rank(&self, device: i32, _: &Image<'_>) -> Result<i32, Failure> {
        self.open(device).map(|()| 1)
    }

    fn open(&self, device: i32) -> Result<(), Failure> {
        assert!((0..2).contains(&device));
        Ok(())
    }

    unsafe fn load_image(&self, _: i32, _: &Load<'_>) -> Result<usize, Failure> {
        let Ledger { images, loads, .. } = &mut *self.ledger.lock().unwrap();
        *loads += 1;
        images.push(*loads);
        Ok(*loads)
    }

    unsafe fn unload_image(&self, _: i32, image: usize) {
        self.check_image(image);
        self.ledger.lock().unwrap().images.retain(|&it| it != image);
    }

    unsafe fn find_symbol(
        &self,
        _: i32,
        image: usize,
        _: &CStr,
        _: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        self.check_image(image);
        Ok(Some(image + KERNEL))
    }

    unsafe fn link(&self, _: i32, image: usize, providers: &[usize]) -> Result<(), Failure> {
        providers.iter().chain([&image]).for_each(|&it| self.check_image(it));
        Ok(())
    }

    fn allocate(&self, _: i32, size: usize, _: MemoryKind) -> Result<usize, Failure> {
        let blocks = &mut self.ledger.lock().unwrap().blocks;
        let free = (MEMORY..).step_by(SLOT).take(SLOTS).find(|it| !blocks.contains_key(it));
        let address: usize = free.filter(|_| size < SLOT).ok_or(Failure::OutOfMemory)?;
        // SAFETY: the slot is mapped, and free.
        unsafe { std::ptr::with_exposed_provenance_mut::<u8>(address).write_bytes(0, SLOT) };
        blocks.insert(address, size);
        Ok(address)
    }

    unsafe fn release(&self, _: i32, address: usize, _: MemoryKind) -> Result<(), Failure> {
        let size: usize =
            self.ledger.lock().unwrap().blocks.remove(&address).expect("it is a block");
        assert!(tail(address, size).iter().all(|&byte| byte == 0), "a block was overrun");
        Ok(())
    }

    unsafe fn copy(
        &self,
        _: i32,
        direction: Direction,
        to: usize,
        from: usize,
        len: usize,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        match direction {
            Direction::ToDevice => self.check(to, len),
            Direction::ToHost => self.check(from, len),
            Direction::OnDevice => self.check(to, len).and(self.check(from, len)),
        }
    }

    fn copies_between(&self) -> bool {
        true
    }

    unsafe fn copy_between(
        &self,
        _: (i32, usize),
        _: (i32, usize),
        _: usize,
    ) -> Result<(), Failure> {
        Ok(())
    }

    unsafe fn launch(
        &self,
        _: i32,
        kernel: usize,
        launch: &Launch<'_>,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        self.check_image(kernel.wrapping_sub(KERNEL));
        for (&address, size) in
            launch.values().iter().flat_map(|it| it.addresses.iter().zip(it.sizes()))
        {
            // SAFETY: the contract says that each value has that many bytes.
            let value: &[u8] = unsafe {
                std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), size)
            };
            std::hint::black_box(value.last().copied());
        }
        Ok(())
    }
}

/// Takes replies, until there have been too many.
struct Listener(usize);

impl Write for Listener {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(if self.0 > MAX_REPLIES { 0 } else { bytes.len() })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct OnlyThread<'a>(StreamReceiver<&'a [u8]>);

impl Turn for OnlyThread<'_> {
    fn receiver(&mut self) -> Result<&mut dyn FrameReceiver, Undelivered> {
        Ok(&mut self.0)
    }

    fn end(&mut self) {}
}

/// Gives a new server the bytes, as all that its host ever sends.
pub fn converse(bytes: &[u8]) -> Result<(), String> {
    // A process has room for one server.
    static MAPPED: LazyLock<Mutex<usize>> = LazyLock::new(|| {
        let file = shared_memory::create_file("blocks", SLOT * SLOTS).unwrap();
        let (part, place) = (0..SLOT * SLOTS, MapAt::Exactly(MEMORY));
        Mutex::new(shared_memory::map(file.as_fd(), part, place, PageAccess::Open).unwrap())
    });
    let _turn = MAPPED.lock().unwrap();

    let open_plugin = |name: &str| {
        let flags: u32 = if name == "cpu" { table::PLAIN_MEMORY } else { table::ACCELERATOR };
        Ok(Arc::new(StrictPlugin { flags, ledger: Mutex::default() }) as Arc<dyn Backend>)
    };
    let (open_plugin, take_output) = (Box::new(open_plugin), Box::new(Vec::new));
    let surroundings = ServerProcess { open_plugin, prepare: |_| (), take_output, job: None };
    let responder = Responder::new(surroundings, Box::new(StreamSender::new(Listener(0), None)));

    let mut executor = Executor::new(0);
    let mut serve = |bytes: &[u8]| {
        let mut turn = OnlyThread(StreamReceiver::of_bytes(bytes));
        loop {
            let header = turn.0.header()?;
            // SAFETY: the plugin runs nothing.
            if unsafe { responder.respond(&mut executor, header, &mut turn) }? == Next::Leave {
                return Ok(());
            }
        }
    };
    let ending: Result<(), Undelivered> = serve(bytes);
    // This unloads what the input has left.
    let _ = serve(&frames([(WorkerRequest::Leave, None)]));
    ending.map_err(|why| format!("{why:?}"))
}

/// Each request, with perhaps the data that follows it.
fn frames<'a>(requests: impl IntoIterator<Item = (WorkerRequest<'a>, Option<Vec<u8>>)>) -> Vec<u8> {
    let mut bytes: Vec<u8> = Vec::new();
    let mut sender = StreamSender::new(&mut bytes, None);
    for (request, data) in requests {
        sender
            .send(FrameKind::Message, Route::default(), &protocol::encode(&request).unwrap())
            .unwrap();
        data.iter().for_each(|data| sender.send(FrameKind::Data, Route::default(), data).unwrap());
    }
    bytes
}

/// A whole session for each kind of memory, with this many regions.
pub fn conversations(count: usize) -> Vec<Vec<u8>> {
    let image =
        || ImageMessage { bytes: vec![1; 8].into(), format: table::FORMAT_BITCODE, machine: 0 };
    let (small, large) =
        (DeviceBytes { address: MEMORY, len: 8 }, DeviceBytes { address: MEMORY, len: 17 << 10 });
    let (shape, values) = (Shape::single(Convention::Values), vec![vec![1; 4].into()]);
    let call = Some(KernelCall { kernel: 1 + KERNEL, shape, parameters: vec![0, 4], values });
    let region = Work { writes: vec![small], inline: vec![1; 8].into(), call, reads: vec![small] };

    let session = |plugin: &str| {
        let load = LoadMessage {
            image: image(),
            library: 1,
            entries: vec![EntryMessage {
                name: c"k".into(),
                host: 1,
                size: 0,
                kind: SymbolKind::Kernel,
            }],
            imports: Vec::new(),
            providers: vec![image()],
            system_libraries: Vec::new(),
            numbering: (0, 1),
        };
        let opening = [
            WorkerRequest::Hello { version: VERSION },
            WorkerRequest::Start(
                StartMessage { plugins: vec![plugin.into()], ..Default::default() }.into(),
            ),
            WorkerRequest::Rank(image()),
            WorkerRequest::Allocate { size: 20 << 10 },
            WorkerRequest::Load(load.into()),
            WorkerRequest::Link { image: 1, providers: vec![1] },
            WorkerRequest::Find { image: 1, name: c"v".into(), kind: SymbolKind::Variable },
            WorkerRequest::Copy { to: MEMORY + 8, from: small, source: 0 },
        ];
        let regions = (0..count).map(|_| WorkerRequest::Work(Cow::Borrowed(&region)));
        let bulk = Work { writes: vec![large], reads: vec![large], ..Work::default() };
        let closing = [
            WorkerRequest::Release { address: MEMORY },
            WorkerRequest::Unload { image: 1 },
            WorkerRequest::Leave,
        ];

        let plain = |request| (request, None);
        let streamed = (WorkerRequest::Work(Cow::Owned(bulk)), Some(vec![1; large.len]));
        frames(
            opening
                .into_iter()
                .chain(regions)
                .map(plain)
                .chain([streamed])
                .chain(closing.map(plain)),
        )
    };
    ["cpu", "cuda"].map(session).into()
}
