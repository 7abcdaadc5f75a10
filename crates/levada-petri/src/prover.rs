//! Answers queries by the cheapest means that is sure, and says which that was.

use crate::checker::Checker;
use crate::cover::Cover;
use crate::formula::{Course, Formula, Path, Question, Truth};
use crate::properties::{self, Properties, Verdict};
use crate::simulation::{Estimate, Simulation};
use crate::solve::Measure;
use crate::space::Space;
use crate::{Net, Query, Sequence};
use std::cell::OnceCell;

/// Many queries are decided by the first few markings, so these sizes are tried in turn.
const STAGES: [usize; 4] = [1, 1 << 10, 1 << 14, 1 << 18];
/// How much of an unbounded net is searched for dead markings and witnesses.
const IF_UNBOUNDED: usize = 50_000;
/// Bounds that are this near, relatively, are a value.
const TIGHT: f64 = 1e-9;
const NEGLIGIBLE_ESCAPE: f64 = 1e-13;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Truth(bool),
    /// A time may be infinite.
    Number(f64),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// From the graph of a workflow, with no markings.
    ClosedForm,
    /// From all the reachable markings.
    Exhaustive,
    /// From the nearest markings. If there is a value, the others could not change it.
    Truncated,
    /// From random runs, with a confidence of 99%.
    Simulated,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub value: Value,
    pub method: Method,
    /// Where a number lies that is simulated or unknown.
    pub interval: Option<(f64, f64)>,
    /// For a `<…> f` that is true, or a `[…] f` that is false.
    pub witness: Option<Sequence>,
}

impl Answer {
    pub(crate) fn new(value: Value, method: Method) -> Self {
        Self { value, method, interval: None, witness: None }
    }

    pub(crate) fn of_truth(truth: Truth, method: Method) -> Self {
        let is_known = truth != Truth::Unknown;
        Self::new(if is_known { Value::Truth(truth == Truth::Yes) } else { Value::Unknown }, method)
    }

    fn between(low: f64, high: f64, method: Method) -> Self {
        match high <= low * (1.0 + TIGHT) {
            true => Self::new(Value::Number(low), method),
            false => Self { interval: Some((low, high)), ..Self::new(Value::Unknown, method) },
        }
    }
}

/// Keeps the markings that it has found, for further questions about the same net.
pub struct Prover<'a> {
    net: &'a Net,
    limit: usize,
    space: OnceCell<Space>,
}

impl<'a> Prover<'a> {
    pub const DEFAULT_LIMIT: usize = 5_000_000;

    /// It looks at no more than about `limit` markings, which take up to 250 bytes each.
    pub fn new(net: &'a Net, limit: usize) -> Self {
        Self { net, limit, space: OnceCell::new() }
    }

    pub(crate) fn space(&self) -> &Space {
        self.space.get_or_init(|| Space::explore(self.net, self.limit, IF_UNBOUNDED))
    }

    pub fn properties(&self) -> Properties {
        properties::properties(self.net, self.space())
    }

    /// Whether two transitions can run at once. The witness leads to where they can.
    pub fn parallel(&self, one: usize, other: usize) -> Verdict {
        properties::parallel(self.net, self.space(), [one, other])
    }

    /// The query must have been parsed for this net.
    pub fn answer(&self, Query(question): &Query) -> Answer {
        let mut latest = None;
        if !self.space.get().is_some_and(Space::is_complete) {
            for size in STAGES.into_iter().filter(|&size| size < self.limit) {
                let space = Space::explore(self.net, size, size);
                let answer = self.check(question, &space, latest.as_ref());
                if answer.value != Value::Unknown {
                    return answer;
                }
                latest = Some(answer);
            }
        }
        let answer = match latest {
            Some(answer) if self.space().pump.is_some() && self.limit > IF_UNBOUNDED => answer,
            _ => self.check(question, self.space(), latest.as_ref()),
        };
        if answer.value != Value::Unknown {
            return answer;
        }
        self.by_dead_markings(question).unwrap_or_else(|| self.simulate(question, answer))
    }

    /// An unbounded net may have just a few dead markings, which rules out all other endings.
    fn by_dead_markings(&self, question: &Question) -> Option<Answer> {
        let space = self.space();
        space.pump?;
        (Cover::of(self.net)?.most_dead()? == space.dead().count()).then_some(())?;
        let checker = Checker::new(self.net, space);
        let ends_in = |goal: &Formula| {
            let holds = checker.holds(goal, space.len());
            space.dead().map(|at| holds[at]).max().unwrap_or(Truth::No)
        };
        let is_ruled_out = |path: &Path| {
            let is_an_ending = match &path.course {
                Course::Exhaust(allowed) => !allowed.contains(&false),
                _ => path.goal == Formula::Dead,
            };
            is_an_ending && ends_in(&path.goal) == Truth::No
        };
        let number = |number| Answer::new(Value::Number(number), Method::Truncated);
        match question {
            Question::Probability(path) => is_ruled_out(path).then(|| number(0.0)),
            Question::Time(goal) => (*goal == Formula::Dead && ends_in(goal) == Truth::No)
                .then(|| number(f64::INFINITY)),
            Question::Whether(formula) => {
                let truth = formula.combine(&mut |part| match part {
                    Formula::Possible(path) if is_ruled_out(path) => Truth::No,
                    _ => checker.holds(part, 1)[0],
                });
                (truth != Truth::Unknown).then(|| Answer::of_truth(truth, Method::Truncated))
            }
        }
    }

    /// `smaller` is the answer from fewer markings.
    fn check(&self, question: &Question, space: &Space, smaller: Option<&Answer>) -> Answer {
        let checker = Checker::new(self.net, space);
        let method = if space.is_complete() { Method::Exhaustive } else { Method::Truncated };
        match question {
            Question::Whether(formula) => {
                let answer = Answer::of_truth(checker.holds(formula, 1)[0], method);
                Answer { witness: checker.witness(formula), ..answer }
            }
            Question::Probability(path) => {
                let [low, high] = checker.chances(path, 1, Measure::Probability);
                Answer::between(low[0], high[0], method)
            }
            Question::Time(goal) => {
                let [low, high] = checker.time(goal);
                // No finite part bounds a time from above. It is taken once it has stopped growing,
                // and the rest of the net is all but out of reach.
                let has_settled = space.pump.is_some()
                    && smaller
                        .and_then(|it| it.interval)
                        .is_some_and(|it| low <= it.0 * (1.0 + TIGHT))
                    && checker.chance_of_escape(goal) < NEGLIGIBLE_ESCAPE;
                Answer::between(low, if has_settled { low } else { high }, method)
            }
        }
    }

    fn simulate(&self, question: &Question, bounded: Answer) -> Answer {
        let mut simulation = Simulation::new(self.net);
        let estimate = match question {
            Question::Probability(path) => Some(simulation.probability(path)),
            Question::Time(goal) => simulation.time(goal),
            Question::Whether(formula) => {
                let truth = formula.combine(&mut |part| self.guess(part, &mut simulation));
                return Answer::of_truth(truth, Method::Simulated);
            }
        };
        let (Some(Estimate { value, low, high }), Some((least, most))) =
            (estimate, bounded.interval)
        else {
            return bounded;
        };
        let [value, low, high] = [value, low, high].map(|it| it.max(least).min(most));
        // Runs that never end leave an interval too wide for any one value to stand for it.
        let is_vague = matches!(question, Question::Probability(_)) && high - low > 0.3;
        let value = if is_vague { Value::Unknown } else { Value::Number(value) };
        Answer { interval: Some((low, high)), ..Answer::new(value, Method::Simulated) }
    }

    fn guess(&self, part: &Formula, simulation: &mut Simulation) -> Truth {
        match (Checker::new(self.net, self.space()).holds(part, 1)[0], part) {
            (Truth::Unknown, Formula::Possible(path)) => {
                Truth::of(simulation.probability(path).value > 0.0).max(Truth::Unknown)
            }
            (Truth::Unknown, Formula::Chance(path, test, threshold)) => {
                let Estimate { low, high, .. } = simulation.probability(path);
                test.judge(low, high, *threshold)
            }
            (truth, _) => truth,
        }
    }
}
