//! Working on many functions at once.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::toolchain::workers::thread_count;

/// A thread that gets fewer items than this costs more than it saves.
const ITEMS_PER_THREAD: usize = 32;
const MAX_THREADS: usize = 8;

/// The results of `work` on each item, in order. Each thread has a state of its own from `start`.
pub fn map<T: Sync, S, R: Send>(
    items: &[T],
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let mut state = start();
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(turns.map_while(|at| Some((at, work(&mut state, items.get(at)?)))))
    };
    let cores = thread_count(None);
    let threads = cores.min(MAX_THREADS).min(items.len() / ITEMS_PER_THREAD);
    let mut done = thread::scope(|scope| {
        // Under a limit on processes, this thread does all the work.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, take_turns).ok();
        let helpers = Vec::from_iter((1..threads).filter_map(spawn));
        let mut done = take_turns();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|&(at, _)| at);
    done.into_iter().map(|(_, result)| result).collect()
}
