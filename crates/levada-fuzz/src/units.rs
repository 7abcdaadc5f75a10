//! Sizes and durations.

use levada_lang::{parse_duration, parse_size};

/// Outer spaces and the letter case of a size change nothing, and no duration overflows a clock.
pub fn check(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let (size, duration) = (parse_size(&text).ok(), parse_duration(&text).ok());
    assert_eq!(parse_size(&format!(" {} ", text.to_ascii_uppercase())).ok(), size);
    assert_eq!(parse_duration(&format!(" {text} ")).ok(), duration);
    if let Some(duration) = duration {
        assert!(std::time::Instant::now().checked_add(duration).is_some());
    }
    size.is_some() || duration.is_some()
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::texts(&["512M", "1.5 GiB", "16000PB", "250ms", "1h 30m", "36500d"])
}
