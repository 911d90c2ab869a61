//! Parallel work, within the limit of the build's jobserver.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread;

use anyhow::Result;
use jobserver::{Acquired, Client};

/// The threads that this process may use.
pub struct Workers {
    jobserver: Option<Client>,
}

impl Workers {
    /// Connects to the jobserver of make, ninja or cargo, if there is one. Call this before
    /// opening any pipe, which could be mistaken for one that make has closed.
    #[allow(unsafe_code)]
    pub fn inherit() -> Self {
        // SAFETY: descriptors are used only if they are pipes, and this process has made none.
        let found = unsafe { Client::from_env_ext(true) };
        Self {
            jobserver: found.client.ok(),
        }
    }

    /// How many threads a tool may start now, and the tokens to hold while it runs.
    pub fn reserve(&self, limit: Option<NonZero<usize>>) -> (usize, Vec<Acquired>) {
        let wanted = thread_count(limit);
        let Some(client) = &self.jobserver else {
            return (wanted, Vec::new());
        };
        let tokens: Vec<_> = (1..wanted)
            .map_while(|_| client.try_acquire().ok()?)
            .collect();
        (tokens.len() + 1, tokens)
    }

    /// Runs `work` on the items, which start in order. At most `limit` run at once, or else as many
    /// as there are cores. After a failure no more start.
    pub fn for_each<T: Sync>(
        &self,
        items: &[T],
        limit: Option<NonZero<usize>>,
        work: impl Fn(&T) -> Result<()> + Sync,
    ) -> Result<()> {
        let others = thread_count(limit).min(items.len()).saturating_sub(1);
        let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
        let drain = || {
            while failure.get().is_none()
                && let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed))
            {
                _ = work(item).map_err(|error| failure.set(error));
            }
        };

        let (sender, tokens) = mpsc::channel();
        let tokens = Mutex::new(tokens);
        // If no thread can start, as at a limit on processes, this one does all the work.
        let asking = (self.jobserver.clone().filter(|_| others > 0)).and_then(|client| {
            client
                .into_helper_thread(move |token| _ = sender.send(token))
                .ok()
        });
        thread::scope(|scope| {
            for _ in 0..others {
                asking.iter().for_each(|helper| helper.request_token());
                // As much stack as the main thread usually has: LLVM and passes recurse.
                let thread = thread::Builder::new().stack_size(8 << 20);
                _ = thread.spawn_scoped(scope, || {
                    let wait = || tokens.lock().ok()?.recv().ok()?.ok();
                    let token = self.jobserver.as_ref().map(|_| wait());
                    if !matches!(token, Some(None)) {
                        drain();
                    }
                });
            }
            // This thread holds the token that the process was started with.
            drain();
            drop(asking);
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// `limit` if there is one, or else the number of cores.
pub fn thread_count(limit: Option<NonZero<usize>>) -> usize {
    (limit.or(thread::available_parallelism().ok())).map_or(1, NonZero::get)
}

/// Whether some core would have nothing to do if this thread slept.
pub fn has_idle_core() -> bool {
    // The fourth word is the runnable threads, a slash, and all threads.
    let loads = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let runnable = loads
        .split([' ', '/'])
        .nth(3)
        .and_then(|it| it.parse().ok());
    runnable.is_some_and(|runnable: usize| runnable <= thread_count(None))
}

/// Runs `work` on another thread while this one does `meanwhile`, and returns both results. If no
/// thread can start, `work` comes afterwards.
pub fn alongside<T: Send, U>(work: impl Fn() -> T + Sync, meanwhile: impl FnOnce() -> U) -> (T, U) {
    thread::scope(|scope| {
        let working = thread::Builder::new().spawn_scoped(scope, &work);
        let own = meanwhile();
        match working {
            Ok(thread) => (thread.join().unwrap_or_else(|it| resume_unwind(it)), own),
            Err(_) => (work(), own),
        }
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn as_many_run_as_there_are_tokens_and_all_tokens_come_back() {
        let client = Client::new(2).unwrap();
        let workers = Workers {
            jobserver: Some(client.clone()),
        };
        let (three, threads) = (Barrier::new(3), Mutex::new(Vec::new()));
        let work = |(): &()| {
            three.wait();
            let mut threads = threads.lock().unwrap();
            if !threads.contains(&thread::current().id()) {
                threads.push(thread::current().id());
            }
            Ok(())
        };
        workers.for_each(&[(); 30], NonZero::new(8), work).unwrap();
        assert_eq!(threads.into_inner().unwrap().len(), 3);
        assert_eq!(client.available().unwrap(), 2);
    }
}
