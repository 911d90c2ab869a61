//! What a running pass is given: cached analyses, its options, and a place to print.

use std::any::TypeId;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::Write;
use std::rc::Rc;
use std::str::FromStr;

use anyhow::Result;

use super::changed::Changed;
use super::options::PassOptions;
use super::panics::without_panic;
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

/// Lets a cache hold a result of any type. `Any` would not do, since results borrow the module.
trait Erased {}
impl<T> Erased for T {}

type Key<'m> = (TypeId, Option<Function<'m>>);
type Cache<'m> = RefCell<HashMap<Key<'m>, Rc<dyn Erased + 'm>>>;

/// What a running pass can ask for: analyses, its options, the user's selection, and its report.
///
/// Results are snapshots: they are dropped when the pass returns a change, or at
/// [`invalidate`](Self::invalidate). `writeln!(cx, ...)` adds to the report.
pub struct Context<'m> {
    module: &'m Module,
    control_flow: Cache<'m>,
    others: Cache<'m>,
    report: RefCell<Vec<u8>>,
    changed: Cell<Changed>,
    pub(super) options: RefCell<PassOptions>,
    /// Whether the module has the notes of `survey.rs`, which tell what the user selected.
    pub(super) has_notes: OnceCell<bool>,
    /// For each hook that a pass has named, the functions that it may reach, which must not get
    /// calls of it.
    pub(super) hook_code: RefCell<HashMap<String, HashSet<Function<'m>>>>,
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
            options: RefCell::default(),
            has_notes: OnceCell::new(),
            hook_code: RefCell::default(),
        }
    }

    /// The module that the pass runs on.
    pub fn module(&self) -> &'m Module {
        self.module
    }

    /// The value of an option that the pass has [declared](super::Pass::option).
    pub fn option<T: FromStr<Err: fmt::Display>>(&self, name: &str) -> Result<T> {
        self.options.borrow().get(name)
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

    /// Drops all results, for a pass that needs fresh ones after its own edits.
    pub fn invalidate(&self) {
        self.control_flow.take();
        self.others.take();
    }

    /// Adds to the report, which is printed in one piece after the pass. `write!` calls this.
    pub fn write_fmt(&self, text: fmt::Arguments<'_>) {
        // A `Display` may itself add to the report, so the text is made before that is borrowed.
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

/// The cached result for `key`, computed if absent. One key must always come with the same `T`.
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
