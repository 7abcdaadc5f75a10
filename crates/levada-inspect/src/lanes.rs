//! Laying activations side by side on a timeline.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// One machine's. An activation takes the lowest that is free.
#[derive(Default)]
pub struct Lanes {
    /// Each with the time at which it comes free.
    busy: BinaryHeap<Reverse<(u64, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
}

impl Lanes {
    /// Calls come in the order of `start`.
    pub fn take(&mut self, start: u64, end: u64) -> usize {
        while let Some(&Reverse((_, lane))) = self.busy.peek().filter(|it| it.0.0 <= start) {
            self.free.push(Reverse(lane));
            self.busy.pop();
        }
        let lane = self.free.pop().map_or(self.busy.len(), |Reverse(lane)| lane);
        self.busy.push(Reverse((end, lane)));
        lane
    }
}
