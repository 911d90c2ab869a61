//! A core, in the manner of interval simulation. It runs at the rate that its width, its ports and
//! the longest chain in its window allow. A wrong branch or a slow load interrupts it, and the
//! independent loads that follow a slow one within the window cost nothing more.

use super::predictor::Predictor;
use super::rates::Spent;
use crate::estimate::caches::Sets;
use crate::estimate::code::{Detail, MicroOp, Port, REGISTERS};
use crate::estimate::tables::boxed;
use crate::format::machine::{CoreDesign, MAX_LEVELS, Machine};
use crate::format::memory_stream::{CHOICES, COMPUTED, PAYLOAD_SHIFT, WRITES, reads};

/// A load that takes more cycles than this fills the window, and stops the core.
const SLOW_LOAD: u32 = 30;
const PORTS: usize = Port::Store as usize + 1;
const RECENT_STORES: usize = 256;

/// The cycles that a load takes, by the level that has its line.
#[derive(Clone, Copy)]
pub struct Latencies {
    pub by_level: [u32; MAX_LEVELS + 1],
    /// The index that stands for memory.
    pub memory: usize,
    /// How long one controller is busy with a line.
    pub transfer: f64,
}

impl Latencies {
    pub fn new(machine: &Machine) -> Self {
        let (caches, dram, gigahertz) = (machine.caches(), machine.dram, machine.core.gigahertz);
        let (mut by_level, mut missed) = ([0; MAX_LEVELS + 1], 0);
        for (latency, cache) in by_level.iter_mut().zip(&caches) {
            *latency = missed + cache.hit_cycles;
            missed += cache.miss_cycles;
        }
        let transfer = f64::from(machine.line_bytes) / dram.gigabytes_per_second * gigahertz;
        let device = (dram.latency_ns * gigahertz + transfer).round() as u32;
        by_level[caches.len()] = missed + dram.directory_cycles + device;
        Self {
            by_level,
            memory: caches.len(),
            transfer,
        }
    }

    /// The latency at `level` if that stops the core, or else 0.
    pub fn if_slow(&self, level: usize) -> u32 {
        self.by_level[level] * u32::from(level > 0 && self.by_level[level] > SLOW_LOAD)
    }
}

/// A plain access's word, and the level that had its line.
#[derive(Clone, Copy)]
pub struct Served {
    pub word: u64,
    pub level: usize,
}

#[derive(Clone, Copy, Default)]
struct Value {
    /// When it is ready, on the clock of the chains.
    ready: u64,
    /// The latest slow load that it depends on, by its place among all micro-operations.
    slow_load: u64,
}

impl Value {
    fn and(self, other: Self) -> Self {
        Self {
            ready: self.ready.max(other.ready),
            slow_load: self.slow_load.max(other.slow_load),
        }
    }
}

/// The slow load that last stopped the core.
#[derive(Clone, Copy, Default)]
struct Leader {
    place: u64,
    line: u64,
    /// The first place that was not in the window while it waited.
    end: u64,
    /// How many more slow loads may go with it.
    room: u32,
}

pub struct CorePipeline {
    design: CoreDesign,
    latencies: Latencies,
    line_shift: u32,
    /// The cycles for which one micro-operation holds all the ports of each kind.
    port_cycles: [f32; PORTS],
    instruction_cycles: f32,
    tlb: Sets,
    page_shift: u32,
    tlb_cycles: u32,
    predictor: Predictor,
    registers: [Value; REGISTERS],
    stores: Box<[(u64, Value); RECENT_STORES]>,
    /// When each micro-operation of the window is done, and its port. It is a ring.
    window: Vec<(u64, Port)>,
    dispatched: u64,
    length: u32,
    by_port: [i32; PORTS],
    /// The chains in the window run from `start` to `end`.
    start: u64,
    end: u64,
    place: u64,
    leader: Leader,
    spent: Spent,
}

impl CorePipeline {
    pub fn new(machine: &Machine) -> Self {
        let core = machine.core;
        let units = [
            core.arithmetic_units,
            1,
            1,
            1,
            core.load_units,
            core.store_units,
        ];
        let (tlb_sets, tlb_ways) = machine.tlb.shape();
        Self {
            design: core,
            latencies: Latencies::new(machine),
            line_shift: machine.line_bytes.ilog2(),
            port_cycles: units.map(|units| 1.0 / units as f32),
            instruction_cycles: 1.0 / core.width as f32,
            tlb: Sets::new(tlb_sets.into(), tlb_ways),
            page_shift: machine.tlb.page_kilobytes.ilog2() + 10,
            tlb_cycles: machine.tlb.miss_cycles,
            predictor: Predictor::default(),
            registers: [Value::default(); REGISTERS],
            stores: boxed(Default::default()),
            window: vec![(0, Port::Load); core.window.next_power_of_two() as usize],
            dispatched: 0,
            length: 0,
            by_port: [0; PORTS],
            start: 0,
            end: 0,
            place: 0,
            leader: Leader::default(),
            spent: Spent::default(),
        }
    }

    /// The cycles since the last call.
    pub fn take_spent(&mut self) -> Spent {
        std::mem::take(&mut self.spent)
    }

    pub fn spent(&self) -> Spent {
        self.spent
    }

    /// Runs a segment's micro-operations, which made `accesses` and ended with the word `step`.
    ///
    /// The stream has the accesses of the IR, so they are matched with the machine's by their order.
    /// An access that the IR lacks, such as a spill, hits the first level.
    pub fn run(&mut self, micro_ops: &[MicroOp], accesses: &[Served], step: u64) {
        let is_load = |it: &&Served| reads(it.word);
        let is_computed = |it: &&Served| it.word & COMPUTED != 0;
        let mut loads = accesses.iter().filter(is_computed).filter(is_load);
        let mut stores = (accesses.iter().filter(is_computed)).filter(|it| it.word & WRITES != 0);
        for op in micro_ops {
            self.place += 1;
            let source = |index: usize| self.registers[usize::from(op.sources[index]) % REGISTERS];
            let mut value = source(0).and(source(1)).and(source(2).and(source(3)));
            value.ready = value.ready.max(self.start) + u64::from(op.latency);
            let mut locate = |stream: &mut dyn Iterator<Item = &Served>| match op.detail {
                Detail::Computed => stream.next().map(|it| self.translate(it)),
                Detail::Fixed(number) => Some((u64::from(number), 0, 0)),
                _ => None,
            };
            match (op.port, op.detail) {
                (Port::Load, _) => {
                    let (address, level, delay) = locate(&mut loads).unwrap_or_default();
                    value = self.load(value, address, level, delay, op.is_barrier);
                }
                (Port::Store, _) => {
                    if let Some((address, ..)) = locate(&mut stores) {
                        self.stores[address as usize / 4 % RECENT_STORES] = (address, value);
                    }
                }
                (_, Detail::Branch(address, is_taken)) => self.branch(value, address, is_taken),
                (_, Detail::Choice(address, place)) => {
                    let held = step >> (CHOICES.trailing_zeros() + u32::from(place % 8)) & 1 == 1;
                    self.branch(value, address, held);
                }
                _ => {}
            }
            for &target in &op.targets {
                self.registers[usize::from(target) % REGISTERS] = value;
            }
            self.dispatch(op, value.ready);
        }
        let others = accesses
            .iter()
            .filter(|it| !is_computed(it))
            .filter(is_load);
        for access in loads.chain(others).filter(|it| it.level > 0) {
            self.place += 1;
            let (address, level, delay) = self.translate(access);
            self.load(Value::default(), address, level, delay, false);
        }
    }

    /// An access's address, its level, and the cycles that the TLB adds.
    fn translate(&mut self, access: &Served) -> (u64, usize, u32) {
        let address = access.word >> PAYLOAD_SHIFT;
        let page = (address >> self.page_shift) as u32 & u32::MAX >> 1;
        let misses = !self.tlb.access(page);
        // The TLB sees only samples. A line in the first level shows that its page is in use.
        let delay = self.tlb_cycles * u32::from(misses && access.level > 0);
        (address, access.level, delay)
    }

    #[inline]
    fn load(
        &mut self,
        mut value: Value,
        address: u64,
        level: usize,
        delay: u32,
        is_barrier: bool,
    ) -> Value {
        let (stored_at, stored) = self.stores[address as usize / 4 % RECENT_STORES];
        if stored_at == address {
            value = value.and(stored);
        }
        let (line, latency) = (
            address >> self.line_shift,
            self.latencies.by_level[level] + delay,
        );
        let (is_slow, leader) = (latency > SLOW_LOAD, &mut self.leader);
        if is_barrier {
            leader.end = 0;
        } else if line == leader.line {
            value.slow_load = value.slow_load.max(leader.place);
        }
        let is_hidden = self.place < leader.end && value.slow_load < leader.place;
        if is_hidden && (!is_slow || leader.room > 0) {
            leader.room -= u32::from(is_slow);
            value.ready = self.start;
        } else if is_slow {
            *leader = Leader {
                place: self.place,
                line,
                end: self.place + u64::from(self.design.window),
                room: self.design.outstanding_misses - 1,
            };
            // The time of a slow cache is kept apart, as it goes with the misses.
            match self.latencies.if_slow(level) {
                0 => self.spent.busy += f64::from(latency),
                _ => self.spent.stalled += f64::from(latency),
            }
            self.empty_window();
            value.ready = self.start;
        } else {
            value.ready += u64::from(latency);
        }
        if is_slow {
            value.slow_load = self.place;
        }
        value
    }

    #[inline]
    fn branch(&mut self, condition: Value, address: u32, is_taken: bool) {
        let is_hidden = self.place < self.leader.end && condition.slow_load < self.leader.place;
        if !self.predictor.foresees(address, is_taken) && !is_hidden {
            let resolution = condition.ready - self.start;
            self.spent.busy += f64::from(self.design.wrong_branch_cycles) + resolution as f64;
            self.end = self.end.max(condition.ready);
            // What follows could not start while the branch waited for a slow load.
            self.leader.end = 0;
            self.empty_window();
        }
    }

    fn empty_window(&mut self) {
        (self.start, self.length, self.by_port) = (self.end, 0, [0; PORTS]);
    }

    #[inline(always)]
    fn dispatch(&mut self, op: &MicroOp, done: u64) {
        let mask = self.window.len() - 1;
        if self.length == self.design.window {
            let oldest = (self.dispatched as usize).wrapping_sub(self.length as usize);
            let (done, port) = self.window[oldest & mask];
            self.start = self.start.max(done);
            self.by_port[port as usize] -= 1;
        } else {
            self.length += 1;
        }
        self.window[self.dispatched as usize & mask] = (done, op.port);
        self.dispatched += 1;
        self.by_port[op.port as usize] += 1;
        self.end = self.end.max(done);

        let [simple, adds, multiplies, branches, loads, stores] = self.by_port;
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        let held = |count: i32, port: Port| count as f32 * self.port_cycles[port as usize];
        let chain = (self.end - self.start) as i32;
        let cycles = larger(
            larger(held(loads, Port::Load), held(stores, Port::Store)),
            larger(
                held(simple + adds + multiplies + branches, Port::Arithmetic),
                chain.max(adds).max(multiplies).max(branches).max(1) as f32,
            ),
        );
        let least = self.instruction_cycles * f32::from(u8::from(op.ends_instruction));
        self.spent.busy += f64::from(larger(cycles / self.length as f32, least));
    }
}
