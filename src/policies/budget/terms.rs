//! A budget's limits, period and prices, as they apply to a call or a key.

use std::rc::Rc;

use serde::Deserialize;

use super::thresholds::Thresholds;
use crate::engine::{Call, Failure, Host, Position, Usage};
use crate::policies::admission::Waitlist;
use crate::policies::calendar::Calendar;
use crate::policies::forecast::Forecast;
use crate::policies::limit_value::{LimitOption, LimitValue, Standing, Status};
use crate::policies::scope::Per;
use crate::prices::{Model, Money, Prices};
use crate::store::{Allowance, Amount, Balance, Millis, Registration, Store};

/// Tokens, and cost in the user's currency.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Figures {
    tokens: Option<f64>,
    cost: Option<f64>,
}

impl Figures {
    pub fn or(self, absent: i64) -> Amount {
        let (tokens, cost) = (self.tokens.map(|tokens| tokens as i64), self.cost.map(|cost| Money::from_units(cost).0));
        Amount { tokens: tokens.unwrap_or(absent), cost: cost.unwrap_or(absent) }
    }
}

/// What a budget shares with its reservations.
pub struct Terms {
    pub name: String,
    pub registration: Registration,
    pub store: Rc<dyn Store>,
    pub max_tokens: Option<LimitValue>,
    pub max_cost: Option<LimitValue>,
    pub period_ms: Option<Millis>,
    pub calendar: Option<Calendar>,
    pub thresholds: Thresholds,
    pub per: Per,
    pub prices: Prices,
    pub counts_cost: bool,
    pub waitlist: Waitlist,
    pub forecast: Forecast,
}

impl Terms {
    pub async fn limits(&self, call: &Call, at: Position) -> Result<Figures, Failure> {
        let mut limits = Figures::default();
        if let Some(max) = &self.max_tokens {
            limits.tokens = Some(max.read(call, at, LimitOption::Tokens).await?);
        }
        if let Some(max) = &self.max_cost {
            limits.cost = Some(max.read(call, at, LimitOption::Cost).await?);
        }
        Ok(limits)
    }

    /// The limits under which the call was last judged.
    pub fn applied_limits(&self, call: &Call, at: Position) -> Figures {
        let applied = |max: &Option<LimitValue>, option| max.as_ref()?.applied(call, at, option);
        Figures {
            tokens: applied(&self.max_tokens, LimitOption::Tokens),
            cost: applied(&self.max_cost, LimitOption::Cost),
        }
    }

    /// By the calendar as it was last looked up, which reaches two periods ahead.
    pub fn allowance(&self, limits: Figures) -> Allowance {
        let calendar = self.calendar.as_ref().map(Calendar::last_starts);
        Allowance {
            space: self.registration.state.space,
            max: limits.or(i64::MAX),
            period_ms: self.period_ms,
            calendar,
        }
    }

    pub async fn current_allowance(&self, host: &dyn Host, at: Position, limits: Figures) -> Allowance {
        if let Some(calendar) = &self.calendar {
            Box::pin(calendar.starts(host, at)).await;
        }
        self.allowance(limits)
    }

    pub fn status(&self, limits: Figures, balance: Balance, now: Millis) -> Status {
        let period_end = || self.calendar.as_ref().map(|calendar| calendar.last_starts()[1]);
        // A calendar's period ends on the dot, however long the store took to answer.
        let reset_at = period_end().or(balance.renews_in_ms.map(|left_ms| now + left_ms));
        let (spent, left) = (balance.spent, limits.or(0).minus(balance.spent));
        let standing = |limit, used, left: f64| Standing { limit, used, remaining: left.max(0.0), reset_at };
        Status {
            cost: limits.cost.map(|limit| standing(limit, Money(spent.cost).to_units(), Money(left.cost).to_units())),
            tokens: limits.tokens.map(|limit| standing(limit, spent.tokens as f64, left.tokens as f64)),
            requests: None,
        }
    }

    /// `None` if the provider has no price. A fallback without one is charged the dearest that the user gave.
    pub fn amount(&self, usage: Usage, model: Model, is_own: bool, now: Millis) -> Option<Amount> {
        let cost = || {
            let tokens = usage.as_tokens();
            let dearest = || self.prices.dearest_cost(&model, tokens, now).filter(|_| !is_own);
            self.prices.cost(&model, tokens, now).or_else(dearest)
        };
        let Money(cost) = if self.counts_cost { cost()? } else { Money::default() };
        Some(Amount { tokens: usage.total().try_into().unwrap_or(i64::MAX), cost })
    }
}
