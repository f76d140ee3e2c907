//! The default store: this thread's memory, on the host's clock.

use std::cell::RefCell;

use super::allowance::Account;
use super::clock::SteadyClock;
use super::meter::Meter;
use super::replies::Replies;
use super::sweeping::{Slice, SweptMap};
use super::{
    Admission, Allowance, Amount, Balance, CacheSize, CacheSpec, Demand, Estimate, Gauge, Key, Lease, Limit, Millis,
    Pending, Quota, Record, Registry, Replacement, Reservation, Settlement, Spending, Store, StoreError, unique_id,
};

const PASS_INTERVAL_MS: Millis = 10_000;
/// How many entries a sweep visits at a time. An operation adds at most one, so the sweep keeps up with any load.
const STEPS_PER_OPERATION: usize = 16;
const IDLE_STEPS: usize = 10_000;
/// Memory goes back to the system each time that a pass has freed this many entries, and at the end of such a pass.
const TRIM_ENTRIES: usize = 100_000;

pub struct MemoryStore {
    registry: Registry,
    /// `None` once closed.
    state: RefCell<Option<State>>,
}

#[derive(Default)]
struct State {
    clock: SteadyClock,
    /// When the next pass of the sweep starts, or `None` during one.
    next_pass_at: Option<Millis>,
    /// The entries that this pass has freed.
    freed: usize,
    caches: SweptMap<Key, Replies>,
    /// Each meter with its calls in flight.
    meters: SweptMap<(Key, Key), (Meter, u64)>,
    paused_until: SweptMap<(Key, Key), Millis>,
    accounts: SweptMap<(Key, Key), Account>,
    records: SweptMap<Key, Expiring<Record>>,
    values: SweptMap<(Key, Key), Expiring<String>>,
}

struct Expiring<T> {
    value: T,
    expires_at: Millis,
}

impl State {
    /// Does a slice of the sweep, if a pass is due or under way.
    fn sweep(&mut self, now: Millis, steps: usize) {
        if self.next_pass_at.is_some_and(|due| now < due) {
            return;
        }
        if self.next_pass_at.take().is_some() {
            self.caches.start_pass();
            self.meters.start_pass();
            self.paused_until.start_pass();
            self.accounts.start_pass();
            self.records.start_pass();
            self.values.start_pass();
        }
        let slice = &mut Slice { steps, freed: self.freed };
        self.caches.sweep(slice, |cache, slice| {
            cache.remove_expired(now, slice);
            cache.size().entries > 0
        });
        self.meters.sweep(slice, |(meter, in_flight), _| *in_flight > 0 || meter.expires_at() > now);
        self.paused_until.sweep(slice, |until, _| *until > now);
        self.accounts.sweep(slice, |account, _| account.expires_at > now);
        self.records.sweep(slice, |record, _| record.expires_at > now);
        self.values.sweep(slice, |text, _| text.expires_at > now);
        let is_over = slice.steps > 0;
        if slice.freed / TRIM_ENTRIES > self.freed / TRIM_ENTRIES || is_over && slice.freed > TRIM_ENTRIES {
            return_freed_memory();
        }
        (self.freed, self.next_pass_at) = if is_over { (0, Some(now + PASS_INTERVAL_MS)) } else { (slice.freed, None) };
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
        let registry = Registry::at(&[b"memory", &unique_id().to_le_bytes()]);
        Self { registry, state: RefCell::new(Some(State::default())) }
    }
}

impl MemoryStore {
    /// Frees some of what has expired, and tells whether there is more to do. Every operation does a little of this,
    /// so the host needs to call it only for a store that has gone idle.
    pub fn sweep(&self, now: Millis) -> bool {
        let swept = self.at(now, |state, now| {
            state.sweep(now, IDLE_STEPS);
            state.next_pass_at.is_none()
        });
        swept.unwrap_or(false)
    }

    fn at<T>(&self, reading: Millis, operation: impl FnOnce(&mut State, Millis) -> T) -> Result<T, StoreError> {
        let mut state = self.state.borrow_mut();
        let state = state.as_mut().ok_or(StoreError::Closed)?;
        let now = state.clock.observe(reading);
        state.sweep(now, STEPS_PER_OPERATION);
        Ok(operation(state, now))
    }
}

impl Store for MemoryStore {
    fn registry(&self) -> &Registry {
        &self.registry
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn has_answered(&self) -> bool {
        true
    }

    fn may_hold_pauses(&self) -> bool {
        self.state.borrow().as_ref().is_some_and(|state| !state.paused_until.is_empty())
    }

    fn recall(&self, spec: CacheSpec, key: Key, now: Millis) -> Pending<Option<String>> {
        Pending::ready(self.at(now, |state, now| state.caches.get_mut(&spec.space)?.recall(spec, key, now)))
    }

    fn keep(&self, spec: CacheSpec, key: Key, value: String, now: Millis) -> Pending<()> {
        Pending::ready(
            self.at(now, |state, now| state.caches.entry(spec.space).or_default().keep(spec, key, value, now)),
        )
    }

    fn clear(&self, spec: CacheSpec) -> Pending<()> {
        let clear = |state: &mut State| match (spec.owner, state.caches.get_mut(&spec.space)) {
            (Some(owner), Some(cache)) => cache.clear_owner(owner),
            _ => drop(state.caches.swap_remove(&spec.space)),
        };
        Pending::ready(self.state.borrow_mut().as_mut().map(clear).ok_or(StoreError::Closed))
    }

    fn size(&self, spec: CacheSpec, now: Millis) -> Option<CacheSize> {
        let size = self.at(now, |state, now| {
            let cache = state.caches.get_mut(&spec.space)?;
            cache.remove_expired(now, &mut Slice { steps: usize::MAX, freed: 0 });
            Some(cache.size())
        });
        size.ok().map(Option::unwrap_or_default)
    }

    fn admit(&self, quota: Quota, demand: Demand, now: Millis) -> Pending<Admission> {
        Pending::ready(self.at(now, |state, now| {
            let pause = demand.provider.and_then(|provider| state.paused_until.get(&(quota.space, provider)));
            if let Some(until) = pause.filter(|until| **until > now) {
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

    fn gauge(&self, space: Key, key: Key, now: Millis) -> Pending<Gauge> {
        Pending::ready(self.at(now, |state, now| {
            state.meters.get_mut(&(space, key)).map(|(meter, _)| meter.gauge(now)).unwrap_or_default()
        }))
    }

    fn pause(&self, space: Key, provider: Key, for_ms: Millis, now: Millis) -> Pending<()> {
        Pending::ready(self.at(now, |state, now| {
            let until = state.paused_until.entry((space, provider)).or_default();
            *until = (now + for_ms).max(*until);
        }))
    }

    fn reserve(&self, allowance: Allowance, estimate: Estimate, now: Millis) -> Pending<Spending> {
        Pending::ready(self.at(now, |state, now| {
            // A reservation cannot outlive its process here, so the clock of leases stands still.
            state.accounts.entry((allowance.space, estimate.key)).or_default().reserve(&allowance, estimate, now, 0)
        }))
    }

    fn charge(&self, space: Key, reservation: Reservation, used: Amount, now: Millis) -> Pending<()> {
        Pending::ready(self.at(now, |state, _| {
            if let Some(account) = state.accounts.get_mut(&(space, reservation.key)) {
                account.charge(reservation, used);
            }
        }))
    }

    fn adjust(&self, allowance: Allowance, key: Key, change: Amount, now: Millis) -> Pending<Balance> {
        Pending::ready(self.at(now, |state, now| {
            state.accounts.entry((allowance.space, key)).or_default().adjust(&allowance, change, now, 0)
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

    fn get(&self, space: Key, key: Key, now: Millis) -> Pending<Option<String>> {
        Pending::ready(self.at(now, |state, now| {
            state.values.get(&(space, key)).filter(|text| text.expires_at > now).map(|text| text.value.clone())
        }))
    }

    fn replace(&self, space: Key, key: Key, replacement: Replacement, now: Millis) -> Pending<bool> {
        Pending::ready(self.at(now, |state, now| {
            let current = state.values.get(&(space, key)).filter(|text| text.expires_at > now);
            let unchanged = current.map(|text| &text.value) == replacement.expected.as_ref();
            if unchanged {
                let (value, expires_at) = replacement.written_at(now);
                state.values.insert((space, key), Expiring { value: value.into(), expires_at });
            }
            unchanged
        }))
    }

    fn close(&self) -> Pending<()> {
        self.state.take();
        Pending::ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(store: &MemoryStore, principals: u32, now: Millis) {
        let quota = Quota { max_requests: Some(1), ..Quota::default() };
        let allowance =
            Allowance { space: Key::default(), max: Amount::default(), period_ms: Some(60_000), calendar: None };
        let spec = CacheSpec {
            space: Key::default(),
            ttl_ms: 60_000,
            max_entries: u64::MAX,
            max_bytes: u64::MAX,
            owner: None,
        };
        for principal in 0..principals {
            let key = Key::of(&[&principal.to_le_bytes(), &now.to_le_bytes()]);
            store.admit(quota, Demand { key, ..Demand::default() }, now);
            let none = Amount::default();
            store.reserve(allowance, Estimate { key, id: 1, prompt: none, needed: none, reserved: none }, now);
            store.keep(spec, key, "reply".into(), now);
            store.swap(key, 0, "record".into(), 60_000, now);
        }
    }

    fn capacities(store: &MemoryStore) -> [usize; 4] {
        let state = store.state.borrow();
        let State { caches, meters, accounts, records, .. } = state.as_ref().unwrap();
        let cached = caches.values().map(|cache| cache.size().entries as usize).sum();
        [cached, meters.capacity(), accounts.capacity(), records.capacity()]
    }

    #[test]
    fn an_idle_store_frees_everything_in_slices() {
        let store = MemoryStore::default();
        fill(&store, 12_000, 1000);
        let slices = (1..).find(|_| !store.sweep(61_000));
        assert_eq!((slices, capacities(&store)), (Some(5), [0; 4]));
    }

    #[test]
    fn a_busy_store_sweeps_itself() {
        let store = MemoryStore::default();
        fill(&store, 4000, 1000);
        fill(&store, 400, 61_000);
        assert!(capacities(&store).iter().all(|capacity| (400..1000).contains(capacity)), "{:?}", capacities(&store));
    }
}
