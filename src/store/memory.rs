//! The default store: this thread's memory, on the host's clock.

use std::cell::RefCell;

use foldhash::HashMap;
use lru::LruCache;

use super::allowance::Account;
use super::clock::SteadyClock;
use super::meter::{Meter, WINDOW_MS};
use super::{
    Admission, Allowance, Amount, Demand, Key, Lease, Limit, Millis, Pending, Quota, Record, Settlement, Shelf,
    ShelfSize, Spending, Store, StoreError,
};

pub struct MemoryStore {
    /// `None` once closed.
    state: RefCell<Option<State>>,
}

#[derive(Default)]
struct State {
    clock: SteadyClock,
    swept_at: Millis,
    caches: HashMap<Key, Cache>,
    /// Each meter with its calls in flight.
    meters: HashMap<(Key, Key), (Meter, u64)>,
    paused_until: HashMap<(Key, u32), Millis>,
    accounts: HashMap<(Key, Key), Account>,
    records: HashMap<Key, Expiring<Record>>,
}

struct Expiring<T> {
    value: T,
    expires_at: Millis,
}

struct Cache {
    entries: LruCache<Key, Expiring<String>>,
    bytes: u64,
}

impl Default for Cache {
    fn default() -> Self {
        Self { entries: LruCache::unbounded(), bytes: 0 }
    }
}

impl Cache {
    fn remove(&mut self, key: &Key) {
        self.bytes -= self.entries.pop(key).map_or(0, |entry| entry.value.len() as u64);
    }

    fn remove_expired(&mut self, now: Millis) {
        let expired = self.entries.iter().filter(|(_, entry)| entry.expires_at <= now);
        for key in expired.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.remove(&key);
        }
    }
}

impl State {
    fn len(&self) -> usize {
        let cached: usize = self.caches.values().map(|cache| cache.entries.len()).sum();
        cached + self.meters.len() + self.paused_until.len() + self.accounts.len() + self.records.len()
    }

    fn sweep(&mut self, now: Millis) {
        fn retain<K: Eq + std::hash::Hash, V>(map: &mut HashMap<K, V>, mut lives: impl FnMut(&mut V) -> bool) {
            map.retain(|_, value| lives(value));
            map.shrink_to(map.len() * 2);
        }
        let before = self.len();
        retain(&mut self.caches, |cache| {
            cache.remove_expired(now);
            !cache.entries.is_empty()
        });
        retain(&mut self.meters, |(meter, in_flight)| *in_flight > 0 || meter.expires_at() > now);
        retain(&mut self.paused_until, |until| *until > now);
        retain(&mut self.accounts, |account| account.expires_at > now);
        retain(&mut self.records, |record| record.expires_at > now);
        self.swept_at = now;
        if before - self.len() > 50_000 {
            return_freed_memory();
        }
    }
}

/// glibc keeps freed small blocks for itself until it is asked for them.
fn return_freed_memory() {
    // SAFETY: `malloc_trim` has no preconditions.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self { state: RefCell::new(Some(State::default())) }
    }
}

impl MemoryStore {
    /// Frees what has expired, at most once a window, and tells how many entries remain. Every operation does this
    /// too, so the host needs to call it only for a store that has gone idle.
    pub fn sweep(&self, now: Millis) -> usize {
        self.at(now, |state, _| state.len()).unwrap_or(0)
    }

    fn at<T>(&self, reading: Millis, operation: impl FnOnce(&mut State, Millis) -> T) -> Result<T, StoreError> {
        let mut state = self.state.borrow_mut();
        let state = state.as_mut().ok_or(StoreError::Closed)?;
        let now = state.clock.observe(reading);
        if now >= state.swept_at + WINDOW_MS {
            state.sweep(now);
        }
        Ok(operation(state, now))
    }
}

impl Store for MemoryStore {
    fn recall(&self, shelf: Shelf, key: Key, now: Millis) -> Pending<Option<String>> {
        Pending::ready(self.at(now, |state, now| {
            let cache = state.caches.get_mut(&shelf.space)?;
            let entry = cache.entries.get(&key)?;
            if entry.expires_at > now {
                return Some(entry.value.clone());
            }
            cache.remove(&key);
            None
        }))
    }

    fn keep(&self, shelf: Shelf, key: Key, value: String, now: Millis) -> Pending<()> {
        Pending::ready(self.at(now, |state, now| {
            let cache = state.caches.entry(shelf.space).or_default();
            cache.remove(&key);
            cache.bytes += value.len() as u64;
            cache.entries.put(key, Expiring { value, expires_at: now + shelf.ttl_ms });
            while cache.entries.len() as u64 > shelf.max_entries || cache.bytes > shelf.max_bytes {
                cache.bytes -= cache.entries.pop_lru().map_or(0, |(_, entry)| entry.value.len() as u64);
            }
        }))
    }

    fn clear(&self, shelf: Shelf) -> Pending<()> {
        let mut state = self.state.borrow_mut();
        Pending::ready(state.as_mut().map(|state| drop(state.caches.remove(&shelf.space))).ok_or(StoreError::Closed))
    }

    fn size(&self, shelf: Shelf, now: Millis) -> Option<ShelfSize> {
        let size = self.at(now, |state, now| {
            let cache = state.caches.get_mut(&shelf.space)?;
            cache.remove_expired(now);
            Some(ShelfSize { entries: cache.entries.len() as u64, bytes: cache.bytes })
        });
        size.ok().map(Option::unwrap_or_default)
    }

    fn admit(&self, quota: Quota, demand: Demand, now: Millis) -> Pending<Admission> {
        Pending::ready(self.at(now, |state, now| {
            if let Some(until) = state.paused_until.get(&(quota.space, demand.lane)).filter(|until| **until > now) {
                return Admission::Refused { limit: Limit::Pause, wait_ms: until - now };
            }
            let (meter, in_flight) = state.meters.entry((quota.space, demand.key)).or_default();
            let admission = meter.admit(&quota, demand, *in_flight, now);
            *in_flight += u64::from(quota.max_concurrent.is_some() && matches!(admission, Admission::Admitted(_)));
            admission
        }))
    }

    fn settle(&self, quota: Quota, lease: Lease, settlement: Settlement, now: Millis) -> Pending<()> {
        Pending::ready(self.at(now, |state, now| {
            let (meter, in_flight) = state.meters.entry((quota.space, lease.key)).or_default();
            *in_flight = in_flight.saturating_sub(u64::from(quota.max_concurrent.is_some()));
            meter.settle(&quota, lease, settlement, now);
        }))
    }

    fn pause(&self, quota: Quota, lane: u32, for_ms: Millis, now: Millis) -> Pending<()> {
        Pending::ready(self.at(now, |state, now| {
            let until = state.paused_until.entry((quota.space, lane)).or_default();
            *until = (now + for_ms).max(*until);
        }))
    }

    fn spend(&self, allowance: Allowance, key: Key, amount: Amount, now: Millis) -> Pending<Spending> {
        Pending::ready(self.at(now, |state, now| {
            let account = state.accounts.entry((allowance.space, key));
            account.or_insert_with(|| Account::open(&allowance, now)).spend(&allowance, amount, now)
        }))
    }

    fn correct(&self, allowance: Allowance, key: Key, period: Millis, change: Amount, now: Millis) -> Pending<()> {
        Pending::ready(self.at(now, |state, _| {
            if let Some(account) = state.accounts.get_mut(&(allowance.space, key)) {
                account.correct(period, change);
            }
        }))
    }

    fn read(&self, key: Key, now: Millis) -> Pending<Option<Record>> {
        Pending::ready(self.at(now, |state, now| {
            state.records.get(&key).filter(|record| record.expires_at > now).map(|record| record.value.clone())
        }))
    }

    fn swap(&self, key: Key, revision: u64, value: String, ttl_ms: Millis, now: Millis) -> Pending<bool> {
        Pending::ready(self.at(now, |state, now| {
            let current = state.records.get(&key).filter(|record| record.expires_at > now);
            let unchanged = current.map_or(0, |record| record.value.revision) == revision;
            if unchanged {
                let value = Record { revision: revision + 1, value };
                state.records.insert(key, Expiring { value, expires_at: now + ttl_ms });
            }
            unchanged
        }))
    }

    fn close(&self) -> Pending<()> {
        self.state.take();
        Pending::ready(Ok(()))
    }
}
