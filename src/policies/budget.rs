//! Caps tokens or cost. A call is charged its estimate before it starts, and its real usage when it ends.

use std::collections::HashMap;
use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::scope::{self, Per};
use super::tokens;
use crate::engine::{
    Builtin, BuiltinKind, Call, ModelPolicy, ModelStage, Needs, Next, Origin, Outcome, Position, Provider, Refusal,
    Usage, parse,
};
use crate::store::{Allowance, Amount, Key, Millis, Pending, Spending, Store};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "budget",
    make: |options, store| {
        let needs = Needs::USAGE | Needs::INHERITANCE;
        Ok(Builtin::model(Rc::new(Budget::new(parse(options)?, store))).needing(needs))
    },
    effects: &[scope::EFFECTS],
};

/// Costs are counted in billionths of the currency.
const COST_UNIT: f64 = 1e9;
/// The key of the price for every provider that has none of its own.
const ANY_PROVIDER: &str = "*";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetOptions {
    pub name: Option<String>,
    pub max_tokens: Option<i64>,
    pub max_cost: Option<f64>,
    pub prices: HashMap<String, Price>,
    pub period_ms: Option<Millis>,
    pub per: Per,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    pub input_per_million: f64,
    pub output_per_million: f64,
}

impl Price {
    fn of(self, usage: Usage) -> Amount {
        let cost = usage.prompt_tokens as f64 * self.input_per_million
            + usage.completion_tokens as f64 * self.output_per_million;
        Amount { tokens: usage.total() as i64, cost: (cost * (COST_UNIT / 1e6)).round() as i64 }
    }

    fn dearer(self, other: Self) -> Self {
        Self {
            input_per_million: self.input_per_million.max(other.input_per_million),
            output_per_million: self.output_per_million.max(other.output_per_million),
        }
    }
}

pub struct Budget {
    name: String,
    store: Rc<dyn Store>,
    allowance: Allowance,
    per: Per,
    /// `None` if only tokens count.
    prices: Option<HashMap<String, Price>>,
}

/// An estimate that has been charged. Dropping it settles it.
struct Reservation<'a> {
    budget: &'a Budget,
    call: &'a Call,
    key: Key,
    period: Millis,
    amount: Option<Amount>,
    attempts_before: usize,
}

impl Reservation<'_> {
    /// Replaces the estimate with what each attempt may be billed.
    fn settle(&mut self) -> Option<Pending<()>> {
        let reserved = self.amount.take()?;
        let Self { budget, call, .. } = *self;
        let billed_from = |count: usize| {
            let provider = call.known_provider(call.attempts.since(count)[0].provider);
            // A fallback without a price is charged the dearest.
            let dearest =
                || budget.prices.iter().flat_map(HashMap::values).copied().fold(Price::default(), Price::dearer);
            let price = provider.and_then(|provider| budget.price(&provider)).unwrap_or_else(dearest);
            price.of(call.billed_since(count)).minus(price.of(call.billed_since(count + 1)))
        };
        let actual =
            (self.attempts_before..call.attempts.count()).map(billed_from).fold(Amount::default(), Amount::plus);
        Some(budget.store.correct(budget.allowance, self.key, self.period, actual.minus(reserved), call.host.now()))
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}

impl Budget {
    pub fn new(options: BudgetOptions, store: Rc<dyn Store>) -> Self {
        let name = options.name.unwrap_or_else(|| "budget".into());
        let max = Amount {
            tokens: options.max_tokens.unwrap_or(i64::MAX),
            cost: options.max_cost.map_or(i64::MAX, |cost| (cost * COST_UNIT).round() as i64),
        };
        let allowance = Allowance { space: Key::of(&[b"budget", name.as_bytes()]), max, period_ms: options.period_ms };
        Self { name, store, allowance, per: options.per, prices: options.max_cost.map(|_| options.prices) }
    }

    fn price(&self, provider: &Provider) -> Option<Price> {
        let Some(prices) = &self.prices else { return Some(Price::default()) };
        provider.names().find_map(|name| prices.get(name)).or(prices.get(ANY_PROVIDER)).copied()
    }

    async fn reserve<'a>(&'a self, call: &'a Call, key: Key, amount: Amount) -> Result<Reservation<'a>, Refusal> {
        let spending = call.shielded(self.store.spend(self.allowance, key, amount, call.host.now())).await;
        match spending.map_err(|error| Refusal::store_unavailable(&self.name, &error))? {
            Spending::Charged { period } => Ok(Reservation {
                budget: self,
                call,
                key,
                period,
                amount: Some(amount),
                attempts_before: call.attempts.count(),
            }),
            Spending::Refused { spent, renews_in_ms } => Err(self.exceeded(spent, amount, renews_in_ms)),
        }
    }

    fn exceeded(&self, spent: Amount, wanted: Amount, renews_in_ms: Option<Millis>) -> Refusal {
        let max = self.allowance.max;
        let (unit, [spent, max, needed]) = match spent.plus(wanted).tokens > max.tokens {
            true => ("tokens", [spent, max, wanted].map(|amount| amount.tokens as f64)),
            false => ("in cost", [spent, max, wanted].map(|amount| amount.cost as f64 / COST_UNIT)),
        };
        let fits = self.allowance.covers(wanted);
        let never = if fits { "" } else { ", which can never fit" };
        let name = &self.name;
        let message = format!(
            "Budget exceeded: \"{name}\" has spent {spent} of {max} {unit}, and this call needs {needed}{never}"
        );
        Refusal::new("BUDGET_EXCEEDED", message).with("retryAfterMs", renews_in_ms.filter(|_| fits))
    }

    fn unpriced(&self, provider: &Provider) -> Refusal {
        let (name, names) = (&self.name, provider.names().collect::<Vec<_>>());
        Refusal::invalid_option(format!("\"{name}\" has no price for this provider: add one of {names:?} to `prices`"))
    }
}

#[async_trait(?Send)]
impl ModelPolicy for Budget {
    fn stage(&self) -> ModelStage {
        ModelStage::Budget
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        let key = self.per.key(call, at, &self.name).await?;
        let estimate = tokens::reservation(call.request_size().await?);
        let provider = call.provider(next.provider).await?;
        let reserved = match self.price(&provider) {
            Some(price) => self.reserve(call, key, price.of(estimate)).await,
            None => Err(self.unpriced(&provider)),
        };
        let mut reservation = match reserved {
            Ok(reservation) => reservation,
            Err(refusal) => return Err(call.raise(Origin::Refused, refusal).await),
        };
        let outcome = next.run(call).await;
        let _hold = call.holds.hold();
        if let Some(correction) = reservation.settle() {
            // The reply is paid for, so a store that fails now must not lose it. The estimate stands.
            let _ = correction.await;
        }
        outcome
    }
}
