//! A tap passes the accesses of the region of interest, or of chosen regions, to a listener.

use super::code::StepWork;
use crate::format::address_trace::{LineAccess, Moment};
use crate::format::ids::RegionId;

/// Listens to one rank's accesses.
pub struct Tap<'a> {
    /// The regions to listen to, with all that runs inside them. If there are none, it is all.
    pub regions: &'a [RegionId],
    /// The MPI rank. A program without MPI is rank 0.
    pub rank: u32,
    /// Whether to listen outside the region of interest too.
    pub wants_whole_run: bool,
    /// Whether the listener can do without times and without hits of the first level, which is much quicker.
    pub may_skim: bool,
    listener: &'a mut dyn FnMut(LineAccess, Moment),
    /// Whether the running code is listened to.
    pub(super) is_open: bool,
    /// The start of the running stretch. It advances only while the tap is open.
    start: Moment,
}

impl<'a> Tap<'a> {
    /// A tap on rank 0's region of interest.
    pub fn new(listener: &'a mut dyn FnMut(LineAccess, Moment)) -> Self {
        Self {
            regions: &[],
            rank: 0,
            wants_whole_run: false,
            may_skim: false,
            listener,
            is_open: false,
            start: Moment::default(),
        }
    }

    pub(super) fn wants(&self, mut open: impl Iterator<Item = RegionId>) -> bool {
        self.regions.is_empty() || open.any(|id| self.regions.contains(&id))
    }

    /// Passes on an access that came after `work` and `ns` within the running stretch.
    pub(super) fn tell(&mut self, access: LineAccess, work: StepWork, ns: f64) {
        let moment = self.after(work, ns);
        (self.listener)(access, moment);
    }

    pub(super) fn advance(&mut self, work: StepWork, ns: f64) {
        self.start = self.after(work, ns);
    }

    fn after(&self, work: StepWork, ns: f64) -> Moment {
        Moment {
            instructions: self.start.instructions + work.instructions(),
            ns: self.start.ns + ns,
        }
    }
}
