//! The arithmetic of a rate limit: a sliding window, with pacing.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::{Clock, Reference};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{NotKeyed, StateStore};
use serde::{Deserialize, Serialize};

use super::{Key, Millis};

pub const WINDOW_MS: Millis = 60_000;
/// A window keeps this many entries exact to the millisecond.
pub const EXACT_ENTRIES: usize = 256;
/// Beyond that, admissions this close together share an entry and leave with the last of them. That bounds a
/// window's size whatever the limit, and errs towards refusing.
pub const GRAIN_MS: Millis = 100;
/// How long a process keeps its place in line past the time at which it should have asked again.
pub const GRACE_MS: Millis = 1000;

/// One rate limiter's limits, which apply to each of its keys.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quota {
    pub space: Key,
    pub max_requests: Option<u64>,
    pub max_tokens: Option<u64>,
    pub max_concurrent: Option<u64>,
    /// How many requests may go at once before the rest are spaced evenly. Needs `max_requests`.
    pub burst: Option<NonZeroU32>,
}

impl Quota {
    /// The spacing of paced requests, and the burst.
    pub fn pacing(&self) -> Option<(Duration, NonZeroU32)> {
        let max_requests = self.max_requests?.max(1);
        // A larger burst would change nothing, and its length in nanoseconds could overflow.
        let burst = NonZeroU32::new(u64::from(self.burst?.get()).min(max_requests) as u32)?;
        Some((Duration::from_nanos((WINDOW_MS * 1_000_000 / max_requests).max(1)), burst))
    }
}

/// What one request asks of a key's limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub key: Key,
    /// Names the lease.
    pub permit: u64,
    /// The tokens that must be left for it to be sent: at most the quota's `max_tokens`.
    pub needed_tokens: u64,
    /// The tokens that are set aside while it is in flight. They are more for a reply that has no bound.
    pub reserved_tokens: u64,
    /// The provider whose pause holds it back.
    pub provider: Option<Key>,
    /// Names the process, if it will ask again when it is refused. Such processes take turns.
    pub waiter: Option<u64>,
}

impl Demand {
    pub fn lease(&self, entry: Millis) -> Lease {
        Lease { key: self.key, tokens: self.reserved_tokens, entry, permit: self.permit }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub key: Key,
    pub tokens: u64,
    /// The window entry that counts this request.
    pub entry: Millis,
    /// Names its concurrency permit and its reserved tokens.
    pub permit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Requests,
    Tokens,
    Pacing,
    Concurrency,
    Pause,
    /// The tokens would fit but for those reserved by requests in flight.
    Reserved,
    /// The room that there is belongs to processes that have waited longer.
    Line,
}

impl Limit {
    /// Whether only time can lift it. Any other may lift when a call ends.
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Requests | Self::Pacing | Self::Pause)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Admitted(Lease),
    /// `limit` is the one that binds longest. Nobody knows when a permit will return, so that wait is 0.
    Refused {
        limit: Limit,
        wait_ms: Millis,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// The request was never sent, and counts for nothing.
    Unsent,
    Used {
        tokens: u64,
    },
}

/// What a key has used in the last minute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauge {
    pub requests: u64,
    /// Without those that are only reserved.
    pub tokens: u64,
    /// How long until all of it has left the window.
    pub clears_in_ms: Millis,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Entry {
    opened_at: Millis,
    leaves_at: Millis,
    requests: u64,
    tokens: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct WaitingProcess {
    id: u64,
    tokens: u64,
    leaves_at: Millis,
}

/// Who else is after a key's room.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Contention {
    /// The tokens of each request in flight, and when they leave the window.
    reserved: BTreeMap<u64, (u64, Millis)>,
    /// When those that were never settled are next dropped.
    prune_at: Millis,
    /// The processes that wait, in order of arrival.
    line: Vec<WaitingProcess>,
}

/// What one key used in the last minute.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Meter {
    entries: VecDeque<Entry>,
    requests: u64,
    tokens: u64,
    /// The theoretical arrival time of the pacing algorithm, in nanoseconds.
    paced_until: u64,
    /// `None` while there is none, which is so for most keys.
    contention: Option<Box<Contention>>,
}

impl Meter {
    /// Counts the demand if it fits. The store keeps the permits, and tells how many are `in_flight`.
    pub fn admit(&mut self, quota: &Quota, demand: Demand, in_flight: u64, now: Millis) -> Admission {
        self.forget(now);
        let mut refusal = self.refusal(quota, demand.needed_tokens, 0, in_flight, now);
        if let Some(id) = demand.waiter {
            let (ahead, tokens_ahead) = self.ahead_of(id, now);
            if refusal.is_none() && ahead > 0 {
                let tokens = demand.needed_tokens + tokens_ahead;
                refusal = self.refusal(quota, tokens, ahead, in_flight, now).map(|_| (Limit::Line, 0));
            }
            let asks_at = refusal.map(|(limit, wait_ms)| if limit.is_timed() { now + wait_ms } else { now });
            self.stand_in_line(id, demand.needed_tokens, asks_at);
        }
        if let Some((limit, wait_ms)) = refusal {
            return Admission::Refused { limit, wait_ms };
        }
        if let Some((spacing, _)) = quota.pacing() {
            self.paced_until = self.paced_until.max(now * 1_000_000) + spacing.as_nanos() as u64;
        }
        if demand.reserved_tokens > 0 {
            let contention = self.contention.get_or_insert_default();
            if contention.prune_at <= now {
                contention.reserved.retain(|_, (_, leaves_at)| *leaves_at > now);
                contention.prune_at = now + WINDOW_MS;
            }
            contention.reserved.insert(demand.permit, (demand.reserved_tokens, now + WINDOW_MS));
        }
        Admission::Admitted(demand.lease(self.count(1, demand.reserved_tokens, now)))
    }

    pub fn settle(&mut self, quota: &Quota, lease: Lease, settlement: Settlement, now: Millis) {
        self.forget(now);
        if let Some(contention) = &mut self.contention {
            contention.reserved.remove(&lease.permit);
            self.drop_idle_contention();
        }
        match settlement {
            Settlement::Used { tokens } if tokens > lease.tokens => drop(self.count(0, tokens - lease.tokens, now)),
            Settlement::Used { tokens } => self.give_back(lease.entry, 0, lease.tokens - tokens),
            Settlement::Unsent => {
                self.give_back(lease.entry, 1, lease.tokens);
                let spacing = quota.pacing().map_or(0, |(spacing, _)| spacing.as_nanos() as u64);
                self.paced_until = self.paced_until.saturating_sub(spacing);
            }
        }
    }

    pub fn gauge(&mut self, now: Millis) -> Gauge {
        self.forget(now);
        let clears_in_ms = self.entries.back().map_or(0, |entry| entry.leaves_at - now);
        Gauge { requests: self.requests, tokens: self.tokens.saturating_sub(self.reserved(now)), clears_in_ms }
    }

    /// From this time on, the meter is as good as a new one.
    pub fn expires_at(&self) -> Millis {
        let line = self.contention.iter().flat_map(|contention| &contention.line).map(|waiter| waiter.leaves_at);
        line.chain(self.entries.back().map(|entry| entry.leaves_at))
            .fold(self.paced_until.div_ceil(1_000_000), u64::max)
    }

    /// What keeps a request out, and for how long, if `ahead` others go first. `tokens` are those of them all.
    fn refusal(&self, quota: &Quota, tokens: u64, ahead: u64, in_flight: u64, now: Millis) -> Option<(Limit, Millis)> {
        let requests_ms = self.wait_for(quota.max_requests, self.requests + ahead + 1, |entry| entry.requests, now);
        let tokens_ms = self.wait_for(quota.max_tokens, self.tokens + tokens, |entry| entry.tokens, now);
        let is_spent =
            tokens_ms > 0 && Some((self.tokens + tokens).saturating_sub(self.reserved(now))) > quota.max_tokens;
        if is_spent && tokens_ms >= requests_ms {
            Some((Limit::Tokens, tokens_ms))
        } else if requests_ms > 0 {
            Some((Limit::Requests, requests_ms))
        } else if quota.max_concurrent.is_some_and(|max| in_flight + ahead >= max) {
            Some((Limit::Concurrency, 0))
        } else if let Some(wait_ms) = self.pacing_wait(quota, ahead, now) {
            Some((Limit::Pacing, wait_ms))
        } else {
            (tokens_ms > 0).then_some((Limit::Reserved, tokens_ms))
        }
    }

    fn reserved(&self, now: Millis) -> u64 {
        let reservations = self.contention.iter().flat_map(|contention| contention.reserved.values());
        reservations.filter(|(_, leaves_at)| *leaves_at > now).map(|(tokens, _)| tokens).sum()
    }

    /// How many processes stand in line ahead of this one, and the tokens that they need.
    fn ahead_of(&mut self, id: u64, now: Millis) -> (u64, u64) {
        let Some(contention) = &mut self.contention else { return (0, 0) };
        contention.line.retain(|waiter| waiter.leaves_at > now);
        let ahead = contention.line.iter().take_while(|waiter| waiter.id != id);
        ahead.fold((0, 0), |(count, tokens), waiter| (count + 1, tokens + waiter.tokens))
    }

    /// Keeps a process's place until it `asks_at` again, or takes it out of the line.
    fn stand_in_line(&mut self, id: u64, tokens: u64, asks_at: Option<Millis>) {
        if let Some(asks_at) = asks_at {
            let waiter = WaitingProcess { id, tokens, leaves_at: asks_at + GRACE_MS };
            let line = &mut self.contention.get_or_insert_default().line;
            match line.iter_mut().find(|other| other.id == id) {
                Some(place) => *place = waiter,
                None => line.push(waiter),
            }
        } else if let Some(contention) = &mut self.contention {
            contention.line.retain(|waiter| waiter.id != id);
            self.drop_idle_contention();
        }
    }

    fn drop_idle_contention(&mut self) {
        self.contention.take_if(|contention| contention.reserved.is_empty() && contention.line.is_empty());
    }

    fn forget(&mut self, now: Millis) {
        while let Some(entry) = self.entries.front().copied().filter(|entry| entry.leaves_at <= now) {
            self.entries.pop_front();
            self.requests -= entry.requests;
            self.tokens -= entry.tokens;
        }
    }

    /// How long until enough has left the window for `wanted` to be within `max`.
    fn wait_for(&self, max: Option<u64>, wanted: u64, weight: fn(&Entry) -> u64, now: Millis) -> Millis {
        let mut excess = max.map_or(0, |max| wanted.saturating_sub(max));
        if excess == 0 {
            return 0;
        }
        let last_needed = self.entries.iter().find(|entry| {
            excess = excess.saturating_sub(weight(entry));
            excess == 0
        });
        last_needed.map_or(WINDOW_MS, |entry| entry.leaves_at - now)
    }

    fn count(&mut self, requests: u64, tokens: u64, now: Millis) -> Millis {
        let grain_ms = if self.entries.len() < EXACT_ENTRIES { 1 } else { GRAIN_MS };
        if self.entries.back().is_none_or(|entry| now >= entry.opened_at + grain_ms) {
            // Most keys are used once a window, and a deque would start at four entries.
            self.entries.reserve_exact(usize::from(self.entries.capacity() == 0));
            self.entries.push_back(Entry { opened_at: now, leaves_at: 0, requests: 0, tokens: 0 });
        }
        let entry = self.entries.back_mut().expect("an entry was just made sure of");
        entry.leaves_at = entry.leaves_at.max(now + WINDOW_MS);
        entry.requests += requests;
        entry.tokens += tokens;
        self.requests += requests;
        self.tokens += tokens;
        entry.opened_at
    }

    fn give_back(&mut self, opened_at: Millis, requests: u64, tokens: u64) {
        let Ok(index) = self.entries.binary_search_by_key(&opened_at, |entry| entry.opened_at) else { return };
        let entry = &mut self.entries[index];
        let (requests, tokens) = (requests.min(entry.requests), tokens.min(entry.tokens));
        entry.requests -= requests;
        entry.tokens -= tokens;
        self.requests -= requests;
        self.tokens -= tokens;
    }

    fn pacing_wait(&self, quota: &Quota, ahead: u64, now: Millis) -> Option<Millis> {
        let (spacing, burst) = quota.pacing()?;
        let rate = governor::Quota::with_period(spacing).expect("the spacing is not zero").allow_burst(burst);
        let state = Pace(self.paced_until.max(now * 1_000_000) + ahead * spacing.as_nanos() as u64);
        // governor measures from the reading at its creation, so that one has to be the epoch.
        let pacer = governor::RateLimiter::<_, _, _, NoOpMiddleware<Nanos>>::new(rate, state, SetClock::default());
        let now = Nanos::from(Duration::from_millis(now));
        pacer.clock().0.set(now);
        Some(pacer.check().err()?.earliest_possible().duration_since(now).as_u64().div_ceil(1_000_000))
    }
}

/// Lets governor decide on a meter's stored state.
struct Pace(u64);

impl StateStore for Pace {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, _: &NotKeyed, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        decide(Some(self.0.into())).map(|(decision, _)| decision)
    }
}

#[derive(Default)]
struct SetClock(Cell<Nanos>);

impl Clock for SetClock {
    type Instant = Nanos;

    fn now(&self) -> Nanos {
        self.0.get()
    }
}
