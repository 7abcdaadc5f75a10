//! `check:`, the command that must accept each output of a command or a filter.

use super::{Bench, Command, Delivery, Programs, Stop, mentions};
use crate::Context;
use crate::log::Log;
use crate::slot::Slot;
use anyhow::Result;
use levada_model::plan::{Binding, Mode, Step};
use levada_model::record::{Attempt, Cause, Failure, Output};
use levada_model::{Activation, Arg, Digest, Document, Identity, Key, MetaSight};
use levada_model::{StepId, StreamId, Task};
use std::path::PathBuf;
use std::time::Instant;

/// A command whose one input, `out`, is the output in question.
pub struct Check(pub Command);

impl Check {
    pub fn prepare(
        id: StepId,
        step: &Step,
        text: &str,
        python_bin: Option<PathBuf>,
        context: &Context,
        programs: &mut Programs,
    ) -> Result<Self> {
        let out = Binding {
            name: "out".into(),
            mode: Mode::Each,
            streams: Vec::new(),
            feedback: None,
            placed_as: None,
            optional: false,
        };
        let mut step = Step { bindings: vec![out], ..step.clone() };
        step.settings.checkpoint = None;
        let mut command = Command::new(id, step, text, python_bin, context, programs)?;
        command.deliveries = vec![Delivery::FileAndStandardInput];
        let names_key = |text: &str| mentions::names(text).any(|name| name == "key");
        command.sees_key = super::identity::texts(&command.step, text).into_iter().any(names_key)
            || command.scripts().iter().any(|script| names_key(script));
        command.locate_programs("check-bin", context, programs)?;
        Ok(Self(command))
    }

    /// Makes a step depend on its check, and on all that the check can see.
    pub fn add_to(&self, identity: &mut Identity) {
        let Self(command) = self;
        let mut ingredients = command.reach();
        ingredients.insert("check".into(), Digest::of(command.text.as_bytes()));
        for (name, digest) in ingredients {
            let known = identity.ingredients.entry(name).or_insert(digest);
            if *known != digest {
                *known = Digest::of_parts([known.0, digest.0]);
            }
        }
        identity.sees_key |= command.sees_key;
        let mut fields = command.environment.meta_fields.clone();
        match &identity.sees_meta {
            MetaSight::Everything => return,
            MetaSight::Nothing if fields.is_empty() => return,
            MetaSight::Nothing => {}
            MetaSight::Fields(own) => fields.extend_from_slice(own),
        }
        fields.sort();
        fields.dedup();
        identity.sees_meta = MetaSight::Fields(fields);
    }

    /// Fails each attempt that has an output that is refused. If the task is cancelled, those that
    /// are still unchecked are taken out.
    pub fn judge(
        &self,
        context: &Context,
        slot: &Slot,
        task: &Task,
        attempts: &mut Vec<Attempt>,
    ) -> Result<()> {
        let mut bench = self.0.bench(context, slot, task)?;
        let mut judged = 0;
        for (attempt, activation) in attempts.iter_mut().zip(&task.activations) {
            let (began, secrets) = (Instant::now(), &self.0.environment.secret_values);
            let mut log = Log::new(context, task.step, &activation.key, secrets);
            let verdict = attempt.result.iter().flatten().try_for_each(|output| {
                self.examine(&mut bench, activation, output, &mut log, &mut attempt.peak_memory)
            });
            match verdict {
                Ok(()) => {}
                Err(Stop::Failed(failure)) => attempt.result = Err(failure),
                Err(Stop::Cancelled) => break,
                Err(Stop::Fatal(error)) => return Err(error),
            }
            attempt.log = log.finish_after(attempt.log.take())?;
            attempt.nanos += began.elapsed().as_nanos() as u64;
            judged += 1;
        }
        attempts.truncate(judged);
        bench.folder.empty(&[])
    }

    fn examine(
        &self,
        bench: &mut Bench,
        activation: &Activation,
        output: &Output,
        log: &mut Log,
        peak_memory: &mut u64,
    ) -> Result<(), Stop> {
        let Self(command) = self;
        let call = output.call.and_then(|at| activation.feed.get(at as usize));
        let parent = call.unwrap_or(activation);
        let document = output.inherit(&parent.key, &parent.meta, StreamId(0), 0);
        let (key, meta) = (document.key.clone(), document.meta.clone());
        // The key stays out of the path, so that a check which does not name it cannot see it.
        let args = [Arg::Document(Document { key: Key::default(), ..document }.into())].into();
        let trial = Activation { key, meta, args, ..Activation::default() };
        let outcome = command.attempt(bench, &trial, log, peak_memory);
        bench.folder.empty(&command.input_folders(&trial, &bench.folder.path))?;
        match outcome {
            Err(Stop::Failed(failure)) => Err(refusal(&failure, &trial.key, &output.port).into()),
            other => other.map(drop),
        }
    }
}

/// A check that was killed, or could not start, has given no verdict, and its cause stands.
fn refusal(failure: &Failure, key: &Key, port: &str) -> Box<Failure> {
    let (cause, verb) = match failure.cause {
        Cause::Exit(_) => (Cause::Rejected, "refused"),
        other => (other, "could not judge"),
    };
    let mut name = String::from("the output");
    if !key.as_str().is_empty() {
        name += &format!(" `{key}`");
    }
    if !port.is_empty() {
        name += &format!(" of `{port}`");
    }
    Failure::new(cause, format!("`check:` {verb} {name}: {}", failure.message))
}
