//! Answers a repeated tool call from a store. Identical calls wait for the one in flight, and then read its result.

use std::rc::Rc;

use async_trait::async_trait;
use futures_lite::future::or;
use serde::Deserialize;

use super::names::ToolNames;
use crate::engine::{
    Builtin, BuiltinKind, Call, NextTool, Position, Refusal, ToolEnd, ToolOutcome, ToolPolicy, ToolRun, ToolStage,
    parse,
};
use crate::policies::cache::{CacheOptions, Entries, Flights};
use crate::store::{Key, Pending, Store};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "toolCache",
    make: |options, store| Ok(Rc::new(ToolCache::new(parse(options)?, store)?).into_builtin()),
    effects: &[],
};

#[derive(Debug, Deserialize)]
pub struct Options {
    tools: Vec<String>,
    #[serde(flatten)]
    cache: CacheOptions,
}

pub struct ToolCache {
    tools: ToolNames,
    pub entries: Entries,
    flights: Flights,
}

impl ToolCache {
    pub fn new(Options { tools, cache }: Options, store: Rc<dyn Store>) -> Result<Self, Refusal> {
        Ok(Self {
            tools: ToolNames::new("toolCache: `tools`", &tools)?,
            entries: Entries::new(KIND.name, &tools, cache, store)?,
            flights: Flights::default(),
        })
    }

    pub fn into_builtin(self: Rc<Self>) -> Builtin {
        Builtin { registration: Some(self.entries.registration), ..Builtin::tool(self) }
    }

    pub fn clear(&self, principal: Option<Key>) -> Pending<()> {
        self.flights.clear();
        self.entries.clear(principal)
    }

    async fn recall_or_run(&self, call: &Call, key: Key, run: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        let generation = self.entries.generation();
        // An entry that does not load is a miss.
        if let Ok(Some(saved)) = self.entries.recall(call, key).await
            && let Ok(end) = run.answer(call, saved).await
        {
            self.entries.count_hit();
            return Ok(end);
        }
        self.entries.count_miss();
        let end = next.run(call).await?;
        if end == ToolEnd::Returned && generation == self.entries.generation() {
            // A person may have approved it in a bridge beneath, which a hit would never reach.
            let traces = run.traces(call).await?;
            if !(traces.is_approved || traces.has_side_output) {
                // A getter of the result may throw, and the tool has still succeeded.
                self.entries.keep(call, key, run.save_result(call).await.unwrap_or_default()).await;
            }
        }
        Ok(end)
    }
}

#[async_trait(?Send)]
impl ToolPolicy for ToolCache {
    fn stage(&self) -> ToolStage {
        ToolStage::Cache
    }

    async fn around(&self, call: &Call, at: Position, run: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        let applies = self.entries.has_room()
            && self.tools.contains(&run.name)
            && !run.lineage(call, at).await?.is_applied_outside
            // A person who says yes expects the call to run.
            && !run.traces(call).await?.is_approved;
        let arguments = if applies { run.arguments(call).await? } else { None };
        let Some(arguments) = arguments else { return next.run(call).await };
        let key = Key::of(&[run.name.as_bytes(), run.role.name().as_bytes(), &run.principal.0, &arguments.0]);

        // The tool runs with its own caller's signal and outputs, so it is not kept going for others. If it leaves
        // nothing in the store, they each run it, as they would without a cache.
        if let Some(flight) = self.flights.follow(call, key, false) {
            let flight = flight.without_hold();
            let turn = async {
                flight.turn().await;
                false
            };
            let landing = async {
                flight.ended().await;
                true
            };
            let has_landed = or(landing, turn).await;
            drop(flight);
            if has_landed {
                return self.recall_or_run(call, key, run, next).await;
            }
        }
        let _leading = self.flights.lead(call, key);
        self.recall_or_run(call, key, run, next).await
    }
}
