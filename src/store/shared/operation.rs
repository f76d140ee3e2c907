//! The operations of [`Store`](crate::store::Store) as data, so that they can be queued and sent together.

use std::time::Instant;

use crate::store::io::Completion;
use crate::store::{
    Admission, Allowance, Amount, Demand, Key, Lease, Millis, Quota, Record, Settlement, Shelf, Spending, StoreError,
};

#[derive(Clone, Debug)]
pub enum Operation {
    Recall(Shelf, Key),
    Keep(Shelf, Key, String),
    Clear(Shelf),
    /// `permit` is the name that the permit gets, if the quota has `max_concurrent`.
    Admit {
        quota: Quota,
        demand: Demand,
        permit: u64,
    },
    Settle(Quota, Lease, Settlement),
    /// Extends a permit's lease, or puts the permit back if the store has lost it.
    Renew {
        space: Key,
        key: Key,
        permit: u64,
    },
    Pause {
        space: Key,
        lane: u32,
        for_ms: Millis,
    },
    Spend(Allowance, Key, Amount),
    Correct {
        space: Key,
        key: Key,
        period: Millis,
        change: Amount,
    },
    Read(Key),
    Swap {
        key: Key,
        revision: u64,
        value: String,
        ttl_ms: Millis,
    },
}

impl Operation {
    pub fn text_len(&self) -> usize {
        match self {
            Self::Keep(_, _, value) | Self::Swap { value, .. } => value.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Recalled(Option<String>),
    Admission(Admission),
    Spending(Spending),
    Record(Option<Record>),
    Swapped(bool),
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
    Record(Completion<Option<Record>>),
    Swapped(Completion<bool>),
}

impl Caller {
    pub fn answer(self, answer: Answer) {
        match (self, answer) {
            (Self::Nobody, _) => {}
            (Self::Done(caller), Answer::Done) => caller.complete(Ok(())),
            (Self::Recalled(caller), Answer::Recalled(value)) => caller.complete(Ok(value)),
            (Self::Admission(caller), Answer::Admission(admission)) => caller.complete(Ok(admission)),
            (Self::Spending(caller), Answer::Spending(spending)) => caller.complete(Ok(spending)),
            (Self::Record(caller), Answer::Record(record)) => caller.complete(Ok(record)),
            (Self::Swapped(caller), Answer::Swapped(swapped)) => caller.complete(Ok(swapped)),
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
            Self::Record(caller) => caller.complete(Err(error)),
            Self::Swapped(caller) => caller.complete(Err(error)),
        }
    }
}
