//! Open MPI's compiler wrappers, and two ranks on this machine.

use crate::support::Sandbox;

/// Keeps the job on shared memory and the loopback interface.
pub const LOCAL: &str = "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 \
    OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_plm=isolated \
    OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1";
const BUILD: &str =
    "OMPI_CC=pimcc mpicc -O1 $PROGRAMS/simulators/ranks.c --pim-granularity=function";

#[test]
fn trace_keeps_ranks_apart_on_either_side_of_the_launcher() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD);
    let trace = "pimtool trace -o events --switches switches.txt";
    for command in [
        format!("{trace} mpirun -n 2"),
        format!("mpirun -n 2 {trace}"),
    ] {
        let output = sandbox.sh(&format!(
            "{LOCAL}; rm -f events* switches*; {command} ./a.out 2> report"
        ));
        assert_eq!(output, "30\n");
        assert_eq!(
            sandbox.sh(
                "grep ^rank report | sort | cut -d ' ' -f 1,2,5-; grep -c . events*; ls switches*"
            ),
            "rank=0 events=26 roi_starts=1 roi_ends=1 mismatches=0 status=0\n\
             rank=1 events=46 roi_starts=1 roi_ends=1 mismatches=0 status=0\n\
             events.rank0:26\nevents.rank1:46\nswitches.rank0.txt\nswitches.rank1.txt\n"
        );
    }
    let report = sandbox.fails(&format!(
        "{LOCAL}; pimtool trace mpirun -n 2 ./a.out unbalanced"
    ));
    assert!(
        report.contains("rank 1: the simulator would abort") && !report.contains("rank 0:"),
        "{report}"
    );
}

#[test]
fn ranks_that_ran_elsewhere_fail_the_check() {
    let sandbox = Sandbox::new();
    let report = sandbox.fails(
        "echo 'int main(void) {}' | pimcc -xc -; pimtool trace env PMI_RANK=0 PMI_SIZE=4 ./a.out",
    );
    assert!(report.contains("only 1 of 4 ranks"), "{report}");
}

#[test]
fn each_rank_has_its_own_estimate() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{LOCAL}; {BUILD} --pim-marker=memory; pimtool estimate --machine cpu mpirun -n 2 ./a.out"
    ));
    let work = format!("{:016x}", sandbox.ids("a.out")["work"]);
    let instructions = |rank| -> u64 {
        let file = format!("estimate/cpu/rank{rank}/pimprofstats.out");
        let count = sandbox.sh(&format!("awk '/{work}/ {{ print $3 }}' {file}"));
        count.trim().parse().unwrap()
    };
    assert!(instructions(0) > 0);
    assert_eq!(2 * instructions(0), instructions(1));
}

#[test]
fn one_rank_is_traced_with_the_launcher_on_either_side() {
    let sandbox = Sandbox::new();
    let trace = "pimtool addresses --format ramulator-cpu-all --rank 1 --region work";
    let lengths = sandbox.sh(&format!(
        "{LOCAL}; {BUILD} --pim-marker=memory
         {trace} -o inside mpirun -n 2 ./a.out; mpirun -n 2 {trace} -o outside ./a.out
         wc -l < inside; wc -l < outside"
    ));
    let lengths = Vec::from_iter(lengths.lines());
    assert!(lengths[0] == lengths[1] && lengths[0] != "0", "{lengths:?}");
}

#[test]
fn each_rank_has_its_own_counts() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{LOCAL}; {BUILD} --pim-marker=count; mpirun -n 2 ./a.out"
    ));
    for (rank, calls) in [(0, 10), (1, 20)] {
        let rows = sandbox.rows(&format!("profile a.out pimcc.rank{rank}.counts"));
        let work = rows.iter().find(|row| row["function"] == "work").unwrap();
        assert_eq!(work["count"], calls, "{work}");
    }
}

#[test]
fn mpifort_takes_pimflang() {
    let sandbox = Sandbox::new();
    let output = sandbox.sh(&format!(
        "{LOCAL}; OMPI_FC=pimflang mpifort -O1 $PROGRAMS/simulators/ranks.f90
         pimtool trace mpirun -n 2 ./a.out 2> report"
    ));
    assert_eq!(output, "3\n");
    let report = sandbox.sh("cat report");
    assert!(
        report.ends_with("roi_starts=2 roi_ends=2 mismatches=0 status=0\n"),
        "{report}"
    );
}
