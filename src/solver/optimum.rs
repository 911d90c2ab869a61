//! The cheapest placement, as a minimum cut with the CPU as the source and PIM as the sink.

use super::cost::Costs;
use super::model::Model;
use crate::format::decisions::Side;
use crate::graph::min_cut::Network;

/// A time in Sniper's own unit. Whole numbers make the cut exact, ties included.
fn femtoseconds(ns: f64) -> i128 {
    (ns * 1e6).round() as i128
}

impl Model {
    /// A placement that no other beats. Where there are several, it is the one that offloads least.
    ///
    /// Each cost must be from 0 to [`MAX_COST_NS`](super::MAX_COST_NS).
    pub fn optimum(&self, costs: &Costs) -> Vec<Side> {
        // An arc is cut when its tail is on the CPU and its head on PIM.
        let mut network = Network::default();
        for region in &self.regions {
            network.add_node(femtoseconds(region.pim_ns), femtoseconds(region.cpu_ns));
        }
        let switch_cost = femtoseconds(costs.switch);
        for switch in &self.switches {
            let cost = switch_cost * i128::from(switch.count);
            network.link(switch.from, switch.to, cost, cost);
        }
        let transfer = [Side::Cpu, Side::Pim].map(|owner| femtoseconds(costs.transfer(owner)));
        for segment in &self.segments {
            let [from_cpu, from_pim] = transfer.map(|cost| cost * i128::from(segment.count));
            if let [other] = segment.others[..] {
                network.link(segment.head, other, from_cpu, from_pim);
                continue;
            }
            // The arcs go through one extra node, so that the segment is charged once, however many
            // of its regions are on the other side.
            for (out, back) in [(from_cpu, 0), (0, from_pim)] {
                let any_other = network.add_node(0, 0);
                network.link(segment.head, any_other, out, back);
                for &other in &segment.others {
                    network.link(any_other, other, out, back);
                }
            }
        }
        let on_pim = network.sink_side().into_iter().take(self.regions.len());
        on_pim
            .map(|on_pim| if on_pim { Side::Pim } else { Side::Cpu })
            .collect()
    }
}
