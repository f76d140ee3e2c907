//! One delegated task in its agent's store, as its runner and as anyone who holds its id see it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::log::{self, LogWriter};
use crate::engine::{Host, Refusal};
use crate::store::{Key, Millis};
use crate::toolkit::ledger::Ledger;
use crate::toolkit::ledger::heartbeat::{self, Heartbeat, Life};

/// The wait before a store that has failed is tried again.
pub(super) const RETRY_MS: Millis = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub label: Option<String>,
    /// The last saved step. Like `artifacts`, it is text that only the host reads.
    pub progress: String,
    /// The entries that hold the progress instead, while a long task runs.
    #[serde(default, skip_serializing_if = "Range::is_empty")]
    pub log: Range<u64>,
    pub state: State,
    /// Tokens that no run has counted yet. Whoever collects the task first does.
    pub usage: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum State {
    Running {
        run: String,
    },
    Completed {
        response: String,
        artifacts: String,
    },
    Failed {
        error: String,
    },
    /// It stopped at a call that needs approval.
    Interrupted {
        error: String,
    },
    Aborted,
    /// Another has taken over, so its runner, if it is alive after all, may write no more.
    Expired,
}

#[derive(Deserialize)]
pub struct Ending {
    state: State,
    usage: Option<serde_json::Value>,
}

/// How a save went, which tells the host what to send next.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Saving {
    /// The next save is a whole too.
    Whole,
    /// The next save may be a change.
    Logged,
    /// The change was not taken.
    NeedsWhole,
    /// The task is no longer this runner's.
    Lost,
}

/// Where a task is, if it exists.
#[derive(Clone)]
pub struct TaskRef {
    pub(super) ledger: Ledger,
    pub(super) key: Key,
}

/// A task as it is now. It has expired if it is running without a heartbeat.
pub(super) struct Sighting {
    pub task: Task,
    pub life: Life,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Continuation {
    From {
        /// A whole, and then any changes.
        progress: Vec<String>,
        label: Option<String>,
        completed: bool,
        interrupted: bool,
    },
    /// `refund` is set where the same request could still succeed.
    Refused { refusal: String, refund: bool },
}

pub(super) const NO_SUCH_TASK: &str = "There is no such task. It is mistyped, too old, or someone else's.";

impl TaskRef {
    /// The principal is part of the key, so to anyone else the task does not exist.
    pub fn new(ledger: Ledger, principal: Key, id: &str) -> Self {
        Self { ledger, key: Key::of(&[b"task", &principal.0, id.as_bytes()]) }
    }

    pub async fn begin(self, host: &dyn Host, label: Option<String>, progress: String) -> Result<Runner, Refusal> {
        let heartbeat = Heartbeat::start(&self.ledger, host).await?;
        let task =
            Task { label, progress, log: 0..0, state: State::Running { run: heartbeat.run.clone() }, usage: None };
        self.ledger.update(host, self.key, |stored| Ok(stored.replace(task.clone()).is_none())).await?;
        Ok(Runner { task: self, log: LogWriter::default(), heartbeat })
    }

    pub(super) async fn sight(&self, host: &dyn Host) -> Result<Option<Sighting>, Refusal> {
        let Some(task) = self.ledger.read::<Task>(host, self.key).await? else { return Ok(None) };
        let State::Running { run } = &task.state else { return Ok(Some(Sighting { task, life: Life::Ended })) };
        Ok(match heartbeat::life(&self.ledger, host, run).await? {
            // It may have finished between the two reads.
            life @ Life::Ended => self.ledger.read(host, self.key).await?.map(|task| Sighting { task, life }),
            life => Some(Sighting { task, life }),
        })
    }

    /// Changes the task if it is still running, and gives it as it then is.
    async fn while_running(&self, host: &dyn Host, change: impl Fn(&mut Task)) -> Result<Option<Task>, Refusal> {
        let change = |task: &mut Option<Task>| {
            Ok(task.as_mut().filter(|task| matches!(task.state, State::Running { .. })).map(&change).is_some())
        };
        self.ledger.update(host, self.key, change).await
    }

    /// Decides whether a new task may go on from this one.
    pub async fn continuation(&self, host: &dyn Host, has_instructions: bool) -> Result<Continuation, Refusal> {
        let refused = |refusal: &str, refund| Ok(Continuation::Refused { refusal: refusal.into(), refund });
        let task = match self.sight(host).await? {
            Some(Sighting { life: Life::Ended, .. }) => {
                self.while_running(host, |task| task.state = State::Expired).await?
            }
            Some(_) => return refused("The task is still running. Wait until it has settled.", true),
            None => None,
        };
        let Some(Task { state, progress, log, label, .. }) = task else { return refused(NO_SUCH_TASK, false) };
        let progress = if log.is_empty() { Some(vec![progress]) } else { log::read(host, self, log).await? };
        let Some(progress) = progress else { return refused(NO_SUCH_TASK, false) };
        match state {
            State::Interrupted { .. } if !has_instructions => refused(
                "The task stopped at a call that needs approval, and cannot be continued without `instructions`. \
                 Say what came of that call, or how to do without it.",
                true,
            ),
            State::Completed { .. } if !has_instructions => {
                refused("The task has completed. Give `instructions` to follow up on it.", true)
            }
            _ => Ok(Continuation::From {
                progress,
                label,
                completed: matches!(state, State::Completed { .. }),
                interrupted: matches!(state, State::Interrupted { .. }),
            }),
        }
    }
}

/// The right to write a task. Dropping it without an ending makes the task expired.
pub struct Runner {
    task: TaskRef,
    log: LogWriter,
    heartbeat: Heartbeat,
}

impl Runner {
    /// Keeps the task alive, and ends when someone asks it to stop.
    pub async fn attend(&self, host: &dyn Host) {
        futures_lite::future::or(self.heartbeat.stop_asked(), self.heartbeat.beat(host)).await;
    }

    /// `text` is the whole progress, or what has changed in it. A step that the store misses is made up for by the next.
    pub async fn save(&self, host: &dyn Host, text: String, is_change: bool) -> Saving {
        if is_change && !self.log.takes_change(host, &self.task) {
            return Saving::NeedsWhole;
        }
        let Ok(log) = self.log.add(host, &self.task, &text, is_change).await else { return Saving::Whole };
        let (inline, saving) = if log.is_empty() { (text, Saving::Whole) } else { (String::new(), Saving::Logged) };
        match self.task.while_running(host, |task| (task.progress, task.log) = (inline.clone(), log.clone())).await {
            Ok(None | Some(Task { state: State::Expired, .. })) => Saving::Lost,
            _ => saving,
        }
    }

    /// With `persist`, for a result that nobody else has, it keeps trying for a lease. `progress` replaces the log.
    pub async fn end(
        &self,
        host: &dyn Host,
        ending: Ending,
        progress: Option<String>,
        persist: bool,
    ) -> Result<(), Refusal> {
        let give_up_at = host.clock() + if persist { self.task.ledger.lease_ms } else { 0 };
        let end = |task: &mut Task| {
            (task.state, task.usage) = (ending.state.clone(), ending.usage.clone());
            if let Some(progress) = &progress {
                (task.progress, task.log) = (progress.clone(), 0..0);
            }
        };
        loop {
            match self.task.while_running(host, end).await {
                Err(refusal) if Ledger::may_recover(&refusal) && host.clock() < give_up_at => {
                    host.sleep_until(host.clock() + RETRY_MS).await;
                }
                result => return result.map(drop),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toolkit::ledger::decode;

    #[test]
    fn format_1_is_read() {
        let states = [
            (r#"{"is":"running","run":"r"}"#, State::Running { run: "r".into() }),
            (
                r#"{"is":"completed","response":"Done","artifacts":"[]"}"#,
                State::Completed { response: "Done".into(), artifacts: "[]".into() },
            ),
            (r#"{"is":"failed","error":"e"}"#, State::Failed { error: "e".into() }),
            (r#"{"is":"interrupted","error":"e"}"#, State::Interrupted { error: "e".into() }),
            (r#"{"is":"aborted"}"#, State::Aborted),
            (r#"{"is":"expired"}"#, State::Expired),
        ];
        for (stored, state) in states {
            let text =
                format!(r#"{{"format":1,"record":{{"label":"A","progress":"{{}}","state":{stored},"usage":null}}}}"#);
            let task: Task = decode("agents", &text).unwrap();
            assert_eq!((task.label.as_deref(), &*task.progress, task.state), (Some("A"), "{}", state));
        }
    }
}
