//! Runs the user's checks on input, replies and tool results.
//!
//! A task has one effect under way at a time, so the checks run in tasks of their own, beside the call's.

mod inspection;
mod json;
mod memory;
#[cfg(test)]
mod tests;
mod window;
mod wording;

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use async_trait::async_trait;
use futures_lite::future::or;
use serde::Deserialize;

pub use self::inspection::inspect;
use self::memory::Memory;
use crate::engine::{
    Activity, Builtin, BuiltinKind, Call, Event, Failure, Mode, ModelPolicy, ModelStage, Needs, Next, NextTool, Origin,
    Outcome, Position, Reply, ToolEnd, ToolOutcome, ToolPolicy, ToolRun, ToolStage, parse,
};
use crate::store::Millis;
use crate::wire::{Effect, ErrorId, choice, effects};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "guardrail",
    make: |options, _| Ok(parse::<Guardrail>(options)?.into_builtin()),
    effects: &[EFFECTS, inspection::EFFECTS],
};

effects! {
    const EFFECTS: GuardrailEffects by Builtin {
        /// Inspects the request's messages, and puts replacements in. It throws if input is blocked, and answers with
        /// the error's message if the call goes on without a new message.
        CheckRequest { is_parallel: bool } -> Option<String>;
        /// Starts to inspect the request's input. No chunk goes out until that has passed, and a block halts the call.
        StartParallelChecks {} -> ();
        /// From now on, text goes out only when an inspection has released it, and a block halts the call.
        HoldText {} -> ();
        /// Waits for the inspections under way, and throws if one has blocked.
        AwaitChecks {} -> ();
        /// Inspects what no stream's inspection has covered of the reply, and puts replacements in.
        CheckReply {} -> ();
        /// Inspects the tool's result, or its error. It throws if that is blocked, or if an error is replaced.
        CheckToolResult { failure: Option<ErrorId> } -> ();
        /// Inspects a result that the caller got by hand, and answers with the error's message if it is blocked.
        CheckReportedResult {} -> Option<String>;
    }
}

choice! {
    /// Which of a guardrail's checks.
    pub enum CheckStage { Input = "input", Output = "output", ToolResult = "toolResult" }
}

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Guardrail {
    name: String,
    input: bool,
    output: bool,
    tool_result: bool,
    hold_chars: u64,
    timeout_ms: Millis,
    parallel: bool,
    #[serde(skip)]
    memory: Memory,
}

impl Default for Guardrail {
    fn default() -> Self {
        let (input, output, tool_result, parallel, memory) = Default::default();
        Self {
            name: KIND.name.into(),
            input,
            output,
            tool_result,
            hold_chars: 64,
            timeout_ms: 10_000,
            parallel,
            memory,
        }
    }
}

impl Guardrail {
    fn into_builtin(self) -> Builtin {
        let mut needs = Needs::INHERITANCE | Needs::CHECKS;
        needs.set(Needs::CHECKED_REQUESTS, self.input || self.tool_result);
        needs.set(Needs::CHECKED_REPLIES, self.output);
        needs.set(Needs::CANCELLED_ATTEMPTS, self.input && self.parallel);
        let guardrail = Rc::new(self);
        let tool = guardrail.tool_result.then(|| guardrail.clone() as _);
        Builtin { tool, ..Builtin::model(guardrail).needing(needs) }
    }

    fn checks(&self, stage: CheckStage) -> bool {
        [self.input, self.output, self.tool_result][stage as usize]
    }
}

/// The first guardrail of a list that is `wanted` acts for them all, so that their checks run side by side.
fn leads(call: &Call, at: Position, wanted: impl Fn(&Guardrail) -> bool) -> bool {
    call.plan.policies_of::<Guardrail>().find(|(_, each)| wanted(each)).is_some_and(|(first, _)| first == at)
}

fn any(call: &Call, wanted: impl Fn(&Guardrail) -> bool) -> bool {
    call.plan.policies_of::<Guardrail>().any(|(_, each)| wanted(each))
}

/// Whatever fails here refuses the call, and is no fault of the provider's.
async fn check<E: Effect>(call: &Call, at: Position, effect: E) -> Result<E::Answer, Failure> {
    let _time = call.time(Activity::Hooks);
    call.ask(at, effect).await.map_err(|failure| Failure { origin: Origin::Refused, ..failure })
}

/// A cache would give a blocked reply again to whoever tries again.
async fn check_reply<E: Effect<Answer = ()>>(call: &Call, at: Position, effect: E) -> Result<(), Failure> {
    let checked = check(call, at, effect).await;
    if checked.is_err() && !call.host.is_aborted() {
        super::cache::discard_reply(call).await;
    }
    checked
}

async fn announce_block(call: &Call, message: Option<String>) {
    if let Some(message) = message {
        call.announce(Event::Blocked(&message)).await;
    }
}

/// Ends once an inspection beside the call has blocked, and no identical call still reads its stream.
async fn halted(call: &Call) {
    poll_fn(|_| if call.host.progress().halted { Poll::Ready(()) } else { Poll::Pending }).await;
    call.holds.released().await;
}

#[async_trait(?Send)]
impl ModelPolicy for Guardrail {
    fn stage(&self) -> ModelStage {
        ModelStage::Guardrail
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        if !leads(call, at, |_| true) {
            return next.run(call).await;
        }
        // A caller who calls the model by hand cannot be kept from using its reply.
        let is_parallel = call.mode != Mode::Manual && any(call, |each| each.input && each.parallel);
        let checks_replies = call.plan.needs.contains(Needs::CHECKED_REPLIES);
        if call.plan.needs.contains(Needs::CHECKED_REQUESTS) {
            announce_block(call, check(call, at, CheckRequest { is_parallel }).await?).await;
            call.forget_size();
            if is_parallel {
                check(call, at, StartParallelChecks {}).await?;
            } else {
                call.announce(Event::RequestChecked).await;
            }
        }
        if checks_replies && call.mode == Mode::Stream && !call.plan.order.holds_stream {
            check(call, at, HoldText {}).await?;
        }
        let blocked = async {
            halted(call).await;
            None
        };
        let reply = or(blocked, async { Some(next.run(call).await) }).await.transpose()?;
        if call.host.is_aborted() {
            return Err(Failure::ABORTED);
        }
        if is_parallel || reply.is_none() {
            check_reply(call, at, AwaitChecks {}).await?;
            call.announce(Event::RequestChecked).await;
        }
        if checks_replies {
            check_reply(call, at, CheckReply {}).await?;
        }
        Ok(reply.expect("the host throws for a call that it has halted"))
    }

    async fn adopt(&self, call: &Call, at: Position, _: Reply) -> Result<(), Failure> {
        if leads(call, at, |each| each.output) { check_reply(call, at, CheckReply {}).await } else { Ok(()) }
    }
}

#[async_trait(?Send)]
impl ToolPolicy for Guardrail {
    fn stage(&self) -> ToolStage {
        ToolStage::Guardrail
    }

    async fn around(&self, call: &Call, at: Position, _: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        let outcome = next.run(call).await;
        // A tool's error can quote a stranger as well as its result can.
        let failure = match outcome {
            _ if !leads(call, at, |each| each.tool_result) => return outcome,
            Ok(ToolEnd::Returned) => None,
            Err(Failure { origin: Origin::Provider, error, .. }) => Some(error),
            _ => return outcome,
        };
        if let Err(failure) = check(call, at, CheckToolResult { failure }).await {
            let error = super::fault::describe(call, failure).await.into_iter().next();
            let block = error.filter(|error| error.codes.iter().any(|code| code == inspection::BLOCKED));
            announce_block(call, block.map(|error| error.message)).await;
            return Err(failure);
        }
        outcome
    }

    async fn adopt(&self, call: &Call, at: Position) -> Result<(), Failure> {
        if leads(call, at, |each| each.tool_result) {
            announce_block(call, check(call, at, CheckReportedResult {}).await?).await;
        }
        Ok(())
    }
}
