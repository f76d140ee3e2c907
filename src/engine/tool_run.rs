//! One run of a tool with valid arguments, as a [`super::ToolPolicy`] knows it and what it can do with it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_lite::future::or;

use super::attempts::Sending;
use super::tool_call::{Rejection, Role};
use super::{Call, Failure, OWN_PROVIDER, Origin, Position, ToolEnd, ToolOutcome};
use crate::store::{Key, Millis};
use crate::wire::{ErrorId, Json, Units, effects, record};

effects! {
    pub const EFFECTS: ToolRunEffects by Task {
        DescribeToolRun {} -> RunFacts;
        /// `at` is the place of the built-in that asks.
        DescribeLineage { at: Position } -> Json<Lineage>;
        DescribeTraces {} -> Traces;
        /// Answers once the call's runs that were cut off have ended.
        AwaitTool {} -> ();
        /// Gives the caller the run's failure now, and then waits like `AwaitTool`, without keeping the process alive.
        OutlastCaller { failure: Option<ErrorId>, max_ms: Millis } -> ();
        /// The arguments as a text that is the same for equal ones. There is none unless they are data.
        WriteArguments {} -> Option<Units>;
        /// Runs the tool on a copy of the arguments, and tells whether that paused the call, in a bridge beneath.
        RunTool {} -> bool;
        /// The tool's result as text, with its parts and artifacts. There is none unless it would come back the same.
        SaveResult {} -> Option<String>;
        LoadResult { saved: String } -> ();
        /// Throws a `ToolError`.
        RejectRun { rejection: Rejection } -> ();
        /// Changes a counter of the agent's run that the call belongs to.
        CountInRun { counter: String, change: f64 } -> Json<RunCount>;
    }
}

record! {
    pub struct RunFacts {
        name: String,
        role: Role,
        principal: Option<Units>,
        /// Whether the call has been renamed, or has come through another list.
        has_lineage: bool,
    }

    /// The way by which a call has come to its tool.
    pub struct Lineage {
        /// The names that hooks and layers have replaced.
        earlier_names: Vec<String>,
        /// Whether the built-in has met the call under this name already, in a list round this bridge.
        is_applied_outside: bool,
    }

    /// What has happened in a call so far, besides its result.
    pub struct Traces {
        /// Whether it runs on an approval, here or in a bridge above or beneath.
        is_approved: bool,
        /// Whether it has given something that a saved result would lack, such as stdout.
        has_side_output: bool,
        /// Whether output has gone to a reader, or an argument is a stream.
        has_used_streams: bool,
        /// Whether the tool's latest run threw a `ToolError` that blames the call.
        is_rejected: bool,
        /// Whether a bridge beneath has given up on a tool that is still at work.
        is_running_beneath: bool,
    }

    pub struct RunCount {
        /// The counter as it now is.
        count: u64,
        /// Where a host keeps counters for one turn only: the tools that the run's earlier turns called.
        earlier_calls: Vec<String>,
    }
}

/// How long a tool that ignores its signal keeps its places after it was cut off. One that hangs must not keep them for
/// good.
const OVERSTAY_MS: Millis = 60_000;

pub struct ToolRun {
    /// The name that the layers have left the call with.
    pub name: String,
    pub role: Role,
    /// Calls without a principal share the default key.
    pub principal: Key,
    has_lineage: bool,
    starts: Cell<u32>,
    is_running: Cell<bool>,
    kept: RefCell<Vec<Rc<dyn Any>>>,
    entered: RefCell<Vec<Key>>,
}

/// Marks a state as applied to the run while it lives.
pub struct Entered<'a>(&'a ToolRun);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.0.entered.borrow_mut().pop();
    }
}

impl ToolRun {
    pub(super) async fn of(call: &Call) -> Result<Self, Failure> {
        let RunFacts { name, role, principal, has_lineage } = call.perform(DescribeToolRun {}).await?;
        let principal = principal.map(|units| Key::of_text(&units.0)).unwrap_or_default();
        let (starts, is_running, kept, entered) = Default::default();
        Ok(Self { name, role, principal, has_lineage, starts, is_running, kept, entered })
    }

    pub(super) async fn execute(&self, call: &Call) -> ToolOutcome {
        call.checkpoint().await;
        // Those who wait for this run tell from its attempt whether it hangs.
        let _attempt = Sending::start(call, OWN_PROVIDER);
        self.starts.update(|starts| starts + 1);
        self.is_running.set(true);
        let is_paused = call.perform_as(Origin::Provider, RunTool {}).await;
        let holds_places = !self.kept.borrow().is_empty();
        if !(holds_places && is_paused.is_err() && self.traces(call).await?.is_running_beneath) {
            self.note_end();
        }
        Ok(if is_paused? { ToolEnd::Paused } else { ToolEnd::Returned })
    }

    fn note_end(&self) {
        self.is_running.set(false);
        self.kept.take();
    }

    /// How often the tool has been started.
    pub fn starts(&self) -> u32 {
        self.starts.get()
    }

    /// After `next`, this means that the tool was cut off, and may still be at work.
    pub fn is_running(&self) -> bool {
        self.is_running.get()
    }

    /// Keeps `place` until the tool has really ended, which for one that is cut off may be after its call has.
    pub fn keep_while_running(&self, place: Rc<dyn Any>) {
        self.kept.borrow_mut().push(place);
    }

    /// Waits for a tool that was cut off, here or in a bridge beneath, and tells whether it has ended.
    pub async fn stops_within(&self, call: &Call, max_ms: Millis) -> bool {
        let end = async {
            let _ = call.perform(AwaitTool {}).await;
            self.note_end();
            true
        };
        or(end, async {
            call.sleep(max_ms).await;
            false
        })
        .await
    }

    /// Stays behind for a tool that was cut off while it held places. The caller does not wait for that.
    pub(super) async fn outlast(&self, call: &Call, failure: Failure) {
        if self.is_running() && !self.kept.borrow().is_empty() {
            let failure = (failure.origin != Origin::Aborted).then_some(failure.error);
            let _ = call.host.perform(OutlastCaller { failure, max_ms: OVERSTAY_MS }).await;
        }
    }

    /// Gives nothing if a policy further out is applying the same `state`, which must count the run once.
    pub fn enter(&self, state: Key) -> Option<Entered<'_>> {
        let mut entered = self.entered.borrow_mut();
        (!entered.contains(&state)).then(|| {
            entered.push(state);
            Entered(self)
        })
    }

    pub async fn lineage(&self, call: &Call, at: Position) -> Result<Lineage, Failure> {
        Ok(if self.has_lineage { call.perform(DescribeLineage { at }).await?.read() } else { Lineage::default() })
    }

    pub async fn traces(&self, call: &Call) -> Result<Traces, Failure> {
        call.perform(DescribeTraces {}).await
    }

    /// The digest of the validated arguments, whatever the order of their keys, and of who reads the result. Arguments
    /// that are not data have none.
    pub async fn arguments(&self, call: &Call) -> Result<Option<Key>, Failure> {
        Ok(call.perform(WriteArguments {}).await?.map(|units| Key::of_text(&units.0)))
    }

    /// The result, once `next` has given [`ToolEnd::Returned`], for [`Self::answer`].
    pub async fn save_result(&self, call: &Call) -> Result<Option<String>, Failure> {
        call.perform(SaveResult {}).await
    }

    /// Answers in the tool's place.
    pub async fn answer(&self, call: &Call, saved: String) -> ToolOutcome {
        call.perform(LoadResult { saved }).await.map(|()| ToolEnd::Returned)
    }

    /// Ends the run with an error result for the model, as does [`Call::raise`], whose error has a code of its own.
    pub async fn reject(&self, call: &Call, rejection: Rejection) -> Failure {
        call.perform_as(Origin::Refused, RejectRun { rejection }).await.expect_err("the host throws a rejection")
    }

    /// Adds `change` to one of the counters of the agent's run, and gives the calls that it now counts. Frameworks that
    /// show only one turn at a time add their history's calls of the tools that it `covers`.
    pub async fn count_in_run(
        &self,
        call: &Call,
        counter: &str,
        change: i32,
        covers: impl Fn(&str) -> bool,
    ) -> Result<u64, Failure> {
        let counted = call.perform(CountInRun { counter: counter.into(), change: change.into() }).await?;
        let RunCount { count, earlier_calls } = counted.read();
        Ok(count + earlier_calls.iter().filter(|name| covers(name)).count() as u64)
    }
}
