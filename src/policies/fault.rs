//! Tells what kind of failure an error is, for OpenAI, Anthropic, Gemini, the AI SDK, Genkit and `fetch` alike.

use std::sync::LazyLock;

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
    /// Out of credit, or of today's quota. Waiting a minute changes nothing.
    Exhausted,
    /// The provider refuses this key or model, or a request that is larger than this account's whole limit.
    Rejected,
    /// The request itself is at fault.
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

impl Fault {
    pub async fn of(call: &Call, failure: Failure) -> Self {
        if failure.origin == Origin::Timeout {
            return Self { kind: Kind::Transient, wait_hint_ms: None };
        }
        Self::classify(&describe(call, failure).await, call.host.now())
    }

    /// The body counts before the status, the status before a code, and the message only when there is nothing else.
    pub fn classify(chain: &[Link], now: Millis) -> Self {
        let first = |rule: fn(&Link) -> Option<Kind>| chain.iter().find_map(rule);
        let kind = [by_body, by_status, by_code, by_message].into_iter().find_map(first);
        Self { kind: kind.unwrap_or(Kind::Unknown), wait_hint_ms: chain.iter().find_map(|link| link.wait_hint(now)) }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self.kind, Kind::Throttled | Kind::Transient)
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

    fn mentions(&self, pattern: &Regex) -> bool {
        self.codes.iter().chain([&self.body, &self.message]).any(|text| pattern.is_match(text))
    }
}

fn any_of(signs: &[&str]) -> Regex {
    Regex::new(&format!("(?i-u){}", signs.join("|"))).expect("the pattern is valid")
}

/// Finds the failures that look like a rate limit or a bad request, and are neither.
fn by_body(link: &Link) -> Option<Kind> {
    static EXHAUSTED: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[
            "insufficient_quota|billing_error|billing_hard_limit|usage_limit_exceeded|BUDGET_EXCEEDED",
            "credit[ _]balance|spend(ing)?[ _](limit|cap)|API usage limits",
            r#"quota_?(id|limit)[\\"':\s]+[\w-]*(PerDay|Daily)"#,
            r"per day \((RPD|TPD)\)",
            // Gemini's per-minute 429 uses this sentence too. Only the link after it shows an empty OpenAI account.
            r"exceeded your current quota[ -~]{0,160}openai\.com",
        ])
    });
    // The message of a bad request may quote the request, so only its first words count.
    static OUT_OF_CREDIT: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[
            r#"(^|^(\w+: )?400 |"message": ?")(Your credit balance is too low|You have reached your specified)"#,
            "^billing_hard_limit_reached$",
        ])
    });
    static NEVER_FITS: LazyLock<Regex> = LazyLock::new(|| any_of(&[r"Request too large for [ -~]{0,200} per min"]));
    match link.status() {
        Some(402) => Some(Kind::Exhausted),
        Some(400 | 404 | 413 | 422) => link.mentions(&OUT_OF_CREDIT).then_some(Kind::Exhausted),
        Some(500..) => None,
        _ if link.mentions(&EXHAUSTED) => Some(Kind::Exhausted),
        _ => link.mentions(&NEVER_FITS).then_some(Kind::Rejected),
    }
}

/// A failure inside a stream has status 200, or none.
fn by_status(link: &Link) -> Option<Kind> {
    Some(match (link.status().filter(|status| *status >= 400)?, link.should_retry.as_str()) {
        (400 | 413 | 422, verdict) if verdict != "true" => Kind::Invalid,
        (_, "false") => Kind::Rejected,
        (429, _) => Kind::Throttled,
        (_, "true") => Kind::Transient,
        (501 | 505, _) => Kind::Rejected,
        (408 | 409 | 500.., _) => Kind::Transient,
        _ => Kind::Rejected,
    })
}

fn by_code(link: &Link) -> Option<Kind> {
    let named = link.codes.iter().chain([&link.name]).find_map(|code| match code.as_str() {
        "rate_limit_error" | "rate_limit_exceeded" | "slow_down" | "RESOURCE_EXHAUSTED" | "RATE_LIMITED" => {
            Some(Kind::Throttled)
        }
        // Providers, inside a stream.
        "overloaded_error" | "api_error" | "timeout_error" | "server_error" | "server_is_overloaded"
        // Google and Genkit.
        | "UNAVAILABLE" | "DEADLINE_EXCEEDED" | "INTERNAL" | "ABORTED"
        // Sockets and DNS, in Node and Bun.
        | "ECONNRESET" | "ECONNREFUSED" | "ECONNABORTED" | "ETIMEDOUT" | "EPIPE" | "ENOTFOUND" | "EAI_AGAIN"
        | "ENETUNREACH" | "ENETDOWN" | "EHOSTUNREACH" | "ERR_STREAM_PREMATURE_CLOSE" | "ConnectionRefused"
        | "ConnectionClosed" | "UND_ERR_SOCKET" | "UND_ERR_CLOSED" | "UND_ERR_CONNECT_TIMEOUT"
        | "UND_ERR_HEADERS_TIMEOUT" | "UND_ERR_BODY_TIMEOUT"
        | "APIConnectionError" | "APIConnectionTimeoutError" | "TimeoutError"
        // Our own.
        | "TIMEOUT" | "INCOMPLETE_STREAM" => Some(Kind::Transient),
        "invalid_request_error" | "request_too_large" | "context_length_exceeded" | "INVALID_REQUEST"
        | "INVALID_ARGUMENT" | "OUT_OF_RANGE" | "REQUEST_TOO_LARGE"
        | "INVALID_OPTION" | "PRINCIPAL_REQUIRED" | "AbortError" | "APIUserAbortError" => Some(Kind::Invalid),
        "authentication_error" | "permission_error" | "not_found_error" | "UNAUTHENTICATED" | "PERMISSION_DENIED"
        | "NOT_FOUND" | "FAILED_PRECONDITION" | "UNIMPLEMENTED" | "CIRCUIT_OPEN" | "INVALID_REPLY" => {
            Some(Kind::Rejected)
        }
        _ => None,
    });
    let failed_fetch = link.name == "TypeError" && matches!(link.message.as_str(), "fetch failed" | "terminated");
    let broke_off = failed_fetch
        || link.genkit_message() == Some("Connection error.")
        // Gemini's SDK, for a stream that closes in the middle of an event.
        || link.message.starts_with("Incomplete JSON segment");
    named.or((broke_off || link.retryable == Some(true)).then_some(Kind::Transient))
}

fn by_message(link: &Link) -> Option<Kind> {
    static TRANSIENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)rate.?limit|\b503\b|timeout|timed.out").expect("the pattern is valid"));
    TRANSIENT.is_match(&link.message).then_some(Kind::Transient)
}
