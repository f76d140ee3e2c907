//! The built-ins of the model call. Each has a file or folder of its own.

pub mod admission;
pub mod budget;
pub mod cache;
pub mod calendar;
pub mod circuit_breaker;
pub mod fallback;
pub mod fault;
mod forecast;
pub mod guardrail;
pub mod limit_value;
pub mod logging;
pub mod pool;
pub mod rate_limit;
pub mod redaction;
pub mod retry;
pub mod scope;
pub mod spend;
pub mod timeout;
pub mod tokens;
mod wait_hint;

use crate::engine::{BuiltinKind, Call, Failure};

pub const KINDS: &[BuiltinKind] = &[
    budget::KIND,
    cache::KIND,
    circuit_breaker::KIND,
    fallback::KIND,
    guardrail::KIND,
    logging::KIND,
    pool::KIND,
    rate_limit::KIND,
    redaction::KIND,
    retry::KIND,
    spend::KIND,
    timeout::KIND,
];

/// What a failure says of the provider. A refusal says nothing, even if it comes from a pipeline that stands in for
/// the provider: it may concern one principal alone.
async fn provider_fault(call: &Call, failure: Failure) -> Option<fault::Fault> {
    const REFUSALS: [&str; 6] =
        ["BLOCKED", "RATE_LIMITED", "REQUEST_TOO_LARGE", "BUDGET_EXCEEDED", "PRINCIPAL_REQUIRED", "STORE_UNAVAILABLE"];
    if !failure.is_attempt() {
        return None;
    }
    let chain = fault::describe(call, failure).await;
    let is_refusal =
        |link: &fault::Link| link.status.is_none() && link.codes.iter().any(|code| REFUSALS.contains(&&**code));
    (!chain.iter().any(is_refusal)).then(|| fault::Fault::classify(&chain, call.host.now()))
}
