//! Answers a repeated request from a store, and lets identical calls in flight share one provider call.

mod flights;
mod misses;

use std::cell::Cell;
use std::rc::Rc;

use async_trait::async_trait;
use futures_lite::future::or;
use serde::{Deserialize, Serialize};

use self::flights::{Flights, Following};
use self::misses::{Misses, RequestParts};
use crate::engine::{
    Activity, Builtin, BuiltinKind, CacheMiss, Call, Event, Failure, FinishReason, Mode, ModelPolicy, ModelStage,
    Needs, Next, Origin, Outcome, Position, Reply, parse,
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
        Fingerprint {} -> KeyParts;
        DescribeRequest {} -> RequestParts;
        /// The reply, serialised. Answers nothing if that would lose some of it, or if it is not in the form asked for.
        SaveReply {} -> Option<String>;
        /// Takes a saved reply as this call's.
        LoadReply { saved: String } -> Reply;
        /// Shares another task's call to the provider, chunk by chunk. It answers or throws once that task lands, and
        /// answers nothing if it ends without landing.
        Follow { leader: u32 } -> Option<Reply>;
        /// Stops following, and tells whether it could: not once content has gone out.
        Unfollow {} -> bool;
        /// Gives this task's reply to those of another task's followers who have had no content yet.
        Relieve { leader: u32 } -> ();
        /// Gives this task's reply, or its error, to its followers.
        Land { failure: Option<ErrorId> } -> ();
    }
}

record! {
    /// What a cache key is made of.
    pub struct KeyParts {
        /// The route of the call's own provider.
        route: Units,
        /// Its credential, if the request draws on what that account holds.
        account: Option<Units>,
        principal: Option<Units>,
        /// All of the request that can change its reply, or what the user's `keyFn` gave in its place.
        request: Option<Units>,
        is_custom: bool,
        is_cacheable: bool,
    }
}

impl KeyParts {
    /// A `keyFn` replaces only the request's part, so it cannot merge providers or principals.
    fn key(self, call: &Call) -> Result<Key, CacheMiss> {
        let request = self.request.ok_or(match (self.is_cacheable, self.is_custom) {
            (false, _) => CacheMiss::Uncacheable,
            (true, true) => CacheMiss::Bypassed,
            (true, false) => CacheMiss::Unkeyable,
        })?;
        let counted = |units: &[u16]| format!("{}:", units.len()).encode_utf16().chain(units.iter().copied()).collect();
        let mut text: Vec<u16> = counted(&self.route.0);
        for (.., alternative) in call.plan.alternatives() {
            text.extend(alternative.route.encode_utf16());
            text = counted(&text);
        }
        if let Some(account) = self.account {
            text.push(b'@'.into());
            text.extend(counted(&account.0));
        }
        text.extend(self.principal.map_or_else(|| "-1:".encode_utf16().collect(), |principal| counted(&principal.0)));
        text.push(if self.is_custom { b'K' } else { b'R' }.into());
        text.extend(request.0);
        Ok(Key::of_text(&text))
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
    flights: Flights,
    reasons: Misses,
    /// Counts the clears, so that a reply to a request from before one is not stored after it.
    generation: Cell<u64>,
    hits: Cell<u64>,
    misses: Cell<u64>,
}

impl Cache {
    pub fn new(options: CacheOptions, store: Rc<dyn Store>) -> Result<Self, NameClash> {
        let CacheOptions { name, ttl_ms, max_size: max_entries, max_bytes } = options;
        let registration = store.registry().register(KIND.name, name.as_deref(), (ttl_ms, max_entries, max_bytes))?;
        let name = name.unwrap_or_else(|| KIND.name.into());
        let spec = CacheSpec { space: registration.state.space, ttl_ms, max_entries, max_bytes };
        let (flights, reasons, generation, hits, misses) = Default::default();
        Ok(Self { name, store, registration, spec, flights, reasons, generation, hits, misses })
    }

    pub fn into_builtin(self: Rc<Self>) -> Builtin {
        Builtin { registration: Some(self.registration), ..Builtin::model(self).needing(Needs::SHARED_ATTEMPTS) }
    }

    pub fn clear(&self) -> Pending<()> {
        self.generation.update(|generation| generation + 1);
        self.flights.clear();
        self.store.clear(self.spec)
    }

    pub fn stats(&self, now: Millis) -> CacheStats {
        let held = self.store.size(self.spec, now);
        let (size, bytes) = (held.map(|held| held.entries), held.map(|held| held.bytes));
        CacheStats { hits: self.hits.get(), misses: self.misses.get(), size, bytes }
    }

    async fn key(call: &Call, at: Position) -> Result<Option<Key>, Failure> {
        let key = call.ask(at, Fingerprint {}).await?.key(call);
        Ok(key.inspect_err(|reason| call.state.notes.cache_miss.set(Some(*reason))).ok())
    }

    /// Shares the outcome of an identical call in flight. It gives nothing if that ends without one, or if it
    /// `may_leave` and its turn comes to send a request of its own.
    async fn follow(
        &self,
        call: &Call,
        at: Position,
        flight: Following<'_>,
        may_leave: bool,
    ) -> Result<Option<Reply>, Failure> {
        let _time = call.time(Activity::Queue);
        call.leave_early_gates();
        let landing = async || {
            let landing = call.ask(at, Follow { leader: flight.leader() }).await;
            landing.map_err(|failure| Failure { origin: Origin::Provider, ..failure })
        };
        let turn = async {
            flight.turn().await;
            None
        };
        let landed = if may_leave { or(async { Some(landing().await) }, turn).await } else { None };
        let reply = match landed {
            Some(landed) => landed?,
            None if may_leave && call.ask(at, Unfollow {}).await? => None,
            None => landing().await?,
        };
        self.hits.update(|hits| hits + u64::from(reply.is_some()));
        Ok(reply)
    }

    async fn lead(&self, call: &Call, at: Position, key: Key, next: Next<'_>) -> Outcome {
        let leading = self.flights.lead(call, key);
        let outcome = or(self.recall_or_call(call, at, key, next), leading.watch()).await;
        if outcome.is_ok() {
            for leader in leading.others() {
                call.ask(at, Relieve { leader }).await?;
            }
        }
        drop(leading);
        // A refusal concerns the leader's own limits and code, so then its followers try for themselves.
        if call.holds.any() && outcome.err().is_none_or(|failure| failure.is_attempt()) {
            call.ask(at, Land { failure: outcome.err().map(|failure| failure.error) }).await?;
        }
        outcome
    }

    async fn recall_or_call(&self, call: &Call, at: Position, key: Key, next: Next<'_>) -> Outcome {
        let generation = self.generation.get();
        let recalled = self.or_miss(call, self.store.recall(self.spec, key, call.host.now()).await).await;
        let is_down = recalled.is_none();
        // An entry that does not load is a miss.
        if let Some(saved) = recalled.flatten()
            && let Ok(reply) = call.ask(at, LoadReply { saved }).await
        {
            self.hits.update(|hits| hits + 1);
            return Ok(reply);
        }
        self.misses.update(|misses| misses + 1);
        let mut question = None;
        if call.plan.order.keeps_record {
            let parts = call.ask(at, DescribeRequest {}).await?;
            let (reason, asked) = self.reasons.explain(key, &parts, self.spec.ttl_ms, call.host.now());
            call.state.notes.cache_miss.set(Some(if is_down { CacheMiss::StoreDown } else { reason }));
            question = Some(asked);
        }
        let reply = next.run(call).await?;
        let is_kept = generation == self.generation.get() && self.keep(call, at, key, reply).await?;
        if let Some(question) = question.filter(|_| is_kept) {
            self.reasons.note_stored(question, key, call.host.now());
        }
        Ok(reply)
    }

    /// Stores a reply that may be given again, and tells whether it did.
    async fn keep(&self, call: &Call, at: Position, key: Key, reply: Reply) -> Result<bool, Failure> {
        let whole = matches!(reply.finish, FinishReason::Stop | FinishReason::ToolCalls) && !reply.garbled;
        if !whole || reply.cached || self.spec.max_entries == 0 || self.spec.ttl_ms == 0 {
            return Ok(false);
        }
        let saved = call.ask(at, SaveReply {}).await?;
        let Some(saved) = saved.filter(|saved| saved.len() as u64 <= self.spec.max_bytes) else { return Ok(false) };
        // The copy has no spare capacity, which the byte cap would not count.
        let kept = self.store.keep(self.spec, key, saved.as_str().into(), call.host.now()).await;
        Ok(self.or_miss(call, kept).await.is_some())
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
        for _ in 0..MAX_LEADERS {
            let Some(flight) = self.flights.follow(call, key, false) else { break };
            if let Some(reply) = Box::pin(self.follow(call, at, flight, true)).await? {
                return Ok(reply);
            }
        }
        let outcome = self.lead(call, at, key, next).await;
        // A limit may have no room for a second request while the first hangs, and that is then the only hope.
        let is_refused = matches!(outcome, Err(Failure { origin: Origin::Refused, .. })) && !call.holds.any();
        match is_refused.then(|| self.flights.follow(call, key, true)).flatten() {
            Some(flight) => Box::pin(self.follow(call, at, flight, false)).await?.map_or(outcome, Ok),
            None => outcome,
        }
    }

    async fn adopt(&self, call: &Call, at: Position, reply: Reply) -> Result<(), Failure> {
        match Self::key(call, at).await? {
            Some(key) => self.keep(call, at, key, reply).await.map(drop),
            None => Ok(()),
        }
    }
}
