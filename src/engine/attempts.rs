//! The requests that a call has sent, and what each may cost. Limits settle from these.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Call, Charge, Origin, Outcome, ProviderId};
use crate::store::Millis;

/// One request to a provider.
#[derive(Debug)]
pub struct Attempt {
    pub provider: ProviderId,
    pub started_at: Millis,
    pub ended_at: Cell<Option<Millis>>,
    /// There is none for an attempt that is under way, or was cut off by a timeout or an abort.
    pub outcome: Cell<Option<Outcome>>,
    pub charge: Cell<Charge>,
}

/// The attempts of one task, and of the tasks that its layers start.
#[derive(Default)]
pub struct Attempts {
    list: RefCell<Vec<Rc<Attempt>>>,
    outer: Option<Rc<Attempts>>,
}

impl Attempts {
    pub(super) fn inside(outer: Rc<Self>) -> Self {
        Self { list: RefCell::default(), outer: Some(outer) }
    }

    pub fn count(&self) -> usize {
        self.list.borrow().len()
    }

    /// Those that were made after there were `count`. When a policy's `next` has ended or been dropped, so have they.
    pub fn since(&self, count: usize) -> Vec<Rc<Attempt>> {
        self.list.borrow()[count..].to_vec()
    }

    /// The attempts of the whole call.
    pub fn of_call(&self) -> &Self {
        self.outer.as_deref().map_or(self, Self::of_call)
    }

    fn push(&self, attempt: &Rc<Attempt>) {
        self.list.borrow_mut().push(attempt.clone());
        if let Some(outer) = &self.outer {
            outer.push(attempt);
        }
    }
}

/// An attempt under way. Dropping it cuts it off.
pub(super) struct Sending<'a> {
    call: &'a Call,
    attempt: Rc<Attempt>,
}

impl<'a> Sending<'a> {
    pub fn start(call: &'a Call, provider: ProviderId) -> Self {
        let charge = Cell::new(Charge::Unreported { generated_tokens: None });
        let (ended_at, outcome) = Default::default();
        let attempt = Rc::new(Attempt { provider, started_at: call.host.clock(), ended_at, outcome, charge });
        call.attempts.push(&attempt);
        Self { call, attempt }
    }

    pub fn end(self, outcome: Outcome) {
        self.attempt.outcome.set(Some(outcome));
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        let Self { call, attempt } = self;
        let generated_tokens = call.host.progress().generated_tokens;
        attempt.ended_at.set(Some(call.host.clock()));
        attempt.charge.set(match attempt.outcome.get() {
            Some(Ok(reply)) => reply.charge(),
            Some(Err(failure)) if failure.origin == Origin::Provider && generated_tokens.unwrap_or(0) == 0 => {
                Charge::Nothing
            }
            _ => Charge::Unreported { generated_tokens },
        });
    }
}
