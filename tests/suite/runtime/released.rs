//! Objects and profiles of version 0.1.0 work beside new ones.

use crate::support::Sandbox;

const OLD: &str = "$PROGRAMS/runtime/released";

#[test]
fn old_and_new_frames_stay_balanced_under_any_linker() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("pimcc -O1 -DTHROUGH_OLD -c {OLD}/between_old.c"));
    for linker in ["pimcc++", "g++"] {
        for leaves in ["old_jumps.o", "old_throws.o"] {
            let objects = format!("{OLD}/{leaves} {OLD}/old_calls.o between_old.o");
            sandbox.sh(&format!("{linker} {objects}; pimtool trace ./a.out"));
        }
    }
}

#[test]
fn an_old_library_jumps_over_new_frames() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.c",
        "void old_leave(void); int old_protect(void (*)(void));
        int main(void) { return !old_protect(old_leave); }",
    );
    sandbox.sh(&format!(
        "clang -shared {OLD}/old_jumps.o -o old.so
         pimcc main.c ./old.so; pimtool trace ./a.out"
    ));
}

#[test]
fn old_profiles_open_and_old_objects_still_count() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "pimcc --pim-marker=count {OLD}/old_counted.o {OLD}/calls_old.c; ./a.out; ./a.out"
    ));
    assert_eq!(
        sandbox.calls(&format!("a.out {OLD}/old.counts"), "old_call"),
        7
    );
    for function in ["old_call", "body"] {
        assert_eq!(sandbox.calls("a.out pimcc.counts", function), 7);
    }
}
