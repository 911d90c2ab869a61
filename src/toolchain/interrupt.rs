//! Stops children and removes temporary files when a signal ends the process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io, thread};

use duct::unix::HandleExt;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, signal_name};

use super::diagnostics::report;

const ENDING_SIGNALS: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

enum Leftover {
    Child(Arc<duct::Handle>),
    Path(PathBuf),
}

static LEFTOVERS: Mutex<BTreeMap<u64, Leftover>> = Mutex::new(BTreeMap::new());

/// While this lives, an interruption stops its child or removes its path.
#[must_use]
pub struct Guard(u64);

impl Guard {
    /// Guards a file or a folder.
    pub fn path(path: &Path) -> Self {
        Self::new(Leftover::Path(path.to_owned()))
    }

    pub(super) fn child(child: Arc<duct::Handle>) -> Self {
        Self::new(Leftover::Child(child))
    }

    fn new(leftover: Leftover) -> Self {
        let mut leftovers = lock();
        let key = leftovers.last_key_value().map_or(0, |(key, _)| key + 1);
        leftovers.insert(key, leftover);
        Self(key)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        lock().remove(&self.0);
    }
}

fn lock() -> MutexGuard<'static, BTreeMap<u64, Leftover>> {
    LEFTOVERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts to watch for the signals that end a build. Those that `nohup` or the shell turned off
/// stay off.
pub fn watch() -> io::Result<()> {
    let mut signals = Signals::new(ENDING_SIGNALS.into_iter().filter(|&s| !is_ignored(s)))?;
    thread::Builder::new().spawn(move || signals.forever().next().map(end))?;
    Ok(())
}

/// Restores SIGCHLD's default action. If the parent ignored it, so does this process, and the
/// kernel then discards each child's exit status.
#[allow(unsafe_code)]
pub(super) fn keep_statuses() {
    if is_ignored(SIGCHLD) {
        // SAFETY: the default action runs no code of this process.
        unsafe { libc::signal(SIGCHLD, libc::SIG_DFL) };
    }
}

/// Ends this process if a child died of Ctrl-C. The signal reaches the children too, and one may be
/// seen to die before the watching thread wakes.
pub(super) fn follow_child(signal: i32) {
    if signal == SIGINT && !is_ignored(signal) {
        end(signal);
    }
}

fn end(signal: i32) -> ! {
    // Holding the lock to the end stops other threads at their next guard.
    let leftovers = lock();
    for leftover in leftovers.values() {
        if let Leftover::Child(child) = leftover {
            // SIGTERM comes first, so that the child can remove its own temporary files.
            _ = child.send_signal(SIGTERM);
            _ = child.wait_timeout(Duration::from_secs(1));
            _ = child.kill();
        }
    }
    for leftover in leftovers.values() {
        if let Leftover::Path(path) = leftover {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        }
    }
    let name = signal_name(signal).unwrap_or("a signal");
    report(format!("pimcc: interrupted by {name}\n"));
    _ = emulate_default_handler(signal);
    std::process::exit(128 + signal)
}

#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
