//! Sorted listings, a page at a time. A page names the last path it holds, and the next one starts after that.

use std::io::Write;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::FileType;
use cap_std::time::SystemTime;
use serde::Deserialize;
use serde_json::json;

use super::write::is_draft;
use super::{FileError, Sandbox, Stop};

const DEFAULT_LIMIT: usize = 1000;
/// How many names of one directory are held at a time. A wider one is read again for the next so many.
const MAX_HELD_NAMES: usize = if cfg!(test) { 4 } else { 100_000 };

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListRequest {
    #[serde(default)]
    pub dir_path: String,
    #[serde(default)]
    pub recursive: bool,
    pub after: Option<String>,
    pub limit: Option<usize>,
}

/// A walk that stopped at the end of a page, and the request that would go on with it.
pub(super) struct Unfinished {
    walk: Walk,
    start: Start,
    after: String,
}

#[derive(PartialEq)]
struct Start {
    dir: PathBuf,
    prefix: String,
    recursive: bool,
}

pub(super) fn page(
    sandbox: &Sandbox,
    ListRequest { dir_path, recursive, after, limit }: ListRequest,
    earlier: Option<Unfinished>,
    max_bytes: usize,
    stop: &Stop,
) -> Result<(String, Option<Unfinished>), FileError> {
    let dir = sandbox.resolve(&dir_path)?;
    let start = Start { prefix: prefix_of(&dir_path, &dir), dir, recursive };
    let after = after.unwrap_or_default();
    let mut walk = match earlier.filter(|it| it.start == start && it.after == after && it.walk.is_current(sandbox)) {
        Some(earlier) => earlier.walk,
        None => Walk::after(sandbox, &start, &after, stop)?,
    };

    let mut json = vec![b'['];
    let mut count = 0;
    while count < limit.unwrap_or(DEFAULT_LIMIT).max(1) && json.len() < max_bytes {
        let Some(kind) = walk.advance(sandbox, stop)? else { break };
        json.extend_from_slice(if count == 0 { b"{\"path\":" } else { b",{\"path\":" });
        serde_json::to_writer(&mut json, &walk.path).map_err(std::io::Error::from)?;
        let is_directory = kind.is_dir() || kind.is_symlink() && walk.leads_to_directory(sandbox);
        json.extend_from_slice(if is_directory { b",\"isDirectory\":true" } else { b",\"isDirectory\":false" });
        if kind.is_symlink() {
            json.extend_from_slice(b",\"isLink\":true");
        } else if recursive && is_directory && walk.descend(sandbox, "", stop).is_err() {
            json.extend_from_slice(b",\"unreadable\":true");
        }
        json.push(b'}');
        count += 1;
    }
    let rest = walk.has_more().then(|| Unfinished { after: walk.path.clone(), walk, start });
    if let Some(Unfinished { after, .. }) = &rest {
        let notice = format!("Truncated after {count} entries. To continue, repeat the call with this `after`.");
        write!(json, ",{}", json!({ "notice": notice, "after": after }))?;
    }
    json.push(b']');
    Ok((String::from_utf8(json).expect("JSON is UTF-8"), rest))
}

/// What the listed paths start with: the caller's spelling if it is a plain relative one, or else the real one.
fn prefix_of(given: &str, resolved: &Path) -> String {
    let is_plain = Path::new(given).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    let parts = if is_plain { Path::new(given) } else { resolved }.components();
    parts.filter(|part| *part != Component::CurDir).map(|part| format!("{}/", part.as_os_str().display())).collect()
}

/// Goes through a tree by name, parents before their children. It holds no descriptors, and follows no links.
pub struct Walk {
    open: Vec<Folder>,
    /// The entry that the walk is at.
    pub path: String,
}

impl Walk {
    pub fn new(sandbox: &Sandbox, dir_path: &str, stop: &Stop) -> Result<Self, FileError> {
        let dir = sandbox.resolve(dir_path)?;
        Self::after(sandbox, &Start { prefix: prefix_of(dir_path, &dir), dir, recursive: false }, "", stop)
    }

    fn after(sandbox: &Sandbox, start: &Start, after: &str, stop: &Stop) -> Result<Self, FileError> {
        let below = after.strip_prefix(&start.prefix).or(after.is_empty().then_some(""));
        let below = below.ok_or(FileError::InvalidPath("`after` is not a path in this listing"))?;
        let mut names = below.split('/');
        let mut name = names.next().unwrap_or_default();
        let top = Folder::read(sandbox, start.dir.clone(), start.prefix.clone(), name, stop)?;
        let mut walk = Self { open: vec![top], path: start.prefix.clone() };
        while start.recursive && !matches!(name, "" | "." | "..") {
            walk.path += name;
            name = names.next().unwrap_or_default();
            let is_directory = sandbox.dir.symlink_metadata(walk.location()).is_ok_and(|found| found.is_dir());
            if !is_directory || walk.descend(sandbox, name, stop).is_err() {
                break;
            }
            walk.path.push('/');
        }
        Ok(walk)
    }

    /// Moves to the next entry, and gives its type.
    pub fn advance(&mut self, sandbox: &Sandbox, stop: &Stop) -> Result<Option<FileType>, FileError> {
        while let Some(folder) = self.open.last_mut() {
            if let Some((name, kind)) = folder.entries.next() {
                self.path.clone_from(&folder.prefix);
                self.path += &name;
                return Ok(Some(kind));
            }
            if let Some(Folder { dir, prefix, held_up_to: Some(last), .. }) = self.open.pop() {
                self.open.push(Folder::read(sandbox, dir, prefix, &last, stop)?);
            }
        }
        Ok(None)
    }

    /// Enters the directory that the walk is at, to go on with its first name after `after`.
    pub fn descend(&mut self, sandbox: &Sandbox, after: &str, stop: &Stop) -> Result<(), FileError> {
        let folder = Folder::read(sandbox, self.location(), format!("{}/", self.path), after, stop)?;
        self.open.push(folder);
        Ok(())
    }

    fn location(&self) -> PathBuf {
        let folder = self.open.last().expect("an entry is in a folder");
        folder.dir.join(&self.path[folder.prefix.len()..])
    }

    fn leads_to_directory(&self, sandbox: &Sandbox) -> bool {
        sandbox.resolve(self.location()).is_ok_and(|target| sandbox.dir.is_dir(target))
    }

    fn has_more(&self) -> bool {
        self.open.iter().any(|folder| folder.entries.len() > 0 || folder.held_up_to.is_some())
    }

    fn is_current(&self, sandbox: &Sandbox) -> bool {
        let modified = |dir| sandbox.dir.metadata(dir).and_then(|metadata| metadata.modified()).ok();
        self.open.iter().all(|folder| modified(&folder.dir) == Some(folder.modified))
    }
}

struct Folder {
    dir: PathBuf,
    prefix: String,
    modified: SystemTime,
    entries: std::vec::IntoIter<(String, FileType)>,
    /// The last of `entries`, if the directory has more.
    held_up_to: Option<String>,
}

impl Folder {
    fn read(sandbox: &Sandbox, dir: PathBuf, prefix: String, after: &str, stop: &Stop) -> Result<Self, FileError> {
        let handle = sandbox.dir.open_dir(&dir)?;
        let modified = handle.dir_metadata()?.modified()?;
        let mut entries: Vec<(String, FileType)> = Vec::new();
        let mut held_up_to: Option<String> = None;
        for entry in handle.entries()? {
            stop.check()?;
            let entry = entry?;
            let name = entry.file_name().into_string().unwrap_or_else(|name| name.to_string_lossy().into_owned());
            if *name <= *after || is_draft(&name) || held_up_to.as_ref().is_some_and(|last| name > *last) {
                continue;
            }
            // Some file systems do not give the type with the name.
            let kind = entry.file_type().ok().filter(|kind| *kind != FileType::unknown());
            let Some(kind) = kind.or_else(|| Some(entry.metadata().ok()?.file_type())) else { continue };
            entries.push((name, kind));
            if entries.len() == MAX_HELD_NAMES {
                let (_, last, _) = entries.select_nth_unstable_by(MAX_HELD_NAMES / 2, |a, b| a.0.cmp(&b.0));
                held_up_to = Some(last.0.clone());
                entries.truncate(MAX_HELD_NAMES / 2 + 1);
            }
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { dir, prefix, modified, entries: entries.into_iter(), held_up_to })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toolkit::filesystem::Root;

    #[test]
    fn a_directory_wider_than_what_is_held_is_walked_whole_and_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let names: Vec<String> = (10..60).map(|number| number.to_string()).collect();
        for name in &names {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let (root, stop) = (Root::new(folder.path()).unwrap(), Stop::default());
        let sandbox = root.open().unwrap();
        let mut walk = Walk::new(&sandbox, "", &stop).unwrap();
        let mut walked = Vec::new();
        while walk.advance(&sandbox, &stop).unwrap().is_some() {
            assert!(walk.open[0].entries.len() < MAX_HELD_NAMES);
            walked.push(walk.path.clone());
            assert_eq!(walk.has_more(), walked.len() < names.len());
        }
        assert_eq!(walked, names);
    }
}
