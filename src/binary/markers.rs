//! Telling pimcc's instructions from the program's. To *claim* an instruction is to give it the role
//! [`Role::Marker`].

use iced_x86::{Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::function::BinaryFunction;
use super::instruction::{MachineInstruction, Notes, Role};
use super::symbols::Symbols;
use crate::format::block_map::RegionRecord;
use crate::format::elf::Mark;
use crate::format::operations::sniper::{
    self, MARKER, OFFLOAD_START, REGION_START, ROI_END, ROI_START,
};

const REGION_END: u64 = REGION_START + 1;
const OFFLOAD_END: u64 = OFFLOAD_START + 1;
const RUNTIME_PREFIX: &[u8] = b"__pimcc";

/// Gives the marker instructions of one body their role.
pub(super) fn recognise(
    code: &mut [MachineInstruction],
    notes: &Notes,
    function: &BinaryFunction,
    symbols: &Symbols,
) {
    let is_counted = function.marker() == "count";
    for (index, &(at, mark)) in notes.iter().enumerate() {
        match mark {
            Mark::MarkerCode => {
                let end = notes.get(index + 1).map_or(code.len(), |&(end, _)| end);
                claim(&mut code[at..end]);
            }
            Mark::Open(Some(_)) if is_counted && at > 0 && is_increment(&code[at - 1]) => {
                // Without optimisation, the counters' address is loaded again for each increment.
                let base = code[at - 1].decoded.memory_base();
                let is_reloaded = at > 1 && is_load_from_frame(&code[at - 2], base);
                claim(&mut code[at - 1 - usize::from(is_reloaded)..at]);
            }
            Mark::Open(_) => {}
        }
    }
    let is_offloaded = ["decisions", "offload"]
        .iter()
        .any(|it| function.unit.setting(it).is_some());
    let regions = (0..function.regions().len()).filter(|_| is_offloaded);
    let offload_ids = FxHashSet::from_iter(regions.map(|it| function.region_id(it).offload_id()));
    let is_id = |(_, value)| value == function.id.0 || offload_ids.contains(&value);
    for at in 0..code.len() {
        let decoded = &code[at].decoded;
        match decoded.mnemonic() {
            Mnemonic::Xchg if is_magic(&code[at]) => {
                claim_sniper_marker(code, at, function);
            }
            Mnemonic::Call => {
                let target = symbols.target(decoded);
                let is_named = target.is_some_and(|it| it.name.mangled.starts_with(RUNTIME_PREFIX));
                claim_hook_call(code, at, function, is_named);
            }
            // The back end may move the load of an id away from its marker.
            Mnemonic::Mov if constant(&code[at]).is_some_and(is_id) => {
                code[at].role = Role::Marker;
            }
            _ => {}
        }
    }
}

/// If a block branches to itself, the back end may move the load of its number into ecx to the block
/// before it. This claims those loads. The instructions must have their regions.
pub(super) fn recognise_hoisted(code: &mut [MachineInstruction], function: &BinaryFunction) {
    let repeats = |region: &RegionRecord| region.successors.contains(&region.number);
    if function.marker() != "pimprof" || !function.regions().iter().any(repeats) {
        return;
    }
    let number_in_rcx = |instruction: &MachineInstruction| match constant(instruction)? {
        (Register::RCX, value) => Some(value),
        _ => None,
    };
    // For each region, whether its start marker loads rcx itself.
    let mut loads_rcx = vec![None; function.regions().len()];
    for (at, marker) in code.iter().enumerate() {
        if let Some(region) = marker.region
            && loads_rcx[region].is_none()
            && is_magic(marker)
            && code[..at].last().and_then(constant) == Some((Register::RAX, REGION_START))
        {
            let mut before = code[..at]
                .iter()
                .rev()
                .take(3)
                .take_while(|it| it.role == Role::Marker);
            loads_rcx[region] = Some(before.any(|it| number_in_rcx(it).is_some()));
        }
    }
    // The walk goes backwards, and this is the region of the last marker that it met. A load for the
    // next block comes after a region's end marker, so an earlier one is the program's.
    let mut ended = None;
    for instruction in code.iter_mut().rev() {
        let Some(from) = instruction.region else {
            continue;
        };
        if is_magic(instruction) {
            ended = Some(from);
        } else if let Some(number) = number_in_rcx(instruction).and_then(|it| it.try_into().ok())
            && let Some(to) = function
                .region_index(number)
                .filter(|&to| loads_rcx[to] == Some(false))
            && (from == to || ended != Some(from))
            && (from == to || function.successors(from).any(|it| it == to))
        {
            instruction.role = Role::Marker;
        }
    }
}

/// Whether it is `xchg %bx,%bx`, which Sniper calls its magic instruction.
pub(super) fn is_magic(instruction: &MachineInstruction) -> bool {
    instruction.decoded.mnemonic() == Mnemonic::Xchg
        && operands_are(instruction, Register::BX, Register::BX)
}

/// Claims the `xchg %bx,%bx` at `at` and the loads of its registers.
fn claim_sniper_marker(code: &mut [MachineInstruction], at: usize, function: &BinaryFunction) {
    // Each register with the value loaded into it, nearest first.
    let mut loads = (code[..at].iter().rev().take(3)).map_while(constant);
    let Some(command) = loads.find_map(|(to, value)| (to == Register::RAX).then_some(value)) else {
        return;
    };
    let is_argument = |register, value| match (command, register) {
        (_, Register::RAX) => value == command,
        (MARKER | REGION_START | REGION_END, Register::RBX) => value == function.id.0 || value == 1,
        (MARKER, Register::RCX) => sniper::untagged(value).is_some(),
        (REGION_START | REGION_END, Register::RCX) => value == 1 || is_region(function, value),
        (OFFLOAD_START | OFFLOAD_END, Register::RBX) => true,
        (OFFLOAD_START | OFFLOAD_END, Register::RCX) => value <= 1,
        // The classic form loads zeros for the region of interest.
        (_, Register::RBX | Register::RCX) => function.marker() == "pimprof-classic" && value == 0,
        _ => false,
    };
    // Programs use Sniper's own marker too, with other values in rcx.
    let is_tagged = || {
        let mut loads = (code[..at].iter().rev().take(3)).map_while(constant);
        loads.any(|(to, value)| to == Register::RCX && sniper::untagged(value).is_some())
    };
    let is_stock = command == MARKER && is_tagged();
    if !is_stock && !matches!(command, ROI_START | ROI_END | REGION_START..=OFFLOAD_END) {
        return;
    }
    let (mut start, mut end) = (first_load(code, at, is_argument), at + 1);
    if start > 0
        && operands_are(&code[start - 1], Register::R11, Register::RBX)
        && (code.get(end)).is_some_and(|it| operands_are(it, Register::RBX, Register::R11))
    {
        (start, end) = (start - 1, end + 1);
    }
    claim(&mut code[start..end]);
}

/// Claims the call at `at` and the loads of its arguments, if it is pimcc's.
fn claim_hook_call(
    code: &mut [MachineInstruction],
    at: usize,
    function: &BinaryFunction,
    is_named: bool,
) {
    let is_argument = |register, value| match register {
        Register::RDI => value == function.id.0 || value == 1,
        Register::RSI => value == 1 || is_region(function, value),
        Register::RDX => true,
        _ => false,
    };
    let start = first_load(code, at, is_argument);
    // In a stripped file, only the id gives the call away.
    let passes_id =
        (code[start..at].iter()).any(|it| constant(it) == Some((Register::RDI, function.id.0)));
    if is_named || passes_id {
        claim(&mut code[start..=at]);
    }
    // The back end may keep the id in another register, and copy it for each call.
    let copies_id = start > 0 && {
        let copy = &code[start - 1].decoded;
        (copy.mnemonic(), copy.op0_register()) == (Mnemonic::Mov, Register::RDI)
            && copy.op1_kind() == OpKind::Register
    };
    if is_named && !passes_id && copies_id {
        let earlier = first_load(code, start - 1, is_argument);
        claim(&mut code[earlier..start]);
    }
}

/// The start of the run of loads that ends at `at`. Each must load a different register, with a
/// constant that `expects` accepts.
fn first_load(
    code: &[MachineInstruction],
    at: usize,
    expects: impl Fn(Register, u64) -> bool,
) -> usize {
    let mut loaded = 0u32;
    let loads = code[..at].iter().rev().map_while(constant);
    let own = loads.take_while(|&(register, value)| {
        let before = loaded;
        loaded |= 1 << register.number();
        loaded != before && expects(register, value)
    });
    at - own.count()
}

/// The 64-bit register that `instruction` sets to a constant, and the constant.
fn constant(instruction: &MachineInstruction) -> Option<(Register, u64)> {
    let decoded = &instruction.decoded;
    let register = decoded.op0_register();
    let value = match decoded.mnemonic() {
        Mnemonic::Mov => decoded.try_immediate(1).ok()?,
        Mnemonic::Xor if decoded.op1_register() == register => 0,
        _ => return None,
    };
    (register.is_gpr32() || register.is_gpr64()).then(|| (register.full_register(), value))
}

fn operands_are(instruction: &MachineInstruction, first: Register, second: Register) -> bool {
    let decoded = &instruction.decoded;
    matches!(decoded.mnemonic(), Mnemonic::Mov | Mnemonic::Xchg)
        && (decoded.op0_register(), decoded.op1_register()) == (first, second)
}

fn is_increment(instruction: &MachineInstruction) -> bool {
    matches!(
        instruction.decoded.mnemonic(),
        Mnemonic::Inc | Mnemonic::Add
    ) && instruction.decoded.op0_kind() == OpKind::Memory
}

fn is_load_from_frame(instruction: &MachineInstruction, register: Register) -> bool {
    let decoded = &instruction.decoded;
    (decoded.mnemonic(), decoded.op0_register()) == (Mnemonic::Mov, register)
        && matches!(decoded.memory_base(), Register::RBP | Register::RSP)
}

fn is_region(function: &BinaryFunction, number: u64) -> bool {
    u32::try_from(number).is_ok_and(|number| function.region_index(number).is_some())
}

fn claim(code: &mut [MachineInstruction]) {
    for instruction in code {
        instruction.role = Role::Marker;
    }
}
