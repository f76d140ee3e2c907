//! The progress of a long task, as a whole and the changes since, so that saving a step costs what the step added.

use std::cell::Cell;
use std::ops::Range;

use super::task::TaskRef;
use crate::engine::{Host, Refusal};
use crate::store::{Key, Millis};
use crate::toolkit::ledger::Ledger;

/// Up to this size, progress is kept in the task's own record.
const MAX_INLINE_BYTES: usize = 32 << 10;

/// Writes the entries. Each is text that only the host reads.
#[derive(Default)]
pub(super) struct LogWriter {
    next: Cell<u64>,
    /// The number and time of the whole that changes may be added to.
    base: Cell<Option<(u64, Millis)>>,
}

/// Entries live this much longer than a task's record, and a new whole is written this often, so they outlast it.
fn margin_ms(task: &TaskRef) -> Millis {
    task.ledger.ttl_ms / 8
}

fn key_of(task: &TaskRef, number: u64) -> Key {
    Key::of(&[b"task log", &task.key.0, &number.to_le_bytes()])
}

impl LogWriter {
    pub(super) fn takes_change(&self, host: &dyn Host, task: &TaskRef) -> bool {
        self.base.get().is_some_and(|(_, since)| host.clock() - since <= margin_ms(task))
    }

    /// Gives the entries that now make up the progress, or none if `text` belongs in the task's record.
    pub(super) async fn add(
        &self,
        host: &dyn Host,
        task: &TaskRef,
        text: &str,
        is_change: bool,
    ) -> Result<Range<u64>, Refusal> {
        // After a failure, only a whole will do.
        let base = self.base.take().filter(|_| is_change);
        if !is_change && text.len() <= MAX_INLINE_BYTES {
            return Ok(0..0);
        }
        let number = self.next.replace(self.next.get() + 1);
        let base = base.unwrap_or((number, host.clock()));
        let ledger = Ledger { ttl_ms: task.ledger.ttl_ms + margin_ms(task), ..task.ledger.clone() };
        let write = |entry: &mut Option<String>| Ok(entry.replace(text.into()).is_none());
        ledger.update(host, key_of(task, number), write).await?;
        self.base.set(Some(base));
        Ok(base.0..number + 1)
    }
}

/// Nothing, if an entry has expired.
pub(super) async fn read(host: &dyn Host, task: &TaskRef, entries: Range<u64>) -> Result<Option<Vec<String>>, Refusal> {
    let mut texts = Vec::new();
    for number in entries {
        let Some(text) = task.ledger.read(host, key_of(task, number)).await? else { return Ok(None) };
        texts.push(text);
    }
    Ok(Some(texts))
}
