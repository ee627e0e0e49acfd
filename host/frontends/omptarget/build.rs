//! Gives the library libomptarget's soname and symbol version.

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/exports.map");
    println!("cargo:rerun-if-changed=exports.map");
    // Only lld, Rust's default linker here, accepts a named version beside rustc's own script.
    println!("cargo:rustc-cdylib-link-arg=-Wl,--version-script={script}");
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,libomptarget.so.22.1");
    // Other threads, `atexit` handlers and libomp may call in after the last user is closed.
    println!("cargo:rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
