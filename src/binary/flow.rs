//! Giving every instruction to a region.
//!
//! The notes in the unwind table only say where regions start. A block's last jump comes after its
//! end marker, and the back end adds code between regions and moves parts of one out of line. So the
//! other instructions take the region of the code that leads to them.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use iced_x86::{FlowControl, Mnemonic};

use super::function::BinaryFunction;
use super::instruction::{MachineInstruction, Notes, Role};
use crate::format::elf::Mark;

/// How many instructions to follow in search of a region. Code between regions is far shorter.
const MAX_GLUE: usize = 256;

/// Sets each instruction's region, and returns where each copy of each region starts.
pub(super) fn assign_regions(
    code: &mut [MachineInstruction],
    bodies: &[(Range<usize>, Notes)],
    function: &BinaryFunction,
) -> Vec<Vec<usize>> {
    let mut flow = Flow::new(code, bodies, function);
    let mut copies = vec![Vec::new(); function.regions().len()];
    for (body, notes) in bodies {
        flow.apply_notes(body, notes, &mut copies);
    }
    flow.spread(0..flow.code.len());
    flow.adopt_unreached();
    for instruction in code {
        instruction.region.take_if(|it| *it == copies.len());
    }
    copies
}

struct Flow<'c, 'f> {
    code: &'c mut [MachineInstruction],
    function: &'f BinaryFunction<'f>,
    /// Whether the previous instruction can pass control to this one.
    is_fallen_into: Vec<bool>,
    /// Whether a machine basic block starts here.
    is_leader: Vec<bool>,
}

impl<'c, 'f> Flow<'c, 'f> {
    fn new(
        code: &'c mut [MachineInstruction],
        bodies: &[(Range<usize>, Notes)],
        function: &'f BinaryFunction<'f>,
    ) -> Self {
        let mut is_leader = vec![false; code.len()];
        let mut is_fallen_into = vec![false; code.len()];
        // A marker's own branches stay within it.
        let own = code.iter().filter(|it| it.role != Role::Marker);
        for target in own.filter_map(|it| it.jumps_to) {
            is_leader[target] = true;
        }
        for at in bodies.iter().flat_map(|(body, _)| body.clone().skip(1)) {
            let before = &code[at - 1];
            let control = before.decoded.flow_control();
            is_fallen_into[at] = match control {
                _ if before.role == Role::Padding => false,
                FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => false,
                FlowControl::Return => false,
                FlowControl::Exception => before.decoded.is_invalid(),
                // A call may never return, so a jump to the same place is better evidence.
                FlowControl::Call | FlowControl::IndirectCall => {
                    !is_leader[at] || before.role == Role::Marker
                }
                _ => true,
            };
            let is_filler = matches!(code[at].decoded.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
            if is_filler && !is_fallen_into[at] && !is_leader[at] && code[at].role == Role::Program
            {
                code[at].role = Role::Padding;
            }
            let branches = control == FlowControl::ConditionalBranch;
            is_leader[at] |= branches && code[at - 1].role != Role::Marker;
        }
        for (is_leader, is_fallen_into) in is_leader.iter_mut().zip(&is_fallen_into) {
            *is_leader |= !is_fallen_into;
        }
        Self {
            code,
            function,
            is_fallen_into,
            is_leader,
        }
    }

    fn apply_notes(&mut self, body: &Range<usize>, notes: &Notes, copies: &mut [Vec<usize>]) {
        let (mut previous, mut previous_open) = (None, None);
        let mut holds_entry = false;
        // Where only some loops are marked, the other code is treated as one more region, `outside`.
        let has_gaps = self.function.region_index(0).is_none();
        let outside = self.function.regions().len();
        for &(offset, mark) in notes {
            let at = body.start + offset;
            let since = previous.replace(at);
            if mark == Mark::MarkerCode {
                continue;
            }
            let since_open = previous_open.replace(at);
            if mark == Mark::Open(None) && has_gaps && at < body.end {
                self.code[at].region = Some(outside);
            }
            let Mark::Open(Some(number)) = mark else {
                continue;
            };
            let Some(region) = self.function.region_index(number) else {
                continue;
            };
            holds_entry |= number == 0;
            // The first note behind a marker is that marker's. Any other restates what is open.
            if offset > 0 && since != Some(at) && self.code[at - 1].role == Role::Marker {
                let start = self.start_of_region(at - 1, since_open);
                copies[region].push(start);
                for instruction in &mut self.code[start..at] {
                    instruction.region = Some(region);
                }
            } else if at < body.end {
                self.code[at].region = Some(region);
            }
        }
        if (holds_entry || has_gaps) && !body.is_empty() {
            (self.code[body.start].region).get_or_insert(if has_gaps { outside } else { 0 });
        }
    }

    /// The first instruction of the region whose start marker ends at `marker`. `since` is where
    /// the last note that says what is open lies.
    fn start_of_region(&self, marker: usize, since: Option<usize>) -> usize {
        let earliest = since.unwrap_or(0);
        let leader = (earliest..=marker).rfind(|&at| self.is_leader[at]);
        match leader {
            // What is scheduled ahead of the marker runs as often as the block does.
            Some(leader) if self.function.has_blocks() && self.code[leader].region.is_none() => {
                leader
            }
            _ => (leader.unwrap_or(earliest)..=marker)
                .rev()
                .take_while(|&at| self.code[at].role == Role::Marker)
                .last()
                .unwrap_or(marker),
        }
    }

    /// Passes the regions of the instructions in `from` on to the code that they lead to: first to
    /// what they fall into, and then to what they jump to.
    fn spread(&mut self, from: Range<usize>) {
        let mut jumps = VecDeque::new();
        for at in from {
            self.fall_from(at, &mut jumps);
        }
        while let Some((target, region)) = jumps.pop_front() {
            if self.code[target].region.is_none() {
                self.code[target].region = Some(self.region_on_edge(region, target));
                self.fall_from(target, &mut jumps);
            }
        }
    }

    fn fall_from(&mut self, mut at: usize, jumps: &mut VecDeque<(usize, usize)>) {
        let Some(mut region) = self.code[at].region else {
            return;
        };
        loop {
            jumps.extend(self.code[at].jumps_to.map(|target| (target, region)));
            at += 1;
            if self.is_fallen_into.get(at) != Some(&true) || self.code[at].region.is_some() {
                return;
            }
            if self.is_leader[at] {
                region = self.region_on_edge(region, at);
            }
            self.code[at].region = Some(region);
        }
    }

    /// The region for the code at `at`, to which `from` leads. Code on the way out of a loop does not
    /// run each time round, so it goes to the block that it leads to.
    fn region_on_edge(&self, from: usize, at: usize) -> usize {
        let loops = |region| self.function.loops_around(region);
        let Some(header) = loops(from).next().filter(|_| self.function.has_blocks()) else {
            return from;
        };
        let branches =
            |it: &MachineInstruction| it.decoded.flow_control() == FlowControl::ConditionalBranch;
        let end = self
            .path_from(at)
            .find(|it| it.region.is_some() || branches(it));
        let ahead = end.and_then(|it| it.region);
        ahead
            .filter(|&to| !loops(to).any(|it| it == header))
            .unwrap_or(from)
    }

    /// Gives a region to padding, and to the code that only a jump table or the unwinder reaches.
    fn adopt_unreached(&mut self) {
        // For each successor of a region that jumps through a table, that region.
        let mut dispatchers = HashMap::new();
        let mut seen = vec![false; self.function.regions().len()];
        for jump in self
            .code
            .iter()
            .filter(|it| it.decoded.is_jmp_near_indirect())
        {
            if let Some(region) = jump
                .region
                .filter(|&it| it < seen.len() && !std::mem::replace(&mut seen[it], true))
            {
                dispatchers.extend(self.function.successors(region).map(|to| (to, region)));
            }
        }
        for at in 0..self.code.len() {
            if self.code[at].region.is_some() || seen.is_empty() {
                continue;
            }
            let before = at.checked_sub(1).and_then(|it| self.code[it].region);
            let ahead = self.path_from(at).find_map(|it| it.region);
            let source = ahead.map(|region| *dispatchers.get(&region).unwrap_or(&region));
            self.code[at].region = source.or(before);
            self.spread(at..at + 1);
        }
    }

    /// The code that runs from `at` on, if no conditional branch is taken.
    fn path_from(&self, at: usize) -> impl Iterator<Item = &MachineInstruction> {
        let path = std::iter::successors(Some(at), |&at| {
            let falls = self.is_fallen_into.get(at + 1) == Some(&true);
            falls.then_some(at + 1).or(self.code[at].jumps_to)
        });
        path.take(MAX_GLUE).map(|at| &self.code[at])
    }
}
