//! Times as people type them.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};

/// An age such as `2h` or `3d`, a date or time in this machine's zone, or an RFC 3339 time.
pub fn parse(text: &str) -> Result<Timestamp, String> {
    parse_at(text, Timestamp::now(), &TimeZone::system())
}

/// The same, except that a bare number counts days.
pub fn parse_days_or_moment(text: &str) -> Result<Timestamp, String> {
    if text.parse::<u32>().is_ok() { parse(&format!("{text}d")) } else { parse(text) }
}

fn parse_at(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, String> {
    let text = text.trim();
    let local = || zone.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let age = || {
        Some(
            now.to_zoned_datetime(zone.clone())
                .checked_sub(text.parse::<Span>().ok()?.abs())
                .ok()?
                .timestamp(),
        )
    };
    let moment = text.parse().ok().or_else(local).or_else(age);
    moment.ok_or_else(|| {
        "expected an age such as 30m, 2h or 3d, or a time such as 2026-03-02 or '2026-03-02 14:00'".into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_and_local_times_name_the_same_moment() {
        let (now, zone) = ("2026-03-03T00:00:00Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(2)));
        for text in ["26h", "1d 2h", "26 hours ago", "2026-03-02", "2026-03-02 00:00", "2026-03-01T22:00:00Z"]
        {
            assert_eq!(parse_at(text, now, &zone), Ok("2026-03-01T22:00:00Z".parse().unwrap()), "{text}");
        }
        assert!(parse_at("7", now, &zone).is_err());
    }
}
