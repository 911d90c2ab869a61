//! One statement of inline assembly, built up piece by piece. Each statement costs the back end
//! a new assembly parser, so all that happens at one place shares a statement.

use std::fmt::{Display, Write};

use anyhow::Result;

use crate::format::frame_notes::Note;
use crate::format::operations::sniper;
use crate::ir::{Builder, Value};

/// An instruction that markers use so often that it pays to assemble it here. LLVM's assembler
/// takes numbers much faster than instructions.
#[derive(Clone, Copy)]
pub enum Frequent {
    LoadRbx(u64),
    LoadEcx(u32),
    LoadEax(u32),
    CallSniper,
}

pub struct Asm<'m> {
    pub builder: Builder<'m>,
    /// Whether [`Frequent`] instructions are written as their bytes.
    pub prefers_bytes: bool,
    text: String,
    /// The bytes that come after the text.
    bytes: Vec<u8>,
    /// Constraints, each with its width in bits.
    outputs: Vec<(&'static str, u32)>,
    inputs: Vec<(&'static str, Value<'m>)>,
    clobbers_flags: bool,
}

impl<'m> Asm<'m> {
    pub fn new(builder: Builder<'m>) -> Self {
        Self {
            builder,
            prefers_bytes: false,
            text: String::new(),
            bytes: Vec::new(),
            outputs: Vec::new(),
            inputs: Vec::new(),
            clobbers_flags: false,
        }
    }

    /// Adds lines in which `$` stands for an operand, and `$$` for itself.
    pub fn line(&mut self, text: impl Display) {
        self.write_bytes();
        _ = writeln!(self.text, "{text}");
    }

    pub fn frequent(&mut self, instruction: Frequent) {
        use Frequent::*;
        let mut encode =
            |opcode: &[u8], operand: &[u8]| self.bytes.extend(opcode.iter().chain(operand));
        match (instruction, self.prefers_bytes) {
            (LoadRbx(value), true) => encode(&[0x48, 0xbb], &value.to_le_bytes()),
            (LoadEcx(value), true) => encode(&[0xb9], &value.to_le_bytes()),
            (LoadEax(value), true) => encode(&[0xb8], &value.to_le_bytes()),
            (CallSniper, true) => encode(&sniper::INSTRUCTION, &[]),
            (LoadRbx(value), false) => self.line(format_args!("movabs $${value:#x},%rbx")),
            (LoadEcx(value), false) => self.line(format_args!("mov $${value},%ecx")),
            (LoadEax(value), false) => self.line(format_args!("mov $${value},%eax")),
            (CallSniper, false) => self.line("xchg %bx,%bx"),
        }
    }

    fn write_bytes(&mut self) {
        let mut rest = &self.bytes[..];
        for (size, directive) in [(8, "quad"), (4, "long"), (2, "short"), (1, "byte")] {
            while let Some(piece) = rest.split_off(..size) {
                let number = (piece.iter().rev()).fold(0, |sum, &byte| sum << 8 | u64::from(byte));
                _ = writeln!(self.text, ".{directive} {number:#x}");
            }
        }
        self.bytes.clear();
    }

    pub fn note(&mut self, note: &Note) {
        self.write_bytes();
        self.text.push_str(".cfi_escape ");
        for byte in note.encode() {
            _ = write!(self.text, "{byte},");
        }
        self.text.pop();
        self.text.push('\n');
    }

    /// Declares an output, and returns its position.
    pub fn output(&mut self, constraint: &'static str, bits: u32) -> usize {
        (self
            .outputs
            .iter()
            .position(|&known| known == (constraint, bits)))
        .unwrap_or_else(|| {
            self.outputs.push((constraint, bits));
            self.outputs.len() - 1
        })
    }

    /// Declares that a whole register is overwritten, as `={ax}` for rax. LLVM finds a register by
    /// a linear search, which ends soonest for an unused 16-bit output.
    pub fn clobber(&mut self, constraint: &'static str) {
        self.output(constraint, 16);
    }

    pub fn clobber_flags(&mut self) {
        self.clobbers_flags = true;
    }

    pub fn input(&mut self, constraint: &'static str, value: Value<'m>) {
        if !self.inputs.contains(&(constraint, value)) {
            self.inputs.push((constraint, value));
        }
    }

    /// Inserts what there is, and starts afresh.
    pub fn flush(&mut self) -> Result<Outputs<'m>> {
        self.write_bytes();
        let statement = std::mem::replace(self, Self::new(self.builder));
        self.prefers_bytes = statement.prefers_bytes;
        let (builder, module) = (self.builder, self.builder.module());
        let mut outputs = Outputs {
            builder,
            result: None,
            count: statement.outputs.len(),
        };
        if statement.text.is_empty() {
            return Ok(outputs);
        }
        let types: Vec<_> = statement
            .outputs
            .iter()
            .map(|&(_, bits)| module.int_type(bits))
            .collect();
        let result = match types[..] {
            [] => module.void_type(),
            [only] => only,
            _ => module.struct_type(&types)?,
        };
        let (inputs, arguments): (Vec<_>, Vec<_>) = statement.inputs.into_iter().unzip();
        let constraints: Vec<&str> = (statement.outputs.iter().map(|&(constraint, _)| constraint))
            .chain(inputs)
            .chain(statement.clobbers_flags.then_some("~{flags}"))
            .collect();
        let call = builder.inline_asm(
            statement.text.trim_end(),
            &constraints.join(","),
            result,
            &arguments,
        )?;
        outputs.result = Some(call.as_value());
        Ok(outputs)
    }
}

/// What a statement leaves in its outputs.
pub struct Outputs<'m> {
    builder: Builder<'m>,
    result: Option<Value<'m>>,
    count: usize,
}

impl<'m> Outputs<'m> {
    pub fn get(&self, position: usize) -> Result<Option<Value<'m>>> {
        match self.result {
            Some(all) if self.count > 1 => {
                self.builder.extract_value(all, position as u32).map(Some)
            }
            only => Ok(only),
        }
    }
}
