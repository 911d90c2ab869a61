//! Each script runs once with clang and once with pimcc. What it prints, its status and the files
//! that it leaves must be the same.

use crate::support::Sandbox;

const PRELUDE: &str = r#"
exec 2>&1; set +e
marked() { for file; do
  [ $CC = clang ] || objdump -d "$file" | grep 'xchg *%bx,%bx' >/dev/null || echo "$file is unmarked"
done; }
must() { "$@" || echo "$CC failed: $*"; }
echo 'int puts(const char *); int main(void) { return puts("ran") < 0; }' > main.c
echo 'int twice(int x) { return x > 9 ? 9 : 2 * x; }' > part.c
"#;

#[track_caller]
fn assert_like_clang(script: &str) {
    let observe = |cc: &str| {
        let sandbox = Sandbox::new();
        let seen = sandbox.sh(&format!(
            "CC={cc} CXX={cc}++\n{PRELUDE}\n{script}\nfind . | sort"
        ));
        assert_eq!(sandbox.temporary_files(), 0, "{cc} left temporary files");
        seen.replace(sandbox.path("").to_str().unwrap().trim_end_matches('/'), "")
    };
    let (expected, seen) = (observe("clang"), observe("pimcc"));
    assert!(seen == expected, "--- clang\n{expected}--- pimcc\n{seen}");
}

macro_rules! cases {
    ($($name:ident: $script:literal)*) => {$(
        #[test]
        fn $name() {
            assert_like_clang($script);
        }
    )*};
}

cases! {
    probes: r#"
        for probe in --version -dumpmachine -print-file-name=libc.so -print-target-triple -v -bogus; do
          $CC $probe; echo $?
        done
        $CC; $CXX absent.cc; echo $?"#

    stop_phases: r#"
        $CC -E -P -c part.c; $CC -MM part.c; $CC -fsyntax-only part.c; $CC -### -c part.c 2>/dev/null
        must $CC -S part.c; must $CC -c part.s -o from_assembly.o; must $CC -c part.c main.c
        cp part.c unnamed.c; must $CC -c unnamed.c -o ''; must $CC -cc1 -S unnamed.c; marked unnamed.o
        must $CC main.c -Xlinker -E -o exports; marked from_assembly.o part.o main.o exports"#

    verbose_output: r#"
        must $CC -v -c part.c; must $CC -v part.o -shared -o 'lib part.so'"#

    diagnostics: r#"
        echo 'int f(void) { int unused; return missing; }' > bad.c
        echo 'int g(void) { int unused; return 0; }' > warns.c
        touch bad.o; $CC -Wall -c bad.c warns.c; echo $?
        $CC -Wall -fcolor-diagnostics bad.c main.c; echo $?
        $CC -c main.c -lm; $CC -c main.c -o absent/main.o; echo $?
        TERM=xterm script -qec "$CC -Wall -c warns.c" /dev/null"#

    back_end_diagnostics: r#"
        echo 'void f(void) { int unused; __asm__("nonsense"); }' > asm.c
        $CC -Wall -c asm.c; echo $?
        echo 'void use(char *); void f(void) { char b[999]; use(b); }' > frame.c
        $CC -Wframe-larger-than=99 -c frame.c; marked frame.o
        echo 'void z(int *p, int n) { for (int i = 0; i < n; i++) p[i] += i; }' > loop.c
        $CC -O2 -Rpass=loop-vectorize -Rpass-analysis=asm-printer -c loop.c; marked loop.o"#

    link_failures: r#"
        $CC -c main.c part.c; touch old; $CC part.o -o old; echo $?
        echo 'int twice(int); int main(void) { return twice(0); }' > user.c
        $CC -c user.c; ar rc libpart.a part.o
        $CC -L. -lpart user.o 2>&1 | tail -1; must $CC user.o -L. -lpart -o right_order
        TERM=xterm script -qec "$CC part.o" /dev/null | tail -1"#

    lenient_links: r#"
        echo 'V { global: twice; gone; local: *; };' > versions
        must $CC -shared -fPIC part.c -Wl,--version-script=versions -o a.so
        must $CC main.c -Wl,--reduce-memory-overheads -o gnu_only
        for linker in bfd gold lld; do must $CC -fuse-ld=$linker main.c -o $linker; ./$linker
          readelf -p .comment $linker | grep -c LLD; done
        echo 'int v; __attribute__((constructor)) void set(void) { v = 8; } int main(void) { return v; }' > c.c
        must $CC -fno-use-init-array c.c -o ctors; ./ctors; echo $?
        echo 'int main() { try { throw 9; } catch (int v) { return v; } }' > large.cc
        must $CXX -mcmodel=large large.cc -o large; ./large; echo $?
        must $CC -static main.c -o static; ./static; marked a.so gnu_only bfd gold lld static"#

    streams: r#"
        must $CC -xc -c - -o piped.o < part.c; must $CC -xc -c <(cat part.c) -o substituted.o
        echo 'void f(void) { __asm__("nonsense"); }' | $CC -xc -c - -o bad.o
        $CC -S part.c -o - | grep -c '^twice:'; $CC -c part.c -o /dev/stdout | cat > out.o
        mkfifo fifo; cat fifo > through.o & must $CC -c part.c -o fifo; wait
        marked piped.o substituted.o out.o through.o"#

    inputs_that_can_be_read_once: r#"
        source='__attribute__((warning("no"))) void g(void); void f(void) { g(); }'
        $CC -Werror -xc -c <(echo "$source") -o error.o; echo $?
        mkfifo fifo.c; echo "$source" > fifo.c & $CC -c fifo.c; echo $?; wait
        $CC -include <(echo "$source") -c part.c; marked fifo.o part.o"#

    the_drivers_own_reports: r#"
        CC_PRINT_OPTIONS=1 $CC -c part.c; CC_PRINT_OPTIONS=1 CC_PRINT_OPTIONS_FILE=log $CC -c part.c main.c
        CC_PRINT_OPTIONS=1 CC_PRINT_OPTIONS_FILE=log $CC part.o main.o; cat log
        numberless() { sed -E 's/[0-9]+/N/g'; }
        $CC -fproc-stat-report -c part.c | numberless; $CC -fproc-stat-report=stats -c part.c
        CC_PRINT_PROC_STAT=1 CC_PRINT_PROC_STAT_FILE=stats $CC part.o main.o; numberless < stats
        CCC_OVERRIDE_OPTIONS='# +-Dtwice=thrice' $CC -c part.c; nm part.o | grep -c thrice; marked part.o"#

    odd_surroundings: r#"
        (trap '' CHLD; exec $CC -c part.c); echo $?
        for mask in 077 222 777; do
          (umask $mask; must $CC -MD -c main.c -o $mask.o); stat -c %a $mask.o $mask.d
        done
        marked part.o 222.o"#

    offloading_to_a_gpu: r#"
        printf 'int host(void) { int a = 0;\n#pragma omp target map(a)\na = 4; return a; }' > gpu.c
        must $CC -O1 -fopenmp --offload-arch=gfx906 -nogpulib -c gpu.c; marked gpu.o
        echo '__attribute__((global)) void kernel() {} int host() { return 1; }' > k.hip
        must $CXX --offload-arch=gfx906 -nogpulib -nogpuinc -cuid=fixed --offload-device-only -S k.hip -o k.s; cat k.s"#

    interrupt_handlers: r#"
        echo 'struct frame; int n; __attribute__((interrupt)) void f(struct frame *at) { n++; }' > irq.c
        for model in small kernel; do
          must $CC -O2 -mgeneral-regs-only -fno-pic -mcmodel=$model -c irq.c; marked irq.o
        done"#

    odd_arguments: r#"
        name=$'sp ace "q" \\ $x \xff\n.c'; echo 'const char *f(void) { return TEXT; }' > "$name"
        must $CC -c $'-DTEXT="\xfe a\\\\b"' -I '' "$name" -o ./-dash.o -w; marked ./-dash.o
        printf '%s\r\n' -c "'part.c'" @inner > outer; echo '-o out\ put.o' > inner
        must $CC @outer; marked 'out put.o'; echo @loop > loop; $CC @loop; echo $?
        seq -f '-DNAME_%.0f=1' 30000 > many; must $CC @many main.c -o long; marked long"#

    side_files: r#"
        mkdir o; must $CC -MD -MP -g -gsplit-dwarf -fstack-usage -c part.c -o o/a.o; cat o/a.d
        must $CC -O2 -ftime-trace -fsave-optimization-record --serialize-diagnostics o/d -c part.c -o o/b.o
        must $CC -MJ o/entry.json -frecord-command-line -c part.c -o o/c.o; cat o/entry.json
        readelf -p .GCC.command.line o/c.o; marked o/a.o o/b.o o/c.o"#

    depfiles: r#"
        mkdir o.x; must $CC -MMD -c part.c; must $CC -MD -c main.c -o 'o.x/m$ n.c.o'
        must $CC -MMD -c part.c -o o.x/plain; must $CC -Wp,-MMD,wp.d -c part.c -o o.x/wp.o
        must $CC -MMD -MT named -MF named.d -c part.c -o o.x/named.o; cat *.d o.x/*.d
        cp part.c included.c; echo 'int v;' > odd.txt; must $CC -c -include included.c -xc odd.txt"#

    saved_temporaries: r#"
        must $CC -O2 -save-temps main.c part.c -o program; ./program; marked program part.o"#

    precompiled_headers_and_modules: r#"
        echo 'inline int one() { return 1; }' > one.h; echo 'int main() { return one() - 1; }' > pch.cc
        must $CXX -xc++-header one.h -o one.pch; must $CXX -include-pch one.pch pch.cc -o pch
        echo 'export module two; export int two() { return 2; }' > two.cppm
        echo 'import two; int main() { return two(); }' > user.cc
        must $CXX -std=c++20 -c two.cppm -fmodule-output=two.pcm
        must $CXX -std=c++20 --precompile two.cppm -o full.pcm; must $CXX -c full.pcm
        must $CXX -std=c++20 -fmodule-file=two=two.pcm user.cc two.o -o user; ./user; echo $?
        marked pch two.o full.o user"#

    sanitizers_and_coverage: r#"
        echo 'int main(int n, char **v) { int *p = __builtin_malloc(4); return p[n]; }' > over.c
        must $CC -fsanitize=address,undefined over.c -o over; ./over 2>&1 | grep -c heap-buffer-overflow
        must $CC --coverage main.c -o gcov; ./gcov; llvm-cov gcov -n gcov-main.gcda
        must $CC -fprofile-instr-generate -fcoverage-mapping main.c -o mapped; ./mapped
        marked over gcov mapped"#

    ir_inputs: r#"
        must clang -O1 -S -emit-llvm part.c; must clang -c -emit-llvm main.c
        must $CC -O2 part.ll main.bc -o program; ./program; must $CC -c part.ll; marked program part.o"#

    assembly: r#"
        mkdir inc; printf bytes > inc/blob
        echo '__asm__(".data\n.incbin \"blob\"\n.text"); int f(void) { return 0; }' > blob.c
        must $CC -Iinc -c blob.c; strings blob.o | grep -o bytes
        echo '__asm__("mov eax, 1"); int main(void) { return 0; }' > intel.c
        must $CC -masm=intel intel.c -o intel; ./intel; must $CC -masm=intel -S main.c; must $CC main.s -o s
        echo 'int main() { try { throw 1; } catch (int) { return 0; } }' > throws.cc
        must $CXX -fno-integrated-as -g throws.cc -o gas; ./gas; marked blob.o intel gas s
        must $CXX -fno-integrated-as -masm=intel throws.cc -o both; ./both; echo $?
        must $CXX -fsjlj-exceptions -c throws.cc; marked both throws.o
        printf '#define N 3\nmov $N,%%eax\n' > pre.S; must $CC -c pre.S; echo bad > bad.s; $CC -c bad.s"#

    crashes: r#"
        echo '#pragma clang __debug crash' > crash.c; touch crash.o
        $CC -fno-crash-diagnostics -c crash.c 2>/dev/null; echo $?
        $CC -fno-crash-diagnostics -c crash.c part.c 2>/dev/null; echo $?"#

    freestanding: r#"
        echo 'void longjmp(void *, int); int main(void); void _start(void) { main(); longjmp(0, 0); }' > start.c
        echo 'int puts(const char *s) { return 0; } void longjmp(void *b, int v) { __asm__("syscall" :: "a"(60), "D"(7)); }' > lib.c
        must $CC -w -ffreestanding -nostdlib -static -fno-asynchronous-unwind-tables start.c lib.c main.c -o bare
        ./bare; echo $?; marked bare"#

    windows: r#"
        echo 'struct G { ~G(); }; void t(); int main() { try { G g; t(); } catch (int) { t(); } }' > w.cc
        for level in -O0 -O2; do must $CXX --target=x86_64-pc-windows-msvc $level -c w.cc; marked w.o; done"#

    exported_symbols: r#"
        echo '#include <csetjmp>
          void t(); std::jmp_buf b; int f() { try { t(); } catch (...) { std::longjmp(b, 1); } return 1; }' > l.cc
        must $CXX -O2 -fPIC -c l.cc; must g++ -shared l.o -o l.so; nm -D --defined-only l.so | cut -c18-
        must $CC -c main.c; must gcc main.o -o by_gcc; ./by_gcc; nm --defined-only main.o | grep -v pimcc | cut -c18-; marked l.so by_gcc"#
}
