//! What a running pass is given: cached analyses, and a place to print.

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Once;

use anyhow::{Result, anyhow};

use super::Changed;
use super::analysis::{CallGraph, Cfg, Dominators, Loops, PostDominators, Regions};
use crate::ir::{Function, Module};

/// An analysis of one function, which [`Context::analysis`] computes once and keeps.
///
/// The implementing type only names the analysis. If it has a lifetime, use `'static`.
pub trait FunctionAnalysis: 'static {
    /// The result, which may hold handles.
    type Output<'m>: 'm;

    /// Whether the result depends on blocks and edges alone, and so outlives
    /// [`Changed::Instructions`].
    const ONLY_CONTROL_FLOW: bool = false;

    /// Computes the result. It may ask `cx` for other analyses.
    fn compute<'m>(function: Function<'m>, cx: &Context<'m>) -> Self::Output<'m>;
}

/// An analysis of the whole module, which [`Context::module_analysis`] computes once and keeps.
pub trait ModuleAnalysis: 'static {
    /// The result, which may hold handles.
    type Output<'m>: 'm;

    /// Computes the result. It may ask `cx` for other analyses.
    fn compute<'m>(module: &'m Module, cx: &Context<'m>) -> Self::Output<'m>;
}

/// Like `Any`, but for types that borrow.
trait Erased {}
impl<T> Erased for T {}

type Key<'m> = (TypeId, Option<Function<'m>>);
type Cache<'m> = RefCell<HashMap<Key<'m>, Rc<dyn Erased + 'm>>>;

/// The analyses of one module, and the pass's report.
///
/// Results are snapshots: they are dropped when the pass returns a change, or at
/// [`invalidate`](Self::invalidate). `writeln!(cx, ...)` adds to the report.
pub struct Context<'m> {
    module: &'m Module,
    control_flow: Cache<'m>,
    others: Cache<'m>,
    report: RefCell<Vec<u8>>,
    changed: Cell<Changed>,
}

impl<'m> Context<'m> {
    /// A context with nothing cached, for use outside a pipeline.
    pub fn new(module: &'m Module) -> Self {
        Self {
            module,
            control_flow: Cache::default(),
            others: Cache::default(),
            report: RefCell::default(),
            changed: Cell::new(Changed::No),
        }
    }

    /// The module that the pass runs on.
    pub fn module(&self) -> &'m Module {
        self.module
    }

    /// The result of analysis `A` for `function`.
    pub fn analysis<A: FunctionAnalysis>(&self, function: Function<'m>) -> Rc<A::Output<'m>> {
        let cache = if A::ONLY_CONTROL_FLOW {
            &self.control_flow
        } else {
            &self.others
        };
        cached(cache, (TypeId::of::<A>(), Some(function)), || {
            A::compute(function, self)
        })
    }

    /// The result of analysis `A` for the module.
    pub fn module_analysis<A: ModuleAnalysis>(&self) -> Rc<A::Output<'m>> {
        cached(&self.others, (TypeId::of::<A>(), None), || {
            A::compute(self.module, self)
        })
    }

    /// The control-flow graph of `function`.
    pub fn cfg(&self, function: Function<'m>) -> Rc<Cfg<'m>> {
        self.analysis::<Cfg<'static>>(function)
    }

    /// The dominator tree of `function`.
    pub fn dominators(&self, function: Function<'m>) -> Rc<Dominators<'m>> {
        self.analysis::<Dominators<'static>>(function)
    }

    /// The post-dominator tree of `function`.
    pub fn post_dominators(&self, function: Function<'m>) -> Rc<Dominators<'m>> {
        self.analysis::<PostDominators>(function)
    }

    /// The loops of `function`.
    pub fn loops(&self, function: Function<'m>) -> Rc<Loops<'m>> {
        self.analysis::<Loops<'static>>(function)
    }

    /// The single-entry single-exit regions of `function`.
    pub fn regions(&self, function: Function<'m>) -> Rc<Regions<'m>> {
        self.analysis::<Regions<'static>>(function)
    }

    /// The module's call graph.
    pub fn call_graph(&self) -> Rc<CallGraph<'m>> {
        self.module_analysis::<CallGraph<'static>>()
    }

    /// Drops all results, for a pass that needs fresh ones after its own edits.
    pub fn invalidate(&self) {
        self.control_flow.take();
        self.others.take();
    }

    /// Adds to the report, which is printed in one piece after the pass. `write!` calls this.
    pub fn write_fmt(&self, text: fmt::Arguments<'_>) {
        // Formatting may itself report, so it comes before the borrow.
        self.write_bytes(fmt::format(text).as_bytes());
    }

    /// Adds bytes to the report.
    pub fn write_bytes(&self, bytes: &[u8]) {
        self.report.borrow_mut().extend_from_slice(bytes);
    }

    pub(super) fn flush_report(&self, out: &mut dyn Write) -> std::io::Result<()> {
        out.write_all(&self.report.take())
    }

    /// The largest change so far.
    pub(super) fn changed(&self) -> Changed {
        self.changed.get()
    }

    /// Runs one call of a pass, and drops the results that it made stale.
    pub(super) fn step(&self, work: impl FnOnce() -> Result<Changed>) -> Result<()> {
        let edits = self.module.edit_count();
        let changed = match without_panic(work)? {
            Changed::No => Changed::from(self.module.edit_count() != edits),
            admitted => admitted,
        };
        match changed {
            Changed::No => {}
            Changed::Instructions => drop(self.others.take()),
            Changed::Yes => self.invalidate(),
        }
        self.changed.set(self.changed.get().max(changed));
        Ok(())
    }
}

/// `key` must decide `T`.
#[allow(unsafe_code)]
fn cached<'m, T: 'm>(cache: &Cache<'m>, key: Key<'m>, compute: impl FnOnce() -> T) -> Rc<T> {
    if let Some(found) = cache.borrow().get(&key) {
        // SAFETY: the key names the analysis and its trait, which with the invariant `'m` fix `T`.
        return unsafe { Rc::from_raw(Rc::into_raw(Rc::clone(found)).cast::<T>()) };
    }
    let result = Rc::new(compute());
    cache.borrow_mut().insert(key, result.clone());
    result
}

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
