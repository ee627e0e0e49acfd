//! The messages that open a session, and those for a device whose memory the host cannot see.

use std::ffi::CString;
use std::ops::Range;
use std::time::Duration;

use offramp_plugin::table::Role;
use offramp_system::environment;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{KernelCall, MAX_COPY, Refusal};

/// Both sides must have the same. `Hello`, and a reply that refuses it, keep their form in every version.
pub const VERSION: u32 = 1;

/// A copy of at most this many bytes travels inside its message. A larger one is streamed beside it.
pub const MAX_INLINE_COPY: usize = 16 << 10;

/// The variable that says for how many seconds the other side may be silent.
pub const TIMEOUT_VARIABLE: &str = "OFFRAMP_REMOTE_TIMEOUT";

/// The limit that the environment sets on silence.
pub fn patience() -> Duration {
    Duration::from_secs(environment::number(TIMEOUT_VARIABLE, 1..=u32::MAX.into()).unwrap_or(60))
}

/// Where a server runs. Servers that say the same share out the same GPUs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub host: String,
    /// The values of the variables that hide GPUs from it.
    pub visible_gpus: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StartMessage {
    /// The server offers the first of these that has a device. With none, it chooses.
    pub plugins: Vec<String>,
    pub share: ServerShare,
    /// Those of the program's environment variables that are [for devices](is_device_setting).
    pub settings: Vec<(String, String)>,
    /// The addresses of the memory that a worker shares with the host.
    pub memory: Option<Range<usize>>,
}

/// Which of a machine's servers this is, and how many others there are.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ServerShare {
    pub position: u16,
    pub others: u16,
}

impl ServerShare {
    /// Its GPUs among `count`. Three servers get 0..2, 2..3 and 3..4 of four, and 0..1, 1..2 and none of two.
    pub fn of(self, count: u16) -> Range<u16> {
        let servers: u32 = u32::from(self.others) + 1;
        let (each, spare) = (u32::from(count) / servers, u32::from(count) % servers);
        let start = |position: u32| (position * each + position.min(spare)).min(count.into());
        start(self.position.into()) as u16..start(u32::from(self.position) + 1) as u16
    }
}

/// Whether the variable says how kernels run, wherever that is. The rest describe the program's machine.
pub fn is_device_setting(name: &str) -> bool {
    const PLAIN: [&str; 5] = [
        "OMP_NUM_TEAMS",
        "OMP_TEAMS_THREAD_LIMIT",
        "LIBOMPTARGET_HEAP_SIZE",
        "LIBOMPTARGET_STACK_SIZE",
        "OFFRAMP_SIM_VENDOR",
    ];
    let is_word: bool = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let has_suffix: bool =
        name.ends_with("_ALL") || name.ends_with("_DEV") || name.contains("_DEV_");
    PLAIN.contains(&name) || is_word && name.starts_with("OMP_") && has_suffix
}

/// The devices that a server has opened.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    pub plugin: String,
    pub devices: Vec<DeviceMessage>,
    pub binds: bool,
    pub links: bool,
    /// Why each plugin that it tried first was of no use.
    pub skipped: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DeviceMessage {
    pub name: String,
    pub arch: String,
    pub memory: u64,
    pub is_accelerator: bool,
    pub has_wide_warps: bool,
}

/// What a server's devices think of an image.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ranking {
    pub ranks: Vec<Result<i32, Refusal>>,
    /// What it defines and imports, if a device takes it and the plugin links.
    pub symbols: Option<Result<Vec<SymbolMessage>, Refusal>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SymbolMessage(pub CString, #[serde(with = "RoleCopy")] pub Role);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Role")]
enum RoleCopy {
    Defined,
    Imported,
    WeakImport,
}

/// A region in one round trip: copies in, then a kernel, then copies out. Each part may be absent,
/// and a failure stops what follows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub writes: Vec<DeviceBytes>,
    /// The bytes of the writes that are inline, end to end. Those of such reads come back likewise.
    pub inline: ByteBuf,
    pub call: Option<KernelCall>,
    pub reads: Vec<DeviceBytes>,
}

/// Some bytes of a device's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceBytes {
    pub address: usize,
    pub len: usize,
}

impl DeviceBytes {
    pub fn is_inline(self) -> bool {
        self.len <= MAX_INLINE_COPY
    }

    /// The pieces in which it is streamed.
    pub fn chunks(self) -> impl Iterator<Item = Self> {
        (0..self.len).step_by(MAX_COPY).map(move |offset| Self {
            address: self.address.wrapping_add(offset),
            len: MAX_COPY.min(self.len - offset),
        })
    }
}

/// The other end of a copy between two ranks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Peer {
    pub rank: u32,
    /// Tells this copy from others between the same ranks.
    pub copy: u16,
    /// How long the other may be silent.
    pub patience_seconds: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_gpu_goes_to_one_server_in_order() {
        for (count, servers) in (0..20).flat_map(|count| (1..20).map(move |it| (count, it))) {
            let share = |position: u16| ServerShare { position, others: servers - 1 }.of(count);
            assert!((0..servers).flat_map(share).eq(0..count), "{count} among {servers}");
            assert!(share(0).len() - share(servers - 1).len() <= 1);
        }
        assert!(ServerShare { position: u16::MAX, others: 0 }.of(u16::MAX).is_empty());
    }

    #[test]
    fn only_settings_for_kernels_travel() {
        assert!(
            ["OMP_NUM_TEAMS", "OMP_SCHEDULE_DEV_1", "OMP_DYNAMIC_ALL"].map(is_device_setting)
                == [true; 3]
        );
        assert!(
            ["OMP_NUM_THREADS", "LD_PRELOAD", "OMP_=_DEV"].map(is_device_setting) == [false; 3]
        );
    }
}
