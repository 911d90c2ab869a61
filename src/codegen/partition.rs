//! Gives each definition of a module to one part, and writes the parts.
//!
//! A definition keeps its name and linkage in its own part. Other parts declare a local one under
//! a prefixed name, because LLVM would take an outside `sqrt` for the library's. The first part has
//! the data and the file-scope assembly, so each thing has one address.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, ensure};

use super::join::PREFIX;
use super::{assembly, safety};
use crate::ir::{Elsewhere, Function, Global, Linkage, Module, Use, UseListOrder, Value};

/// About how many microseconds the back end takes for each thing. Only the module and the flags
/// decide on the parts, so the object is the same on every machine.
#[derive(Clone, Copy)]
pub struct BackEndCosts {
    function: usize,
    instruction: usize,
    assembly: usize,
}

impl BackEndCosts {
    pub const OPTIMISED: Self = Self {
        function: 250,
        instruction: 20,
        assembly: 35,
    };
    pub const UNOPTIMISED: Self = Self {
        function: 60,
        instruction: 2,
        assembly: 20,
    };
}

/// How many parts a module of at least each cost gets. Every part costs a start of the back end,
/// and repeats the module's declarations and debug types.
const PART_COUNTS: [(usize, usize); 3] = [(12_000_000, 8), (3_000_000, 4), (45_000, 2)];

/// The number of parts under `--pim-split=always`, if the module has enough functions.
const FORCED_PARTS: usize = 3;

/// A split pays only if it takes this much off the longest run of the back end.
const LEAST_GAIN: usize = 10_000;

/// How much later than the first part a second one starts, as its bitcode is written later.
const SECOND_PARTS_DELAY: usize = 4_000;

/// What must be emitted together: a COMDAT group, or one definition with its aliases.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Unit<'m> {
    Group(usize),
    Alone(Global<'m>),
}

impl<'m> Unit<'m> {
    fn of(global: Global<'m>) -> Self {
        // The verifier refuses a circle of aliases.
        let target = global.aliasee().and_then(|it| globals_in(it).pop());
        match (target, global.comdat_group()) {
            (Some(target), _) => Self::of(target),
            (None, Some(group)) => Self::Group(group),
            (None, None) => Self::Alone(global),
        }
    }
}

pub struct Partition<'m> {
    module: &'m Module,
    /// Each definition, and the part that holds it.
    homes: Vec<(Global<'m>, usize)>,
    /// The labels of pimcc's file-scope assembly that functions use, with the functions' parts.
    labels: BTreeSet<(&'m [u8], usize)>,
    pub count: usize,
}

impl<'m> Partition<'m> {
    /// Divides `module`, or fails with the reason to leave it whole.
    pub fn new(module: &'m Module, costs: BackEndCosts, is_forced: bool) -> Result<Self> {
        let mut statements = Vec::new();
        let functions: Vec<_> = (safety::definitions(module).filter_map(|it| it.as_function()))
            .map(|function| (function, cost(function, costs, &mut statements)))
            .collect();
        let total: usize = functions.iter().map(|(_, cost)| cost).sum();
        let wanted = (PART_COUNTS.iter().find(|(least, _)| total >= *least))
            .map_or(1, |&(_, count)| count)
            .max(if is_forced { FORCED_PARTS } else { 1 });
        ensure!(wanted > 1, "it is small");

        let (parts, loads) = deal(&functions, &pinned(module), wanted);
        let longest = loads.iter().max().unwrap_or(&total);
        ensure!(
            loads.len() > 1 && (is_forced || total - longest >= LEAST_GAIN),
            "it does not divide evenly"
        );
        let home = |global| parts.get(&Unit::of(global)).copied().unwrap_or(0);
        let mut labels = BTreeSet::new();
        for (function, text) in statements {
            ensure!(
                assembly::is_self_contained(text),
                "the assembly in {} may define names",
                function.display_name()
            );
            labels.extend(assembly::own_labels(text).map(|label| (label, home(*function))));
        }
        // Under `-fcf-protection` a local function can be called through a pointer only if its own
        // part sees that its address is taken.
        let taken: Vec<_> = functions
            .iter()
            .map(|&(it, _)| *it)
            .filter(|&it| is_local_and_taken(it))
            .collect();
        module.add_phantom(&taken);
        let homes = safety::definitions(module).map(|global| {
            global.ensure_name();
            (global, home(global))
        });
        Ok(Self {
            module,
            homes: homes.collect(),
            labels,
            count: loads.len(),
        })
    }

    /// The bitcode of one part.
    pub fn bitcode(&self, part: usize, order: UseListOrder) -> Vec<u8> {
        let prefixed = |name: &[u8]| [PREFIX, name].concat();
        let mut asm = if part == 0 {
            self.module.asm()
        } else {
            Vec::new()
        };
        // A name that starts with `.L` is in no symbol table, so it needs a second name that is.
        let mut equate = |new: &[u8], old: &[u8]| {
            asm.extend([b"\n.set \"", new, b"\",\"", old, b"\""].concat());
        };
        let mut elsewhere = Vec::new();
        for &(global, home) in &self.homes {
            let local_name = match global.linkage() {
                Linkage::Private => Some([b".L", &global.name()[..]].concat()),
                // The verifier knows a list of constructors by its name.
                Linkage::Internal | Linkage::Appending if home != part => Some(global.name()),
                _ => None,
            };
            if home != part {
                let name = local_name.as_deref().map(prefixed);
                elsewhere.push(Elsewhere { global, name });
            } else if let Some(name) = local_name {
                equate(&prefixed(&name), &name);
            }
        }
        let mut exported = HashSet::new();
        for &(label, user) in self.labels.iter().filter(|&&(_, user)| user != 0) {
            if user == part {
                equate(label, &prefixed(label));
            } else if part == 0 && exported.insert(label) {
                equate(&prefixed(label), label);
            }
        }
        self.module.bitcode_of_part(&elsewhere, &asm, order)
    }
}

fn is_local_and_taken(function: Global<'_>) -> bool {
    let is_call = |found: Use<'_>| {
        let call = found.user.as_instruction().and_then(|it| it.as_call());
        call.is_some_and(|call| found.index + 1 == call.operand_count())
    };
    matches!(function.linkage(), Linkage::Internal | Linkage::Private)
        && !function.uses().all(is_call)
}

/// The cost of `function`. Its inline assembly is added to `statements`.
fn cost<'m>(
    function: Function<'m>,
    costs: BackEndCosts,
    statements: &mut Vec<(Function<'m>, &'m [u8])>,
) -> usize {
    let mut total = costs.function;
    for instruction in function.instructions() {
        total += match instruction.as_call().and_then(|call| call.inline_asm()) {
            Some(asm) => {
                statements.push((function, asm.text));
                costs.assembly
            }
            None => costs.instruction,
        };
    }
    total
}

/// Deals the units out in their order, so that the code keeps its order too. Returns the part of
/// each unit that is not in the first, and the cost of each part.
fn deal<'m>(
    functions: &[(Function<'m>, usize)],
    pinned: &HashSet<Unit<'m>>,
    wanted: usize,
) -> (HashMap<Unit<'m>, usize>, Vec<usize>) {
    let (mut units, mut costs, mut loads) = (Vec::new(), HashMap::new(), vec![0]);
    for &(function, cost) in functions {
        let unit = Unit::of(*function);
        if pinned.contains(&unit) {
            loads[0] += cost;
            continue;
        }
        *costs.entry(unit).or_insert_with(|| {
            units.push(unit);
            0
        }) += cost;
    }
    let mut left: usize = costs.values().sum();
    let mut parts = HashMap::new();
    for unit in units {
        let (cost, part) = (costs[&unit], loads.len() - 1);
        let delay = if wanted == 2 { SECOND_PARTS_DELAY } else { 0 };
        let share = (loads[part] + left + delay) / (wanted - part);
        if part + 1 < wanted && loads[part] > 0 && loads[part] + cost / 2 > share {
            loads.push(0);
        }
        let part = loads.len() - 1;
        loads[part] += cost;
        left -= cost;
        parts.insert(unit, part);
    }
    (parts, loads)
}

/// The units that must stay in the first part, with the data.
fn pinned(module: &Module) -> HashSet<Unit<'_>> {
    // A constructor's entry joins the COMDAT group of its third field.
    let mut globals: Vec<_> = (safety::CONSTRUCTOR_LISTS.iter())
        .filter_map(|list| module.global_variable(list)?.initializer())
        .flat_map(|list| list.operands())
        .filter_map(|entry| entry.operand(2))
        .flat_map(globals_in)
        .collect();
    // A program may walk through a section of its own, so that keeps its order and its flags.
    globals.extend(safety::definitions(module).filter(|global| {
        global
            .section()
            .is_some_and(|name| name != b".text.startup")
    }));
    // A block's address is a label, which only its own part knows.
    for function in module.definitions() {
        let taken = function.blocks().filter(|block| block.has_address_taken());
        let mut users: Vec<_> = taken.flat_map(|block| block.users()).collect();
        globals.extend((!users.is_empty()).then_some(*function));
        let mut seen = HashSet::new();
        while let Some(user) = users.pop() {
            match user.as_global().or(user.enclosing_function().map(|it| *it)) {
                Some(global) => globals.push(global),
                None => users.extend(user.users().filter(|&next| seen.insert(next))),
            }
        }
    }
    globals.into_iter().map(Unit::of).collect()
}

/// The globals that a constant names.
fn globals_in(constant: Value<'_>) -> Vec<Global<'_>> {
    match constant.as_global() {
        Some(global) => vec![global],
        None => constant.operands().flat_map(globals_in).collect(),
    }
}
