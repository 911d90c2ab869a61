//! Ids change when a function's code does, and at no other time.

use crate::support::Sandbox;

const SOURCE: &str = r#"
int printf(const char *, ...);
struct pair { int a, b; };
int first(int n) { return printf("first %d", n); }
__attribute__((noinline)) static int local(struct pair *p) { static int calls; return p->b + calls++; }
int kept(int n) {
  struct pair p = {n, 2};
  for (int i = 0; i < n; i++) n -= printf("kept %d", local(&p));
  switch (n) { case 1: return 9; case 2: return 4; case 3: return 77; case 4: return 5; }
  return n;
}
"#;

fn ids(source: &str, command: &str) -> [u64; 2] {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.c", source)
        .write("sub/a.c", source)
        .write("b.c", source);
    sandbox.sh(&format!("pimcc -c {command} -o a.o"));
    let ids = sandbox.ids("a.o");
    [ids["kept"], ids["local"]]
}

#[test]
fn ids_are_stable() {
    let edited = SOURCE.replace(
        r#"printf("first %d", n)"#,
        r#"printf("1") + printf("%s", "2")"#,
    );
    for level in ["-O0", "-O2"] {
        let expected = ids(SOURCE, &format!("{level} a.c"));
        assert_eq!(
            ids(&format!("\n\n{edited}"), &format!("{level} a.c")),
            expected
        );
        assert_eq!(ids(SOURCE, &format!("{level} $PWD/sub/a.c")), expected);
        let kinds =
            ["pimprof-classic", "gem5", "call", "count"].map(|kind| format!("--pim-marker={kind}"));
        for flag in kinds.iter().map(String::as_str).chain([
            "-g",
            "-save-temps",
            "-fno-discard-value-names",
        ]) {
            assert_eq!(
                ids(SOURCE, &format!("{level} {flag} a.c")),
                expected,
                "{level} {flag}"
            );
        }
    }
}

#[test]
fn other_code_gets_another_id() {
    let [kept, local] = ids(SOURCE, "-O2 a.c");
    for (old, new) in [
        ("i < n", "i <= n"),
        ("n -=", "n +="),
        ("kept %d", "kept %u"),
        ("77", "78"),
    ] {
        assert_ne!(ids(&SOURCE.replace(old, new), "-O2 a.c")[0], kept, "{new}");
    }
    let mut seen = vec![kept];
    for flag in [
        "--pim-granularity=loop",
        "--pim-loop-depth=2",
        "--pim-granularity=function",
    ] {
        let [id, _] = ids(SOURCE, &format!("-O2 {flag} a.c"));
        assert!(!seen.contains(&id), "{flag}");
        seen.push(id);
    }
    let renamed = ids(SOURCE, "-O2 b.c");
    assert!(renamed[0] == kept && renamed[1] != local);
}

/// Profiles that users keep hold such ids, so the hash may never change.
#[test]
fn the_hash_is_frozen() {
    let sandbox = Sandbox::new();
    sandbox.sh("pimcc -w -c $PROGRAMS/frozen.ll");
    assert_eq!(
        format!("{:016x}", sandbox.ids("frozen.o")["frozen"]),
        "f88e5757718a0f0b"
    );
}

#[test]
fn an_inline_function_has_one_set_of_markers() {
    let sandbox = Sandbox::new();
    let shared = "template <class T> __attribute__((noinline)) T sum(T n) { T s = 0; while (n) s += n-- % 3; return s; }";
    sandbox.write(
        "a.cc",
        format!("{shared} int other(int n) {{ return sum(n); }}"),
    );
    sandbox.write(
        "b.cc",
        format!(
            "{shared} int other(int); int main(int n, char **) {{ return sum(n) - other(n); }}"
        ),
    );
    sandbox.sh("pimcc++ -c a.cc; pimcc++ -O2 -c b.cc; pimcc++ a.o b.o");
    let started: std::collections::BTreeSet<_> = sandbox
        .events("./a.out")
        .iter()
        .map(|event| event.rbx)
        .collect();
    let mut mapped: Vec<_> = sandbox.ids("a.out").into_values().chain([0, 1]).collect();
    mapped.sort_unstable();
    assert_eq!(Vec::from_iter(started), mapped);
}

#[test]
fn code_is_never_marked_twice() {
    let sandbox = Sandbox::new();
    let source = "-O2 $PROGRAMS/balance/jumps.c";
    sandbox.sh(&format!(
        "pimcc {source} -o direct; pimcc {source} -S -emit-llvm; pimcc -c -emit-llvm jumps.ll
         pimcc jumps.bc -o again; pimcc -O2 jumps.bc -o optimised"
    ));
    assert_eq!(sandbox.events("./again"), sandbox.events("./direct"));
    assert_eq!(sandbox.events("./optimised"), sandbox.events("./direct"));
}
