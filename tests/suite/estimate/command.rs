//! `pimtool estimate` as its user sees it: the answer, the files, and what happens when things go wrong.

use super::rows::{BUILD_WAYS, Rows};
use crate::support::Sandbox;

const PARALLEL_GATHER: &str = "volatile long table[1 << 22];
    int main(void) {
    #pragma omp parallel for
      for (unsigned i = 0; i < 200000; i++) (void)table[i * 2654435761u >> 10];
    }";

#[test]
fn a_parallel_gather_belongs_on_pim_and_every_command_takes_the_estimate() {
    let sandbox = Sandbox::new();
    sandbox.write("gather.c", PARALLEL_GATHER);
    let build = "pimcc -O2 -g -fopenmp --pim-granularity=loop gather.c";
    let answer = sandbox.sh(&format!(
        "{build} --pim-marker=memory -o gather; pimtool estimate -d out gather"
    ));
    let hottest: Vec<_> = answer.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!(hottest[6..8], ["bandwidth", "pim"], "{answer}");
    assert!(
        hottest[8].starts_with("gather.c:") && answer.contains("x as fast as cpu"),
        "{answer}"
    );

    let files =
        "-c out/cpu/pimprofstats.out -p out/pim/pimprofstats.out -r out/cpu/pimprofreuse.out";
    for command in [
        format!("pimtool solve {files} -o decisions"),
        "pimtool profile gather out/cpu/pimprofstats.out".into(),
        format!("{build} --pim-decisions=decisions -o offloaded"),
    ] {
        let said = sandbox.sh(&format!("{command} 2>&1"));
        assert!(said.contains("an estimate"), "{command}: {said}");
    }
    sandbox.sh("grep ' P ' decisions");
}

#[test]
fn a_run_that_ends_badly_gives_what_was_measured() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WAYS);
    for (way, status, signal) in [("crash", 137, "SIGKILL"), ("interrupt", 130, "SIGINT")] {
        let output = sandbox.output(&format!("pimtool estimate --format json ./ways {way}"));
        let rows = Rows::parse(&String::from_utf8_lossy(&output.stdout));
        assert_eq!(output.status.code(), Some(status));
        assert_eq!(rows.each("touch", "stores")[0], 1000);
        assert!(rows.0[0]["partial"].as_str().unwrap().contains(signal));
        assert!(String::from_utf8_lossy(&output.stderr).contains("the estimate is partial"));
        sandbox.sh("head -1 estimate/cpu/pimprofstats.out | grep 'part of a run'");
    }
    // The interrupted estimate never reached this machine, and the earlier one must not stand in.
    assert!(!sandbox.path("estimate/pim/pimprofstats.out").exists());

    let both = "echo -n abc | tee input | pimtool estimate --format json ./ways input";
    for rows in [
        Rows::parse(&sandbox.sh(both)),
        Rows::of(&sandbox, "./ways input < input"),
    ] {
        assert_eq!(rows.each("touch", "stores"), [4000; 2]);
    }

    let warnings = |way| {
        sandbox.sh(&format!(
            "pimtool estimate --machine cpu ./ways {way} 2>&1 >/dev/null"
        ))
    };
    assert!(warnings("library").contains("in code that is not marked"));
    assert_eq!(warnings("leaving"), "done\n");
}

#[test]
fn mistakes_are_named_and_nothing_is_lost() {
    let sandbox = Sandbox::new();
    sandbox.write("simulated/cpu/pimprofstats.out", "Thread 0\n");
    sandbox.sh("pimtool machine cpu | tee cpu.toml | sed 's/^ways = 16/ways = 99/' > bad.toml");
    let line = sandbox.sh("grep -n 99 bad.toml | cut -d: -f1");
    for (arguments, message) in [
        ("true", "build it with `pimcc --pim-marker=memory`"),
        ("./absent", "cannot run ./absent"),
        ("--machine gpu true", "neither cpu, pim nor a file"),
        (
            "--machine bad.toml true",
            &format!("bad.toml: line {}: expected a whole", line.trim()),
        ),
        (
            "--machine cpu --machine cpu.toml true",
            "two machines are called cpu",
        ),
        (
            "-d simulated true",
            "is not an estimate, and would be overwritten",
        ),
        ("-d cpu.toml true", "cannot write in cpu.toml"),
    ] {
        let error = sandbox.fails(&format!("pimtool estimate {arguments}"));
        assert!(error.contains(message), "{arguments}: {error}");
    }
    assert_eq!(
        sandbox.read("simulated/cpu/pimprofstats.out"),
        b"Thread 0\n"
    );
    assert!(!sandbox.path("estimate").exists());
}
