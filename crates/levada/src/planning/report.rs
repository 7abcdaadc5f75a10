//! A plan, for people and as JSON.

use super::{Advice, Choice, Point};
use crate::output::{self, Paint};
use crate::text;
use levada_forecast::allocation::{Goal, Outcome};
use serde_json::{Value, json};

const ROWS: usize = 12;

/// With three digits that count, and at least two decimals.
pub fn money(amount: f64) -> String {
    let decimals = if amount > 0.0 { 2.0 - amount.log10().floor() } else { 0.0 };
    format!("{amount:.*}", decimals.clamp(2.0, 9.0) as usize)
}

pub fn counts(point: &Point) -> String {
    Vec::from_iter(point.allocation.nodes.iter().map(u32::to_string)).join(", ")
}

fn outcome(Outcome { seconds, cost }: Outcome) -> String {
    format!("{} for {}", text::seconds(seconds), money(cost))
}

fn checked(choice: &Choice) -> String {
    let (median, high) = (outcome(choice.check.median), outcome(choice.check.high));
    match choice.check.is_simulated {
        true => format!("{median} in simulation, and {high} at the 90th percentile"),
        false => median,
    }
}

pub fn goal_text(goal: Goal) -> String {
    match goal {
        Goal::Deadline(seconds) => format!("deadline of {}", text::seconds(seconds)),
        Goal::Budget(cost) => format!("budget of {}", money(cost)),
    }
}

pub fn describe(advice: &Advice) -> String {
    if advice.curve.is_empty() {
        return "Nothing is left to execute, so no node is needed.\n".into();
    }
    let verdict = advice.goal.zip(advice.best.as_ref()).map(|(goal, best)| {
        let (name, limit) = (text::line(&best.point.offer.name), goal_text(goal));
        let aim = if matches!(goal, Goal::Deadline(_)) {
            ["cheapest", "fastest"]
        } else {
            ["fastest", "cheapest"]
        };
        match advice.meets_goal(best) {
            true => format!(
                "The {} plan within the {limit}, on `{name}`:\n{}It takes {}.\n{}\n\n",
                aim[0],
                phases(&best.point),
                checked(best),
                beside_fixed(advice, best)
            ),
            false => format!(
                "not feasible: no plan keeps to the {limit}.\nThe {} (`{name}`: {}) takes {}.\n\n",
                aim[1],
                counts(&best.point),
                checked(best)
            ),
        }
    });
    verdict.unwrap_or_default() + &curve(advice)
}

fn beside_fixed(advice: &Advice, best: &Choice) -> String {
    let Some(fixed) = advice.best_fixed.as_ref().filter(|it| advice.meets_goal(it)) else {
        return "No fixed number of nodes would do.".into();
    };
    if fixed.point.allocation == best.point.allocation {
        return "No plan that grows or shrinks does better than this fixed size.".into();
    }
    let (count, name) = (fixed.point.allocation.nodes[0], text::line(&fixed.point.offer.name));
    format!("The best fixed size, {count} of `{name}`, takes {}.", checked(fixed))
}

fn phases(Point { offer, allocation }: &Point) -> String {
    let rows = offer.phases.iter().enumerate().map(|(at, phase)| {
        let (nodes, idle) = (allocation.nodes[at], allocation.held[at] - allocation.nodes[at]);
        let steps = phase.steps.iter().map(|name| text::line(name).into_owned());
        vec![
            (at + 1).to_string(),
            if idle > 0 { format!("{nodes} + {idle} kept") } else { nodes.to_string() },
            text::seconds(phase.on(nodes)),
            text::number(phase.activations),
            text::some_of(steps, phase.steps.len() as u64),
        ]
    });
    let headings = [">phase", ">nodes", ">time", ">activations", "steps"];
    output::table(&headings, rows.collect(), Paint::stdout())
}

fn curve(advice: &Advice) -> String {
    let chosen = advice.chosen().map(|choice| &choice.point.allocation);
    let last = advice.curve.len() - 1;
    let is_shown = |at: usize| (0..ROWS).any(|row| row * last / (ROWS - 1) == at);
    let rows = advice.curve.iter().enumerate().filter_map(|(at, point)| {
        let (Outcome { seconds, cost }, is_chosen) =
            (point.estimate(), Some(&point.allocation) == chosen);
        let (name, mark) = (text::line(&point.offer.name), if is_chosen { "chosen" } else { "" });
        let row = [text::seconds(seconds), money(cost), name.into(), counts(point), mark.into()];
        (is_chosen || is_shown(at)).then(|| row.into())
    });
    let table = output::table(
        &[">time", ">cost", "type", "nodes by phase", ""],
        rows.collect(),
        Paint::stdout(),
    );
    format!("Time against cost, with each phase waiting for the one before:\n{table}")
}

fn point_json(point: &Point) -> Value {
    let (Outcome { seconds, cost }, allocation) = (point.estimate(), &point.allocation);
    json!({
        "node": point.offer.name, "nodes": allocation.nodes, "held": allocation.held,
        "seconds": seconds, "cost": cost, "billed_node_seconds": allocation.billed_seconds,
    })
}

fn choice_json(Choice { point, check }: &Choice) -> Value {
    let mut report = point_json(point);
    let phases = point.offer.phases.iter().zip(&point.allocation.nodes).map(|(phase, &nodes)| {
        let (steps, activations, seconds) = (&phase.steps, phase.activations, phase.on(nodes));
        json!({"steps": steps, "activations": activations, "nodes": nodes, "seconds": seconds})
    });
    report["phases"] = phases.collect();
    report["simulated"] = json!(check.is_simulated.then(|| json!({
        "seconds": check.median.seconds, "cost": check.median.cost,
        "seconds_p90": check.high.seconds, "cost_p90": check.high.cost,
    })));
    report
}

pub fn json(advice: &Advice) -> Value {
    let fixed = advice.best_fixed.as_ref().filter(|it| advice.meets_goal(it));
    json!({
        "feasible": advice.is_feasible(),
        "plan": advice.chosen().map(choice_json),
        "nearest": advice.best.as_ref().filter(|_| !advice.is_feasible()).map(choice_json),
        "fixed": fixed.map(choice_json),
        "curve": Value::from_iter(advice.curve.iter().map(point_json)),
        "fixed_curve": Value::from_iter(advice.fixed_curve.iter().map(point_json)),
    })
}
