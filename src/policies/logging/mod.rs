//! Logs what calls do, as `tracing` events. Conversation text stays out unless the user asks for it.

mod line;

use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;
use tracing::{error, info, warn};

pub use self::line::Format;
use super::fault;
use super::redaction::scrub;
use crate::engine::effects::{DescribeEnd, Summarize};
use crate::engine::{
    Builtin, BuiltinKind, CacheMiss, Call, CallOutcome, CallRecord, Event, Failure, FinishReason, Observer, Origin,
    Position, ToolEnd, parse,
};
use crate::wire::effects;

pub const KIND: BuiltinKind = BuiltinKind {
    name: "logging",
    make: |options, _| Ok(Builtin { observer: Some(Rc::new(parse::<Logging>(options)?)), ..Builtin::default() }),
    effects: &[EFFECTS],
};

effects! {
    const EFFECTS: LoggingEffects by Builtin {
        Log { line: String } -> ();
        /// The text with placeholders for what the call's redaction hides.
        Conceal { text: String } -> String;
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    #[default]
    Info,
    Warn,
    Error,
    Silent,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Logging {
    pub level: Level,
    #[serde(default = "Format::for_stderr")]
    pub format: Format,
    pub content: bool,
}

/// What the host tells of a request, reply or tool call.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Summary {
    provider: Option<String>,
    messages: Option<u64>,
    tools: Option<u64>,
    inputs: Option<u64>,
    tool: Option<String>,
    tool_call_id: Option<String>,
    failed: bool,
    content: Option<String>,
}

impl Logging {
    async fn summary(&self, call: &Call, at: Position, is_end: bool) -> Summary {
        let answer = call.host.perform(Summarize { is_end, content: self.content }).await;
        let summary: Summary = answer.map(|answer| answer.read()).unwrap_or_default();
        let content = match summary.content {
            Some(text) if self.content => call.host.ask(at, Conceal { text }).await.ok(),
            _ => None,
        };
        Summary { content: content.as_deref().map(scrub), ..summary }
    }

    fn line(&self, call: &Call, emit: impl FnOnce()) -> String {
        self.format.capture(call.host.now(), call.id(), emit)
    }

    async fn request(&self, call: &Call, at: Position) -> String {
        let Summary { provider, messages, tools, inputs, content, .. } = self.summary(call, at, false).await;
        self.line(call, || info!(provider, messages, tools, inputs, content, "request"))
    }

    /// One line with all that the record tells. A call that failed at once has had its line, unless its reply was refused.
    async fn settled(&self, call: &Call, at: Position, record: &CallRecord) -> Option<String> {
        let CallRecord { outcome, usage, times, attempts, .. } = *record;
        let is_answered = matches!(outcome, CallOutcome::Ok | CallOutcome::Cached);
        let message = match outcome {
            CallOutcome::Ok | CallOutcome::Cached => "response",
            CallOutcome::Aborted => "aborted",
            CallOutcome::Refused if usage.total() > 0 => outcome.name(),
            _ if attempts > 1 || times.queue_ms > 0 => outcome.name(),
            _ => return None,
        };
        let content = if self.content && is_answered { self.summary(call, at, true).await.content } else { None };
        let some = |count: u64| Some(count).filter(|count| *count > 0);
        let is_counted = usage.total() > 0;
        Some(self.line(call, || {
            info!(
                durationMs = times.total_ms,
                finishReason = record.finish_reason.map(FinishReason::name),
                cached = is_answered.then_some(outcome == CallOutcome::Cached),
                inputs = record.embeddings.map(|embeddings| embeddings.inputs),
                reusedInputs = record.embeddings.map(|embeddings| embeddings.reused),
                retries = attempts.saturating_sub(1),
                promptTokens = is_counted.then_some(usage.prompt_tokens),
                completionTokens = is_counted.then_some(usage.completion_tokens),
                totalTokens = is_counted.then_some(usage.total()),
                cacheReadTokens = some(usage.cache_read_tokens),
                cacheWriteTokens = some(usage.cache_write_tokens),
                reasoningTokens = some(usage.reasoning_tokens),
                estimated = usage.estimated.then_some(true),
                cost = record.cost.filter(|cost| *cost > 0.0),
                model = record.model,
                requestId = record.request_id,
                cacheMiss = record.cache_miss.map(CacheMiss::name),
                hooksMs = some(times.hooks_ms),
                queueMs = some(times.queue_ms),
                backoffMs = some(times.backoff_ms),
                providerMs = some(times.provider_ms),
                firstChunkMs = times.first_chunk_ms,
                content,
                "{message}"
            );
        }))
    }

    async fn failure(&self, call: &Call, failure: Failure) -> String {
        let link = fault::describe(call, failure).await.into_iter().next().unwrap_or_default();
        let ending = match failure.origin {
            Origin::Provider => call.host.perform(DescribeEnd { failure: Some(failure.error) }).await.ok(),
            _ => None,
        };
        self.line(call, || {
            error!(
                durationMs = call.elapsed_ms(),
                attempt = failure.is_attempt().then(|| call.attempts.of_call().count().max(1)),
                errorName = link.name,
                status = link.status,
                code = link.codes.first().map(|code| scrub(code)),
                requestId = ending.and_then(|ending| ending.request_id),
                error = scrub(&link.message),
                "error"
            );
        })
    }

    async fn tool_result(&self, call: &Call, at: Position, end: ToolEnd) -> String {
        let Summary { tool, tool_call_id, failed, content, .. } = self.summary(call, at, true).await;
        let outcome = match (end, failed) {
            (ToolEnd::Paused, _) => "paused",
            (_, true) => "error",
            (_, false) => "ok",
        };
        self.line(call, || {
            info!(tool, toolCallId = tool_call_id, durationMs = call.elapsed_ms(), outcome, content, "tool result");
        })
    }
}

fn level_of(event: Event<'_>) -> Level {
    match event {
        Event::Failed(_) => Level::Error,
        Event::Retry { .. } | Event::Fallback(_) | Event::Degraded(_) | Event::Blocked(_) => Level::Warn,
        _ => Level::Info,
    }
}

#[async_trait(?Send)]
impl Observer for Logging {
    async fn observe(&self, call: &Call, at: Position, event: Event<'_>) {
        if level_of(event) < self.level {
            return;
        }
        // A line that quotes the request waits until the guardrails have passed it.
        let waits = self.content && call.plan.order.checks_requests;
        let line = match event {
            Event::Request if !waits => self.request(call, at).await,
            Event::RequestChecked if waits => self.request(call, at).await,
            Event::Request | Event::RequestChecked => return,
            Event::Blocked(message) => self.line(call, || warn!(error = scrub(message), "blocked")),
            Event::Settled(record) => match self.settled(call, at, record).await {
                Some(line) => line,
                None => return,
            },
            Event::Failed(failure) => self.failure(call, failure).await,
            Event::Retry { retry, delay_ms } => self.line(call, || warn!(retry, delayMs = delay_ms, "retry")),
            Event::Fallback(provider) => {
                let provider = call.provider(provider).await.unwrap_or_default();
                self.line(call, || warn!(provider = provider.name, "fallback"))
            }
            Event::Aborted => self.line(call, || info!(durationMs = call.elapsed_ms(), "aborted")),
            Event::Degraded(reason) => self.line(call, || warn!(error = scrub(reason), "degraded")),
            Event::ToolCall => {
                let Summary { tool, tool_call_id, content, .. } = self.summary(call, at, false).await;
                self.line(call, || info!(tool, toolCallId = tool_call_id, content, "tool call"))
            }
            Event::ToolResult(end) => self.tool_result(call, at, end).await,
        };
        // A logger that throws must not fail the call that it describes.
        let _ = call.host.ask(at, Log { line }).await;
    }
}
