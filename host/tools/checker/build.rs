//! Lets libomp, in the worker, find the number of devices as it does in the host.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    println!("cargo:rustc-link-arg-bins=-Wl,--export-dynamic-symbol=__tgt_get_num_devices");
}
