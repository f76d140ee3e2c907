//! The user's `wrapAttempt` layers, as a stage of the model call.

use async_trait::async_trait;

use super::effects::{GetChosenProvider, RunWrapAttempt};
use super::{Activity, Call, Charge, ModelPolicy, ModelStage, Next, Origin, Outcome, Position};

pub(super) struct AttemptLayers;

/// An abort drops this call before the tasks inside it, and the gates outside settle at once from what they have sent.
struct CutOff<'a> {
    call: &'a Call,
    attempts_before: usize,
}

impl Drop for CutOff<'_> {
    fn drop(&mut self) {
        let generated_tokens = self.call.host.progress().generated_tokens;
        for attempt in self.call.attempts.since(self.attempts_before) {
            if attempt.ended_at.get().is_none() {
                attempt.charge.set(Charge::Unreported { generated_tokens });
            }
        }
    }
}

#[async_trait(?Send)]
impl ModelPolicy for AttemptLayers {
    fn stage(&self) -> ModelStage {
        ModelStage::AttemptLayers
    }

    async fn around(&self, call: &Call, _: Position, next: Next<'_>) -> Outcome {
        let _time = call.time(Activity::Hooks);
        let _cut = CutOff { call, attempts_before: call.attempts.count() };
        call.state.attempts_begun.update(|begun| begun + 1);
        let layers = RunWrapAttempt { number: call.state.attempts_begun.get(), provider: next.provider };
        // What a layer throws is a failed attempt.
        call.perform_as(Origin::Provider, layers).await.map_err(|failure| call.as_beneath(failure))
    }
}

/// What the innermost layer runs with each call of `next`.
pub async fn inner(call: &Call) -> Outcome {
    let _time = call.time(Activity::InsideLayers);
    let outcome = call.unless_abandoned(async {
        let provider = call.perform(GetChosenProvider {}).await?;
        Next::inside(call, ModelStage::AttemptLayers).run_on(call, provider).await
    });
    call.beneath_layers(outcome.await)
}
