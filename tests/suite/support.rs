//! A scratch folder in which tests run shell commands, as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A script that hangs fails its own test, and lets the others go on.
const TIME_LIMIT: &str = "10m";

static LLVM_BIN: LazyLock<String> =
    LazyLock::new(|| duct::cmd!("llvm-config-22", "--bindir").read().unwrap());

pub struct Sandbox {
    root: TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        for folder in ["work", "tmp"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self { root }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Runs a bash script with pimcc's and LLVM's programs first on `PATH`, the checkout in `$ROOT`
    /// and tests/programs in `$PROGRAMS`.
    pub fn output(&self, script: &str) -> Output {
        let built = Path::new(env!("CARGO_BIN_EXE_pimtool")).parent().unwrap();
        let inherited = std::env::var("PATH").unwrap();
        let path = format!("{}:{}:{inherited}", built.display(), *LLVM_BIN);
        // Some tests crash a program, and then list the files that are left.
        let script = format!("ulimit -c 0; {script}");
        Command::new("timeout")
            .args([TIME_LIMIT, "bash", "-e", "-o", "pipefail", "-c", &script])
            .current_dir(self.path(""))
            .env("PATH", path)
            .env("ROOT", ROOT)
            .env("PROGRAMS", format!("{ROOT}/tests/programs"))
            .env("TMPDIR", self.root.path().join("tmp"))
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .output()
            .unwrap()
    }

    /// The stdout of a script that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.output(script);
        assert!(output.status.success(), "{}", describe(script, &output));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The stderr of a script that must fail, without a panic.
    #[track_caller]
    pub fn fails(&self, script: &str) -> String {
        let output = self.output(script);
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(
            !output.status.success() && !stderr.contains("panicked at"),
            "{}",
            describe(script, &output)
        );
        stderr
    }

    /// The rows of a pimtool table.
    #[track_caller]
    pub fn rows(&self, command: &str) -> Vec<serde_json::Value> {
        serde_json::from_str(&self.sh(&format!("pimtool {command} --format json"))).unwrap()
    }

    pub fn temporary_files(&self) -> usize {
        fs::read_dir(self.root.path().join("tmp")).unwrap().count()
    }
}

fn describe(script: &str, output: &Output) -> String {
    format!(
        "{script}\n{}\n--- stdout\n{}--- stderr\n{}",
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    )
}
