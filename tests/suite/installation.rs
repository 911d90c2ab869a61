//! The compiler under its other names, and the files that come with it.

use crate::support::Sandbox;

#[test]
fn bash_accepts_the_completion_script() {
    let listed = Sandbox::new().sh("source <(pimtool completions bash); complete -p pimtool");
    assert!(listed.contains("_pimtool"), "{listed}");
}

#[test]
fn every_name_builds_marked_code_in_its_own_language() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int main(void) { return sizeof 'a' == 1; }");
    let statuses = sandbox.sh("ln -s $(command -v pimcxx) c++
        for name in pimclang pimcxx pimclang++ ./c++; do
          $name -w a.c -o a; pimtool blocks a main > /dev/null; ./a && printf C || printf +
        done");
    assert_eq!(statuses, "C+++");
}

#[test]
fn a_launcher_without_its_compiler_says_so() {
    let error = Sandbox::new().fails("cp $(command -v pimcxx) .; ./pimcxx --version");
    assert!(
        error.contains("cannot run") && error.contains("work/pimcc"),
        "{error}"
    );
}

#[test]
fn man_pages_hold_the_options() {
    let pages = Sandbox::new().sh("pimtool manuals man; cat man/pimcc.1 man/pimtool-solve.1");
    assert!(pages.contains(r"pim\-granularity") && pages.contains(r"switch\-cost"));
}
