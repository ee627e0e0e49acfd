//! The devices, and what they say of themselves.

use crate::state::{
    CallResult, DoubleState, INVALID_VALUE, NO_DEVICE, broken, is_set, require, setting, state,
};

/// As many as the simulator has.
const MAX_DEVICES: usize = 4;

const FIRST_CONTEXT: usize = 0xC0_0000;

pub const MAX_THREADS: [u32; 3] = [1024, 1024, 64];
pub const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub const MAX_SHARED_BYTES: u32 = 64 << 10;

pub struct FakeDevice {
    pub arch: String,
    /// Its number before any were hidden.
    pub physical: usize,
    pub is_retained: bool,
    pub has_faulted: bool,
    pub peers: Vec<usize>,
    /// The limit on a thread's stack, once one has been set.
    pub stack: Option<usize>,
}

pub fn capacity() -> usize {
    setting("DOUBLE_MEMORY").unwrap_or(8 << 30)
}

pub fn sees_host() -> bool {
    is_set("DOUBLE_SHARING")
}

/// A list ends at its first invalid index.
fn visible(devices: Vec<usize>, variable: &str) -> Vec<usize> {
    let Some(list) = setting::<String>(variable) else { return devices };
    list.split(',')
        .map_while(|index| devices.get(index.trim().parse::<usize>().ok()?).copied())
        .collect()
}

extern "C" fn shut_down() {
    let mut state = state();
    state.is_shut_down = true;
    state.memory.revoke_all();
}

impl DoubleState {
    pub fn init(&mut self, flags: u32) -> CallResult {
        require(flags == 0, "the flags of the initialisation are 0");
        if self.process.replace(std::process::id()).is_none() {
            let usual = if self.is_hip { "gfx90a:sramecc+:xnack-" } else { "sm_80" };
            let list = setting("DOUBLE_DEVICES").unwrap_or_else(|| [usual; MAX_DEVICES].join(","));
            let archs: Vec<&str> = list.split_terminator(',').take(MAX_DEVICES).collect();
            let all: Vec<usize> = (0..archs.len()).collect();
            let chosen = match (self.is_hip, is_set("HIP_VISIBLE_DEVICES")) {
                (true, true) => {
                    visible(visible(all, "ROCR_VISIBLE_DEVICES"), "HIP_VISIBLE_DEVICES")
                }
                (true, false) => {
                    visible(visible(all, "ROCR_VISIBLE_DEVICES"), "CUDA_VISIBLE_DEVICES")
                }
                (false, _) => visible(all, "CUDA_VISIBLE_DEVICES"),
            };
            self.devices.extend(chosen.into_iter().map(|physical| FakeDevice {
                arch: archs[physical].into(),
                physical,
                is_retained: false,
                has_faulted: false,
                peers: Vec::new(),
                stack: setting("DOUBLE_STACK"),
            }));
            if is_set("DOUBLE_SHUTS_DOWN") {
                // SAFETY: the library is never unloaded.
                unsafe { libc::atexit(shut_down) };
            }
        }

        if self.devices.is_empty() { Err(NO_DEVICE) } else { Ok(()) }
    }

    pub fn device(&mut self, number: i32) -> &mut FakeDevice {
        self.devices.get_mut(number as usize).unwrap_or_else(|| broken("a device exists"))
    }

    pub fn context_of(device: usize) -> usize {
        FIRST_CONTEXT + device
    }

    pub fn device_of(&self, context: usize) -> usize {
        let device = context.wrapping_sub(FIRST_CONTEXT);
        require(
            self.devices.get(device).is_some_and(|it| it.is_retained),
            "a context has been retained",
        );
        device
    }

    pub fn attribute(&mut self, attribute: i32, device: i32) -> CallResult<u32> {
        let arch = self.device(device).arch.clone();
        let capability: u32 = arch.trim_start_matches("sm_").parse().unwrap_or(0);
        let is_apu = setting::<String>("DOUBLE_SHARING").is_some_and(|it| it == "apu");
        Ok(match (self.is_hip, attribute) {
            (false, 2..=4) => MAX_THREADS[attribute as usize - 2],
            (true, 26..=28) => MAX_THREADS[attribute as usize - 26],
            (false, 5..=7) => MAX_BLOCKS[attribute as usize - 5],
            (true, 29..=31) => MAX_BLOCKS[attribute as usize - 29],
            (false, 10) | (true, 87) => offramp_core::image::gpu::warp_size_of(&arch),
            // Few, since each block costs the simulator a fiber for every thread.
            (false, 16) | (true, 63) => 2,
            (false, 39) | (true, 57) => 1024,
            (false, 18) | (true, 16) => is_apu.into(),
            (false, 88) | (true, 65) => sees_host().into(),
            (false, 97) | (true, 74) => MAX_SHARED_BYTES,
            // It has no pools of its own.
            (false, 115) => 0,
            (false, 1) => MAX_THREADS[0],
            (false, 8) => 48 << 10,
            (false, 75) => capability / 10,
            (false, 76) => capability % 10,
            (true, 10_017) => 1_000_000,
            _ => return Err(INVALID_VALUE),
        })
    }
}
