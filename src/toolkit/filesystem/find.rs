//! Finds files by name.

use super::report::{Report, Room, shown};
use super::selection::{Scope, Selection};
use super::{FileError, Sandbox, Stop};

const DEFAULT_LIMIT: usize = 200;

pub(super) fn find(sandbox: &Sandbox, scope: &Scope, page_bytes: usize, stop: &Stop) -> Result<String, FileError> {
    let mut files = Selection::new(sandbox, scope, &scope.after, stop)?;
    let mut report = Report::new(Room::new(scope, DEFAULT_LIMIT, page_bytes), scope.audience);
    while let Some(file) = files.next(sandbox, stop)? {
        if !report.add(&shown(&file.path), || file.path.clone()) {
            break;
        }
    }
    let gaps: Vec<_> = files.unreadable.into_iter().map(|path| (path, "unreadable")).collect();
    report.finish("file", "No files found.", &gaps)
}
