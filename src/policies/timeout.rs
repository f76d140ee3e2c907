//! Cancels an attempt or a tool that takes too long.

use std::future::{Future, pending};
use std::rc::Rc;

use async_trait::async_trait;
use futures_lite::future::or;
use serde::Deserialize;

use crate::engine::{
    Builtin, BuiltinKind, Call, Failure, Mode, ModelPolicy, ModelStage, Needs, Next, NextTool, Origin, Outcome,
    Position, Refusal, ToolOutcome, ToolPolicy, ToolRun, ToolStage, parse,
};
use crate::store::Millis;

pub const KIND: BuiltinKind =
    BuiltinKind { name: "timeout", make: |options, _| Ok(parse::<Timeout>(options)?.into_builtin()), effects: &[] };

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Timeout {
    pub request_ms: Option<Millis>,
    pub first_chunk_ms: Option<Millis>,
    pub idle_ms: Option<Millis>,
    pub tool_ms: Option<Millis>,
}

/// A signal only asks a tool to stop, and a model that takes the call for a failure would repeat it.
const MAY_HAVE_ACTED: &str = ". The outcome of this call is unknown: it was started, and may still take effect. Check \
    whether it took effect before you repeat it";

/// The option that ran out, what did not happen in time, and the time.
type Expiry = (&'static str, &'static str, Millis);

impl Timeout {
    /// Takes part only where it has a limit, because a call that can be cancelled needs a signal of its own.
    fn into_builtin(self) -> Builtin {
        let timeout = Rc::new(self);
        let mut builtin = Builtin {
            model: timeout.request_ms.or(timeout.first_chunk_ms).or(timeout.idle_ms).map(|_| timeout.clone() as _),
            tool: timeout.tool_ms.map(|_| timeout.clone() as _),
            ..Builtin::default()
        };
        builtin.needs.set(Needs::PROVIDER | Needs::CANCELLED_ATTEMPTS, builtin.model.is_some());
        builtin.needs.set(Needs::CANCELLED_TOOLS, builtin.tool.is_some());
        builtin
    }

    /// Ends when an attempt has taken too long, without the time that a stream's reader has kept it waiting.
    async fn overrun(&self, call: &Call) -> Expiry {
        let Some(limit_ms) = self.request_ms else { return pending().await };
        let started_at = call.host.clock();
        let mut due = started_at + limit_ms;
        while call.host.clock() < due {
            call.host.sleep_until(due).await;
            due = started_at + limit_ms + call.host.progress().reader_ms;
        }
        ("requestMs", "the provider did not finish its reply", limit_ms)
    }

    /// Ends when a stream has been silent too long. It wakes once a limit, however many chunks pass.
    async fn silence(&self, call: &Call) -> Expiry {
        let first = self.first_chunk_ms.map(|ms| ("firstChunkMs", ms)).or(self.idle_ms.map(|ms| ("idleMs", ms)));
        let Some((first_option, first_ms)) = first.filter(|_| call.mode == Mode::Stream) else {
            return pending().await;
        };
        let first_due = call.host.clock() + first_ms;
        let mut sleep_ms = first_ms;
        loop {
            call.sleep(sleep_ms.min(self.idle_ms.unwrap_or(Millis::MAX))).await;
            sleep_ms = match (call.host.progress().silence_ms, self.idle_ms) {
                (None, _) if call.host.clock() >= first_due => {
                    return (first_option, "the provider sent no first chunk", first_ms);
                }
                (None, _) => first_due - call.host.clock(),
                (Some(silence_ms), Some(idle_ms)) if silence_ms >= idle_ms => {
                    return ("idleMs", "the provider sent no further chunk", idle_ms);
                }
                (Some(silence_ms), Some(idle_ms)) => idle_ms - silence_ms,
                (Some(_), None) => return pending().await,
            };
        }
    }
}

async fn after(call: &Call, option: &'static str, what: &'static str, limit_ms: Option<Millis>) -> Expiry {
    let Some(limit_ms) = limit_ms else { return pending().await };
    call.sleep(limit_ms).await;
    (option, what, limit_ms)
}

async fn until<T>(
    call: &Call,
    expiry: impl Future<Output = Expiry>,
    work: impl Future<Output = Result<T, Failure>>,
    advice: &'static str,
) -> Result<T, Failure> {
    match or(async { Ok(work.await) }, async { Err(expiry.await) }).await {
        Ok(result) => result,
        Err((option, what, limit_ms)) => {
            let refusal = Refusal::new("TIMEOUT", format!("Timeout: {what} within {limit_ms} ms ({option}){advice}"));
            Err(call.raise(Origin::Timeout, refusal.with("timeoutMs", limit_ms).with("limit", option)).await)
        }
    }
}

#[async_trait(?Send)]
impl ModelPolicy for Timeout {
    fn stage(&self) -> ModelStage {
        ModelStage::Timeout
    }

    async fn around(&self, call: &Call, _: Position, next: Next<'_>) -> Outcome {
        let expiry = async {
            let expiry = or(self.overrun(call), self.silence(call)).await;
            // The provider may have answered already, while the engine still takes note of that.
            if call.attempts.under_way_since().is_some() { expiry } else { pending().await }
        };
        until(call, expiry, next.run(call), "").await
    }
}

#[async_trait(?Send)]
impl ToolPolicy for Timeout {
    fn stage(&self) -> ToolStage {
        ToolStage::Timeout
    }

    async fn around(&self, call: &Call, _: Position, _: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        until(call, after(call, "toolMs", "the tool did not finish", self.tool_ms), next.run(call), MAY_HAVE_ACTED)
            .await
    }
}
