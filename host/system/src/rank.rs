//! Which rank of a parallel job this process is, by what its launcher put in the environment.

use std::env;

/// The variables of one launcher. Where there are several, the first that is set counts.
struct Launcher {
    rank: &'static [&'static str],
    size: &'static [&'static str],
    local_rank: &'static [&'static str],
    local_size: &'static [&'static str],
}

/// Slurm is last: an `mpirun` inside an allocation passes its variables on to every rank unchanged.
const LAUNCHERS: [Launcher; 3] = [
    Launcher {
        rank: &["OMPI_COMM_WORLD_RANK"],
        size: &["OMPI_COMM_WORLD_SIZE"],
        local_rank: &["OMPI_COMM_WORLD_LOCAL_RANK"],
        local_size: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
    },
    Launcher {
        rank: &["PMI_RANK", "MV2_COMM_WORLD_RANK"],
        size: &["PMI_SIZE", "MV2_COMM_WORLD_SIZE"],
        local_rank: &["MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK"],
        local_size: &["MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"],
    },
    Launcher {
        rank: &["SLURM_PROCID"],
        size: &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"],
        local_rank: &["SLURM_LOCALID"],
        local_size: &["SLURM_STEP_TASKS_PER_NODE"],
    },
];

fn number(names: &[&str]) -> Option<u32> {
    names.iter().find_map(|name| env::var(name).ok()?.trim().parse().ok())
}

/// Set for the program that `offramp run --mpi` starts, to a file that it removes as it joins the job.
pub const MPI_TICKET: &str = "OFFRAMP_MPI_TICKET";

/// The rank in the whole job, unless this process is alone, or the other ranks only serve it.
pub fn in_job() -> Option<u32> {
    if env::var_os(MPI_TICKET).is_some() {
        return None;
    }
    let (rank, launcher) = LAUNCHERS.iter().find_map(|launcher| {
        Some((number(launcher.rank).or_else(|| number(launcher.local_rank))?, launcher))
    })?;
    (number(launcher.size) != Some(1)).then_some(rank)
}

/// The rank among those on this node.
pub fn on_node() -> Option<u32> {
    LAUNCHERS.iter().find_map(|launcher| number(launcher.local_rank))
}

/// How many ranks this node has. Slurm lists every node's, as in `5,4(x3)`, and the first stands for all.
pub fn count_on_node() -> Option<u32> {
    let first = |list: String| list.trim().split([',', '(']).next()?.parse().ok();
    let mut names = LAUNCHERS.iter().flat_map(|launcher| launcher.local_size);
    names.find_map(|name| first(env::var(name).ok()?))
}

/// This machine's name.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// What each line of a report starts with: `offramp`, or `offramp: rank 3`.
pub fn prefix() -> String {
    in_job().map_or_else(|| "offramp".into(), |rank| format!("offramp: rank {rank}"))
}
