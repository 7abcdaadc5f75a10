//! What `levada prove` found, for people and as JSON.

use crate::text;
use levada_petri::{Answer, Bound, Method, Net, Properties, Value, Verdict};
use serde_json::json;

const FIRINGS_SHOWN: usize = 40;

pub struct Report<'a> {
    pub net: &'a Net,
    pub properties: Properties,
    pub answers: Vec<(&'a str, Answer)>,
    pub parallel: Option<([usize; 2], Verdict)>,
}

/// To so many significant digits.
pub fn number(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    let is_plain = rounded == 0.0 || (1e-4..1e12).contains(&rounded);
    if is_plain { rounded.to_string() } else { format!("{rounded:e}") }
}

fn json_number(number: f64) -> serde_json::Value {
    if number.is_finite() { number.into() } else { "inf".into() }
}

fn json_truth(holds: Option<bool>) -> serde_json::Value {
    holds.map_or("unknown".into(), Into::into)
}

fn method(method: Method) -> &'static str {
    match method {
        Method::ClosedForm => "closed form",
        Method::Exhaustive => "exhaustive",
        Method::Truncated => "truncated",
        Method::Simulated => "simulated",
    }
}

impl Report<'_> {
    fn names(&self, transitions: &[usize]) -> Vec<&str> {
        transitions.iter().map(|&at| &*self.net.transitions()[at].name).collect()
    }

    fn places(&self, places: &[usize]) -> Vec<&str> {
        places.iter().map(|&at| &*self.net.places()[at].name).collect()
    }

    pub fn to_json(&self, warnings: &[String]) -> serde_json::Value {
        let Properties { deadlock, live, .. } = &self.properties;
        let names = |list: &Option<Vec<usize>>| json!(list.as_ref().map(|list| self.names(list)));
        let (bound, unbounded, witness) = match &self.properties.bound {
            Bound::Exactly { tokens, witness } => {
                (json!(tokens), json!([]), json!(self.names(witness)))
            }
            Bound::AtLeast(_) => (json!("unknown"), json!(null), json!(null)),
            Bound::Unbounded { places, stem, cycle } => {
                let witness = json!({"stem": self.names(stem), "cycle": self.names(cycle)});
                (json!(null), json!(self.places(places)), witness)
            }
        };
        let answer = |(query, answer): &(&str, Answer)| {
            let value = match answer.value {
                Value::Truth(holds) => holds.into(),
                Value::Number(number) => json_number(number),
                Value::Unknown => json_truth(None),
            };
            let interval = answer.interval.map(|(low, high)| [low, high].map(json_number));
            json!({
                "query": query, "value": value, "method": method(answer.method),
                "interval": interval, "witness": names(&answer.witness),
            })
        };
        let answers: Vec<_> = self.answers.iter().map(answer).collect();
        let mut report = json!({
            "states": self.properties.markings,
            "deadlock": json_truth(deadlock.holds),
            "live": json_truth(live.holds),
            "bound": bound,
            "places": self.net.places().len(),
            "transitions": self.net.present().count(),
            "firings": self.properties.firings,
            "dead_markings": self.properties.dead_markings,
            "live_transitions": names(&self.properties.live_transitions),
            "never_enabled": names(&self.properties.never_enabled),
            "unbounded_places": unbounded,
            "witnesses": {"deadlock": names(&deadlock.witness), "live": names(&live.witness), "bound": witness},
            "warnings": warnings,
        });
        if let Some((_, verdict)) = &self.parallel {
            report["parallel"] = json_truth(verdict.holds);
            report["witnesses"]["parallel"] = names(&verdict.witness);
        }
        if let Some(first) = answers.first() {
            ["value", "method", "interval"].iter().for_each(|key| report[key] = first[key].clone());
            report["answers"] = answers.into();
        }
        report
    }

    fn sequence(&self, firings: &[usize]) -> String {
        let shown = self.names(&firings[..firings.len().min(FIRINGS_SHOWN)]).join(", ");
        match firings.len().saturating_sub(FIRINGS_SHOWN) {
            0 => shown,
            more => format!("{shown} and {more} more"),
        }
    }

    fn after(&self, witness: Option<&Vec<usize>>) -> String {
        match witness {
            Some(firings) if firings.is_empty() => ", from the start".into(),
            Some(firings) => format!(", after {}", self.sequence(firings)),
            None => String::new(),
        }
    }

    fn verdict(&self, verdict: &Verdict) -> String {
        let word = verdict.holds.map_or("unknown", |holds| if holds { "yes" } else { "no" });
        format!("{word}{}", self.after(verdict.witness.as_ref()))
    }

    fn answer(&self, answer: &Answer) -> String {
        let digits = if answer.method == Method::Simulated { 4 } else { 10 };
        let value = match answer.value {
            Value::Truth(holds) => holds.to_string(),
            Value::Number(value) => number(value, digits),
            Value::Unknown => "unknown".into(),
        };
        let range = |(low, high)| format!(", between {} and {}", number(low, 4), number(high, 4));
        let (range, after) =
            (answer.interval.map(range).unwrap_or_default(), self.after(answer.witness.as_ref()));
        let confidence = if answer.method == Method::Simulated { ", 99% confidence" } else { "" };
        format!("{value}{range}{after} ({}{confidence})", method(answer.method))
    }

    pub fn to_text(&self) -> String {
        let Properties { markings, bound, deadlock, live, never_enabled, .. } = &self.properties;
        let list = |names: Vec<&str>| text::some_of(&names, names.len() as u64);
        let (bound, otherwise) = match bound {
            Bound::Exactly { tokens, witness } => (
                format!("{tokens}{}", self.after(Some(witness).filter(|it| !it.is_empty()))),
                "not counted",
            ),
            Bound::AtLeast(tokens) => {
                (format!("unknown, at least {tokens}"), "more than the limit")
            }
            Bound::Unbounded { places, stem, cycle } => {
                let (places, after) = (list(self.places(places)), self.after(Some(stem)));
                (
                    format!("none for {places}: repeat {}{after}", self.sequence(cycle)),
                    "infinitely many",
                )
            }
        };
        let places = text::count(self.net.places().len() as u64, "place");
        let transitions = text::count(self.net.present().count() as u64, "transition");
        let mut lines = vec![
            format!("{}: {places}, {transitions}", self.net.name),
            format!("  markings  {}", markings.map_or(otherwise.into(), text::number)),
            format!("  bound     {bound}"),
            format!("  deadlock  {}", self.verdict(deadlock)),
            format!("  live      {}", self.verdict(live)),
        ];
        let never = never_enabled.iter().filter(|never| !never.is_empty());
        lines.extend(never.map(|never| format!("  never enabled: {}", list(self.names(never)))));
        lines.extend(self.parallel.iter().map(|(pair, verdict)| {
            format!("{} in parallel: {}", self.names(pair).join(" and "), self.verdict(verdict))
        }));
        lines.extend(
            self.answers.iter().map(|(query, answer)| format!("{query} = {}", self.answer(answer))),
        );
        lines.iter().map(|line| format!("{}\n", text::line(line))).collect()
    }
}
