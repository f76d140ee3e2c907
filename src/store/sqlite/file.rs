//! Opens a store's file, making it if it is new and leaving it alone if it is not ours.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::FileError;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"hkln");
const FORMAT: i32 = 1;

/// Fails as busy, and can be tried again, while another process is setting the file up.
pub fn open(path: &Path) -> Result<Connection, FileError> {
    create(path)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_prepared_statement_cache_capacity(64);
    if is_blank(&connection)? {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_blank(&transaction)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
        }
        transaction.commit()?;
    }
    if connection.pragma_query_value(None, "application_id", |row| row.get::<_, i32>(0))? != APPLICATION_ID {
        return Err(FileError::Foreign);
    }
    check_format(&connection)?;
    // `secure_delete` overwrites the replies that leave. `fullfsync` makes a sync on macOS reach the disk.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON;
         PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = ON;",
    )?;
    connection.execute_batch(include_str!("owners.sql"))?;
    Ok(connection)
}

pub fn check_format(connection: &Connection) -> Result<(), FileError> {
    match connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))? {
        FORMAT => Ok(()),
        found => Err(FileError::Format { found, known: FORMAT }),
    }
}

fn is_blank(connection: &Connection) -> rusqlite::Result<bool> {
    let query = "SELECT application_id = 0 AND user_version = 0 AND NOT EXISTS (SELECT * FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    connection.query_row(query, [], |row| row.get(0))
}

/// Makes a missing file for its owner alone. SQLite gives the files beside it the same mode.
fn create(path: &Path) -> io::Result<()> {
    // Closing any descriptor of a file drops the whole process's locks on it, so no connection may open meanwhile.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut folders, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    if let Some(folder) = path.parent() {
        folders.recursive(true).create(folder)?;
    }
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ if path.is_dir() => Err(ErrorKind::IsADirectory.into()),
        // SQLite takes a file of one byte for an empty one, and would write over it.
        _ if path.metadata()?.len() == 1 => Err(io::Error::other("file is not a database")),
        _ => Ok(()),
    }
}
