//! Minimum s-t cut, by push-relabel, in waves that run from the highest node down.
//!
//! The simpler method of augmenting paths takes quadratic time on long chains, and straight-line
//! code gives such chains.

/// A directed graph with capacities. The source and the sink are implicit.
///
/// The sum of all capacities must fit an `i128`.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// For each node, the capacity from the source minus the capacity to the sink.
    supply: Vec<i128>,
    links: Vec<([usize; 2], [i128; 2])>,
}

impl Network {
    /// Adds a node with an arc from the source and an arc to the sink. Nodes count up from 0.
    pub fn add_node(&mut self, from_source: i128, to_sink: i128) -> usize {
        self.supply.push(from_source - to_sink);
        self.supply.len() - 1
    }

    /// Adds an arc each way between two nodes. No capacity is negative.
    pub fn link(&mut self, a: usize, b: usize, a_to_b: i128, b_to_a: i128) {
        if a != b && (a_to_b > 0 || b_to_a > 0) {
            self.links.push(([a, b], [a_to_b, b_to_a]));
        }
    }

    /// For each node, whether a minimum cut has it on the sink's side.
    /// Of all minimum cuts, this is the one with the fewest nodes there.
    pub fn sink_side(self) -> Vec<bool> {
        let mut flow = Preflow::new(self);
        flow.relabel_all();
        while let Some(node) = flow.next_active() {
            flow.discharge(node);
            if flow.work > 4 * flow.excess.len() + flow.arcs.len() {
                flow.relabel_all();
            }
        }
        flow.relabel_all();
        flow.height
            .iter()
            .map(|&height| height != CUT_OFF)
            .collect()
    }
}

/// The height of a node that cannot reach the sink.
const CUT_OFF: usize = usize::MAX;

#[derive(Clone, Copy, Default)]
struct Arc {
    room: i128,
    to: usize,
    reverse: usize,
}

struct Preflow {
    /// Node `n` owns `arcs[first_arc[n]..first_arc[n + 1]]`.
    first_arc: Vec<usize>,
    arcs: Vec<Arc>,
    next_arc: Vec<usize>,
    /// Each node's inflow minus its outflow. It is negative where the arc to the sink still has
    /// room.
    excess: Vec<i128>,
    /// A lower bound on the distance to a node with negative excess.
    height: Vec<usize>,
    /// The nodes of each height. No level is empty.
    levels: Vec<Vec<usize>>,
    place_in_level: Vec<usize>,
    /// The active nodes of each height: those with positive excess.
    active: Vec<Vec<usize>>,
    /// The height that the current wave has come down to. Nodes above it wait for the next.
    wave: usize,
    /// The height at which the next wave starts, if any node waits for it.
    next_wave: Option<usize>,
    /// Steps taken since heights were last exact.
    work: usize,
}

impl Preflow {
    fn new(network: Network) -> Self {
        let nodes = network.supply.len();
        let mut first_arc = vec![0; nodes + 1];
        for &end in network.links.iter().flat_map(|(ends, _)| ends) {
            first_arc[end + 1] += 1;
        }
        for node in 0..nodes {
            first_arc[node + 1] += first_arc[node];
        }
        let mut next_arc = first_arc.clone();
        let mut arcs = vec![Arc::default(); first_arc[nodes]];
        for ([a, b], [a_to_b, b_to_a]) in network.links {
            let (out, back) = (next_arc[a], next_arc[b]);
            arcs[out] = Arc {
                room: a_to_b,
                to: b,
                reverse: back,
            };
            arcs[back] = Arc {
                room: b_to_a,
                to: a,
                reverse: out,
            };
            next_arc[a] += 1;
            next_arc[b] += 1;
        }
        Self {
            first_arc,
            arcs,
            next_arc,
            excess: network.supply,
            height: vec![CUT_OFF; nodes],
            levels: Vec::new(),
            place_in_level: vec![0; nodes],
            active: vec![Vec::new(); nodes + 1],
            wave: 0,
            next_wave: None,
            work: 0,
        }
    }

    /// Makes every height exact, by a breadth-first search back from the sink.
    fn relabel_all(&mut self) {
        self.height.fill(CUT_OFF);
        self.levels.clear();
        self.active.iter_mut().for_each(Vec::clear);
        self.next_arc.copy_from_slice(&self.first_arc);
        (self.work, self.wave, self.next_wave) = (0, 0, None);
        let mut queue: Vec<usize> = (0..self.excess.len())
            .filter(|&node| self.excess[node] < 0)
            .collect();
        queue.iter().for_each(|&node| self.place(node, 0));
        let mut done = 0;
        while let Some(&node) = queue.get(done) {
            done += 1;
            if self.excess[node] > 0 {
                self.activate(node);
            }
            for at in self.first_arc[node]..self.first_arc[node + 1] {
                let Arc { to, reverse, .. } = self.arcs[at];
                if self.height[to] == CUT_OFF && self.arcs[reverse].room > 0 {
                    self.place(to, self.height[node] + 1);
                    queue.push(to);
                }
            }
        }
    }

    fn place(&mut self, node: usize, height: usize) {
        if height == self.levels.len() {
            self.levels.push(Vec::new());
        }
        self.height[node] = height;
        self.place_in_level[node] = self.levels[height].len();
        self.levels[height].push(node);
    }

    fn activate(&mut self, node: usize) {
        self.active[self.height[node]].push(node);
        if self.height[node] > self.wave {
            self.next_wave = self.next_wave.max(Some(self.height[node]));
        }
    }

    fn next_active(&mut self) -> Option<usize> {
        loop {
            self.work += 1;
            match self.active[self.wave].pop() {
                Some(node) if self.height[node] == CUT_OFF => {}
                Some(node) => return Some(node),
                None => self.wave = self.wave.checked_sub(1).or_else(|| self.next_wave.take())?,
            }
        }
    }

    fn discharge(&mut self, node: usize) {
        for at in self.next_arc[node]..self.first_arc[node + 1] {
            let Arc { room, to, reverse } = self.arcs[at];
            if room == 0 || self.height[to].checked_add(1) != Some(self.height[node]) {
                continue;
            }
            let pushed = room.min(self.excess[node]);
            self.arcs[at].room -= pushed;
            self.arcs[reverse].room += pushed;
            self.excess[node] -= pushed;
            self.excess[to] += pushed;
            if (1..=pushed).contains(&self.excess[to]) {
                self.activate(to);
            }
            if self.excess[node] == 0 {
                self.next_arc[node] = at;
                return;
            }
        }
        self.relabel(node);
    }

    /// Lifts an active node that has nowhere to push.
    fn relabel(&mut self, node: usize) {
        let height = self.height[node];
        let level = &mut self.levels[height];
        if level.len() == 1 {
            // This level is about to be empty, so no node at or above it can reach the sink.
            for stranded in self.levels.drain(height..).flatten() {
                self.height[stranded] = CUT_OFF;
            }
            return;
        }
        let place = self.place_in_level[node];
        level.swap_remove(place);
        if let Some(&moved) = level.get(place) {
            self.place_in_level[moved] = place;
        }
        self.height[node] = CUT_OFF;
        self.next_arc[node] = self.first_arc[node];
        let arcs = &self.arcs[self.first_arc[node]..self.first_arc[node + 1]];
        self.work += arcs.len() + 8;
        let open = arcs.iter().filter(|arc| arc.room > 0);
        if let Some(lowest @ ..CUT_OFF) = open.map(|arc| self.height[arc.to]).min() {
            self.place(node, lowest + 1);
            self.activate(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Network;

    const NODES: usize = 40;
    const SOURCE: usize = NODES;
    const SINK: usize = NODES + 1;

    /// Ford and Fulkerson's method, one unit at a time. Returns the nodes that still reach the sink.
    fn by_augmenting_paths(mut room: [[i128; NODES + 2]; NODES + 2]) -> Vec<bool> {
        loop {
            let mut next = [None; NODES + 2];
            next[SINK] = Some(SINK);
            let mut pending = vec![SINK];
            while let Some(to) = pending.pop() {
                for from in 0..=SOURCE {
                    if room[from][to] > 0 && next[from].is_none() {
                        next[from] = Some(to);
                        pending.push(from);
                    }
                }
            }
            if next[SOURCE].is_none() {
                return next[..NODES].iter().map(Option::is_some).collect();
            }
            let mut from = SOURCE;
            while let Some(to) = next[from].filter(|_| from != SINK) {
                room[from][to] -= 1;
                room[to][from] += 1;
                from = to;
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn agrees_with_augmenting_paths(
            terminals in vec((0..6i128, 0..6i128), NODES),
            links in vec((0..NODES, 0..NODES, 0..6i128, 0..3i128), 0..120),
        ) {
            let mut network = Network::default();
            let mut room = [[0; NODES + 2]; NODES + 2];
            for (from_source, to_sink) in terminals {
                let node = network.add_node(from_source, to_sink);
                (room[SOURCE][node], room[node][SINK]) = (from_source, to_sink);
            }
            for (a, b, a_to_b, b_to_a) in links {
                network.link(a, b, a_to_b, b_to_a);
                room[a][b] += a_to_b;
                room[b][a] += b_to_a;
            }
            prop_assert_eq!(network.sink_side(), by_augmenting_paths(room));
        }
    }
}
