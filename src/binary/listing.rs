//! Instructions as text, with symbols in place of addresses.

use std::cell::RefCell;
use std::rc::Rc;

use iced_x86::{
    Formatter, GasFormatter, IntelFormatter, MemorySizeOptions, OpKind, SymbolResolver,
    SymbolResult,
};

use super::code::Code;
use super::file::Binary;
use super::function::BinaryFunction;
use super::instruction::MachineInstruction;
use super::symbols::Reference;

/// An assembly dialect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Syntax {
    /// AT&T, as objdump prints
    #[default]
    Att,
    /// Intel
    Intel,
}

/// Formats the instructions of one binary.
pub struct Listing<'b> {
    binary: &'b Binary<'b>,
    formatter: Box<dyn Formatter>,
    operands: SharedOperands,
    text: String,
    has_full_names: bool,
}

/// The names for the instruction being formatted.
#[derive(Default)]
struct Operands {
    memory: Option<String>,
    /// For a branch target or an immediate.
    other: Option<String>,
}

/// Hands those names to iced's formatter. That owns its resolver, so the resolver cannot borrow the
/// binary's symbols.
#[derive(Clone, Default)]
struct SharedOperands(Rc<RefCell<Operands>>);

impl SymbolResolver for SharedOperands {
    fn symbol(
        &mut self,
        instruction: &iced_x86::Instruction,
        _: u32,
        operand: Option<u32>,
        address: u64,
        _: u32,
    ) -> Option<SymbolResult<'_>> {
        let mut names = self.0.borrow_mut();
        let name = match instruction.op_kind(operand?) {
            OpKind::Memory => names.memory.take(),
            _ => names.other.take(),
        };
        Some(SymbolResult::with_string(address, name?))
    }
}

impl<'b> Listing<'b> {
    /// A formatter for the instructions of `binary`.
    pub fn new(binary: &'b Binary<'b>, syntax: Syntax) -> Self {
        let operands = SharedOperands::default();
        let resolver: Option<Box<dyn SymbolResolver>> = Some(Box::new(operands.clone()));
        let mut formatter: Box<dyn Formatter> = match syntax {
            Syntax::Att => Box::new(GasFormatter::with_options(resolver, None)),
            Syntax::Intel => Box::new(IntelFormatter::with_options(resolver, None)),
        };
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_rip_relative_addresses(true);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        if syntax == Syntax::Intel {
            options.set_memory_size_options(MemorySizeOptions::Always);
        }
        Self {
            binary,
            formatter,
            operands,
            text: String::new(),
            has_full_names: true,
        }
    }

    /// Without full names, symbols lose their template arguments and parameters.
    pub fn with_full_names(self, has_full_names: bool) -> Self {
        Self {
            has_full_names,
            ..self
        }
    }

    /// The text of `instruction`, which is part of `code`, the code of `function`.
    pub fn text(
        &mut self,
        function: &BinaryFunction,
        code: &Code,
        instruction: &MachineInstruction,
    ) -> &str {
        let mut operands = Operands::default();
        if let Some(target) = instruction.jumps_to.map(|at| &code.instructions[at]) {
            let address = self.binary.address(target);
            operands.other = Some(match target.region {
                Some(region) => {
                    format!("{address:#x} <block {}>", function.regions()[region].number)
                }
                None => format!("{address:#x}"),
            });
        } else {
            operands.name(self.binary, instruction, self.has_full_names);
        }
        self.operands.0.replace(operands);
        self.text.clear();
        self.formatter.format(&instruction.decoded, &mut self.text);
        &self.text
    }
}

impl Operands {
    fn name(&mut self, binary: &Binary, instruction: &MachineInstruction, is_full: bool) {
        let image = &binary.images[instruction.image];
        let symbols = &binary.symbols[instruction.image];
        let show = |reference: Reference| {
            let own = reference.name.definition.filter(|_| !is_full);
            let function = own.and_then(|at| binary.function_at(instruction.image, at));
            reference.text(
                is_full,
                function.map(|it| &*binary.functions()[it].short_name),
            )
        };
        let instruction = &instruction.decoded;
        // An operand that can hold an address, and how many of the last bytes encode it.
        let wide = (0..instruction.op_count()).find_map(|at| match instruction.op_kind(at) {
            OpKind::NearBranch64 | OpKind::Immediate32 | OpKind::Immediate32to64 => Some((at, 4)),
            OpKind::Immediate64 => Some((at, 8)),
            _ => None,
        });
        let mut is_relocated = false;
        for relocation in symbols.relocations_in(instruction) {
            is_relocated = true;
            let name = Some(show(symbols.referent(relocation, instruction)));
            match wide {
                Some((_, size)) if instruction.next_ip() - relocation.address <= size => {
                    self.other = name;
                }
                _ => self.memory = name,
            }
        }
        if is_relocated {
            return;
        }
        let target = symbols.target(instruction).map(show);
        if instruction.is_ip_rel_memory_operand() {
            self.memory = target;
        } else if instruction.near_branch_target() != 0 {
            self.other = target;
        } else if image.has_fixed_addresses() {
            let displaced = symbols.at(instruction.memory_displacement64());
            self.memory = displaced.map(show);
            let loaded = wide.and_then(|(at, _)| symbols.at(instruction.try_immediate(at).ok()?));
            self.other = loaded.filter(|it| it.offset == 0).map(show);
        }
    }
}
