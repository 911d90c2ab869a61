//! Stands in for `flang`.

mod launcher;

fn main() -> std::process::ExitCode {
    launcher::main()
}
