//! How a call ends, reduced to what decisions need.

use serde::Serialize;
use serde_json::{Map, Value};

use super::{ErrorId, Thrown};

pub type Outcome = Result<Reply, Failure>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub finish: FinishReason,
    pub usage: Option<Usage>,
    pub cached: bool,
    /// Whether a tool call came with arguments that cannot be read.
    pub garbled: bool,
}

impl Reply {
    /// What the provider charged for this reply, if it said.
    pub fn billed(&self) -> Option<Usage> {
        if self.cached { Some(Usage::default()) } else { self.usage }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FinishReason {
    #[default]
    Stop,
    ToolCalls,
    Length,
    ContentFilter,
    Error,
}

impl FinishReason {
    pub const ALL: [Self; 5] = [Self::Stop, Self::ToolCalls, Self::Length, Self::ContentFilter, Self::Error];

    pub fn name(self) -> &'static str {
        ["stop", "tool_calls", "length", "content_filter", "error"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub prompt: u64,
    pub completion: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.prompt + self.completion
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
    Shunned,
    /// A policy refuses the call, whichever the provider.
    Refused,
    /// The user's own code threw.
    Hook,
    /// The caller gave up. The host knows their reason, so the error id means nothing.
    Aborted,
}

impl Failure {
    pub const ABORTED: Self = Self { error: ErrorId(0), origin: Origin::Aborted, delivered: false };

    pub fn new(origin: Origin, thrown: Thrown) -> Self {
        Self { error: thrown.error, origin, delivered: thrown.delivered }
    }

    /// Whether a request went out, as opposed to being stopped on the way.
    pub fn is_attempt(&self) -> bool {
        matches!(self.origin, Origin::Provider | Origin::Timeout)
    }

    /// Whether the provider may have done, and charged for, some of the work.
    pub fn may_be_billed(&self) -> bool {
        self.delivered || matches!(self.origin, Origin::Timeout | Origin::Aborted)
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

    pub fn invalid_option(message: impl Into<String>) -> Self {
        Self::new("INVALID_OPTION", message)
    }

    /// For a policy that cannot decide without its store, and so lets nothing through.
    pub fn store_unavailable(policy: &str, cause: &crate::store::StoreError) -> Self {
        Self::new("STORE_UNAVAILABLE", format!("\"{policy}\" cannot reach its store: {cause}"))
    }
}
