//! Caps tokens or cost. Each attempt reserves an estimate at its provider's price, and is charged what it may be
//! billed when it ends.

use std::cell::Cell;
use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::admission::{Denial, Wait, Waitlist};
use super::forecast::Forecast;
use super::scope::{self, Per};
use crate::engine::{
    Applicant, Arrival, Attempt, Builtin, BuiltinKind, Call, Failure, Gate, Host, ModelStage, Needs, OWN_PROVIDER,
    Origin, Pass, Position, Refusal, RequestSize, Usage, parse,
};
use crate::prices::{Model, Money, Prices};
use crate::store::{
    Allowance, Amount, Estimate, Key, Limit, Millis, Pending, Registration, Reservation, Spending, StateId, Store,
    unique_id,
};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "budget",
    make: |options, store| Ok(Budget::new(parse(options)?, store)?.into_builtin()),
    effects: &[scope::EFFECTS],
};

/// How soon a call that waits for others' reservations notices that the period has renewed.
const RECHECK_MS: Millis = 1000;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetOptions {
    pub name: Option<String>,
    pub max_tokens: Option<i64>,
    pub max_cost: Option<f64>,
    pub prices: Prices,
    pub period_ms: Option<Millis>,
    pub per: Per,
    pub wait: Option<Wait>,
}

pub struct Budget(Rc<Terms>);

/// What a budget shares with its reservations.
struct Terms {
    name: String,
    registration: Registration,
    store: Rc<dyn Store>,
    allowance: Allowance,
    per: Per,
    prices: Prices,
    counts_cost: bool,
    waitlist: Waitlist,
    forecast: Forecast,
}

impl Terms {
    /// `None` if the provider has no price. A fallback without one is charged the dearest that the user gave.
    fn amount(&self, usage: Usage, model: Model, is_own: bool, now: Millis) -> Option<Amount> {
        let cost = || {
            let tokens = usage.as_tokens();
            let dearest = || self.prices.dearest_cost(&model, tokens, now).filter(|_| !is_own);
            self.prices.cost(&model, tokens, now).or_else(dearest)
        };
        let Money(cost) = if self.counts_cost { cost()? } else { Money::default() };
        Some(Amount { tokens: usage.total().try_into().unwrap_or(i64::MAX), cost })
    }
}

/// A reservation, or the refusal of a call that what has been spent leaves no room for.
type Verdict = Result<Rc<dyn Pass>, Refusal>;

impl Budget {
    pub fn new(options: BudgetOptions, store: Rc<dyn Store>) -> Result<Self, Refusal> {
        let BudgetOptions { name, max_tokens, max_cost, prices, period_ms, per, wait } = options;
        let max = Amount {
            tokens: max_tokens.unwrap_or(i64::MAX),
            cost: max_cost.map_or(i64::MAX, |cost| Money::from_units(cost).0),
        };
        let registration = store.registry().register(KIND.name, name.as_deref(), (max, period_ms, &per, &prices))?;
        Ok(Self(Rc::new(Terms {
            name: name.unwrap_or_else(|| KIND.name.into()),
            registration,
            allowance: Allowance { space: registration.state.space, max, period_ms, calendar: None },
            waitlist: Waitlist::new(registration.state, wait, store.clone()),
            store,
            per,
            prices,
            counts_cost: max_cost.is_some(),
            forecast: Forecast::default(),
        })))
    }

    pub fn into_builtin(self) -> Builtin {
        let mut needs = Needs::USAGE | Needs::INHERITANCE | Needs::EVERY_ATTEMPT | Needs::ENCLOSING_CALL;
        needs.set(Needs::COST, self.0.counts_cost);
        Builtin { registration: Some(self.0.registration), ..Builtin::gate(Rc::new(self)).needing(needs) }
    }

    async fn estimate(
        &self,
        Applicant { call, key, provider: id, .. }: Applicant<'_>,
    ) -> Result<(Estimate, RequestSize), Failure> {
        let terms = &self.0;
        let size = call.request_size().await?;
        let provider = if terms.counts_cost { call.provider(id).await? } else { Rc::default() };
        let usages = [size.estimate(0), Forecast::needed(size), terms.forecast.reserved(size)];
        match usages.map(|usage| terms.amount(usage, provider.as_model(None), id == OWN_PROVIDER, call.host.now())) {
            [Some(prompt), Some(needed), Some(reserved)] => {
                Ok((Estimate { key, id: 0, prompt, needed, reserved }, size))
            }
            _ => {
                let (name, names) = (&terms.name, provider.names().collect::<Vec<_>>());
                let message = format!(
                    "\"{name}\" has no price for this provider, and its model is not in the catalogue: add one of \
                     {names:?} to `prices`"
                );
                Err(call.raise(Origin::Refused, Refusal::invalid_option(message)).await)
            }
        }
    }

    async fn reserve(&self, call: &Call, estimate: Estimate, size: RequestSize) -> Result<Verdict, Denial> {
        call.checkpoint().await;
        let Terms { store, allowance, .. } = &*self.0;
        // An id that a store may have taken, although its answer was lost, is not used again.
        let estimate = Estimate { id: unique_id(), ..estimate };
        match call.shielded(store.reserve(*allowance, estimate, call.host.now())).await.map_err(Denial::Store)? {
            Spending::Reserved(reservation) => {
                let (terms, host, is_settled) = (self.0.clone(), call.host.clone(), Cell::new(false));
                Ok(Ok(Rc::new(BudgetPass { terms, host, reservation, reserved: estimate.reserved, size, is_settled })))
            }
            Spending::Contended => {
                Err(Denial::Limit { limit: Limit::Reserved, wait_ms: allowance.period_ms.map_or(0, |_| RECHECK_MS) })
            }
            Spending::Refused { spent, renews_in_ms } => Ok(Err(self.exceeded(spent, estimate.needed, renews_in_ms))),
        }
    }

    async fn conclude(&self, call: &Call, verdict: Result<Verdict, Denial>) -> Result<Rc<dyn Pass>, Failure> {
        let name = &self.0.name;
        let refusal = match verdict {
            Ok(Ok(pass)) => return Ok(pass),
            Ok(Err(refusal)) => refusal,
            Err(Denial::Store(error)) => Refusal::store_unavailable(name, &error),
            Err(denial) => {
                let bound = if matches!(denial, Denial::QueueFull { .. }) { "wait.maxQueue" } else { "wait.maxMs" };
                let message = format!(
                    "Budget exceeded: calls in flight have reserved what is left of \"{name}\", and waiting for them \
                     would pass {bound}"
                );
                Refusal::new("BUDGET_EXCEEDED", message).with("retryAfterMs", RECHECK_MS)
            }
        };
        Err(call.raise(Origin::Refused, refusal).await)
    }

    fn exceeded(&self, spent: Amount, wanted: Amount, renews_in_ms: Option<Millis>) -> Refusal {
        let Terms { name, allowance, .. } = &*self.0;
        let amounts = [spent, allowance.max, wanted];
        let (unit, [spent, max, needed]) = match spent.plus(wanted).tokens > allowance.max.tokens {
            true => ("tokens", amounts.map(|amount| amount.tokens as f64)),
            false => ("in cost", amounts.map(|amount| Money(amount.cost).to_units())),
        };
        let fits = allowance.covers(wanted);
        let never = if fits { "" } else { ", which can never fit" };
        let message = format!(
            "Budget exceeded: \"{name}\" has spent {spent} of {max} {unit}, and this call needs {needed}{never}"
        );
        Refusal::new("BUDGET_EXCEEDED", message).with("retryAfterMs", renews_in_ms.filter(|_| fits))
    }
}

#[async_trait(?Send)]
impl Gate for Budget {
    /// Beside the rate limiters, so that nothing is reserved for a call that queues or backs off.
    fn stage(&self) -> ModelStage {
        ModelStage::RateLimit
    }

    fn state(&self) -> StateId {
        self.0.registration.state
    }

    fn goes_first(&self) -> bool {
        true
    }

    fn prices(&self) -> Option<&Prices> {
        Some(&self.0.prices).filter(|prices| !prices.is_empty())
    }

    async fn key(&self, call: &Call, at: Position) -> Result<Key, Failure> {
        self.0.per.key(call, at, &self.0.name).await
    }

    async fn enter(&self, applicant: Applicant<'_>, arrival: Arrival) -> Result<Option<Rc<dyn Pass>>, Failure> {
        let Applicant { call, key, .. } = applicant;
        let (estimate, size) = self.estimate(applicant).await?;
        let ask = async || self.reserve(call, estimate, size).await;
        match self.0.waitlist.enter(key, arrival != Arrival::New, ask).await.transpose() {
            Some(verdict) => self.conclude(call, verdict).await.map(Some),
            None => Ok(None),
        }
    }

    async fn queue(&self, applicant: Applicant<'_>, since: Millis) -> Result<Rc<dyn Pass>, Failure> {
        let Applicant { call, key, .. } = applicant;
        let (estimate, size) = self.estimate(applicant).await?;
        let ask = async || self.reserve(call, estimate, size).await;
        let verdict = self.0.waitlist.queue(call, [key, scope::principal(call).await?], None, since, ask).await;
        self.conclude(call, verdict).await
    }
}

struct BudgetPass {
    terms: Rc<Terms>,
    host: Rc<dyn Host>,
    reservation: Reservation,
    reserved: Amount,
    size: RequestSize,
    is_settled: Cell<bool>,
}

impl BudgetPass {
    fn charge(&self, used: Amount) -> Pending<()> {
        let Terms { store, allowance, waitlist, .. } = &*self.terms;
        let prompt = if self.is_settled.replace(true) { Amount::default() } else { self.reservation.prompt };
        let charged = store.charge(allowance.space, Reservation { prompt, ..self.reservation }, used, self.host.now());
        waitlist.announce_release(self.reservation.key);
        charged
    }
}

impl Pass for BudgetPass {
    fn cancel(&self) {
        self.charge(Amount::default());
    }

    fn settle(&self, call: &Call, attempts: &[Rc<Attempt>]) -> Option<Pending<()>> {
        let amount_of = |attempt: &Rc<Attempt>| {
            let usage = self.terms.forecast.billed(attempt, self.size);
            let provider = call.known_provider(attempt.provider).unwrap_or_default();
            let model = provider.as_model(attempt.model.get().map(String::as_str));
            self.terms.amount(usage, model, false, self.host.now()).unwrap_or(self.reserved)
        };
        Some(self.charge(attempts.iter().map(amount_of).fold(Amount::default(), Amount::plus)))
    }
}

impl Drop for BudgetPass {
    fn drop(&mut self) {
        if !self.is_settled.get() {
            self.charge(self.reserved);
        }
    }
}
