//! What commands say on stderr: messages, and on a terminal the progress of long work.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Prints one message, whose `kind` is error, warning or note.
pub fn say(kind: &str, message: impl Display) {
    // `eprintln!` would panic if stderr is a closed pipe, as in `pimtool ... 2>&1 | head`.
    _ = writeln!(io::stderr(), "pimtool: {kind}: {message}");
}

/// Prints each of `warnings`.
pub fn warn(warnings: impl IntoIterator<Item: Display>) {
    for warning in warnings {
        say("warning", warning);
    }
}

/// A bar for `steps` steps. It disappears when dropped.
pub fn bar(what: &'static str, steps: usize) -> ProgressBar {
    styled(
        ProgressBar::new(steps as u64),
        what,
        "{msg} {wide_bar} {pos}/{len}",
    )
}

/// A clock for work of unknown length. It disappears when dropped.
pub fn spinner(what: &'static str) -> ProgressBar {
    let spinner = styled(
        ProgressBar::new_spinner(),
        what,
        "{spinner} {msg} {elapsed}",
    );
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

fn styled(bar: ProgressBar, what: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are constant");
    (bar.with_style(style).with_message(what)).with_finish(ProgressFinish::AndClear)
}
