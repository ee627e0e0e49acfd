//! The environment variables that the drop-in library reads. A bad value gets a warning.

use offramp_core::registry::OffloadPolicy;
use offramp_system::environment::{self, boolean};
use offramp_system::{device_variables, stderr};

pub(crate) struct Environment {
    pub(crate) policy: OffloadPolicy,
    pub(crate) info: u32,
    pub(crate) is_debugging: bool,
    pub(crate) is_checking: bool,
    pub(crate) always_attaches: bool,
    pub(crate) binds_rank: bool,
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
            is_checking: variable("OFFRAMP_CHECK", "a boolean", boolean),
            always_attaches: variable(
                "LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS",
                "a boolean",
                boolean,
            ),
        }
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
