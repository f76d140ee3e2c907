//! Answers a repeated request from a store, and lets identical calls in flight share one provider call.

mod entries;
mod flights;
mod misses;
mod vectors;

use std::rc::Rc;

use async_trait::async_trait;
use futures_lite::future::or;

pub use self::entries::{CacheOptions, CacheStats, Entries};
pub use self::flights::Flights;
use self::flights::Following;
use self::misses::{Misses, RequestParts};
use self::vectors::Vectors;
use crate::engine::{
    Activity, Builtin, BuiltinKind, CacheMiss, Call, Failure, FinishReason, Mode, ModelPolicy, ModelStage, Needs, Next,
    Origin, Outcome, Position, Reply, parse,
};
use crate::store::{Key, Millis, NameClash, Pending, Store};
use crate::wire::{ErrorId, Units, effects, record};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "cache",
    make: |options, store| Ok(Rc::new(Cache::new(parse(options)?, store)?).into_builtin()),
    effects: &[EFFECTS, vectors::EFFECTS],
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

fn push_counted(text: &mut Vec<u16>, units: &[u16]) {
    text.extend(itoa::Buffer::new().format(units.len()).bytes().chain([b':']).map(u16::from));
    text.extend(units);
}

impl KeyParts {
    /// A `keyFn` replaces only the request's part, so it cannot merge providers or principals.
    fn key(self, call: &Call) -> Result<Key, CacheMiss> {
        let request = self.request.ok_or(match (self.is_cacheable, self.is_custom) {
            (false, _) => CacheMiss::Uncacheable,
            (true, true) => CacheMiss::Bypassed,
            (true, false) => CacheMiss::Unkeyable,
        })?;
        let mut text = Vec::with_capacity(self.route.0.len() + request.0.len() + 64);
        push_counted(&mut text, &self.route.0);
        for (.., alternative) in call.plan.alternatives() {
            text.extend(alternative.route.encode_utf16());
            let scope = std::mem::take(&mut text);
            push_counted(&mut text, &scope);
        }
        if let Some(account) = self.account {
            text.push(b'@'.into());
            push_counted(&mut text, &account.0);
        }
        match self.principal {
            Some(principal) => push_counted(&mut text, &principal.0),
            None => text.extend(b"-1:".map(u16::from)),
        }
        text.push(if self.is_custom { b'K' } else { b'R' }.into());
        text.extend(request.0);
        Ok(Key::of_text(&text))
    }
}

/// After following this many calls that were refused, a call goes on alone. Otherwise identical calls would be refused
/// one after another, and the last would sit through the waits of them all.
const MAX_LEADERS: usize = 2;

pub struct Cache {
    pub entries: Entries,
    vectors: Rc<Vectors>,
    flights: Flights,
    reasons: Misses,
}

impl Cache {
    pub fn new(options: CacheOptions, store: Rc<dyn Store>) -> Result<Self, NameClash> {
        let (flights, reasons) = Default::default();
        let bounds = options.embeddings;
        let entries = Entries::new(KIND.name, &[], options, store)?;
        let vectors = Rc::new(Vectors { entries: entries.for_vectors(bounds) });
        Ok(Self { entries, vectors, flights, reasons })
    }

    pub fn into_builtin(self: Rc<Self>) -> Builtin {
        let registration = Some(self.entries.registration);
        let embedding = Some(self.vectors.clone() as _);
        Builtin { registration, embedding, ..Builtin::model(self).needing(Needs::SHARED_ATTEMPTS) }
    }

    pub fn clear(&self, principal: Option<Key>) -> [Pending<()>; 2] {
        self.flights.clear();
        [self.entries.clear(principal), self.vectors.entries.clear(principal)]
    }

    pub fn stats(&self, now: Millis) -> CacheStats {
        let embeddings = Some(self.vectors.entries.stats(now)).filter(|stats| stats.hits + stats.misses > 0);
        CacheStats { embeddings: embeddings.map(Box::new), ..self.entries.stats(now) }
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
            Some(Err(_)) if flight.came_too_late() && call.ask(at, Unfollow {}).await? => None,
            Some(landed) => landed?,
            None if may_leave && call.ask(at, Unfollow {}).await? => None,
            None => landing().await?,
        };
        Ok(reply.inspect(|_| self.entries.count_hit()))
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
        let generation = self.entries.generation();
        let recalled = self.entries.recall(call, key).await;
        let is_down = recalled.is_err();
        if matches!(recalled, Ok(Some(_))) {
            note_entry(call, at, key);
        }
        // An entry that does not load is a miss.
        if let Ok(Some(saved)) = recalled
            && let Ok(reply) = call.ask(at, LoadReply { saved }).await
        {
            self.entries.count_hit();
            return Ok(reply);
        }
        self.entries.count_miss();
        let mut question = None;
        if call.plan.order.keeps_record {
            let parts = call.ask(at, DescribeRequest {}).await?;
            let (reason, asked) = self.reasons.explain(key, &parts, self.entries.spec.ttl_ms, call.host.now());
            call.state.notes.cache_miss.set(Some(if is_down { CacheMiss::StoreDown } else { reason }));
            question = Some(asked);
        }
        let reply = next.run(call).await?;
        let is_kept = generation == self.entries.generation() && self.keep(call, at, key, reply).await?;
        if let Some(question) = question.filter(|_| is_kept) {
            self.reasons.note_stored(question, key, call.host.now());
        }
        Ok(reply)
    }

    /// Stores a reply that may be given again, and tells whether it did.
    async fn keep(&self, call: &Call, at: Position, key: Key, reply: Reply) -> Result<bool, Failure> {
        let whole = matches!(reply.finish, FinishReason::Stop | FinishReason::ToolCalls) && !reply.garbled;
        if !whole || reply.cached || !self.entries.has_room() {
            return Ok(false);
        }
        note_entry(call, at, key);
        Ok(self.entries.keep(call, key, call.ask(at, SaveReply {}).await?).await)
    }
}

fn note_entry(call: &Call, at: Position, key: Key) {
    if call.plan.needs.contains(Needs::CHECKED_REPLIES) {
        call.state.notes.cache_entries.borrow_mut().push((at, key));
    }
}

/// Keeps the call's reply from being given again. A store cannot remove one entry, so it gets one that does not load.
pub async fn discard_reply(call: &Call) {
    for (at, key) in call.state.notes.cache_entries.take() {
        if let Some((_, cache)) = call.plan.policies_of::<Cache>().find(|(place, _)| *place == at) {
            cache.entries.keep(call, key, Some("-".into())).await;
        }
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
