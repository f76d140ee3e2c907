//! One tool call, from the first hook to the last.
//!
//! ```text
//! onToolCall hooks, first → last
//!   handle layers, first is outermost
//!     validate → approval → timeout → the tool
//! onToolResult hooks, first → last
//! ```

use std::rc::Rc;

use super::{Call, Event, Failure, Origin, Position, ToolPolicy};
use crate::wire::effects;

effects! {
    pub const EFFECTS: ToolEffects by Task {
        RunOnToolCall {} -> ();
        /// Runs the `handle` layers, and tells whether the call is paused. Each call of the innermost `next` is a task.
        RunLayers {} -> bool;
        RunTool {} -> ();
        RunOnToolResult {} -> ();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolEnd {
    Returned,
    /// The tool or a layer threw, which is a result for the model to read.
    Threw,
    /// The call waits for a person. It has no result, and no hook can make it one.
    Paused,
}

pub type ToolOutcome = Result<ToolEnd, Failure>;

pub async fn run(call: &Call) -> ToolOutcome {
    call.supervise(async {
        on_tool_call(call).await?;
        let end = match call.perform(RunLayers {}).await {
            Ok(true) => ToolEnd::Paused,
            Ok(false) => ToolEnd::Returned,
            Err(_) => ToolEnd::Threw,
        };
        on_tool_result(call, end).await?;
        Ok(end)
    })
    .await
}

/// What the innermost `handle` layer runs with each call of `next`, once the arguments are valid.
pub async fn inner(call: &Call) -> ToolOutcome {
    call.unless_abandoned(NextTool(&call.plan.tool_policies).run(call)).await
}

pub async fn on_tool_call(call: &Call) -> Result<(), Failure> {
    if !call.plan.order.on_tool_call.is_empty() {
        call.perform(RunOnToolCall {}).await?;
    }
    call.announce(Event::ToolCall).await;
    Ok(())
}

pub async fn on_tool_result(call: &Call, end: ToolEnd) -> Result<(), Failure> {
    if end != ToolEnd::Paused && !call.plan.order.on_tool_result.is_empty() {
        call.perform(RunOnToolResult {}).await?;
    }
    call.announce(Event::ToolResult(end)).await;
    Ok(())
}

/// The policies that are still ahead, and then the tool.
#[derive(Clone, Copy)]
pub struct NextTool<'a>(&'a [(Position, Rc<dyn ToolPolicy>)]);

impl NextTool<'_> {
    pub async fn run(self, call: &Call) -> ToolOutcome {
        match self.0.split_first() {
            Some(((at, policy), rest)) => policy.around(call, *at, NextTool(rest)).await,
            None => call.perform_as(Origin::Provider, RunTool {}).await.map(|()| ToolEnd::Returned),
        }
    }
}
