//! Checks on tasks, waits for them, or aborts them.

use std::future::{pending, poll_fn};
use std::task::Poll;

use futures_lite::future::or;
use serde::{Deserialize, Serialize};

use super::task::{NO_SUCH_TASK, RETRY_MS, Sighting, State, Task, TaskRef};
use crate::engine::{Host, Refusal};
use crate::store::Millis;
use crate::toolkit::ledger::Ledger;
use crate::toolkit::ledger::heartbeat::{self, Life};

/// Beyond this, about thirty years, a wait has no end.
const LONGEST_WAIT_S: f64 = 1e9;

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "to", rename_all = "camelCase")]
pub enum Wanted {
    Check,
    Abort,
    /// 0 seconds is no limit, and fewer is a check.
    Wait {
        seconds: f64,
        first: bool,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Collection {
    /// In the order that they were asked for.
    reports: Vec<Report>,
    timed_out: bool,
}

#[derive(Default, Serialize)]
struct Report {
    status: &'static str,
    label: Option<String>,
    response: Option<String>,
    artifacts: Option<String>,
    error: Option<String>,
    usage: Option<serde_json::Value>,
    #[serde(skip)]
    awaits: Option<Awaited>,
}

enum Awaited {
    Run(String),
    Store,
}

impl Report {
    fn unknown(error: &str) -> Self {
        Self { status: "unknown", error: Some(error.into()), ..Self::default() }
    }

    fn of(Sighting { task: Task { label, state, usage, .. }, life }: Sighting) -> Self {
        let report = |status| Self { status, label, usage, ..Self::default() };
        match (state, life) {
            (State::Running { run }, Life::Running) => Self { awaits: Some(Awaited::Run(run)), ..report("pending") },
            (State::Running { run }, Life::Stopping) => Self { awaits: Some(Awaited::Run(run)), ..report("aborting") },
            (State::Running { .. } | State::Expired, _) => {
                let error = "The process that ran the task has stopped. It can be continued from its last saved step.";
                Self { error: Some(error.into()), ..report("expired") }
            }
            (State::Completed { response, artifacts }, _) => {
                Self { response: Some(response), artifacts: Some(artifacts), ..report("completed") }
            }
            (State::Failed { error } | State::Interrupted { error }, _) => {
                Self { error: Some(error), ..report("failed") }
            }
            (State::Aborted, _) => report("aborted"),
        }
    }

    /// A mistyped id has settled, but it is not what a wait for the first result is for.
    fn has_result(&self) -> bool {
        self.awaits.is_none() && self.status != "unknown"
    }
}

/// A task is `None` if its id names no agent that has a store.
pub async fn collect(host: &dyn Host, tasks: &[Option<TaskRef>], wanted: Wanted) -> Collection {
    let mut reports = Vec::new();
    for task in tasks {
        reports.push(report(host, task.as_ref(), matches!(wanted, Wanted::Abort)).await);
    }
    let mut timed_out = false;
    if let Wanted::Wait { seconds: seconds @ 0.0.., first } = wanted {
        let deadline = (seconds > 0.0 && seconds < LONGEST_WAIT_S).then(|| host.clock() + (seconds * 1e3) as Millis);
        timed_out = wait(host, tasks, &mut reports, first, deadline).await;
    }
    for (task, report) in tasks.iter().zip(&mut reports) {
        if let (Some(task), Some(_)) = (task, &report.usage) {
            report.usage = take_usage(host, task).await;
        }
    }
    Collection { reports, timed_out }
}

async fn report(host: &dyn Host, task: Option<&TaskRef>, abort: bool) -> Report {
    let Some(task) = task else { return Report::unknown(NO_SUCH_TASK) };
    let sighted: Result<_, Refusal> = async {
        let mut sighting = task.sight(host).await?;
        if let Some(Sighting { task: Task { state: State::Running { run }, .. }, life: life @ Life::Running }) =
            sighting.as_mut().filter(|_| abort)
        {
            heartbeat::ask_to_stop(&task.ledger, host, run).await?;
            *life = Life::Stopping;
        }
        Ok(sighting)
    }
    .await;
    match sighted {
        Ok(sighting) => sighting.map_or_else(|| Report::unknown(NO_SUCH_TASK), Report::of),
        Err(refusal) => {
            let awaits = Ledger::may_recover(&refusal).then_some(Awaited::Store);
            Report { awaits, ..Report::unknown(&refusal.message) }
        }
    }
}

/// Tells whether the time ran out. A store that fails is tried again until it has failed for a whole lease.
async fn wait(
    host: &dyn Host,
    tasks: &[Option<TaskRef>],
    reports: &mut [Report],
    first: bool,
    deadline: Option<Millis>,
) -> bool {
    let mut failing_since = vec![None; tasks.len()];
    loop {
        if reports.iter().all(|each| each.awaits.is_none()) || first && reports.iter().any(Report::has_result) {
            return false;
        }
        if deadline.is_some_and(|deadline| host.clock() >= deadline) {
            return true;
        }
        let expiry = async {
            match deadline {
                Some(deadline) => host.sleep_until(deadline).await,
                None => pending().await,
            }
        };
        or(news(host, tasks, reports, first), expiry).await;
        for (at, task) in tasks.iter().enumerate() {
            let Some(task) = task.as_ref().filter(|_| reports[at].awaits.is_some()) else { continue };
            reports[at] = report(host, Some(task), false).await;
            let is_failing = matches!(reports[at].awaits, Some(Awaited::Store));
            failing_since[at] = is_failing.then(|| failing_since[at].unwrap_or(host.clock()));
            reports[at]
                .awaits
                .take_if(|_| failing_since[at].is_some_and(|at| host.clock() - at >= task.ledger.lease_ms));
        }
    }
}

/// Ends when the first, or all, of the unsettled tasks are worth another look.
async fn news(host: &dyn Host, tasks: &[Option<TaskRef>], reports: &[Report], first: bool) {
    let unsettled = tasks.iter().zip(reports).filter_map(|(task, report)| task.as_ref().zip(report.awaits.as_ref()));
    let waits = unsettled.map(async |(task, awaited)| match awaited {
        Awaited::Run(run) => heartbeat::ended(&task.ledger, host, run).await,
        Awaited::Store => host.sleep_until(host.clock() + RETRY_MS).await,
    });
    if first {
        let mut waits: Vec<_> = waits.map(Box::pin).collect();
        return poll_fn(|context| {
            if waits.iter_mut().any(|wait| wait.as_mut().poll(context).is_ready()) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
    for wait in waits {
        wait.await;
    }
}

async fn take_usage(host: &dyn Host, task: &TaskRef) -> Option<serde_json::Value> {
    let mut usage = None;
    let take = |stored: &mut Option<Task>| {
        usage = stored.as_mut().and_then(|stored| stored.usage.take());
        Ok(usage.is_some())
    };
    task.ledger.update(host, task.key, take).await.ok().and(usage)
}
