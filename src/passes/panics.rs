//! Turns a panic in a pass into an ordinary error.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use anyhow::{Result, anyhow};

thread_local! {
    /// Present while this thread runs a pass, and filled in if that panics.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Turns a panic into an error with its message and place. Rust's own report, with the backtrace,
/// is printed only if `RUST_BACKTRACE` asks for it.
pub(super) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let place = panic
                .location()
                .map(|place| format!(" ({place})"))
                .unwrap_or_default();
            let message = format!("{}{place}", panic.payload_as_str().unwrap_or("no message"));
            let caught =
                PANIC.try_with(|slot| slot.borrow_mut().as_mut().map(|slot| *slot = message));
            let wants_backtrace =
                std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0");
            if wants_backtrace || !matches!(caught, Ok(Some(()))) {
                usual(panic);
            }
        }));
    });
    let outer = PANIC.replace(Some(String::new()));
    let result = catch_unwind(AssertUnwindSafe(work));
    let message = PANIC.replace(outer).unwrap_or_default();
    result.unwrap_or_else(|_| Err(anyhow!("it panicked: {message}")))
}
