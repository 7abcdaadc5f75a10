//! A loop in a net. Once all its parts have ended, their endings are either wiped for another round
//! or handed to what lies outside.

use super::Loop;
use super::routed::{Ending, Router};

impl Router<'_> {
    pub fn add_loop(&mut self, cycle: usize) {
        let Loop { closer, ends, most_rounds, within } = self.flow.loops[cycle];
        let name = &self.flow.steps[closer].name;
        let parts = self.flow.steps.iter().filter(|step| step.in_loop == Some(cycle)).count()
            + self.flow.loops.iter().filter(|inner| inner.within == Some(cycle)).count();
        let all_ended = (self.ended[cycle], parts as u32);
        let more = most_rounds.saturating_sub(1);
        let [left, spent, again, leaving, out] =
            [("rounds", more), ("spent", 0), ("again", 0), ("leaving", 0), ("out", 0)]
                .map(|(what, tokens)| self.net.add_place(format!("{what}_{name}"), tokens));

        for (ending, place) in self.places_of(closer, Some(cycle)) {
            let (what, weight) = if ending == Ending::Done {
                ("leave".into(), ends)
            } else {
                (format!("leave_{}", ending.word()), 1.0)
            };
            let (takes, gives) = (vec![all_ended, (place, 1)], vec![(place, 1), (leaving, 1)]);
            self.weighted(format!("{what}_{name}"), weight, takes, gives);
        }
        let [done, failed] =
            [Ending::Done, Ending::Failed].map(|it| self.place(closer, Some(cycle), it));
        let (takes, gives) =
            (vec![all_ended, (done, 1), (left, 1)], vec![(done, 1), (spent, 1), (again, 1)]);
        self.weighted(format!("repeat_{name}"), 1.0 - ends, takes, gives);
        let takes = vec![all_ended, (done, 1), (spent, more)];
        let gives = vec![(failed, 1), (spent, more), (leaving, 1)];
        self.weighted(format!("exhaust_{name}"), 1.0 - ends, takes, gives);

        // With the count put back, what follows the loop has the same markings after any round.
        self.route(format!("refill_{name}"), 1.0, &[spent], &[leaving], &[left]);
        let (takes, gives) = (vec![(leaving, 1), (left, more)], vec![(out, 1), (left, more)]);
        self.weighted(format!("refilled_{name}"), 1.0, takes, gives);

        let is_member = |&step: &usize| self.loops_of(step).any(|own| own == cycle);
        let members: Vec<_> = (0..self.flow.steps.len()).filter(is_member).collect();
        let armed: Vec<_> = members.iter().flat_map(|&step| self.armed[step].clone()).collect();
        let wiped = self.sweep(cycle, &members, again, false);
        self.route(format!("restart_{name}"), 1.0, &[wiped], &[], &armed);
        let handed = self.sweep(cycle, &members, out, true);
        let outer = within.map(|outer| self.ended[outer]);
        self.route(format!("end_{name}"), 1.0, &[handed], &[], outer.as_slice());
    }

    /// Takes each member's ending in turn. Returns the place that is marked after the last.
    fn sweep(&mut self, cycle: usize, members: &[usize], start: usize, hands_on: bool) -> usize {
        let within = self.flow.loops[cycle].within;
        let what = if hands_on { "hand" } else { "wipe" };
        members.iter().fold(start, |from, &step| {
            let name = &self.flow.steps[step].name;
            let to = self.net.add_place(format!("after_{what}_{name}"), 0);
            for (ending, place) in self.places_of(step, Some(cycle)) {
                let outer = hands_on.then(|| self.place(step, within, ending));
                let gives: Vec<_> = outer.into_iter().chain([to]).collect();
                self.route(
                    format!("{what}_{}_{name}", ending.word()),
                    1.0,
                    &[from, place],
                    &[],
                    &gives,
                );
            }
            to
        })
    }
}
