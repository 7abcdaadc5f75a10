//! `levada plan`.

pub mod follow;
mod offers;
mod picture;
mod report;

use crate::args::{HomeArg, PlanArgs};
use crate::exit::{self, invalid};
use crate::{output, text};
use anyhow::{Context, Result, ensure};
use levada_forecast::allocation::{self, Allocation, Billing, Goal, Outcome, Phase};
use offers::{Check, Offer};
use std::path::Path;

/// One allocation of one type of node.
#[derive(Clone)]
struct Point<'a> {
    offer: &'a Offer,
    allocation: Allocation,
}

struct Choice<'a> {
    point: Point<'a>,
    check: Check,
}

struct Advice<'a> {
    goal: Option<Goal>,
    /// Both have the fastest first.
    curve: Vec<Point<'a>>,
    fixed_curve: Vec<Point<'a>>,
    /// Where none meets the goal, these are the nearest to it.
    best: Option<Choice<'a>>,
    best_fixed: Option<Choice<'a>>,
}

impl Point<'_> {
    /// By the model of phases.
    fn estimate(&self) -> Outcome {
        let Allocation { seconds, billed_seconds, .. } = self.allocation;
        Outcome { seconds, cost: self.offer.cost(billed_seconds) }
    }
}

impl<'a> Advice<'a> {
    fn new(offers: &'a [Offer], goal: Option<Goal>) -> Self {
        let curve_of = |search: fn(&[Phase], &Billing) -> Vec<Allocation>| {
            let points = offers.iter().flat_map(|offer| {
                let allocations = search(&offer.phases, &offer.billing).into_iter();
                allocations.map(move |allocation| Point { offer, allocation })
            });
            allocation::unbeaten(points.collect(), Point::estimate)
        };
        let (curve, fixed_curve) =
            (curve_of(allocation::by_phase), curve_of(allocation::fixed_sizes));
        let best_on = |curve: &[Point<'a>]| {
            let mut checks = vec![None; curve.len()];
            let check =
                |at: usize| checks[at].insert(curve[at].offer.check(&curve[at].allocation)).high;
            let at = allocation::choose(curve.len(), goal?, check)?;
            Some(Choice { point: curve[at].clone(), check: checks[at]? })
        };
        let (by_phase, best_fixed) = (best_on(&curve), best_on(&fixed_curve));
        // Steps overlap more in a run than in the model, which can favour a fixed size.
        let copy = best_fixed.as_ref().map(|it| Choice { point: it.point.clone(), ..*it });
        let best = goal.and_then(|goal| {
            by_phase.into_iter().chain(copy).min_by(|a, b| goal.compare(a.check.high, b.check.high))
        });
        Self { goal, curve, fixed_curve, best, best_fixed }
    }

    fn meets_goal(&self, choice: &Choice) -> bool {
        self.goal.is_some_and(|goal| goal.is_met(choice.check.high))
    }

    fn chosen(&self) -> Option<&Choice<'a>> {
        self.best.as_ref().filter(|best| self.meets_goal(best))
    }

    fn is_feasible(&self) -> bool {
        self.goal.is_none() || self.curve.is_empty() || self.chosen().is_some()
    }
}

pub fn plan(args: &PlanArgs, home: &HomeArg) -> Result<u8> {
    let is_svg = |file: &Path| file.extension().is_some_and(|it| it.eq_ignore_ascii_case("svg"));
    ensure!(
        args.picture.as_deref().is_none_or(is_svg),
        invalid("--picture must name an .svg file")
    );
    let deadline = args.deadline.map(|time| Goal::Deadline(time.as_secs_f64()));
    let offers = offers::gather(args, home)?;
    let advice = Advice::new(&offers, deadline.or(args.budget.map(Goal::Budget)));
    for file in args.save.iter().chain(&args.picture).filter(|_| advice.curve.is_empty()) {
        output::warn(&format!("{} is not written, since nothing is due", text::path(file)));
    }
    if let Some(file) = args.picture.as_deref().filter(|_| !advice.curve.is_empty()) {
        write(file, &picture::draw(&advice))?;
    }
    if let Some((file, Choice { point, .. })) = args.save.as_deref().zip(advice.chosen()) {
        let schedule = point.offer.schedule(&point.allocation);
        write(file, &(serde_json::to_string_pretty(&schedule)? + "\n"))?;
        let file = text::shell_word(&file.to_string_lossy());
        output::tell(&format!("to follow it: levada run --on PROFILE --follow {file}\n"));
    }
    match args.format.json {
        true => output::print_json(&report::json(&advice))?,
        false => output::print(&report::describe(&advice))?,
    }
    Ok(if advice.is_feasible() { exit::DONE } else { exit::FAILED })
}

fn write(file: &Path, text: &str) -> Result<()> {
    std::fs::write(file, text)
        .with_context(|| invalid(format!("cannot write {}", text::path(file))))
}
