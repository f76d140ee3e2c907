//! What a call holds at one gate, and how a call inside it takes that over.

use std::cell::{Cell, RefCell};
use std::iter::successors;
use std::rc::{Rc, Weak};

use super::{Pass, Share};
use crate::engine::{Attempt, Call, CallState};
use crate::store::Pending;

/// A call's place at one gate. Dropping it unsettled gives it back.
///
/// A provider may itself be wrapped in the same limiter or budget. The first attempt of that inner call then takes over
/// the pass, so that one request is counted once and never waits for itself.
pub struct Place {
    pub(super) share: Share,
    /// `None` once it is settled.
    pass: RefCell<Option<Rc<dyn Pass>>>,
    is_taken_over: Cell<bool>,
    /// The place that the enclosing call has in the same share.
    outer: Option<Rc<Place>>,
    /// The tokens of the calls inside: of the last, and of all.
    inner_tokens: Cell<[u64; 2]>,
}

impl Place {
    pub(super) fn new(share: Share, pass: Rc<dyn Pass>, outer: Option<Rc<Self>>) -> Rc<Self> {
        let (is_taken_over, inner_tokens) = Default::default();
        Rc::new(Self { share, pass: RefCell::new(Some(pass)), is_taken_over, outer, inner_tokens })
    }

    pub(super) fn of_enclosing_call(call: &Call, share: Share) -> Option<Rc<Self>> {
        let in_call = |state: &CallState| {
            let places = state.places.borrow();
            let in_share = places.iter().filter_map(Weak::upgrade).filter(|place| place.share == share);
            in_share.min_by_key(|place| place.is_taken_over.get())
        };
        successors(call.state.enclosing.as_deref(), |state| state.enclosing.as_deref()).find_map(in_call)
    }

    pub(super) fn take_over(&self) -> Option<Rc<dyn Pass>> {
        self.pass.borrow().clone().filter(|_| !self.is_taken_over.replace(true))
    }

    pub(super) fn settle(&self, call: &Call, attempts: &[Rc<Attempt>]) -> Option<Pending<()>> {
        let pass = self.pass.take()?;
        let reported = || attempts.iter().filter_map(|attempt| attempt.outcome.get()?.ok()?.usage).next_back();
        let tokens = || reported().filter(|usage| !usage.estimated).map(|usage| usage.total());
        if let Some((outer, tokens)) = self.outer.as_ref().zip(tokens()) {
            outer.inner_tokens.update(|[_, all]| [tokens, all + tokens]);
        }
        // Usage that the calls inside do not account for is that of a request which the provider made itself.
        let is_counted =
            self.is_taken_over.get() && tokens().is_none_or(|tokens| self.inner_tokens.get().contains(&tokens));
        if is_counted { None } else { pass.settle(call, attempts) }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(pass) = self.pass.take().filter(|_| !self.is_taken_over.get()) {
            pass.cancel();
        }
    }
}
