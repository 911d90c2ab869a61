//! The calls in marked code. The block map lists the direct ones. The machine code adds how many
//! there are, those through pointers, and those that the back end made, such as of `memcpy`.

use iced_x86::{FlowControl, Mnemonic};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::code::Code;
use crate::binary::file::{Binary, Position};
use crate::binary::function::BinaryFunction;
use crate::binary::instruction::{MachineInstruction, Role};

/// The calls with which the optimiser replaces a loop that copies, fills or compares.
const BULK_FUNCTIONS: [&str; 7] = [
    "memcpy", "memmove", "memset", "memcmp", "bcmp", "strlen", "wcslen",
];

/// libstdc++ runs a `std::thread` in a virtual function of this class. These are the mangled names
/// of the two, and the class's template arguments come between them.
const THREAD_CLASS: &str = "St6thread11_State_impl";
const THREAD_BODY: &str = "6_M_runEv";

/// Whether `symbol` is that function.
pub fn is_std_thread_body(symbol: &str) -> bool {
    let class = symbol.strip_prefix("_ZN");
    class.is_some_and(|it| it.starts_with(THREAD_CLASS)) && symbol.ends_with(THREAD_BODY)
}

/// How control reaches a callee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// By name.
    Direct,
    /// By a jump, after the caller's regions have ended.
    Tail,
    /// Through a pointer. Only a simulation's switches tell the callee for certain.
    Indirect,
    /// From unmarked code that was given its address, as an OpenMP body or a thread is.
    Callback,
}

/// The calls of one marked function from one region.
#[derive(Clone, Copy)]
pub struct CallSite {
    /// The calling region.
    pub from: Position,
    /// The callee's index.
    pub to: usize,
    /// How often it was called from there.
    pub count: f64,
    /// How it was called.
    pub kind: CallKind,
    /// Whether the callee was guessed from the counts.
    pub is_guessed: bool,
    pub(super) instruction: Option<MachineInstruction>,
}

/// The calls of one function that is not marked, from one region.
#[derive(Clone)]
pub struct UnmarkedCall {
    /// The calling region.
    pub from: Position,
    /// The callee's mangled name.
    pub symbol: String,
    /// How often it is called each time that the region runs.
    pub per_start: f64,
}

impl UnmarkedCall {
    /// Whether the callee stands for a loop over memory.
    pub fn is_bulk(&self) -> bool {
        BULK_FUNCTIONS.contains(&self.symbol.as_str())
    }

    /// Whether the callee only runs when something has gone wrong.
    pub fn is_for_failure(&self) -> bool {
        let parts = [
            "_Unwind_Resume",
            "terminate",
            "__throw_",
            "__assert",
            "__stack_chk_fail",
        ];
        self.symbol == "abort"
            || (self.symbol.starts_with('_') && parts.iter().any(|it| self.symbol.contains(it)))
    }
}

/// All calls of a binary, in the order of their callers. The counts are for one run of a region.
#[derive(Default)]
pub(super) struct Sites {
    pub marked: Vec<CallSite>,
    pub unmarked: Vec<UnmarkedCall>,
    /// Calls through pointers. Their `to` means nothing yet.
    pub indirect: Vec<CallSite>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Callee<'a> {
    Marked(usize),
    Unmarked(&'a str),
}

struct Finder<'a> {
    binary: &'a Binary<'a>,
    by_symbol: FxHashMap<&'a str, Vec<usize>>,
}

impl Sites {
    pub fn find(binary: &Binary) -> Self {
        let mut finder = Finder {
            binary,
            by_symbol: FxHashMap::default(),
        };
        for (index, function) in binary.functions().iter().enumerate() {
            (finder.by_symbol.entry(function.symbol()).or_default()).push(index);
        }
        let mut all = Self::default();
        for own in binary.map_code(|_| true, |index, code| finder.sites(index, code)) {
            all.marked.extend(own.marked);
            all.unmarked.extend(own.unmarked);
            all.indirect.extend(own.indirect);
        }
        all
    }
}

impl<'a> Finder<'a> {
    fn sites(&self, index: usize, code: &Code) -> Sites {
        let function = &self.binary.functions()[index];
        let mut sites = Sites::default();
        let site = |region, to, kind, count, instruction| CallSite {
            from: Position {
                function: index,
                region,
            },
            to,
            count,
            kind,
            is_guessed: false,
            instruction,
        };
        // For each region and callee, the first instruction that calls it and how many do.
        let mut seen: FxHashMap<_, (MachineInstruction, f64)> = FxHashMap::default();
        let mut direct = Vec::new();
        // The functions whose addresses were taken since the last call.
        let mut passed = Vec::new();
        for instruction in (code.instructions.iter()).filter(|it| it.role == Role::Program) {
            let (Some(region), decoded) = (instruction.region, &instruction.decoded) else {
                continue;
            };
            let share = 1.0 / f64::from(code.copies(region));
            let control = decoded.flow_control();
            if matches!(decoded.mnemonic(), Mnemonic::Lea | Mnemonic::Mov) {
                let callee = self.address_in(function, instruction);
                if let Some(Callee::Marked(to)) =
                    callee.or_else(|| self.thread_in(function, instruction))
                {
                    passed.push(site(
                        region,
                        to,
                        CallKind::Callback,
                        1.0,
                        Some(*instruction),
                    ));
                }
                continue;
            }
            // A jump within the function, or through the table of a `switch`.
            let is_local = instruction.jumps_to.is_some()
                || (control == FlowControl::IndirectBranch
                    && !decoded.is_ip_rel_memory_operand()
                    && function.successors(region).count() > 1);
            if is_local || matches!(control, FlowControl::Next | FlowControl::Return) {
                continue;
            }
            let callee = self.named_in(function, instruction);
            if let Some(callee) = callee {
                direct.push((region, callee));
                seen.entry((region, callee))
                    .or_insert((*instruction, 0.0))
                    .1 += share;
            } else if matches!(
                control,
                FlowControl::IndirectCall | FlowControl::IndirectBranch
            ) {
                let kind = CallKind::Indirect;
                (sites.indirect).push(site(region, 0, kind, share, Some(*instruction)));
            }
            let is_library = matches!(callee, Some(Callee::Unmarked(_)));
            let kept = passed.drain(..);
            (sites.marked).extend(kept.filter(|it| is_library || self.is_for_library(it.to)));
        }
        (sites.marked).extend(passed.into_iter().filter(|it| self.is_for_library(it.to)));

        // The back end merges equal calls of several regions, so the block map is trusted first.
        let mut listed = Vec::from_iter((0..function.regions().len()).flat_map(|region| {
            (function.callees(region)).map(move |it| (region, self.by_name(function, it)))
        }));
        let known = FxHashSet::from_iter(listed.iter().map(|it| it.1));
        let mut added = FxHashSet::default();
        listed.extend(
            direct
                .into_iter()
                .filter(|it| !known.contains(&it.1) && added.insert(*it)),
        );
        for (region, callee) in listed {
            let found = seen.get(&(region, callee));
            let (instruction, count) =
                (found.map(|it| it.0), found.map_or(1.0, |it| it.1.max(1.0)));
            match callee {
                Callee::Marked(to) => {
                    let jumps =
                        instruction.is_some_and(|it| it.decoded.mnemonic() != Mnemonic::Call);
                    let kind = if jumps {
                        CallKind::Tail
                    } else {
                        CallKind::Direct
                    };
                    sites
                        .marked
                        .push(site(region, to, kind, count, instruction));
                }
                Callee::Unmarked(symbol) => sites.unmarked.push(UnmarkedCall {
                    from: Position {
                        function: index,
                        region,
                    },
                    symbol: symbol.into(),
                    per_start: count,
                }),
            }
        }
        sites
    }

    /// The function whose address `instruction` loads.
    fn address_in(&self, caller: &BinaryFunction, it: &MachineInstruction) -> Option<Callee<'a>> {
        let constant = it.decoded.try_immediate(1).ok();
        let fixed = constant.and_then(|address| self.binary.function_at(it.image, address));
        match fixed.filter(|_| self.binary.images[it.image].has_fixed_addresses()) {
            Some(index) => Some(Callee::Marked(index)),
            None if it.decoded.is_ip_rel_memory_operand() => self.named_in(caller, it),
            None => None,
        }
    }

    /// The body of the `std::thread` whose table of virtual functions `instruction` loads.
    fn thread_in(&self, caller: &BinaryFunction, it: &MachineInstruction) -> Option<Callee<'a>> {
        let symbols = &self.binary.symbols[it.image];
        let by_constant = || symbols.at(it.decoded.try_immediate(1).ok()?);
        let target = symbols.target(&it.decoded).or_else(by_constant)?;
        let class = target
            .name
            .mangled
            .strip_prefix(b"_ZTVN")?
            .strip_suffix(b"E")?;
        let class = str::from_utf8(class)
            .ok()
            .filter(|it| it.starts_with(THREAD_CLASS))?;
        let body = format!("_ZN{class}{THREAD_BODY}");
        Some(self.by_name(caller, self.by_symbol.get_key_value(&*body)?.0))
    }

    /// The function that `instruction` names.
    fn named_in(&self, caller: &BinaryFunction, it: &MachineInstruction) -> Option<Callee<'a>> {
        let target = self.binary.symbols[it.image].target(&it.decoded)?;
        let defined = (target.name.definition).and_then(|at| self.binary.function_at(it.image, at));
        match defined {
            _ if target.offset != 0 => None,
            Some(index) => Some(Callee::Marked(index)),
            // A variable that holds a pointer has a name too.
            None if it.decoded.is_ip_rel_memory_operand() && !target.name.is_slot() => None,
            None => Some(self.by_name(caller, str::from_utf8(&target.name.mangled).ok()?)),
        }
    }

    fn by_name(&self, caller: &BinaryFunction, symbol: &'a str) -> Callee<'a> {
        let Some(namesakes) = self.by_symbol.get(symbol) else {
            return Callee::Unmarked(symbol);
        };
        // A static function hides the others of its name.
        let functions = self.binary.functions();
        let own = (namesakes.iter()).find(|&&it| functions[it].shares_object_with(caller));
        Callee::Marked(*own.unwrap_or(&namesakes[0]))
    }

    /// Whether only a library calls `function`: it is an OpenMP body, or that of a `std::thread`.
    fn is_for_library(&self, function: usize) -> bool {
        let symbol = self.binary.functions()[function].symbol();
        symbol.contains(".omp") || symbol.ends_with(THREAD_BODY)
    }
}
