//! What commands say on stderr: warnings, and signs of life during long work if it is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Shows doubts about the input.
pub fn warn(warnings: &[String]) {
    for warning in warnings {
        eprintln!("pimtool: warning: {warning}");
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
