//! The file-scope assembly that a marked module needs: support code, state, and the block map.

mod quoting;
pub mod resolvers;

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Result, ensure};

use crate::format::block_map;
use crate::ir::{Global, Linkage};

/// The comment lines around all file-scope assembly that pimcc adds. The rest is the user's.
pub const OWN_ASM: [&str; 2] = ["#pimcc-begin\n", "#pimcc-end\n"];

const OPENING: &str = ".att_syntax\n.pushsection .text\n";
const CLOSING: &str = ".popsection\n";

/// A part of the run-time support, compiled from `runtime/`.
#[derive(Clone, Copy)]
pub enum Piece {
    Frames,
    Jumps,
    Hooks,
    Counters,
    Resolvers,
    Memory,
}

#[derive(Default)]
pub struct Runtime {
    text: Vec<u8>,
    defined: BTreeSet<String>,
    is_shared: bool,
    emulates_tls: bool,
    stays_ir: bool,
}

macro_rules! compiled {
    ($name:literal) => {
        (
            $name,
            include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".s")).as_slice(),
        )
    };
}

impl Runtime {
    pub fn new(is_shared: bool, emulates_tls: bool, stays_ir: bool) -> Self {
        Self {
            is_shared,
            emulates_tls,
            stays_ir,
            ..Self::default()
        }
    }

    /// Whether the code may end up in a shared library.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Whether to let LLVM find the thread-local variables that are defined here, as a library that
    /// `dlopen` loads may have no room at a fixed offset. Emulation would look for other symbols, and
    /// leaves that room free.
    pub fn has_dynamic_tls(&self) -> bool {
        self.is_shared && !self.emulates_tls
    }

    pub fn include(&mut self, piece: Piece) {
        let (name, text) = match piece {
            Piece::Frames => compiled!("frames"),
            Piece::Jumps => compiled!("jumps"),
            Piece::Hooks => compiled!("hooks"),
            Piece::Counters => compiled!("counters"),
            Piece::Resolvers => compiled!("resolvers"),
            Piece::Memory => compiled!("memory"),
        };
        if !self.defined.contains(name) {
            // A linker does not see the groups in a bitcode file's assembly, only duplicates.
            let weakened =
                |line: &[u8]| match line.strip_prefix(b".globl ").filter(|_| self.stays_ir) {
                    Some(symbol) => [b".weak ", symbol].concat(),
                    None => line.to_vec(),
                };
            let lines: Vec<_> = text
                .split_inclusive(|&byte| byte == b'\n')
                .map(weakened)
                .collect();
            self.define_bytes(name, &lines.concat());
        }
    }

    /// Adds `text` unless something of this name is there, also after marked modules are merged.
    pub fn define(&mut self, name: &str, text: &str) {
        self.define_bytes(name, text.as_bytes());
    }

    fn define_bytes(&mut self, name: &str, text: &[u8]) {
        if self.defined.insert(name.to_owned()) {
            let flag = format!(".Lpimcc_has.{name}");
            _ = writeln!(self.text, ".ifndef {flag}\n.set {flag},1");
            self.text.extend(text);
            self.text.extend(b"\n.endif\n");
        }
    }

    /// Defines a hidden function or variable of which the linker keeps one copy.
    pub fn define_shared(&mut self, symbol: &str, section: SharedSection, content: &str) {
        self.define_exported(symbol, section, &format!(".hidden {symbol}\n{content}"));
    }

    /// The same, but a program and its libraries use one copy between them.
    pub fn define_exported(&mut self, symbol: &str, section: SharedSection, content: &str) {
        // The section has the symbol's name, by which gold's `--gc-sections` knows a personality routine.
        let (prefix, flags, kind) = match section {
            SharedSection::Code => (".text", "\"axG\",@progbits", "@function"),
            SharedSection::Zeros => (".bss", "\"awG\",@nobits", "@object"),
            SharedSection::ThreadZeros => (".tbss", "\"awTG\",@nobits", "@tls_object"),
        };
        let text = format!(
            ".section {prefix}.{symbol},{flags},{symbol},comdat\n.p2align 3\n.weak {symbol}\n\
             .type {symbol},{kind}\n{symbol}:\n{content}\n\
             .size {symbol},.-{symbol}"
        );
        self.define(symbol, &text);
    }

    /// Defines a function that calls `wrapper` with its own arguments and, in `register`, the
    /// address of `wrapped`. In eax it passes the oldest version of notes. Returns its name.
    pub fn define_wrapping(
        &mut self,
        wrapped: Global<'_>,
        wrapper: &str,
        register: &str,
    ) -> Result<String> {
        let is_local = wrapped.linkage() == Linkage::Internal;
        let wrapped = String::from_utf8_lossy(&wrapped.name()).into_owned();
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_.".contains(letter);
        ensure!(
            wrapped.chars().all(is_plain),
            "cannot wrap a function named {wrapped:?}"
        );
        let symbol = format!("__pimcc2_via.{wrapped}");
        let code =
            format!("endbr64\nmov {wrapped}@GOTPCREL(%rip),{register}\nmov $1,%eax\njmp {wrapper}");
        if is_local {
            // Another file's function of this name is another function.
            self.define(&symbol, &format!(".text\n{symbol}:\n{code}"));
        } else {
            self.define_shared(&symbol, SharedSection::Code, &code);
        }
        Ok(symbol)
    }

    /// Adds a unit to the block map.
    pub fn add_map(&mut self, unit: &[u8]) {
        self.add_data(block_map::SECTION, "", None, unit);
    }

    /// Adds `bytes` to a section with these flags.
    pub fn add_data(&mut self, section: &str, flags: &str, label: Option<&str>, bytes: &[u8]) {
        _ = writeln!(self.text, ".section {section},\"{flags}\",@progbits");
        if let Some(label) = label {
            _ = writeln!(self.text, ".p2align 3\n{label}:");
        }
        for line in bytes.chunks(1 << 12) {
            quoting::push_ascii(&mut self.text, line);
        }
    }

    /// The assembly, which leaves the section as it found it.
    pub fn into_text(self) -> Vec<u8> {
        if self.text.is_empty() {
            return self.text;
        }
        let [begin, end] = OWN_ASM;
        [
            begin.as_bytes(),
            OPENING.as_bytes(),
            &self.text,
            CLOSING.as_bytes(),
            end.as_bytes(),
        ]
        .concat()
    }
}

#[derive(Clone, Copy)]
pub enum SharedSection {
    Code,
    Zeros,
    ThreadZeros,
}
