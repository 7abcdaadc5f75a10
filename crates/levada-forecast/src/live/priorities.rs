//! Longest path first.

use levada_model::Plan;
use levada_model::advice::Priority;

/// In a workflow of quicker steps, it gains more to follow each document while it is at hand.
const SHORTEST_PATH: f64 = 0.25;
/// Quicker activations travel in batches, which are best left in the order of their keys.
const SHORTEST_SORTED: f64 = 0.1;

/// A step's level is the time, in milliseconds, from the start of one of its activations to the end
/// of the workflow. `steps` has each one's seconds, and whether those grow with its input's size.
/// `None` if the order hardly matters.
pub fn longest_path_first(plan: &Plan, steps: &[(f64, bool)]) -> Option<Vec<Priority>> {
    if steps.iter().map(|(seconds, _)| seconds).sum::<f64>() < SHORTEST_PATH {
        return None;
    }
    let mut paths = vec![0.0_f64; steps.len()];
    for step in plan.step_ids().rev() {
        paths[step.index()] += steps[step.index()].0;
        for feeder in plan.feeders(step) {
            paths[feeder.index()] = paths[feeder.index()].max(paths[step.index()]);
        }
    }
    let priority = |(path, &(seconds, grows)): (&f64, _)| Priority {
        level: (path * 1e3) as u64,
        largest_first: grows && seconds >= SHORTEST_SORTED,
    };
    let matters = paths.iter().any(|&path| path >= SHORTEST_PATH);
    matters.then(|| paths.iter().zip(steps).map(priority).collect())
}
