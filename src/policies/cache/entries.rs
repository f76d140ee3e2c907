//! A cache's part of a store, whatever it holds. A store that is down costs a miss, and never fails a call.

use std::cell::Cell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::engine::{Call, Event};
use crate::policies::scope;
use crate::store::{CacheSpec, Key, Millis, NameClash, Pending, Registration, Store, StoreError};

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CacheOptions {
    pub name: Option<String>,
    pub ttl_ms: Millis,
    pub max_size: u64,
    pub max_bytes: u64,
    pub embeddings: VectorBounds,
}

/// Where the bounds of the vectors differ from those of the replies.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VectorBounds {
    ttl_ms: Option<Millis>,
    max_bytes: Option<u64>,
}

/// About what a store needs for an entry besides its value. It bounds the number of very short vectors.
const ENTRY_BYTES: u64 = 256;

impl Default for CacheOptions {
    fn default() -> Self {
        Self { name: None, ttl_ms: 300_000, max_size: 100, max_bytes: 64 << 20, embeddings: VectorBounds::default() }
    }
}

#[derive(Debug, Serialize)]
pub struct CacheStats {
    pub hits: u64,
    pub misses: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embeddings: Option<Box<Self>>,
}

pub struct Entries {
    name: String,
    store: Rc<dyn Store>,
    pub registration: Registration,
    pub spec: CacheSpec,
    /// Counts the clears, so that the answer to a call from before one is not stored after it.
    generation: Cell<u64>,
    hits: Cell<u64>,
    misses: Cell<u64>,
}

impl Entries {
    /// `subject` tells apart the caches of one kind that have no name.
    pub fn new(
        kind: &'static str,
        subject: &[String],
        options: CacheOptions,
        store: Rc<dyn Store>,
    ) -> Result<Self, NameClash> {
        let CacheOptions { name, ttl_ms, max_size: max_entries, max_bytes, .. } = options;
        let bounds = (ttl_ms, max_entries, max_bytes);
        let registration = store.registry().register_for(kind, subject, name.as_deref(), bounds)?;
        let spec = CacheSpec { space: registration.state.space, ttl_ms, max_entries, max_bytes, owner: None };
        let (generation, hits, misses) = Default::default();
        Ok(Self { name: name.unwrap_or_else(|| kind.into()), store, registration, spec, generation, hits, misses })
    }

    /// A part of the store beside this one, for vectors, so that neither pushes the other's entries out.
    pub fn for_vectors(&self, bounds: VectorBounds) -> Self {
        let max_bytes = bounds.max_bytes.unwrap_or(self.spec.max_bytes);
        let spec = CacheSpec {
            space: Key::of(&[&self.spec.space.0, b"vectors"]),
            ttl_ms: bounds.ttl_ms.unwrap_or(self.spec.ttl_ms),
            max_entries: if self.spec.max_entries == 0 { 0 } else { max_bytes.div_ceil(ENTRY_BYTES) },
            max_bytes,
            owner: None,
        };
        let (name, store, registration) = (self.name.clone(), self.store.clone(), self.registration);
        let (generation, hits, misses) = Default::default();
        Self { name, store, registration, spec, generation, hits, misses }
    }

    pub fn generation(&self) -> u64 {
        self.generation.get()
    }

    /// Removes one principal's entries, or all.
    pub fn clear(&self, principal: Option<Key>) -> Pending<()> {
        self.generation.update(|generation| generation + 1);
        self.store.clear(CacheSpec { owner: principal, ..self.spec })
    }

    pub fn count_hit(&self) {
        self.hits.update(|hits| hits + 1);
    }

    pub fn count_miss(&self) {
        self.misses.update(|misses| misses + 1);
    }

    pub fn count(&self, hits: u64, misses: u64) {
        self.hits.update(|all| all + hits);
        self.misses.update(|all| all + misses);
    }

    pub fn stats(&self, now: Millis) -> CacheStats {
        let held = self.store.size(self.spec, now);
        let (size, bytes) = (held.map(|held| held.entries), held.map(|held| held.bytes));
        CacheStats { hits: self.hits.get(), misses: self.misses.get(), size, bytes, embeddings: None }
    }

    /// Whether its bounds let it hold anything.
    pub fn has_room(&self) -> bool {
        self.spec.max_entries > 0 && self.spec.ttl_ms > 0
    }

    pub async fn recall(&self, call: &Call, key: Key) -> Result<Option<String>, StoreError> {
        self.noting_outage(call, self.store.recall(self.spec, key, call.host.now()).await).await
    }

    /// Stores what was `saved` if it fits, and tells whether it did.
    pub async fn keep(&self, call: &Call, key: Key, saved: Option<String>) -> bool {
        let Some(saved) = saved.filter(|saved| saved.len() as u64 <= self.spec.max_bytes) else { return false };
        let Ok(principal) = scope::principal(call).await else { return false };
        let spec = CacheSpec { owner: Some(principal), ..self.spec };
        // The copy has no spare capacity, which the byte cap would not count.
        let kept = self.store.keep(spec, key, saved.as_str().into(), call.host.now());
        self.written(call, vec![kept]).await
    }

    /// Starts every read before it waits for one, so that a shared store takes them together.
    pub async fn recall_all(
        &self,
        call: &Call,
        keys: impl Iterator<Item = Key>,
    ) -> Result<Vec<Option<String>>, StoreError> {
        let now = call.host.now();
        self.all(call, keys.map(|key| self.store.recall(self.spec, key, now)).collect()).await
    }

    /// Stores entries that each fit, and tells whether it did.
    pub async fn keep_all(&self, call: &Call, entries: Vec<(Key, String)>) -> bool {
        let Ok(principal) = scope::principal(call).await else { return false };
        let spec = CacheSpec { owner: Some(principal), ..self.spec };
        let keep = |(key, saved)| self.store.keep(spec, key, saved, call.host.now());
        self.written(call, entries.into_iter().map(keep).collect()).await
    }

    /// A write that is late counts as done: it is still ahead of this process's next read.
    async fn written(&self, call: &Call, writes: Vec<Pending<()>>) -> bool {
        let due = call.settling_due();
        for write in writes {
            let Some(result) = call.until(due, write).await else { break };
            if self.noting_outage(call, result).await.is_err() {
                return false;
            }
        }
        true
    }

    async fn all<T>(&self, call: &Call, started: Vec<Pending<T>>) -> Result<Vec<T>, StoreError> {
        let mut answers = Vec::with_capacity(started.len());
        for pending in started {
            answers.push(self.noting_outage(call, pending.await).await?);
        }
        Ok(answers)
    }

    async fn noting_outage<T>(&self, call: &Call, result: Result<T, StoreError>) -> Result<T, StoreError> {
        if let Err(error) = &result {
            call.announce(Event::Degraded(&format!("\"{}\" cannot reach its store: {error}", self.name))).await;
        }
        result
    }
}
