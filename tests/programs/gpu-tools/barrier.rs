//! A barrier between two branches on one condition, which invites a compiler to copy it into both.

#![no_std]
#![feature(abi_unadjusted, link_llvm_intrinsics)]
#![expect(internal_features)]

unsafe extern "unadjusted" {
    #[cfg(target_arch = "nvptx64")]
    #[link_name = "llvm.nvvm.barrier.cta.sync.aligned.all"]
    safe fn barrier(id: u32);
    #[cfg(target_arch = "amdgpu")]
    #[link_name = "llvm.amdgcn.s.barrier"]
    safe fn barrier();
}

unsafe extern "C" {
    safe fn before();
    safe fn after();
    /// A function that is compiled apart may hold a barrier, too.
    #[cfg(apart)]
    safe fn meet();
}

#[cfg(inlined)]
#[inline(always)]
fn meet() {
    #[cfg(target_arch = "nvptx64")]
    barrier(0);
    #[cfg(target_arch = "amdgpu")]
    barrier();
}

#[unsafe(no_mangle)]
extern "C" fn lead_and_meet(is_lead: bool) {
    if is_lead {
        before();
    }
    meet();
    if is_lead {
        after();
    }
}
