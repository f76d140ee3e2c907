//! Keeps the summary of each fold, so that it is paid for once and every process sends the same one.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;

use event_listener::Event as Signal;
use lru::LruCache;
use serde::{Deserialize, Serialize};

use crate::engine::{Call, Event};
use crate::store::{Key, Millis, Store, StoreError};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const TTL_MS: Millis = 30 * 24 * 3_600_000;

/// Where making one failed, this is the last that was made, or an empty one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub text: String,
    /// The first message that it does not cover.
    pub until: usize,
}

/// A store that is down costs another summary, and never fails a call.
pub struct Summaries {
    store: Option<Rc<dyn Store>>,
    remembered: RefCell<LruCache<Key, Summary>>,
    under_way: RefCell<foldhash::HashSet<Key>>,
    ended: Signal,
}

/// The sole right in this process to make one summary.
pub struct Claim<'a>(&'a Summaries, Key);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.under_way.borrow_mut().remove(&self.1);
        self.0.ended.notify(usize::MAX);
    }
}

impl Summaries {
    pub fn new(store: Option<Rc<dyn Store>>) -> Self {
        let remembered = RefCell::new(LruCache::sparse(REMEMBERED));
        Self { store, remembered, under_way: RefCell::default(), ended: Signal::new() }
    }

    /// Waits for any call that is making that summary.
    pub async fn claim(&self, key: Key) -> Claim<'_> {
        while !self.under_way.borrow_mut().insert(key) {
            self.ended.listen().await;
        }
        Claim(self, key)
    }

    pub async fn find(&self, call: &Call, key: Key) -> Option<Summary> {
        if let Some(summary) = self.remembered.borrow_mut().get(&key) {
            return Some(summary.clone());
        }
        let record = noting_outage(call, self.store.as_ref()?.read(key, call.host.now()).await).await??;
        Some(self.remember(key, serde_json::from_str(&record.value).ok()?))
    }

    /// Gives the summary to send, which is another call's if that one was first.
    pub async fn keep(&self, call: &Call, key: Key, summary: Summary) -> Summary {
        if let Some(store) = &self.store {
            let value = serde_json::to_string(&summary).expect("a summary serialises");
            if noting_outage(call, store.swap(key, 0, value, TTL_MS, call.host.now()).await).await == Some(false)
                && let Some(first) = self.find(call, key).await
            {
                return first;
            }
        }
        self.remember(key, summary)
    }

    fn remember(&self, key: Key, summary: Summary) -> Summary {
        self.remembered.borrow_mut().get_or_insert(key, || summary).clone()
    }
}

async fn noting_outage<T>(call: &Call, result: Result<T, StoreError>) -> Option<T> {
    if let Err(error) = &result {
        call.announce(Event::Degraded(&format!("\"context\" cannot reach its store: {error}"))).await;
    }
    result.ok()
}
