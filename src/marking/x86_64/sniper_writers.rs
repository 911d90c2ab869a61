//! Three ways to load the registers of Sniper's markers.

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::asm::{Asm, Frequent};
use super::kind::{FunctionToMark, Spot, Writer};
use super::stack::may_reserve_rbx;
use crate::format::frame_notes::{Note, NotedRegion, Open};
use crate::ir::{Block, Builder, Opcode, Phi, Value};

/// The registers at one marker.
#[derive(Clone, Copy)]
pub struct Command {
    pub rax: u64,
    pub rbx: u64,
    pub rcx: u64,
}

impl Command {
    /// Adds a marker that loads all three registers.
    fn write_whole(self, asm: &mut Asm<'_>) {
        asm.frequent(Frequent::LoadRbx(self.rbx));
        asm.frequent(Frequent::LoadEcx(self.rcx as u32));
        self.write_last(asm);
    }

    /// Adds the part of a marker that follows the loads of its arguments.
    fn write_last(self, asm: &mut Asm<'_>) {
        asm.frequent(Frequent::LoadEax(self.rax as u32));
        asm.frequent(Frequent::CallSniper);
    }
}

/// Gives the command that starts a region or, with `true`, ends it.
pub type Encoding = fn(NotedRegion, bool) -> Result<Command>;

/// Markers that load all three registers.
pub struct SelfContained {
    encoding: Encoding,
    is_classic: bool,
    /// Saves rbx in r11, since a push would overwrite the red zone.
    parks_rbx: bool,
}

impl SelfContained {
    pub fn new(marked: &FunctionToMark<'_>, encoding: Encoding, is_classic: bool) -> Self {
        Self {
            encoding,
            is_classic,
            parks_rbx: may_reserve_rbx(marked.function),
        }
    }
}

impl<'m> Writer<'m> for SelfContained {
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        spot: &Spot<'m>,
        region: NotedRegion,
        ends: bool,
    ) -> Result<()> {
        let command @ Command { rax, rbx, rcx } = (self.encoding)(region, ends)?;
        if self.parks_rbx {
            asm.line("mov %rbx,%r11");
        }
        if self.is_classic {
            asm.line(format_args!(
                "mov $${rax},%rax\nmovabs $${rbx:#x},%rbx\nmovabs $${rcx},%rcx"
            ));
            asm.frequent(Frequent::CallSniper);
        } else {
            command.write_whole(asm);
        }
        if self.parks_rbx {
            asm.line("mov %r11,%rbx");
        }
        if !spot.is_isolated {
            asm.clobber("={ax}");
            asm.clobber(if self.parks_rbx { "={r11w}" } else { "={bx}" });
            asm.clobber("={cx}");
        }
        Ok(())
    }

    fn allows_isolation(&self) -> bool {
        // A debugger would look for an array of variable length through an overwritten register.
        !self.parks_rbx
    }
}

/// Markers that put every register back, for regions that are entered seldom.
///
/// A marker that overwrites registers changes where LLVM keeps values in the whole function, which
/// can cost a hot loop far more than the markers do. These save theirs in the red zone.
pub struct Transparent(Encoding);

impl Transparent {
    /// Reserves the function's red zone. Code that is built to have none cannot use these markers.
    pub fn new(marked: &FunctionToMark<'_>, encoding: Encoding) -> Option<Self> {
        let attributes = marked.function.attributes();
        (!attributes.has("noredzone") && attributes.insert("noredzone").is_ok())
            .then_some(Self(encoding))
    }
}

impl<'m> Writer<'m> for Transparent {
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        _: &Spot<'m>,
        region: NotedRegion,
        ends: bool,
    ) -> Result<()> {
        asm.note(&Note::MarkerCode);
        asm.line("mov %rax,-8(%rsp)\nmov %rbx,-16(%rsp)\nmov %rcx,-24(%rsp)");
        self.0(region, ends)?.write_whole(asm);
        Ok(())
    }

    fn after_note(&mut self, asm: &mut Asm<'m>, open: &[Open]) {
        asm.note(&Note::MarkerCode);
        asm.line("mov -8(%rsp),%rax\nmov -16(%rsp),%rbx\nmov -24(%rsp),%rcx");
        asm.note(&Note::Open(open.to_vec()));
    }
}

/// Markers that pass rbx and rcx on to the next, for five instructions a block.
///
/// One register changes at each block's start, and the other passes from block to block. That other
/// is rbx, with the function's id, or in offloaded code rcx, with the side. The values travel as
/// outputs of asm: if they were constants, LLVM would reload them before every marker.
pub struct Threaded<'m> {
    encoding: Encoding,
    function_id: u64,
    has_sides: bool,
    /// The values for rbx that markers have loaded, each of which dominates its later uses.
    in_rbx: FxHashMap<u64, Value<'m>>,
    /// What the start of the current block left in ecx.
    in_rcx: Option<(u64, Value<'m>)>,
    /// In offloaded code, what each block's last end marker left in ecx.
    left_in_rcx: FxHashMap<Block<'m>, (u64, Value<'m>)>,
    /// The blocks whose last instruction but the terminator is an end marker.
    ended: FxHashSet<Block<'m>>,
    /// The phis that bring a side to the start of a block. They are filled in last.
    side_phis: Vec<(Phi<'m>, u64)>,
    statement: Statement<'m>,
}

/// The statement that is being built.
#[derive(Default)]
struct Statement<'m> {
    rbx: Register<'m>,
    rcx: Register<'m>,
    /// Whether its last marker is an end.
    ends: bool,
    /// Whether a later statement will want its rbx.
    passes_rbx_on: bool,
    /// Whether a later statement will want its rcx.
    passes_rcx_on: bool,
}

/// A register within a statement.
#[derive(Clone, Copy, Default)]
struct Register<'m> {
    holds: Option<u64>,
    /// The input that it got that from, unless the statement writes it.
    input: Option<Value<'m>>,
}

impl<'m> Register<'m> {
    /// Makes it hold `wanted`: from `ready` if nothing has used it yet, else with `load`.
    fn set(
        &mut self,
        asm: &mut Asm<'m>,
        wanted: u64,
        ready: Option<(&'static str, Value<'m>)>,
        load: Frequent,
    ) {
        match (self.holds.replace(wanted), ready) {
            (Some(held), _) if held == wanted => {}
            (None, Some((constraint, value))) => {
                asm.input(constraint, value);
                self.input = Some(value);
            }
            _ => {
                asm.frequent(load);
                self.input = None;
            }
        }
    }

    /// If the statement writes it, declares that: as the output `whole` if the value `is_wanted`.
    fn declare(
        self,
        asm: &mut Asm<'m>,
        is_wanted: bool,
        whole: (&'static str, u32),
        part: &'static str,
    ) -> Option<usize> {
        self.holds.filter(|_| self.input.is_none())?;
        if !is_wanted {
            asm.clobber(part);
        }
        is_wanted.then(|| asm.output(whole.0, whole.1))
    }
}

const RBX: (&str, u32) = ("={rbx}", 64);
const ECX: (&str, u32) = ("={ecx}", 32);

impl<'m> Threaded<'m> {
    pub fn new(marked: &FunctionToMark<'m>, encoding: Encoding) -> Self {
        Self {
            encoding,
            function_id: marked.id.0,
            has_sides: marked.has_sides,
            in_rbx: FxHashMap::default(),
            in_rcx: None,
            left_in_rcx: FxHashMap::default(),
            ended: FxHashSet::default(),
            side_phis: Vec::new(),
            statement: Statement::default(),
        }
    }

    /// Finds values for the registers of a block's start, so that its marker need not load them.
    fn prepare_start(
        &mut self,
        spot: &Spot<'m>,
        region: NotedRegion,
        start: &Command,
    ) -> Result<()> {
        let (block, Command { rbx, rcx, .. }) = (spot.before.block(), *start);
        let keeps_rcx = spot.spares_rcx && (self.encoding)(region, true)?.rcx == rcx;
        let is_entry = Some(block) == block.function().entry();
        self.in_rcx = None;
        self.statement.passes_rcx_on = keeps_rcx;
        self.statement.passes_rbx_on = match region.side {
            Some(_) => !region.whole_function,
            // Only the entry's statement comes before all others.
            None => is_entry && !self.has_sides && rbx == self.function_id,
        };
        if region.side.is_none() {
            if keeps_rcx {
                let value = self.load_before_loop(block, Frequent::LoadEcx(rcx as u32), ECX)?;
                self.in_rcx = value.map(|value| (rcx, value));
            }
            return Ok(());
        }
        let value = self.load_before_loop(block, Frequent::LoadRbx(rbx), RBX)?;
        self.in_rbx.extend(value.map(|value| (rbx, value)));
        if let Some(first) = block.first_instruction()
            && !is_entry
            && !block.is_exception_pad()
            && self.statement.rcx.holds.is_none()
        {
            let builder = Builder::before(first);
            let phi = builder.phi(builder.module().int_type(32), &[])?;
            self.side_phis.push((phi, rcx));
            self.in_rcx = Some((rcx, phi.as_value()));
        }
        Ok(())
    }

    /// If `block` is a loop by itself, runs `load` ahead of it, which saves an instruction each time round.
    fn load_before_loop(
        &mut self,
        block: Block<'m>,
        load: Frequent,
        (constraint, bits): (&'static str, u32),
    ) -> Result<Option<Value<'m>>> {
        if !block.successors().any(|next| next == block) {
            return Ok(None);
        }
        let mut entries = block.predecessors().filter(|&from| from != block);
        // The load belongs after that block's own end marker, so that must be there already.
        let branch = (entries.next().filter(|_| entries.next().is_none()))
            .and_then(|from| from.terminator())
            .filter(|branch| branch.opcode() == Opcode::Br && self.ended.remove(&branch.block()));
        let Some(branch) = branch else {
            return Ok(None);
        };
        let mut asm = Asm::new(Builder::before(branch));
        asm.frequent(load);
        let position = asm.output(constraint, bits);
        asm.flush()?.get(position)
    }
}

impl<'m> Writer<'m> for Threaded<'m> {
    fn mark(
        &mut self,
        asm: &mut Asm<'m>,
        spot: &Spot<'m>,
        region: NotedRegion,
        ends: bool,
    ) -> Result<()> {
        let command = (self.encoding)(region, ends)?;
        if ends {
            // An empty entry block ends in the statement that loads the function's id.
            self.statement.passes_rbx_on &= region.side.is_none();
            self.statement.passes_rcx_on = region.side.is_some();
            self.ended.insert(spot.before.block());
        } else {
            self.prepare_start(spot, region, &command)?;
        }
        let Command { rbx, rcx, .. } = command;
        let ready = self.in_rbx.get(&rbx).map(|&value| ("{rbx}", value));
        (self.statement.rbx).set(asm, rbx, ready, Frequent::LoadRbx(rbx));
        let ready = self.in_rcx.take().filter(|&(held, _)| held == rcx);
        let ready = ready.map(|(_, value)| ("{ecx}", value));
        (self.statement.rcx).set(asm, rcx, ready, Frequent::LoadEcx(rcx as u32));
        command.write_last(asm);
        asm.clobber("={ax}");
        self.statement.ends = ends;
        Ok(())
    }

    fn flush(&mut self, asm: &mut Asm<'m>) -> Result<()> {
        let statement = std::mem::take(&mut self.statement);
        let (rbx, mut rcx, block) = (statement.rbx, statement.rcx, asm.builder.block());
        if self.has_sides && statement.passes_rcx_on {
            // Each marker gives the side out anew. As one value for the whole function, it would
            // get another register as soon as any block needs rcx, and be copied at every marker.
            rcx.input = None;
        }
        let rbx_output = rbx.declare(asm, statement.passes_rbx_on, RBX, "={bx}");
        let rcx_output = rcx.declare(asm, statement.passes_rcx_on, ECX, "={cx}");
        let outputs = asm.flush()?;
        if let Some(position) = rbx_output {
            self.in_rbx.extend(rbx.holds.zip(outputs.get(position)?));
        }
        if statement.passes_rcx_on {
            let value = rcx_output.map_or(Ok(rcx.input), |position| outputs.get(position))?;
            let left = rcx.holds.zip(value);
            if statement.ends {
                self.left_in_rcx.extend(left.map(|left| (block, left)));
            } else {
                self.in_rcx = left;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        for &(phi, side) in &self.side_phis {
            let constant = Builder::before(*phi).module().const_int(32, side);
            for from in phi.block().predecessors() {
                let left = self.left_in_rcx.get(&from).filter(|left| left.0 == side);
                phi.add_incoming(left.map_or(constant, |left| left.1), from)?;
            }
        }
        // Where the side always changes, its load belongs in this block, not in those before it.
        for &(phi, side) in &self.side_phis {
            if phi.incoming().all(|(value, _)| value.is_constant()) {
                let mut asm = Asm::new(Builder::at_start(phi.block()));
                asm.frequent(Frequent::LoadEcx(side as u32));
                let position = asm.output(ECX.0, ECX.1);
                let loaded = asm.flush()?.get(position)?.context("asm has no output")?;
                phi.replace_all_uses_with(loaded)?;
                phi.erase()?;
            }
        }
        Ok(())
    }
}
