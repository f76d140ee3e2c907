//! A cache's entries in memory, and the choice of which one leaves when it is full.

use std::collections::BTreeSet;

use foldhash::HashMap;
use lru::LruCache;

use super::sweeping::Slice;
use super::{CacheSize, CacheSpec, Key, Millis};

struct Entry {
    value: String,
    expires_at: Millis,
    owner: Key,
}

/// What one owner has in the cache.
struct Holding {
    by_use: LruCache<Key, ()>,
    bytes: u64,
}

impl Holding {
    /// By entries, and by bytes.
    fn weights(&self) -> [u64; 2] {
        [self.by_use.len() as u64, self.bytes]
    }
}

pub struct Replies {
    entries: LruCache<Key, Entry>,
    by_expiry: BTreeSet<(Millis, Key)>,
    bytes: u64,
    holdings: HashMap<Key, Holding>,
    /// The owners, by each of their weights.
    ranks: [BTreeSet<(u64, Key)>; 2],
}

impl Default for Replies {
    fn default() -> Self {
        let (by_expiry, bytes, holdings, ranks) = Default::default();
        Self { entries: LruCache::unbounded(), by_expiry, bytes, holdings, ranks }
    }
}

impl Replies {
    pub fn size(&self) -> CacheSize {
        CacheSize { entries: self.entries.len() as u64, bytes: self.bytes }
    }

    pub fn recall(&mut self, spec: CacheSpec, key: Key, now: Millis) -> Option<String> {
        let expires_at = self.entries.peek(&key)?.expires_at;
        if expires_at <= now {
            self.remove(key);
        } else if expires_at > now + spec.ttl_ms {
            return None;
        }
        let entry = self.entries.get(&key)?;
        self.holdings.get_mut(&entry.owner)?.by_use.promote(&key);
        Some(entry.value.clone())
    }

    pub fn keep(&mut self, spec: CacheSpec, key: Key, value: String, now: Millis) {
        let (owner, expires_at, bytes) = (spec.owner.unwrap_or_default(), now + spec.ttl_ms, value.len() as u64);
        self.remove(key);
        self.by_expiry.insert((expires_at, key));
        self.bytes += bytes;
        self.entries.put(key, Entry { value, expires_at, owner });
        self.change_holding(owner, |holding| {
            holding.by_use.put(key, ());
            holding.bytes += bytes;
        });
        while self.entries.len() as u64 > spec.max_entries || self.bytes > spec.max_bytes {
            let by_bytes = self.entries.len() as u64 <= spec.max_entries;
            let leaver = self.first_expired(now).or_else(|| self.next_to_leave(usize::from(by_bytes)));
            self.remove(leaver.expect("an empty cache is within its bounds"));
        }
    }

    pub fn clear_owner(&mut self, owner: Key) {
        while let Some(key) = self.least_used_of(owner) {
            self.remove(key);
        }
    }

    pub fn remove_expired(&mut self, now: Millis, slice: &mut Slice) {
        while slice.steps > 0
            && let Some(key) = self.first_expired(now)
        {
            self.remove(key);
            (slice.steps, slice.freed) = (slice.steps - 1, slice.freed + 1);
        }
    }

    /// The rule of [`CacheSpec`], by one of the weights.
    fn next_to_leave(&self, weight: usize) -> Option<Key> {
        let (key, entry) = self.entries.peek_lru()?;
        let (most, largest) = *self.ranks[weight].last()?;
        if self.holdings[&entry.owner].weights()[weight] == most { Some(*key) } else { self.least_used_of(largest) }
    }

    fn least_used_of(&self, owner: Key) -> Option<Key> {
        Some(*self.holdings.get(&owner)?.by_use.peek_lru()?.0)
    }

    fn first_expired(&self, now: Millis) -> Option<Key> {
        self.by_expiry.first().filter(|(expires_at, _)| *expires_at <= now).map(|(_, key)| *key)
    }

    fn remove(&mut self, key: Key) {
        let Some(Entry { value, expires_at, owner }) = self.entries.pop(&key) else { return };
        self.bytes -= value.len() as u64;
        self.by_expiry.remove(&(expires_at, key));
        self.change_holding(owner, |holding| {
            holding.by_use.pop(&key);
            holding.bytes -= value.len() as u64;
        });
    }

    fn change_holding(&mut self, owner: Key, change: impl FnOnce(&mut Holding)) {
        let holding = self.holdings.entry(owner).or_insert_with(|| Holding { by_use: LruCache::unbounded(), bytes: 0 });
        let before = holding.weights();
        change(holding);
        let (after, is_empty) = (holding.weights(), holding.by_use.is_empty());
        for (rank, (before, after)) in self.ranks.iter_mut().zip(before.into_iter().zip(after)) {
            rank.remove(&(before, owner));
            if !is_empty {
                rank.insert((after, owner));
            }
        }
        if is_empty {
            self.holdings.remove(&owner);
        }
    }
}
