//! Stands in for `clang` in builds that look for that word in the name of the compiler.

mod launcher;

fn main() -> std::process::ExitCode {
    launcher::main()
}
