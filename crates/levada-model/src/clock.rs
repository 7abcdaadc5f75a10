//! Points in time, as microseconds since 1970.

use std::time::{Duration, UNIX_EPOCH};

/// RFC 3339 cannot spell what comes later.
const END_OF_YEAR_9999: u64 = 253_402_300_799_999_999;

pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64)
}

/// In RFC 3339, to the second.
pub fn text(micros: u64) -> String {
    humantime::format_rfc3339_seconds(system_time(micros)).to_string()
}

pub fn text_with_millis(micros: u64) -> String {
    humantime::format_rfc3339_millis(system_time(micros)).to_string()
}

fn system_time(micros: u64) -> std::time::SystemTime {
    UNIX_EPOCH + Duration::from_micros(micros.min(END_OF_YEAR_9999))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_time_has_a_text() {
        assert_eq!(super::text_with_millis(1_500_000), "1970-01-01T00:00:01.500Z");
        assert_eq!(super::text(u64::MAX), "9999-12-31T23:59:59Z");
    }
}
