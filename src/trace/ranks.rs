//! Telling the ranks of an MPI job apart, by the variables that launchers give them.

use std::fs;

use super::system::Tid;

/// The variables of Open MPI, MPICH and its relatives, PMIx and MVAPICH.
const RANK_VARIABLES: [&str; 4] = [
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "MV2_COMM_WORLD_RANK",
];
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"];

/// A process's place in an MPI job, as far as its variables tell.
pub struct Membership {
    pub rank: Option<u32>,
    /// How many ranks there are.
    pub size: Option<u32>,
}

impl Membership {
    /// Goes by the variables with which the process's program started.
    pub fn of(tid: Tid) -> Self {
        let variables = fs::read(format!("/proc/{}/environ", tid.0)).unwrap_or_default();
        let variables = String::from_utf8_lossy(&variables);
        let number = |name: &&str| {
            let mut entries = variables.split('\0');
            let value = entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
            value?.parse().ok()
        };
        Self {
            rank: RANK_VARIABLES.iter().find_map(number),
            size: SIZE_VARIABLES.iter().find_map(number),
        }
    }
}

/// The rank of a process, if an MPI launcher started it.
pub fn rank_of(pid: u32) -> Option<u32> {
    Membership::of(Tid(pid.cast_signed())).rank
}

/// The rank of this process, if an MPI launcher started it.
pub fn own_rank() -> Option<u32> {
    rank_of(std::process::id())
}
