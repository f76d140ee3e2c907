//! The saved progress of a run that its caller has named, and the right of one process at a time to drive it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::log::{self, LogWriter};
use super::task::{RETRY_MS, Saving, TaskRef};
use crate::engine::{Host, Refusal};
use crate::store::Key;
use crate::toolkit::ledger::Ledger;
use crate::toolkit::ledger::heartbeat::{self, Heartbeat, Life};

/// How many inputs a run is known by: its first, and its history at the latest pauses.
const MAX_INPUTS: usize = 8;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Digests of the inputs that mean this run.
    inputs: Vec<String>,
    /// The heartbeat of its latest driver. There is none once the run has its answer.
    driver: Option<String>,
    /// The driver who wrote `log`. Each has entries of its own, so one that was given up for dead spoils nothing.
    author: String,
    /// Text that only the host reads. It is empty before the first save, and while `log` holds the progress.
    progress: String,
    log: Range<u64>,
}

/// What a save says of the run, besides its progress.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Milestone {
    /// At a pause: the digest of the history, which the caller may give as the input.
    paused_as: Option<String>,
    is_finished: bool,
}

#[derive(Clone)]
pub struct Checkpoint {
    ledger: Ledger,
    key: Key,
}

impl Checkpoint {
    /// The principal is part of the key, so to anyone else the run does not exist.
    pub fn new(ledger: Ledger, principal: Key, id: Key) -> Self {
        Self { ledger, key: Key::of(&[b"checkpoint", &principal.0, &id.0]) }
    }

    /// Gives the progress so far, as a whole and then any changes, and a driver unless the run has finished.
    /// Another driver is waited for until its lease would have run out, had it died.
    pub async fn claim(self, host: &dyn Host, input: &str) -> Result<(Vec<String>, Option<Driver>), Refusal> {
        let give_up_at = host.clock() + self.ledger.lease_ms + RETRY_MS;
        loop {
            let (revision, stored) = self.ledger.revision::<Record>(host, self.key).await?;
            let is_finished = stored.as_ref().is_some_and(|record| record.driver.is_none());
            let mut record = stored.unwrap_or_else(|| Record { inputs: vec![input.into()], ..Record::default() });
            if !record.inputs.iter().any(|known| known == input) {
                let message =
                    "This checkpoint's id belongs to a run with another input. Give each run an id of its own";
                return Err(Refusal::new("CHECKPOINT_MISMATCH", message));
            }
            if let Some(run) = &record.driver
                && heartbeat::life(&self.ledger, host, run).await? != Life::Ended
            {
                if host.clock() >= give_up_at {
                    let message = "Another call is driving the run of this checkpoint. Try again once it has ended";
                    return Err(Refusal::new("RUN_IN_PROGRESS", message));
                }
                host.sleep_until(host.clock() + RETRY_MS).await;
                continue;
            }
            let progress = self.progress(host, &record).await?;
            if is_finished {
                return Ok((progress, None));
            }
            let heartbeat = Heartbeat::start(&self.ledger, host).await?;
            record.driver = Some(heartbeat.run.clone());
            if self.ledger.swap(host, self.key, revision, &record).await? {
                let entries = self.entries_of(&heartbeat.run);
                return Ok((
                    progress,
                    Some(Driver { checkpoint: self, entries, log: LogWriter::default(), heartbeat }),
                ));
            }
        }
    }

    fn entries_of(&self, author: &str) -> TaskRef {
        TaskRef { ledger: self.ledger.clone(), key: Key::of(&[&self.key.0, author.as_bytes()]) }
    }

    async fn progress(&self, host: &dyn Host, record: &Record) -> Result<Vec<String>, Refusal> {
        if !record.progress.is_empty() {
            return Ok(vec![record.progress.clone()]);
        }
        log::read(host, &self.entries_of(&record.author), record.log.clone()).await?.ok_or_else(|| {
            let message = "The store has lost part of this checkpoint. To run from the start, use another id";
            Refusal::new("UNREADABLE_RECORD", message)
        })
    }
}

/// The right to write a checkpoint. Dropping it lets the next caller go on at once.
pub struct Driver {
    checkpoint: Checkpoint,
    entries: TaskRef,
    log: LogWriter,
    heartbeat: Heartbeat,
}

impl Driver {
    /// Keeps the run this driver's. It never ends.
    pub async fn attend<T>(&self, host: &dyn Host) -> T {
        self.heartbeat.beat(host).await
    }

    /// `text` is the whole progress, or what has changed in it. No tool may start on a save that has failed, so a
    /// failing store is tried for a lease and then refuses.
    pub async fn save(
        &self,
        host: &dyn Host,
        text: &str,
        is_change: bool,
        milestone: &Milestone,
    ) -> Result<Saving, Refusal> {
        let give_up_at = host.clock() + self.checkpoint.ledger.lease_ms;
        loop {
            if is_change && !self.log.takes_change(host, &self.entries) {
                return Ok(Saving::NeedsWhole);
            }
            match self.write(host, text, is_change, milestone).await {
                Err(refusal) if Ledger::may_recover(&refusal) && host.clock() < give_up_at => {
                    host.sleep_until(host.clock() + RETRY_MS).await;
                }
                result => return result,
            }
        }
    }

    async fn write(&self, host: &dyn Host, text: &str, is_change: bool, at: &Milestone) -> Result<Saving, Refusal> {
        let log = self.log.add(host, &self.entries, text, is_change).await?;
        let (inline, saving) = if log.is_empty() { (text, Saving::Whole) } else { ("", Saving::Logged) };
        let run = &self.heartbeat.run;
        // A last write may have been taken although its answer was lost.
        let is_mine = |record: &&mut Record| record.driver.as_ref().unwrap_or(&record.author) == run;
        let change = |stored: &mut Option<Record>| {
            let record = stored.as_mut().filter(is_mine).ok_or_else(|| {
                let message = "This call no longer drives its run: it was not heard of for longer than `leaseMs` and \
                               another has taken over, or the checkpoint has expired";
                Refusal::new("RUN_TAKEN_OVER", message)
            })?;
            (record.author, record.progress, record.log) = (run.clone(), inline.into(), log.clone());
            record.driver = (!at.is_finished).then(|| run.clone());
            if let Some(input) = at.paused_as.as_ref().filter(|input| !record.inputs.contains(input)) {
                if record.inputs.len() == MAX_INPUTS {
                    record.inputs.remove(1);
                }
                record.inputs.push(input.clone());
            }
            Ok(true)
        };
        self.checkpoint.ledger.update(host, self.checkpoint.key, change).await?;
        Ok(saving)
    }
}
