//! A model call whose caller talks to the provider: the same call, suspended where the provider would be.

use super::attempts::Sending;
use super::effects::HandOver;
use super::model_call::{after_response, before_request, policies};
use super::{Call, Failure, Needs, OWN_PROVIDER, Origin, Outcome, Reply, record};

/// Runs up to the provider, and on from there when the caller reports back. A hit or a refusal ends it early.
pub async fn run(call: &Call) -> Result<(), Failure> {
    let outcome = call.unless_abandoned(async {
        before_request(call).await?;
        let reply = policies(call).await?;
        if call.attempts.count() > 0 { finish(call, reply).await } else { Ok(reply) }
    });
    end(call, outcome.await).await
}

/// The caller reports back with no call under way. `request_is_final` tells whether the context has been through
/// the hooks: if not, nobody knows which request a reply answers.
pub async fn report_back(call: &Call, request_is_final: bool) -> Result<(), Failure> {
    let mut is_hit = false;
    let outcome = call.unless_abandoned(async {
        let sending = Sending::start(call, OWN_PROVIDER);
        let outcome = call.perform_as(Origin::Provider, HandOver {}).await;
        sending.end(outcome).await;
        let reply = outcome?;
        is_hit = reply.cached;
        let knows_request = request_is_final || call.plan.order.before_request.is_empty();
        for step in call.plan.policies.iter().rev() {
            if knows_request || step.needs.contains(Needs::CHECKS) {
                step.policy.adopt(call, step.at, reply).await?;
            }
        }
        finish(call, reply).await
    });
    let outcome = outcome.await;
    // A hit had its record when it was found.
    if is_hit { outcome.map(drop) } else { end(call, outcome).await }
}

/// The caller's own failure is shown and advised on, and is theirs to throw.
async fn end(call: &Call, outcome: Outcome) -> Result<(), Failure> {
    let Some(failure) = outcome.err().filter(|failure| failure.origin == Origin::Provider) else {
        record::settle(call, outcome).await;
        return outcome.map(drop);
    };
    let shown = call.unless_abandoned(call.show(failure)).await;
    record::settle(call, outcome).await;
    shown?;
    call.unless_abandoned(advise(call, failure)).await
}

async fn advise(call: &Call, failure: Failure) -> Result<(), Failure> {
    for step in &call.plan.policies {
        step.policy.advise(call, step.at, failure).await?;
    }
    Ok(())
}

async fn finish(call: &Call, reply: Reply) -> Outcome {
    after_response(call).await.map(|()| reply)
}
