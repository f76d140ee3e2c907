//! Reads how long a provider asks its client to wait.

use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use regex::Regex;

use crate::store::Millis;

/// The `retry-after-ms` header.
pub fn from_millis(text: &str) -> Option<Millis> {
    scaled(text, 1.0)
}

/// The `retry-after` header: seconds, or an HTTP date.
pub fn from_retry_after(text: &str, now: Millis) -> Option<Millis> {
    scaled(text, 1_000.0).or_else(|| {
        let date = httpdate::parse_http_date(text.trim()).ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some((date.as_millis() as Millis).saturating_sub(now))
    })
}

/// Google's `retryDelay`, or the sentence of Google, OpenAI or Azure, which is all that an error inside a stream has.
/// The text may be JSON inside JSON, so the quotes may be escaped.
pub fn from_body(text: &str) -> Option<Millis> {
    static DELAY: LazyLock<Regex> = LazyLock::new(|| {
        let lead = r#"retryDelay[\\"':\s]+|Please (?:retry|try again) (?:in|after) "#;
        Regex::new(&format!(r"(?-u)(?:{lead})(?:([0-9]+)h)?(?:([0-9]+)m)?([0-9.]+) ?(ms|s)"))
            .expect("the pattern is valid")
    });
    let delays = DELAY.captures_iter(text).filter_map(|found| {
        let part = |group, ms_per_unit| found.get(group).map_or(Some(0), |digits| scaled(digits.as_str(), ms_per_unit));
        Some(part(1, 3_600_000.0)? + part(2, 60_000.0)? + part(3, if &found[4] == "ms" { 1.0 } else { 1_000.0 })?)
    });
    delays.max()
}

fn scaled(text: &str, ms_per_unit: f64) -> Option<Millis> {
    /// Far beyond any cap, and small enough to add to a time.
    const LONGEST_MS: f64 = 1e15;
    let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0)?;
    Some((number * ms_per_unit).min(LONGEST_MS).ceil() as Millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_spelling() {
        assert_eq!(from_millis("250.2"), Some(251));
        assert_eq!(from_retry_after(" 1.5 ", 0), Some(1_500));
        assert_eq!(from_retry_after("Thu, 01 Jan 1970 00:01:00 GMT", 45_000), Some(15_000));
        assert_eq!(from_retry_after("Thu, 01 Jan 1970 00:01:00 GMT", 90_000), Some(0));
        assert_eq!(from_body(r#"{\"retryDelay\": \"36s\"}"#), Some(36_000));
        assert_eq!(from_body(r#""retryDelay":"900ms""#), Some(900));
        assert_eq!(from_body("Please retry in 2.5s."), Some(2_500));
        assert_eq!(from_body("Please try again in 1h2m3.5s."), Some(3_723_500));
        assert_eq!(from_body("Please try again in 20ms."), Some(20));
        assert_eq!(from_body("Please retry after 7 seconds."), Some(7_000));
    }

    #[test]
    fn junk_is_no_hint() {
        for junk in ["", "soon", "-1", "NaN", "inf", "1.2.3", "1e999"] {
            assert_eq!(from_retry_after(junk, 0), None, "{junk}");
        }
    }
}
