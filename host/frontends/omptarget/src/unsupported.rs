//! Names that must exist, and that Offramp refuses.

use offramp_system::stderr;

use crate::abi::FAILURE;
use crate::stop::stop_with;

pub(crate) extern "C" fn record_and_replay() -> i32 {
    stderr::warn(format_args!("record and replay is not supported"));
    FAILURE
}

pub(crate) extern "C" fn cuda_style_launch() -> i32 {
    stderr::warn(format_args!("llvmLaunchKernel and its configuration calls are not supported"));
    FAILURE
}

pub(crate) extern "C" fn device_function() -> ! {
    let message =
        format_args!("a device runtime function was called outside the cpu plugin's kernels");
    stop_with(None, message, &["run this program with OFFRAMP_DEVICES=cpu".into()])
}
