//! What `first` means beyond its own node: a rerun keeps the choice, and losers are withdrawn.

use crate::matching::{First, Standing};
use crate::queue::Job;
use crate::routing::Address;
use crate::token::{Gap, Signal};
use crate::wiring::Consumer;
use crate::{Core, Past, fingerprint};
use levada_model::record::{Attempt, Fate, Output, Record};
use levada_model::{Content, Digest, Key, Place};

impl Core {
    /// Delivers a signal to a `first` binding.
    pub(crate) fn race(
        &mut self,
        to: Address,
        consumer: Consumer,
        signal: Signal,
        past: &mut impl Past,
    ) {
        let key = if let Signal::Token(token) = &signal { Some(token.key().clone()) } else { None };
        key.iter().for_each(|key| self.open_race(to, consumer.binding, key, past));
        if let Some(first) = self.first(to, consumer.binding) {
            first.receive(consumer.branch, signal);
        }
        self.collect_decisions(to, consumer.binding);
        key.iter().for_each(|key| self.withdraw_questions(key));
    }

    /// Returns a job unless it may turn out not to be needed: it only serves a branch that lost in
    /// an earlier run, and the winner of that run may still be reused.
    pub(crate) fn enter_race(&mut self, job: Job, past: &mut impl Past) -> Option<Job> {
        let Some((to, served)) = self.race_served(job.ticket.at) else { return Some(job) };
        self.open_race(to, served.binding, &job.activation.key, past);
        let Some(first) = self.first(to, served.binding) else { return Some(job) };
        let job = match first.standing(served.branch, &job.activation.key) {
            Standing::Open => Some(job),
            Standing::Favourite => {
                first.drop_favourite(&job.activation.key);
                Some(job)
            }
            Standing::Outsider => {
                first.hold(job);
                None
            }
            Standing::Lost => {
                self.withdraw(job);
                None
            }
        };
        self.collect_decisions(to, served.binding);
        job
    }

    pub(crate) fn withdraw_losers(&mut self, batch: &mut Vec<Job>) {
        if batch.first().is_some_and(|job| self.race_served(job.ticket.at).is_some()) {
            let lost = |job: &mut Job| {
                job.ticket.rebuilds.is_none() && self.has_lost(job.ticket.at, &job.activation.key)
            };
            let losers: Vec<_> = batch.extract_if(.., lost).collect();
            losers.into_iter().for_each(|job| self.withdraw(job));
        }
    }

    pub(crate) fn withdraw(&mut self, job: Job) {
        self.leave_out(job.ticket.at, job.activation, Fate::Withdrawn, Gap::Skipped);
        self.release(job.ticket.at);
    }

    pub(crate) fn race_served(&self, at: Address) -> Option<(Address, Consumer)> {
        let served = self.wiring.steps[at.step.index()].serves?;
        Some((Address { step: served.step, ..at }, served))
    }

    fn first(&mut self, at: Address, binding: usize) -> Option<&mut First> {
        self.nodes.get_mut(&at)?.first(binding)
    }

    pub(crate) fn has_lost(&mut self, at: Address, key: &Key) -> bool {
        self.race_served(at).is_some_and(|(to, served)| {
            self.first(to, served.binding)
                .is_some_and(|f| f.standing(served.branch, key) == Standing::Lost)
        })
    }

    /// Choices are records too: one for each key, whose output is the winning branch.
    fn choice_signature(&self, at: Address, binding: usize) -> Digest {
        let (step, round) = (&self.plan[at.step], at.round.to_string());
        let streams =
            step.bindings[binding].streams.iter().map(|&stream| self.plan[stream].name.as_str());
        Digest::of_parts(["first", &self.plan.name, &step.name, &round].into_iter().chain(streams))
    }

    fn open_race(&mut self, at: Address, binding: usize, key: &Key, past: &mut impl Past) {
        if self.first(at, binding).is_none_or(|first| first.knows(key)) {
            return;
        }
        let signature = self.choice_signature(at, binding);
        let choice = past.recall(at.step, signature, fingerprint::of_key(signature, key), key);
        let favourite = choice.and_then(|(_, outputs)| match &outputs.first()?.content.place {
            Place::Inline(bytes) => Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize),
            _ => None,
        });
        if let Some(first) = self.first(at, binding) {
            first.open(key.clone(), favourite);
        }
    }

    fn collect_decisions(&mut self, at: Address, binding: usize) {
        let Some(node) = self.nodes.get_mut(&at) else { return };
        let (choices, released) = node.take_decisions(binding);
        self.awake.insert(at);
        for job in released {
            if self.has_lost(job.ticket.at, &job.activation.key) {
                self.withdraw(job)
            } else {
                self.queue(job)
            }
        }
        if choices.is_empty() {
            return;
        }
        let signature = self.choice_signature(at, binding);
        for (key, branch) in choices {
            self.cancel_losers(at, &key);
            self.withdraw_questions(&key);
            let output = Output::new("", Content::inline(&(branch as u32).to_le_bytes()));
            let result = Ok([output].into());
            let attempt = Attempt { started: 0, nanos: 0, peak_memory: 0, log: None, result };
            let record = Record {
                fingerprint: fingerprint::of_key(signature, &key),
                input_size: 0,
                attempt,
            };
            self.ledger.record_alone(signature, key, record);
        }
    }

    /// Only slow activations are worth killing, and those run alone.
    fn cancel_losers(&mut self, race: Address, key: &Key) {
        let alone = self.scheduler.running().filter(|(_, task)| {
            matches!(&task.tickets[..], [only] if only.rebuilds.is_none()) && task.first_key == *key
        });
        let suspects: Vec<_> =
            alone.map(|(slot, task)| (task.cancel(slot), task.tickets[0].at)).collect();
        for (cancel, at) in suspects {
            if at.frame == race.frame && self.has_lost(at, key) {
                self.ledger.effects.push(cancel);
            }
        }
    }
}
