//! Limits how often tools run: in a minute, at once, and in one run of an agent.

use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::names::ToolNames;
use crate::engine::tool_call::{Rejection, RejectionKind};
use crate::engine::{
    Builtin, BuiltinKind, Call, Failure, Needs, NextTool, Origin, Position, Refusal, ToolEnd, ToolOutcome, ToolPolicy,
    ToolRun, ToolStage, parse,
};
use crate::policies::admission::{Limiter, Permit, Rates, Wait};
use crate::policies::limit_value::{self, LimitOption, LimitValue};
use crate::policies::scope::{self, Per};
use crate::store::{Demand, Key, Registration, Settlement, Store};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "toolLimit",
    make: |options, store| {
        let limit = ToolLimit::new(parse(options)?, store)?;
        let registration = limit.rate.as_ref().map(|rate| rate.registration);
        Ok(Builtin { registration, ..Builtin::tool(Rc::new(limit)).needing(Needs::TOOL_RUNS) })
    },
    effects: &[scope::EFFECTS, limit_value::EFFECTS],
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    name: Option<String>,
    tools: Vec<String>,
    max_calls_per_minute: Option<LimitValue>,
    max_concurrent: Option<LimitValue>,
    max_calls_per_run: Option<LimitValue>,
    wait: Option<Wait>,
    per: Per,
}

struct ToolLimit {
    name: String,
    tools: ToolNames,
    rate: Option<Rate>,
    ration: Option<Ration>,
}

/// The limits that a store keeps.
struct Rate {
    limiter: Rc<Limiter>,
    registration: Registration,
    per: Per,
}

/// The limit that an agent's run keeps.
struct Ration {
    max_calls: LimitValue,
    /// The same in every process, because a run may be resumed in another.
    counter: Key,
}

impl ToolLimit {
    fn new(options: Options, store: Rc<dyn Store>) -> Result<Self, Refusal> {
        let Options { name: given_name, tools: patterns, max_concurrent, wait, per, .. } = options;
        let tools = ToolNames::new("toolLimit: `tools`", &patterns)?;
        let name = given_name.clone().unwrap_or_else(|| "tool-limit".into());
        let ration = options.max_calls_per_run.map(|max_calls| {
            let identity = format!("{max_calls:?}");
            Ration {
                max_calls,
                counter: Key::of(&[name.as_bytes(), patterns.join("\0").as_bytes(), identity.as_bytes()]),
            }
        });
        let rates = Rates {
            requests_option: LimitOption::CallsPerMinute,
            requests: options.max_calls_per_minute,
            tokens: None,
            concurrent: max_concurrent,
            burst: None,
        };
        let mut rate = None;
        if rates.requests.is_some() || rates.concurrent.is_some() {
            let registration =
                store.registry().register_for(KIND.name, &patterns, given_name.as_deref(), (&rates, &per))?;
            let limiter = Limiter::of_rates(name.clone(), registration.state, rates, wait, store);
            rate = Some(Rate { limiter, registration, per });
        }
        Ok(Self { name, tools, rate, ration })
    }

    /// A call counts under every name that it has had, so that a rename escapes nothing.
    async fn covers(&self, call: &Call, at: Position, run: &ToolRun) -> Result<bool, Failure> {
        let lineage = run.lineage(call, at).await?;
        let mut names = lineage.earlier_names.iter().chain([&run.name]);
        Ok(!lineage.is_applied_outside && names.any(|name| self.tools.contains(name)))
    }

    async fn within_ration(&self, call: &Call, at: Position, run: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        let entered = self.ration.as_ref().and_then(|ration| Some((ration, run.enter(ration.counter)?)));
        let Some((Ration { max_calls, counter }, _entered)) = entered else {
            return self.within_rate(call, at, run, next).await;
        };
        let max_calls = max_calls.read(call, at, LimitOption::CallsPerRun).await? as u64;
        let count = async |change| {
            run.count_in_run(call, counter.hex().as_str(), change, |name| self.tools.contains(name)).await
        };
        let starts = run.starts();
        let outcome = if count(1).await? > max_calls {
            let message = format!(
                "Tool limit exceeded: this run has used its {max_calls} calls (\"{}\"), so \"{}\" did not run. \
                 Do not call it again",
                self.name, run.name
            );
            Err(run.reject(call, Rejection { kind: RejectionKind::Forbidden, message }).await)
        } else {
            self.within_rate(call, at, run, next).await
        };
        // A call that has paused in a bridge beneath comes this way again.
        if run.starts() == starts || outcome == Ok(ToolEnd::Paused) {
            count(-1).await?;
        }
        outcome
    }

    async fn within_rate(&self, call: &Call, at: Position, run: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        let state = |rate: &Rate| Key::of(&[&rate.registration.state.location.0, &rate.registration.state.space.0]);
        let entered = self.rate.as_ref().and_then(|rate| Some((rate, run.enter(state(rate))?)));
        let Some((rate, _entered)) = entered else { return next.run(call).await };
        let permit = Rc::new(rate.admit(call, at, run).await?);
        if rate.limiter.quota.max_concurrent.is_some() {
            run.keep_while_running(permit.clone());
        }
        let starts = run.starts();
        let outcome = next.run(call).await;
        let settled = match run.starts() == starts {
            true => permit.settle(Settlement::Unsent),
            false if run.is_running() => None,
            false => permit.settle(Settlement::Used { tokens: 0 }),
        };
        // The caller's next call may go to another process, which must find the place free.
        if let Some(settled) = settled {
            call.until(call.settling_due(), settled).await;
        }
        outcome
    }
}

impl Rate {
    async fn admit(&self, call: &Call, at: Position, run: &ToolRun) -> Result<Permit, Failure> {
        let Self { limiter, per, .. } = self;
        let demand = Demand { key: per.key(call, at, &limiter.name).await?, ..Demand::default() };
        let limiter = limiter.for_call(call, at).await?;
        let admitted = match limiter.enter(call, demand, false).await.transpose() {
            Some(decided) => decided,
            None => limiter.queue(call, demand, run.principal, call.host.clock()).await,
        };
        match admitted {
            Ok(permit) => Ok(permit),
            Err(denial) => Err(call.raise(Origin::Refused, limiter.refusal(&denial)).await),
        }
    }
}

#[async_trait(?Send)]
impl ToolPolicy for ToolLimit {
    fn stage(&self) -> ToolStage {
        ToolStage::Limit
    }

    async fn around(&self, call: &Call, at: Position, run: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        match self.covers(call, at, run).await? {
            true => self.within_ration(call, at, run, next).await,
            false => next.run(call).await,
        }
    }
}
