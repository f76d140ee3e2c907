//! What the engine asks of the world.

use async_trait::async_trait;

use super::{Position, Refusal, Reply};
use crate::store::Millis;

/// Names a value that was thrown. The host keeps the value, and gives the same value the same id within a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorId(pub u32);

/// The world as one running task sees it. A task has at most one effect under way.
#[async_trait(?Send)]
pub trait Host {
    /// Names this task to the host, for [`Effect::Follow`].
    fn task(&self) -> u32;
    /// The wall clock, which may step back.
    fn now(&self) -> Millis;
    /// The time for deadlines, which never steps back.
    fn clock(&self) -> Millis;
    async fn sleep_until(&self, deadline: Millis);
    /// Whether the caller has given up. The host polls the task when this changes.
    fn is_aborted(&self) -> bool;
    /// How long the provider's stream had kept its reader waiting when the last sleep ended; `None` before its first
    /// chunk.
    fn silence_ms(&self) -> Option<Millis>;
    /// Dropping the future cancels the effect.
    async fn perform(&self, effect: Effect) -> Result<Answer, Thrown>;
}

/// Something for the host to do. It answers [`Answer::Done`] unless the variant says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Runs the `beforeRequest` hooks that have not run yet, up to the one at `until` in the plan's order.
    BeforeRequest {
        until: usize,
    },
    /// Runs the `wrapRequest` layers. Each call of the innermost `next` is a task: [`super::model_call::inner`].
    /// Answers [`Answer::Reply`].
    WrapRequest,
    /// Answers [`Answer::Reply`].
    CallProvider,
    /// Gives the request to a caller who calls the model by hand. Answers [`Answer::Reply`] when they report back.
    HandOver,
    /// Sends the reply to the stream's reader through `onChunk`, unless it has gone out live, and waits for that.
    Deliver,
    AfterResponse,
    /// Runs every `onError` hook. Throws the replacement, if one of them made one.
    OnError(ErrorId),

    OnToolCall,
    /// Runs the `handle` layers. Each call of the innermost `next` is a task: [`super::tool_call::inner`].
    /// Answers [`Answer::Flag`]: whether the call is paused.
    Handle,
    RunTool,
    OnToolResult,

    /// Makes an error, cancels the effect under way with it, and throws it.
    Raise(Refusal),
    /// Answers [`Answer::Text`]: the error and its causes, as JSON.
    DescribeError(ErrorId),
    /// Calls one of the functions that the host keeps for a built-in, such as `shouldRetry`. A boolean comes back as
    /// [`Answer::Flag`], and a string as [`Answer::Text`].
    Callback {
        at: Position,
        name: &'static str,
        error: Option<ErrorId>,
        detail: serde_json::Value,
    },

    /// Answers [`Answer::Text`]: all that can change the reply. Answers nothing if the request cannot be keyed.
    Fingerprint(Position),
    /// Answers [`Answer::Text`]: the reply, serialised. Answers nothing if that would lose some of it.
    SaveReply,
    /// Takes a saved reply as this call's. Answers [`Answer::Reply`].
    LoadReply(String),
    /// Shares another task's call to the provider, chunk by chunk. Answers [`Answer::Reply`] or throws once the
    /// leader lands, and answers nothing if it ends without landing.
    Follow {
        leader: u32,
    },
    /// Gives this task's reply, or its error, to its followers.
    Land(Option<ErrorId>),

    /// Answers [`Answer::Text`], or nothing if the call has no principal.
    Principal,
    /// Answers [`Answer::Text`] from a built-in's `per` function, or nothing if that gave no key.
    Scope(Position),
    /// Answers [`Answer::Size`].
    MeasureRequest,
    /// Answers [`Answer::Text`]: the current provider's identity and names, as JSON.
    DescribeProvider,
    /// Makes one of a fallback's providers the current one.
    UseProvider {
        at: Position,
        index: usize,
    },
    /// Puts placeholders into the request. With `restore`, chunks get their values back as they go out.
    Redact {
        at: Position,
        restore: bool,
    },
    /// Restores the placeholders in the reply.
    Restore,

    /// Answers [`Answer::Text`]: facts for a log line as JSON, with conversation text only if `content` is set.
    Summarize {
        subject: Subject,
        content: bool,
    },
    Log {
        at: Position,
        line: String,
    },

    /// Answers [`Answer::Count`]: how often a caller who calls the model by hand has retried.
    CountRetries,
    /// Tells that caller to make retry number `n`.
    AdviseRetry(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Request,
    Response,
    ToolCall,
    ToolResult,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Done,
    Flag(bool),
    Count(u32),
    /// UTF-16, because JavaScript text need not be valid Unicode, and two such texts must not become one.
    Text(Vec<u16>),
    Reply(Reply),
    Size(RequestSize),
}

impl Answer {
    pub fn units(self) -> Option<Vec<u16>> {
        if let Self::Text(units) = self { Some(units) } else { None }
    }

    pub fn text(self) -> Option<String> {
        self.units().map(|units| to_utf8(&units))
    }

    /// Reads an answer that the host wrote as JSON.
    pub fn json<T: serde::de::DeserializeOwned + Default>(self) -> T {
        self.text().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn reply(self) -> Option<Reply> {
        if let Self::Reply(reply) = self { Some(reply) } else { None }
    }
}

/// A lone surrogate becomes U+FFFD. This is several times faster than the standard library's conversion, or V8's.
pub fn to_utf8(units: &[u16]) -> String {
    let mut text = "\0".repeat(units.len() * 3);
    let length = encoding_rs::mem::convert_utf16_to_str(units, &mut text);
    text.truncate(length);
    text
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestSize {
    /// The estimate for the text of the messages and tools.
    pub text_tokens: u64,
    /// Images and files.
    pub attachments: u64,
    /// The request's `maxTokens`, or 0.
    pub max_reply_tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thrown {
    pub error: ErrorId,
    /// Whether content from this call has reached a reader.
    pub delivered: bool,
}
