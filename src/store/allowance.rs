//! The arithmetic of a budget.

use serde::{Deserialize, Serialize};

use super::{Key, Millis};

/// Tokens, and cost in billionths of the user's currency. Integers, so that corrections leave no residue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub tokens: i64,
    pub cost: i64,
}

impl Amount {
    pub fn plus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), cost: self.cost.saturating_add(other.cost) }
    }

    pub fn minus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_sub(other.tokens), cost: self.cost.saturating_sub(other.cost) }
    }
}

/// One budget's limits, which apply to each of its keys.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub space: Key,
    /// `i64::MAX` where there is no limit.
    pub max: Amount,
    /// A key's period starts with its first charge. Without one, the budget never renews.
    pub period_ms: Option<Millis>,
}

impl Allowance {
    pub fn covers(&self, amount: Amount) -> bool {
        amount.tokens <= self.max.tokens && amount.cost <= self.max.cost
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spending {
    /// `period` is when the charged period began.
    Charged {
        period: Millis,
    },
    Refused {
        spent: Amount,
        renews_in_ms: Option<Millis>,
    },
}

/// What one key spent in its current period.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Account {
    period: Millis,
    /// `Millis::MAX` if the budget never renews.
    pub expires_at: Millis,
    spent: Amount,
}

impl Account {
    pub fn open(allowance: &Allowance, now: Millis) -> Self {
        let expires_at = allowance.period_ms.map_or(Millis::MAX, |period_ms| now + period_ms);
        Self { period: now, expires_at, spent: Amount::default() }
    }

    pub fn spend(&mut self, allowance: &Allowance, amount: Amount, now: Millis) -> Spending {
        if self.expires_at <= now {
            *self = Self::open(allowance, now);
        }
        let total = self.spent.plus(amount);
        if !allowance.covers(total) {
            let renews_in_ms = (self.expires_at != Millis::MAX).then(|| self.expires_at - now);
            return Spending::Refused { spent: self.spent, renews_in_ms };
        }
        self.spent = total;
        Spending::Charged { period: self.period }
    }

    pub fn correct(&mut self, period: Millis, change: Amount) {
        if period == self.period {
            let total = self.spent.plus(change);
            self.spent = Amount { tokens: total.tokens.max(0), cost: total.cost.max(0) };
        }
    }
}
