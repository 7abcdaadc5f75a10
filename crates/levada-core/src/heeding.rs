//! Starting risky activations first, and leaving out those that are to be withheld.

use crate::Core;
use crate::queue::Job;
use crate::routing::Address;
use crate::token::Gap;
use levada_model::advice::Cautions;
use levada_model::record::{Failure, Fate};
use levada_model::{Activation, Key, StepId};

#[derive(Default)]
pub struct Heeding {
    /// An activation's rank is taken out once it is met.
    cautions: Cautions,
    left_out: Vec<(StepId, Key, String)>,
}

impl Core {
    pub(crate) fn heed(&mut self, cautions: Cautions) {
        self.scheduler.expect_urgent_work(!cautions.ranks.is_empty());
        self.heeding.cautions = cautions;
    }

    /// The activations that were withheld, each with the reason.
    pub fn left_out(&self) -> &[(StepId, Key, String)] {
        &self.heeding.left_out
    }

    pub(crate) fn forget_left_out(&mut self) {
        self.heeding.left_out.clear();
    }

    /// Once all that have a rank have been met, whatever became of them, queues are short again.
    pub(crate) fn take_rank(&mut self, step: StepId, key: &Key) -> Option<u8> {
        let ranks = &mut self.heeding.cautions.ranks;
        if ranks.is_empty() {
            return None;
        }
        let rank = ranks.remove(&(step, key.clone()));
        self.scheduler.expect_urgent_work(!ranks.is_empty());
        rank
    }

    /// Gives a job its rank, or ends it here.
    pub(crate) fn screen(&mut self, at: Address, activation: Activation) -> Option<Job> {
        let Cautions { ranks, withheld } = &self.heeding.cautions;
        if ranks.is_empty() && withheld.is_empty() {
            return Some(Job::new(at, activation));
        }
        let name = (at.step, activation.key.clone());
        let rank = self.take_rank(at.step, &activation.key);
        let withheld = &self.heeding.cautions.withheld;
        let applies = |fingerprint| fingerprint == activation.fingerprint;
        let Some(withheld) = withheld.get(&name).filter(|it| it.fingerprint.is_none_or(applies))
        else {
            let mut job = Job::new(at, activation);
            job.ticket.rank = rank;
            return Some(job);
        };
        let failure = Failure::invalid(format!("left out as too risky: {}", withheld.reason));
        self.heeding.left_out.push((name.0, name.1, withheld.reason.clone()));
        // The rest of the run is what leaving it out is for, so `fail_fast` does not count it.
        let fail_fast = std::mem::take(&mut self.fail_fast);
        self.leave_out(
            at,
            activation,
            Fate::Failed { failure, record: None },
            Gap::failed(at.step),
        );
        self.fail_fast = fail_fast;
        None
    }
}
