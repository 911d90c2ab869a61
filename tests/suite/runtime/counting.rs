//! `--pim-marker=count` counts exactly the starts that a simulation would see.

use std::collections::BTreeMap;

use crate::support::Sandbox;

impl Sandbox {
    /// How often `function` was called. `arguments` are those of `pimtool profile`.
    #[track_caller]
    pub fn calls(&self, arguments: &str, function: &str) -> u64 {
        let rows = self.rows(&format!("profile {arguments} --show functions --top 999"));
        let row = rows.iter().find(|row| row["function"] == function);
        row.map_or(0, |row| row["count"].as_u64().unwrap())
    }
}

/// The counts by function id and block number.
fn counted(sandbox: &Sandbox, arguments: &str) -> BTreeMap<(u64, u64), u64> {
    let entry = |row: &serde_json::Value| {
        let function = u64::from_str_radix(row["function_id"].as_str().unwrap(), 16).unwrap();
        (
            (function, row["block_id"].as_u64().unwrap()),
            row["count"].as_u64().unwrap(),
        )
    };
    sandbox
        .rows(&format!("profile {arguments} --top 999"))
        .iter()
        .map(entry)
        .collect()
}

fn with_counted_program(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "pimcc -O1 --pim-marker=count $PROGRAMS/runtime/counted.c {flags} -o counted"
    ));
    sandbox
}

#[test]
fn each_forked_worker_counts_in_the_region_of_interest_that_it_enters() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "workers.c",
        "#include <sys/wait.h>
         #include <unistd.h>
         void tick(void) {}
         void kernel(int pause) { tick(); usleep(pause); tick(); if (EXITS && !pause) _exit(0); }
         int main(int count, char **overlap) {
           for (int worker = 0; worker < 3; worker++) {
             if (count == 1 && !EXITS) tick();
             if (!fork()) { kernel(worker * 20000); return 0; }
             if (count == 1) wait(0);
           }
           while (wait(0) > 0) {}
           tick();
         }",
    );
    for (exits, argument) in [(0, ""), (0, "overlap"), (1, "")] {
        sandbox.sh(&format!(
            "pimcc --pim-marker=count --pim-roi=kernel -DEXITS={exits} workers.c; ./a.out {argument}"
        ));
        assert_eq!(
            sandbox.calls("a.out pimcc.counts", "tick"),
            6,
            "{exits} {argument}"
        );
        // No worker copies the counters of those before it.
        assert!(!argument.is_empty() || sandbox.read("pimcc.counts").len() <= 22 * 4096);
    }
}

#[test]
fn counts_equal_the_traced_starts() {
    let sandbox = Sandbox::new();
    for build in [
        "-O2 $PROGRAMS/balance/shapes.c -o program --pim-skip=choose,must_*,even,odd,p?ng",
        "-O0 $ROOT/examples/stencil/stencil.c -fopenmp -o program",
        "-O2 $PROGRAMS/balance/exceptions.cc -lstdc++ -static -o program",
        "-O2 $ROOT/examples/stencil/stencil.c --pim-loop-depth=2 -o program",
    ] {
        sandbox.sh(&format!("pimcc {build}"));
        let mut traced = BTreeMap::new();
        for event in sandbox
            .events("./program")
            .iter()
            .filter(|e| e.command == 1024 && e.rbx != 1)
        {
            *traced.entry((event.rbx, event.rcx)).or_default() += 1;
        }
        let expected = sandbox.sh("./program");
        assert_eq!(
            sandbox.sh(&format!("pimcc {build} --pim-marker=count; ./program")),
            expected
        );
        assert_eq!(counted(&sandbox, "program pimcc.counts"), traced, "{build}");
    }
}

#[test]
fn threads_libraries_and_forks_lose_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("tick.c", "void tick(void) { __asm__ volatile(\"\"); }");
    sandbox.write(
        "main.c",
        r#"#include <dlfcn.h>
           #include <pthread.h>
           #include <sys/wait.h>
           #include <unistd.h>
           static void (*tick)(void);
           static void *work(void *times) { for (long i = 0; i < (long)times; i++) tick(); return 0; }
           static void in_threads(int count, long times) {
             pthread_t threads[count];
             for (int i = 0; i < count; i++) pthread_create(&threads[i], 0, work, (void *)times);
             for (int i = 0; i < count; i++) pthread_join(threads[i], 0);
           }
           int main(void) {
             void *library = dlopen("./tick.so", RTLD_NOW);
             tick = dlsym(library, "tick");
             work((void *)7);
             if (chdir("/")) return 1;
             const pid_t child = fork();
             work((void *)3000000);
             in_threads(4, 1000000);
             if (!child) _exit(0);
             for (int i = 0; i < 500; i++) in_threads(2, 1);
             wait(0);
             return dlclose(library);
           }"#,
    );
    sandbox.sh(
        "pimcc --pim-marker=count -O2 -shared -fPIC tick.c -o tick.so
                pimcc --pim-marker=count -O2 main.c -fuse-ld=bfd -Wl,--gc-sections
                export PIMCC_PROFILE=run.counts; ./a.out; ./a.out",
    );
    assert_eq!(
        sandbox.calls("tick.so run.counts", "tick"),
        7 + 2 * 7_000_000 + 1000
    );
    assert!(
        sandbox.read("run.counts").len() < 200_000,
        "ended threads' counters are not reused"
    );

    let unwritable = sandbox.sh("PIMCC_PROFILE=absent/counts ./a.out 2>&1");
    assert!(unwritable.contains("cannot write the counts"));
}

#[test]
fn a_run_goes_on_through_daemon_exec_and_a_changed_environment() {
    let sandbox = with_counted_program("");
    sandbox.write("tock.c", "void tock(void) {}");
    sandbox.sh("pimcc --pim-marker=count -shared -fPIC tock.c -o tock.so");
    for way in ["daemon", "exec-bare", "exec-closed", "spawn", "environment"] {
        // The pipe closes when the last process ends. Each run replaces the one before.
        let said = sandbox.sh(&format!(
            "PIMCC_PROFILE=run $PWD/counted {way} $PWD/tock.so 2>&1 | cat"
        ));
        assert_eq!(
            (sandbox.calls("counted run", "tick"), &*said),
            (101, ""),
            "{way}"
        );
    }
    assert_eq!(sandbox.calls("tock.so run", "tock"), 1);
}

#[test]
fn a_fiber_may_change_threads() {
    for flags in ["", "-fPIC"] {
        let sandbox = with_counted_program(flags);
        for _ in 0..3 {
            sandbox.sh("./counted fiber");
            let most = counted(&sandbox, "counted pimcc.counts")
                .into_values()
                .max();
            assert_eq!(most, Some(40_000_000), "{flags}");
        }
    }
}

#[test]
fn processes_and_ranks_can_have_files_of_their_own() {
    let sandbox = with_counted_program("");
    let files = sandbox.sh("export PIMCC_PROFILE=%p.counts; ./counted once; ./counted once; ./counted daemon | cat; ls *.counts");
    assert_eq!(files.lines().count(), 4);
    assert_eq!(sandbox.calls("counted *.counts", "tick"), 103);
    let files = sandbox.sh(
        "rm *.counts; OMPI_COMM_WORLD_RANK=0 ./counted once; PMI_RANK=12 ./counted once
                            PMIX_RANK=3 PIMCC_PROFILE=r%r.counts ./counted once; ls *.counts",
    );
    assert_eq!(
        files,
        "pimcc.rank0.counts\npimcc.rank12.counts\nr3.counts\n"
    );
}

#[test]
fn a_named_region_of_interest_is_counted_with_its_threads_and_children() {
    let sandbox = with_counted_program("--pim-roi=kernel");
    sandbox.sh("./counted kernel; PIMCC_PROFILE=%p.own ./counted kernel");
    for files in ["pimcc.counts", "*.own"] {
        assert_eq!(sandbox.calls(&format!("counted {files}"), "tick"), 111_000);
        assert_eq!(
            sandbox.calls(&format!("counted {files} --whole-run"), "tick"),
            111_111
        );
    }
}
