//! Points in time, as microseconds since 1970 and as traces write them.

use chrono::{DateTime, NaiveDateTime, SecondsFormat, Utc};

/// Besides RFC 3339, the forms that WfCommons' converters write. With no zone, it is UTC.
pub fn parse(text: &str) -> Option<u64> {
    let zoned = |form| DateTime::parse_from_str(text, form).ok().map(|time| time.to_utc());
    let plain = |form| NaiveDateTime::parse_from_str(text, form).ok().map(|time| time.and_utc());
    let time = match text.find('-') {
        Some(2) => plain("%m-%d-%yT%H:%M:%SZ"),
        _ => (DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc()))
            .or_else(|| zoned("%Y%m%dT%H%M%S%z"))
            .or_else(|| zoned("%Y-%m-%dT%H:%M:%S%.f%z"))
            .or_else(|| plain("%Y-%m-%dT%H:%M:%S%.f")),
    };
    const YEAR_3000: u64 = 32_503_680_000_000_000;
    u64::try_from(time?.timestamp_micros()).ok().filter(|&micros| micros < YEAR_3000)
}

pub fn format(micros: u64) -> String {
    date(micros).to_rfc3339_opts(SecondsFormat::Micros, true)
}

/// The narrower form that RO-Crate's validator expects.
pub fn format_millis(micros: u64) -> String {
    date(micros).to_rfc3339_opts(SecondsFormat::Millis, false)
}

fn date(micros: u64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(micros.cast_signed()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_form_is_read() {
        let forms = [
            "2021-01-12T04:30:55Z",
            "2021-01-11T18:30:55-10:00",
            "20210112T053055+0100",
            "01-12-21T04:30:55Z",
            "2021-01-12T04:30:55",
        ];
        for text in forms {
            let read = super::parse(text).map(super::format);
            assert_eq!(read.as_deref(), Some("2021-01-12T04:30:55.000000Z"), "{text}");
        }
        assert_eq!([super::parse("yesterday"), super::parse("1969-01-01T00:00:00Z")], [None; 2]);
    }
}
