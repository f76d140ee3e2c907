//! How one member has been doing in this process: whether it is paused, failing or slow, and when it is tried again.

use std::collections::BTreeMap;

use super::headroom::Headroom;
use crate::engine::Usage;
use crate::store::Millis;

/// One stray failure must not move a member's conversations away from their prompt cache.
const FAILURES_IN_A_ROW: u32 = 2;
const SLOW_IN_A_ROW: u32 = 3;
/// Two replies in a row are proof enough if each takes this many times as long as is usual.
const VERY_SLOW_FACTOR: f64 = 6.0;
/// A trial costs its caller a slow reply, so a slow member is shunned for this many times as long as its last one took.
const REPLIES_BETWEEN_TRIALS: Millis = 10;
/// A reply is slow if it takes this many times as long as is usual in the pool, and this much longer.
const SLOW_FACTOR: f64 = 3.0;
const SLOW_EXCESS_MS: f64 = 100.0;
/// The weight of a new reply in a member's pace.
const SMOOTHING: f64 = 0.2;
/// What is left of the longest reply after each further one.
const FADING: f64 = 0.95;
const MAX_SHUN_MS: Millis = 60_000;

/// A stretch of time. It is over if the clock steps back to before its start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub since: Millis,
    pub for_ms: Millis,
}

impl Span {
    pub fn left_ms(self, now: Millis) -> Millis {
        now.checked_sub(self.since).map_or(0, |passed| self.for_ms.saturating_sub(passed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ailment {
    Slow,
    Failing,
    /// Out of credit, or of today's quota.
    Exhausted,
}

impl Ailment {
    /// It doubles with each trial. The trial of a slow member costs its caller most.
    fn first_shun_ms(self) -> Millis {
        match self {
            Self::Slow => 5_000,
            Self::Failing => 2_000,
            Self::Exhausted => 30_000,
        }
    }

    /// A slow member is still used when the others are full, so a long wait for its trial loses little.
    fn max_shun_ms(self) -> Millis {
        if self == Self::Slow { 5 * MAX_SHUN_MS } else { MAX_SHUN_MS }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Slow => "is much slower than the others",
            Self::Failing => "keeps failing",
            Self::Exhausted => "is out of credit or quota",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Speed {
    /// The time of a reply, with its length taken out.
    pace: f64,
    longest_ms: f64,
}

impl Speed {
    /// The lower median, so that of two members the faster sets it.
    pub fn usual(speeds: impl Iterator<Item = Self>) -> Option<Self> {
        let (paces, longest): (Vec<_>, Vec<_>) = speeds.map(|speed| (speed.pace, speed.longest_ms)).unzip();
        let median = |mut values: Vec<f64>| {
            let middle = values.len().checked_sub(1)? / 2;
            Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
        };
        Some(Self { pace: median(paces)?, longest_ms: median(longest)? })
    }
}

fn exceeds(taken_ms: f64, factor: f64, usual_ms: f64) -> bool {
    taken_ms > (usual_ms * factor).max(usual_ms + SLOW_EXCESS_MS)
}

/// The two longest of three waits. The longest is first.
fn longest_with([longest_ms, second_ms]: [Millis; 2], wait_ms: Millis) -> [Millis; 2] {
    [longest_ms.max(wait_ms), second_ms.max(wait_ms.min(longest_ms))]
}

#[derive(Debug, Default)]
pub struct Health {
    pub headroom: Headroom,
    /// What the vendor has asked for with a 429.
    pub pause: Span,
    /// When the store last refused it, and for how long.
    pub full: Option<Span>,
    pub speed: Option<Speed>,
    shun: Option<(Ailment, Span)>,
    failures: u32,
    slow_replies: u32,
    was_very_slow: bool,
    /// When the requests were sent that are under way, and that no later one has overtaken.
    unanswered: BTreeMap<u64, Millis>,
    /// The longest that callers have waited before they gave up, since its last reply. The longest is first.
    given_up_ms: [Millis; 2],
}

impl Health {
    /// Why it is shunned, and for how long yet. Once that is over, the next request is its trial.
    pub fn shunned(&self, now: Millis) -> Option<(Ailment, Millis)> {
        self.shun.map(|(ailment, span)| (ailment, span.left_ms(now))).filter(|(_, left_ms)| *left_ms > 0)
    }

    /// `ticket` grows with each request. A trial shuns the member again at once, so there is one at a time.
    pub fn sending(&mut self, ticket: u64, now: Millis) {
        self.unanswered.insert(ticket, now);
        if let Some((ailment, span)) = self.shun.as_mut().filter(|(_, span)| span.left_ms(now) == 0) {
            *span = Span { since: now, for_ms: (span.for_ms * 2).min(ailment.max_shun_ms()) };
        }
    }

    pub fn ended(&mut self, ticket: u64) {
        self.unanswered.remove(&ticket);
    }

    /// A member that hangs must be found out even if its callers come one at a time, and each gives up.
    pub fn given_up(&mut self, ticket: u64, now: Millis) {
        if let Some(sent_at) = self.unanswered.remove(&ticket) {
            self.given_up_ms = longest_with(self.given_up_ms, now.saturating_sub(sent_at));
        }
    }

    /// Finds a member slow whose replies are overdue, without waiting for them. One may only be long, so a second has
    /// to be late too. Like the next two, it gives the ailment if that is news.
    pub fn check_overdue(&mut self, usual: Speed, now: Millis) -> Option<Ailment> {
        let oldest = self.unanswered.values().take(2).map(|sent_at| now.saturating_sub(*sent_at));
        let [longest_ms, second_ms] = oldest.fold(self.given_up_ms, longest_with).map(|wait_ms| wait_ms as f64);
        if !(exceeds(longest_ms, SLOW_FACTOR, usual.longest_ms) && exceeds(second_ms, 1.0, usual.longest_ms)) {
            return None;
        }
        (self.unanswered, self.given_up_ms) = Default::default();
        self.shun(Ailment::Slow, now)
    }

    pub fn failed(&mut self, ailment: Ailment, now: Millis) -> Option<Ailment> {
        self.failures = self.failures.saturating_add(1);
        (ailment == Ailment::Exhausted || self.failures >= FAILURES_IN_A_ROW).then(|| self.shun(ailment, now))?
    }

    pub fn answered(
        &mut self,
        ticket: u64,
        taken_ms: Millis,
        usage: Usage,
        usual: Option<Speed>,
        now: Millis,
    ) -> Option<Ailment> {
        self.unanswered = self.unanswered.split_off(&ticket);
        (self.failures, self.given_up_ms) = Default::default();
        // Roughly, the wait for the first token equals the writing of 50 tokens, or the reading of 10,000.
        let length = 1.0 + usage.completion_tokens as f64 / 50.0 + usage.prompt_tokens as f64 / 10_000.0;
        let taken_ms = taken_ms as f64;
        let old = self.speed.unwrap_or(Speed { pace: taken_ms / length, longest_ms: 0.0 });
        self.speed = Some(Speed {
            pace: old.pace + SMOOTHING * (taken_ms / length - old.pace),
            longest_ms: taken_ms.max(old.longest_ms * FADING),
        });
        let [is_slow, is_very_slow] = [SLOW_FACTOR, VERY_SLOW_FACTOR]
            .map(|factor| usual.is_some_and(|usual| exceeds(taken_ms, factor, usual.pace * length)));
        self.shun.take_if(|(ailment, _)| !is_slow || *ailment != Ailment::Slow);
        self.slow_replies = if is_slow { self.slow_replies + 1 } else { 0 };
        let was_very_slow = std::mem::replace(&mut self.was_very_slow, is_very_slow);
        if self.slow_replies < SLOW_IN_A_ROW && !(was_very_slow && is_very_slow) {
            return None;
        }
        let news = self.shun(Ailment::Slow, now);
        let (_, span) = self.shun.as_mut()?;
        let for_ms = (taken_ms as Millis * REPLIES_BETWEEN_TRIALS).min(MAX_SHUN_MS).max(span.for_ms);
        *span = Span { since: now, for_ms };
        news
    }

    fn shun(&mut self, ailment: Ailment, now: Millis) -> Option<Ailment> {
        let is_news = self.shun.is_none_or(|(known, _)| known == Ailment::Slow && ailment != known);
        is_news.then(|| self.shun.insert((ailment, Span { since: now, for_ms: ailment.first_shun_ms() })).0)
    }
}
