//! A store in one file, which the processes of a machine can share. A batch is one transaction.

mod file;
mod tables;

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use tokio::sync::oneshot;

use self::tables::Tables;
use super::Millis;
use super::shared::{Answer, Backend, Batch, Operation, Outcome};

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it is another program's database, and was left as it is")]
    Foreign,
    #[error("it has format {found}, and this version of hookline knows only format {known}. Upgrade hookline")]
    Format { found: i32, known: i32 },
    #[error("another connection keeps it locked")]
    Locked,
    #[error("the disk is too slow")]
    Late,
    #[error("a record is damaged: {0}")]
    Damaged(#[from] postcard::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

enum Errand {
    Apply(Batch, oneshot::Sender<Result<Vec<Answer>, Fault>>),
    Close(oneshot::Sender<()>),
}

pub struct Sqlite {
    path: PathBuf,
    /// The file has a thread of its own, so that neither its locks nor other blocking work hold the other up.
    thread: Option<Sender<Errand>>,
    /// Stays set when a batch is given up on, so that errands do not pile up behind a disk that hangs.
    under_way: Option<oneshot::Receiver<Result<Vec<Answer>, Fault>>>,
}

impl Sqlite {
    /// The file is opened on first use.
    pub fn new(path: PathBuf) -> Self {
        Self { path, thread: None, under_way: None }
    }

    fn start_thread(&self) -> Outcome<Sender<Errand>> {
        let (sender, errands) = mpsc::channel();
        let clerk = Clerk { path: self.path.clone(), connection: None, purge_at: 0 };
        let thread = thread::Builder::new().name("hookline-sqlite".into()).spawn(|| clerk.serve(errands));
        thread.map(|_| sender).map_err(|error| error.to_string())
    }
}

impl Backend for Sqlite {
    fn name(&self) -> String {
        format!("SQLite file {}", self.path.display())
    }

    async fn apply(&mut self, batch: Batch) -> Outcome<Vec<Outcome>> {
        if let Some(abandoned) = &mut self.under_way {
            let _ = abandoned.await;
            self.under_way = None;
        }
        let thread = self.thread.take().map_or_else(|| self.start_thread(), Ok)?;
        let (answer, answered) = oneshot::channel();
        let _ = self.thread.insert(thread).send(Errand::Apply(batch, answer));
        let answers = self.under_way.insert(answered).await;
        self.under_way = None;
        let answers = answers.inspect_err(|_| self.thread = None).map_err(|_| "its thread ended without an answer")?;
        Ok(answers.map_err(|fault| fault.to_string())?.into_iter().map(Ok).collect())
    }

    async fn close(&mut self) {
        let (done, closed) = oneshot::channel();
        if self.thread.take().is_some_and(|thread| thread.send(Errand::Close(done)).is_ok()) {
            let _ = closed.await;
        }
    }
}

/// The thread's side.
struct Clerk {
    path: PathBuf,
    connection: Option<Connection>,
    /// When expired rows are next deleted.
    purge_at: Millis,
}

impl Clerk {
    fn serve(mut self, errands: Receiver<Errand>) {
        for errand in errands {
            match errand {
                Errand::Apply(batch, answer) => drop(answer.send(self.apply(&batch))),
                Errand::Close(done) => {
                    self.connection = None;
                    let _ = done.send(());
                }
            }
        }
    }

    /// Waits for the lock here. SQLite's own wait backs off so far that busier processes would starve this one, and
    /// does not cover the switch to WAL.
    fn apply(&mut self, batch: &Batch) -> Result<Vec<Answer>, Fault> {
        let started_at = Instant::now();
        // Early enough for the callers to hear the cause.
        let give_up_at = started_at + batch.deadline.saturating_duration_since(started_at).mul_f32(0.9);
        loop {
            match self.transact(batch) {
                Err(Fault::Sqlite(error)) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                    if Instant::now() >= give_up_at {
                        return Err(Fault::Locked);
                    }
                    thread::sleep(Duration::from_micros(fastrand::u64(100..2000)));
                }
                result => return result.inspect_err(|_| self.connection = None),
            }
        }
    }

    fn transact(&mut self, batch: &Batch) -> Result<Vec<Answer>, Fault> {
        let connection = self.connection.take().map_or_else(|| file::open(&self.path), Ok)?;
        let connection = self.connection.insert(connection);
        // Every commit survives a crash of the process. A ledger's must also survive one of the machine.
        let durable = batch.operations.iter().any(|operation| matches!(operation, Operation::Swap { .. }));
        connection.execute_batch(if durable { "PRAGMA synchronous = FULL" } else { "PRAGMA synchronous = NORMAL" })?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        file::check_format(&transaction)?;
        let mut tables = Tables::at(&transaction, batch.reading)?;
        let answers = batch.operations.iter().map(|operation| tables.apply(operation)).collect::<Result<_, _>>()?;
        tables.finish(&mut self.purge_at)?;
        if Instant::now() >= batch.deadline {
            return Err(Fault::Late);
        }
        transaction.commit()?;
        Ok(answers)
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::block_on;

    use super::*;
    use crate::store::{Key, Pending, SharedStore, Store};

    #[test]
    fn a_locked_file_fails_operations_without_applying_them_and_recovers() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        let other = file::open(&path).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        let store = SharedStore::new(Sqlite::new(path), Duration::from_millis(300));
        let swap = || store.swap(Key::default(), 0, "claimed".into(), 60_000, 1000);
        // The second fails in the queue, or finds the store known to be down.
        assert!([swap(), swap()].map(block_on).iter().all(Result::is_err));
        let within_a_minute = |check: &dyn Fn() -> bool| {
            (0..6000).any(|_| {
                thread::sleep(Duration::from_millis(10));
                check()
            })
        };
        assert!(within_a_minute(&|| matches!(swap(), Pending::Ready(_))));

        other.execute_batch("COMMIT").unwrap();
        assert!(within_a_minute(&|| block_on(store.read(Key::default(), 1000)) == Ok(None)));
    }
}
