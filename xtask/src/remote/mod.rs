//! Remote devices on one machine: an `sshd` and MPI jobs that stay on loopback, and a benchmark.

pub mod bench;
mod mpi;
mod sshd;

pub use self::mpi::Mpi;
pub use self::sshd::Sshd;
