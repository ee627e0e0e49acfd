//! Models of the locking, for loom.
#![cfg(loom)]
