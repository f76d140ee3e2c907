//! The arithmetic of a budget.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Key, LEASE_MS, Millis};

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

    fn at_least_zero(self) -> Self {
        Self { tokens: self.tokens.max(0), cost: self.cost.max(0) }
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
    /// Starts of the calendar's periods round the host's time: this one and the next two. A key's period then ends at
    /// the first that follows its first charge, so a store whose clock differs from the host's still ends it on time.
    pub calendar: Option<[Millis; 3]>,
}

impl Allowance {
    pub fn covers(&self, amount: Amount) -> bool {
        amount.tokens <= self.max.tokens && amount.cost <= self.max.cost
    }

    fn end_of(&self, period: Millis) -> Millis {
        match self.calendar {
            Some(starts @ [_, next, last]) => {
                starts.into_iter().find(|start| *start > period).unwrap_or(period + last - next)
            }
            None => self.period_ms.map_or(Millis::MAX, |period_ms| period + period_ms),
        }
    }
}

/// What one request asks of a key's budget.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub key: Key,
    /// Names the reservation.
    pub id: u64,
    /// What the request costs as soon as it is sent.
    pub prompt: Amount,
    /// What must be left for it to be sent.
    pub needed: Amount,
    /// What is set aside while it is in flight. It is more than `needed` for a reply that has no bound.
    pub reserved: Amount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub key: Key,
    pub id: u64,
    /// When the period began in which it was made.
    pub period: Millis,
    /// What it has been charged if its lease has run out.
    pub prompt: Amount,
}

impl Estimate {
    pub fn reservation(&self, period: Millis) -> Reservation {
        Reservation { key: self.key, id: self.id, period, prompt: self.prompt }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spending {
    Reserved(Reservation),
    /// Only others' reservations are in the way.
    Contended,
    /// `spent` leaves reservations out.
    Refused {
        spent: Amount,
        renews_in_ms: Option<Millis>,
    },
}

/// Where a key stands in its budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Balance {
    /// Without reservations. It is negative while a credit exceeds what was used.
    pub spent: Amount,
    /// When its period began, if one has.
    pub period: Option<Millis>,
    pub renews_in_ms: Option<Millis>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Held {
    reserved: Amount,
    prompt: Amount,
    lease_ends_at: Millis,
}

/// What one key spent in its current period.
///
/// A reservation is a lease. One that its process stops renewing is charged its prompt, and the rest is freed.
/// `lease_now` is the time by the clock of leases.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    period: Millis,
    /// `Millis::MAX` if the budget never renews.
    pub expires_at: Millis,
    /// What was spent, and what is reserved.
    total: Amount,
    reservations: BTreeMap<u64, Held>,
}

impl Account {
    pub fn reserve(&mut self, allowance: &Allowance, estimate: Estimate, now: Millis, lease_now: Millis) -> Spending {
        self.open(allowance, now);
        let fits = |taken: Amount| allowance.covers(taken.plus(estimate.needed));
        if !fits(self.total) {
            self.end_lapsed_leases(lease_now);
        }
        if fits(self.total) {
            let Estimate { id, prompt, reserved, .. } = estimate;
            self.add(reserved);
            self.reservations.insert(id, Held { reserved, prompt, lease_ends_at: lease_now + LEASE_MS });
            return Spending::Reserved(estimate.reservation(self.period));
        }
        let spent = self.spent();
        if fits(spent) {
            return Spending::Contended;
        }
        Spending::Refused { spent, renews_in_ms: self.renews_in_ms(now) }
    }

    pub fn adjust(&mut self, allowance: &Allowance, change: Amount, now: Millis, lease_now: Millis) -> Balance {
        if change == Amount::default() && self.is_over(allowance, now) {
            return Balance::default();
        }
        self.open(allowance, now);
        self.end_lapsed_leases(lease_now);
        self.add(change);
        Balance { spent: self.spent(), period: Some(self.period), renews_in_ms: self.renews_in_ms(now) }
    }

    /// A charge that comes twice, or after its lease has ended, never gives anything back.
    pub fn charge(&mut self, reservation: Reservation, used: Amount) {
        if reservation.period == self.period {
            let held = self.reservations.remove(&reservation.id);
            self.add(held.map_or(used.minus(reservation.prompt).at_least_zero(), |held| used.minus(held.reserved)));
        }
    }

    pub fn renew(&mut self, id: u64, lease_now: Millis) {
        self.reservations.entry(id).and_modify(|held| held.lease_ends_at = lease_now + LEASE_MS);
    }

    fn is_over(&self, allowance: &Allowance, now: Millis) -> bool {
        self.expires_at.min(allowance.end_of(self.period)) <= now
    }

    /// Starts a period if none is running. The options in force apply, whichever it began under.
    fn open(&mut self, allowance: &Allowance, now: Millis) {
        if self.is_over(allowance, now) {
            *self = Self { period: now, ..Self::default() };
        }
        self.expires_at = allowance.end_of(self.period);
    }

    fn spent(&self) -> Amount {
        self.reservations.values().fold(self.total, |rest, held| rest.minus(held.reserved))
    }

    fn renews_in_ms(&self, now: Millis) -> Option<Millis> {
        (self.expires_at != Millis::MAX).then(|| self.expires_at - now)
    }

    fn end_lapsed_leases(&mut self, lease_now: Millis) {
        let mut change = Amount::default();
        self.reservations.retain(|_, held| {
            if held.lease_ends_at <= lease_now {
                change = change.plus(held.prompt).minus(held.reserved);
            }
            held.lease_ends_at > lease_now
        });
        self.add(change);
    }

    fn add(&mut self, change: Amount) {
        self.total = self.total.plus(change);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALLOWANCE: Allowance = Allowance { space: Key([0; 16]), max: tokens(1000), period_ms: None, calendar: None };

    const fn tokens(tokens: i64) -> Amount {
        Amount { tokens, cost: 0 }
    }

    fn estimate(id: u64, needed: i64) -> Estimate {
        Estimate { key: Key::default(), id, prompt: tokens(100), needed: tokens(needed), reserved: tokens(needed) }
    }

    #[test]
    fn a_lapsed_reservation_is_charged_its_prompt_and_a_late_charge_adds_the_rest() {
        let mut account = Account::default();
        account.reserve(&ALLOWANCE, estimate(1, 900), 5, 0);
        account.renew(1, 50);
        assert_eq!(account.reserve(&ALLOWANCE, estimate(2, 950), 5, LEASE_MS), Spending::Contended);
        let refused = |spent| Spending::Refused { spent: tokens(spent), renews_in_ms: None };
        assert_eq!(account.reserve(&ALLOWANCE, estimate(2, 950), 5, LEASE_MS + 50), refused(100));
        account.charge(estimate(1, 900).reservation(5), tokens(340));
        assert_eq!(account.reserve(&ALLOWANCE, estimate(2, 950), 5, LEASE_MS + 50), refused(340));
    }
}
