//! Takes an attempt through every rate limiter of a plan, so that it holds a place at all of them or at none.

use std::rc::Rc;

use async_trait::async_trait;

use super::{Call, Failure, ModelPolicy, ModelStage, Next, Outcome, Position, ProviderId};
use crate::store::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Ahead of the hooks, when the request is not final.
    Early,
    /// Behind whoever is queuing.
    Arriving,
    /// Having just waited for a place at another gate.
    Returning,
}

#[async_trait(?Send)]
pub trait Gate {
    /// [`ModelStage::Quota`] or [`ModelStage::RateLimit`].
    fn stage(&self) -> ModelStage;

    /// Whether calls wait for a place instead of being refused.
    fn queues(&self) -> bool;

    /// Takes a place now. `None` means that the call has to [`Gate::queue`].
    async fn enter(
        &self,
        call: &Call,
        at: Position,
        provider: ProviderId,
        turn: Turn,
    ) -> Result<Option<Box<dyn Pass>>, Failure>;

    /// Waits for a place. The attempt has been waiting, here or at other gates, `since` then.
    async fn queue(
        &self,
        call: &Call,
        at: Position,
        provider: ProviderId,
        since: Millis,
    ) -> Result<Box<dyn Pass>, Failure>;
}

/// A place at a gate. Dropping it gives it back.
#[async_trait(?Send)]
pub trait Pass {
    async fn settle(self: Box<Self>, call: &Call, outcome: Outcome);
}

/// The gates of one stage.
pub(super) struct Gates(pub Vec<(Position, Rc<dyn Gate>)>);

impl Gates {
    async fn enter_all(&self, call: &Call, provider: ProviderId) -> Result<Vec<Option<Box<dyn Pass>>>, Failure> {
        // A place is taken afresh, because a limit counts from when the request is sent, however long the hooks took.
        call.leave_early_gates();
        let mut turn = Turn::Arriving;
        let since = call.host.clock();
        let mut passes: Vec<_> = self.0.iter().map(|_| None).collect();
        while let Some(index) = passes.iter().position(Option::is_none) {
            let (at, gate) = &self.0[index];
            passes[index] = gate.enter(call, *at, provider, turn).await?;
            if passes[index].is_none() {
                // Places held during a wait would go stale, and two calls could each hold what the other waits for.
                passes.fill_with(|| None);
                passes[index] = Some(gate.queue(call, *at, provider, since).await?);
                turn = Turn::Returning;
            }
        }
        Ok(passes)
    }
}

#[async_trait(?Send)]
impl ModelPolicy for Gates {
    fn stage(&self) -> ModelStage {
        self.0[0].1.stage()
    }

    async fn around(&self, call: &Call, _: Position, next: Next<'_>) -> Outcome {
        let passes = self.enter_all(call, next.provider).await?;
        let outcome = next.run(call).await;
        // The request has been made, so an abort must not turn a pass that is not yet settled into a refund.
        let _hold = call.holds.hold();
        for pass in passes.into_iter().flatten() {
            pass.settle(call, outcome).await;
        }
        outcome
    }
}
