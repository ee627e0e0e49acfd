//! What a launch says when the plugin does not give its kernel.
#![cfg(not(loom))]

#[expect(dead_code, reason = "this test maps nothing")]
mod common;
#[path = "common/heap.rs"]
mod heap;

use crate::common::{Client, Construct, kernel, library};
use crate::heap::Heap;

#[test]
fn a_kernel_that_is_not_found_has_the_plugins_reason() {
    let (runtime, mut library) = (common::runtime::<Heap>(), library(0));
    library.entries[0].name = c"refused".into();
    // SAFETY: the library has no variables, and its image is never run.
    unsafe { runtime.register(library) }.unwrap();
    let error = Client::new(&runtime).run(Construct::Target(kernel(0)), &[]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "`refused` cannot be found in the image of library 0 on device 0: the driver refuses it"
    );
}
