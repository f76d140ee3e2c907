//! One running task, and the steps that every kind of call shares.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::{Future, pending, poll_fn};
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};

use super::effects::{DescribeProvider, MeasureRequest, Raise, RunOnError};
use super::gates::{Booking, Place};
use super::record::Notes;
use super::{
    Activity, Attempt, Attempts, Event, Failure, Host, Origin, Plan, Position, Provider, ProviderId, Refusal,
    RequestSize, Usage,
};
use crate::store::Millis;
use crate::wire::{Effect, ErrorId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Complete,
    Stream,
    /// The caller calls the provider, and reports back.
    Manual,
}

/// What a call shares with the tasks that its onion layers start.
#[derive(Default)]
pub struct CallState {
    pub started_at: Millis,
    pub notes: Notes,
    /// Whether a fallback has a provider left to turn to.
    pub has_alternative: Cell<bool>,
    /// Whether a limiter has refused the latest attempt for that reason, where it would otherwise have waited.
    pub skipped_wait: Cell<bool>,
    /// Each task that a layer has started holds one of these.
    pub(super) inner_tasks: Rc<Holds>,
    /// How often the `wrapAttempt` layers have run.
    pub(super) attempts_begun: Cell<u32>,
    failures_beneath: RefCell<Vec<Failure>>,
    /// The call inside whose attempt this one was made, if both lists have [`super::Needs::ENCLOSING_CALL`].
    pub enclosing: Option<Rc<CallState>>,
    pub enclosing_attempt: Option<Rc<Attempt>>,
    providers: RefCell<Vec<(ProviderId, Rc<Provider>)>>,
    /// Places taken at the gates that refuse ahead of the hooks.
    pub(super) early_places: RefCell<Vec<Rc<Place>>>,
    /// The places that its attempts hold, for the calls that are made inside them.
    pub(super) places: RefCell<Vec<Weak<Place>>>,
    reported: RefCell<Vec<ErrorId>>,
}

/// The reasons for a task to go on although its caller has given up.
#[derive(Default)]
pub struct Holds {
    count: Cell<u32>,
    task: Cell<Option<Waker>>,
}

pub struct Hold(Rc<Holds>);

impl Holds {
    pub fn hold(self: &Rc<Self>) -> Hold {
        self.count.set(self.count.get() + 1);
        Hold(self.clone())
    }

    pub fn any(&self) -> bool {
        self.count.get() > 0
    }

    pub async fn released(&self) {
        poll_fn(|context| {
            self.task.set(Some(context.waker().clone()));
            if self.any() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.count.set(self.0.count.get() - 1);
        if let Some(task) = self.0.task.take() {
            task.wake();
        }
    }
}

/// What the functions of limits last gave and when, by their built-in's place and their option.
type LimitReadings = BTreeMap<(Position, &'static str), (f64, Millis)>;

pub struct Call {
    pub host: Rc<dyn Host>,
    pub plan: Rc<Plan>,
    pub state: Rc<CallState>,
    pub mode: Mode,
    pub holds: Rc<Holds>,
    pub attempts: Rc<Attempts>,
    /// The providers that fallbacks have left behind.
    pub failed_providers: RefCell<Vec<ProviderId>>,
    pub limits: RefCell<LimitReadings>,
    pub(super) booking: RefCell<Booking>,
    pub(super) size: Cell<Option<RequestSize>>,
    _inner_task: Option<Hold>,
}

impl Call {
    pub fn new(host: Rc<dyn Host>, plan: Rc<Plan>, mode: Mode, enclosing: Option<&Self>) -> Self {
        let enclosing_attempt = enclosing.and_then(|call| call.attempts.since(0).pop());
        let enclosing = enclosing.map(|call| call.state.clone());
        let state = Rc::new(CallState { started_at: host.now(), enclosing, enclosing_attempt, ..CallState::default() });
        let (holds, attempts, failed_providers, limits, booking, size) = Default::default();
        Self { host, plan, state, mode, holds, attempts, failed_providers, limits, booking, size, _inner_task: None }
    }

    /// A task that one of this call's layers starts.
    pub fn inner(&self, host: Rc<dyn Host>, plan: Rc<Plan>, mode: Mode) -> Self {
        let (state, attempts) = (self.state.clone(), Rc::new(Attempts::inside(self.attempts.clone())));
        let (holds, failed_providers, limits, booking, size) = Default::default();
        let _inner_task = Some(state.inner_tasks.hold());
        Self { host, plan, state, mode, holds, attempts, failed_providers, limits, booking, size, _inner_task }
    }

    /// Runs `work` until it ends or nobody wants it any more. Dropping it releases whatever it holds.
    pub async fn unless_abandoned<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let mut work = pin!(work);
        poll_fn(|context| {
            if !self.is_abandoned()
                && let ended @ Poll::Ready(_) = work.as_mut().poll(context)
            {
                return ended;
            }
            if self.is_abandoned() {
                return Poll::Ready(Err(Failure::ABORTED));
            }
            if self.host.is_aborted() {
                self.holds.task.set(Some(context.waker().clone()));
            }
            Poll::Pending
        })
        .await
    }

    fn is_abandoned(&self) -> bool {
        self.host.is_aborted() && !self.holds.any()
    }

    /// Never returns for an abandoned call, so that it starts nothing new.
    pub async fn checkpoint(&self) {
        if self.is_abandoned() {
            pending::<()>().await;
        }
    }

    /// Lets `work` finish even if the caller gives up meanwhile: what a store grants must be received to be returned.
    pub async fn shielded<T>(&self, work: impl Future<Output = T>) -> T {
        let _hold = self.holds.hold();
        work.await
    }

    /// How long a call that has its outcome waits for a store to take note, so that another process sees it next.
    pub fn settling_due(&self) -> Millis {
        self.host.clock() + 500
    }

    /// A store's answer, if it comes by `due`. The operation goes on either way.
    pub async fn until<T>(&self, due: Millis, answer: impl Future<Output = T>) -> Option<T> {
        let late = async {
            self.host.sleep_until(due).await;
            None
        };
        futures_lite::future::or(async { Some(answer.await) }, late).await
    }

    /// Performs one of the task's effects, whose failure is the fault of the user's code.
    pub async fn perform<E: Effect>(&self, effect: E) -> Result<E::Answer, Failure> {
        self.perform_as(Origin::Hook, effect).await
    }

    pub async fn perform_as<E: Effect>(&self, origin: Origin, effect: E) -> Result<E::Answer, Failure> {
        self.checkpoint().await;
        self.host.perform(effect).await.map_err(|error| self.failure(origin, error))
    }

    /// Performs an effect of the built-in that is listed `at` that place.
    pub async fn ask<E: Effect>(&self, at: Position, effect: E) -> Result<E::Answer, Failure> {
        self.checkpoint().await;
        self.host.ask(at, effect).await.map_err(|error| self.failure(Origin::Hook, error))
    }

    fn failure(&self, origin: Origin, error: ErrorId) -> Failure {
        Failure { error, origin, delivered: self.host.progress().delivered }
    }

    pub async fn raise(&self, origin: Origin, refusal: Refusal) -> Failure {
        let raised = self.perform_as(origin, Raise { refusal: refusal.to_json() }).await;
        raised.expect_err("the host throws what it is asked to raise")
    }

    pub async fn provider(&self, id: ProviderId) -> Result<Rc<Provider>, Failure> {
        if let Some(provider) = self.known_provider(id) {
            return Ok(provider);
        }
        Ok(self.learn_provider(id, self.perform(DescribeProvider { provider: id }).await?))
    }

    pub(super) fn learn_provider(&self, id: ProviderId, provider: Provider) -> Rc<Provider> {
        let provider = Rc::new(provider);
        self.state.providers.borrow_mut().push((id, provider.clone()));
        provider
    }

    /// A provider that the plan has, or that [`Call::provider`] has been asked for.
    pub fn known_provider(&self, id: ProviderId) -> Option<Rc<Provider>> {
        let described = || Some(self.state.providers.borrow().iter().find(|(known, _)| *known == id)?.1.clone());
        self.plan.alternative(id).cloned().or_else(described)
    }

    pub async fn sleep(&self, duration_ms: Millis) {
        self.host.sleep_until(self.host.clock().saturating_add(duration_ms)).await;
    }

    pub async fn request_size(&self) -> Result<RequestSize, Failure> {
        if let Some(size) = self.size.get() {
            return Ok(size);
        }
        let size = self.perform(MeasureRequest {}).await?;
        self.size.set(Some(size));
        Ok(size)
    }

    /// For a policy that has changed the request.
    pub fn forget_size(&self) {
        self.size.take();
    }

    /// What may be billed for the attempts after the first `count`. Estimates need [`Call::request_size`] first.
    pub fn billed_since(&self, count: usize) -> Usage {
        let size = self.size.get().unwrap_or_default();
        self.attempts.since(count).iter().map(|attempt| attempt.charge.get().usage(size)).sum()
    }

    /// Gives up the places taken ahead of the hooks.
    pub fn leave_early_gates(&self) {
        self.state.early_places.take();
    }

    pub async fn announce(&self, event: Event<'_>) {
        for (at, observer) in &self.plan.observers {
            observer.observe(self, *at, event).await;
        }
    }

    /// Shows a failure to the observers and to `onError`. Fails with what `onError` threw.
    pub(super) async fn show(&self, failure: Failure) -> Result<(), Failure> {
        self.announce(Event::Failed(failure)).await;
        if !self.plan.order.on_error.is_empty() {
            let _time = self.time(Activity::Hooks);
            self.perform(RunOnError { error: failure.error }).await?;
        }
        Ok(())
    }

    /// Shows a failure, and returns it as `onError` left it.
    pub(super) async fn report(&self, failure: Failure) -> Failure {
        let error = self.show(failure).await.map_or_else(|replacement| replacement.error, |()| failure.error);
        self.state.reported.borrow_mut().push(error);
        Failure { error, ..failure }
    }

    /// Reports a failure on its way out, unless an inner stage already has.
    pub(super) async fn reporting<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        match work.await {
            Err(failure) if failure.origin != Origin::Aborted && !self.was_reported(failure.error) => {
                Err(self.report(failure).await)
            }
            result => result,
        }
    }

    fn was_reported(&self, error: ErrorId) -> bool {
        self.state.reported.borrow().contains(&error)
    }

    /// Notes how a task has ended that a layer started.
    pub(super) fn beneath_layers<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        let failure = result.as_ref().err().filter(|failure| failure.origin != Origin::Aborted);
        self.state.failures_beneath.borrow_mut().extend(failure);
        result
    }

    /// What layers let through from beneath stays what it was.
    pub(super) fn as_beneath(&self, failure: Failure) -> Failure {
        let beneath = self.state.failures_beneath.borrow();
        let origin = beneath.iter().rfind(|inner| inner.error == failure.error).map(|inner| inner.origin);
        Failure { origin: origin.unwrap_or(failure.origin), ..failure }
    }

    /// Runs a whole call: its failure is reported, and an abort ends it at once.
    pub(super) async fn supervise<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let result = self.unless_abandoned(self.reporting(work)).await;
        self.leave_early_gates();
        result
    }
}
