//! The parts that a built-in can play in a call.

use std::any::Any;
use std::rc::Rc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use super::tool_call::{Rejection, Role};
use super::{
    Call, CallRecord, Failure, Gate, Next, NextTool, Outcome, Position, Provider, ProviderId, Refusal, Reply, ToolEnd,
    ToolOutcome, ToolRun,
};
use crate::prices::Prices;
use crate::store::{Millis, Registration, Store};
use crate::wire::Group;

/// Registers a kind of built-in: its name in the host, how to make one, and the effects that it performs.
pub struct BuiltinKind {
    pub name: &'static str,
    pub make: fn(options: &str, store: Rc<dyn Store>) -> Result<Builtin, Refusal>,
    pub effects: &'static [Group],
}

/// Reads options whose types the host has already checked.
pub fn parse<T: DeserializeOwned>(options: &str) -> Result<T, Refusal> {
    serde_json::from_str(options).map_err(|error| Refusal::invalid_option(error.to_string()))
}

bitflags::bitflags! {
    /// What a built-in needs of the engine and its host. A list pays only for what its built-ins ask for.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Needs: u32 {
        /// To make the provider call itself, which it cannot when the caller does that by hand.
        const PROVIDER = 1;
        /// To send a call to a provider other than its own.
        const REROUTES = 1 << 28;
        /// To answer in the provider's place, and to let an attempt outlive its caller for the sake of others.
        const SHARED_ATTEMPTS = 1 << 1;
        /// To cancel an attempt, or a tool, while the caller still waits.
        const CANCELLED_ATTEMPTS = 1 << 2;
        const CANCELLED_TOOLS = 1 << 3;
        /// To keep tools from running, which it cannot when the caller runs them by hand.
        const TOOL_RUNS = 1 << 24;
        /// To see every request, so that no SDK beneath may retry unseen.
        const EVERY_ATTEMPT = 1 << 4;
        /// To be the only one that retries, so that nothing outside the list does too.
        const SOLE_RETRY = 1 << 5;
        /// To have a reply that holds nothing but a failure count as one.
        const FAILURES = 1 << 6;
        /// An estimate for each reply without usage.
        const USAGE = 1 << 7;
        /// To know which model answered, for its price.
        const COST = 1 << 20;
        /// To apply to sub-agents too.
        const INHERITANCE = 1 << 8;
        /// To know the call inside whose attempt a call is made: [`super::CallState::enclosing`].
        const ENCLOSING_CALL = 1 << 9;
        /// To rewrite all text that leaves, and the chunks that come back.
        const REDACTION = 1 << 10;
        /// To send less than the whole conversation, and to refuse tool calls in the chunks that come back.
        const EDITS = 1 << 17;
        /// To have a stream that nobody reads ended soon, because it holds a place that others may be waiting for.
        const PROMPT_READERS = 1 << 11;
        /// To have the last word on a call's text, so that no reply gets round it.
        const CHECKS = 1 << 29;
        /// To refuse or replace messages, which logs and traces must then not have quoted.
        const CHECKED_REQUESTS = 1 << 30;
        /// To hold chunks back, and to replace their text.
        const CHECKED_REPLIES = 1 << 31;
    }
}

#[derive(Clone, Default)]
pub struct Builtin {
    pub model: Option<Rc<dyn ModelPolicy>>,
    /// What acts in place of `model` in an embedding call.
    pub embedding: Option<Rc<dyn ModelPolicy>>,
    pub gate: Option<Rc<dyn Gate>>,
    pub tool: Option<Rc<dyn ToolPolicy>>,
    pub observer: Option<Rc<dyn Observer>>,
    pub needs: Needs,
    /// The stored state that it uses.
    pub registration: Option<Registration>,
    /// Providers that it may send a call to, in place of the call's own.
    pub alternatives: Vec<Rc<Provider>>,
}

impl Builtin {
    pub fn model(policy: Rc<dyn ModelPolicy>) -> Self {
        Self { model: Some(policy), ..Self::default() }
    }

    pub fn tool(policy: Rc<dyn ToolPolicy>) -> Self {
        Self { tool: Some(policy), ..Self::default() }
    }

    pub fn gate(gate: Rc<dyn Gate>) -> Self {
        Self { gate: Some(gate), ..Self::default() }
    }

    pub fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }
}

/// The order of the policies round a provider, outermost first, wherever they were listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ModelStage {
    /// These two read the conversation, so they come before anything that edits it.
    LoopGuard,
    ToolSearch,
    /// Outside the cache, so that no store holds what was redacted.
    Redaction,
    /// Inside redaction, so that a check can be kept from what that hides. Outside the cache, so that it sees hits.
    Guardrail,
    /// Inside redaction, so that no cut splits what it would find and no summariser sees it. Limits count what is sent.
    Context,
    Cache,
    /// Where a call passes the gates that count it once, whatever retry and fallback do.
    Quota,
    Fallback,
    Retry,
    /// Inside retry, so that a call moves to another member before it waits.
    Pool,
    /// The engine's own stage, where `onError` sees each failed attempt.
    Report,
    /// The user's `wrapAttempt` layers.
    AttemptLayers,
    CircuitBreaker,
    /// The engine's own stage, from which a request that its provider has mended goes out again.
    Resend,
    /// Where each attempt passes the budgets, and the gates that guard the provider.
    RateLimit,
    Timeout,
}

#[async_trait(?Send)]
pub trait ModelPolicy: Any {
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
    /// It needs only a name, so it also acts among the layers, and on the tools that a model is offered.
    Access,
    /// Outside all that can answer for a tool. It only reads results, so a tool that runs without it escapes nothing:
    /// the next request has the result too.
    Guardrail,
    Approval,
    /// Inside approval, so that a saved result is given only where the tool could have run.
    Cache,
    Retry,
    /// Inside retry, so that every run of the tool counts.
    Limit,
    Timeout,
}

#[async_trait(?Send)]
pub trait ToolPolicy {
    fn stage(&self) -> ToolStage;

    /// Refuses every call of that name and role. The answer must never change, because the host remembers it.
    fn screen(&self, _name: &str, _role: Role) -> Option<Rejection> {
        None
    }

    /// Answers, refuses, or runs `next` any number of times. `at` is the policy's place in the user's list.
    async fn around(&self, call: &Call, at: Position, run: &ToolRun, next: NextTool<'_>) -> ToolOutcome;

    /// Sees a result that the caller got by hand.
    async fn adopt(&self, _call: &Call, _at: Position) -> Result<(), Failure> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Request,
    /// The guardrails have passed the request's messages.
    RequestChecked,
    /// A guardrail has blocked a tool's result, with this message. The run goes on.
    Blocked(&'a str),
    /// A model call has ended, however it did.
    Settled(&'a CallRecord),
    Failed(Failure),
    Retry {
        retry: u32,
        delay_ms: Millis,
    },
    Fallback(ProviderId),
    /// A tool call was given up.
    Aborted,
    /// Something went wrong that the call can do without.
    Degraded(&'a str),
    ToolCall,
    ToolResult(ToolEnd),
}

/// Watches a call, and cannot change it.
#[async_trait(?Send)]
pub trait Observer {
    /// The prices that the user gave it, if any.
    fn prices(&self) -> Option<&Prices> {
        None
    }

    async fn observe(&self, call: &Call, at: Position, event: Event<'_>);
}
