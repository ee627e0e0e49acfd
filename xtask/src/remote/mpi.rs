//! Starting an MPI job whose ranks are all on this machine.

use std::ffi::OsString;

use offramp_system::arch::MULTIARCH;

use crate::setup;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    /// Open MPI, through shared memory.
    OpenShared,
    /// Open MPI, through TCP on loopback.
    OpenTcp,
    Mpich,
}

impl Mpi {
    /// The launcher's words, up to the program.
    pub fn launcher(self, ranks: usize) -> Vec<OsString> {
        const OPEN_MPI: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe \
            --mca plm isolated --mca pml ob1 --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo \
            --mca odls_base_sigkill_timeout 0 --mca btl";
        let words = |text: String| text.split_whitespace().map(OsString::from).collect::<Vec<_>>();
        // Open MPI's own default gives two ranks a core each, and more than that may not fit.
        let binding: &str = if ranks == 2 { "core:overload-allowed" } else { "none" };
        match self {
            Self::OpenShared => {
                words(format!("{OPEN_MPI} self,vader --bind-to {binding} -n {ranks}"))
            }
            Self::OpenTcp => words(format!("{OPEN_MPI} self,tcp --bind-to {binding} -n {ranks}")),
            Self::Mpich => {
                let mut libraries = OsString::from("LD_LIBRARY_PATH=");
                libraries.push(setup::mpich().join("usr/lib").join(MULTIARCH));
                let hydra: OsString = setup::mpich().join("usr/bin/mpiexec.hydra").into();
                let options = words(format!("-launcher fork -localhost 127.0.0.1 -n {ranks}"));
                [vec!["env".into(), libraries, "UCX_TLS=self,sm".into(), hydra], options].concat()
            }
        }
    }

    /// What clang needs for a program that calls Open MPI.
    pub fn compiler_flags() -> [String; 3] {
        let home = format!("/usr/lib/{MULTIARCH}/openmpi");
        [format!("-I{home}/include"), format!("-L{home}/lib"), "-lmpi".into()]
    }
}
