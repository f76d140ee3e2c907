//! Where state lives: one trait, kept in memory, in SQLite, in Redis or in the user's database.

pub mod allowance;
mod clock;
#[cfg(all(test, feature = "custom", feature = "redis", feature = "sqlite"))]
mod conformance;
#[cfg(feature = "custom")]
mod custom;
mod identity;
pub mod io;
mod key;
mod memory;
pub mod meter;
#[cfg(feature = "redis")]
mod redis;
mod replies;
#[cfg(feature = "runtime")]
pub mod runtime;
#[cfg(feature = "runtime")]
mod shared;
#[cfg(feature = "sqlite")]
mod sqlite;
mod sweeping;

pub use allowance::{Allowance, Amount, Balance, Estimate, Reservation, Spending};
#[cfg(feature = "custom")]
pub use custom::{Custom, Database};
pub use identity::{NameClash, Registration, Registry, StateId, unique_id};
pub use io::Pending;
pub use key::{Key, digest_text};
pub use memory::MemoryStore;
pub use meter::{Admission, Demand, Gauge, Lease, Limit, Quota, Settlement};
#[cfg(feature = "redis")]
pub use redis::{Redis, Tls};
#[cfg(feature = "runtime")]
pub use shared::SharedStore;
#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;

/// How long a permit or a reservation in a shared store outlives its last renewal.
pub const LEASE_MS: Millis = 10_000;

/// Milliseconds: a duration, or a time since the Unix epoch.
pub type Millis = u64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the store is closed")]
    Closed,
    /// The text names the store and the cause, and holds no credentials.
    #[error("{0}")]
    Unavailable(String),
}

/// One cache and its bounds, as one owner uses it.
///
/// A full cache gives up the least recently used entry of the owner who holds the most: entries, or else bytes, whichever
/// bound is passed. Of several such owners it is the one with the least recently used entry of all, or else the one
/// with the greatest key. An entry whose owner is not known leaves when it is the least recently used of all.
#[derive(Clone, Copy, Debug)]
pub struct CacheSpec {
    pub space: Key,
    pub ttl_ms: Millis,
    pub max_entries: u64,
    pub max_bytes: u64,
    pub owner: Option<Key>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheSize {
    pub entries: u64,
    pub bytes: u64,
}

/// A ledger's record. `revision` starts at 1 and grows with each write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub revision: u64,
    pub value: String,
}

/// A write of a plain value, on the condition that it is still `expected`. `None` is a value that is absent.
#[derive(Clone, Debug)]
pub struct Replacement {
    pub expected: Option<String>,
    pub next: Option<String>,
    pub ttl_ms: Millis,
}

impl Replacement {
    /// The text to store, and when it expires. One that is deleted has expired.
    fn written_at(&self, now: Millis) -> (&str, Millis) {
        self.next.as_deref().map_or(("", 0), |next| (next, now + self.ttl_ms))
    }
}

/// Each operation is atomic. It starts when it is called, takes effect in the order of the calls, and completes even
/// if its [`Pending`] is dropped, so a destructor can use it. It answers or fails within a bounded time.
///
/// `now` is the host's clock. A store that has a clock of its own ignores it.
pub trait Store {
    fn registry(&self) -> &Registry;
    /// Whether other threads or processes may change its state.
    fn is_shared(&self) -> bool;
    /// Whether it has ever carried out an operation. One that has not may be set up wrongly rather than down.
    fn has_answered(&self) -> bool;
    /// `false` spares a caller from finding out who the provider is.
    fn may_hold_pauses(&self) -> bool {
        true
    }

    /// Reads a cache entry and marks it as recently used. Its expiry stays as it was. An entry with more time left than
    /// `spec` allows is not returned: it was written under other options, or before the clock stepped back.
    fn recall(&self, spec: CacheSpec, key: Key, now: Millis) -> Pending<Option<String>>;
    /// Writes a cache entry. The caller has checked that it fits an empty cache.
    fn keep(&self, spec: CacheSpec, key: Key, value: String, now: Millis) -> Pending<()>;
    /// Removes the entries of `spec`'s owner, and those whose owner is not known. Without an owner, it removes all.
    fn clear(&self, spec: CacheSpec) -> Pending<()>;
    /// The size of a cache, if the store can tell without I/O.
    fn size(&self, _spec: CacheSpec, _now: Millis) -> Option<CacheSize> {
        None
    }

    /// Takes all that `demand` asks of a rate limit, or nothing.
    fn admit(&self, quota: Quota, demand: Demand, now: Millis) -> Pending<Admission>;
    /// Ends a lease. Every lease of a quota with `max_concurrent` or `max_tokens` is settled exactly once.
    fn settle(&self, quota: Quota, lease: Lease, settlement: Settlement, now: Millis) -> Pending<()>;
    /// Tells what a key has used of a rate limit.
    fn gauge(&self, space: Key, key: Key, now: Millis) -> Pending<Gauge>;
    /// Refuses the demands for one provider for a while, whatever their key. It never shortens a pause.
    fn pause(&self, space: Key, provider: Key, for_ms: Millis, now: Millis) -> Pending<()>;

    /// Sets an estimate aside in a budget, if there is room.
    fn reserve(&self, allowance: Allowance, estimate: Estimate, now: Millis) -> Pending<Spending>;
    /// Replaces a reservation with what was `used`. Every reservation is charged exactly once.
    fn charge(&self, space: Key, reservation: Reservation, used: Amount, now: Millis) -> Pending<()>;
    /// Adds to what a key has spent, and tells the sum. A change of nothing starts no period.
    fn adjust(&self, allowance: Allowance, key: Key, change: Amount, now: Millis) -> Pending<Balance>;

    fn read(&self, key: Key, now: Millis) -> Pending<Option<Record>>;
    /// Writes a record if its revision is still `revision` (0: it does not exist), and tells whether it did.
    fn swap(&self, key: Key, revision: u64, value: String, ttl_ms: Millis, now: Millis) -> Pending<bool>;

    /// Reads a plain value. The values of one space travel together, and are apart from all other state.
    fn get(&self, space: Key, key: Key, now: Millis) -> Pending<Option<String>>;
    /// Tells whether it wrote.
    fn replace(&self, space: Key, key: Key, replacement: Replacement, now: Millis) -> Pending<bool>;

    /// Finishes the operations already started. Later ones fail with [`StoreError::Closed`].
    fn close(&self) -> Pending<()>;
}
