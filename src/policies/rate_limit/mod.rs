//! Limits requests, tokens and concurrency: never more than N in any 60 seconds.

mod permit;
mod queue;

use std::num::NonZeroU32;
use std::rc::Rc;

use async_trait::async_trait;
use futures_lite::future::or;
use serde::Deserialize;

use self::permit::Permit;
use self::queue::{Queues, Ticket};
use super::scope::{self, Per};
use super::tokens;
use crate::engine::{
    Builtin, BuiltinKind, Call, Failure, Gate, ModelStage, Needs, Origin, Pass, Position, ProviderId, Refusal, Turn,
    parse,
};
use crate::store::{Admission, Demand, Key, Limit, Millis, Quota, Store};
use crate::wire::{ErrorId, effects};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "rate-limit",
    make: |options, store| {
        let options: RateLimitOptions = parse(options)?;
        let mut needs = Needs::EVERY_ATTEMPT;
        needs.set(Needs::USAGE, options.max_tokens_per_minute.is_some());
        needs.set(Needs::PROMPT_READERS, options.max_concurrent.is_some());
        needs.set(Needs::ENCLOSING_CALL, options.max_concurrent.is_some() && options.wait.is_some());
        Ok(Builtin::gate(Rc::new(RateLimit::new(options, store))).needing(needs))
    },
    effects: &[EFFECTS, scope::EFFECTS],
};

effects! {
    const EFFECTS: RateLimitEffects by Builtin {
        OnRateLimited { error: ErrorId } -> ();
    }
}

/// How often the head of a queue asks again for what another process or instance may give back at any time.
const POLL_MS: Millis = 50;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimitOptions {
    pub name: Option<String>,
    pub max_requests_per_minute: Option<u64>,
    pub max_tokens_per_minute: Option<u64>,
    pub max_concurrent: Option<u64>,
    pub burst: Option<NonZeroU32>,
    pub wait: Option<Wait>,
    pub per: Per,
    /// Whether the user gave this function.
    pub on_rate_limited: bool,
    /// Whether the user gave a store, which others may then use too.
    pub store: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wait {
    pub max_ms: Millis,
    pub max_queue: usize,
}

impl Default for Wait {
    fn default() -> Self {
        Self { max_ms: 600_000, max_queue: 10_000 }
    }
}

pub struct RateLimit {
    name: String,
    per: Per,
    wait: Option<Wait>,
    on_rate_limited: bool,
    shares_store: bool,
    books: Rc<Books>,
}

/// What a limiter's permits need in order to settle.
struct Books {
    store: Rc<dyn Store>,
    quota: Quota,
    queues: Queues,
}

#[derive(Clone, Copy)]
struct Denial {
    limit: Limit,
    wait_ms: Millis,
}

impl RateLimit {
    pub fn new(options: RateLimitOptions, store: Rc<dyn Store>) -> Self {
        let name = options.name.unwrap_or_else(|| "rate-limit".into());
        let quota = Quota {
            space: Key::of(&[b"rate-limit", name.as_bytes()]),
            max_requests: options.max_requests_per_minute,
            max_tokens: options.max_tokens_per_minute,
            max_concurrent: options.max_concurrent,
            burst: options.burst,
        };
        let RateLimitOptions { per, wait, on_rate_limited, store: shares_store, .. } = options;
        let books = Rc::new(Books { store, quota, queues: Queues::default() });
        Self { name, per, wait, on_rate_limited, shares_store, books }
    }

    async fn demand(&self, call: &Call, at: Position, provider: ProviderId, turn: Turn) -> Result<Demand, Failure> {
        let key = self.per.key(call, at, &self.name).await?;
        let mut demand = Demand { key, tokens: 0, lane: provider };
        if let Some(max) = self.books.quota.max_tokens.filter(|_| turn != Turn::Early) {
            demand.tokens = tokens::reservation(call.request_size().await?).total();
            if demand.tokens > max {
                let message = format!(
                    "Rate limit exceeded: this request needs about {} tokens, and can never fit the {max} tokens per \
                     minute of \"{}\". Shorten it or lower maxTokens",
                    demand.tokens, self.name
                );
                return Err(self.refuse(call, at, Origin::Refused, Refusal::new("REQUEST_TOO_LARGE", message)).await);
            }
        }
        Ok(demand)
    }

    async fn admit(&self, call: &Call, demand: Demand) -> Result<Result<Permit, Denial>, Failure> {
        call.checkpoint().await;
        match call.shielded(self.books.store.admit(self.books.quota, demand, call.host.now())).await {
            Ok(Admission::Admitted(lease)) => Ok(Ok(Permit::new(self.books.clone(), lease, call, demand.lane))),
            Ok(Admission::Refused { limit, wait_ms }) => Ok(Err(Denial { limit, wait_ms })),
            Err(error) => Err(call.raise(Origin::Refused, Refusal::store_unavailable(&self.name, &error)).await),
        }
    }

    /// Waits to be the head of the queue, and then for the limit. Gives up with the reason.
    async fn wait(
        &self,
        call: &Call,
        ticket: &Ticket<'_>,
        demand: Demand,
        due: Millis,
    ) -> Result<Result<Permit, &'static str>, Failure> {
        const TOO_LONG: &str = "the wait would pass wait.maxMs";
        let deadline = async {
            call.host.sleep_until(due).await;
            Err(TOO_LONG)
        };
        let turn = async { if ticket.turn().await { Ok(()) } else { Err("its queue is full (wait.maxQueue)") } };
        if let Err(reason) = or(turn, deadline).await {
            return Ok(Err(reason));
        }
        loop {
            let denial = match self.admit(call, demand).await? {
                Ok(permit) => return Ok(Ok(permit)),
                Err(denial) => denial,
            };
            ticket.note_wait(call.host.now() + denial.wait_ms);
            // Tokens and permits come back early when a call ends; requests and pauses take their time.
            let uncertain = matches!(denial.limit, Limit::Tokens | Limit::Concurrency);
            let left_ms = due.saturating_sub(call.host.clock());
            if left_ms == 0 || !uncertain && denial.wait_ms > left_ms {
                return Ok(Err(TOO_LONG));
            }
            let known_ms = if denial.limit == Limit::Concurrency { left_ms } else { denial.wait_ms.min(left_ms) };
            let sleep_ms = if uncertain && self.shares_store { known_ms.min(POLL_MS) } else { known_ms };
            or(ticket.released(), call.sleep(sleep_ms)).await;
        }
    }

    fn explain(&self, limit: Limit) -> String {
        let quota = self.books.quota;
        let [requests, tokens, calls] =
            [quota.max_requests, quota.max_tokens, quota.max_concurrent].map(Option::unwrap_or_default);
        match limit {
            Limit::Requests => format!("{requests} requests per minute"),
            Limit::Tokens => format!("{tokens} tokens per minute"),
            Limit::Pacing => {
                format!("a burst of {} at {requests} requests per minute", quota.burst.map_or(0, u32::from))
            }
            Limit::Concurrency => format!("{calls} concurrent requests"),
            Limit::Pause => "the provider asked for a pause".into(),
        }
    }

    fn exceeded(&self, reason: &str, wait_ms: Millis) -> Refusal {
        let wait_ms = if wait_ms == 0 { POLL_MS } else { wait_ms };
        let message = format!("Rate limit exceeded: {reason} (\"{}\"). Try again in {wait_ms} ms", self.name);
        Refusal::new("RATE_LIMITED", message).with("retryAfterMs", wait_ms)
    }

    async fn refuse(&self, call: &Call, at: Position, origin: Origin, refusal: Refusal) -> Failure {
        let failure = call.raise(origin, refusal).await;
        if !self.on_rate_limited {
            return failure;
        }
        call.ask(at, OnRateLimited { error: failure.error }).await.err().unwrap_or(failure)
    }
}

#[async_trait(?Send)]
impl Gate for RateLimit {
    fn stage(&self) -> ModelStage {
        ModelStage::RateLimit
    }

    fn queues(&self) -> bool {
        self.wait.is_some()
    }

    async fn enter(
        &self,
        call: &Call,
        at: Position,
        provider: ProviderId,
        turn: Turn,
    ) -> Result<Option<Box<dyn Pass>>, Failure> {
        let demand = self.demand(call, at, provider, turn).await?;
        if turn == Turn::Arriving && self.books.queues.is_waiting(demand) {
            return Ok(None);
        }
        match self.admit(call, demand).await? {
            Ok(permit) => Ok(Some(Box::new(permit))),
            // A fallback may be free when this provider is paused, so only the real attempt minds a pause.
            Err(denial) if self.queues() || turn == Turn::Early && denial.limit == Limit::Pause => Ok(None),
            Err(Denial { limit, wait_ms }) => {
                let origin = if limit == Limit::Pause { Origin::Unavailable } else { Origin::Refused };
                Err(self.refuse(call, at, origin, self.exceeded(&self.explain(limit), wait_ms)).await)
            }
        }
    }

    async fn queue(
        &self,
        call: &Call,
        at: Position,
        provider: ProviderId,
        since: Millis,
    ) -> Result<Box<dyn Pass>, Failure> {
        let wait = self.wait.unwrap_or_default();
        let demand = self.demand(call, at, provider, Turn::Arriving).await?;
        let ticket = self.books.queues.join(demand, scope::principal(call).await?, wait.max_queue);
        let reason = match self.wait(call, &ticket, demand, since.saturating_add(wait.max_ms)).await? {
            Ok(permit) => return Ok(Box::new(permit)),
            Err(reason) => reason,
        };
        let refusal = self.exceeded(reason, ticket.opens_at().saturating_sub(call.host.now()));
        drop(ticket);
        Err(self.refuse(call, at, Origin::Refused, refusal).await)
    }
}
