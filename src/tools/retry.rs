//! Runs a tool again after a transient failure, with the model call's classifier and backoff.

use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::names::ToolNames;
use crate::engine::{
    Builtin, BuiltinKind, Call, Failure, NextTool, Position, ToolOutcome, ToolPolicy, ToolRun, ToolStage, parse,
};
use crate::policies::fault;
use crate::policies::retry::{self, Retry};
use crate::store::Millis;

pub const KIND: BuiltinKind = BuiltinKind {
    name: "toolRetry",
    make: |options, _| {
        let Options { tools, retry } = parse(options)?;
        Ok(Builtin::tool(Rc::new(ToolRetry { tools: ToolNames::new("toolRetry: `tools`", &tools)?, retry })))
    },
    effects: retry::KIND.effects,
};

/// How long a tool that has timed out has to heed its signal, if the backoff is shorter.
const STOP_MS: Millis = 1_000;

#[derive(Debug, Deserialize)]
struct Options {
    tools: Vec<String>,
    #[serde(flatten)]
    retry: Retry,
}

struct ToolRetry {
    tools: ToolNames,
    retry: Retry,
}

impl ToolRetry {
    /// Waits until the next run is due, or returns the failure if there is to be none.
    async fn back_off(
        &self,
        call: &Call,
        at: Position,
        run: &ToolRun,
        failure: Failure,
        retries_made: u32,
    ) -> Result<(), Failure> {
        let traces = run.traces(call).await?;
        // One yes is for one run, and a stream can be neither taken back nor read again.
        let is_spent = traces.is_approved || traces.has_used_streams;
        // A `ToolError` may quote words that the classifier would take for signs of an outage.
        let is_mistake = traces.is_rejected && !self.retry.should_retry;
        if is_spent || is_mistake || run.lineage(call, at).await?.is_applied_outside {
            return Err(failure);
        }
        // A guardrail in a bridge beneath withholds the result of a tool that has run.
        if fault::is_block(&fault::describe(call, failure).await) {
            return Err(failure);
        }
        let delay_ms = self.retry.delay_after(call, at, failure, retries_made).await?;
        if !run.stops_within(call, delay_ms.max(STOP_MS)).await {
            return Err(failure);
        }
        self.retry.wait(call, at, failure, retries_made + 1, delay_ms).await
    }
}

#[async_trait(?Send)]
impl ToolPolicy for ToolRetry {
    fn stage(&self) -> ToolStage {
        ToolStage::Retry
    }

    async fn around(&self, call: &Call, at: Position, run: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        let mut retries_made = 0;
        loop {
            match next.run(call).await {
                Err(failure) if self.tools.contains(&run.name) => {
                    self.back_off(call, at, run, failure, retries_made).await?;
                }
                outcome => return outcome,
            }
            retries_made += 1;
        }
    }
}
