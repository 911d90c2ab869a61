//! The support links wherever clang's code does, and a link adds what unmarked code needs.

use crate::support::Sandbox;

const BALANCE: &str = "$PROGRAMS/balance";

#[test]
fn an_unmarked_library_may_jump_and_fork() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "clang -O1 -fPIC -c {BALANCE}/library.c; ar rc library.a library.o
         clang -shared library.o -o library.so
         pimcc -O1 -fPIC -c {BALANCE}/uses_library.c; pimcc -O1 -DLOADS -c {BALANCE}/uses_library.c -o loads.o
         pimcc -shared uses_library.o library.a -o whole.so
         mkdir sandbox; ar rc sandbox/libclang_rt.builtins.a"
    ));
    for inputs in [
        "uses_library.o library.a",
        // Only a library's own name says that it is a sanitizer's.
        "uses_library.o library.a sandbox/libclang_rt.builtins.a",
        "uses_library.o library.o -static",
        "uses_library.o ./library.so -fuse-ld=gold",
        "loads.o -fuse-ld=bfd",
        "./whole.so",
    ] {
        let seen = sandbox.sh(&format!("pimcc {inputs}; pimtool trace ./a.out"));
        assert_eq!(seen, "1\n1\n0\n1\n", "{inputs}");
    }
}

#[test]
fn a_program_that_needs_no_stand_in_gets_none() {
    let sandbox = Sandbox::new();
    let symbols = sandbox.sh(&format!(
        "pimcc -O1 {BALANCE}/wild.c -lm; nm -D --defined-only a.out; readelf -d a.out"
    ));
    assert!(
        !symbols.contains("longjmp") && !symbols.contains("libgcc"),
        "{symbols}"
    );
}

#[test]
fn exceptions_of_unmarked_code_cross_marked_c() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "loads.c",
        r#"#include <dlfcn.h>
           static void (*leave)(void);
           static void body(void) { leave(); leave = 0; }
           int main(void) {
             void *library = dlopen("./throws.so", RTLD_NOW);
             leave = dlsym(library, "old_leave");
             return !((int (*)(void (*)(void)))dlsym(library, "old_protect"))(body);
           }"#,
    );
    sandbox.sh("sources=$PROGRAMS/runtime/released
                clang++ -shared -fPIC $sources/old_throws.cc -o throws.so
                pimcc -c $sources/between_old.c; gcc between_old.o ./throws.so; pimtool trace ./a.out
                pimcc loads.c; pimtool trace ./a.out");
}

#[test]
fn every_linker_keeps_what_only_the_unwind_table_names() {
    Sandbox::new()
        .write(
            "between.c",
            "int between(void (*call)(void)) { call(); return 1; }",
        )
        .write(
            "main.cc",
            r#"extern "C" int between(void (*)());
               int main() { try { return between([] { throw 0; }); } catch (int) {} }"#,
        )
        .sh("clang++ -c main.cc; pimcc -O2 -fPIC -c between.c
             for linker in bfd gold lld; do
               clang++ -fuse-ld=$linker -Wl,--gc-sections main.o between.o; pimtool trace ./a.out
             done");
}

#[test]
fn a_library_that_is_loaded_in_the_place_of_another_has_its_own_regions() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "plugin.c",
        "int run(void (*leave)(void)) { leave(); return VALUE; }",
    );
    sandbox.write(
        "host.c",
        r#"#include <dlfcn.h>
           #include <setjmp.h>
           static jmp_buf buffer;
           static void leave(void) { longjmp(buffer, 1); }
           int main(int argc, char **argv) {
             for (int i = 1; i < argc; i++) {
               void *library = dlopen(argv[i], RTLD_NOW);
               if (!setjmp(buffer)) ((int (*)(void (*)(void)))dlsym(library, "run"))(leave);
               dlclose(library);
             }
           }"#,
    );
    sandbox.sh(
        "for n in 1 2; do pimcc -O1 -shared -fPIC -DVALUE=$n plugin.c -o $n.so; done
                pimcc host.c; pimtool trace ./a.out ./1.so ./2.so ./1.so",
    );
}

#[test]
fn static_musl_links_and_stays_balanced() {
    let sandbox = Sandbox::new();
    let seen = sandbox.sh(&format!(
        "musl-gcc -O1 -c {BALANCE}/library.c
         pimcc -O1 -nostdinc -isystem /usr/include/x86_64-linux-musl -c {BALANCE}/uses_library.c
         musl=/usr/lib/x86_64-linux-musl
         pimcc -static -nostdlib $musl/crt1.o uses_library.o library.o -L$musl -lc; pimtool trace ./a.out
         musl-gcc -static uses_library.o library.o; ./a.out"
    ));
    assert_eq!(seen, "1\n1\n0\n1\n".repeat(2));
}

#[test]
fn files_that_pass_through_text_share_one_copy_of_the_support() {
    let sandbox = Sandbox::new();
    let source = |name: &str| {
        format!(
            r#"#include <csetjmp>
               static int answer() {{ return 21; }}
               extern "C" void *{name}_resolver() {{ return (void *)answer; }}
               int {name}_answer() __attribute__((ifunc("{name}_resolver")));
               int {name}() {{
                 std::jmp_buf buffer;
                 if (!setjmp(buffer)) std::longjmp(buffer, 1);
                 try {{ throw {name}_answer(); }} catch (int caught) {{ return caught; }}
               }}"#
        )
    };
    sandbox.write("b.cc", source("b"));
    sandbox.write(
        "a.cc",
        source("a")
            + r#"extern "C" void pimcc_region_start(long, long) {}
                 extern "C" void pimcc_region_end(long, long) {}
                 int b();
                 int main() { return a() + b() != 42; }"#,
    );
    sandbox.sh(
        "for kind in pimprof 'sniper --pim-roi=a,b' call count memory 'zsim --pim-offload=b' 'gem5 --pim-offload=b'; do
           cc=\"pimcc++ -O1 -fno-addrsig --pim-marker=$kind\"
           run=./a.out; [[ $kind != gem5* ]] || run='pimtool trace ./a.out'
           $cc -S a.cc b.cc; $cc a.s b.s; $run; g++ a.s b.s; $run
           $cc -save-temps a.cc b.cc; $run
           $cc -fno-integrated-as a.cc b.cc; $run
           $cc -S -emit-llvm a.cc b.cc; $cc a.ll b.ll; $run
           $cc -S -masm=intel a.cc b.cc; $cc a.s b.s; $run
         done",
    );
}

#[test]
fn objects_link_after_strip_and_as_bitcode() {
    let sandbox = Sandbox::new();
    let both = "library.c uses_library.c";
    sandbox.sh(&format!(
        "cp {BALANCE}/*library.c .; pimcc -O1 -c {both}; pimcc -O1 -emit-llvm -c {both}
         llvm-strip --strip-unneeded library.o uses_library.o
         gcc library.o uses_library.o; pimtool trace ./a.out
         clang -flto -fuse-ld=lld library.bc uses_library.bc; pimtool trace ./a.out"
    ));
}

/// Go links the C parts of its own library with a linker of its own.
#[test]
fn go_links_marked_objects() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.go",
        "package main\nimport \"os/user\"\nfunc main() { _, err := user.LookupId(\"0\"); println(err == nil) }\n",
    );
    let said = sandbox.sh(
        "GOCACHE=$PWD/cache CGO_ENABLED=1 CC=pimcc go build -o program main.go; ./program 2>&1",
    );
    assert_eq!(said, "true\n");
}

#[test]
fn an_ifunc_resolver_may_call_marked_code() {
    let sandbox = Sandbox::new();
    for flags in [
        "call",
        "call -static",
        "count -fPIC -static",
        "count -static",
        "count",
    ] {
        let seen = sandbox.sh(&format!(
            "pimcc -O1 $PROGRAMS/runtime/resolver.c --pim-marker={flags}; ./a.out"
        ));
        assert_eq!(seen, "42 1\n", "{flags}");
        if flags.starts_with("count") {
            assert_eq!(
                sandbox.calls("a.out pimcc.counts", "has_feature"),
                2,
                "{flags}"
            );
        }
    }
}

#[test]
fn a_library_with_much_thread_local_data_can_be_loaded() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "library.c",
        "static __thread char scratch[1 << 16];
         void pimcc_region_start(unsigned long function, unsigned long block) {}
         void pimcc_region_end(unsigned long function, unsigned long block) {}
         int touch(int i) { return scratch[i]++; }",
    );
    sandbox.write(
        "host.c",
        r#"#include <dlfcn.h>
           int main(void) { return ((int (*)(int))dlsym(dlopen("./library.so", RTLD_NOW), "touch"))(3); }"#,
    );
    sandbox.sh("clang host.c
                for kind in count call; do
                  pimcc -shared -fPIC --pim-marker=$kind library.c -o library.so; ./a.out
                done");
}

#[test]
fn the_link_names_what_is_beyond_balance() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "switch.s",
        ".globl hop\nhop: push %rbx\nmov %rsp,(%rdi)\nmov (%rsi),%rsp\npop %rbx\nret\n\
         .section .note.GNU-stack,\"\",@progbits\n",
    );
    let warnings = sandbox.sh(&format!(
        "clang -fno-asynchronous-unwind-tables -c {BALANCE}/library.c
         pimcc {BALANCE}/uses_library.c library.o switch.s 2>&1"
    ));
    assert!(
        warnings.contains("hop in a.out switches stacks in assembly"),
        "{warnings}"
    );
    assert!(
        warnings.contains("library.o calls longjmp and has no unwind table"),
        "{warnings}"
    );
    assert_eq!(
        sandbox.sh(&format!("pimcc -O2 -static {BALANCE}/contexts.c 2>&1")),
        ""
    );
}
