//! Stands in for `clang`, or for `clang++` or `flang` when it is called by one of its other names.

fn main() -> std::process::ExitCode {
    pimcc::driver::Compiler::new().main()
}
