//! One model call, from the first hook to the last.
//!
//! ```text
//! beforeRequest hooks, first → last
//!   wrapRequest layers, first is outermost
//!     redaction → cache → budget → fallback → retry → circuit breaker → rate limit → timeout → provider
//! afterResponse hooks, last → first                  onError hooks, first → last
//! ```

use std::rc::Rc;

use async_trait::async_trait;

use super::{
    Call, Effect, ErrorId, Event, Failure, Mode, ModelPolicy, ModelStage, Origin, Outcome, Position, Reply, Turn,
};

pub async fn run(call: &Call) -> Outcome {
    call.supervise(async {
        before_request(call).await?;
        let layered = !call.plan.order.wrap_request.is_empty();
        let reply =
            if layered { reply_of(call, Origin::Hook, Effect::WrapRequest).await } else { policies(call).await }?;
        after_response(call).await?;
        if call.mode == Mode::Stream && (layered || call.plan.order.holds_stream) {
            call.perform(Effect::Deliver).await?;
        }
        call.announce(Event::Response(reply)).await;
        Ok(reply)
    })
    .await
}

/// What the innermost `wrapRequest` layer runs with each call of `next`.
pub async fn inner(call: &Call) -> Outcome {
    call.unless_abandoned(call.reporting(policies(call))).await
}

/// Reports what an `onChunk` hook threw, once the call that it interrupted has been given up.
pub async fn interrupted(call: &Call, error: ErrorId) -> Outcome {
    call.unless_abandoned(call.reporting(async { Err(Failure { error, origin: Origin::Hook, delivered: true }) })).await
}

pub(super) async fn before_request(call: &Call) -> Result<(), Failure> {
    let mut done = 0;
    let mut run_hooks = async |until: usize| {
        if std::mem::replace(&mut done, until) < until {
            call.perform(Effect::BeforeRequest { until }).await?;
        }
        Ok(())
    };
    for (hooks_ahead, at, gate) in &call.plan.early_gates {
        run_hooks(*hooks_ahead).await?;
        let pass = gate.enter(call, *at, Turn::Early).await?;
        call.state.early_passes.borrow_mut().extend(pass);
    }
    run_hooks(call.plan.order.before_request.len()).await?;
    call.announce(Event::Request).await;
    Ok(())
}

pub(super) async fn policies(call: &Call) -> Outcome {
    let outcome = Next(&call.plan.policies).run(call).await;
    call.leave_early_gates();
    if call.host.is_aborted() {
        // Only followers kept the call going, and they have their answer.
        return Err(Failure::ABORTED);
    }
    let reply = outcome?;
    if call.mode == Mode::Stream && !call.plan.order.holds_stream {
        call.perform(Effect::Deliver).await?;
    }
    Ok(reply)
}

pub(super) async fn after_response(call: &Call) -> Result<(), Failure> {
    if !call.plan.order.after_response.is_empty() {
        call.perform(Effect::AfterResponse).await?;
    }
    Ok(())
}

/// The policies that are still ahead, and then the provider.
#[derive(Clone, Copy)]
pub struct Next<'a>(&'a [(Position, Rc<dyn ModelPolicy>)]);

impl Next<'_> {
    pub async fn run(mut self, call: &Call) -> Outcome {
        while let Some(((at, policy), rest)) = self.0.split_first() {
            self = Next(rest);
            if !(call.mode == Mode::Manual && policy.stage().needs_provider()) {
                return policy.around(call, *at, self).await;
            }
        }
        attempt(call).await
    }
}

async fn attempt(call: &Call) -> Outcome {
    call.checkpoint().await;
    call.state.attempts.set(call.state.attempts.get() + 1);
    call.sending.set(true);
    let effect = if call.mode == Mode::Manual { Effect::HandOver } else { Effect::CallProvider };
    let outcome = reply_of(call, Origin::Provider, effect).await;
    call.sending.set(false);
    outcome
}

pub(super) async fn reply_of(call: &Call, origin: Origin, effect: Effect) -> Outcome {
    let reply: Option<Reply> = call.perform_as(origin, effect).await?.reply();
    Ok(reply.expect("the host answers this effect with a reply"))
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
