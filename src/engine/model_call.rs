//! One model call, from the first hook to the last.
//!
//! ```text
//! beforeRequest hooks, first → last
//!   wrapRequest layers, first is outermost
//!     redaction → guardrails → context → cache → tenant quota → fallback → retry → pool
//!       wrapAttempt layers → circuit breaker → budget and rate limit → timeout → provider
//! afterResponse hooks, last → first                  onError hooks, first → last
//! onSettled hooks
//! ```

use std::pin::Pin;

use async_trait::async_trait;

use super::attempts::Sending;
use super::effects::{CallProvider, Deliver, HandOver, RunAfterResponse, RunBeforeRequest, RunWrapRequest};
use super::gates;
use super::plan::Step;
use super::{
    Activity, Call, Event, Failure, FinishReason, Mode, ModelPolicy, ModelStage, Needs, OWN_PROVIDER, Origin, Outcome,
    Position, ProviderId, Refusal, record,
};
use crate::wire::{Effect, ErrorId};

pub async fn run(call: &Call) -> Outcome {
    let outcome = call.supervise(async {
        before_request(call).await?;
        let layered = !call.plan.order.wrap_request.is_empty();
        let reply = if layered {
            hooks(call, RunWrapRequest {}).await.map_err(|failure| call.as_beneath(failure))
        } else {
            policies(call).await
        }?;
        after_response(call).await?;
        if call.mode == Mode::Stream && (layered || call.plan.order.holds_stream) {
            call.perform(Deliver {}).await?;
        }
        Ok(reply)
    });
    let outcome = outcome.await;
    record::settle(call, outcome).await;
    outcome
}

/// What the innermost `wrapRequest` layer runs with each call of `next`.
pub async fn inner(call: &Call) -> Outcome {
    let _time = call.time(Activity::InsideLayers);
    call.beneath_layers(call.unless_abandoned(call.reporting(policies(call))).await)
}

/// Makes the record of a call whose caller gave up before it began.
pub async fn aborted(call: &Call) -> Outcome {
    record::settle(call, Err(Failure::ABORTED)).await;
    Err(Failure::ABORTED)
}

async fn hooks<E: Effect>(call: &Call, effect: E) -> Result<E::Answer, Failure> {
    let _time = call.time(Activity::Hooks);
    call.perform(effect).await
}

/// Reports what an `onChunk` hook threw, once the call that it interrupted has been given up.
pub async fn interrupted(call: &Call, error: ErrorId) -> Outcome {
    call.unless_abandoned(call.reporting(async { Err(Failure { error, origin: Origin::Hook, delivered: true }) })).await
}

pub(super) async fn before_request(call: &Call) -> Result<(), Failure> {
    let mut done = 0;
    let mut run_hooks = async |until: usize| {
        if std::mem::replace(&mut done, until) < until {
            hooks(call, RunBeforeRequest { until }).await?;
        }
        Ok(())
    };
    for (hooks_ahead, at, gate) in &call.plan.early_gates {
        run_hooks(*hooks_ahead).await?;
        gates::enter_early(call, *at, &**gate).await?;
    }
    run_hooks(call.plan.order.before_request.len()).await?;
    call.announce(Event::Request).await;
    Ok(())
}

pub(super) async fn policies(call: &Call) -> Outcome {
    let outcome = Next { steps: &call.plan.policies, provider: OWN_PROVIDER }.run(call).await;
    call.leave_early_gates();
    if call.host.is_aborted() {
        // Only followers kept the call going, and they have their answer.
        return Err(Failure::ABORTED);
    }
    let reply = outcome?;
    if call.mode == Mode::Stream && !call.plan.order.holds_stream {
        call.perform(Deliver {}).await?;
    }
    Ok(reply)
}

pub(super) async fn after_response(call: &Call) -> Result<(), Failure> {
    if !call.plan.order.after_response.is_empty() {
        hooks(call, RunAfterResponse {}).await?;
    }
    Ok(())
}

type BoxedOutcome<'a> = Pin<Box<dyn Future<Output = Outcome> + 'a>>;

/// The policies that are still ahead, and then the provider.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    steps: &'a [Step],
    /// Where the call is headed.
    pub provider: ProviderId,
}

impl<'a> Next<'a> {
    pub(super) fn inside(call: &'a Call, stage: ModelStage) -> Self {
        let steps = &call.plan.policies;
        Self { steps: &steps[steps.partition_point(|step| step.policy.stage() <= stage)..], provider: OWN_PROVIDER }
    }

    pub fn run(self, call: &'a Call) -> BoxedOutcome<'a> {
        self.run_on(call, self.provider)
    }

    /// Goes on to another provider.
    pub fn run_on(self, call: &'a Call, provider: ProviderId) -> BoxedOutcome<'a> {
        let applies = |step: &Step| !(call.mode == Mode::Manual && step.needs.contains(Needs::PROVIDER));
        match self.steps.iter().position(applies) {
            Some(index) => {
                let Step { at, policy, .. } = &self.steps[index];
                policy.around(call, *at, Next { steps: &self.steps[index + 1..], provider })
            }
            None => Box::pin(attempt(call, provider)),
        }
    }
}

async fn attempt(call: &Call, provider: ProviderId) -> Outcome {
    if call.mode == Mode::Manual && call.plan.order.reads_usage {
        // Once the request has been handed over, the host no longer has it.
        call.request_size().await?;
    }
    call.checkpoint().await;
    let sending = Sending::start(call, provider);
    let outcome = match call.mode {
        Mode::Manual => call.perform_as(Origin::Provider, HandOver {}).await,
        _ => call.perform_as(Origin::Provider, CallProvider { provider }).await,
    };
    sending.end(outcome).await;
    let reply = outcome?;
    // Gateways report the failure of the server behind them this way, with status 200. A reply with content may
    // only have ended for a reason that its provider does not know.
    let is_failure = reply.finish == FinishReason::Error && reply.empty;
    if is_failure && call.mode != Mode::Manual && call.plan.needs.contains(Needs::FAILURES) {
        let name = call.provider(provider).await?.name.clone();
        let message = format!("Provider \"{name}\" failed: its reply is empty, and ended with an error");
        return Err(call.raise(Origin::Provider, Refusal::new("REPLY_FAILED", message).with("retryable", true)).await);
    }
    Ok(reply)
}

/// Shows `onError` each failed attempt, before retry and fallback decide what to do about it.
pub(super) struct Report;

#[async_trait(?Send)]
impl ModelPolicy for Report {
    fn stage(&self) -> ModelStage {
        ModelStage::Report
    }

    async fn around(&self, call: &Call, _: Position, next: Next<'_>) -> Outcome {
        match next.run(call).await {
            // A caller who calls the provider by hand also runs `onError` by hand.
            Err(failure) if call.mode != Mode::Manual => Err(call.report(failure).await),
            outcome => outcome,
        }
    }
}
