//! Stops calling a provider that keeps failing, and tries it again with one call at a time.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;

use async_trait::async_trait;
use lru::LruCache;
use serde::Deserialize;

use super::fault::Fault;
use super::provider_fault;
use crate::engine::{
    Builtin, BuiltinKind, Call, ModelPolicy, ModelStage, Needs, Next, Origin, Outcome, Position, Refusal, parse,
};
use crate::store::{Key, Millis};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "circuit-breaker",
    make: |options, _| {
        Ok(Builtin::model(Rc::new(parse::<CircuitBreaker>(options)?)).needing(Needs::EVERY_ATTEMPT | Needs::FAILURES))
    },
    effects: &[],
};

/// Only failing providers are remembered, and at most this many.
const MAX_CIRCUITS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CircuitBreaker {
    failure_threshold: u32,
    reset_timeout_ms: Millis,
    #[serde(skip)]
    circuits: RefCell<LruCache<Key, Circuit>>,
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self { failure_threshold: 5, reset_timeout_ms: 30_000, circuits: RefCell::new(LruCache::sparse(MAX_CIRCUITS)) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Circuit {
    failures_in_a_row: u32,
    /// When it last opened, or last let a trial call through.
    opened_at: Option<Millis>,
}

/// The one call that a cooled circuit lets through. If it ends without a verdict, the next call may try at once.
struct Trial<'a> {
    breaker: &'a CircuitBreaker,
    provider: Key,
    started_at: Millis,
    had_opened_at: Millis,
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        let mut circuits = self.breaker.circuits.borrow_mut();
        if let Some(circuit) = circuits.get_mut(&self.provider).filter(|c| c.opened_at == Some(self.started_at)) {
            circuit.opened_at = Some(self.had_opened_at);
        }
    }
}

impl CircuitBreaker {
    /// Lets a call through, or tells how long the circuit stays open.
    fn admit(&self, provider: Key, now: Millis) -> Result<Option<Trial<'_>>, Millis> {
        let mut circuits = self.circuits.borrow_mut();
        let Some(Circuit { opened_at: Some(opened_at), .. }) = circuits.get_mut(&provider) else { return Ok(None) };
        // After a step back of the clock, the wait starts again instead of growing by the step.
        *opened_at = now.min(*opened_at);
        match (*opened_at + self.reset_timeout_ms).saturating_sub(now) {
            0 => {
                let had_opened_at = std::mem::replace(opened_at, now);
                Ok(Some(Trial { breaker: self, provider, started_at: now, had_opened_at }))
            }
            wait_ms => Err(wait_ms),
        }
    }

    fn record(&self, provider: Key, healthy: bool, now: Millis) {
        let mut circuits = self.circuits.borrow_mut();
        if healthy {
            circuits.pop(&provider);
            return;
        }
        let circuit = circuits.get_or_insert_mut(provider, Circuit::default);
        circuit.failures_in_a_row = circuit.failures_in_a_row.saturating_add(1);
        circuit.opened_at = (circuit.failures_in_a_row >= self.failure_threshold).then_some(now);
    }
}

#[async_trait(?Send)]
impl ModelPolicy for CircuitBreaker {
    fn stage(&self) -> ModelStage {
        ModelStage::CircuitBreaker
    }

    async fn around(&self, call: &Call, _: Position, next: Next<'_>) -> Outcome {
        let provider = call.provider(next.provider).await?;
        let identity = provider.identity();
        let trial = match self.admit(identity, call.host.now()) {
            Ok(trial) => trial,
            Err(wait_ms) => {
                let message = format!(
                    "Circuit open: provider \"{}\" failed {} times in a row, and is tried again in {wait_ms} ms",
                    provider.name, self.failure_threshold
                );
                let refusal = Refusal::new("CIRCUIT_OPEN", message).with("retryAfterMs", wait_ms);
                return Err(call.raise(Origin::Unavailable, refusal).await);
            }
        };
        let outcome = next.run(call).await;
        let healthy = match outcome {
            Ok(_) => Some(true),
            // One caller's bad request says nothing of the provider, and must not shut the others out.
            Err(failure) => provider_fault(call, failure).await.filter(Fault::counts_against_provider).map(|_| false),
        };
        drop(trial);
        if let Some(healthy) = healthy {
            self.record(identity, healthy, call.host.now());
        }
        outcome
    }
}
