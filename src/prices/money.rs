//! Money as integers, so that sums and corrections leave no residue.

use serde::Deserialize;

const BILLION: f64 = 1e9;
const MILLION: u128 = 1_000_000;

/// Billionths of the currency. The catalogue's currency is the US dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(pub i64);

impl Money {
    /// The nearest amount to so many units of the currency.
    pub fn from_units(units: f64) -> Self {
        Self((units * BILLION).round() as i64)
    }

    pub fn to_units(self) -> f64 {
        self.0 as f64 / BILLION
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The cost of several counts of tokens, each at its rate. Only the total is rounded.
    pub(super) fn sum(parts: impl IntoIterator<Item = (u64, Rate)>) -> Self {
        let costs = parts.into_iter().map(|(count, rate)| rate.0.saturating_mul(count.into()));
        Self((costs.fold(MILLION / 2, u128::saturating_add) / MILLION).try_into().unwrap_or(i64::MAX))
    }
}

/// Billionths of the currency for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(from = "f64")]
pub(super) struct Rate(u128);

impl From<f64> for Rate {
    fn from(units_per_million: f64) -> Self {
        Self((units_per_million * BILLION).round() as u128)
    }
}

impl Rate {
    pub fn times(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as u128)
    }
}
