//! Turns to other providers, in order, when one fails.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::fault::{Fault, Kind};
use crate::engine::{Answer, Call, Effect, Event, Failure, ModelPolicy, ModelStage, Next, Origin, Outcome, Position};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fallback {
    /// How many providers the user listed.
    pub providers: usize,
    /// Whether the user gave this function.
    pub should_fallback: bool,
}

impl Fallback {
    async fn moves_on(&self, call: &Call, at: Position, failure: Failure) -> Result<bool, Failure> {
        if failure.delivered || !(failure.is_attempt() || failure.origin == Origin::Shunned) {
            return Ok(false);
        }
        if self.should_fallback {
            let ask = Effect::Callback { at, name: "shouldFallback", error: Some(failure.error), detail: Value::Null };
            return Ok(call.perform(ask).await? == Answer::Flag(true));
        }
        // What one provider finds invalid, the next would too.
        Ok(Fault::of(call, failure).await.kind != Kind::Invalid)
    }
}

#[async_trait(?Send)]
impl ModelPolicy for Fallback {
    fn stage(&self) -> ModelStage {
        ModelStage::Fallback
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        let mut outcome = next.run(call).await;
        for index in 0..self.providers {
            match outcome {
                Err(failure) if self.moves_on(call, at, failure).await? => {}
                _ => break,
            }
            call.perform(Effect::UseProvider { at, index }).await?;
            call.lane.set(call.lane.get() + 1);
            call.announce(Event::Fallback).await;
            outcome = next.run(call).await;
        }
        outcome
    }
}
