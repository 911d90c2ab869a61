//! Breaks a machine instruction into the loads, operations and stores that a core schedules.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};

/// The model's registers: the integer, vector and mask registers, and then those below.
pub const REGISTERS: usize = 64;
const FLAGS: u8 = 56;
const FLOAT_STACK: u8 = 57;
/// Carries a value between the parts of one instruction.
const TEMPORARY: u8 = 58;
/// Fills unused sources. Nothing writes it.
const NO_SOURCE: u8 = 62;
/// Fills unused targets. Nothing reads it.
const NO_TARGET: u8 = 63;

/// The part of a core that a micro-operation needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Arithmetic,
    /// Adds floating-point numbers, converts them, and multiplies integers.
    Adder,
    /// Multiplies floating-point numbers, and divides.
    Multiplier,
    Branch,
    Load,
    Store,
}

/// What a micro-operation does beside computing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    None,
    /// It accesses an address that the stream gives.
    Computed,
    /// It accesses a global or a place in the frame, for which this number stands.
    Fixed(u32),
    /// It is the conditional branch at this address, and whether it is taken.
    Branch(u32, bool),
    /// It is the branch at this address, which stands for the `select` with this place in a step.
    Choice(u32, u8),
}

#[derive(Clone, Copy, Debug)]
pub struct MicroOp {
    pub port: Port,
    /// In cycles. A load takes as long as its cache as well.
    pub latency: u8,
    pub sources: [u8; 4],
    pub targets: [u8; 3],
    pub detail: Detail,
    pub ends_instruction: bool,
    /// Whether later loads must wait for it, as for a locked instruction.
    pub is_barrier: bool,
}

pub struct Splitter {
    factory: InstructionInfoFactory,
    /// The function's address, which tells its frame from others.
    function: u64,
    has_frame_pointer: bool,
}

impl Splitter {
    pub fn new(function: u64, has_frame_pointer: bool) -> Self {
        Self {
            factory: InstructionInfoFactory::new(),
            function,
            has_frame_pointer,
        }
    }

    pub fn split(&mut self, instruction: &Instruction, is_taken: bool, out: &mut Vec<MicroOp>) {
        let info = self.factory.info(instruction);
        let reads = |access| !matches!(access, OpAccess::Write | OpAccess::NoMemAccess);
        let writes = |access| {
            !matches!(
                access,
                OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
            )
        };
        let mut sources = Vec::from_iter((instruction.rflags_read() != 0).then_some(FLAGS));
        let mut targets = Vec::from_iter((instruction.rflags_modified() != 0).then_some(FLAGS));
        for used in info.used_registers() {
            let register = number(used.register());
            // A core moves the stack pointer as it decodes.
            if used.register() != Register::RSP || !instruction.is_stack_instruction() {
                sources.extend(register.filter(|_| reads(used.access())));
                targets.extend(register.filter(|_| writes(used.access())));
            }
        }

        let memory = |wanted: &dyn Fn(OpAccess) -> bool| {
            let used = info.used_memory().iter().find(|it| wanted(it.access()))?;
            let is_frame = used.base() == Register::RSP
                || (used.base() == Register::RBP && self.has_frame_pointer);
            let detail = match (used.base(), used.index()) {
                _ if instruction.is_stack_instruction() => Detail::None,
                (Register::None | Register::RIP, Register::None) => {
                    Detail::Fixed(used.displacement() as u32)
                }
                (_, Register::None) if is_frame => {
                    Detail::Fixed((self.function << 10).wrapping_add(used.displacement()) as u32)
                }
                _ => Detail::Computed,
            };
            let address: Vec<u8> = [used.base(), used.index()]
                .into_iter()
                .filter_map(number)
                .collect();
            Some((detail, address))
        };
        let (load, store) = (memory(&reads), memory(&writes));
        let mnemonic = name(instruction.mnemonic());
        let only_moves = (load.is_some() != store.is_some())
            && ["mov", "push", "pop"]
                .iter()
                .any(|it| mnemonic.starts_with(it));
        let is_barrier = instruction.has_lock_prefix() || (mnemonic == "xchg" && load.is_some());
        let mut add = |port, latency, sources: &[u8], targets: &[u8], detail| {
            out.push(MicroOp {
                port,
                latency,
                sources: padded(sources, NO_SOURCE),
                targets: padded(targets, NO_TARGET),
                detail,
                ends_instruction: false,
                is_barrier,
            });
        };

        if let Some((detail, address)) = &load {
            let is_float = ["ss", "sd", "ps", "pd"]
                .iter()
                .any(|it| mnemonic.ends_with(it));
            let loaded = if only_moves {
                &targets[..]
            } else {
                &[TEMPORARY]
            };
            // A value takes two more cycles to reach the floating-point units.
            add(
                Port::Load,
                2 * u8::from(is_float && only_moves),
                address,
                loaded,
                *detail,
            );
            sources.insert(0, TEMPORARY);
        }
        if !only_moves {
            let (port, latency) = cost(&mnemonic, instruction.flow_control());
            let detail = match instruction.flow_control() {
                FlowControl::ConditionalBranch => Detail::Branch(instruction.ip32(), is_taken),
                _ => Detail::None,
            };
            targets.insert(0, TEMPORARY);
            add(
                port,
                latency,
                &sources,
                &targets[usize::from(store.is_none())..],
                detail,
            );
            sources.insert(0, TEMPORARY);
        }
        if let Some((detail, _)) = store {
            add(Port::Store, 1, &sources, &[], detail);
        }
        if let Some(last) = out.last_mut() {
            last.ends_instruction = true;
        }
    }
}

fn padded<const N: usize>(registers: &[u8], filler: u8) -> [u8; N] {
    std::array::from_fn(|index| registers.get(index).copied().unwrap_or(filler))
}

fn number(register: Register) -> Option<u8> {
    let first = match register {
        _ if register.is_gpr() => 0,
        _ if register.is_vector_register() => 16,
        _ if register.is_k() => 48,
        _ => return register.is_st().then_some(FLOAT_STACK),
    };
    Some(first + register.full_register().number() as u8)
}

/// The name that an instruction has without AVX's prefix.
fn name(mnemonic: Mnemonic) -> String {
    let name = format!("{mnemonic:?}").to_lowercase();
    name.strip_prefix('v').unwrap_or(&name).to_owned()
}

/// Nehalem's ports and latencies, as Sniper has them.
fn cost(name: &str, flow: FlowControl) -> (Port, u8) {
    let (operation, format) = name.split_at(name.len().saturating_sub(2));
    match (operation, format) {
        _ if flow != FlowControl::Next => (Port::Branch, 1),
        (
            "add" | "sub" | "addsub" | "min" | "max" | "comi" | "ucomi" | "rsqrt",
            "ss" | "sd" | "ps" | "pd",
        ) => (Port::Adder, 3),
        ("mul", "ss" | "ps") => (Port::Multiplier, 4),
        ("mul", "sd" | "pd") => (Port::Multiplier, 5),
        ("div", "ss" | "ps") => (Port::Multiplier, 11),
        ("div", "sd" | "pd") => (Port::Multiplier, 17),
        ("sqrt", "ss" | "ps") => (Port::Multiplier, 18),
        ("sqrt", "sd" | "pd") => (Port::Multiplier, 32),
        _ => match name {
            "mul" | "imul" | "mulx" => (Port::Adder, 3),
            "div" | "idiv" => (Port::Multiplier, 28),
            "cvtss2sd" | "cvtps2pd" => (Port::Arithmetic, 1),
            _ if name.starts_with("cvt") => (Port::Adder, 5),
            _ if ["fm", "fnm"].iter().any(|it| name.starts_with(it)) => (Port::Multiplier, 5),
            _ => (Port::Arithmetic, 1),
        },
    }
}
