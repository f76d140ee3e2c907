//! The [`Host`] of a task that JavaScript drives: effects leave as numbers, and answers come back as numbers.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;

use async_trait::async_trait;
use napi_derive::napi;
use serde_json::json;

use super::json;
use crate::engine::{Answer, Effect, ErrorId, FinishReason, Host, Reply, RequestSize, Thrown, Usage};
use crate::store::Millis;

/// What a step of a task asks of the driver: to wait, to end, or to perform the [`Effect`] of the same name.
#[napi]
#[derive(Clone, Copy)]
pub enum Op {
    Wait,
    Done,
    Failed,
    Aborted,
    BeforeRequest,
    WrapRequest,
    CallProvider,
    HandOver,
    Deliver,
    AfterResponse,
    OnError,
    OnToolCall,
    Handle,
    RunTool,
    OnToolResult,
    Raise,
    DescribeError,
    Callback,
    Fingerprint,
    SaveReply,
    LoadReply,
    Follow,
    Land,
    Principal,
    Scope,
    MeasureRequest,
    DescribeProvider,
    UseProvider,
    Redact,
    Restore,
    Summarize,
    Log,
    CountRetries,
    AdviseRetry,
}

/// An op with its number and, for the few that have one, its text.
pub struct Step(pub Op, pub u32, pub Option<String>);

impl From<Effect> for Step {
    fn from(effect: Effect) -> Self {
        let plain = |op, number: usize| Self(op, number as u32, None);
        match effect {
            Effect::BeforeRequest { until } => plain(Op::BeforeRequest, until),
            Effect::WrapRequest => plain(Op::WrapRequest, 0),
            Effect::CallProvider => plain(Op::CallProvider, 0),
            Effect::HandOver => plain(Op::HandOver, 0),
            Effect::Deliver => plain(Op::Deliver, 0),
            Effect::AfterResponse => plain(Op::AfterResponse, 0),
            Effect::OnError(error) => Self(Op::OnError, error.0, None),
            Effect::OnToolCall => plain(Op::OnToolCall, 0),
            Effect::Handle => plain(Op::Handle, 0),
            Effect::RunTool => plain(Op::RunTool, 0),
            Effect::OnToolResult => plain(Op::OnToolResult, 0),
            Effect::Raise(refusal) => Self(Op::Raise, 0, Some(json(&refusal))),
            Effect::DescribeError(error) => Self(Op::DescribeError, error.0, None),
            Effect::Callback { at, name, error, detail } => {
                Self(Op::Callback, at as u32, Some(json(&json!([name, error.map(|error| error.0), detail]))))
            }
            Effect::Fingerprint(at) => plain(Op::Fingerprint, at),
            Effect::SaveReply => plain(Op::SaveReply, 0),
            Effect::LoadReply(saved) => Self(Op::LoadReply, 0, Some(saved)),
            Effect::Follow { leader } => Self(Op::Follow, leader, None),
            Effect::Land(error) => Self(Op::Land, error.map_or(0, |error| error.0 + 1), None),
            Effect::Principal => plain(Op::Principal, 0),
            Effect::Scope(at) => plain(Op::Scope, at),
            Effect::MeasureRequest => plain(Op::MeasureRequest, 0),
            Effect::DescribeProvider => plain(Op::DescribeProvider, 0),
            Effect::UseProvider { at, index } => Self(Op::UseProvider, at as u32, Some(index.to_string())),
            Effect::Redact { at, restore } => plain(Op::Redact, at * 2 + usize::from(restore)),
            Effect::Restore => plain(Op::Restore, 0),
            Effect::Summarize { subject, content } => plain(Op::Summarize, subject as usize * 2 + usize::from(content)),
            Effect::Log { at, line } => Self(Op::Log, at as u32, Some(line)),
            Effect::CountRetries => plain(Op::CountRetries, 0),
            Effect::AdviseRetry(retry) => Self(Op::AdviseRetry, retry, None),
        }
    }
}

/// What the three numbers of an answer mean.
#[napi]
pub enum AnswerKind {
    Done,
    /// The error's id, and whether content was delivered.
    Thrown,
    Flag,
    Count,
    /// Prompt tokens (negative: unknown), completion tokens, and `finish + 8 * cached + 16 * garbled`.
    Reply,
    /// The fields of [`RequestSize`].
    Size,
}

impl AnswerKind {
    pub fn read(self, a: f64, b: f64, c: f64) -> Result<Answer, Thrown> {
        // Counts come from providers and users. Capped, they cannot overflow a sum.
        let count = |number: f64| (number as u64).min(1 << 40);
        Ok(match self {
            Self::Done => Answer::Done,
            Self::Thrown => return Err(Thrown { error: ErrorId(a as u32), delivered: b != 0.0 }),
            Self::Flag => Answer::Flag(a != 0.0),
            Self::Count => Answer::Count(a as u32),
            Self::Reply => Answer::Reply(Reply {
                usage: (a >= 0.0).then(|| Usage { prompt: count(a), completion: count(b) }),
                finish: FinishReason::ALL[c as usize % 8],
                cached: c as u32 & 8 != 0,
                garbled: c as u32 & 16 != 0,
            }),
            Self::Size => {
                Answer::Size(RequestSize { text_tokens: count(a), attachments: count(b), max_reply_tokens: count(c) })
            }
        })
    }
}

#[derive(Default)]
pub struct NodeHost {
    pub task: u32,
    pub now: Cell<Millis>,
    pub clock: Cell<Millis>,
    /// The earliest deadline that the current poll has asked for, and the one that the driver's timer is set to.
    pub wanted_deadline: Cell<Option<Millis>>,
    pub timer_deadline: Cell<Option<Millis>>,
    pub aborted: Cell<bool>,
    pub silence_ms: Cell<Option<Millis>>,
    pub effect: Cell<Option<Effect>>,
    pub answer: Cell<Option<Result<Answer, Thrown>>>,
}

impl NodeHost {
    pub fn set_time(&self, now: f64) {
        self.now.set(now as Millis);
        self.clock.update(|clock| clock.max(now as Millis));
    }
}

/// No waker is kept here: the driver polls the task itself when it has an answer or its timer fires.
#[async_trait(?Send)]
impl Host for NodeHost {
    fn task(&self) -> u32 {
        self.task
    }

    fn now(&self) -> Millis {
        self.now.get()
    }

    fn clock(&self) -> Millis {
        self.clock.get()
    }

    async fn sleep_until(&self, deadline: Millis) {
        poll_fn(|_| {
            if self.clock.get() >= deadline {
                return Poll::Ready(());
            }
            self.wanted_deadline.update(|wanted| Some(wanted.map_or(deadline, |wanted| wanted.min(deadline))));
            Poll::Pending
        })
        .await;
    }

    fn is_aborted(&self) -> bool {
        self.aborted.get()
    }

    fn silence_ms(&self) -> Option<Millis> {
        self.silence_ms.get()
    }

    async fn perform(&self, effect: Effect) -> Result<Answer, Thrown> {
        self.answer.set(None);
        self.effect.set(Some(effect));
        poll_fn(|_| self.answer.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}
