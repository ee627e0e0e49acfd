//! Doubles of `libcuda.so.1` and `libamdhip64.so`, in one library. It is never shipped.
//!
//! They are as strict as the vendors' documents allow. A call that breaks a rule ends the process
//! with `double: broken rule`, the host cannot read device memory, and queued work happens only when
//! it is waited for. A kernel runs as its twin: the bitcode that its code came from, on the simulator.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `DOUBLE_SIMULATOR` | The `sim` plugin's file |
//! | `OFFRAMP_JIT_KEEP` | The folder of twins |
//! | `DOUBLE_OWN_LLVM` | The twins' simulator ignores `OFFRAMP_LLVM`, so that the program can be left without |
//! | `DOUBLE_DEVICES` | Up to four architectures, separated by commas |
//! | `DOUBLE_VERSION` | The driver's version, as it spells it |
//! | `DOUBLE_MEMORY` | Each device's memory in bytes |
//! | `DOUBLE_SHARING` | `pages` if kernels can use the host's memory, or `apu` if it is also theirs |
//! | `DOUBLE_MAX_THREADS` | The most threads that any kernel's block may have |
//! | `DOUBLE_STACK` | The limit on a thread's stack that the program has set itself |
//! | `DOUBLE_DRY` | Runs no kernel, and prints the records that its first and last parameters point at |
//! | `DOUBLE_LOG` | Prints each call to standard error |
//! | `DOUBLE_FAIL` | Which call fails, from 1, and `DOUBLE_ERROR` with what |
//! | `DOUBLE_OVERLAP` | No kernel of several blocks ends until this many streams have a kernel |
//! | `DOUBLE_ABORTS` | A kernel's fault aborts the process, as in many releases of HIP |
//! | `DOUBLE_SHUTS_DOWN` | The driver shuts down in an exit handler |

mod devices;
#[macro_use]
mod exports;
mod for_llvm;
mod memory;
mod modules;
mod state;
mod streams;
