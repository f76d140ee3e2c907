//! Limits the requests, tokens and concurrency of model calls.

use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::admission::{Denial, Limiter, Permit, Rates, Wait};
use super::fault::{Fault, Kind};
use super::forecast::Forecast;
use super::limit_value::{self, LimitOption, LimitValue, Standing, Status};
use super::provider_fault;
use super::scope::{self, Per};
use crate::engine::{
    Applicant, Arrival, Attempt, Bid, Builtin, BuiltinKind, Call, Failure, Gate, Host, ModelStage, Needs, Origin, Pass,
    Position, Provider, Refusal, RequestSize, Usage, parse,
};
use crate::store::{Demand, Key, Limit, Millis, Pending, Quota, Registration, Settlement, StateId, Store};
use crate::wire::{ErrorId, effects};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "rate-limit",
    make: |options, store| Ok(Rc::new(RateLimit::new(parse(options)?, store)?).into_builtin()),
    effects: &[EFFECTS, scope::EFFECTS, limit_value::EFFECTS],
};

effects! {
    const EFFECTS: RateLimitEffects by Builtin {
        OnRateLimited { error: ErrorId } -> ();
    }
}

/// One wild hint must not shut a service for days. A provider that means it will say so again.
pub(super) const MAX_PAUSE_MS: Millis = 300_000;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimitOptions {
    pub name: Option<String>,
    pub max_requests_per_minute: Option<LimitValue>,
    pub max_tokens_per_minute: Option<LimitValue>,
    pub max_concurrent: Option<LimitValue>,
    pub burst: Option<LimitValue>,
    pub wait: Option<Wait>,
    pub per: Per,
    pub counts: Option<Counts>,
    /// Whether the user gave this function.
    pub on_rate_limited: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum Counts {
    /// Every request that is sent, which guards a provider.
    Attempts,
    /// A call once, whatever retry and fallback do, which is a tenant's quota.
    Calls,
}

pub struct RateLimit {
    limiter: Rc<Limiter>,
    registration: Registration,
    per: Per,
    counts: Counts,
    on_rate_limited: bool,
    forecast: Rc<Forecast>,
}

impl RateLimit {
    pub fn new(options: RateLimitOptions, store: Rc<dyn Store>) -> Result<Self, Refusal> {
        let RateLimitOptions { name, per, wait, on_rate_limited, .. } = options;
        let counts = options.counts.unwrap_or(if per == Per::Principal { Counts::Calls } else { Counts::Attempts });
        let rates = Rates {
            requests_option: LimitOption::RequestsPerMinute,
            requests: options.max_requests_per_minute,
            tokens: options.max_tokens_per_minute,
            concurrent: options.max_concurrent,
            burst: options.burst,
        };
        let registration = store.registry().register(KIND.name, name.as_deref(), (&rates, &per, counts))?;
        let name = name.unwrap_or_else(|| KIND.name.into());
        let limiter = Limiter::of_rates(name, registration.state, rates, wait, store);
        Ok(Self { limiter, registration, per, counts, on_rate_limited, forecast: Rc::default() })
    }

    pub fn into_builtin(self: Rc<Self>) -> Builtin {
        let Quota { max_tokens, max_concurrent, .. } = self.limiter.quota;
        let mut needs = Needs::EVERY_ATTEMPT;
        needs.set(Needs::USAGE, max_tokens.is_some());
        needs.set(Needs::PROMPT_READERS, max_concurrent.is_some());
        needs.set(Needs::ENCLOSING_CALL, max_tokens.or(max_concurrent).is_some());
        Builtin { registration: Some(self.registration), ..Builtin::gate(self).needing(needs) }
    }

    /// How a key stands against these limits.
    pub async fn status(
        &self,
        host: &dyn Host,
        key: Key,
        requests: Option<f64>,
        tokens: Option<f64>,
    ) -> Result<Status, Refusal> {
        let Limiter { name, store, quota, .. } = &*self.limiter;
        let gauge = store.gauge(quota.space, key, host.now()).await;
        let gauge = gauge.map_err(|error| Refusal::store_unavailable(name, &error))?;
        let standing = |limit: Option<f64>, used: u64| {
            let (limit, used, reset_at) = (limit?, used as f64, host.now() + gauge.clears_in_ms);
            Some(Standing {
                limit,
                used,
                remaining: (limit - used).max(0.0),
                reset_at: (limit > 0.0).then_some(reset_at),
            })
        };
        Ok(Status { cost: None, tokens: standing(tokens, gauge.tokens), requests: standing(requests, gauge.requests) })
    }

    /// A call that may move on to another provider is not held back by the pause of the first.
    fn minds_pauses(&self, call: &Call) -> bool {
        self.counts == Counts::Attempts || !call.plan.order.reroutes
    }

    async fn demand(
        &self,
        limiter: &Limiter,
        applicant: Applicant<'_>,
        may_be_paused: bool,
    ) -> Result<(Demand, RequestSize), Failure> {
        let Applicant { call, at, key, provider } = applicant;
        let mut demand = Demand { key, ..Demand::default() };
        if may_be_paused && self.minds_pauses(call) {
            demand.provider = Some(call.provider(provider).await?.identity());
        }
        let Some(max) = limiter.quota.max_tokens else { return Ok((demand, RequestSize::default())) };
        // Settling cannot wait for the host, and needs to know the vendor.
        call.provider(provider).await?;
        let size = call.request_size().await?;
        demand.needed_tokens = Forecast::needed(size).total();
        demand.reserved_tokens = self.forecast.reserved(size).total();
        if max > 0 && demand.needed_tokens > max {
            let message = format!(
                "Rate limit exceeded: this request needs about {} tokens, and can never fit the {max} tokens per \
                 minute of \"{}\". Shorten it or lower maxTokens",
                demand.needed_tokens, self.limiter.name
            );
            return Err(self.refuse(call, at, Origin::Refused, Refusal::new("REQUEST_TOO_LARGE", message)).await);
        }
        Ok((demand, size))
    }

    fn pass(&self, permit: Permit, size: RequestSize) -> Rc<dyn Pass> {
        let forecast = self.limiter.quota.max_tokens.map(|_| self.forecast.clone());
        Rc::new(RatePass { permit, size, forecast })
    }

    async fn deny(&self, limiter: &Limiter, Applicant { call, at, .. }: Applicant<'_>, denial: Denial) -> Failure {
        let refusal = limiter.refusal(&denial);
        match denial {
            Denial::Store(_) => call.raise(Origin::Refused, refusal).await,
            Denial::Limit { limit: Limit::Pause, .. } => self.refuse(call, at, Origin::Unavailable, refusal).await,
            _ => self.refuse(call, at, Origin::Refused, refusal).await,
        }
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
        if self.counts == Counts::Calls { ModelStage::Quota } else { ModelStage::RateLimit }
    }

    fn state(&self) -> StateId {
        self.registration.state
    }

    fn is_remote(&self) -> bool {
        self.limiter.store.is_shared()
    }

    fn refuses_early(&self) -> bool {
        !self.limiter.waitlist.waits_for_limits()
    }

    async fn key(&self, call: &Call, at: Position) -> Result<Key, Failure> {
        self.per.key(call, at, &self.limiter.name).await
    }

    async fn enter(&self, applicant: Applicant<'_>, arrival: Arrival) -> Result<Option<Rc<dyn Pass>>, Failure> {
        let limiter = self.limiter.for_call(applicant.call, applicant.at).await?;
        let (demand, size) = match arrival {
            // Neither the request nor its provider is final.
            Arrival::Early => (Demand { key: applicant.key, ..Demand::default() }, RequestSize::default()),
            _ => self.demand(&limiter, applicant, self.limiter.store.may_hold_pauses()).await?,
        };
        match limiter.enter(applicant.call, demand, arrival != Arrival::New).await {
            Ok(permit) => Ok(permit.map(|permit| self.pass(permit, size))),
            Err(denial) => Err(self.deny(&limiter, applicant, denial).await),
        }
    }

    async fn bid<'a>(&'a self, applicant: Applicant<'a>) -> Result<Option<Bid<'a>>, Failure> {
        if self.limiter.waitlist.has_queue(applicant.key) {
            return Ok(None);
        }
        let limiter = self.limiter.for_call(applicant.call, applicant.at).await?;
        let (demand, size) = self.demand(&limiter, applicant, limiter.store.may_hold_pauses()).await?;
        Ok(Some(Box::pin(async move { Some(self.pass(limiter.admit(applicant.call, demand).await.ok()?, size)) })))
    }

    async fn queue(&self, applicant: Applicant<'_>, since: Millis) -> Result<Rc<dyn Pass>, Failure> {
        let limiter = self.limiter.for_call(applicant.call, applicant.at).await?;
        let (demand, size) = self.demand(&limiter, applicant, true).await?;
        match limiter.queue(applicant.call, demand, scope::principal(applicant.call).await?, since).await {
            Ok(permit) => Ok(self.pass(permit, size)),
            Err(denial) => Err(self.deny(&limiter, applicant, denial).await),
        }
    }

    /// Passes a provider's 429 on to all who call that endpoint and model with that credential.
    async fn heed(&self, Applicant { call, provider, .. }: Applicant<'_>, failure: Failure) {
        if failure.origin == Origin::Provider
            && self.minds_pauses(call)
            && let Some(Fault { kind: Kind::Throttled, wait_hint_ms: Some(hint_ms @ 1..), .. }) =
                provider_fault(call, failure).await
            && let Ok(provider) = call.provider(provider).await
        {
            let Limiter { store, quota, .. } = &*self.limiter;
            // If the store is down, it admits nobody anyway.
            let paused = store.pause(quota.space, provider.identity(), hint_ms.min(MAX_PAUSE_MS), call.host.now());
            call.until(call.settling_due(), paused).await;
        }
    }
}

pub(super) struct RatePass {
    pub permit: Permit,
    pub size: RequestSize,
    /// `None` unless tokens count.
    pub forecast: Option<Rc<Forecast>>,
}

impl Pass for RatePass {
    fn cancel(&self) {
        self.permit.settle(Settlement::Unsent);
    }

    fn settle(&self, call: &Call, attempts: &[Rc<Attempt>]) -> Option<Pending<()>> {
        let tokens_of = |attempt: &Rc<Attempt>| {
            let usage = self.forecast.as_ref()?.billed(attempt, self.size);
            Some(counted_tokens(usage, call.known_provider(attempt.provider).as_deref()))
        };
        self.permit.settle(Settlement::Used { tokens: attempts.iter().filter_map(tokens_of).sum() })
    }
}

/// Anthropic leaves reads from its prompt cache out of the tokens per minute. OpenAI and Google count them.
fn counted_tokens(usage: Usage, provider: Option<&Provider>) -> u64 {
    let is_anthropic = |name: &str| ["claude", "anthropic"].iter().any(|word| name.to_lowercase().contains(word));
    let are_reads_free =
        usage.cache_read_tokens > 0 && provider.is_some_and(|provider| provider.names().any(is_anthropic));
    usage.total() - if are_reads_free { usage.cache_read_tokens.min(usage.prompt_tokens) } else { 0 }
}
