//! SYCL kernels in HCF objects that these tests build, and the `inspect` and `launch` commands.

mod api;
mod code;
mod fixtures;
mod inspect;
mod kernels;
mod launch;
mod process;
