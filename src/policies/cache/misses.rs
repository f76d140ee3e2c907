//! Tells why a request was not in the cache, from what this process has lately asked of it.

use std::cell::RefCell;
use std::num::NonZeroUsize;

use lru::LruCache;

use crate::engine::CacheMiss;
use crate::store::{Key, Millis};
use crate::wire::{Units, record};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(1_000).unwrap();

record! {
    /// The parts of a request that tend to change unnoticed.
    pub struct RequestParts {
        /// The principal, the number of messages and the last of them.
        question: Units,
        route: Units,
        system: Units,
        tools: Units,
    }
}

#[derive(Clone, Copy)]
struct Asked {
    key: Key,
    parts: [Key; 3],
    stored_at: Option<Millis>,
}

/// The latest request that missed, for each question.
pub struct Misses(RefCell<LruCache<Key, Asked>>);

impl Default for Misses {
    fn default() -> Self {
        Self(RefCell::new(LruCache::sparse(REMEMBERED)))
    }
}

impl Misses {
    /// Gives the reason, and the question under which to note that its reply was stored.
    pub fn explain(&self, key: Key, request: &RequestParts, ttl_ms: Millis, now: Millis) -> (CacheMiss, Key) {
        const CHANGES: [CacheMiss; 3] = [CacheMiss::ProviderChanged, CacheMiss::SystemChanged, CacheMiss::ToolsChanged];
        let question = Key::of_text(&request.question.0);
        let parts = [&request.route, &request.system, &request.tools].map(|part| Key::of_text(&part.0));
        let reason = match self.0.borrow_mut().put(question, Asked { key, parts, stored_at: None }) {
            None => CacheMiss::New,
            Some(last) if last.key != key => {
                let changed = (0..parts.len()).find(|index| parts[*index] != last.parts[*index]);
                changed.map_or(CacheMiss::HistoryOrSettingsChanged, |index| CHANGES[index])
            }
            Some(Asked { stored_at: None, .. }) => CacheMiss::NotStored,
            Some(Asked { stored_at: Some(at), .. }) if at + ttl_ms <= now => CacheMiss::Expired,
            Some(_) => CacheMiss::Evicted,
        };
        (reason, question)
    }

    pub fn note_stored(&self, question: Key, key: Key, now: Millis) {
        if let Some(asked) = self.0.borrow_mut().peek_mut(&question).filter(|asked| asked.key == key) {
            asked.stored_at = Some(now);
        }
    }
}
