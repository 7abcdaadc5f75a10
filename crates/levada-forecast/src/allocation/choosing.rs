//! The best allocation for a deadline or a budget, when each check takes a simulation.

#[derive(Clone, Copy, Debug)]
pub enum Goal {
    /// The least cost within so many seconds.
    Deadline(f64),
    /// The least time within this cost.
    Budget(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    pub seconds: f64,
    pub cost: f64,
}

impl Goal {
    pub fn is_met(self, outcome: Outcome) -> bool {
        // Prices have decimals that floating point lacks.
        match self {
            Self::Deadline(seconds) => outcome.seconds <= seconds * (1.0 + 1e-9),
            Self::Budget(cost) => outcome.cost <= cost * (1.0 + 1e-9),
        }
    }

    /// What meets the goal comes first, and of the rest the nearest to it.
    pub fn compare(self, a: Outcome, b: Outcome) -> std::cmp::Ordering {
        let rank = |it: Outcome| match (self, self.is_met(it)) {
            (Self::Deadline(_), true) => (false, it.cost, it.seconds),
            (Self::Budget(_), true) => (false, it.seconds, it.cost),
            (Self::Deadline(_), false) => (true, it.seconds, it.cost),
            (Self::Budget(_), false) => (true, it.cost, it.seconds),
        };
        rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal)
    }
}

/// Bisects a curve of so many points, the fastest first, and returns the best that it has checked.
/// That meets the goal if any of them did.
pub fn choose(points: usize, goal: Goal, mut check: impl FnMut(usize) -> Outcome) -> Option<usize> {
    // From the end that is likeliest to meet the goal.
    let point = |at: usize| if matches!(goal, Goal::Deadline(_)) { at } else { points - 1 - at };
    let (mut low, mut high, mut checked) = (0, points, Vec::new());
    while low < high {
        let middle = low.midpoint(high);
        let outcome = check(point(middle));
        checked.push((point(middle), outcome));
        (low, high) = if goal.is_met(outcome) { (middle + 1, high) } else { (low, middle) };
    }
    checked.into_iter().min_by(|a, b| goal.compare(a.1, b.1)).map(|(point, _)| point)
}
