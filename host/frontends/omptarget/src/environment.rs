//! The environment variables that the drop-in library reads. A bad value gets a warning.

use offramp_core::registry::OffloadPolicy;
use offramp_system::environment::{self, boolean};
use offramp_system::{device_variables, stderr};

const PREFIX: &str = "LIBOMPTARGET_";

/// Those of LLVM's variables that some part of Offramp reads, less their prefix.
const HONOURED: &[&str] = &[
    "DEBUG",
    "HEAP_SIZE",
    "INFO",
    "JIT_POST_OPT_IR_MODULE",
    "JIT_PRE_OPT_IR_MODULE",
    "MAP_FORCE_ATOMIC",
    "MEMORY_MANAGER_THRESHOLD",
    "MIN_THREADS_FOR_LOW_TRIP_COUNT",
    "PROFILE",
    "SHARED_MEMORY_SIZE",
    "STACK_SIZE",
    "TREAT_ATTACH_AUTO_AS_ALWAYS",
];

pub(crate) struct Environment {
    pub(crate) policy: OffloadPolicy,
    pub(crate) info: u32,
    pub(crate) is_debugging: bool,
    pub(crate) is_checking: bool,
    pub(crate) always_attaches: bool,
    pub(crate) binds_rank: bool,
    /// The least dynamic shared memory that a region gets.
    pub(crate) group_memory: u32,
    /// The variables that end in `_DEV_` and perhaps a number.
    pub(crate) for_single_devices: Vec<(String, Option<u32>)>,
}

impl Environment {
    pub(crate) fn read() -> Self {
        // Mapping is always atomic, so this is only checked.
        variable("LIBOMPTARGET_MAP_FORCE_ATOMIC", "a boolean", boolean);
        let policies = "mandatory, disabled or default";
        let level = |text: &str| boolean(text).or_else(|| Some(text.parse::<u32>().ok()? > 0));
        Self {
            policy: variable("OMP_TARGET_OFFLOAD", policies, policy),
            info: variable("LIBOMPTARGET_INFO", "a decimal or hex mask, or `all`", mask),
            is_debugging: variable("LIBOMPTARGET_DEBUG", "a boolean or a level", level),
            for_single_devices: device_variables::for_single_devices(),
            binds_rank: variable("OFFRAMP_BIND_RANK", "a boolean", boolean),
            group_memory: variable("LIBOMPTARGET_SHARED_MEMORY_SIZE", "a size under 4G", |text| {
                environment::size(text)?.try_into().ok()
            }),
            is_checking: variable("OFFRAMP_CHECK", "a boolean", boolean),
            always_attaches: variable(
                "LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS",
                "a boolean",
                boolean,
            ),
        }
    }
}

/// Warns of each of LLVM's variables that is set and that nothing reads.
pub(crate) fn warn_of_unread_variables() {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let is_unread =
        |name: &String| name.strip_prefix(PREFIX).is_some_and(|it| !HONOURED.contains(&it));
    for name in names.filter(is_unread).filter(|name| environment::text(name).is_some()) {
        stderr::warn(format_args!("{name} has no effect: Offramp does not read it"));
    }
}

fn variable<T: Default>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> T {
    environment::setting(name, expected, parse, &stderr::warn).unwrap_or_default()
}

fn policy(text: &str) -> Option<OffloadPolicy> {
    match text {
        "disabled" => Some(OffloadPolicy::Disabled),
        "default" => Some(OffloadPolicy::Default),
        "mandatory" => Some(OffloadPolicy::Mandatory),
        _ => None,
    }
}

fn mask(text: &str) -> Option<u32> {
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None if text == "all" => Some(u32::MAX),
        None => text.parse().ok().or_else(|| Some(text.parse::<i32>().ok()?.cast_unsigned())),
    }
}
