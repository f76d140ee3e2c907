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
use super::shared::{Backend, Batch, Operation, Outcome, Output, Reading};

#[derive(Debug, thiserror::Error)]
enum FileError {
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

impl FileError {
    /// Whether one operation may be to blame, as a large write is on a disk that is nearly full.
    fn may_be_of_one_operation(&self) -> bool {
        use ErrorCode::{DiskFull, SystemIoFailure, TooBig};
        match self {
            Self::Sqlite(error) => matches!(error.sqlite_error_code(), Some(DiskFull | SystemIoFailure | TooBig)),
            error => matches!(error, Self::Damaged(_)),
        }
    }
}

enum Command {
    Apply(Batch, oneshot::Sender<Outcome<Vec<Outcome>>>),
    Close(oneshot::Sender<()>),
}

pub struct Sqlite {
    path: PathBuf,
    /// The file has a thread of its own, so that neither its locks nor other blocking work hold the other up.
    thread: Option<Sender<Command>>,
    /// Stays set when a batch is given up on, so that commands do not pile up behind a disk that hangs.
    under_way: Option<oneshot::Receiver<Outcome<Vec<Outcome>>>>,
}

impl Sqlite {
    /// The file is opened on first use.
    pub fn new(path: PathBuf) -> Self {
        Self { path, thread: None, under_way: None }
    }

    fn start_thread(&self) -> Outcome<Sender<Command>> {
        let (sender, commands) = mpsc::channel();
        let worker = Worker { path: self.path.clone(), connection: None, purge_at: 0, last_time: None };
        let thread = thread::Builder::new().name("hookline-sqlite".into()).spawn(|| worker.serve(commands));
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
        let _ = self.thread.insert(thread).send(Command::Apply(batch, answer));
        let answers = self.under_way.insert(answered).await;
        self.under_way = None;
        answers.inspect_err(|_| self.thread = None).map_err(|_| "its thread ended without an answer")?
    }

    async fn close(&mut self) {
        let (done, closed) = oneshot::channel();
        if self.thread.take().is_some_and(|thread| thread.send(Command::Close(done)).is_ok()) {
            let _ = closed.await;
        }
    }
}

/// The thread's side.
struct Worker {
    path: PathBuf,
    connection: Option<Connection>,
    /// When expired rows are next deleted.
    purge_at: Millis,
    /// The file's time at this process's last transaction.
    last_time: Option<Reading>,
}

impl Worker {
    fn serve(mut self, commands: Receiver<Command>) {
        for command in commands {
            match command {
                Command::Apply(batch, answer) => drop(answer.send(self.apply(&batch, &batch.operations))),
                Command::Close(done) => {
                    self.connection = None;
                    let _ = done.send(());
                }
            }
        }
    }

    /// Halves a batch that fails until each failure is one operation's own.
    fn apply(&mut self, batch: &Batch, operations: &[Operation]) -> Outcome<Vec<Outcome>> {
        let is_isolable =
            |worker: &Self, error: &FileError| worker.connection.is_some() && error.may_be_of_one_operation();
        let mut result = self.transact_when_free(batch, operations);
        if result.as_ref().is_err_and(|error| is_isolable(self, error)) && self.restart_log() {
            result = self.transact_when_free(batch, operations);
        }
        match result {
            Ok(outputs) => Ok(outputs.into_iter().map(Ok).collect()),
            Err(error) if !is_isolable(self, &error) || operations.is_empty() => Err(error.to_string()),
            Err(error) if operations.len() == 1 || Instant::now() >= batch.deadline => {
                Ok(vec![Err(error.to_string()); operations.len()])
            }
            Err(_) => Ok((operations.chunks(operations.len().div_ceil(2)))
                .flat_map(|half| self.apply(batch, half).unwrap_or_else(|cause| vec![Err(cause); half.len()]))
                .collect()),
        }
    }

    /// Lets the write-ahead log use its space again, when the disk has no more. Tells whether that freed any.
    fn restart_log(&self) -> bool {
        let checkpoint = |connection: &Connection| {
            connection.query_row("PRAGMA wal_checkpoint(RESTART)", [], |row| <(bool, i64, i64)>::try_from(row)).ok()
        };
        self.connection.as_ref().and_then(checkpoint).is_some_and(|(is_busy, pages, _)| !is_busy && pages > 0)
    }

    /// Waits for the lock here. SQLite's own wait backs off so far that busier processes would starve this one, and
    /// does not cover the switch to WAL.
    fn transact_when_free(&mut self, batch: &Batch, operations: &[Operation]) -> Result<Vec<Output>, FileError> {
        let started_at = Instant::now();
        // Early enough for the callers to hear the cause.
        let give_up_at = started_at + batch.deadline.saturating_duration_since(started_at).mul_f32(0.9);
        loop {
            match self.transact(batch, operations) {
                Err(FileError::Sqlite(error)) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                    if Instant::now() >= give_up_at {
                        return Err(FileError::Locked);
                    }
                    thread::sleep(Duration::from_micros(fastrand::u64(100..2000)));
                }
                // A full disk would have no room for the files of a new connection.
                Err(error) if error.may_be_of_one_operation() => return Err(error),
                result => return result.inspect_err(|_| self.connection = None),
            }
        }
    }

    fn transact(&mut self, batch: &Batch, operations: &[Operation]) -> Result<Vec<Output>, FileError> {
        let connection = self.connection.take().map_or_else(|| file::open(&self.path), Ok)?;
        let connection = self.connection.insert(connection);
        // Every commit survives a crash of the process. A ledger's must also survive one of the machine.
        let durable = operations.iter().any(|operation| matches!(operation, Operation::Swap { .. }));
        connection.execute_batch(if durable { "PRAGMA synchronous = FULL" } else { "PRAGMA synchronous = NORMAL" })?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        file::check_format(&transaction)?;
        let mut tables = Tables::at(&transaction, batch.reading, self.last_time.map_or(0, Reading::current))?;
        let time = Reading { now: tables.now, taken_at: Instant::now() };
        let outputs = operations.iter().map(|operation| tables.apply(operation)).collect::<Result<_, _>>()?;
        tables.finish(&mut self.purge_at)?;
        if Instant::now() >= batch.deadline {
            return Err(FileError::Late);
        }
        transaction.commit()?;
        if batch.reading.is_some() {
            self.last_time = Some(time);
        }
        Ok(outputs)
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
