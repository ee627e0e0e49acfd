//! The kinds of mistake that the checker names.

use super::Level;

macro_rules! findings {
    ($($kind:ident = $name:literal, $level:ident, $meaning:literal;)*) => {
        /// A kind of mistake.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Finding {
            $(#[doc = $meaning] $kind,)*
        }

        impl Finding {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The name that reports give it, and by which it is silenced or made an error.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            /// One sentence that says what it is.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$kind => $meaning,)* }
            }

            /// What becomes of it if no rule says.
            pub fn usual_level(self) -> Level {
                match self { $(Self::$kind => Level::$level,)* }
            }
        }
    };
}

findings! {
    StaleRead = "stale-read", Warn, "A kernel reads data whose host copy has changed since it was sent.";
    UnfilledRead = "unfilled-read", Warn, "A kernel uses a value that nothing has set.";
    DroppedResults = "dropped-results", Warn, "A kernel's results are unmapped without being copied back.";
    UnmappedUpdate = "unmapped-update", Warn, "An update names data that is not mapped.";
    LeftMapped = "left-mapped", Warn, "A mapping is left at exit.";
    StaleHostRead = "stale-host-read", Warn, "The host reads data that only the device has updated.";
    Race = "race", Warn, "Two accesses to the same bytes, of which one writes, have nothing to order them.";
    OutOfBounds = "out-of-bounds", Deny, "An access or a copy leaves its variable, section or allocation.";
    UseAfterFree = "use-after-free", Deny, "An access or a copy uses memory that has been freed or unmapped.";
    UnmappedAccess = "unmapped-access", Deny, "A kernel uses memory that is not on its device.";
    DeviceAddress = "device-address", Deny, "The host or a routine takes one side's address for the other's.";
    InvalidFree = "invalid-free", Deny, "What is freed is not the start of a live allocation.";
    KernelFault = "kernel-fault", Deny, "A kernel crashes, or its device cannot go on.";
}
