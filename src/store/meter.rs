//! The arithmetic of a rate limit: a sliding window, with pacing.

use std::cell::Cell;
use std::collections::VecDeque;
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

/// One request and its tokens, which are at most the quota's `max_tokens`.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub key: Key,
    pub tokens: u64,
    /// Which provider the request is for (0: the primary). A pause stops one lane.
    pub lane: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub key: Key,
    pub tokens: u64,
    /// The window entry that counts this request.
    pub entry: Millis,
    /// Names the concurrency permit, in a store whose permits expire.
    pub permit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Requests,
    Tokens,
    Pacing,
    Concurrency,
    Pause,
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

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Entry {
    opened_at: Millis,
    leaves_at: Millis,
    requests: u64,
    tokens: u64,
}

/// What one key used in the last minute.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Meter {
    entries: VecDeque<Entry>,
    requests: u64,
    tokens: u64,
    /// The theoretical arrival time of the pacing algorithm, in nanoseconds.
    paced_until: u64,
}

impl Meter {
    /// Counts the demand if it fits. The store keeps the permits, and tells how many are `in_flight`.
    pub fn admit(&mut self, quota: &Quota, demand: Demand, in_flight: u64, now: Millis) -> Admission {
        self.forget(now);
        let waits = [
            (Limit::Requests, self.wait_for(quota.max_requests, self.requests + 1, |entry| entry.requests, now)),
            (Limit::Tokens, self.wait_for(quota.max_tokens, self.tokens + demand.tokens, |entry| entry.tokens, now)),
        ];
        if let Some((limit, wait_ms)) = waits.into_iter().max_by_key(|(_, wait)| *wait).filter(|(_, wait)| *wait > 0) {
            return Admission::Refused { limit, wait_ms };
        }
        if quota.max_concurrent.is_some_and(|max| in_flight >= max) {
            return Admission::Refused { limit: Limit::Concurrency, wait_ms: 0 };
        }
        if let Err(wait_ms) = self.pace(quota, now) {
            return Admission::Refused { limit: Limit::Pacing, wait_ms };
        }
        let entry = self.count(1, demand.tokens, now);
        Admission::Admitted(Lease { key: demand.key, tokens: demand.tokens, entry, permit: 0 })
    }

    pub fn settle(&mut self, quota: &Quota, lease: Lease, settlement: Settlement, now: Millis) {
        self.forget(now);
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

    /// From this time on, the meter is as good as a new one.
    pub fn expires_at(&self) -> Millis {
        self.entries.back().map_or(0, |entry| entry.leaves_at).max(self.paced_until.div_ceil(1_000_000))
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

    fn pace(&mut self, quota: &Quota, now: Millis) -> Result<(), Millis> {
        let Some((spacing, burst)) = quota.pacing() else { return Ok(()) };
        let rate = governor::Quota::with_period(spacing).expect("the spacing is not zero").allow_burst(burst);
        let state = Pace(Cell::from_mut(&mut self.paced_until));
        // governor measures from the reading at its creation, so that one has to be the epoch.
        let pacer = governor::RateLimiter::<_, _, _, NoOpMiddleware<Nanos>>::new(rate, state, Reading::default());
        let now = Nanos::from(Duration::from_millis(now));
        pacer.clock().0.set(now);
        pacer.check().map_err(|refusal| refusal.earliest_possible().duration_since(now).as_u64().div_ceil(1_000_000))
    }
}

/// Lets governor work on a meter's stored state.
struct Pace<'a>(&'a Cell<u64>);

impl StateStore for Pace<'_> {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, _: &NotKeyed, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let (decision, next) = decide(Some(self.0.get().into()))?;
        self.0.set(next.into());
        Ok(decision)
    }
}

#[derive(Default)]
struct Reading(Cell<Nanos>);

impl Clock for Reading {
    type Instant = Nanos;

    fn now(&self) -> Nanos {
        self.0.get()
    }
}
