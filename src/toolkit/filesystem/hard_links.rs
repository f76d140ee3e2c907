//! Finds out whether a file that has several names has a denied one. Only a search of the root can tell.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;

use super::folder::read_names;
use super::root::identity;
use super::{FileError, Kind, Sandbox, Stop};

/// The coarsest file times in use, those of FAT.
const TIME_STEP: Duration = Duration::from_secs(2);

/// The latest search. It holds for every file that has got no new name since.
#[derive(Default)]
pub(super) struct HardLinks(Mutex<Option<Search>>);

struct Search {
    began: SystemTime,
    denied: HashSet<(u64, u64)>,
}

impl HardLinks {
    pub(super) fn check(&self, sandbox: &Sandbox, file: &Metadata, stop: &Stop) -> Result<(), FileError> {
        if file.nlink() < 2 || sandbox.deny().is_empty() {
            return Ok(());
        }
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let search = match latest.take().filter(|search| last_linked(file) + TIME_STEP < search.began) {
            Some(search) => search,
            None => search(sandbox, stop)?,
        };
        if latest.insert(search).denied.contains(&identity(file)) { Err(FileError::Denied) } else { Ok(()) }
    }
}

/// A new name changes the file's status time.
#[cfg(unix)]
fn last_linked(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(cap_std::fs::MetadataExt::ctime(file).clamp(0, 1 << 40) as u64)
}

#[cfg(not(unix))]
fn last_linked(_: &Metadata) -> SystemTime {
    SystemTime::now()
}

fn search(sandbox: &Sandbox, stop: &Stop) -> Result<Search, FileError> {
    let mut found = Search { began: SystemTime::now(), denied: HashSet::new() };
    let mut dirs = vec![PathBuf::from(".")];
    while let Some(dir) = dirs.pop() {
        let mut folded = sandbox.deny().enter(&dir);
        let note = |name: &str, kind| {
            if kind == Kind::Directory {
                dirs.push(dir.join(name));
            } else if folded.as_mut().is_none_or(|folded| sandbox.deny().covers_name(folded, name)) {
                let file = sandbox.dir.metadata(dir.join(name)).ok().filter(|file| file.nlink() > 1);
                found.denied.extend(file.as_ref().map(identity));
            }
            stop.check()
        };
        // A directory that cannot be read is passed over.
        if read_names(&sandbox.dir, &dir, note).is_err() {
            stop.check()?;
        }
    }
    Ok(found)
}
