//! Seeded random link lines, each linked by clang and by pimcc.

use std::fmt::Write;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::Sandbox;

const SYMBOLS: usize = 8;
const UNITS: usize = 12;
const MAINS: usize = 3;
const ARCHIVES: usize = 4;
const LIBRARIES: usize = 4;

#[rustfmt::skip]
const OPTIONS: [&str; 16] = [
    "-Wl,--as-needed", "-Wl,--as-needed", "-Wl,--no-as-needed", "-Wl,--gc-sections", "-rdynamic",
    "-no-pie", "-Wl,-z,now", "-Wl,-O1", "-s", "-lm", "-pthread", "-Wl,-u,s3", "-lstdc++",
    "-Wl,--wrap=s1", "-Wl,--disable-new-dtags", "-Wl,-z,defs",
];

/// Shows what a link says, what its program needs, and what that does.
const OBSERVE: &str = r#"observe() {
  rm -f a.out
  "$@" -L. -Wl,-rpath,"$PWD" >said 2>&1 && status=0 || status=$?
  echo "link: $status"
  if [ "$compares_messages" ]; then cat said; fi
  if [ $status = 0 ]; then
    readelf -dlW a.out | awk '/NEEDED|PATH/ { print $2, $5 } /GNU_STACK/ { print $7 }' | sort -sk1,1
    ./a.out 2>&1 || echo "run: $?"
  fi
}"#;

struct Dice(TestRng);

impl Dice {
    fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    /// Between one and `most` different numbers below `limit`, in any order.
    fn some(&mut self, most: usize, limit: usize) -> Vec<usize> {
        let mut all = Vec::from_iter(0..limit);
        (0..=self.below(most))
            .map(|_| all.swap_remove(self.below(all.len())))
            .collect()
    }

    /// A file whose constructor and functions say their names. A function calls only lower ones.
    fn source(&mut self, name: &str, defined: &[usize], is_weak: bool) -> String {
        let mut text = format!(
            "int puts(const char *);\n#define WEAK __attribute__((weak))\n\
             __attribute__((constructor)) static void start(void) {{ puts(\"{name} starts\"); }}\n"
        );
        for &symbol in defined {
            let mut calls = String::new();
            for callee in if symbol > 0 {
                self.some(symbol.min(2), symbol)
            } else {
                Vec::new()
            } {
                let is_optional = !defined.contains(&callee) && self.below(5) == 0;
                _ = writeln!(
                    text,
                    "{} void s{callee}(void);",
                    if is_optional { "WEAK" } else { "" }
                );
                _ = write!(calls, "if (s{callee}) s{callee}(); ");
            }
            let weak = if is_weak || self.below(2) == 0 {
                "WEAK"
            } else {
                ""
            };
            _ = writeln!(
                text,
                "{weak} void s{symbol}(void) {{ puts(\"s{symbol} of {name}\"); {calls}}}"
            );
        }
        text
    }

    /// Writes the sources, and gives the script that builds the inputs from them.
    fn inputs(&mut self, sandbox: &Sandbox, compile: &str) -> String {
        for unit in 0..UNITS {
            let defined = self.some(2, SYMBOLS);
            sandbox.write(
                &format!("u{unit}.c"),
                self.source(&format!("u{unit}"), &defined, false),
            );
        }
        for symbol in 0..SYMBOLS {
            sandbox.write(
                &format!("w{symbol}.c"),
                self.source(&format!("w{symbol}"), &[symbol], true),
            );
        }
        for main in 0..MAINS {
            let source = self.source("main", &[SYMBOLS], false);
            sandbox.write(
                &format!("m{main}.c"),
                source + &format!("int main(void) {{ s{SYMBOLS}(); }}"),
            );
        }
        let mut script = format!("{compile}\nllvm-ar rcs liball.a w*.o\n");
        for archive in 0..ARCHIVES {
            let members: String = self
                .some(6, UNITS)
                .iter()
                .map(|it| format!(" u{it}.o"))
                .collect();
            let flags = ["rcs", "rcs", "rcsT"][self.below(3)];
            _ = writeln!(script, "llvm-ar {flags} liba{archive}.a{members}");
        }
        for library in 0..LIBRARIES {
            let (name, defined) = (format!("d{library}"), self.some(4, SYMBOLS));
            sandbox.write(
                &format!("shared/{name}.c"),
                self.source(&name, &defined, false),
            );
            _ = write!(
                script,
                "clang -w -shared -fPIC shared/{name}.c -o lib{name}.so -L. -Wl,-rpath,$PWD"
            );
            if self.below(2) == 0 {
                _ = write!(script, " -Wl,-soname,lib{name}.so");
            }
            if library > 0 && self.below(2) == 0 {
                _ = write!(script, " -ld{}", self.below(library));
            }
            script.push('\n');
        }
        script
            + "clang -w -shared -fPIC w*.c -o libevery.so\necho 'GROUP(liba0.a -la1)' >libscript.so"
    }

    fn line(&mut self, options: &[&str]) -> String {
        let mut words = vec![format!("m{}.o", self.below(MAINS))];
        for _ in 0..=self.below(6) {
            let (archive, other) = (self.below(ARCHIVES), self.below(ARCHIVES));
            words.push(match self.below(16) {
                0..=2 => format!("liba{archive}.a"),
                3..=5 => format!("-la{archive}"),
                6 => format!("-Wl,--start-group liba{archive}.a liba{other}.a -Wl,--end-group"),
                7 => format!("-Wl,--whole-archive liba{archive}.a -Wl,--no-whole-archive"),
                8 => format!("u{}.o", self.below(UNITS)),
                9 => "-lscript".into(),
                10 | 11 => format!("-ld{}", self.below(LIBRARIES)),
                _ => options[self.below(options.len())].into(),
            });
        }
        words.push(["", "-lall", "-lall", "-lall", "-levery", "-levery"][self.below(6)].into());
        words.join(" ")
    }
}

/// `PIMCC_TEST_SEEDS=N` tries more seeds than the first.
fn seeds() -> std::ops::Range<u8> {
    0..std::env::var("PIMCC_TEST_SEEDS").map_or(1, |count| count.parse().unwrap())
}

#[test]
fn machine_code_links_as_under_clang() {
    const LINES: usize = 30;
    for seed in seeds() {
        let (sandbox, mut dice) = (Sandbox::new(), Dice::new(seed));
        sandbox.sh(&dice.inputs(&sandbox, "clang -w -fPIC -ffunction-sections -c *.c"));
        let mut by_lld = 0;
        for _ in 0..LINES {
            let line = dice.line(&OPTIONS);
            let observe = |compiler| {
                sandbox.sh(&format!(
                    "{OBSERVE}\ncompares_messages=1 observe {compiler} {line}"
                ))
            };
            assert_eq!(observe("clang"), observe("pimcc"), "seed {seed}: {line}");
            by_lld += usize::from(
                sandbox
                    .output("grep -q 'Linker: .*LLD' a.out")
                    .status
                    .success(),
            );
        }
        assert!(
            by_lld >= LINES / 6,
            "seed {seed}: only {by_lld} links used lld"
        );
    }
}

#[test]
fn bitcode_takes_the_members_that_it_takes_under_clang() {
    for seed in seeds() {
        let (plain, marked) = (Sandbox::new(), Sandbox::new());
        let mut dice = Dice::new(seed);
        let compile = |compiler| {
            format!(
                "clang -w -fPIC -c u[0-4].c w[0-3].c; {compiler} -w -fPIC -O1 -flto=thin -c u[5-9].c u1?.c w[4-7].c m?.c"
            )
        };
        plain.sh(&Dice::new(seed).inputs(&plain, &compile("clang")));
        marked.sh(&dice.inputs(&marked, &compile("pimcc --pim-roi=none")));
        for _ in 0..5 {
            let line = dice.line(&["-lm", "-Wl,--gc-sections"]);
            let observe = |sandbox: &Sandbox, compiler| {
                sandbox.sh(&format!(
                    "{OBSERVE}\nobserve {compiler} -flto=thin {line} | grep -v PATH"
                ))
            };
            assert_eq!(
                observe(&plain, "clang"),
                observe(&marked, "pimcc"),
                "seed {seed}: {line}"
            );
        }
    }
}
