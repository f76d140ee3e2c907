//! Notices a model that goes round in circles, from its conversation alone.
//!
//! A call or an outcome that the run has not had is progress. A repeat is the same call with the same outcome since
//! the last progress. So a cycle of several calls is caught, and a test that is rerun after each new edit is not.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::names::ToolNames;
use crate::engine::{Builtin, BuiltinKind, Call, ModelPolicy, ModelStage, Next, Outcome, Position, parse};
use crate::wire::{Json, effects, record};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "loopGuard",
    make: |options, _| {
        let Options { max_repeats, ignore } = parse(options)?;
        Ok(Builtin::model(Rc::new(LoopGuard { max_repeats, ignore: ToolNames::new("loopGuard: `ignore`", &ignore)? })))
    },
    effects: &[EFFECTS],
};

record! {
    /// The tool results of a conversation.
    pub struct ToolHistory {
        /// By run, and then by step. Results have one number if their calls and their outcomes are the same.
        runs: Vec<Vec<Vec<usize>>>,
        /// For each number, its tool's place in `tools`.
        tool_of: Vec<usize>,
        tools: Vec<String>,
    }
}

effects! {
    const EFFECTS: LoopGuardEffects by Builtin {
        /// Gives nothing if no two results are the same.
        ReadToolHistory {} -> Option<Json<ToolHistory>>;
        /// Adds a warning to these results, which are counted through the whole history.
        WarnOfRepeats { results: Json<Vec<usize>> } -> ();
        /// Throws.
        EndLoop { tool: String, repeats: usize } -> ();
    }
}

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    max_repeats: usize,
    ignore: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { max_repeats: 3, ignore: Vec::new() }
    }
}

struct LoopGuard {
    max_repeats: usize,
    ignore: ToolNames,
}

#[derive(Debug, Default, PartialEq)]
struct Verdict {
    /// Earlier warnings are given again, so that the vendor's cached prefix stays the same.
    warned: Vec<usize>,
    /// The tool that the latest step has called in spite of a warning, and how often it has been repeated.
    stuck: Option<(usize, usize)>,
}

impl LoopGuard {
    fn judge(&self, ToolHistory { runs, tool_of, tools }: &ToolHistory) -> Verdict {
        let is_watched: Vec<bool> = tools.iter().map(|name| !self.ignore.contains(name)).collect();
        let mut verdict = Verdict::default();
        let mut place = 0;
        for steps in runs {
            let (mut seen, mut repeats) = (HashSet::new(), HashMap::new());
            verdict.stuck = None;
            for step in steps {
                verdict.stuck = None;
                if step.iter().any(|result| !seen.contains(result)) {
                    seen.extend(step.iter().copied());
                    repeats = step.iter().map(|result| (*result, 0)).collect();
                } else {
                    // Twins in one step count once: the model had seen neither result when it made them.
                    let mut counted = HashSet::new();
                    for (at, &result) in step.iter().enumerate() {
                        if !is_watched[tool_of[result]] || !counted.insert(result) {
                            continue;
                        }
                        let count = *repeats.entry(result).and_modify(|count| *count += 1).or_insert(0);
                        verdict.warned.extend((count >= self.max_repeats).then_some(place + at));
                        verdict.stuck =
                            verdict.stuck.or((count > self.max_repeats).then_some((tool_of[result], count)));
                    }
                }
                place += step.len();
            }
        }
        verdict
    }
}

#[async_trait(?Send)]
impl ModelPolicy for LoopGuard {
    fn stage(&self) -> ModelStage {
        ModelStage::LoopGuard
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        if let Some(history) = call.ask(at, ReadToolHistory {}).await? {
            let history: ToolHistory = history.read();
            let Verdict { warned, stuck } = self.judge(&history);
            if let Some((tool, repeats)) = stuck {
                call.ask(at, EndLoop { tool: history.tools[tool].clone(), repeats }).await?;
            } else if !warned.is_empty() {
                call.ask(at, WarnOfRepeats { results: Json::of(&warned) }).await?;
            }
        }
        next.run(call).await
    }
}
