//! Where state lives: one trait, kept in memory, in SQLite or in Redis.

pub mod allowance;
mod clock;
#[cfg(test)]
mod conformance;
pub mod io;
mod key;
mod memory;
pub mod meter;
mod redis;
mod shared;
mod sqlite;
mod sweeping;

pub use allowance::{Allowance, Amount, Spending};
pub use io::Pending;
pub use key::{Key, digest_text};
pub use memory::MemoryStore;
pub use meter::{Admission, Demand, Lease, Limit, Quota, Settlement};
pub use redis::{Redis, Tls};
pub use shared::SharedStore;
pub use sqlite::Sqlite;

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

/// One cache and its bounds. The least recently used entries leave first.
#[derive(Clone, Copy, Debug)]
pub struct Shelf {
    pub space: Key,
    pub ttl_ms: Millis,
    pub max_entries: u64,
    pub max_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShelfSize {
    pub entries: u64,
    pub bytes: u64,
}

/// A ledger's record. `revision` starts at 1 and grows with each write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub revision: u64,
    pub value: String,
}

/// Each operation is atomic. It starts when it is called, takes effect in the order of the calls, and completes even
/// if its [`Pending`] is dropped, so a destructor can use it. It answers or fails within a bounded time.
///
/// `now` is the host's clock. A store that has a clock of its own ignores it.
pub trait Store {
    /// Reads a cache entry and marks it as recently used. Its expiry stays as it was.
    fn recall(&self, shelf: Shelf, key: Key, now: Millis) -> Pending<Option<String>>;
    /// Writes a cache entry. The caller has checked that it fits an empty shelf.
    fn keep(&self, shelf: Shelf, key: Key, value: String, now: Millis) -> Pending<()>;
    fn clear(&self, shelf: Shelf) -> Pending<()>;
    /// The size of a cache, if the store can tell without I/O.
    fn size(&self, _shelf: Shelf, _now: Millis) -> Option<ShelfSize> {
        None
    }

    /// Takes all that `demand` asks of a rate limit, or nothing.
    fn admit(&self, quota: Quota, demand: Demand, now: Millis) -> Pending<Admission>;
    /// Ends a lease. Every lease of a quota with `max_concurrent` is settled exactly once.
    fn settle(&self, quota: Quota, lease: Lease, settlement: Settlement, now: Millis) -> Pending<()>;
    /// Refuses every key of `quota` on one lane for a while. It never shortens a pause.
    fn pause(&self, quota: Quota, lane: u32, for_ms: Millis, now: Millis) -> Pending<()>;

    /// Charges a budget, unless that would exceed it.
    fn spend(&self, allowance: Allowance, key: Key, amount: Amount, now: Millis) -> Pending<Spending>;
    /// Adds `change`, which may be negative, to what was spent in the period that began at `period`.
    fn correct(&self, allowance: Allowance, key: Key, period: Millis, change: Amount, now: Millis) -> Pending<()>;

    fn read(&self, key: Key, now: Millis) -> Pending<Option<Record>>;
    /// Writes a record if its revision is still `revision` (0: it does not exist), and tells whether it did.
    fn swap(&self, key: Key, revision: u64, value: String, ttl_ms: Millis, now: Millis) -> Pending<bool>;

    /// Finishes the operations already started. Later ones fail with [`StoreError::Closed`].
    fn close(&self) -> Pending<()>;
}
