//! Searches the text of many files on several threads, and reports in the order of their paths.
//!
//! Threads take batches from one sorted walk, and none is handed out once a page has been found. So the batches that
//! were searched have no hole, and a page is the same however the threads ran.

use std::num::NonZero;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, File, Metadata};
use serde::Deserialize;

use super::grep::{Grep, Hits, Patience, Pattern};
use super::report::{Report, Room, shown};
use super::root::open_listed;
use super::selection::{Scope, Selected, Selection};
use super::{FileError, Sandbox, Stop};

const DEFAULT_LIMIT: usize = 100;
const BATCH_FILES: usize = if cfg!(test) { 2 } else { 32 };
/// Writes in the root wait behind a search.
pub(super) const MAX_SECONDS: u64 = 60;

/// Beyond eight, they mostly wait for the walk.
static THREADS: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(8));

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SearchRequest {
    pattern: String,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    ignore_case: bool,
    #[serde(flatten)]
    pub scope: Scope,
}

/// The files that have something to report, by path.
type Findings = Vec<(String, Hits)>;

pub(super) fn search(
    sandbox: &Sandbox,
    SearchRequest { pattern, literal, ignore_case, scope }: &SearchRequest,
    page_bytes: usize,
    stop: &Stop,
) -> Result<String, FileError> {
    let pattern = Pattern::new(pattern, *literal, *ignore_case)?;
    let room = Room::new(scope, DEFAULT_LIMIT, page_bytes);
    let patience = Patience { stop, deadline: Instant::now() + Duration::from_secs(MAX_SECONDS) };
    let new_grep = || Grep::new(&pattern, room, scope.audience, patience);
    let (after_path, after_line) = cursor(&scope.after)?;
    let by_path = |path: &str| {
        let (file, metadata) = sandbox.open_file(path, stop)?;
        Ok::<_, FileError>((path.to_owned(), new_grep().search(file, metadata.len(), after_line)?))
    };

    let target = sandbox.resolve(&scope.dir_path)?;
    let mut findings = Findings::new();
    let mut gaps = Vec::new();
    if sandbox.dir.is_file(&target) {
        let names: Vec<_> = target.iter().skip(1).map(|name| name.to_string_lossy()).collect();
        findings.push(by_path(&names.join("/"))?);
    } else {
        let files = Selection::new(sandbox, scope, after_path, stop)?;
        // The file in which the last page ended may have gone since.
        findings.extend((after_line > 0).then(|| by_path(after_path).ok()).flatten());
        let mut progress = Progress { files, batches: Vec::new(), lines: 0, bytes: 0, failure: None };
        findings.iter().for_each(|(_, hits)| progress.count(hits));
        let crew = Crew { sandbox, room, patience, progress: Mutex::new(progress) };
        crew.run(&new_grep);
        let progress = crew.progress.into_inner().unwrap_or_else(PoisonError::into_inner);
        progress.failure.map_or(Ok(()), Err)?;
        findings.extend(progress.batches.into_iter().flatten());
        gaps.extend(progress.files.unreadable.into_iter().map(|path| (path, "unreadable")));
    }

    let mut report = Report::new(room, scope.audience);
    for (path, hits) in findings {
        let mut add = |(number, text): &(u64, String)| {
            report.add(&format!("{}:{number}:{text}", shown(&path)), || format!("{path}:{number}"))
        };
        if !hits.lines.iter().all(&mut add) {
            // The walk may have run ahead of the page.
            gaps.retain(|(gap, _)| gap.split('/').lt(path.split('/')));
            break;
        }
        gaps.extend(hits.gap.map(|reason| (path, reason)));
    }
    report.finish("line", "No matches.", &gaps)
}

fn cursor(after: &str) -> Result<(&str, u64), FileError> {
    let parsed = after.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
    let problem = "`after` must be a path and a line number, as the notice gives them";
    parsed.or(after.is_empty().then_some(("", 0))).ok_or(FileError::InvalidPath(problem))
}

struct Progress {
    files: Selection,
    /// In the order in which they were handed out.
    batches: Vec<Findings>,
    lines: usize,
    bytes: usize,
    failure: Option<FileError>,
}

impl Progress {
    fn count(&mut self, hits: &Hits) {
        self.lines += hits.lines.len();
        self.bytes += hits.bytes;
    }
}

/// The threads of one search.
struct Crew<'a> {
    sandbox: &'a Sandbox<'a>,
    room: Room,
    patience: Patience<'a>,
    progress: Mutex<Progress>,
}

impl<'a> Crew<'a> {
    fn run(&self, new_grep: &(impl Fn() -> Grep<'a> + Sync)) {
        let mut grep = new_grep();
        // A search of a few files starts no thread.
        if self.work(&mut grep) < BATCH_FILES {
            return;
        }
        let work_to_end = |mut grep| while self.work(&mut grep) > 0 {};
        thread::scope(|scope| {
            for _ in 1..*THREADS {
                // Where the system has no thread to give, the others do its share.
                thread::Builder::new().spawn_scoped(scope, || work_to_end(new_grep())).ok();
            }
            work_to_end(grep);
        });
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Does the next batch, and gives how many files it had.
    fn work(&self, grep: &mut Grep) -> usize {
        let outcome = self.take_batch().and_then(|(at, files)| {
            let findings = self.search_batch(grep, &files)?;
            let mut progress = self.progress();
            findings.iter().for_each(|(_, hits)| progress.count(hits));
            progress.batches[at] = findings;
            Ok(files.len())
        });
        outcome.unwrap_or_else(|error| {
            self.progress().failure.get_or_insert(error);
            0
        })
    }

    fn take_batch(&self) -> Result<(usize, Vec<Selected>), FileError> {
        let mut progress = self.progress();
        let mut files = Vec::with_capacity(BATCH_FILES);
        let is_wanted = progress.failure.is_none() && self.room.holds(progress.lines, progress.bytes);
        while is_wanted && files.len() < BATCH_FILES {
            let Some(file) = progress.files.next(self.sandbox, self.patience.stop)? else { break };
            files.push(file);
        }
        progress.batches.push(Findings::new());
        Ok((progress.batches.len() - 1, files))
    }

    fn search_batch(&self, grep: &mut Grep, files: &[Selected]) -> Result<Findings, FileError> {
        let (mut findings, mut lines, mut bytes) = (Findings::new(), 0, 0);
        let mut open_dir = None;
        for file in files {
            let hits = match self.open(file, &mut open_dir) {
                Ok((opened, metadata)) => {
                    let hits = grep.search(opened, metadata.len(), 0)?;
                    // Looking for other names is dear, so it is done only for a file that would show.
                    let shows = !hits.lines.is_empty() || hits.gap.is_some();
                    match shows.then(|| self.sandbox.check_other_names(&metadata, self.patience.stop)) {
                        None | Some(Err(FileError::Denied)) => continue,
                        Some(checked) => checked.map(|()| hits)?,
                    }
                }
                Err(FileError::NotFound) if !file.path.contains('\u{fffd}') => continue,
                Err(_) => Hits { gap: Some("unreadable"), ..Hits::default() },
            };
            (lines, bytes) = (lines + hits.lines.len(), bytes + hits.bytes);
            findings.push((file.path.clone(), hits));
            if !self.room.holds(lines, bytes) {
                break;
            }
        }
        Ok(findings)
    }

    /// Neighbours share the handle on their directory, so that each costs the system one name to look up.
    fn open(&self, file: &Selected, open_dir: &mut Option<(Arc<Path>, Dir)>) -> Result<(File, Metadata), FileError> {
        let dir = match open_dir.take().filter(|(path, _)| Arc::ptr_eq(path, &file.dir)) {
            Some(dir) => dir,
            None => (file.dir.clone(), self.sandbox.dir.open_dir(&file.dir)?),
        };
        open_listed(&open_dir.insert(dir).1, file.name().as_ref())
    }
}
