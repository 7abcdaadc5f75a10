//! Deciding what a firing comes to: left out, reused, or queued for a slot.

use crate::matching::{Firing, list_keys};
use crate::queue::Job;
use crate::routing::Address;
use crate::token::Gap;
use crate::{Core, Effect, Past, Reading, fingerprint};
use levada_model::expr::{Expr, Scope};
use levada_model::plan::{Action, Step};
use levada_model::record::{Failure, Fate, Problem};
use levada_model::{Activation, Errand, Meta};

/// How many firings of one node are dealt with before deeper nodes get their turn.
const TURN: usize = 1024;

impl Core {
    pub(crate) fn fire(&mut self, at: Address, past: &mut impl Past) {
        let plan = self.plan.clone();
        let step = &plan[at.step];
        for _ in 0..TURN {
            let node = self.nodes.get_mut(&at);
            let Some(firing) = node.and_then(|node| node.next_firing(&self.ledger)) else {
                self.awake.remove(&at);
                if self.nodes.get(&at).is_some_and(|node| node.is_over()) {
                    self.close_node(at);
                }
                return;
            };
            match firing {
                Firing::Call(call) => {
                    match step.when.as_ref().map(|when| holds(when, step, &call, &call.meta)) {
                        Some(Ok(false)) => self.leave_out(at, call, Fate::Declined, Gap::Skipped),
                        Some(Err(why)) => self.refuse(at, call, format!("`when`: {why}")),
                        _ => self.activate(at, call, past),
                    }
                }
                Firing::Instance(instance) => self.reuse_or_queue(at, instance, past),
                Firing::Gap(call, gap) => self.pass_gap(at, call, gap),
                Firing::Refused(call, why) => self.refuse(at, call, why),
                Firing::Unmatched(binding, calls) => self.refuse_unmatched(at, binding, calls),
            }
        }
    }

    fn activate(&mut self, at: Address, call: Activation, past: &mut impl Past) {
        let Some(node) = self.nodes.get_mut(&at) else { return };
        if let Some(instances) = &mut node.instances {
            if let Err((call, why)) = instances.feed(call) {
                self.refuse(at, *call, why);
            }
        } else if matches!(self.plan[at.step].action, Action::Workflow { .. }) {
            node.unfinished += 1;
            self.call(at, call);
        } else {
            self.reuse_or_queue(at, call, past);
        }
    }

    fn reuse_or_queue(&mut self, at: Address, mut activation: Activation, past: &mut impl Past) {
        let wiring = &self.wiring.steps[at.step.index()];
        let (signature, buffer) = (wiring.signature, &mut self.fingerprint_buffer);
        activation.fingerprint =
            fingerprint::of_activation(signature, &wiring.identity, &activation, buffer);
        let outward = std::iter::successors(Some(at), |at| self.frames.get(&at.frame)?.caller);
        let rounds = outward.map(|at| at.round);
        let repeats = !self.plan.loops.is_empty() && rounds.clone().any(|round| round > 1);
        if repeats || self.plan[at.step].question().is_some() {
            activation.fingerprint = fingerprint::in_rounds(activation.fingerprint, rounds);
        }
        let recall = || past.recall(at.step, signature, activation.fingerprint, &activation.key);
        // What an earlier pass of this run executed stands, even for a step that is never reused.
        let own = wiring.stands_from..=self.ledger.run;
        let found =
            (wiring.reusable || self.pass > 0 || own.start() < own.end()).then(recall).flatten();
        let found = found.filter(|(record, outputs)| {
            (wiring.reusable || own.contains(&record.run))
                && !(wiring.needs_bytes && outputs.iter().any(|output| output.content.is_dropped()))
        });
        if let Some((record, mut outputs)) = found {
            self.take_rank(at.step, &activation.key);
            self.losses.revive(&mut outputs);
            self.attach_recipe(at, &activation, record, &mut outputs);
            let fate = if record.run == self.ledger.run { Fate::Executed } else { Fate::Reused };
            return self.succeed(at, &activation, fate(record), &outputs);
        }
        if let Some((failure, last)) = self.setbacks.failure_of(at, &activation) {
            return self.fail(at, activation, failure, Some(last));
        }
        let Some(job) = self.screen(at, activation) else { return };
        if let Some(node) = self.nodes.get_mut(&at) {
            node.unfinished += 1;
        }
        if let Some(job) = self.enter_race(job, past) {
            self.queue(job);
        }
    }

    pub(crate) fn queue(&mut self, mut job: Job) {
        let step = job.ticket.at.step;
        self.setbacks.brand(&mut job);
        if self.dry_run {
            self.ledger.tallies[step.index()].queued += 1;
            self.ledger.effects.push(Effect::Due(step, job.activation.key.clone()));
        } else if self.scheduler.is_claimed(&job) {
            return self.scheduler.enqueue(job);
        }
        if let Some(job) = self.supply_inputs(job).filter(|_| !self.dry_run) {
            self.hand_out(job);
        }
    }

    /// Fills the idle slots, and says whether it took anything from the queues.
    pub(crate) fn dispatch(&mut self) -> bool {
        let mut changed = false;
        let is_reading = self.inputs.iter().any(|&input| input != Reading::Over);
        while let Some((pick, mut batch)) = self.scheduler.next_batch(is_reading) {
            changed = true;
            self.withdraw_losers(&mut batch);
            if self.scheduler.is_fleet() && pick.errand != Errand::Collect {
                batch = self.sift(batch);
            }
            let task = self.scheduler.start(pick, batch, self.keeps[pick.step.index()]);
            self.ledger.effects.extend(task.map(Effect::Start));
        }
        changed
    }

    fn pass_gap(&mut self, at: Address, call: Activation, gap: Gap) {
        match gap {
            // A hole from outside the loop comes to every round, also after its group has left.
            _ if self.has_left_before(at, &call.key) => self.emit_hole(at, &call, Gap::Left),
            Gap::Left => self.emit_hole(at, &call, gap),
            Gap::Skipped => self.leave_out(at, call, Fate::Skipped, gap),
            Gap::Failed(_) => self.leave_out(at, call, Fate::Blocked, gap),
        }
    }

    fn refuse(&mut self, at: Address, call: Activation, why: String) {
        self.fail(at, call, Failure::invalid(why), None);
    }

    fn refuse_unmatched(&mut self, at: Address, binding: usize, calls: Vec<Activation>) {
        let name = self.plan[at.step].bindings[binding].name.clone();
        let keys = list_keys(calls.iter().map(|call| call.key.clone()));
        let hint = "to leave such keys out, add `unmatched: skip` to the step";
        let (cause, hint) = match self.plan[at.step].action {
            Action::Cwl { .. } => ("arrays differ in length", "`dotproduct` needs equal lengths"),
            _ => ("unmatched keys", hint),
        };
        let failure = Failure::invalid(format!("{cause}: `{name}` has nothing for {keys}\n{hint}"));
        self.ledger.tell(Problem { step: at.step, key: None, failure, log: None, attempts: 0 });
        for call in calls {
            let failure = Failure::invalid(format!("`{name}` has nothing for this key\n{hint}"));
            self.leave_out(at, call, Fate::Failed { failure, record: None }, Gap::failed(at.step));
        }
    }
}

/// Evaluates `when` or `until` for one activation.
pub fn holds(
    condition: &Expr,
    step: &Step,
    call: &Activation,
    meta: &Meta,
) -> Result<bool, String> {
    let input = |name: &str| call.args.get(step.bindings.iter().position(|b| b.name == name)?);
    condition.holds(&Scope { key: &call.key, meta, params: &step.params, input: &input })
}
