//! Runs a script's lists, conditions, loops and assignments, with `-e` as bash has it.

use super::hand_over::Mark;
use super::{Assignment, Form, Joint, Link, List, Loop, Script};
use crate::command::execute::Execution;
use crate::command::monitor::Monitor;
use crate::stop::Stop;
use std::collections::BTreeMap;

pub(super) struct Shell<'s, 'a, 'r, 'm, 'l> {
    pub execution: &'s mut Execution<'a, 'r>,
    pub monitor: &'s mut Monitor<'m, 'l>,
    /// These hide the given variables, which the task's next activation needs as they are.
    pub assigned: Assigned,
    /// What a hand-over must know of the way here. Each place in the text is in it at most once.
    pub trail: Vec<Mark>,
    /// Of the latest `$(...)`.
    pub output_status: i32,
}

pub(super) type Assigned = BTreeMap<String, Variable>;

pub(super) struct Variable {
    pub value: Vec<u8>,
    pub is_exported: bool,
}

/// Why a command has no status to go on with.
pub(super) enum Leave {
    /// Apart from its `$(...)`, the command has done nothing that bash could not do again unseen.
    Doubt,
    Exit(i32),
    /// Unlike `exit`, it ends more than a `$(...)`.
    Interrupted(i32),
    Break,
    Continue,
    Stop(Stop),
}

pub(super) type Flow<T> = Result<T, Leave>;

impl<E: Into<Stop>> From<E> for Leave {
    fn from(error: E) -> Self {
        Leave::Stop(error.into())
    }
}

impl Script {
    pub(in crate::command) fn run(
        &self,
        execution: &mut Execution,
        monitor: &mut Monitor,
    ) -> Result<i32, Stop> {
        let (assigned, trail) = Default::default();
        let mut shell = Shell { execution, monitor, assigned, trail, output_status: 0 };
        match shell.list(&self.0, true) {
            Ok(status) | Err(Leave::Exit(status) | Leave::Interrupted(status)) => Ok(status),
            Err(Leave::Doubt) => shell.hand_over(),
            Err(Leave::Break | Leave::Continue) => Ok(0),
            Err(Leave::Stop(stop)) => Err(stop),
        }
    }
}

impl Shell<'_, '_, '_, '_, '_> {
    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        let assigned = self.assigned.get(name).map(|variable| &variable.value[..]);
        assigned.or_else(|| self.execution.variables.get(name))
    }

    /// It `is_strict` where `-e` holds.
    pub fn list(&mut self, list: &List, is_strict: bool) -> Flow<i32> {
        let mut status = 0;
        for (at, link) in list.iter().enumerate() {
            if link.joint == Joint::None || (link.joint == Joint::And) == (status == 0) {
                let ends_chain = list.get(at + 1).is_none_or(|next| next.joint == Joint::None);
                status = self.link(link, is_strict && ends_chain && !link.is_negated)?;
            }
        }
        Ok(status)
    }

    fn link(&mut self, link: &Link, is_strict: bool) -> Flow<i32> {
        let trail = self.trail.len();
        let status = match &link.form {
            Form::Pipeline(calls) => self.step(link, |shell| shell.pipeline(calls))?,
            Form::Assign { assignments, exports } => {
                self.step(link, |shell| shell.assign(assignments, *exports))?
            }
            Form::If { arms, otherwise } => self.choose(arms, otherwise, is_strict)?,
            Form::For(repetition) => {
                let items = self.step(link, |shell| shell.fields(&repetition.words))?;
                self.trail.truncate(trail);
                self.repeat(repetition, items, is_strict)?
            }
            Form::Group(list) => self.list(list, is_strict)?,
            Form::Break => return Err(Leave::Break),
            Form::Continue => return Err(Leave::Continue),
        };
        // The others fail only by a failure inside them that `-e` has let pass.
        let is_simple = matches!(link.form, Form::Pipeline(_) | Form::Assign { .. });
        if status != 0 && is_strict && is_simple {
            return Err(Leave::Exit(status));
        }
        let status = if link.is_negated { i32::from(status == 0) } else { status };
        self.trail.truncate(trail);
        self.trail.push(Mark::Done { span: link.span.clone(), has_failed: status != 0 });
        Ok(status)
    }

    /// If `run` is in doubt, bash is to start at this link, or at the one whose `$(...)` it is in.
    fn step<T>(&mut self, link: &Link, run: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        let result = run(self);
        if matches!(result, Err(Leave::Doubt)) && !self.monitor.is_capturing() {
            self.trail.push(Mark::InDoubt(link.span.clone()));
        }
        result
    }

    fn choose(&mut self, arms: &[(List, List)], otherwise: &List, is_strict: bool) -> Flow<i32> {
        for (condition, body) in arms {
            if self.list(condition, false)? == 0 {
                return self.list(body, is_strict);
            }
        }
        self.list(otherwise, is_strict)
    }

    fn repeat(&mut self, repetition: &Loop, items: Vec<Vec<u8>>, is_strict: bool) -> Flow<i32> {
        let Loop { name, body, span, words_span, .. } = repetition;
        let (mut items, mut status, trail) = (items.into_iter(), 0, self.trail.len());
        while let Some(item) = items.next() {
            // A loop of builtins never waits, which is where this is otherwise seen to.
            self.monitor.check(self.execution.slot)?;
            self.trail.truncate(trail);
            self.set(name, item, false);
            status = match self.list(body, is_strict) {
                Err(Leave::Break) => return Ok(0),
                Err(Leave::Continue) => 0,
                Err(Leave::Doubt) => {
                    let (span, words) = (span.clone(), words_span.clone());
                    let (name, later) = (name.clone(), items.collect());
                    self.trail.push(Mark::Loop { span, words, name, later });
                    return Err(Leave::Doubt);
                }
                other => other?,
            };
        }
        Ok(status)
    }

    fn assign(&mut self, assignments: &[Assignment], exports: bool) -> Flow<i32> {
        self.output_status = 0;
        for (name, value) in self.values(assignments)? {
            self.set(name, value, exports);
        }
        Ok(if exports { 0 } else { self.output_status })
    }

    pub fn values<'n>(&mut self, assignments: &'n [Assignment]) -> Flow<Vec<(&'n str, Vec<u8>)>> {
        assignments.iter().map(|(name, word)| Ok((name.as_str(), self.value(word)?))).collect()
    }

    fn set(&mut self, name: &str, value: Vec<u8>, exports: bool) {
        let is_exported = exports
            || self.assigned.get(name).is_some_and(|variable| variable.is_exported)
            || self.execution.variables.get(name).is_some();
        self.assigned.insert(name.to_owned(), Variable { value, is_exported });
    }
}
