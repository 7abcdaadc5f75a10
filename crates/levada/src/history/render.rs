//! Elements as text.

use crate::output::{self, Paint};
use crate::text;
use levada_engine::history::Element;
use levada_inspect::history::{amount, span, sparkline};
use levada_model::history::Unit;

const NARROW: usize = 24;
const WIDE: usize = 64;

pub fn tree(elements: &[Element], paint: Paint) -> String {
    let (mut rows, mut above) = (Vec::new(), Vec::new());
    for element in elements {
        let parts = Vec::from_iter(element.path.split('/'));
        let shared = parts.iter().zip(&above).take_while(|(own, other)| own == other).count();
        for (depth, part) in parts.iter().enumerate().skip(shared) {
            let name = "  ".repeat(depth) + &text::line(part);
            let cells = if depth + 1 == parts.len() { cells(element) } else { Default::default() };
            rows.push([name].into_iter().chain(cells).collect());
        }
        above = parts;
    }
    output::table(&["element", ">count", "values", ">last", ""], rows, paint)
}

/// For a change.
pub fn line(element: &Element) -> String {
    let time = text::time(element.ring.newest().map_or(0, |it| it.time));
    let [_, spark, last, summary] = cells(element);
    format!("{time}  {}  {spark}  {last}  {summary}\n", text::line(&element.path))
}

fn cells(Element { ring, analysis, .. }: &Element) -> [String; 4] {
    let shown = |value: Option<f64>| value.map_or(String::new(), |it| amount(ring.unit, it));
    let summary = match (analysis.exposure, analysis.mtbf) {
        (Some(exposure), Some(mtbf)) => {
            format!(
                "MTBF {}, from {}",
                span(mtbf),
                text::count(exposure.failures.into(), "failure")
            )
        }
        (Some(_), None) => "no failure".to_owned(),
        (None, _) => format!("mean {}, next {}", shown(analysis.mean), shown(analysis.forecast)),
    };
    let last = shown(ring.newest().map(|it| it.value));
    [text::number(ring.count()), sparkline(&ring.values(), NARROW), last, summary]
}

pub fn one(Element { path, ring, analysis }: &Element) -> String {
    let (held, count) = (ring.slots().len(), text::number(ring.count()));
    let mut facts = vec![("values", format!("{held} of {count}, in a ring of {}", ring.size()))];
    facts.extend(ring.newest().map(|newest| {
        let open = if newest.censored { " with no failure" } else { "" };
        let (value, time) = (amount(ring.unit, newest.value), text::time(newest.time));
        ("last", format!("{value}{open}, at {time}, in slot {}", ring.last()))
    }));
    let values = [
        ("mean", analysis.mean),
        ("weighted mean", analysis.weighted_mean),
        ("next", analysis.forecast),
        ("up-time", analysis.exposure.map(|it| it.uptime)),
        ("MTBF", analysis.mtbf),
    ];
    facts.extend(values.into_iter().filter_map(|(name, it)| Some((name, amount(ring.unit, it?)))));
    facts.extend(analysis.mtbf_low.map(|low| {
        let high = analysis.mtbf_high.map_or("infinite".to_owned(), span);
        ("90% interval", format!("{} to {high}", span(low)))
    }));
    facts.extend(analysis.exposure.map(|it| ("failures", text::number(it.failures.into()))));
    facts.extend(analysis.arma.as_ref().map(|it| {
        let (p, q, noise) = (it.phi.len(), it.theta.len(), amount(Unit::Number, it.sigma2));
        (
            "model",
            format!("ARMA({p},{q}), phi {:.3?}, theta {:.3?}, variance {noise}", it.phi, it.theta),
        )
    }));
    let facts = facts.into_iter().map(|(name, fact)| format!("  {name:14} {fact}\n"));
    format!(
        "{}\n  {}\n{}",
        text::line(path),
        sparkline(&ring.values(), WIDE),
        String::from_iter(facts)
    )
}
