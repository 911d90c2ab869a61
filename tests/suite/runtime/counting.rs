//! `--pim-marker=count` counts exactly the starts that a simulation would see.

use std::collections::BTreeMap;

use pimcc::format::counts;
use pimcc::format::ids::RegionId;

use crate::support::Sandbox;

fn counted(sandbox: &Sandbox, file: &str) -> BTreeMap<RegionId, u64> {
    counts::read(&sandbox.read(file))
        .unwrap()
        .into_iter()
        .collect()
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
            *traced
                .entry(RegionId::new(event.rbx, event.rcx))
                .or_default() += 1;
        }
        let expected = sandbox.sh("./program");
        assert_eq!(
            sandbox.sh(&format!("pimcc {build} --pim-marker=count; ./program")),
            expected
        );
        assert_eq!(counted(&sandbox, "pimcc.counts"), traced, "{build}");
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
    let tick = RegionId::new(sandbox.ids("tick.so")["tick"], 0);
    assert_eq!(
        counted(&sandbox, "run.counts")[&tick],
        7 + 2 * 7_000_000 + 1000
    );
    assert!(
        sandbox.read("run.counts").len() < 200_000,
        "ended threads' counters are not reused"
    );

    let unwritable = sandbox.sh("PIMCC_PROFILE=absent/counts ./a.out 2>&1");
    assert!(unwritable.contains("cannot write the counts"));
}
