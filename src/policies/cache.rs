//! Answers a repeated request from a store, and lets identical calls in flight share one provider call.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use async_trait::async_trait;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::engine::{
    Builtin, BuiltinKind, Call, Event, Failure, FinishReason, Holds, Mode, ModelPolicy, ModelStage, Needs, Next,
    Origin, Outcome, Position, Reply, parse,
};
use crate::store::{CacheSpec, Key, Millis, NameClash, Pending, Registration, Store, StoreError};
use crate::wire::{ErrorId, Units, effects, record};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "cache",
    make: |options, store| Ok(Rc::new(Cache::new(parse(options)?, store)?).into_builtin()),
    effects: &[EFFECTS],
};

effects! {
    const EFFECTS: CacheEffects by Builtin {
        /// Answers nothing if the request cannot be keyed, or must not be.
        Fingerprint {} -> Option<KeyParts>;
        /// The reply, serialised. Answers nothing if that would lose some of it, or if it is not in the form asked for.
        SaveReply {} -> Option<String>;
        /// Takes a saved reply as this call's.
        LoadReply { saved: String } -> Reply;
        /// Shares another task's call to the provider, chunk by chunk. It answers or throws once that task lands, and
        /// answers nothing if it ends without landing.
        Follow { leader: u32 } -> Option<Reply>;
        /// Gives this task's reply, or its error, to its followers.
        Land { failure: Option<ErrorId> } -> ();
    }
}

record! {
    /// What a cache key is made of.
    pub struct KeyParts {
        /// The route of the call's own provider.
        route: Units,
        principal: Option<Units>,
        /// All of the request that can change its reply, or what the user's `keyFn` gave in its place.
        request: Units,
        is_custom: bool,
    }
}

impl KeyParts {
    /// A `keyFn` replaces only the request's part, so it cannot merge providers or principals.
    fn key(self, call: &Call) -> Key {
        let counted = |units: &[u16]| format!("{}:", units.len()).encode_utf16().chain(units.iter().copied()).collect();
        let mut text: Vec<u16> = counted(&self.route.0);
        for (.., alternative) in call.plan.alternatives() {
            text.extend(alternative.route.encode_utf16());
            text = counted(&text);
        }
        text.extend(self.principal.map_or_else(|| "-1:".encode_utf16().collect(), |principal| counted(&principal.0)));
        text.push(if self.is_custom { b'K' } else { b'R' }.into());
        text.extend(self.request.0);
        Key::of_text(&text)
    }
}

/// After following this many calls that were refused, a call goes on alone. Otherwise identical calls would be refused
/// one after another, and the last would sit through the waits of them all.
const MAX_LEADERS: usize = 2;

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CacheOptions {
    pub name: Option<String>,
    pub ttl_ms: Millis,
    pub max_size: u64,
    pub max_bytes: u64,
}

impl Default for CacheOptions {
    fn default() -> Self {
        Self { name: None, ttl_ms: 300_000, max_size: 100, max_bytes: 64 << 20 }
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
}

pub struct Cache {
    name: String,
    store: Rc<dyn Store>,
    registration: Registration,
    spec: CacheSpec,
    flights: RefCell<HashMap<Key, Flight>>,
    /// Counts the clears, so that a reply to a request from before one is not stored after it.
    generation: Cell<u64>,
    hits: Cell<u64>,
    misses: Cell<u64>,
}

#[derive(Clone)]
struct Flight {
    leader: u32,
    /// Each follower holds the leader's task, so the provider call survives the leader's abort.
    holds: Rc<Holds>,
}

/// Keeps a flight open to followers while it lives.
struct Leading<'a> {
    cache: &'a Cache,
    key: Key,
    leader: u32,
}

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        let mut flights = self.cache.flights.borrow_mut();
        if flights.get(&self.key).is_some_and(|flight| flight.leader == self.leader) {
            flights.remove(&self.key);
        }
    }
}

impl Cache {
    pub fn new(options: CacheOptions, store: Rc<dyn Store>) -> Result<Self, NameClash> {
        let CacheOptions { name, ttl_ms, max_size: max_entries, max_bytes } = options;
        let registration = store.registry().register(KIND.name, name.as_deref(), (ttl_ms, max_entries, max_bytes))?;
        let name = name.unwrap_or_else(|| KIND.name.into());
        let spec = CacheSpec { space: registration.state.space, ttl_ms, max_entries, max_bytes };
        let (flights, generation, hits, misses) = Default::default();
        Ok(Self { name, store, registration, spec, flights, generation, hits, misses })
    }

    pub fn into_builtin(self: Rc<Self>) -> Builtin {
        Builtin { registration: Some(self.registration), ..Builtin::model(self).needing(Needs::SHARED_ATTEMPTS) }
    }

    pub fn clear(&self) -> Pending<()> {
        self.generation.update(|generation| generation + 1);
        self.flights.borrow_mut().clear();
        self.store.clear(self.spec)
    }

    pub fn stats(&self, now: Millis) -> CacheStats {
        let held = self.store.size(self.spec, now);
        let (size, bytes) = (held.map(|held| held.entries), held.map(|held| held.bytes));
        CacheStats { hits: self.hits.get(), misses: self.misses.get(), size, bytes }
    }

    async fn key(call: &Call, at: Position) -> Result<Option<Key>, Failure> {
        Ok(call.ask(at, Fingerprint {}).await?.map(|parts| parts.key(call)))
    }

    /// Shares the outcome of an identical call in flight, if there is one.
    async fn follow(&self, call: &Call, at: Position, key: Key) -> Result<Option<Reply>, Failure> {
        for _ in 0..MAX_LEADERS {
            let Some(flight) = self.flights.borrow().get(&key).cloned() else { break };
            let _hold = flight.holds.hold();
            call.leave_early_gates();
            let answer = call.ask(at, Follow { leader: flight.leader }).await;
            if let Some(reply) = answer.map_err(|failure| Failure { origin: Origin::Provider, ..failure })? {
                self.hits.update(|hits| hits + 1);
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    async fn lead(&self, call: &Call, at: Position, key: Key, next: Next<'_>) -> Outcome {
        let leader = call.host.task();
        self.flights.borrow_mut().insert(key, Flight { leader, holds: call.holds.clone() });
        let leading = Leading { cache: self, key, leader };
        let outcome = self.recall_or_call(call, at, key, next).await;
        drop(leading);
        // A refusal concerns the leader's own limits and code, so then its followers try for themselves.
        if call.holds.any() && outcome.err().is_none_or(|failure| failure.is_attempt()) {
            call.ask(at, Land { failure: outcome.err().map(|failure| failure.error) }).await?;
        }
        outcome
    }

    async fn recall_or_call(&self, call: &Call, at: Position, key: Key, next: Next<'_>) -> Outcome {
        let generation = self.generation.get();
        let saved = self.or_miss(call, self.store.recall(self.spec, key, call.host.now()).await).await;
        // An entry that does not load is a miss.
        if let Some(saved) = saved.flatten()
            && let Ok(reply) = call.ask(at, LoadReply { saved }).await
        {
            self.hits.update(|hits| hits + 1);
            return Ok(reply);
        }
        self.misses.update(|misses| misses + 1);
        let reply = next.run(call).await?;
        if generation == self.generation.get() {
            self.keep(call, at, key, reply).await?;
        }
        Ok(reply)
    }

    async fn keep(&self, call: &Call, at: Position, key: Key, reply: Reply) -> Result<(), Failure> {
        let whole = matches!(reply.finish, FinishReason::Stop | FinishReason::ToolCalls) && !reply.garbled;
        if !whole || reply.cached || self.spec.max_entries == 0 || self.spec.ttl_ms == 0 {
            return Ok(());
        }
        let saved = call.ask(at, SaveReply {}).await?;
        if let Some(saved) = saved.filter(|saved| saved.len() as u64 <= self.spec.max_bytes) {
            // The copy has no spare capacity, which the byte cap would not count.
            self.or_miss(call, self.store.keep(self.spec, key, saved.as_str().into(), call.host.now()).await).await;
        }
        Ok(())
    }

    async fn or_miss<T>(&self, call: &Call, result: Result<T, StoreError>) -> Option<T> {
        if let Err(error) = &result {
            call.announce(Event::Degraded(&format!("\"{}\" cannot reach its store: {error}", self.name))).await;
        }
        result.ok()
    }
}

#[async_trait(?Send)]
impl ModelPolicy for Cache {
    fn stage(&self) -> ModelStage {
        ModelStage::Cache
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        let Some(key) = Self::key(call, at).await? else { return next.run(call).await };
        if call.mode == Mode::Manual {
            // Such a caller may never report back, so nobody waits for them.
            return self.recall_or_call(call, at, key, next).await;
        }
        match self.follow(call, at, key).await? {
            Some(reply) => Ok(reply),
            None => self.lead(call, at, key, next).await,
        }
    }

    async fn adopt(&self, call: &Call, at: Position, reply: Reply) -> Result<(), Failure> {
        match Self::key(call, at).await? {
            Some(key) => self.keep(call, at, key, reply).await,
            None => Ok(()),
        }
    }
}
