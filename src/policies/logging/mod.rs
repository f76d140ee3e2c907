//! Logs what calls do, as `tracing` events. Conversation text stays out unless the user asks for it.

mod line;

use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use serde::Deserialize;
use tracing::{error, info, warn};

pub use self::line::Format;
use super::fault;
use super::redaction::scrub;
use crate::engine::effects::Summarize;
use crate::engine::{Builtin, BuiltinKind, Call, Event, Failure, Observer, Position, Reply, ToolEnd, parse};
use crate::wire::effects;

pub const KIND: BuiltinKind = BuiltinKind {
    name: "logging",
    make: |options, _| Ok(Builtin { observer: Some(Rc::new(parse::<Logging>(options)?)), ..Builtin::default() }),
    effects: &[EFFECTS],
};

effects! {
    const EFFECTS: LoggingEffects by Builtin {
        Log { line: String } -> ();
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
    tool: Option<String>,
    tool_call_id: Option<String>,
    failed: bool,
    content: Option<String>,
}

/// Unique in this process, and unlikely to meet another process's ids in one log.
fn call_id(call: &Call) -> u64 {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(fastrand::u64(1 << 44..1 << 47)));
    *call.state.id.get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed))
}

impl Logging {
    async fn summary(&self, call: &Call, is_end: bool) -> Summary {
        let answer = call.host.perform(Summarize { is_end, content: self.content }).await;
        let summary: Summary = answer.map(|answer| answer.read()).unwrap_or_default();
        Summary { content: summary.content.as_deref().map(scrub), ..summary }
    }

    fn line(&self, call: &Call, emit: impl FnOnce()) -> String {
        self.format.capture(call.host.now(), call_id(call), emit)
    }

    async fn request(&self, call: &Call) -> String {
        let Summary { provider, messages, tools, content, .. } = self.summary(call, false).await;
        self.line(call, || info!(provider, messages, tools, content, "request"))
    }

    async fn response(&self, call: &Call, reply: Reply) -> String {
        let content = if self.content { self.summary(call, true).await.content } else { None };
        let usage = reply.usage.filter(|_| !reply.cached);
        self.line(call, || {
            info!(
                durationMs = elapsed_ms(call),
                finishReason = reply.finish.name(),
                cached = reply.cached,
                retries = call.attempts.of_call().count().saturating_sub(1),
                promptTokens = usage.map(|usage| usage.prompt_tokens),
                completionTokens = usage.map(|usage| usage.completion_tokens),
                totalTokens = usage.map(|usage| usage.total()),
                content,
                "response"
            );
        })
    }

    async fn failure(&self, call: &Call, failure: Failure) -> String {
        let link = fault::describe(call, failure).await.into_iter().next().unwrap_or_default();
        self.line(call, || {
            error!(
                durationMs = elapsed_ms(call),
                attempt = failure.is_attempt().then(|| call.attempts.of_call().count().max(1)),
                errorName = link.name,
                status = link.status,
                code = link.codes.first().map(|code| scrub(code)),
                error = scrub(&link.message),
                "error"
            );
        })
    }

    async fn tool_result(&self, call: &Call, end: ToolEnd) -> String {
        let Summary { tool, tool_call_id, failed, content, .. } = self.summary(call, true).await;
        let outcome = match (end, failed) {
            (ToolEnd::Paused, _) => "paused",
            (_, true) => "error",
            (_, false) => "ok",
        };
        self.line(call, || {
            info!(tool, toolCallId = tool_call_id, durationMs = elapsed_ms(call), outcome, content, "tool result");
        })
    }
}

fn elapsed_ms(call: &Call) -> u64 {
    call.host.now().saturating_sub(call.state.started_at)
}

fn level_of(event: Event<'_>) -> Level {
    match event {
        Event::Failed(_) => Level::Error,
        Event::Retry { .. } | Event::Fallback(_) | Event::Degraded(_) => Level::Warn,
        _ => Level::Info,
    }
}

#[async_trait(?Send)]
impl Observer for Logging {
    async fn observe(&self, call: &Call, at: Position, event: Event<'_>) {
        if level_of(event) < self.level {
            return;
        }
        let line = match event {
            Event::Request => self.request(call).await,
            Event::Response(reply) => self.response(call, reply).await,
            Event::Failed(failure) => self.failure(call, failure).await,
            Event::Retry { retry, delay_ms } => self.line(call, || warn!(retry, delayMs = delay_ms, "retry")),
            Event::Fallback(provider) => {
                let provider = call.provider(provider).await.unwrap_or_default();
                self.line(call, || warn!(provider = provider.name, "fallback"))
            }
            Event::Aborted => self.line(call, || info!(durationMs = elapsed_ms(call), "aborted")),
            Event::Degraded(reason) => self.line(call, || warn!(error = scrub(reason), "degraded")),
            Event::ToolCall => {
                let Summary { tool, tool_call_id, content, .. } = self.summary(call, false).await;
                self.line(call, || info!(tool, toolCallId = tool_call_id, content, "tool call"))
            }
            Event::ToolResult(end) => self.tool_result(call, end).await,
        };
        // A logger that throws must not fail the call that it describes.
        let _ = call.host.ask(at, Log { line }).await;
    }
}
