//! Which linker runs, and that its program is clang's.

use crate::passes::opt::assert_has;
use crate::support::Sandbox;

const IS_LLDS: &str = "grep -q 'Linker: .*LLD' a.out";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("base.c", "int base(void) { return 1; }\n");
    sandbox.write(
        "mid.c",
        "int base(void); int mid(void) { return base() + 1; }\n",
    );
    sandbox.write(
        "main.c",
        "int printf(const char *, ...), mid(void);
         int main(void) { printf(\"%d\\n\", mid()); }\n",
    );
    sandbox.sh("pimcc -fPIC -g -c base.c mid.c main.c; ar rcs libparts.a base.o mid.o");
    sandbox
}

#[test]
fn ordinary_links_use_lld() {
    let sandbox = sandbox();
    sandbox.sh(r#"pimcc -shared base.o -o libbase.so
        pimcc -shared mid.o -L. -lbase -Wl,-soname,libmid.so,-rpath,'$ORIGIN' -o libmid.so
        grep -q 'Linker: .*LLD' libmid.so"#);
    for link in [
        "pimcc main.o -L. -lparts -lm -pthread -ldl",
        "pimcc -no-pie -rdynamic main.o libparts.a libparts.a -Wl,--as-needed,--gc-sections -lstdc++",
        "pimcc -static main.o libparts.a -lm",
        "pimcc++ main.o libmid.so -Wl,-rpath,$PWD",
        "pimcc --pim-marker=count main.c libparts.a",
    ] {
        assert_has(
            &sandbox.sh(&format!("{link} --pim-explain")),
            "# link with lld",
        );
        assert_eq!(
            sandbox.sh(&format!("{link} && {IS_LLDS} && ./a.out")),
            "2\n",
            "{link}"
        );
    }
    sandbox.sh(&format!(
        r#"pimcc++ -O1 "$PROGRAMS/balance/exceptions.cc" && {IS_LLDS}"#
    ));
    assert_eq!(sandbox.temporary_files(), 0);
}

#[test]
fn other_links_go_to_clangs_linker_with_a_reason() {
    let sandbox = sandbox();
    sandbox.sh(r#"part() { echo "$2" | clang -w -fPIC "${@:3}" - -o "$1"; }
        part bare.o 'nop' -c -xassembler
        part common.o 'int shared;' -c -xc -fcommon
        part old.o '__attribute__((constructor)) void f(void) {}' -c -xc -fno-use-init-array
        part advice.o 'char *tmpnam(char *); void f(void) { tmpnam(0); }' -c -xc
        part hook.o 'int hook(void) { return 4; }' -c -xc
        part libbase.so 'int hook(void); int base(void) { return hook(); }' -shared -xc
        clang -shared mid.o -L. -lbase -Wl,-rpath,$PWD -o libmid.so
        clang -shared mid.o -o liblone.so
        echo 'x = 1;' >script.ld; echo -fuse-ld=gold >gold.cfg"#);
    for (variable, link, reason) in [
        (
            "",
            "libparts.a -Wl,--wrap=base",
            "to treat --wrap=base alike",
        ),
        ("", "libparts.a -Wl,--icf=all", "to treat --icf=all alike"),
        (
            "LD_RUN_PATH=/x",
            "libparts.a",
            "only GNU ld reads LD_RUN_PATH",
        ),
        ("", "libparts.a bare.o", "bare.o: it has no .note.GNU-stack"),
        ("", "libparts.a common.o", "common.o: shared is common"),
        ("", "libparts.a old.o", "its section .ctors"),
        ("", "libparts.a advice.o", "GNU ld has advice about tmpnam"),
        ("", "libparts.a script.ld", "script.ld is no ELF file"),
        (
            "",
            "libparts.a --config=./gold.cfg",
            "the options choose it",
        ),
        ("", "mid.o", "base is undefined"),
        ("", "hook.o ./libmid.so", "the program shares hook with"),
        (
            "",
            "hook.o -Wl,--as-needed ./liblone.so ./libbase.so",
            "only another library",
        ),
    ] {
        let explained = sandbox.sh(&format!("{variable} pimcc --pim-explain main.o {link}"));
        assert_has(&explained, reason);
        assert!(!explained.contains("ld.lld"), "{explained}");
        let observe = |compiler| {
            sandbox.sh(&format!(
                "rm -f a.out; {variable} {compiler} main.o {link} 2>&1 || echo failed
                 ./a.out 2>&1 || echo $?; ! {IS_LLDS} 2>/dev/null"
            ))
        };
        assert_eq!(observe("clang"), observe("pimcc"), "{link}");
    }
}

#[test]
fn a_link_does_not_write_over_its_input() {
    let error = sandbox().fails("pimcc main.o libparts.a -o libparts.a");
    assert_has(&error, "is the same as output file");
}

#[test]
fn a_depfile_names_the_archives_that_were_read() {
    let listed = sandbox().sh(&format!(
        "pimcc main.o libparts.a -Wl,--dependency-file=deps; {IS_LLDS}; make -qf deps a.out; cat deps"
    ));
    assert!(
        listed.contains(" libparts.a \\\n") && !listed.contains("pimcc-"),
        "{listed}"
    );
}
