//! Sizes and durations as people write them.

use std::time::Duration;

/// Splits off a leading number and the letters that follow it.
fn quantity(text: &str) -> Option<(f64, &str, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text[..text.len() - rest.len()].parse().ok()?;
    let rest = rest.trim_start();
    let after = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    Some((number, &rest[..rest.len() - after.len()], after.trim_start()))
}

/// `512M` and `512MiB` count in powers of 1024, `512MB` in powers of 1000, a bare number in bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let bytes = || {
        let (number, unit, "") = quantity(text.trim())? else { return None };
        let unit = unit.to_ascii_lowercase();
        if matches!(unit.as_str(), "" | "b") {
            return (number.fract() == 0.0).then_some(number);
        }
        let (prefix, rest) = unit.split_at(1);
        let base: f64 = match rest {
            "" | "i" | "ib" => 1024.0,
            "b" => 1000.0,
            _ => return None,
        };
        Some(number * base.powi(1 + "kmgtp".find(prefix)? as i32))
    };
    let bytes = bytes().filter(|&bytes| bytes < u64::MAX as f64).map(|bytes| bytes.round() as u64);
    bytes.ok_or_else(|| format!("`{text}` is not a size; write one like `512M`, `4G` or `1.5GB`"))
}

/// Numbers with the units `ms`, `s`, `m`, `h` or `d`: `90s`, `1.5h`, `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // Longer ones could overflow a clock that they are added to.
    const MAX_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;
    let duration = || {
        let (mut rest, mut seconds) = (text.trim(), 0.0);
        loop {
            let (number, unit, after) = quantity(rest)?;
            seconds += match unit {
                "ms" => number / 1000.0,
                "s" => number,
                "m" => number * 60.0,
                "h" => number * 3600.0,
                "d" => number * 86_400.0,
                _ => return None,
            };
            if after.is_empty() {
                return Some(seconds);
            }
            rest = after;
        }
    };
    match duration() {
        Some(seconds) if seconds <= MAX_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        Some(_) => Err(format!("`{text}` is longer than the limit of 100 years")),
        None => Err(format!(
            "`{text}` is not a duration; write a number with `ms`, `s`, `m`, `h` or `d`, like `90s`"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        let sizes = ["0", "512M", "4 GiB", "1.5gb", "2Ki"].map(|text| parse_size(text).unwrap());
        assert_eq!(sizes, [0, 512 << 20, 4 << 30, 1_500_000_000, 2048]);
        for text in ["", "G", "-1G", "1.5", "4X", "1G2", "99999999P"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations() {
        let millis =
            ["250ms", "1.5s", "1h 30m", "3d"].map(|t| parse_duration(t).unwrap().as_millis());
        assert_eq!(millis, [250, 1500, 5_400_000, 259_200_000]);
        for text in ["", "30", "1h30", "-1s", "1w", "99999999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
