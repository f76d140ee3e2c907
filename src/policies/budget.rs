//! Caps tokens or cost. Each attempt reserves an estimate at its provider's price, and is charged what it may be
//! billed when it ends.

mod terms;
mod thresholds;

use std::cell::Cell;
use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use self::terms::{Figures, Terms};
use self::thresholds::{BudgetUnit, Crossing, Thresholds};
use super::admission::{Denial, Wait, Waitlist};
use super::calendar::{self, Calendar, Period};
use super::forecast::Forecast;
use super::limit_value::{self, LimitValue, Status};
use super::scope::{self, Per};
use crate::engine::{
    Applicant, Arrival, Attempt, Bid, Builtin, BuiltinKind, Call, Failure, Gate, Host, ModelStage, Needs, OWN_PROVIDER,
    Origin, Pass, Position, Refusal, RequestSize, Review, parse,
};
use crate::prices::{Money, Prices};
use crate::store::{
    Allowance, Amount, Estimate, Key, Limit, Millis, Pending, Reservation, Spending, StateId, Store, unique_id,
};
use crate::wire::{Json, effects};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "budget",
    make: |options, store| Ok(Budget::new(parse(options)?, store)?.into_builtin()),
    effects: &[EFFECTS, scope::EFFECTS, limit_value::EFFECTS, calendar::EFFECTS],
};

effects! {
    const EFFECTS: BudgetEffects by Builtin {
        /// Starts the user's callback for each, and waits for none.
        OnThreshold { crossings: Json<Vec<Crossing>> } -> ();
    }
}

/// The most that one call sets aside, so that the sum of many stays within an account's range.
const MAX_RESERVED: i64 = 1 << 52;
/// How soon a call that waits for others' reservations notices that the period has renewed, or the limit has changed.
const RECHECK_MS: Millis = 1000;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetOptions {
    pub name: Option<String>,
    pub max_tokens: Option<LimitValue>,
    pub max_cost: Option<LimitValue>,
    pub prices: Prices,
    pub period_ms: Option<Millis>,
    pub period: Option<Period>,
    pub time_zone: Option<String>,
    pub thresholds: Vec<f64>,
    pub per: Per,
    pub wait: Option<Wait>,
}

#[derive(Clone)]
pub struct Budget(Rc<Terms>);

/// A reservation, or the refusal of a call that what has been spent leaves no room for. That names the unit that is
/// short, unless the call could never fit.
type Verdict = Result<Rc<dyn Pass>, (Refusal, Option<BudgetUnit>)>;

impl Budget {
    pub fn new(options: BudgetOptions, store: Rc<dyn Store>) -> Result<Self, Refusal> {
        let BudgetOptions { name, max_tokens, max_cost, prices, period_ms, period, time_zone, per, wait, thresholds } =
            options;
        let meaning = (&max_tokens, &max_cost, period_ms, period, time_zone, &per, &prices);
        let registration = store.registry().register(KIND.name, name.as_deref(), meaning)?;
        Ok(Self(Rc::new(Terms {
            name: name.unwrap_or_else(|| KIND.name.into()),
            registration,
            period_ms,
            calendar: period.map(Calendar::new),
            thresholds: Thresholds::new(thresholds),
            waitlist: Waitlist::new(registration.state, wait, store.clone()),
            store,
            per,
            prices,
            counts_cost: max_cost.is_some(),
            max_tokens,
            max_cost,
            forecast: Forecast::default(),
        })))
    }

    pub fn into_builtin(self) -> Builtin {
        let mut needs = Needs::USAGE | Needs::INHERITANCE | Needs::EVERY_ATTEMPT | Needs::ENCLOSING_CALL;
        needs.set(Needs::COST, self.0.counts_cost);
        Builtin { registration: Some(self.0.registration), ..Builtin::gate(Rc::new(self)).needing(needs) }
    }

    /// Adds `change` to what a key has spent. Tells how it then stands, and which thresholds that has reached.
    pub async fn adjust(
        &self,
        host: &dyn Host,
        key: Key,
        limits: Figures,
        change: Figures,
    ) -> Result<(Status, Vec<Crossing>), Refusal> {
        let Terms { name, store, waitlist, thresholds, .. } = &*self.0;
        let (allowance, change) = (self.0.current_allowance(host, 0, limits).await, change.or(0));
        let balance = store.adjust(allowance, key, change, host.now()).await;
        let balance = balance.map_err(|error| Refusal::store_unavailable(name, &error))?;
        let status = self.0.status(limits, balance, host.now());
        if change == Amount::default() {
            return Ok((status, Vec::new()));
        }
        waitlist.announce_release(key);
        let crossings = thresholds.claim(&**store, (self.state(), key), (balance, &status), None, host.now()).await;
        Ok((status, crossings))
    }

    /// Asks the store now how the key stands, and then tells the user of the thresholds that it has reached. If the
    /// store has not answered by `due`, that is left to the key's next call.
    fn check_thresholds<'a>(
        &'a self,
        applicant: Applicant<'a>,
        refused: Option<BudgetUnit>,
        due: Option<Millis>,
    ) -> Option<Review<'a>> {
        let (Applicant { call, at, key, .. }, Terms { store, thresholds, .. }) = (applicant, &*self.0);
        let limits = thresholds.are_set().then(|| self.0.applied_limits(call, at))?;
        let allowance = self.0.allowance(limits);
        let balance = store.adjust(allowance, key, Amount::default(), call.host.now());
        Some(Box::pin(call.shielded(async move {
            let balance = match due {
                Some(due) => call.until(due, balance).await,
                None => Some(balance.await),
            };
            let Some(Ok(balance)) = balance else { return thresholds.postpone(self.state(), key) };
            let (now, share) = (call.host.now(), (self.state(), key));
            let status = self.0.status(limits, balance, now);
            let crossings = thresholds.claim(&**store, share, (balance, &status), refused, now).await;
            if !crossings.is_empty() {
                let _ = call.ask(at, OnThreshold { crossings: Json::of(&crossings) }).await;
            }
        })))
    }

    async fn allowance(&self, Applicant { call, at, .. }: Applicant<'_>) -> Result<Allowance, Failure> {
        let limits = self.0.limits(call, at).await?;
        Ok(self.0.current_allowance(&*call.host, at, limits).await)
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
                let reserved =
                    Amount { tokens: reserved.tokens.min(MAX_RESERVED), cost: reserved.cost.min(MAX_RESERVED) };
                Ok((Estimate { key, id: 0, prompt, needed, reserved }, size))
            }
            _ => {
                // An `id` is a key too, but is mostly opaque.
                let mut names: Vec<_> = provider.model.iter().chain([&provider.name]).collect();
                names.dedup();
                let name = &terms.name;
                let message = format!(
                    "\"{name}\" has no price for this provider, and its model is not in the catalogue: add one of \
                     {names:?} to `prices`"
                );
                Err(call.raise(Origin::Refused, Refusal::invalid_option(message)).await)
            }
        }
    }

    async fn reserve(
        &self,
        call: &Call,
        allowance: Allowance,
        estimate: Estimate,
        size: RequestSize,
    ) -> Result<Verdict, Denial> {
        call.checkpoint().await;
        let store = &self.0.store;
        // An id that a store may have taken, although its answer was lost, is not used again.
        let estimate = Estimate { id: unique_id(), ..estimate };
        match call.shielded(store.reserve(allowance, estimate, call.host.now())).await.map_err(Denial::Store)? {
            Spending::Reserved(reservation) => {
                let (terms, host, is_settled) = (self.0.clone(), call.host.clone(), Cell::new(false));
                Ok(Ok(Rc::new(BudgetPass { terms, host, reservation, reserved: estimate.reserved, size, is_settled })))
            }
            Spending::Contended => {
                let varies =
                    [&self.0.max_tokens, &self.0.max_cost].into_iter().flatten().any(|max| max.fixed().is_none());
                let may_change = varies || allowance.period_ms.is_some() || allowance.calendar.is_some();
                Err(Denial::Limit { limit: Limit::Reserved, wait_ms: if may_change { RECHECK_MS } else { 0 } })
            }
            Spending::Refused { spent, renews_in_ms } => {
                Ok(Err(self.exceeded(&allowance, spent, estimate.needed, renews_in_ms)))
            }
        }
    }

    async fn conclude(
        &self,
        applicant: Applicant<'_>,
        verdict: Result<Verdict, Denial>,
    ) -> Result<Rc<dyn Pass>, Failure> {
        let name = &self.0.name;
        let refusal = match verdict {
            Ok(Ok(pass)) => {
                if self.0.thresholds.is_postponed(self.state(), applicant.key)
                    && let Some(review) = self.check_thresholds(applicant, None, None)
                {
                    review.await;
                }
                return Ok(pass);
            }
            Ok(Err((refusal, short))) => {
                if let Some(review) = self.check_thresholds(applicant, short, None) {
                    review.await;
                }
                refusal
            }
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
        Err(applicant.call.raise(Origin::Refused, refusal).await)
    }

    fn exceeded(
        &self,
        allowance: &Allowance,
        spent: Amount,
        wanted: Amount,
        renews_in_ms: Option<Millis>,
    ) -> (Refusal, Option<BudgetUnit>) {
        let name = &self.0.name;
        let amounts = [spent, allowance.max, wanted, allowance.max.minus(spent)];
        let (unit, words, [spent, max, needed, left]) = match spent.plus(wanted).tokens > allowance.max.tokens {
            true => (BudgetUnit::Tokens, "tokens", amounts.map(|amount| amount.tokens as f64)),
            false => (BudgetUnit::Cost, "in cost", amounts.map(|amount| Money(amount.cost).to_units())),
        };
        let fits = allowance.covers(wanted);
        let never = if fits { "" } else { ", which can never fit" };
        let message = format!(
            "Budget exceeded: \"{name}\" has spent {spent} of {max} {words}, and this call needs {needed}{never}"
        );
        let refusal = Refusal::new("BUDGET_EXCEEDED", message).with("retryAfterMs", renews_in_ms.filter(|_| fits));
        (refusal.with("unit", unit.name()).with("limit", max).with("remaining", left.max(0.0)), fits.then_some(unit))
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

    fn is_remote(&self) -> bool {
        self.0.store.is_shared()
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
        let allowance = self.allowance(applicant).await?;
        let ask = async || self.reserve(call, allowance, estimate, size).await;
        match self.0.waitlist.enter(key, arrival != Arrival::New, ask).await.transpose() {
            Some(verdict) => self.conclude(applicant, verdict).await.map(Some),
            None => Ok(None),
        }
    }

    async fn bid<'a>(&'a self, applicant: Applicant<'a>) -> Result<Option<Bid<'a>>, Failure> {
        if self.0.waitlist.has_queue(applicant.key) || self.0.thresholds.is_postponed(self.state(), applicant.key) {
            return Ok(None);
        }
        let ((estimate, size), allowance) = (self.estimate(applicant).await?, self.allowance(applicant).await?);
        Ok(Some(Box::pin(async move { self.reserve(applicant.call, allowance, estimate, size).await.ok()?.ok() })))
    }

    fn review<'a>(&'a self, applicant: Applicant<'a>, due: Millis) -> Option<Review<'a>> {
        self.check_thresholds(applicant, None, Some(due))
    }

    async fn queue(&self, applicant: Applicant<'_>, since: Millis) -> Result<Rc<dyn Pass>, Failure> {
        let Applicant { call, key, .. } = applicant;
        let (estimate, size) = self.estimate(applicant).await?;
        let first = self.allowance(applicant).await?;
        // If a function fails now, the limits hold under which the call joined the queue.
        let ask = async || self.reserve(call, self.allowance(applicant).await.unwrap_or(first), estimate, size).await;
        let verdict = self.0.waitlist.queue(call, [key, scope::principal(call).await?], None, since, ask).await;
        self.conclude(applicant, verdict).await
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
        let Terms { store, registration, waitlist, .. } = &*self.terms;
        let prompt = if self.is_settled.replace(true) { Amount::default() } else { self.reservation.prompt };
        let charged =
            store.charge(registration.state.space, Reservation { prompt, ..self.reservation }, used, self.host.now());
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
