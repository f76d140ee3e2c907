//! Takes an attempt through the budgets and rate limiters of a plan, so that it holds a place at all of them or at
//! none, and settles each place from the record of what was sent.

use std::cell::{Cell, RefCell};
use std::iter::successors;
use std::rc::{Rc, Weak};

use async_trait::async_trait;

use super::{
    Activity, Attempt, Call, CallState, Failure, ModelPolicy, ModelStage, Next, OWN_PROVIDER, Outcome, Position,
    ProviderId,
};
use crate::prices::Prices;
use crate::store::{Key, Millis, Pending, StateId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// Ahead of the hooks, when the request is not final.
    Early,
    /// Behind whoever is queuing.
    New,
    /// Having just waited for a place at another gate.
    Returning,
}

/// Who asks a gate for a place.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub call: &'a Call,
    /// The gate's place in the user's list.
    pub at: Position,
    /// Whose share the call uses.
    pub key: Key,
    pub provider: ProviderId,
}

#[async_trait(?Send)]
pub trait Gate {
    /// [`ModelStage::Quota`] or [`ModelStage::RateLimit`].
    fn stage(&self) -> ModelStage;

    fn state(&self) -> StateId;

    /// Whether it refuses before the hooks that are listed after it.
    fn refuses_early(&self) -> bool {
        false
    }

    /// Whether it is asked before the other gates of its stage, so that nobody queues there only to be refused here.
    fn goes_first(&self) -> bool {
        false
    }

    /// The prices that the user gave it.
    fn prices(&self) -> Option<&Prices> {
        None
    }

    async fn key(&self, call: &Call, at: Position) -> Result<Key, Failure>;

    /// Takes a place now. `None` means that the call has to [`Gate::queue`].
    async fn enter(&self, applicant: Applicant<'_>, arrival: Arrival) -> Result<Option<Rc<dyn Pass>>, Failure>;

    /// Waits for a place. The attempt has been waiting, here or at other gates, `since` then.
    async fn queue(&self, applicant: Applicant<'_>, since: Millis) -> Result<Rc<dyn Pass>, Failure>;

    /// Learns from a request that failed, before its place is given back.
    async fn heed(&self, _applicant: Applicant<'_>, _failure: Failure) {}
}

/// What a gate has granted. Dropping it unsettled counts all that it set aside.
pub trait Pass {
    /// Gives it back unused.
    fn cancel(&self);

    /// Replaces what was set aside with what the attempts may be billed. After the first time, it adds to that.
    fn settle(&self, call: &Call, attempts: &[Rc<Attempt>]) -> Option<Pending<()>>;
}

/// A call's place at one gate. Dropping it unsettled gives it back.
///
/// A provider may itself be wrapped in the same limiter or budget. The first attempt of that inner call then takes over
/// the pass, so that one request is counted once and never waits for itself.
pub(super) struct Place {
    share: (StateId, Key),
    /// `None` once it is settled.
    pass: RefCell<Option<Rc<dyn Pass>>>,
    is_taken_over: Cell<bool>,
    /// The place that the enclosing call has in the same share.
    outer: Option<Rc<Place>>,
    /// The tokens of the calls inside: of the last, and of all.
    inner_tokens: Cell<[u64; 2]>,
}

impl Place {
    fn new(share: (StateId, Key), pass: Rc<dyn Pass>, outer: Option<Rc<Self>>) -> Rc<Self> {
        let (is_taken_over, inner_tokens) = Default::default();
        Rc::new(Self { share, pass: RefCell::new(Some(pass)), is_taken_over, outer, inner_tokens })
    }

    fn of_enclosing_call(call: &Call, share: (StateId, Key)) -> Option<Rc<Self>> {
        let in_call = |state: &CallState| {
            let places = state.places.borrow();
            let in_share = places.iter().filter_map(Weak::upgrade).filter(|place| place.share == share);
            in_share.min_by_key(|place| place.is_taken_over.get())
        };
        successors(call.state.enclosing.as_deref(), |state| state.enclosing.as_deref()).find_map(in_call)
    }

    fn take_over(&self) -> Option<Rc<dyn Pass>> {
        self.pass.borrow().clone().filter(|_| !self.is_taken_over.replace(true))
    }

    fn settle(&self, call: &Call, attempts: &[Rc<Attempt>]) -> Option<Pending<()>> {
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

/// The places of a call that has passed the gates. Dropping it settles them, as an abort or a timeout does.
struct Admitted<'a> {
    call: &'a Call,
    places: Vec<Rc<Place>>,
    attempts_before: usize,
}

impl Admitted<'_> {
    fn settle(&mut self) -> Vec<Pending<()>> {
        let places = std::mem::take(&mut self.places);
        if places.is_empty() || self.call.attempts.count() == self.attempts_before {
            return Vec::new();
        }
        let attempts = self.call.attempts.since(self.attempts_before);
        places.iter().filter_map(|place| place.settle(self.call, &attempts)).filter(Pending::is_waiting).collect()
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}

/// Takes a place ahead of the hooks, or refuses the call before they run.
pub(super) async fn enter_early(call: &Call, at: Position, gate: &dyn Gate) -> Result<(), Failure> {
    let key = gate.key(call, at).await?;
    let share = (gate.state(), key);
    let is_held = call.state.early_places.borrow().iter().any(|place| place.share == share);
    if !is_held && Place::of_enclosing_call(call, share).is_none() {
        let pass = gate.enter(Applicant { call, at, key, provider: OWN_PROVIDER }, Arrival::Early).await?;
        call.state.early_places.borrow_mut().extend(pass.map(|pass| Place::new(share, pass, None)));
    }
    Ok(())
}

/// The gates of one stage.
pub(super) struct Gates(Vec<(Position, Rc<dyn Gate>)>);

impl Gates {
    pub fn new(mut gates: Vec<(Position, Rc<dyn Gate>)>) -> Self {
        gates.sort_by_key(|(_, gate)| !gate.goes_first());
        Self(gates)
    }

    /// Two instances of one policy, as two lists may each bring, apply once.
    async fn applications<'a>(
        &'a self,
        call: &'a Call,
        provider: ProviderId,
    ) -> Result<Vec<(&'a dyn Gate, Applicant<'a>)>, Failure> {
        let mut applications: Vec<(&dyn Gate, Applicant)> = Vec::with_capacity(self.0.len());
        for (at, gate) in &self.0 {
            let key = gate.key(call, *at).await?;
            if !applications.iter().any(|(other, applicant)| (other.state(), applicant.key) == (gate.state(), key)) {
                applications.push((&**gate, Applicant { call, at: *at, key, provider }));
            }
        }
        Ok(applications)
    }
}

async fn enter_all(call: &Call, applications: &[(&dyn Gate, Applicant<'_>)]) -> Result<Vec<Rc<Place>>, Failure> {
    // A place is taken afresh, because a limit counts from when the request is sent, however long the hooks took.
    call.leave_early_gates();
    let mut arrival = Arrival::New;
    let since = call.host.clock();
    let mut places = vec![None; applications.len()];
    while let Some(index) = places.iter().position(Option::is_none) {
        let (gate, applicant) = applications[index];
        let share = (gate.state(), applicant.key);
        let outer = Place::of_enclosing_call(call, share);
        let pass = match outer.as_ref().and_then(|outer| outer.take_over()) {
            Some(pass) => pass,
            None => match gate.enter(applicant, arrival).await? {
                Some(pass) => pass,
                None => {
                    // Places held during a wait would go stale, and two calls could each hold what the other waits for.
                    places.fill(None);
                    arrival = Arrival::Returning;
                    let _time = call.time(Activity::Queue);
                    gate.queue(applicant, since).await?
                }
            },
        };
        places[index] = Some(Place::new(share, pass, outer));
    }
    Ok(places.into_iter().flatten().collect())
}

#[async_trait(?Send)]
impl ModelPolicy for Gates {
    fn stage(&self) -> ModelStage {
        self.0[0].1.stage()
    }

    async fn around(&self, call: &Call, _: Position, next: Next<'_>) -> Outcome {
        let applications = self.applications(call, next.provider).await?;
        let places = enter_all(call, &applications).await?;
        if call.plan.order.tracks_nesting {
            let mut known = call.state.places.borrow_mut();
            known.retain(|place| place.strong_count() > 0);
            known.extend(places.iter().map(Rc::downgrade));
        }
        let mut admitted = Admitted { call, places, attempts_before: call.attempts.count() };
        let outcome = next.run(call).await;
        // What a provider's failure tells concerns the other callers too, so this one's abort must not lose it.
        let _hold = call.holds.hold();
        if let Err(failure) = outcome {
            for (gate, applicant) in applications {
                gate.heed(applicant, failure).await;
            }
        }
        for settled in admitted.settle() {
            // The reply is paid for, so a store that fails now must not lose it. The store tries again later.
            let _ = settled.await;
        }
        outcome
    }
}
