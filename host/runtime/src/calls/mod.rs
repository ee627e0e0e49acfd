//! The one path for all that a front end asks of a device: constructs, launches, copies and blocks.

mod arguments;
mod batch;
mod construct;
mod narration;
mod nowait;
mod region;
mod routines;
mod streams;
mod workspace;

use offramp_plugin::table::{Launch, Shape};

pub use self::arguments::{Arguments, FoundKernel, Value, ValueClass};
use self::construct::Construct;
pub use self::nowait::RunningRegion;
pub use self::streams::{DeviceStream, Timestamp};
pub use self::workspace::Workspace;
use crate::devices::Device;
use crate::error::{Error, Result};
use crate::event::{ConstructKind, Event, Outcome, Request, Site};
use crate::registration::Loader;
use crate::runtime::Runtime;
use crate::tools::Detail;

/// One call of the program's. Each of its functions tells the tools of its begin and its end.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    runtime: &'a Runtime,
    site: Site,
    detail: Detail,
    on_failure: Option<&'a dyn Fn(&Error)>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn new(runtime: &'a Runtime, site: Site) -> Self {
        Self { runtime, site, detail: runtime.tools().detail(), on_failure: None }
    }

    /// Has a construct's error go to `handle` before the tools hear of an end. A front end that stops
    /// the program there leaves a trace that ends inside the construct.
    #[inline]
    pub fn on_failure(self, handle: &'a dyn Fn(&Error)) -> Self {
        Self { on_failure: Some(handle), ..self }
    }

    /// Whether a tool hears of it.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.detail != Detail::Off
    }

    /// Maps the workspace's items.
    ///
    /// # Safety
    /// The items must describe host memory that stays valid until this returns, and the base of each
    /// pointer item must hold a pointer.
    #[inline]
    pub unsafe fn enter_data(mut self, device: &Device, workspace: &mut Workspace) -> Result<()> {
        self.construct(ConstructKind::Enter, device, None, workspace, |construct, workspace| {
            construct.loader().catch_up_for(&workspace.items)?;
            // SAFETY: the caller vouches for the items.
            unsafe { construct.enter(&workspace.items, &mut workspace.plan) }
        })
    }

    /// Unmaps the workspace's items.
    ///
    /// # Safety
    /// The items must describe host memory that stays valid until this returns.
    #[inline]
    pub unsafe fn exit_data(mut self, device: &Device, workspace: &mut Workspace) -> Result<()> {
        self.construct(ConstructKind::Exit, device, None, workspace, |construct, workspace| {
            construct.loader().catch_up_for(&workspace.items)?;
            // SAFETY: the caller vouches for the items.
            unsafe { construct.exit_alone(&workspace.items, &mut workspace.plan) }
        })
    }

    /// Copies the workspace's items where they are mapped.
    ///
    /// # Safety
    /// The items must describe host memory that stays valid until this returns.
    #[inline]
    pub unsafe fn update_data(mut self, device: &Device, workspace: &mut Workspace) -> Result<()> {
        self.construct(ConstructKind::Update, device, None, workspace, |construct, workspace| {
            construct.loader().catch_up_for(&workspace.items)?;
            // SAFETY: the caller vouches for the items.
            unsafe { construct.update(&workspace.items, &mut workspace.plan) }
        })
    }

    /// Maps the workspace's items, runs the site's kernel, and unmaps them.
    ///
    /// # Safety
    /// The items must describe host memory that stays valid until this returns, the base of each
    /// pointer item must hold a pointer, and the kernel must take the items that are parameters.
    #[inline]
    pub unsafe fn run_region(
        mut self,
        device: &Device,
        shape: Shape,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let trip_count = Some(shape.trip_count);
        self.construct(
            ConstructKind::Target,
            device,
            trip_count,
            workspace,
            |construct, workspace| {
                // SAFETY: the caller vouches for the items and the kernel.
                unsafe { region::run(construct, shape, workspace) }
            },
        )
    }

    /// Runs a kernel on arguments that need no mapping, and waits for it.
    ///
    /// # Safety
    /// The kernel must be loaded on the device, and be sound to run with these arguments.
    #[inline]
    pub unsafe fn launch(
        mut self,
        device: &Device,
        kernel: FoundKernel<'_>,
        shape: Shape,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        let request = Request::Launch { device };
        let is_told: bool = self.is_told(device, Some(shape.trip_count));
        if is_told {
            self.begin(&request);
        }

        let ran = Loader::new(self.runtime, device).catch_up().and_then(|()| {
            // SAFETY: the caller vouches for the kernel and its arguments.
            arguments.with_words(|words| unsafe {
                self.run_kernel(device, kernel, &Launch { parameters: words.into(), shape })
            })
        });

        if is_told {
            self.end(&request, outcome_of(&ran));
        }
        ran
    }

    /// Every front end's kernels run here, unless a region's goes in a batch with its copies.
    ///
    /// # Safety
    /// The kernel must be loaded on the device, and take the launch's parameters.
    #[inline]
    unsafe fn run_kernel(
        &self,
        device: &Device,
        kernel: FoundKernel<'_>,
        launch: &Launch<'_>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the kernel and its parameters.
        let run = || unsafe { device.launch(kernel.handle, launch) };
        if self.detail >= Detail::Kernels {
            return narration::launch(self, device, kernel, &launch.shape, run);
        }
        run()
    }

    /// Does a construct's `work` between its begin and its end. A region has a `trip_count`.
    #[inline(always)]
    fn construct(
        &mut self,
        kind: ConstructKind,
        device: &Device,
        trip_count: Option<u64>,
        workspace: &mut Workspace,
        work: impl FnOnce(Construct<'_>, &mut Workspace) -> Result<()>,
    ) -> Result<()> {
        let is_told: bool = self.is_told(device, trip_count);
        if is_told {
            self.begin(&Request::Construct { kind, device, items: &workspace.items });
        }

        let result = work(Construct::new(self, device), workspace);
        if let (Err(error), Some(handle)) = (&result, self.on_failure) {
            handle(error);
        }

        if is_told {
            let request = Request::Construct { kind, device, items: &workspace.items };
            self.end(&request, outcome_of(&result));
        }
        result
    }

    /// Whether the call gets a begin and an end. A launch that a tool only counts does not, and the
    /// detail of the rest is lowered to match.
    #[inline(always)]
    fn is_told(&mut self, device: &Device, trip_count: Option<u64>) -> bool {
        if self.detail == Detail::Off {
            return false;
        }
        let tools = self.runtime.tools();
        if trip_count.is_some_and(|trips| tools.count_launch(&self.site, device, trips)) {
            self.detail = Detail::Changes;
            return false;
        }
        true
    }

    #[cold]
    fn begin(&self, request: &Request<'_>) {
        self.runtime.tell(Event::Begin(&self.site, request));
    }

    #[cold]
    fn end(&self, request: &Request<'_>, outcome: Outcome) {
        self.runtime.tell(Event::End(&self.site, request, outcome));
    }
}

fn outcome_of(result: &Result<()>) -> Outcome {
    if result.is_ok() { Outcome::Done } else { Outcome::Failed }
}
