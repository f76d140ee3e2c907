//! A model call whose caller talks to the provider: the same call, suspended where the provider would be.

use super::effects::HandOver;
use super::model_call::{after_response, before_request, policies};
use super::{Call, Event, Failure, Origin, Reply};

/// Runs up to the provider, and on from there when the caller reports back. A hit or a refusal ends it early.
pub async fn run(call: &Call) -> Result<(), Failure> {
    call.unless_abandoned(async {
        before_request(call).await?;
        let outcome = policies(call).await;
        match outcome {
            _ if call.attempts.count() == 0 => outcome.map(drop),
            Ok(reply) => finish(call, reply).await,
            Err(failure) => failed(call, failure).await,
        }
    })
    .await
}

/// The caller reports back with no call under way. `request_is_final` tells whether the context has been through
/// the hooks: if not, nobody knows which request a reply answers.
pub async fn report_back(call: &Call, request_is_final: bool) -> Result<(), Failure> {
    call.unless_abandoned(async {
        let reply = match call.perform_as(Origin::Provider, HandOver {}).await {
            Ok(reply) => reply,
            Err(failure) => return failed(call, failure).await,
        };
        if request_is_final || call.plan.order.before_request.is_empty() {
            for step in call.plan.policies.iter().rev() {
                step.policy.adopt(call, step.at, reply).await?;
            }
        }
        finish(call, reply).await
    })
    .await
}

async fn failed(call: &Call, failure: Failure) -> Result<(), Failure> {
    call.show(failure).await?;
    for step in &call.plan.policies {
        step.policy.advise(call, step.at, failure).await?;
    }
    Ok(())
}

async fn finish(call: &Call, reply: Reply) -> Result<(), Failure> {
    after_response(call).await?;
    call.announce(Event::Response(reply)).await;
    Ok(())
}
