//! The curve of time against cost, as SVG. Both axes are logarithmic, since both ends of such a
//! curve lie far out.

use super::report::{counts, goal_text, money};
use super::{Advice, Point};
use crate::text;
use levada_forecast::allocation::{Goal, Outcome};
use levada_inspect::graph::notation::xml;

const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 460.0;
const LEFT: f64 = 80.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 70.0;
const BOTTOM: f64 = HEIGHT - 56.0;
const BY_PHASE: &str = "#1764ab";
const FIXED: &str = "#c2620a";
const GOAL: &str = "#555";
const TICK_SPACE: f64 = 56.0;

struct Axis {
    low: f64,
    high: f64,
    from: f64,
    to: f64,
}

impl Axis {
    fn over(values: impl Iterator<Item = f64>, from: f64, to: f64) -> Self {
        let logs = values.map(|value| value.max(1e-12).ln());
        let (low, high) =
            logs.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)));
        let margin = (0.06 * (high - low)).max(0.1);
        Self { low: low - margin, high: high + margin, from, to }
    }

    fn at(&self, value: f64) -> f64 {
        self.from
            + (self.to - self.from) * (value.max(1e-12).ln() - self.low) / (self.high - self.low)
    }

    /// Of the candidates, the roundest first, those that have room.
    fn ticks(&self, candidates: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut ticks = Vec::new();
        for value in candidates.filter(|value| (self.low..=self.high).contains(&value.ln())) {
            if ticks.iter().all(|&tick| (self.at(tick) - self.at(value)).abs() >= TICK_SPACE) {
                ticks.push(value);
            }
        }
        ticks
    }
}

fn round_numbers() -> impl Iterator<Item = f64> {
    let leading = [1.0, 2.0, 5.0, 3.0, 1.5, 4.0, 7.0, 6.0, 8.0, 2.5, 1.2, 9.0, 1.8, 1.1, 3.5, 4.5];
    leading.into_iter().flat_map(|it| (-9..16).map(move |power| it * 10_f64.powi(power)))
}

fn round_times() -> impl Iterator<Item = f64> {
    let in_unit = |it: f64| {
        let units = [(1.0, 0.0..60.0), (60.0, 1.0..60.0), (3600.0, 1.0..f64::MAX)].into_iter();
        units.filter(move |(_, range)| range.contains(&it)).map(move |(unit, _)| it * unit)
    };
    round_numbers().flat_map(in_unit)
}

fn time_label(seconds: f64) -> String {
    let (unit, name) = match seconds {
        ..60.0 => (1.0, "s"),
        ..3600.0 => (60.0, "min"),
        _ => (3600.0, "h"),
    };
    format!("{} {name}", (seconds / unit * 1e6).round() / 1e6)
}

fn label(x: f64, y: f64, anchor: &str, more: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" {more}>{}</text>"#, xml(words))
}

fn line([x1, y1, x2, y2]: [f64; 4], colour: &str, more: &str) -> String {
    format!(r#"<path d="M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}" stroke="{colour}" {more}/>"#)
}

struct Chart {
    time: Axis,
    cost: Axis,
    parts: Vec<String>,
}

impl Chart {
    fn place(&self, outcome: Outcome) -> (f64, f64) {
        (self.time.at(outcome.seconds), self.cost.at(outcome.cost))
    }

    fn axes(&mut self) {
        for seconds in self.time.ticks(round_times()) {
            let x = self.time.at(seconds);
            self.parts.push(line([x, TOP, x, BOTTOM], "#e6e6e6", ""));
            self.parts.push(label(x, BOTTOM + 18.0, "middle", "", &time_label(seconds)));
        }
        for cost in self.cost.ticks(round_numbers()) {
            let y = self.cost.at(cost);
            self.parts.push(line([LEFT, y, RIGHT, y], "#e6e6e6", ""));
            self.parts.push(label(LEFT - 8.0, y + 4.0, "end", "", &money(cost)));
        }
        self.parts.extend([
            line([LEFT, BOTTOM, RIGHT, BOTTOM], "#999", ""),
            line([LEFT, TOP, LEFT, BOTTOM], "#999", ""),
            label(LEFT.midpoint(RIGHT), HEIGHT - 14.0, "middle", "", "time (logarithmic)"),
            label(
                -TOP.midpoint(BOTTOM),
                18.0,
                "middle",
                r#"transform="rotate(-90)""#,
                "cost (logarithmic)",
            ),
        ]);
    }

    /// In steps, and on to the edge: more time is of no use until the next point is reached.
    fn curve(&mut self, points: &[Point], colour: &str, name: &str, legend_x: f64) {
        let (mut path, mut dots) = (String::new(), Vec::new());
        for point in points {
            let (estimate, (x, y)) = (point.estimate(), self.place(point.estimate()));
            path += &if path.is_empty() {
                format!("M{x:.1} {y:.1}")
            } else {
                format!("H{x:.1}V{y:.1}")
            };
            let (time, cost) = (text::seconds(estimate.seconds), money(estimate.cost));
            let title = xml(&format!("{}: {}; {time} for {cost}", point.offer.name, counts(point)));
            dots.push(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{colour}"><title>{title}</title></circle>"#));
        }
        let pen = r#"stroke-width="2""#;
        self.parts
            .push(format!(r#"<path d="{path}H{RIGHT}" fill="none" stroke="{colour}" {pen}/>"#));
        self.parts.extend(dots);
        self.parts.push(line([legend_x, 46.0, legend_x + 22.0, 46.0], colour, pen));
        self.parts.push(label(legend_x + 28.0, 50.0, "start", "", name));
    }

    fn goal(&mut self, goal: Goal) {
        let (ends, y) = match goal {
            Goal::Deadline(seconds) => {
                ([self.time.at(seconds), TOP, self.time.at(seconds), BOTTOM], TOP + 14.0)
            }
            Goal::Budget(cost) => {
                ([LEFT, self.cost.at(cost), RIGHT, self.cost.at(cost)], self.cost.at(cost) - 6.0)
            }
        };
        self.parts.push(line(ends, GOAL, r#"stroke-dasharray="5 4""#));
        self.beside(ends[2], y, &goal_text(goal));
    }

    /// On the side that has more room.
    fn beside(&mut self, x: f64, y: f64, words: &str) {
        let (x, anchor) =
            if x > LEFT.midpoint(RIGHT) { (x - 8.0, "end") } else { (x + 8.0, "start") };
        let halo = r#"stroke="white" stroke-width="4" paint-order="stroke""#;
        self.parts.push(label(x, y, anchor, halo, words));
    }

    fn ring(&mut self, (x, y): (f64, f64)) {
        self.parts.push(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="7" fill="none" stroke="black" stroke-width="1.5"/>"#));
    }

    fn cross(&mut self, (x, y): (f64, f64)) {
        self.parts.push(format!(
            r#"<path d="M{x:.1} {y:.1}m-4 -4l8 8m0 -8l-8 8" stroke="black" stroke-width="2"/>"#
        ));
    }
}

pub fn draw(advice: &Advice) -> String {
    let points = advice.curve.iter().chain(&advice.fixed_curve).map(Point::estimate);
    let simulated = advice.chosen().filter(|it| it.check.is_simulated).map(|it| it.check.high);
    let mut shown = Vec::from_iter(points.chain(simulated));
    shown.extend(advice.goal.map(|goal| match goal {
        Goal::Deadline(seconds) => Outcome { seconds, ..shown[0] },
        Goal::Budget(cost) => Outcome { cost, ..shown[0] },
    }));
    let mut chart = Chart {
        time: Axis::over(shown.iter().map(|it| it.seconds), LEFT, RIGHT),
        cost: Axis::over(shown.iter().map(|it| it.cost), BOTTOM, TOP),
        parts: Vec::new(),
    };
    let title =
        if advice.is_feasible() { "Time against cost" } else { "Time against cost: not feasible" };
    chart.parts.push(label(LEFT, 26.0, "start", r#"font-size="16" font-weight="bold""#, title));
    chart.axes();
    chart.curve(&advice.fixed_curve, FIXED, "fixed size", LEFT + 140.0);
    chart.curve(&advice.curve, BY_PHASE, "nodes by phase", LEFT);
    advice.goal.into_iter().for_each(|goal| chart.goal(goal));
    if let Some(choice) = advice.chosen() {
        chart.ring(chart.place(choice.point.estimate()));
        chart.ring((LEFT + 258.0, 46.0));
        chart.parts.push(label(LEFT + 271.0, 50.0, "start", "", "chosen"));
        let words = format!("chosen: {}, with {}", choice.point.offer.name, counts(&choice.point));
        chart.parts.push(label(RIGHT, 26.0, "end", "", &text::clip(&words, 64)));
    }
    if let Some(high) = simulated {
        chart.cross(chart.place(high));
        chart.cross((LEFT + 345.0, 46.0));
        chart.parts.push(label(
            LEFT + 356.0,
            50.0,
            "start",
            "",
            "its 90th percentile in simulation",
        ));
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12" fill="#222">
<title>{title}</title>
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"##,
        chart.parts.join("\n")
    )
}
