//! The history's values as people read them.

use crate::text;
use levada_model::history::Unit;

pub fn amount(unit: Unit, value: f64) -> String {
    match unit {
        Unit::Share => format!("{:.1}%", value * 100.0),
        Unit::Bytes => text::size(value as u64),
        Unit::Seconds | Unit::Uptime => span(value),
        Unit::Number if value != 0.0 && !(1e-3..1e9).contains(&value.abs()) => {
            format!("{value:.3e}")
        }
        Unit::Number => ((value * 1e4).round() / 1e4).to_string(),
    }
}

/// Seconds, of which there may be years' worth.
pub fn span(seconds: f64) -> String {
    const DAY: f64 = 86_400.0;
    if seconds < 3.0 * DAY { text::seconds(seconds) } else { format!("{:.1} d", seconds / DAY) }
}

/// The last values that fit, scaled from the lowest of them to the highest.
pub fn sparkline(values: &[f64], columns: usize) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let shown = &values[values.len().saturating_sub(columns)..];
    let low = shown.iter().copied().fold(f64::INFINITY, f64::min);
    let range = shown.iter().copied().fold(low, f64::max) - low;
    let height =
        |value: &f64| if range > 0.0 { ((value - low) / range * 7.0).round() } else { 3.0 };
    shown.iter().map(|value| BARS[(height(value) as usize).min(7)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sparklines_scale_to_what_they_show() {
        assert_eq!(sparkline(&[100.0, 0.0, 3.0, 7.0], 3), "▁▄█");
        assert_eq!([sparkline(&[2.0, 2.0], 9), sparkline(&[], 9)], ["▄▄", ""]);
    }

    #[test]
    fn numbers_keep_their_digits() {
        let shown = [17.483_87, -3.0, 2e-7].map(|it| amount(Unit::Number, it));
        assert_eq!(shown, ["17.4839", "-3", "2.000e-7"]);
    }
}
