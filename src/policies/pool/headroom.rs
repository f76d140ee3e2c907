//! What a vendor's rate-limit headers say is left for one member.
//!
//! OpenAI and Anthropic refill their limits continuously, so each limit is followed as a token bucket: a header sets
//! its level, each request lowers it, and time raises it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::engine::RequestSize;
use crate::store::Millis;
use crate::store::meter::WINDOW_MS;

/// Names in lower case.
pub type Headers = BTreeMap<String, String>;

const MEASURES: [&str; 4] = ["requests", "tokens", "input-tokens", "output-tokens"];

/// An amount of each of [`MEASURES`].
pub type Amounts = [f64; 4];

/// Other processes draw on a limit between two readings, so its last part is used only when no member has more.
const MARGIN: f64 = 0.05;
/// How long a limit that is not stated takes to refill.
const UNSTATED_REFILL_MS: f64 = 1_000.0;

pub fn cost_of(size: RequestSize) -> Amounts {
    let usage = size.estimate(size.max_reply_tokens);
    [1, usage.total(), usage.prompt_tokens, usage.completion_tokens].map(|count| count as f64)
}

#[derive(Clone, Copy, Debug)]
struct Bucket {
    limit: f64,
    per_ms: f64,
    level: f64,
    level_at: Millis,
    /// When the request was sent whose reply gave the reading.
    read_at: Millis,
}

impl Bucket {
    fn level(&self, now: Millis) -> f64 {
        self.limit.min(self.level + self.per_ms * now.saturating_sub(self.level_at) as f64)
    }

    /// A reading holds for a minute, so one wild header cannot shut a member for longer.
    fn holds_for_ms(&self, now: Millis) -> Millis {
        WINDOW_MS.saturating_sub(now.abs_diff(self.read_at))
    }
}

/// The moment of a request, as its reply's headers describe it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    at: Millis,
    taken: Amounts,
}

#[derive(Debug, Default)]
pub struct Headroom {
    buckets: [Option<Bucket>; 4],
    /// All that this process has sent.
    taken: Amounts,
}

impl Headroom {
    pub fn counts_tokens(&self) -> bool {
        self.buckets[1..].iter().any(Option::is_some)
    }

    /// How long until the vendor has room for `cost`.
    pub fn wait_ms(&self, cost: Amounts, now: Millis) -> Millis {
        let wait = |(bucket, cost): (Bucket, f64)| {
            let lack = (cost - bucket.level(now)).max(0.0);
            ((lack / bucket.per_ms).ceil() as Millis).min(bucket.holds_for_ms(now))
        };
        self.known(cost, now).map(wait).max().unwrap_or(0)
    }

    pub fn is_tight(&self, cost: Amounts, now: Millis) -> bool {
        self.known(cost, now).any(|(bucket, cost)| bucket.level(now) - cost < bucket.limit * MARGIN)
    }

    /// Counts a request. A negative cost takes one back that was never sent.
    pub fn take(&mut self, cost: Amounts, now: Millis) -> Mark {
        for ((bucket, taken), cost) in self.buckets.iter_mut().zip(&mut self.taken).zip(cost) {
            *taken += cost;
            if let Some(bucket) = bucket {
                (bucket.level, bucket.level_at) = (bucket.level(now) - cost.clamp(-bucket.limit, bucket.limit), now);
            }
        }
        Mark { at: now, taken: self.taken }
    }

    /// Takes in the headers of the reply to the request at `mark`. They know nothing of the requests sent since.
    pub fn learn(&mut self, headers: &Headers, mark: Mark, now: Millis) {
        for (index, measure) in MEASURES.into_iter().enumerate() {
            let is_outdated = self.buckets[index].is_some_and(|known| mark.at < known.read_at && known.read_at <= now);
            if let Some(mut bucket) = read(headers, measure, mark.at).filter(|_| !is_outdated) {
                let refilled = bucket.per_ms * now.saturating_sub(mark.at) as f64;
                let sent_since = (self.taken[index] - mark.taken[index]).max(0.0);
                (bucket.level, bucket.level_at) =
                    ((bucket.level + refilled - sent_since).clamp(0.0, bucket.limit), now);
                self.buckets[index] = Some(bucket);
            }
        }
    }

    /// An estimate may exceed a whole limit. Such a request waits for a full bucket, and the vendor decides.
    fn known(&self, cost: Amounts, now: Millis) -> impl Iterator<Item = (Bucket, f64)> {
        let pairs = self.buckets.into_iter().zip(cost).filter_map(|(bucket, cost)| Some((bucket?, cost)));
        pairs
            .filter(move |(bucket, _)| bucket.holds_for_ms(now) > 0)
            .map(|(bucket, cost)| (bucket, cost.min(bucket.limit)))
    }
}

/// Azure sends -1 for what it does not know, and may send neither the limit nor the reset.
fn read(headers: &Headers, measure: &str, at: Millis) -> Option<Bucket> {
    let header = |field: &str| {
        let openai = headers.get(&format!("x-ratelimit-{field}-{measure}"));
        openai.or_else(|| headers.get(&format!("anthropic-ratelimit-{measure}-{field}"))).map(|text| text.trim())
    };
    let count = |field| header(field)?.parse::<u64>().ok().map(|count| count as f64);
    let level = count("remaining")?;
    let stated = count("limit").filter(|limit| *limit >= level.max(1.0));
    let limit = stated.unwrap_or(level.max(1.0));
    let per_ms = match (stated, header("reset").and_then(|reset| reset_ms(reset, at))) {
        (_, Some(reset_ms)) if level < limit => (limit - level) / reset_ms,
        (Some(_), _) => limit / WINDOW_MS as f64,
        (None, _) => limit / UNSTATED_REFILL_MS,
    };
    Some(Bucket { limit, per_ms, level, level_at: at, read_at: at })
}

/// The time until a limit is full again: OpenAI's duration, Anthropic's date, or a gateway's seconds.
fn reset_ms(text: &str, now: Millis) -> Option<f64> {
    let seconds = text.parse::<f64>().ok().or_else(|| Some(text.parse::<SignedDuration>().ok()?.as_secs_f64()));
    let date = || Some(text.parse::<Timestamp>().ok()?.as_millisecond() as f64 - now as f64);
    seconds.map(|seconds| seconds * 1_000.0).or_else(date).filter(|ms| ms.is_finite() && *ms > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: Amounts = [1.0, 0.0, 0.0, 0.0];

    fn requests(limit: &str, remaining: &str, reset: &str) -> Headers {
        let fields = [("limit", limit), ("remaining", remaining), ("reset", reset)];
        fields.map(|(field, value)| (format!("x-ratelimit-{field}-requests"), value.to_owned())).into()
    }

    #[test]
    fn reads_each_spelling_of_a_reset() {
        for (text, ms) in [("6m0s", 360_000.0), ("1.5s", 1_500.0), ("20ms", 20.0), ("7", 7_000.0)] {
            assert_eq!(reset_ms(text, 0), Some(ms), "{text}");
        }
        assert_eq!(reset_ms("1970-01-01T00:01:00Z", 45_000), Some(15_000.0));
        for junk in ["", "soon", "-1", "NaN", "inf", "0s", "1970-01-01T00:00:01Z"] {
            assert_eq!(reset_ms(junk, 45_000), None, "{junk}");
        }
    }

    #[test]
    fn waits_for_one_request_to_refill_and_not_for_the_reset() {
        let mut headroom = Headroom::default();
        let mark = headroom.take(ONE, 0);
        headroom.learn(&requests("60", "0", "1m0s"), mark, 0);
        assert_eq!([0, 400, 1_000].map(|now| headroom.wait_ms(ONE, now)), [1_000, 600, 0]);
    }

    #[test]
    fn counts_what_was_sent_since_and_ignores_an_older_reply() {
        let mut headroom = Headroom::default();
        let [first, second, _] = [0, 1, 1].map(|now| headroom.take(ONE, now));
        headroom.learn(&requests("60", "1", "59s"), second, 1);
        headroom.learn(&requests("60", "50", "10s"), first, 1);
        assert_eq!(headroom.wait_ms(ONE, 1), 1_000);
    }

    #[test]
    fn a_wild_header_holds_for_a_minute_at_most() {
        let mut headroom = Headroom::default();
        headroom.learn(&requests("-1", "-1", "0"), Mark::default(), 0);
        assert_eq!(headroom.wait_ms(ONE, 0), 0);
        headroom.learn(&requests("1", "0", "9999h"), Mark::default(), 0);
        assert_eq!([0, WINDOW_MS].map(|now| headroom.wait_ms(ONE, now)), [WINDOW_MS, 0]);
    }
}
