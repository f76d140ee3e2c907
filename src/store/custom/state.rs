//! What a key holds, which key an operation concerns, and what the operation does there.
//!
//! A new operation is one arm in [`keys_of`] and one in [`State::apply`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cache::{self, Index};
use crate::store::allowance::Account;
use crate::store::meter::Meter;
use crate::store::shared::{Operation, Output};
use crate::store::{Admission, Key, LEASE_MS, Limit, Millis, Record};

/// Starts every key, so that another layout never meets this one.
const PREFIX: &str = "hookline:v1";
const PAUSE: &str = "pause";

pub fn key(kind: &str, parts: &[Key]) -> String {
    parts.iter().fold(format!("{PREFIX}:{kind}"), |key, part| format!("{key}:{part}"))
}

/// The key of the pause that an operation sets or heeds. A batch goes there first.
pub fn pause_key_of(operation: &Operation) -> Option<String> {
    match operation {
        Operation::Pause { space, provider, .. } => Some(key(PAUSE, &[*space, *provider])),
        Operation::Admit(quota, demand) => Some(key(PAUSE, &[quota.space, demand.provider?])),
        _ => None,
    }
}

pub fn keys_of(operation: &Operation) -> Vec<String> {
    vec![match *operation {
        Operation::Recall(spec, entry) | Operation::Keep(spec, entry, _) => cache::index_key(&spec, entry),
        Operation::Clear(spec) => return cache::index_keys(spec.space),
        Operation::Admit(quota, demand) => key("limit", &[quota.space, demand.key]),
        Operation::Settle(quota, lease, _) => key("limit", &[quota.space, lease.key]),
        Operation::RenewPermit { space, key: share, .. } | Operation::Gauge { space, key: share } => {
            key("limit", &[space, share])
        }
        Operation::Pause { .. } => return Vec::new(),
        Operation::Reserve(allowance, estimate) => key("budget", &[allowance.space, estimate.key]),
        Operation::Adjust { allowance, key: share, .. } => key("budget", &[allowance.space, share]),
        Operation::Charge { space, reservation, .. } | Operation::RenewReservation { space, reservation } => {
            key("budget", &[space, reservation.key])
        }
        Operation::Read(record) | Operation::Swap { key: record, .. } => key("ledger", &[record]),
        Operation::Get { space, key: name } | Operation::Replace { space, key: name, .. } => {
            key("value", &[space, name])
        }
    }]
}

/// An operation, and a number that names it.
pub struct Step<'a> {
    pub operation: &'a Operation,
    pub id: u64,
}

/// When operations are applied, and what they leave to be done once they are written.
pub struct Moment {
    pub now: Millis,
    /// A lease stands for a living process, so it runs on the system's clock and not the host's.
    pub lease_now: Millis,
    /// Keys to delete.
    pub garbage: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Limiter {
    /// When each permit's lease ends.
    permits: BTreeMap<u64, Millis>,
    meter: Meter,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Text {
    revision: u64,
    expires_at: Millis,
    value: String,
}

impl Text {
    fn record(&self, now: Millis) -> Option<Record> {
        (self.expires_at > now).then(|| Record { revision: self.revision, value: self.value.clone() })
    }
}

/// The order of the variants, and of the fields in each, is part of the stored format.
#[derive(Default, Serialize, Deserialize)]
pub enum State {
    #[default]
    Absent,
    PausedUntil(Millis),
    Limiter(Limiter),
    Account(Account),
    Index(Index),
    Text(Text),
}

/// The state as that variant, which is a new one if the key was absent.
macro_rules! as_a {
    ($variant:ident, $state:expr) => {{
        if !matches!($state, State::$variant(_)) {
            *$state = State::$variant(Default::default());
        }
        let State::$variant(inner) = $state else { unreachable!("it was just made so") };
        inner
    }};
}

impl State {
    pub fn apply(&mut self, at_key: &str, &Step { operation, id }: &Step, moment: &mut Moment) -> Output {
        let Moment { now, lease_now, .. } = *moment;
        match *operation {
            Operation::Recall(spec, key) => return Output::Recalled(as_a!(Index, self).recall(&spec, key, now)),
            Operation::Keep(spec, key, ref value) => as_a!(Index, self).keep(&spec, key, id, value.len(), moment),
            Operation::Clear(spec) => as_a!(Index, self).clear(&spec, moment),
            Operation::Admit(..) if at_key.starts_with(&key(PAUSE, &[])) => {
                if let Some(wait_ms @ 1..) = as_a!(PausedUntil, self).checked_sub(now) {
                    return Output::Admission(Admission::Refused { limit: Limit::Pause, wait_ms });
                }
            }
            Operation::Admit(quota, demand) => {
                let Limiter { permits, meter } = as_a!(Limiter, self);
                permits.retain(|_, ends_at| *ends_at > lease_now);
                let admission = meter.admit(&quota, demand, permits.len() as u64, now);
                if quota.max_concurrent.is_some() && matches!(admission, Admission::Admitted(_)) {
                    permits.insert(demand.permit, lease_now + LEASE_MS);
                }
                return Output::Admission(admission);
            }
            Operation::Settle(quota, lease, settlement) => {
                let Limiter { permits, meter } = as_a!(Limiter, self);
                permits.remove(&lease.permit);
                meter.settle(&quota, lease, settlement, now);
            }
            Operation::RenewPermit { permit, .. } => {
                as_a!(Limiter, self).permits.insert(permit, lease_now + LEASE_MS);
            }
            Operation::Gauge { .. } => return Output::Gauge(as_a!(Limiter, self).meter.gauge(now)),
            Operation::Pause { for_ms, .. } => {
                let until = as_a!(PausedUntil, self);
                *until = (now + for_ms).max(*until);
            }
            Operation::Reserve(allowance, estimate) => {
                return Output::Spending(as_a!(Account, self).reserve(&allowance, estimate, now, lease_now));
            }
            Operation::Charge { reservation, used, .. } => as_a!(Account, self).charge(reservation, used),
            Operation::RenewReservation { reservation, .. } => as_a!(Account, self).renew(reservation.id, lease_now),
            Operation::Adjust { allowance, change, .. } => {
                return Output::Balance(as_a!(Account, self).adjust(&allowance, change, now, lease_now));
            }
            Operation::Read(_) => return Output::Record(as_a!(Text, self).record(now)),
            Operation::Swap { revision, ref value, ttl_ms, .. } => {
                let text = as_a!(Text, self);
                let unchanged = text.record(now).map_or(0, |record| record.revision) == revision;
                if unchanged {
                    *text = Text { revision: revision + 1, expires_at: now + ttl_ms, value: value.clone() };
                }
                return Output::Swapped(unchanged);
            }
            Operation::Get { .. } => return Output::Value(as_a!(Text, self).record(now).map(|record| record.value)),
            Operation::Replace { ref replacement, .. } => {
                let text = as_a!(Text, self);
                let unchanged = text.record(now).map(|record| record.value) == replacement.expected;
                if unchanged {
                    let (value, expires_at) = replacement.written_at(now);
                    *text = Text { revision: 1, expires_at, value: value.into() };
                }
                return Output::Swapped(unchanged);
            }
        }
        Output::Done
    }

    /// From this time on, the key is as good as absent.
    pub fn expires_at(&self, now: Millis) -> Millis {
        match self {
            Self::Absent => 0,
            Self::PausedUntil(until) => *until,
            Self::Limiter(Limiter { permits, meter }) if permits.is_empty() => meter.expires_at(),
            Self::Limiter(Limiter { meter, .. }) => meter.expires_at().max(now + LEASE_MS),
            Self::Account(account) => account.expires_at,
            Self::Index(index) => index.expires_at(),
            Self::Text(text) => text.expires_at,
        }
    }
}
