//! Turns to other providers, in order, when one fails.

use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::fault::Fault;
use crate::engine::{
    Builtin, BuiltinKind, Call, Event, Failure, ModelPolicy, ModelStage, Needs, Next, Origin, Outcome, Position,
    Provider, ProviderId, parse,
};
use crate::wire::{ErrorId, effects};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "fallback",
    make: |options, _| {
        let FallbackOptions { providers, should_fallback } = parse(options)?;
        let builtin = Builtin::model(Rc::new(Fallback { should_fallback }));
        let needs = Needs::PROVIDER | Needs::EVERY_ATTEMPT | Needs::FAILURES | Needs::REROUTES;
        Ok(Builtin { alternatives: providers.into_iter().map(Rc::new).collect(), needs, ..builtin })
    },
    effects: &[EFFECTS],
};

effects! {
    const EFFECTS: FallbackEffects by Builtin {
        ShouldFallback { error: ErrorId } -> bool;
        /// Whether the request says that only its own provider can answer it.
        IsBound {} -> bool;
        IsSameObject { one: ProviderId, other: ProviderId } -> bool;
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FallbackOptions {
    providers: Vec<Provider>,
    should_fallback: bool,
}

struct Fallback {
    /// Whether the user gave this function.
    should_fallback: bool,
}

impl Fallback {
    async fn moves_on(&self, call: &Call, at: Position, failure: Failure) -> Result<bool, Failure> {
        let is_provider_at_fault = failure.is_attempt() || failure.origin == Origin::Unavailable;
        if failure.delivered || !is_provider_at_fault || call.ask(at, IsBound {}).await? {
            return Ok(false);
        }
        if self.should_fallback {
            return call.ask(at, ShouldFallback { error: failure.error }).await;
        }
        Ok(Fault::of(call, failure).await.falls_back())
    }
}

/// Two objects that state no credential may have different keys, whatever their `id`.
async fn has_failed(call: &Call, at: Position, id: ProviderId, provider: &Provider) -> Result<bool, Failure> {
    let failed = call.failed_providers.borrow().clone();
    for other in failed {
        let is_twin = provider.credential.is_some() && call.provider(other).await?.identity() == provider.identity();
        if is_twin || call.ask(at, IsSameObject { one: id, other }).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

#[async_trait(?Send)]
impl ModelPolicy for Fallback {
    fn stage(&self) -> ModelStage {
        ModelStage::Fallback
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        let own = || call.plan.alternatives().filter(|(owner, ..)| *owner == at);
        let (mut current, outer) = (next.provider, call.state.has_alternative.get());
        let send = async |provider: ProviderId, has_alternative: bool| {
            call.state.has_alternative.set(has_alternative);
            call.state.skipped_wait.set(false);
            let outcome = next.run_on(call, provider).await;
            call.state.has_alternative.set(outer);
            call.failed_providers.borrow_mut().extend(outcome.is_err().then_some(provider));
            outcome
        };
        let last = own().last().map(|(_, id, _)| id);
        let mut outcome = send(current, true).await;
        for (_, id, provider) in own() {
            let Err(failure) = outcome else { break };
            if has_failed(call, at, id, provider).await? {
                continue;
            }
            if !self.moves_on(call, at, failure).await? {
                break;
            }
            call.announce(Event::Fallback(id)).await;
            current = id;
            outcome = send(id, outer || Some(id) != last).await;
        }
        // A limiter that would have waited has let the call go, for an alternative that was not taken after all.
        match outcome {
            Err(_) if !outer && call.state.skipped_wait.take() => send(current, false).await,
            outcome => outcome,
        }
    }
}
