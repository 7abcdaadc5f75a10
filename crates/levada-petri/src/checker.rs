//! The meaning of formulas in a space. Where that has a frontier, a truth may be unknown and a
//! number is a range: from what holds if all goes badly beyond it, to what holds if all goes well.

use crate::formula::{Course, Formula, Path, Truth};
use crate::solve::{Measure, OPEN, Side, Solver, uncertain};
use crate::space::Space;
use crate::{Net, Sequence};
use std::collections::VecDeque;

/// Multiplications for one computation: some seconds' worth, and less where only bounds can come.
const WORK: f64 = 1e10;
const WORK_FOR_BOUNDS: f64 = 5e8;

pub struct Checker<'a> {
    space: &'a Space,
    solver: Solver<'a>,
}

impl<'a> Checker<'a> {
    pub fn new(net: &'a Net, space: &'a Space) -> Self {
        let work = if space.is_complete() { WORK } else { WORK_FOR_BOUNDS };
        Self { space, solver: Solver { net, space, work, is_loose: false.into() } }
    }

    /// In each of the first `count` markings.
    pub fn holds(&self, formula: &Formula, count: usize) -> Vec<Truth> {
        let space = self.space;
        let each = |truth: &dyn Fn(usize) -> Truth| (0..count).map(truth).collect();
        let fold = |parts: &[Formula], start, join: fn(Truth, Truth) -> Truth| {
            parts.iter().fold(vec![start; count], |all, part| {
                all.into_iter().zip(self.holds(part, count)).map(|(a, b)| join(a, b)).collect()
            })
        };
        match formula {
            Formula::Constant(holds) => vec![Truth::of(*holds); count],
            Formula::Dead => each(&|at| match at < space.expanded() {
                true => Truth::of(space.firings(at).is_empty()),
                false => Truth::Unknown,
            }),
            Formula::Tokens(place, test, tokens) => {
                each(&|at| Truth::of(test.accepts(space.tokens(at, *place).cmp(tokens))))
            }
            Formula::Not(inner) => {
                self.holds(inner, count).into_iter().map(Truth::negated).collect()
            }
            Formula::And(parts) => fold(parts, Truth::Yes, Truth::min),
            Formula::Or(parts) => fold(parts, Truth::No, Truth::max),
            Formula::Possible(path) => {
                let [low, high] = self.chances(path, count, Measure::Possibility);
                each(&|at| crate::formula::Comparison::Greater.judge(low[at], high[at], 0.0))
            }
            Formula::Chance(path, test, threshold) => {
                let is_extreme = *threshold == 0.0 || *threshold == 1.0;
                let measure = if is_extreme { Measure::Possibility } else { Measure::Probability };
                let [low, high] = self.chances(path, count, measure);
                each(&|at| test.judge(low[at], high[at], *threshold))
            }
        }
    }

    /// The lower and the upper bound, which is computed only if it can differ.
    fn range(&self, goal: &Formula, of: impl Fn(&[bool], Side) -> Vec<f64>) -> [Vec<f64>; 2] {
        let goal = self.holds(goal, self.space.len());
        let from = |least| goal.iter().map(|&truth| truth >= least).collect::<Vec<_>>();
        self.solver.is_loose.set(false);
        let sure = of(&from(Truth::Yes), Side::Low);
        let is_exact = self.space.is_complete() && !self.solver.is_loose.get();
        let hoped = match is_exact && !goal.contains(&Truth::Unknown) {
            true => sure.clone(),
            false => of(&from(Truth::Unknown), Side::High),
        };
        [sure, hoped]
    }

    pub fn chances(&self, path: &Path, count: usize, measure: Measure) -> [Vec<f64>; 2] {
        let Path { tokens, course, goal } = path;
        let space = self.space;
        self.range(goal, |goal, side| {
            let given = |at: usize| match course {
                Course::Eventually | Course::Within(_) if goal[at] => 1.0,
                _ if at >= space.expanded() => f64::from(side == Side::High),
                Course::Next(_) => self.next(at, course, goal),
                Course::Exhaust(_) if self.is_exhausted(at, course) => f64::from(goal[at]),
                _ => OPEN,
            };
            let given = (0..space.len()).map(given).collect();
            let mut values = match course {
                Course::Within(time) => self.solver.within(given, count, *time, side),
                _ => self.solver.solve(given, count, course, measure, side),
            };
            (0..count).filter(|&at| !space.has(at, tokens)).for_each(|at| values[at] = 0.0);
            values
        })
    }

    fn is_exhausted(&self, at: usize, course: &Course) -> bool {
        !self.space.firings(at).iter().any(|firing| course.allows(firing.transition as usize))
    }

    fn next(&self, at: usize, course: &Course, goal: &[bool]) -> f64 {
        let firings = self.space.firings(at);
        let total: f64 = firings.iter().map(|firing| self.solver.rate(firing)).sum();
        match firings.iter().find(|firing| course.allows(firing.transition as usize)) {
            Some(firing) if !goal[firing.marking as usize] => 0.0,
            Some(_) if firings.len() == 1 => 1.0,
            Some(firing) => uncertain(self.solver.rate(firing) / total),
            None => 0.0,
        }
    }

    /// Bounds on the expected time from the initial marking.
    pub fn time(&self, goal: &Formula) -> [f64; 2] {
        // The more markings count as the goal, the shorter the time.
        let [high, low] = self.range(goal, |goal, side| {
            let (side, beyond) = match side {
                Side::Low => (Side::High, f64::INFINITY),
                Side::High => (Side::Low, 0.0),
            };
            let given = self.until(goal, 0.0, beyond);
            self.solver.solve(given, 1, &Course::Eventually, Measure::Time, side)
        });
        [low[0], high[0]]
    }

    /// At most the chance of coming to what is not known, before the goal.
    pub fn chance_of_escape(&self, goal: &Formula) -> f64 {
        let goal = self.holds(goal, self.space.len());
        let is_goal: Vec<_> = goal.iter().map(|&truth| truth == Truth::Yes).collect();
        let mut given = self.until(&is_goal, 0.0, 1.0);
        (0..goal.len()).filter(|&at| goal[at] == Truth::Unknown).for_each(|at| given[at] = 1.0);
        self.solver.solve(given, 1, &Course::Eventually, Measure::Probability, Side::High)[0]
    }

    fn until(&self, goal: &[bool], at_goal: f64, at_frontier: f64) -> Vec<f64> {
        let value = |at: usize| match goal[at] {
            true => at_goal,
            false if at < self.space.expanded() => OPEN,
            false => at_frontier,
        };
        (0..goal.len()).map(value).collect()
    }

    /// A shortest sequence that shows `<…> f` true or `[…] f` false, if the formula is one of those.
    pub fn witness(&self, formula: &Formula) -> Option<Sequence> {
        let path = match formula {
            Formula::Not(inner) => return self.witness(inner),
            Formula::Possible(path) if self.space.has(0, &path.tokens) => path,
            _ => return None,
        };
        let goal = self.holds(&path.goal, self.space.len());
        let allowed = |at: usize| {
            let firings = self.space.firings(at).iter();
            firings.filter(|firing| path.course.allows(firing.transition as usize))
        };
        if let Course::Next(transition) = path.course {
            let firing = (self.space.expanded() > 0).then(|| allowed(0).next())??;
            return (goal[firing.marking as usize] == Truth::Yes).then(|| vec![transition]);
        }
        let (mut origins, mut queue) = (vec![None; self.space.len()], VecDeque::from([0]));
        while let Some(at) = queue.pop_front() {
            if at >= self.space.expanded() {
                continue;
            } else if goal[at] == Truth::Yes && self.is_exhausted(at, &path.course) {
                let back =
                    std::iter::successors(origins[at], |&(from, _): &(usize, _)| origins[from]);
                let mut sequence: Sequence = back.map(|(_, transition)| transition).collect();
                sequence.reverse();
                return Some(sequence);
            }
            for firing in allowed(at) {
                let to = firing.marking as usize;
                if to > 0 && origins[to].is_none() {
                    origins[to] = Some((at, firing.transition as usize));
                    queue.push_back(to);
                }
            }
        }
        None
    }
}
