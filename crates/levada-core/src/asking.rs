//! Activations that people, events and the clock answer. They take no slot.

use crate::queue::Job;
use crate::token::Gap;
use crate::{Core, Effect};
use levada_model::question::{Asked, MOST_SHOWN, Reply};
use levada_model::record::{Failure, Fate, Record};
use levada_model::{Fingerprint, Key};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Questions {
    open: FxHashMap<Fingerprint, Job>,
    /// Those that may be withdrawn when a `first` is decided.
    racing: FxHashMap<Key, Vec<Fingerprint>>,
}

impl Core {
    /// Whether some activation awaits an answer, and the run would go on with it.
    pub fn is_waiting(&self) -> bool {
        !self.questions.open.is_empty() && !self.stopped
    }

    pub fn awaits(&self, question: Fingerprint) -> bool {
        self.questions.open.contains_key(&question)
    }

    /// For a job whose inputs are all there.
    pub(crate) fn hand_out(&mut self, job: Job) {
        let (at, activation) = (job.ticket.at, &job.activation);
        let Some(question) = self.plan[at.step].question() else {
            return self.scheduler.enqueue(job);
        };
        if question.form().is_some() && activation.documents().nth(MOST_SHOWN).is_some() {
            let why = format!("a task shows at most {MOST_SHOWN} documents; ask about a summary");
            self.fail(at, job.activation, Failure::invalid(why), None);
            return self.release(at);
        }
        if self.has_lost(at, &activation.key) {
            return self.withdraw(job);
        }
        if self.race_served(at).is_some() {
            let racing = self.questions.racing.entry(activation.key.clone());
            racing.or_default().push(activation.fingerprint);
        }
        let asked = Asked { step: at.step, round: at.round, activation: activation.clone() };
        self.ledger.effects.push(Effect::Ask(asked));
        self.ledger.tallies[at.step.index()].waiting += 1;
        self.questions.open.insert(activation.fingerprint, job);
    }

    fn close_question(&mut self, question: Fingerprint) -> Option<Job> {
        let job = self.questions.open.remove(&question)?;
        self.ledger.tallies[job.ticket.at.step.index()].waiting -= 1;
        Some(job)
    }

    pub(crate) fn take_reply(&mut self, Reply { to, attempt }: Reply) {
        let Some(Job { activation, ticket }) = self.close_question(to) else { return };
        let (at, result) = (ticket.at, attempt.result.clone());
        let record = Record { fingerprint: to, input_size: activation.input_size(), attempt };
        let signature = self.wiring.steps[at.step.index()].signature;
        let record = self.ledger.record_alone(signature, activation.key.clone(), record);
        self.ledger.effects.push(Effect::Taken(to, record));
        match result {
            Ok(outputs) => self.succeed(at, &activation, Fate::Executed(record), &outputs),
            // Nobody need hear of a deadline that passed after the race was lost.
            Err(_) if self.has_lost(at, &activation.key) => {
                self.leave_out(at, activation, Fate::Withdrawn, Gap::Skipped)
            }
            Err(failure) => self.fail(at, activation, failure, None),
        }
        self.release(at);
    }

    /// After a `first` has been decided for this key.
    pub(crate) fn withdraw_questions(&mut self, key: &Key) {
        for question in self.questions.racing.remove(key).unwrap_or_default() {
            let Some(at) = self.questions.open.get(&question).map(|job| job.ticket.at) else {
                continue;
            };
            if !self.has_lost(at, key) {
                self.questions.racing.entry(key.clone()).or_default().push(question);
            } else if let Some(job) = self.close_question(question) {
                self.ledger.effects.push(Effect::Withdraw(question));
                self.withdraw(job);
            }
        }
    }
}
