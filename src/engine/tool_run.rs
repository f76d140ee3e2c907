//! One run of a tool with valid arguments, as a [`super::ToolPolicy`] knows it and what it can do with it.

use super::tool_call::{Rejection, Role};
use super::{Call, Failure, Origin, ToolEnd, ToolOutcome};
use crate::store::Key;
use crate::wire::{Json, Units, effects, record};

effects! {
    pub const EFFECTS: ToolRunEffects by Task {
        DescribeToolRun {} -> RunFacts;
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
    }

    pub struct RunCount {
        /// The counter as it now is.
        count: u64,
        /// Where a host keeps counters for one turn only: the tools that the run's earlier turns called.
        earlier_calls: Vec<String>,
    }
}

#[derive(Clone, Debug)]
pub struct ToolRun {
    /// The name that the layers have left the call with.
    pub name: String,
    pub role: Role,
    /// Calls without a principal share the default key.
    pub principal: Key,
}

impl ToolRun {
    pub(super) async fn of(call: &Call) -> Result<Self, Failure> {
        let RunFacts { name, role, principal } = call.perform(DescribeToolRun {}).await?;
        Ok(Self { name, role, principal: principal.map(|units| Key::of_text(&units.0)).unwrap_or_default() })
    }

    pub(super) async fn execute(&self, call: &Call) -> ToolOutcome {
        let is_paused = call.perform_as(Origin::Provider, RunTool {}).await?;
        Ok(if is_paused { ToolEnd::Paused } else { ToolEnd::Returned })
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
