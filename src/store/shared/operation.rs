//! The operations of [`Store`](crate::store::Store) as data, so that they can be queued and sent together.

use std::time::Instant;

use crate::store::io::Completion;
use crate::store::{
    Admission, Allowance, Amount, Balance, CacheSpec, Demand, Estimate, Gauge, Key, Lease, Millis, Quota, Record,
    Replacement, Reservation, Settlement, Spending, StoreError,
};

#[derive(Clone, Debug)]
pub enum Operation {
    Recall(CacheSpec, Key),
    Keep(CacheSpec, Key, String),
    Clear(CacheSpec),
    Admit(Quota, Demand),
    Settle(Quota, Lease, Settlement),
    /// Extends a permit's lease, or puts the permit back if the store has lost it.
    RenewPermit {
        space: Key,
        key: Key,
        permit: u64,
    },
    Gauge {
        space: Key,
        key: Key,
    },
    Pause {
        space: Key,
        provider: Key,
        for_ms: Millis,
    },
    Reserve(Allowance, Estimate),
    Charge {
        space: Key,
        reservation: Reservation,
        used: Amount,
    },
    /// Extends a reservation's lease, unless it has ended.
    RenewReservation {
        space: Key,
        reservation: Reservation,
    },
    Adjust {
        allowance: Allowance,
        key: Key,
        change: Amount,
    },
    Read(Key),
    Swap {
        key: Key,
        revision: u64,
        value: String,
        ttl_ms: Millis,
    },
    Get {
        space: Key,
        key: Key,
    },
    Replace {
        space: Key,
        key: Key,
        replacement: Replacement,
    },
}

impl Operation {
    pub fn text_len(&self) -> usize {
        match self {
            Self::Keep(_, _, value) | Self::Swap { value, .. } => value.len(),
            Self::Replace { replacement, .. } => replacement.next.as_ref().map_or(0, String::len),
            _ => 0,
        }
    }

    /// The id of the lease that this ends, and what to send later if it fails. That may turn out to be a second
    /// time, so it gives no tokens back.
    pub fn settlement(&self) -> Option<(u64, Self)> {
        match *self {
            Self::Settle(quota, lease, settlement) => {
                let used = if let Settlement::Used { tokens } = settlement { tokens } else { 0 };
                Some((lease.permit, Self::Settle(quota, lease, Settlement::Used { tokens: used.max(lease.tokens) })))
            }
            Self::Charge { reservation, .. } => Some((reservation.id, self.clone())),
            _ => None,
        }
    }

    /// The space in which this takes a lease that has to be renewed, if it is granted.
    pub fn leased_space(&self) -> Option<Key> {
        match self {
            Self::Admit(quota, _) => quota.max_concurrent.map(|_| quota.space),
            Self::Reserve(allowance, _) => Some(allowance.space),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    Done,
    Recalled(Option<String>),
    Admission(Admission),
    Spending(Spending),
    Gauge(Gauge),
    Balance(Balance),
    Record(Option<Record>),
    Swapped(bool),
    Value(Option<String>),
}

impl Output {
    /// The id of the lease that this grants in `space`, and the operation that renews it.
    pub fn renewal(&self, space: Key) -> Option<(u64, Operation)> {
        match *self {
            Self::Admission(Admission::Admitted(Lease { key, permit, .. })) => {
                Some((permit, Operation::RenewPermit { space, key, permit }))
            }
            Self::Spending(Spending::Reserved(reservation)) => {
                Some((reservation.id, Operation::RenewReservation { space, reservation }))
            }
            _ => None,
        }
    }
}

/// A reading of the host's clock, and when it was taken.
#[derive(Clone, Copy)]
pub struct Reading {
    pub now: Millis,
    pub taken_at: Instant,
}

impl Reading {
    /// What the host's clock shows by now.
    pub fn current(self) -> Millis {
        self.now + self.taken_at.elapsed().as_millis() as Millis
    }
}

/// Operations to apply in order. Without any, a batch only finds out whether the backend answers.
pub struct Batch {
    pub operations: Vec<Operation>,
    /// `None` if no operation came from the host.
    pub reading: Option<Reading>,
    /// When the callers will be told that the batch failed. It must not be applied after that.
    pub deadline: Instant,
}

/// Whoever waits for an operation's answer.
pub enum Caller {
    Nobody,
    Done(Completion<()>),
    Recalled(Completion<Option<String>>),
    Admission(Completion<Admission>),
    Spending(Completion<Spending>),
    Gauge(Completion<Gauge>),
    Balance(Completion<Balance>),
    Record(Completion<Option<Record>>),
    Swapped(Completion<bool>),
    Value(Completion<Option<String>>),
}

impl Caller {
    pub fn complete(self, output: Output) {
        match (self, output) {
            (Self::Nobody, _) => {}
            (Self::Done(caller), Output::Done) => caller.complete(Ok(())),
            (Self::Recalled(caller), Output::Recalled(value)) => caller.complete(Ok(value)),
            (Self::Admission(caller), Output::Admission(admission)) => caller.complete(Ok(admission)),
            (Self::Spending(caller), Output::Spending(spending)) => caller.complete(Ok(spending)),
            (Self::Gauge(caller), Output::Gauge(gauge)) => caller.complete(Ok(gauge)),
            (Self::Balance(caller), Output::Balance(balance)) => caller.complete(Ok(balance)),
            (Self::Record(caller), Output::Record(record)) => caller.complete(Ok(record)),
            (Self::Swapped(caller), Output::Swapped(swapped)) => caller.complete(Ok(swapped)),
            (Self::Value(caller), Output::Value(value)) => caller.complete(Ok(value)),
            _ => unreachable!("a backend answers each operation in kind"),
        }
    }

    pub fn fail(self, error: StoreError) {
        match self {
            Self::Nobody => {}
            Self::Done(caller) => caller.complete(Err(error)),
            Self::Recalled(caller) => caller.complete(Err(error)),
            Self::Admission(caller) => caller.complete(Err(error)),
            Self::Spending(caller) => caller.complete(Err(error)),
            Self::Gauge(caller) => caller.complete(Err(error)),
            Self::Balance(caller) => caller.complete(Err(error)),
            Self::Record(caller) => caller.complete(Err(error)),
            Self::Swapped(caller) => caller.complete(Err(error)),
            Self::Value(caller) => caller.complete(Err(error)),
        }
    }
}
