//! Inspects marked programs, their profiles and their IR.

fn main() -> std::process::ExitCode {
    pimcc::pimtool()
}
