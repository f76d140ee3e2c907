//! A cache over keys: each reply at a key of its own, and indexes that say which replies there are.
//!
//! A large cache has several indexes, each with an equal part of the bounds, so that no write is large.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::database::{Client, Database};
use super::state::{Moment, key};
use crate::store::shared::Outcome;
use crate::store::{CacheSpec, Key, Millis};

const MAX_INDEXES: u64 = 128;
/// A cache is split only as far as each index keeps room for this much.
const LEAST_ENTRIES: u64 = 128;
const LEAST_BYTES: u64 = 4 << 20;
const MAX_ENTRIES: u64 = 2048;

fn index_count(spec: &CacheSpec) -> u64 {
    (spec.max_entries / LEAST_ENTRIES).min(spec.max_bytes / LEAST_BYTES).clamp(1, MAX_INDEXES)
}

fn numbered(space: Key, number: u64) -> String {
    format!("{}:{number}", key("cache", &[space]))
}

pub fn index_key(spec: &CacheSpec, entry: Key) -> String {
    numbered(spec.space, u64::from(u16::from_le_bytes([entry.0[0], entry.0[1]])) % index_count(spec))
}

/// Every index that the cache may have had, under any options.
pub fn index_keys(space: Key) -> Vec<String> {
    (0..MAX_INDEXES).map(|number| numbered(space, number)).collect()
}

pub fn reply_key(space: Key, id: u64) -> String {
    format!("{}:{id:x}", key("reply", &[space]))
}

pub async fn write_reply<D: Database>(client: Client<'_, D>, key: &str, text: &str, ttl_ms: Millis) -> Outcome<()> {
    client.swap(key, None, Some(&BASE64.encode(text)), ttl_ms).await.map(drop)
}

pub async fn read_reply<D: Database>(client: Client<'_, D>, key: &str) -> Outcome<Option<String>> {
    Ok(client.get(key).await?.and_then(|text| String::from_utf8(BASE64.decode(text).ok()?).ok()))
}

#[derive(Serialize, Deserialize)]
struct Entry {
    key: [u8; 16],
    owner: [u8; 16],
    /// Names the key of its reply.
    id: u64,
    bytes: u64,
    expires_at: Millis,
}

/// The least recently used entry is first.
#[derive(Default, Serialize, Deserialize)]
pub struct Index(Vec<Entry>);

impl Index {
    /// Gives the key of the reply.
    pub fn recall(&mut self, spec: &CacheSpec, key: Key, now: Millis) -> Option<String> {
        let is_fresh = |entry: &Entry| entry.expires_at > now && entry.expires_at <= now + spec.ttl_ms;
        let place = self.0.iter().position(|entry| entry.key == key.0 && is_fresh(entry))?;
        let reply = reply_key(spec.space, self.0[place].id);
        // The newest quarter is far from eviction, and leaving it as it is spares most hits a write.
        if self.0.len() - place > self.0.len() / 4 {
            self.0[place..].rotate_left(1);
        }
        Some(reply)
    }

    pub fn keep(&mut self, spec: &CacheSpec, key: Key, id: u64, bytes: usize, moment: &mut Moment) {
        let (now, count) = (moment.now, index_count(spec));
        let (max_entries, max_bytes) = ((spec.max_entries / count).min(MAX_ENTRIES), spec.max_bytes / count);
        self.remove(spec, moment, |entry| entry.key == key.0 || entry.expires_at <= now);
        if bytes as u64 > max_bytes {
            return moment.garbage.push(reply_key(spec.space, id));
        }
        self.0.push(Entry {
            key: key.0,
            owner: spec.owner.unwrap_or_default().0,
            id,
            bytes: bytes as u64,
            expires_at: now + spec.ttl_ms,
        });
        while self.0.len() as u64 > max_entries || self.0.iter().map(|entry| entry.bytes).sum::<u64>() > max_bytes {
            let leaver = self.next_to_leave(self.0.len() as u64 <= max_entries);
            moment.garbage.push(reply_key(spec.space, self.0.remove(leaver).id));
        }
    }

    pub fn clear(&mut self, spec: &CacheSpec, moment: &mut Moment) {
        self.remove(spec, moment, |entry| spec.owner.is_none_or(|owner| owner.0 == entry.owner));
    }

    pub fn expires_at(&self) -> Millis {
        self.0.iter().map(|entry| entry.expires_at).max().unwrap_or(0)
    }

    /// The place of the entry that the rule of [`CacheSpec`] picks.
    fn next_to_leave(&self, by_bytes: bool) -> usize {
        let mut weights: HashMap<[u8; 16], u64> = HashMap::default();
        self.0
            .iter()
            .for_each(|entry| *weights.entry(entry.owner).or_default() += if by_bytes { entry.bytes } else { 1 });
        let largest = weights.iter().max_by_key(|&(owner, weight)| (weight, *owner == self.0[0].owner, owner));
        self.0.iter().position(|entry| Some(&entry.owner) == largest.map(|(owner, _)| owner)).unwrap_or(0)
    }

    fn remove(&mut self, spec: &CacheSpec, moment: &mut Moment, leaves: impl Fn(&Entry) -> bool) {
        let gone = self.0.extract_if(.., |entry| leaves(entry));
        moment.garbage.extend(gone.map(|entry| reply_key(spec.space, entry.id)));
    }
}
