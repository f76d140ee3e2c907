//! A rate limit's permits: never more than N requests or tokens in any 60 seconds, or N at once.

use std::cell::Cell;
use std::rc::Rc;

use super::waitlist::POLL_MS;
use super::{Denial, Rates, Wait, Waitlist};
use crate::engine::{Call, Failure, Host, Position, Refusal};
use crate::policies::limit_value::FRESH_MS;
use crate::store::{
    Admission, Demand, Key, Lease, Limit, Millis, Pending, Quota, Settlement, StateId, Store, unique_id,
};

pub struct Limiter {
    pub name: String,
    pub quota: Quota,
    pub store: Rc<dyn Store>,
    pub waitlist: Waitlist,
    /// Set if some of its numbers depend on the call. `quota` then holds only for the result of [`Limiter::for_call`].
    rates: Option<(Rc<Rates>, Position)>,
}

impl Limiter {
    pub fn new(name: String, state: StateId, quota: Quota, wait: Option<Wait>, store: Rc<dyn Store>) -> Rc<Self> {
        let (quota, waitlist) = (Quota { space: state.space, ..quota }, Waitlist::new(state, wait, store.clone()));
        Rc::new(Self { name, quota, store, waitlist, rates: None })
    }

    pub fn of_rates(name: String, state: StateId, rates: Rates, wait: Option<Wait>, store: Rc<dyn Store>) -> Rc<Self> {
        if !rates.vary() {
            return Self::new(name, state, rates.outline(), wait, store);
        }
        let quota = Quota { space: state.space, ..rates.outline() };
        let waitlist = Waitlist::new(state, wait, store.clone()).rechecking(FRESH_MS);
        Rc::new(Self { name, quota, store, waitlist, rates: Some((Rc::new(rates), 0)) })
    }

    /// The limiter with this call's numbers. `at` is the place of the built-in that has their functions.
    pub async fn for_call(self: &Rc<Self>, call: &Call, at: Position) -> Result<Rc<Self>, Failure> {
        let Some((rates, _)) = &self.rates else { return Ok(self.clone()) };
        let quota = Quota { space: self.quota.space, ..Box::pin(rates.read(call, at)).await? };
        let (name, store, waitlist) = (self.name.clone(), self.store.clone(), self.waitlist.clone());
        Ok(Rc::new(Self { name, quota, store, waitlist, rates: Some((rates.clone(), at)) }))
    }

    /// Takes a permit now. `None` means that the call has to [`Limiter::queue`].
    pub async fn enter(
        self: &Rc<Self>,
        call: &Call,
        demand: Demand,
        overtakes: bool,
    ) -> Result<Option<Permit>, Denial> {
        self.waitlist.enter(demand.key, overtakes, async || self.admit(call, demand).await).await
    }

    /// Waits for a permit, in turn with the other principals. The call has been waiting `since` then.
    pub async fn queue(
        self: &Rc<Self>,
        call: &Call,
        demand: Demand,
        principal: Key,
        since: Millis,
    ) -> Result<Permit, Denial> {
        let at = self.rates.as_ref().map_or(0, |(_, at)| *at);
        // If a function fails now, the numbers hold under which the call joined the queue.
        let ask = async || self.for_call(call, at).await.as_ref().unwrap_or(self).admit(call, demand).await;
        self.waitlist.queue(call, [demand.key, principal], demand.provider, since, ask).await
    }

    /// Asks the store once, whoever is queuing.
    pub async fn admit(self: &Rc<Self>, call: &Call, demand: Demand) -> Result<Permit, Denial> {
        call.checkpoint().await;
        let Quota { max_requests, max_tokens, max_concurrent, .. } = self.quota;
        let limits =
            [(Limit::Requests, max_requests), (Limit::Tokens, max_tokens), (Limit::Concurrency, max_concurrent)];
        if let Some((limit, _)) = limits.into_iter().find(|(_, max)| *max == Some(0)) {
            return Err(Denial::Suspended(limit));
        }
        let demand = Demand { permit: unique_id(), waiter: self.waitlist.waiter(), ..demand };
        match call.shielded(self.store.admit(self.quota, demand, call.host.now())).await.map_err(Denial::Store)? {
            Admission::Admitted(lease) => {
                Ok(Permit { limiter: self.clone(), host: call.host.clone(), lease, is_settled: Cell::new(false) })
            }
            Admission::Refused { limit, wait_ms } => Err(Denial::Limit { limit, wait_ms }),
        }
    }

    pub fn refusal(&self, denial: &Denial) -> Refusal {
        let (reason, wait_ms) = match *denial {
            Denial::Limit { limit, wait_ms } => (self.explain(limit), Some(wait_ms)),
            Denial::Suspended(limit) => (self.explain(limit), None),
            Denial::QueueFull { wait_ms } => ("its queue is full (wait.maxQueue)".into(), Some(wait_ms)),
            Denial::TooLong { wait_ms } => ("the wait would pass wait.maxMs".into(), Some(wait_ms)),
            Denial::Store(ref error) => return Refusal::store_unavailable(&self.name, error),
        };
        let wait_ms = wait_ms.map(|wait_ms| if wait_ms == 0 { POLL_MS } else { wait_ms });
        let advice = wait_ms.map_or_else(String::new, |wait_ms| format!(". Try again in {wait_ms} ms"));
        let message = format!("Rate limit exceeded: {reason} (\"{}\"){advice}", self.name);
        let (unit, limit) = match denial {
            Denial::Limit { limit: Limit::Requests, .. } | Denial::Suspended(Limit::Requests) => {
                (Some("requests"), self.quota.max_requests)
            }
            Denial::Limit { limit: Limit::Tokens, .. } | Denial::Suspended(Limit::Tokens) => {
                (Some("tokens"), self.quota.max_tokens)
            }
            _ => (None, None),
        };
        Refusal::new("RATE_LIMITED", message).with("retryAfterMs", wait_ms).with("unit", unit).with("limit", limit)
    }

    fn explain(&self, limit: Limit) -> String {
        let quota = self.quota;
        let [requests, tokens, calls] =
            [quota.max_requests, quota.max_tokens, quota.max_concurrent].map(Option::unwrap_or_default);
        match limit {
            Limit::Requests => format!("{requests} requests per minute"),
            Limit::Tokens | Limit::Reserved => format!("{tokens} tokens per minute"),
            Limit::Pacing => {
                format!("a burst of {} at {requests} requests per minute", quota.burst.map_or(0, u32::from))
            }
            Limit::Concurrency => format!("{calls} concurrent requests"),
            Limit::Pause => "the provider asked for a pause".into(),
            Limit::Line => "other processes have waited longer".into(),
        }
    }
}

/// A request's place within a rate limit. Dropping it unsettled counts the request, and the tokens that it reserved.
pub struct Permit {
    limiter: Rc<Limiter>,
    host: Rc<dyn Host>,
    lease: Lease,
    is_settled: Cell<bool>,
}

impl Permit {
    /// Ends the lease. After the first time, it only counts further tokens.
    pub fn settle(&self, settlement: Settlement) -> Option<Pending<()>> {
        let Limiter { store, quota, waitlist, .. } = &*self.limiter;
        let (lease, quota) = match (self.is_settled.replace(true), settlement) {
            (false, Settlement::Used { .. }) if quota.max_tokens.or(quota.max_concurrent).is_none() => return None,
            (false, _) => (self.lease, *quota),
            (true, Settlement::Used { tokens: 1.. }) => {
                (Lease { tokens: 0, ..self.lease }, Quota { max_concurrent: None, ..*quota })
            }
            (true, _) => return None,
        };
        let settled = store.settle(quota, lease, settlement, self.host.now());
        waitlist.announce_release(lease.key);
        Some(settled)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if !self.is_settled.get() {
            self.settle(Settlement::Used { tokens: self.lease.tokens });
        }
    }
}
