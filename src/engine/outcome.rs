//! How a call ends, reduced to what decisions need.

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Charge, Usage};
use crate::wire::{ErrorId, choice, record};

pub type Outcome = Result<Reply, Failure>;

record! {
    /// A reply, reduced to what decisions need.
    #[derive(Copy, Eq)]
    pub struct Reply {
        finish: FinishReason,
        usage: Option<Usage>,
        /// The estimate for a reply without usage, if the list needs one.
        generated_tokens: u64,
        cached: bool,
        /// Whether a tool call came with arguments that cannot be read.
        garbled: bool,
        /// Whether it has neither text nor tool calls.
        empty: bool,
    }
}

impl Reply {
    pub fn charge(&self) -> Charge {
        match self.usage {
            _ if self.cached => Charge::Nothing,
            // Some servers count the prompt and not the reply.
            Some(usage) if usage.completion_tokens == 0 && self.generated_tokens > 0 => {
                Charge::Reported(Usage { completion_tokens: self.generated_tokens, estimated: true, ..usage })
            }
            Some(usage) => Charge::Reported(usage),
            None => Charge::Unreported { generated_tokens: Some(self.generated_tokens) },
        }
    }
}

choice! {
    pub enum FinishReason {
        Stop = "stop",
        ToolCalls = "tool_calls",
        Length = "length",
        ContentFilter = "content_filter",
        Error = "error",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    pub error: ErrorId,
    pub origin: Origin,
    /// Whether content has reached a reader, after which nothing may be tried again.
    pub delivered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The provider or tool failed.
    Provider,
    /// It was cancelled for taking too long.
    Timeout,
    /// A policy keeps calls from this provider for now. Another provider may do.
    Unavailable,
    /// A policy refuses the call, whichever the provider.
    Refused,
    /// The user's own code threw.
    Hook,
    /// The caller gave up. The host knows their reason, so the error id means nothing.
    Aborted,
}

impl Failure {
    pub const ABORTED: Self = Self { error: ErrorId(0), origin: Origin::Aborted, delivered: false };

    /// Whether a request went out, as opposed to being stopped on the way.
    pub fn is_attempt(&self) -> bool {
        matches!(self.origin, Origin::Provider | Origin::Timeout)
    }
}

/// An error of the engine's own. `code` picks the JavaScript class, and `details` become its properties.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: &'static str,
    pub message: String,
    pub details: Map<String, Value>,
}

impl Refusal {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), details: Map::new() }
    }

    /// Adds a property, unless its value is `None`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.details.extend(Some((name.to_owned(), value.into())).filter(|(_, value)| !value.is_null()));
        self
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a refusal serialises")
    }

    pub fn invalid_option(message: impl Into<String>) -> Self {
        Self::new("INVALID_OPTION", message)
    }

    /// For a policy that cannot decide without its store, and so lets nothing through.
    pub fn store_unavailable(policy: &str, cause: &crate::store::StoreError) -> Self {
        Self::new("STORE_UNAVAILABLE", format!("\"{policy}\" cannot reach its store: {cause}"))
    }
}

impl From<crate::store::NameClash> for Refusal {
    fn from(clash: crate::store::NameClash) -> Self {
        Self::invalid_option(clash.to_string())
    }
}
