//! Launches, copies and fills that a front end leaves on a device, and waits for later.
//!
//! On a device that has no streams, and while a tool is on, each is the usual call that waits.

use std::time::Instant;

use offramp_core::DeviceAddr;
use offramp_plugin::table::{Direction, Foreign, Launch, Queue, Shape};

use super::{Arguments, Call, FoundKernel};
use crate::devices::Device;
use crate::error::Result;
use crate::event::{MemorySpace, Pointer};
use crate::registration::Loader;

/// Work on one device, which runs in order. It must be [closed](DeviceStream::close).
///
/// Each `unsafe` function needs the device to be the same in every call.
#[derive(Debug, Default)]
pub struct DeviceStream {
    queue: Queue,
    /// Once the program has the vendor's stream, the queue keeps that same one.
    lent: Option<Foreign>,
}

// SAFETY: a plugin takes a queue's calls from any thread, one at a time.
unsafe impl Send for DeviceStream {}

/// When a stream's work had come to some point.
#[derive(Debug)]
pub enum Timestamp {
    /// For work that was done at once.
    Host(Instant),
    /// The backend's event, which must be [released](Timestamp::release).
    Device(usize),
}

#[expect(clippy::missing_safety_doc, reason = "the contract is the same for all, and is above")]
impl DeviceStream {
    /// Waits for all the work so far.
    pub unsafe fn wait(&mut self, device: &Device) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.lent {
                Some(_) => device.interop(Some(&mut self.queue)).map(drop),
                None => device.end_interop(&mut self.queue),
            }
        }
    }

    /// Waits, and gives the vendor's stream back.
    pub unsafe fn close(&mut self, device: &Device) -> Result<()> {
        self.lent = None;
        // SAFETY: the caller's promise.
        unsafe { self.wait(device) }
    }

    /// The vendor's handles, if the device has streams. The first call waits for the work so far.
    pub unsafe fn lend(&mut self, device: &Device) -> Result<Option<Foreign>> {
        if self.lent.is_none() && device.has_streams() {
            // SAFETY: the caller's promise.
            self.lent = unsafe { device.interop(Some(&mut self.queue)) }?;
        }
        Ok(self.lent)
    }

    /// Marks the end of the work so far.
    pub unsafe fn record(&mut self, device: &Device) -> Result<Timestamp> {
        device.ensure_not_lost()?;
        if !device.has_streams() {
            return Ok(Timestamp::Host(Instant::now()));
        }
        // SAFETY: the caller's promise.
        let event = unsafe { device.backend().record_event(device.index(), &mut self.queue) };
        event.map(Timestamp::Device).map_err(|failure| device.failed("record an event", failure))
    }
}

impl Timestamp {
    /// The seconds since `earlier`, or 0 if that is later.
    ///
    /// # Safety
    /// Both must be this device's, and their streams must have been waited for.
    pub unsafe fn since(&self, earlier: &Self, device: &Device) -> Result<f64> {
        match (earlier, self) {
            (Self::Host(from), Self::Host(to)) => Ok(to.duration_since(*from).as_secs_f64()),
            // SAFETY: the caller's promise.
            (&Self::Device(from), &Self::Device(to)) => unsafe {
                let seconds = device.backend().time_events(device.index(), from, to);
                Ok(seconds.map_err(|failure| device.failed("time its events", failure))?.max(0.0))
            },
            _ => unreachable!("a device has one kind of timestamp"),
        }
    }

    /// # Safety
    /// It must be this device's, and not be used again.
    pub unsafe fn release(&self, device: &Device) {
        if let (&Self::Device(event), false) = (self, device.is_lost()) {
            // SAFETY: the caller's promise.
            unsafe { device.backend().release_event(device.index(), event) };
        }
    }
}

/// Each is as the call that waits, but the stream must be the device's, and the memory must last until
/// that has been waited for.
#[expect(clippy::missing_safety_doc, reason = "the contract is the same for all, and is above")]
impl Call<'_> {
    /// Whether work on the device's streams goes on after its call has returned.
    pub fn leaves_work_on(&self, device: &Device) -> bool {
        device.has_streams() && !self.is_watched()
    }

    /// The stream's queue, or else nothing once its earlier work is done.
    unsafe fn queue_of<'s>(
        &self,
        device: &Device,
        stream: &'s mut DeviceStream,
    ) -> Result<Option<&'s mut Queue>> {
        device.ensure_not_lost()?;
        if self.leaves_work_on(device) {
            return Ok(Some(&mut stream.queue));
        }
        // SAFETY: the caller's promise.
        unsafe { stream.wait(device) }.map(|()| None)
    }

    /// See [`Call::launch`].
    pub unsafe fn launch_on(
        self,
        (device, stream): (&Device, &mut DeviceStream),
        kernel: FoundKernel<'_>,
        shape: Shape,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise. A device with streams has read the arguments when it returns.
        unsafe {
            let Some(queue) = self.queue_of(device, stream)? else {
                return self.launch(device, kernel, shape, arguments);
            };
            Loader::new(self.runtime, device).catch_up()?;
            arguments.with_words(|words| {
                device.start_launch(
                    kernel.handle,
                    &Launch { parameters: words.into(), shape },
                    queue,
                )
            })
        }
    }

    /// See [`Call::copy`]. Each side is on the host or on this device, and one is on the device.
    pub unsafe fn copy_on(
        self,
        (device, stream): (&Device, &mut DeviceStream),
        routine: &'static str,
        (to, from): (Pointer<'_>, Pointer<'_>),
        len: usize,
    ) -> Result<()> {
        let direction: Direction = match (to.space, from.space) {
            (MemorySpace::Host, _) => Direction::ToHost,
            (_, MemorySpace::Host) => Direction::ToDevice,
            _ => Direction::OnDevice,
        };
        // SAFETY: the caller's promise.
        unsafe {
            match self.queue_of(device, stream)? {
                Some(queue) => {
                    device.memory().start_copy(direction, (to.address, from.address), len, queue)
                }
                None => self.copy(routine, to, from, len),
            }
        }
    }

    /// See [`Call::fill`].
    pub unsafe fn fill_on(
        self,
        (device, stream): (&Device, &mut DeviceStream),
        routine: &'static str,
        to: DeviceAddr,
        value: u8,
        len: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.queue_of(device, stream)? {
                Some(queue) => device.memory().start_fill(to, value, len, queue),
                None => self.fill(routine, Pointer::on(device, to), value, len),
            }
        }
    }
}
