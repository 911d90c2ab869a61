//! Reads a replica: for each segment, the instructions that the ordinary build runs on the way to each
//! segment that can follow it.

use std::collections::VecDeque;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::micro_op::{Detail, MicroOp, Splitter};
use crate::format::memory_tag::Tag;

/// One way through a segment.
#[derive(Default)]
pub struct Route {
    /// The segment that it leads to. It is none for a return, or a jump through a table.
    pub next: Option<u32>,
    /// Twice its instructions, so that each arm of a `select`'s branch can count for a half.
    halves: u32,
    pub micro_ops: Vec<MicroOp>,
}

pub struct Routes {
    pub tag: Tag,
    /// There is at least one.
    routes: Vec<Route>,
}

impl Routes {
    /// The route that is taken when the segment's condition is as given, if that decides it.
    pub fn route(&self, condition: bool) -> Option<&Route> {
        match &self.routes[..] {
            [only] => Some(only),
            _ => Some(self.route_to(self.tag.successors[usize::from(condition)]?)),
        }
    }

    pub fn route_to(&self, next: u32) -> &Route {
        let find = |next| self.routes.binary_search_by_key(&next, |route| route.next);
        &self.routes[find(Some(next)).unwrap_or(0)]
    }

    /// After a `switch`, this is the way to its table, or else the mean of all ways.
    pub fn half_instructions(&self, condition: bool) -> u32 {
        let first = self.routes.first().filter(|route| route.next.is_none());
        let all = || self.routes.iter().map(|route| route.halves).sum::<u32>();
        let route = self.route(condition).or(first);
        route.map_or_else(|| all().div_ceil(self.routes.len() as u32), |it| it.halves)
    }
}

enum Item {
    Tag(Tag),
    Code(Instruction),
}

struct Listing {
    items: Vec<Item>,
    by_address: FxHashMap<u64, usize>,
}

/// The segments of the replica with this `code`, by number. It is empty if that is no replica.
pub fn segments(code: &[u8], address: u64) -> FxHashMap<u32, Routes> {
    let listing = Listing::new(code, address);
    let mut splitter = Splitter::new(address, listing.has_frame_pointer());
    let mut tags: Vec<_> = (listing.items.iter().enumerate())
        .filter_map(|(index, item)| match item {
            Item::Tag(tag) => Some((tag, index)),
            Item::Code(_) => None,
        })
        .collect();
    // The back end may copy a short block to several places.
    tags.sort_by_key(|(tag, _)| tag.number);
    tags.dedup_by_key(|(tag, _)| tag.number);

    // What runs before a tag and yet belongs to it: the prologue, or what follows a call.
    let prologue = listing.walks(0).into_iter().find(|walk| walk.0 == Some(0));
    let mut lead = (0, prologue.map(|walk| walk.1).unwrap_or_default());
    let mut segments = FxHashMap::default();
    for (tag, index) in tags {
        let (number, before) = std::mem::take(&mut lead);
        let before = if number == tag.number {
            &before[..]
        } else {
            &[]
        };
        let mut routes = Vec::new();
        for (next, mut walk) in listing.walks(index + 1) {
            if tag.returns_to_next
                && next == Some(tag.number + 1)
                && let Some(call) = walk
                    .iter()
                    .rposition(|(it, _)| it.mnemonic() == Mnemonic::Call)
            {
                lead = (tag.number + 1, walk.split_off(call + 1));
            }
            let (mut micro_ops, mut choices) = (Vec::new(), 0);
            let mut halves = 2 * (before.len() + walk.len());
            for (instruction, is_taken) in before {
                splitter.split(instruction, *is_taken, &mut micro_ops);
            }
            for (place, &(instruction, is_taken)) in walk.iter().enumerate() {
                splitter.split(instruction, is_taken, &mut micro_ops);
                if choices < tag.choices
                    && let Some(other) = listing.other_arm(instruction, is_taken, next)
                    && let Some(branch) = micro_ops.last_mut()
                {
                    halves += other.saturating_sub(walk.len() - place - 1);
                    branch.detail = Detail::Choice(instruction.ip32(), choices);
                    choices += 1;
                }
            }
            routes.push(Route {
                next,
                halves: halves as u32,
                micro_ops,
            });
        }
        routes.sort_by_key(|route| route.next);
        if routes.is_empty() {
            routes.push(Route::default());
        }
        let tag = tag.clone();
        segments.insert(tag.number, Routes { tag, routes });
    }
    segments
}

/// The tag that ends a walk, and its instructions, each with whether it jumps.
type Walk<'a> = (Option<u32>, Vec<(&'a Instruction, bool)>);

impl Listing {
    fn new(code: &[u8], address: u64) -> Self {
        let (mut items, mut by_address, mut at) = (Vec::new(), FxHashMap::default(), 0);
        let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
        while at < code.len() && decoder.set_position(at).is_ok() {
            by_address.insert(address + at as u64, items.len());
            if let Some((tag, length)) = Tag::decode(&code[at..]) {
                items.push(Item::Tag(tag));
                at += length;
            } else {
                decoder.set_ip(address + at as u64);
                let instruction = decoder.decode();
                items.push(Item::Code(instruction));
                at += instruction.len().max(1);
            }
        }
        Self { items, by_address }
    }

    fn has_frame_pointer(&self) -> bool {
        self.items.windows(2).any(|pair| {
            matches!(pair, [Item::Code(push), Item::Code(copy)]
                if push.mnemonic() == Mnemonic::Push
                    && copy.mnemonic() == Mnemonic::Mov
                    && (copy.op0_register(), copy.op1_register()) == (Register::RBP, Register::RSP))
        })
    }

    /// The shortest walk from item `start` to each tag, and out of the function.
    fn walks(&self, start: usize) -> Vec<Walk<'_>> {
        let mut came_from = FxHashMap::from_iter([(start, None)]);
        let (mut walks, mut ends) = (Vec::new(), FxHashSet::default());
        let mut queue = VecDeque::from([start]);
        while let Some(at) = queue.pop_front() {
            let (end, last) = match self.items.get(at) {
                Some(Item::Tag(tag)) => (Some(tag.number), None),
                Some(Item::Code(instruction)) => {
                    let onward = self.onward(at, instruction);
                    for (next, is_taken) in onward.into_iter().zip([false, true]) {
                        if let Some(next) = next.filter(|next| !came_from.contains_key(next)) {
                            came_from.insert(next, Some((at, instruction, is_taken)));
                            queue.push_back(next);
                        }
                    }
                    if onward != [None; 2] {
                        continue;
                    }
                    (None, Some((instruction, true)))
                }
                None => (None, None),
            };
            if ends.insert(end) {
                let earlier = std::iter::successors(came_from[&at], |step| came_from[&step.0]);
                let mut walk: Vec<_> = last
                    .into_iter()
                    .chain(earlier.map(|it| (it.1, it.2)))
                    .collect();
                walk.reverse();
                walks.push((end, walk));
            }
        }
        walks
    }

    /// If `instruction` is a branch that also leads to `end` when it goes the other way, the length of that walk.
    fn other_arm(
        &self,
        instruction: &Instruction,
        is_taken: bool,
        end: Option<u32>,
    ) -> Option<usize> {
        let [Some(onward), Some(target)] =
            self.onward(*self.by_address.get(&instruction.ip())?, instruction)
        else {
            return None;
        };
        let mut walks = self
            .walks(if is_taken { onward } else { target })
            .into_iter();
        walks.find_map(|(other_end, walk)| (other_end == end).then_some(walk.len()))
    }

    /// The items that can follow `instruction` if it does not jump, and if it does.
    fn onward(&self, at: usize, instruction: &Instruction) -> [Option<usize>; 2] {
        let target = (instruction.op0_kind() == OpKind::NearBranch64)
            .then(|| {
                self.by_address
                    .get(&instruction.near_branch_target())
                    .copied()
            })
            .flatten();
        match instruction.flow_control() {
            FlowControl::ConditionalBranch => [Some(at + 1), target],
            FlowControl::UnconditionalBranch => [None, target],
            FlowControl::IndirectBranch | FlowControl::Return | FlowControl::Exception => [None; 2],
            _ => [Some(at + 1), None],
        }
    }
}
