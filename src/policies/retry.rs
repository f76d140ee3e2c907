//! Calls again after a transient failure, with jittered exponential backoff.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use serde::Deserialize;

use super::fault::Fault;
use crate::engine::{
    Activity, Builtin, BuiltinKind, Call, Event, Failure, Mode, ModelPolicy, ModelStage, Needs, Next, Outcome,
    Position, parse,
};
use crate::store::Millis;
use crate::wire::{ErrorId, effects};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "retry",
    make: |options, _| {
        let needs = Needs::SOLE_RETRY | Needs::EVERY_ATTEMPT | Needs::FAILURES;
        Ok(Builtin::model(Rc::new(parse::<Retry>(options)?)).needing(needs))
    },
    effects: &[EFFECTS],
};

effects! {
    const EFFECTS: RetryEffects by Builtin {
        ShouldRetry { error: ErrorId } -> bool;
        OnRetry { error: ErrorId, attempt: u32, delay_ms: Millis } -> ();
        /// How often a caller who calls the model by hand has retried.
        CountRetries {} -> u32;
        /// Tells that caller to make the retry with this number.
        AdviseRetry { retry: u32 } -> ();
    }
}

/// Each delay is shortened by up to this share, so that calls that failed together do not return together.
const JITTER: f64 = 0.25;

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retry {
    pub max_retries: u32,
    pub base_delay_ms: Millis,
    pub max_delay_ms: Millis,
    /// Whether the user gave these functions.
    pub should_retry: bool,
    pub on_retry: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self { max_retries: 3, base_delay_ms: 1_000, max_delay_ms: 60_000, should_retry: false, on_retry: false }
    }
}

impl Retry {
    /// Waits until the next retry is due, or returns the failure if there is to be none.
    async fn back_off(&self, call: &Call, at: Position, failure: Failure, retries_made: u32) -> Result<(), Failure> {
        let delay_ms = self.delay_after(call, at, failure, retries_made).await?;
        self.wait(call, at, failure, retries_made + 1, delay_ms).await
    }

    /// The delay before the next retry, or the failure if there is to be none.
    pub async fn delay_after(
        &self,
        call: &Call,
        at: Position,
        failure: Failure,
        retries_made: u32,
    ) -> Result<Millis, Failure> {
        if !failure.is_attempt() || failure.delivered || retries_made >= self.max_retries {
            return Err(failure);
        }
        let fault = Fault::of(call, failure).await;
        let wanted = match self.should_retry {
            true => call.ask(at, ShouldRetry { error: failure.error }).await?,
            false => fault.is_retried(),
        };
        let hint_ms = fault.wait_hint_ms.unwrap_or(0);
        if !wanted || hint_ms > self.max_delay_ms {
            return Err(failure);
        }
        Ok(self.delay_ms(retries_made).max(hint_ms))
    }

    /// Announces the retry with that number, and waits until it is due.
    pub async fn wait(
        &self,
        call: &Call,
        at: Position,
        failure: Failure,
        retry: u32,
        delay_ms: Millis,
    ) -> Result<(), Failure> {
        call.announce(Event::Retry { retry, delay_ms }).await;
        if self.on_retry {
            call.ask(at, OnRetry { error: failure.error, attempt: retry, delay_ms }).await?;
        }
        let _time = call.time(Activity::Backoff);
        call.sleep(delay_ms).await;
        Ok(())
    }

    fn delay_ms(&self, retries_made: u32) -> Millis {
        let mut delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(self.base_delay_ms))
            .with_max_delay(Duration::from_millis(self.max_delay_ms))
            .without_max_times()
            .build();
        // After 64 doublings any delay has reached the cap. backon's own jitter only adds, and would pass the cap.
        let delay = delays.nth(retries_made.min(64) as usize).expect("the sequence has no end");
        (delay.as_secs_f64() * 1_000.0 * (1.0 - JITTER * fastrand::f64())).round() as Millis
    }
}

#[async_trait(?Send)]
impl ModelPolicy for Retry {
    fn stage(&self) -> ModelStage {
        ModelStage::Retry
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        let mut retries_made = 0;
        loop {
            match next.run(call).await {
                Err(failure) if call.mode != Mode::Manual => self.back_off(call, at, failure, retries_made).await?,
                outcome => return outcome,
            }
            retries_made += 1;
        }
    }

    async fn advise(&self, call: &Call, at: Position, failure: Failure) -> Result<(), Failure> {
        let retries_made = call.ask(at, CountRetries {}).await?;
        self.back_off(call, at, failure, retries_made).await?;
        call.ask(at, AdviseRetry { retry: retries_made + 1 }).await
    }
}
