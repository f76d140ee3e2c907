//! Takes an attempt through the budgets and rate limiters of a plan, so that it holds a place at all of them or at
//! none, and settles each place from the record of what was sent.

mod place;
mod together;

use std::pin::Pin;
use std::rc::Rc;

use async_trait::async_trait;

pub(super) use self::place::Place;
use super::{
    Activity, Attempt, Call, Failure, ModelPolicy, ModelStage, Next, OWN_PROVIDER, Outcome, Position, ProviderId,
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

/// Asks a gate's store when it is first polled, and performs no effect. It gives nothing unless there is room now.
pub type Bid<'a> = Pin<Box<dyn Future<Output = Option<Rc<dyn Pass>>> + 'a>>;
pub type Review<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

/// A policy's stored state, and a key in it.
type Share = (StateId, Key);

#[async_trait(?Send)]
pub trait Gate {
    /// [`ModelStage::Quota`] or [`ModelStage::RateLimit`].
    fn stage(&self) -> ModelStage;

    fn state(&self) -> StateId;

    /// Whether asking it takes a round trip.
    fn is_remote(&self) -> bool {
        false
    }

    /// Whether that key is one tenant's, and not everyone's.
    fn is_tenant(&self, key: Key) -> bool {
        key != Key::default()
    }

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

    /// Prepares to ask for a place beside other gates. Without a bid, or if one fails, each gate is entered in turn.
    async fn bid<'a>(&'a self, _applicant: Applicant<'a>) -> Result<Option<Bid<'a>>, Failure> {
        Ok(None)
    }

    /// Waits for a place. The attempt has been waiting, here or at other gates, `since` then.
    async fn queue(&self, applicant: Applicant<'_>, since: Millis) -> Result<Rc<dyn Pass>, Failure>;

    /// Learns from a request that failed, before its place is given back.
    async fn heed(&self, _applicant: Applicant<'_>, _failure: Failure) {}

    /// Starts to look at what a settlement has left, in the same round trip. It waits for that until `due`.
    fn review<'a>(&'a self, _applicant: Applicant<'a>, _due: Millis) -> Option<Review<'a>> {
        None
    }
}

/// What a gate has granted. Dropping it unsettled counts all that it set aside.
pub trait Pass {
    /// Gives it back unused.
    fn cancel(&self);

    /// Replaces what was set aside with what the attempts may be billed. After the first time, it adds to that.
    fn settle(&self, call: &Call, attempts: &[Rc<Attempt>]) -> Option<Pending<()>>;
}

/// The places that a call has at the gates of one stage.
#[derive(Default)]
struct Held {
    places: Vec<Rc<Place>>,
    attempts_before: usize,
}

impl Held {
    fn new(call: &Call, places: Vec<Rc<Place>>) -> Self {
        if call.plan.order.tracks_nesting {
            let mut known = call.state.places.borrow_mut();
            known.retain(|place| place.strong_count() > 0);
            known.extend(places.iter().map(Rc::downgrade));
        }
        Self { places, attempts_before: call.attempts.count() }
    }

    fn settle(self, call: &Call) -> Vec<Pending<()>> {
        if self.places.is_empty() || call.attempts.count() == self.attempts_before {
            return Vec::new();
        }
        let attempts = call.attempts.since(self.attempts_before);
        self.places.iter().filter_map(|place| place.settle(call, &attempts)).filter(Pending::is_waiting).collect()
    }
}

/// Where a call stands with its quotas, when they share round trips with the gates of its attempts.
#[derive(Default)]
pub(super) struct Booking {
    /// Left for the first attempt to take.
    deferred: Vec<Application>,
    held: Held,
}

/// Dropping it settles a call's places, as an abort or a timeout does.
struct Admitted<'a> {
    call: &'a Call,
    /// `None` if they are in the call's [`Booking`].
    held: Option<Held>,
}

impl Admitted<'_> {
    fn settle(&mut self) -> Vec<Pending<()>> {
        self.held.as_mut().map_or_else(|| self.call.booking.take().held, std::mem::take).settle(self.call)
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
        // The hooks may change what the limits depend on.
        call.limits.take();
    }
    Ok(())
}

/// One gate that a call has to pass.
#[derive(Clone)]
struct Application {
    gate: Rc<dyn Gate>,
    at: Position,
    key: Key,
    provider: ProviderId,
}

impl Application {
    fn share(&self) -> Share {
        (self.gate.state(), self.key)
    }

    fn applicant<'a>(&self, call: &'a Call) -> Applicant<'a> {
        Applicant { call, at: self.at, key: self.key, provider: self.provider }
    }
}

/// The gates of one stage.
pub(super) struct Gates {
    gates: Vec<(Position, Rc<dyn Gate>)>,
    /// Whether the quotas are asked and settled along with an attempt's gates.
    joins_stages: bool,
    has_several_remote: bool,
}

impl Gates {
    pub fn new(mut gates: Vec<(Position, Rc<dyn Gate>)>, joins_stages: bool) -> Self {
        gates.sort_by_key(|(_, gate)| !gate.goes_first());
        let has_several_remote = gates.iter().filter(|(_, gate)| gate.is_remote()).count() > 1;
        Self { gates, joins_stages, has_several_remote }
    }

    /// Two instances of one policy, as two lists may each bring, apply once.
    async fn applications(&self, call: &Call, provider: ProviderId) -> Result<Vec<Application>, Failure> {
        let mut applications: Vec<Application> = Vec::with_capacity(self.gates.len());
        for (at, gate) in &self.gates {
            let key = gate.key(call, *at).await?;
            if !applications.iter().any(|other| other.share() == (gate.state(), key)) {
                applications.push(Application { gate: gate.clone(), at: *at, key, provider });
            }
        }
        Ok(applications)
    }

    /// Takes this stage's places. They are `None` if they are, or will be, in the call's [`Booking`].
    async fn admit(&self, call: &Call, applications: &[Application]) -> Result<Option<Held>, Failure> {
        if !(self.joins_stages && self.stage() == ModelStage::Quota) {
            return Ok(Some(Held::new(call, self.enter_remote(call, applications).await?)));
        }
        if !together::claim(applications) {
            let held = Held::new(call, self.enter_remote(call, applications).await?);
            call.booking.borrow_mut().held = held;
        } else {
            call.booking.borrow_mut().deferred = applications.to_vec();
        }
        Ok(None)
    }

    /// Takes the deferred quotas' places too: in the same round trip if it can, and otherwise first.
    async fn enter_remote(&self, call: &Call, applications: &[Application]) -> Result<Vec<Rc<Place>>, Failure> {
        let quotas = call.booking.borrow().deferred.clone();
        let book = |places| call.booking.replace(Booking { deferred: Vec::new(), held: Held::new(call, places) });
        let all: Vec<_> = quotas.iter().chain(applications).collect();
        let may_join = (self.has_several_remote || !quotas.is_empty()) && together::claim(applications);
        let joined = if may_join { together::enter(call, &all).await? } else { None };
        let places = match joined {
            Some(mut places) if !quotas.is_empty() => {
                book(places.drain(..quotas.len()).collect());
                places
            }
            Some(places) => places,
            None => {
                if !quotas.is_empty() {
                    book(enter_all(call, &quotas).await?);
                }
                enter_all(call, applications).await?
            }
        };
        together::note_admission(all);
        Ok(places)
    }
}

/// A queue that lets a call through this soon was only blocked by another call on its way in.
const COLLISION_MS: Millis = 10;

async fn enter_all(call: &Call, applications: &[Application]) -> Result<Vec<Rc<Place>>, Failure> {
    // A place is taken afresh, because a limit counts from when the request is sent, however long the hooks took.
    call.leave_early_gates();
    let mut arrival = Arrival::New;
    let since = call.host.clock();
    let mut collisions = 0;
    let mut places = vec![None; applications.len()];
    while let Some(index) = places.iter().position(Option::is_none) {
        let application @ Application { gate, .. } = &applications[index];
        let (applicant, share) = (application.applicant(call), application.share());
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
                    // Two calls can go on taking and giving back what the other needs. Chance gets them out of step.
                    if collisions >= 2 {
                        call.sleep(fastrand::u64(..COLLISION_MS << collisions.min(6))).await;
                    }
                    let queued_at = call.host.clock();
                    let pass = gate.queue(applicant, since).await?;
                    collisions = if call.host.clock() - queued_at < COLLISION_MS { collisions + 1 } else { 0 };
                    pass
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
        self.gates[0].1.stage()
    }

    async fn around(&self, call: &Call, _: Position, next: Next<'_>) -> Outcome {
        let applications = self.applications(call, next.provider).await?;
        let held = match self.joins_stages || self.has_several_remote {
            true => Box::pin(self.admit(call, &applications)).await?,
            false => Some(Held::new(call, enter_all(call, &applications).await?)),
        };
        let (mut admitted, attempts_before) = (Admitted { call, held }, call.attempts.count());
        let outcome = next.run(call).await;
        // What a provider's failure tells concerns the other callers too, so this one's abort must not lose it.
        let _hold = call.holds.hold();
        if let Err(failure) = outcome {
            for application in &applications {
                application.gate.heed(application.applicant(call), failure).await;
            }
        }
        let is_sent = call.attempts.count() > attempts_before;
        let mut settlements = admitted.settle();
        if self.joins_stages && outcome.is_ok() {
            // Nothing between the stages tries again after a reply.
            settlements.extend(call.booking.take().held.settle(call));
        }
        let due = call.settling_due();
        let reviewed = applications.iter().filter(|_| is_sent);
        let reviews: Vec<_> = reviewed.filter_map(|each| each.gate.review(each.applicant(call), due)).collect();
        for settled in settlements {
            // The reply is paid for, so a store that fails now must not lose it. The store tries again later.
            call.until(due, settled).await;
        }
        for review in reviews {
            review.await;
        }
        outcome
    }
}
