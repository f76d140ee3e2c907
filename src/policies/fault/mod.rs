//! Tells whose fault an error is, and so what retry, fallback and the breaker do about it.

mod rules;
#[cfg(test)]
mod tests;

use regex::Regex;
use serde::Deserialize;

use super::wait_hint;
use crate::engine::effects::DescribeError;
use crate::engine::{Call, Failure, Origin};
use crate::store::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Too many requests or tokens, for now.
    Throttled,
    /// Overload, a server fault, the network or a timeout.
    Transient,
    /// The model wrote a tool call or JSON that its server could not read. It may do better next time.
    BadOutput,
    /// Out of credit, of today's quota, or of memory for the model. Waiting a minute changes nothing.
    Exhausted,
    /// This provider refuses the key, the model, or something in the request that another may take.
    Rejected,
    /// The prompt does not fit this model's window. Another model's may be larger.
    TooLong,
    /// The request itself is at fault, wherever it is sent.
    Invalid,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: Kind,
    pub wait_hint_ms: Option<Millis>,
}

/// One error of a `cause` chain, as the host describes it. What the error lacks is empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Link {
    pub name: String,
    pub message: String,
    pub status: Option<u16>,
    /// Its `code`, its `type`, and a `status` that is a word.
    pub codes: Vec<String>,
    pub body: String,
    /// The `x-should-retry` header.
    pub should_retry: String,
    pub retry_after: String,
    pub retry_after_ms: String,
    /// The verdict of the library that made the error.
    pub retryable: Option<bool>,
}

pub async fn describe(call: &Call, failure: Failure) -> Vec<Link> {
    let chain = call.host.perform(DescribeError { error: failure.error }).await;
    chain.ok().and_then(|chain| serde_json::from_str(&chain).ok()).unwrap_or_default()
}

pub fn is_block(chain: &[Link]) -> bool {
    chain.iter().any(|link| link.name == "GuardrailError")
}

impl Fault {
    pub async fn of(call: &Call, failure: Failure) -> Self {
        if failure.origin == Origin::Timeout {
            return Self { kind: Kind::Transient, wait_hint_ms: None };
        }
        Self::classify(&describe(call, failure).await, call.host.now())
    }

    /// The body counts before the status, the status before a code, and the message only when there is nothing else.
    pub fn classify(chain: &[Link], now: Millis) -> Self {
        // The block of a pipeline that stands in for the provider is final, whatever its reason or its cause says.
        if is_block(chain) {
            return Self { kind: Kind::Invalid, wait_hint_ms: None };
        }
        let kind = rules::RULES.into_iter().find_map(|rule| chain.iter().find_map(rule));
        Self { kind: kind.unwrap_or(Kind::Unknown), wait_hint_ms: chain.iter().find_map(|link| link.wait_hint(now)) }
    }

    /// Whether the same request may succeed at the same provider after a wait.
    pub fn is_retried(&self) -> bool {
        matches!(self.kind, Kind::Throttled | Kind::Transient | Kind::BadOutput)
    }

    /// Whether another provider may answer the request.
    pub fn falls_back(&self) -> bool {
        self.kind != Kind::Invalid
    }

    /// Whether other callers' requests would fail too. One caller's prompt must not shut the others out.
    pub fn counts_against_provider(&self) -> bool {
        matches!(self.kind, Kind::Throttled | Kind::Transient | Kind::Exhausted | Kind::Unknown)
    }
}

impl Link {
    /// Genkit's plugin for OpenAI keeps most statuses only in its message, as in "UNKNOWN: 502 Bad gateway".
    fn status(&self) -> Option<u16> {
        let in_message = || self.genkit_message()?.split(' ').next()?.parse().ok().filter(|status| *status < 600);
        self.status.or_else(in_message)
    }

    fn genkit_message(&self) -> Option<&str> {
        self.message.split_once(": ").filter(|_| self.name == "GenkitError").map(|(_, message)| message)
    }

    fn wait_hint(&self, now: Millis) -> Option<Millis> {
        wait_hint::from_millis(&self.retry_after_ms)
            .or_else(|| wait_hint::from_retry_after(&self.retry_after, now))
            .or_else(|| wait_hint::from_body(&self.body))
            .or_else(|| wait_hint::from_body(&self.message))
    }

    /// Its codes and its name.
    fn words(&self) -> impl Iterator<Item = &str> {
        self.codes.iter().chain([&self.name]).map(String::as_str)
    }

    fn mentions(&self, pattern: &Regex) -> bool {
        self.codes.iter().chain([&self.body, &self.message]).any(|text| pattern.is_match(text))
    }
}
