//! Stands in for `clang`, and for `clang++` when called by a name that ends in `++`.

fn main() -> std::process::ExitCode {
    pimcc::driver::Compiler::new().main()
}
