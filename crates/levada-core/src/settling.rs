//! Turning the end of an activation into lineage and into tokens for the next steps.

use crate::firing::holds;
use crate::queue::Job;
use crate::routing::Address;
use crate::token::{Gap, Hole, Signal, Token};
use crate::{Core, Effect, blaming, retrying};
use levada_model::fleet::WorkerId;
use levada_model::record::{Attempt, Cause, Failure, Fate, Output, Problem, Record, RecordId};
use levada_model::{Activation, Content, Document, Errand, Key, Meta, Report, StreamId};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::sync::Arc;

const EXHAUSTED: &str = "is still false after `max_rounds`";

/// Whether a key ran out of rounds, though its step succeeded.
pub fn is_exhaustion(failure: &Failure) -> bool {
    failure.cause == Cause::Invalid && failure.message.contains(EXHAUSTED)
}

/// The attempt that an activation failed with in the end.
#[derive(Clone)]
pub struct LastAttempt {
    record: RecordId,
    log: Option<Box<Content>>,
    number: u32,
}

impl Core {
    pub(crate) fn take_report(&mut self, mut report: Report) {
        if report.task.errand == Errand::Collect && report.task.keep {
            // What was made for a run that did not keep it is of no use to one that does.
            let is_kept =
                |it: &&Attempt| !it.result.iter().flatten().any(|o| o.content.is_passing());
            report.attempts.truncate(report.attempts.iter().take_while(is_kept).count());
        }
        let Some(tickets) = self.scheduler.finish(&report) else { return };
        let Report { task, attempts, observed } = report;
        let was_refused = attempts.is_empty() && task.errand == Errand::Run;
        let was_lost = attempts.last().is_some_and(blaming::is_loss);
        let records = task.activations.iter().zip(attempts).map(|(activation, attempt)| {
            let (fingerprint, input_size) = (activation.fingerprint, activation.input_size());
            (activation.key.clone(), Record { fingerprint, input_size, attempt })
        });
        let (signature, worker) = (self.wiring.steps[task.step.index()].signature, task.worker);
        let machine = &self.scheduler.roster[worker].machine;
        let mut batches = self.ledger.batches_of(signature, &observed, machine, records);
        let (run, before) = (self.ledger.run, self.ledger.effects.len());
        let jobs = task.activations.into_iter().zip(tickets);
        let mut jobs = jobs.map(|(activation, ticket)| Job { activation, ticket });
        for batch in &mut batches {
            for ((_, Record { attempt, .. }), position) in batch.records.iter_mut().zip(0..) {
                let Some(job) = jobs.next() else { break };
                let record = RecordId { run, batch: batch.number, position };
                self.take_attempt(job, worker, attempt, record);
                for output in attempt.result.iter_mut().flatten().filter(|_| !task.keep) {
                    output.content = output.content.as_recorded();
                }
            }
        }
        // The records go before the entries that name them.
        self.ledger.effects.splice(before..before, batches.into_iter().map(Effect::Record));
        for mut unstarted in jobs.rev() {
            unstarted.ticket.was_refused = was_refused;
            if was_lost {
                self.setbacks.count_losses(&mut unstarted, 0);
            }
            self.scheduler.requeue(unstarted);
        }
        self.scheduler.roster.forget_if_gone(worker);
    }

    fn take_attempt(&mut self, mut job: Job, by: WorkerId, attempt: &Attempt, record: RecordId) {
        self.setbacks.pardon(&mut job, attempt);
        if self.scheduler.is_fleet() {
            let Some(judged) = self.judge(job, by, attempt) else { return };
            job = judged;
        }
        let at = job.ticket.at;
        match (&attempt.result, job.ticket.rebuilds.clone()) {
            (Ok(outputs), None) => {
                self.succeed(at, &job.activation, Fate::Executed(record), outputs);
                self.release(at);
            }
            (Ok(outputs), Some(recipe)) => {
                self.take_rebuilt(&recipe, job, record, Ok(outputs.clone()))
            }
            (Err(failure), _) => self.retry_or_fail(job, attempt, failure.clone(), record),
        }
    }

    fn retry_or_fail(
        &mut self,
        mut job: Job,
        attempt: &Attempt,
        failure: Box<Failure>,
        record: RecordId,
    ) {
        let at = job.ticket.at;
        let settings = &self.plan[at.step].settings;
        let (peak, most) = (attempt.peak_memory, self.scheduler.most_memory(at.step));
        let cause = blaming::cause_to_count(&mut job.ticket, settings, failure.cause);
        if let Some(wait) = retrying::next_attempt(&mut job.ticket, settings, cause, peak, most) {
            return self.scheduler.delay(job, wait);
        }
        let number = job.ticket.failed_attempts + job.ticket.losses;
        let last = LastAttempt { record, log: attempt.log.clone(), number };
        if let Some(recipe) = job.ticket.rebuilds.clone() {
            return self.take_rebuilt(&recipe, job, record, Err((failure, last)));
        }
        if self.scheduler.is_fleet() {
            self.setbacks.note_failure(at, &job.activation, &failure, &last);
        }
        self.fail(at, job.activation, failure, Some(last));
        self.release(at);
    }

    pub(crate) fn succeed(
        &mut self,
        at: Address,
        activation: &Activation,
        fate: Fate,
        outputs: &[Output],
    ) {
        let mut documents = SmallVec::<[Arc<Document>; 2]>::new();
        let mut fault = None;
        let silent = self.silent_calls(at, activation, outputs);
        for output in outputs {
            let Some(stream) = self.plan.stream_of(at.step, &output.port) else { continue };
            let heir = output
                .call
                .and_then(|call| activation.feed.get(call as usize))
                .unwrap_or(activation);
            let document = Arc::new(output.inherit(&heir.key, &heir.meta, stream, at.round));
            let inherited = document.key == activation.key && activation.feed.is_empty();
            let repeats =
                inherited && documents.iter().any(|d| d.stream == stream && d.key == document.key);
            let node = self.nodes.get_mut(&at);
            if repeats || node.is_some_and(|node| !node.claim_key(&document, inherited)) {
                fault =
                    Some(format!("it yields the key `{}` twice; keys must differ", document.key));
            } else if document.key.as_str().len() > Key::MAX_BYTES {
                fault = Some(format!("it yields a key of more than {} bytes", Key::MAX_BYTES));
            }
            documents.push(document);
        }
        let goes_on = match fault.map_or_else(|| self.goes_on(at, activation, &documents), Err) {
            Ok(goes_on) => goes_on,
            Err(why) => {
                let last =
                    fate.success().map(|record| LastAttempt { record, log: None, number: 1 });
                return self.fail(at, activation.clone(), Failure::invalid(why), last);
            }
        };
        if let (Fate::Executed(_), Some(frame)) = (&fate, self.frames.get_mut(&at.frame)) {
            frame.executed = true;
        }
        self.ledger.enter(at.step, at.round, activation, fate);
        for position in 0..self.plan[at.step].streams.len() {
            let stream = self.plan[at.step].streams[position];
            if !documents.iter().any(|document| document.stream == stream) {
                let hole = Hole::skip(activation.key.clone(), activation.meta.clone());
                self.emit(at, stream, Signal::Token(hole.into()), goes_on);
            }
        }
        for (stream, hole) in silent {
            self.emit(at, stream, Signal::Token(hole.into()), goes_on);
        }
        for document in documents {
            self.watch(&document);
            self.emit(at, document.stream, Signal::Token(Token::Document(document)), goes_on);
        }
    }

    /// A stateful filter's call that yields nothing skips its key, except in a stream that only
    /// `finish` yields to.
    fn silent_calls(
        &self,
        at: Address,
        instance: &Activation,
        outputs: &[Output],
    ) -> Vec<(StreamId, Hole)> {
        let mut holes = Vec::new();
        if instance.feed.is_empty() {
            return holes;
        }
        for &stream in &self.plan[at.step].streams {
            let own =
                outputs.iter().filter(|o| self.plan.stream_of(at.step, &o.port) == Some(stream));
            let spoken: FxHashSet<_> = own.map(|output| output.call).collect();
            if spoken.len() == 1 && spoken.contains(&None) {
                continue;
            }
            for (call, position) in instance.feed.iter().zip(0..) {
                if !spoken.contains(&Some(position)) && call.key != instance.key {
                    holes.push((stream, Hole::skip(call.key.clone(), call.meta.clone())));
                }
            }
        }
        holes
    }

    /// Whether this activation closes a loop and sends its key round again.
    fn goes_on(
        &self,
        at: Address,
        activation: &Activation,
        outputs: &[Arc<Document>],
    ) -> Result<bool, String> {
        let step = &self.plan[at.step];
        let closed =
            step.in_loop.map(|cycle| &self.plan[cycle]).filter(|cycle| cycle.closer == at.step);
        let Some(cycle) = closed.filter(|_| !outputs.is_empty()) else { return Ok(false) };
        let meta = outputs.iter().fold(Meta::default(), |meta, output| meta.with(&output.meta));
        match holds(&cycle.until, step, activation, &meta) {
            Ok(false) if at.round >= cycle.max_rounds => Err(format!(
                "`until: {}` {EXHAUSTED} ({}); the last meta was {}",
                cycle.until.text(),
                cycle.max_rounds,
                meta.to_value()
            )),
            Ok(holds) => Ok(!holds),
            Err(why) => Err(format!("`until`: {why}")),
        }
    }

    pub(crate) fn fail(
        &mut self,
        at: Address,
        activation: Activation,
        failure: Box<Failure>,
        last: Option<LastAttempt>,
    ) {
        let fate = self.tell_failure(at, &activation, failure, last);
        self.leave_out(at, activation, fate, Gap::failed(at.step));
    }

    pub(crate) fn tell_failure(
        &mut self,
        at: Address,
        activation: &Activation,
        failure: Box<Failure>,
        last: Option<LastAttempt>,
    ) -> Fate {
        let (record, attempts) =
            last.as_ref().map_or((None, 0), |last| (Some(last.record), last.number));
        let (key, log) = (Some(activation.key.clone()), last.and_then(|last| last.log));
        self.ledger.tell(Problem { step: at.step, key, failure: failure.clone(), log, attempts });
        Fate::Failed { failure, record }
    }

    /// Ends an activation with no outputs.
    pub(crate) fn leave_out(&mut self, at: Address, activation: Activation, fate: Fate, gap: Gap) {
        self.take_rank(at.step, &activation.key);
        let failed = matches!(fate, Fate::Failed { .. });
        self.ledger.enter(at.step, at.round, &activation, fate);
        if let Some(instances) = self.nodes.get_mut(&at).and_then(|node| node.instances.as_mut()) {
            instances.lack(&activation.meta, &gap);
        }
        self.emit_hole(at, &activation, gap);
        if failed && self.fail_fast && !self.ledger.tolerates(&[at.step]) {
            self.stop();
        }
    }

    pub(crate) fn emit_hole(&mut self, at: Address, activation: &Activation, gap: Gap) {
        let plan = self.plan.clone();
        for call in activation.feed.iter().chain([activation]) {
            let hole = Token::from(Hole {
                key: call.key.clone(),
                meta: call.meta.clone(),
                gap: gap.clone(),
            });
            for &stream in &plan[at.step].streams {
                self.emit(at, stream, Signal::Token(hole.clone()), false);
            }
        }
    }
}
