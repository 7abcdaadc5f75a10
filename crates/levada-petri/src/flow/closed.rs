//! Answers in closed form, for questions about how plain steps end.

use super::polynomial::Event;
use super::{FlowNet, Role, attempts};
use crate::dag::hazard;
use crate::formula::{Course, Formula, Path, Question, Truth};
use crate::{Answer, Method, Value};

pub struct Closed<'a> {
    flow: &'a FlowNet,
    /// For each step, the chance that it fails once it has started.
    pub own: Vec<f64>,
}

impl<'a> Closed<'a> {
    pub fn of(flow: &'a FlowNet) -> Self {
        let own = flow.races.iter().map(|races| attempts::chance_of_failure(&flow.net, races));
        Self { flow, own: own.collect() }
    }

    pub fn answer(&self, question: &Question) -> Option<Answer> {
        let number = |number| Answer::new(Value::Number(number), Method::ClosedForm);
        match question {
            Question::Probability(path) => self.probability(path).map(number),
            Question::Time(goal) => {
                (self.eventually(goal)? != Event::constant(true)).then(|| number(f64::INFINITY))
            }
            Question::Whether(formula) => {
                let truth = formula.combine(&mut |part| self.truth(part).unwrap_or(Truth::Unknown));
                (truth != Truth::Unknown).then(|| Answer::of_truth(truth, Method::ClosedForm))
            }
        }
    }

    fn truth(&self, part: &Formula) -> Option<Truth> {
        Some(match part {
            Formula::Possible(path) => Truth::of(self.event(path)? != Event::constant(false)),
            Formula::Chance(path, test, threshold) => {
                let probability = self.probability(path)?;
                test.judge(probability, probability, *threshold)
            }
            _ => part.holds_in(&self.flow.net.initial_marking(), self.own.is_empty()),
        })
    }

    fn probability(&self, path: &Path) -> Option<f64> {
        self.event(path)?.probability(&self.own.iter().copied().map(hazard).collect::<Vec<_>>())
    }

    fn event(&self, path: &Path) -> Option<Event> {
        match &path.course {
            Course::Eventually => self.eventually(&path.goal),
            Course::Exhaust(allowed) if path.tokens.is_empty() && !allowed.contains(&false) => {
                self.at_the_end(&path.goal)
            }
            _ => None,
        }
    }

    /// What stays true once it is true comes about exactly if it holds at the end.
    fn eventually(&self, goal: &Formula) -> Option<Event> {
        self.is_lasting(goal).then(|| self.at_the_end(goal))?
    }

    fn is_lasting(&self, formula: &Formula) -> bool {
        match formula {
            Formula::Constant(_) | Formula::Dead => true,
            Formula::Tokens(place, test, count) => {
                matches!(self.flow.roles.get(place), Some(Role::Done(_) | Role::Failed(_)))
                    && (test.accepts(1.cmp(count)) || !test.accepts(0.cmp(count)))
            }
            Formula::And(parts) if parts.contains(&Formula::Dead) => true,
            Formula::And(parts) | Formula::Or(parts) => parts.iter().all(|it| self.is_lasting(it)),
            _ => false,
        }
    }

    fn at_the_end(&self, formula: &Formula) -> Option<Event> {
        let certain = Event::constant(true);
        match formula {
            Formula::Constant(holds) => Some(Event::constant(*holds)),
            Formula::Dead => Some(certain),
            Formula::Tokens(place, test, count) => {
                let marked = self.marked(*self.flow.roles.get(place)?)?;
                Some(match [0, 1].map(|tokens| test.accepts(tokens.cmp(count))) {
                    [false, true] => marked,
                    [true, false] => marked.negated(),
                    [either, _] => Event::constant(either),
                })
            }
            Formula::Not(inner) => Some(self.at_the_end(inner)?.negated()),
            Formula::And(parts) => {
                parts.iter().try_fold(certain, |all, part| all.and(&self.at_the_end(part)?))
            }
            Formula::Or(parts) => {
                let without = |none: Event, part| none.and(&self.at_the_end(part)?.negated());
                Some(parts.iter().try_fold(certain, without)?.negated())
            }
            Formula::Chance(..) | Formula::Possible(_) => None,
        }
    }

    fn marked(&self, role: Role) -> Option<Event> {
        let done = |step| self.all_done(&[step]);
        let started = |step| self.all_done(self.flow.dag.parents(step));
        match role {
            Role::Done(step) => Some(done(step)),
            Role::Failed(step) => started(step).and(&done(step).negated()),
            Role::Waiting(step) => Some(started(step).negated()),
            Role::Edge(from, to) => done(from).and(&started(to).negated()),
            Role::Passing => Some(Event::constant(false)),
        }
    }

    fn all_done(&self, steps: &[u32]) -> Event {
        let is_needed = self.flow.dag.with_ancestors(steps.iter().copied());
        let is_risky = |&step: &u32| is_needed[step as usize] && self.own[step as usize] > 0.0;
        let risky: Vec<_> = (0..self.own.len() as u32).filter(is_risky).collect();
        let is_doomed = risky.iter().any(|&step| self.own[step as usize] == 1.0);
        if is_doomed { Event::constant(false) } else { Event::all_succeed(risky) }
    }
}
