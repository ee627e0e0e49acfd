//! Gives the library the soname that a runtime looks for.

fn main() {
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,libofframp_acpp.so");
    // A runtime keeps the address of `offramp_acpp_objects`.
    println!("cargo:rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
