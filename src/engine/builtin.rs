//! The parts that a built-in can play in a call.

use std::rc::Rc;

use async_trait::async_trait;

use super::{Call, Failure, Gate, Next, NextTool, Outcome, Position, Reply, ToolEnd, ToolOutcome};
use crate::store::Millis;

#[derive(Clone, Default)]
pub struct Builtin {
    pub model: Option<Rc<dyn ModelPolicy>>,
    pub gate: Option<Rc<dyn Gate>>,
    pub tool: Option<Rc<dyn ToolPolicy>>,
    pub observer: Option<Rc<dyn Observer>>,
}

impl Builtin {
    pub fn model(policy: Rc<dyn ModelPolicy>) -> Self {
        Self { model: Some(policy), ..Self::default() }
    }

    pub fn tool(policy: Rc<dyn ToolPolicy>) -> Self {
        Self { tool: Some(policy), ..Self::default() }
    }
}

/// The order of the policies round a provider, outermost first, wherever they were listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ModelStage {
    /// Outside the cache, so that no store holds what was redacted.
    Redaction,
    Cache,
    Budget,
    Fallback,
    Retry,
    /// The engine's own stage, where `onError` sees each failed attempt.
    Report,
    CircuitBreaker,
    /// The engine's own stage, where an attempt passes every [`Gate`].
    Gates,
    Timeout,
}

impl ModelStage {
    /// Whether the stage has to make the provider call itself, which it cannot when the caller does that by hand.
    pub fn needs_provider(self) -> bool {
        matches!(self, Self::Fallback | Self::Timeout)
    }
}

#[async_trait(?Send)]
pub trait ModelPolicy {
    fn stage(&self) -> ModelStage;

    /// Answers, refuses, or runs `next` any number of times. `at` is the policy's place in the user's list.
    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome;

    /// Takes note of a reply that the caller got by hand, with no call under way. The innermost policy is first.
    async fn adopt(&self, _call: &Call, _at: Position, _reply: Reply) -> Result<(), Failure> {
        Ok(())
    }

    /// Advises a caller whose own call to the provider failed. `Err` tells them to give up.
    async fn advise(&self, _call: &Call, _at: Position, _failure: Failure) -> Result<(), Failure> {
        Ok(())
    }
}

/// The order of the policies round a tool, outermost first. They see the final name and validated arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ToolStage {
    Approval,
    Timeout,
}

#[async_trait(?Send)]
pub trait ToolPolicy {
    fn stage(&self) -> ToolStage;

    async fn around(&self, call: &Call, at: Position, next: NextTool<'_>) -> ToolOutcome;
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Request,
    Response(Reply),
    Failed(Failure),
    Retry {
        retry: u32,
        delay_ms: Millis,
    },
    Fallback,
    Aborted,
    /// Something went wrong that the call can do without.
    Degraded(&'a str),
    ToolCall,
    ToolResult(ToolEnd),
}

/// Watches a call, and cannot change it.
#[async_trait(?Send)]
pub trait Observer {
    async fn observe(&self, call: &Call, at: Position, event: Event<'_>);
}
