//! `pimtool report`, used in a real browser.

mod browser;
mod contents;
mod navigation;

use crate::support::Sandbox;

/// A sandbox with a report on a counting run of `source`, which is built as `program`.
fn counted(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "pimcc++ -O2 -g -w --pim-marker=count {source} -o program
        ./program > /dev/null; pimtool report program pimcc.counts"
    ));
    sandbox
}
