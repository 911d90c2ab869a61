//! Stands in for `clang++`. Cargo cannot install a program named `pimcc++`.

mod launcher;

fn main() -> std::process::ExitCode {
    launcher::main()
}
