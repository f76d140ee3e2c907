//! Goes through a tree in sorted order, from its start or from any path in it, in bounded memory.

use std::path::{Component, Path, PathBuf};

use cap_std::fs::FileType;
use cap_std::time::SystemTime;

use super::write::is_draft;
use super::{FileError, Sandbox, Stop};

/// How many names of one directory are held at a time. A wider one is read again for the next so many.
const MAX_HELD_NAMES: usize = if cfg!(test) { 4 } else { 100_000 };

#[derive(PartialEq)]
pub(super) struct Start {
    dir: PathBuf,
    /// What the paths start with: the caller's spelling if it is a plain relative one, or else the real one.
    prefix: String,
    recursive: bool,
}

impl Start {
    pub(super) fn new(sandbox: &Sandbox, dir_path: &str, recursive: bool) -> Result<Self, FileError> {
        let (given, dir) = (Path::new(dir_path), sandbox.resolve(dir_path)?);
        let is_plain = given.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        let names = if is_plain { given } else { &dir }.components().filter(|part| *part != Component::CurDir);
        let prefix = names.map(|name| format!("{}/", name.as_os_str().display())).collect();
        Ok(Self { dir, prefix, recursive })
    }
}

/// Parents come before their children. It holds no descriptors, and follows no links.
pub struct Walk {
    open: Vec<Folder>,
    /// The entry that the walk is at.
    pub path: String,
}

impl Walk {
    pub fn new(sandbox: &Sandbox, dir_path: &str, stop: &Stop) -> Result<Self, FileError> {
        Self::after(sandbox, &Start::new(sandbox, dir_path, false)?, "", stop)
    }

    pub(super) fn after(sandbox: &Sandbox, start: &Start, after: &str, stop: &Stop) -> Result<Self, FileError> {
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
            if let Some(Entry { name, kind, .. }) = folder.entries.next() {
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

    pub(super) fn leads_to_directory(&self, sandbox: &Sandbox) -> bool {
        sandbox.resolve(self.location()).is_ok_and(|target| sandbox.dir.is_dir(target))
    }

    pub(super) fn has_more(&self) -> bool {
        self.open.iter().any(|folder| folder.entries.len() > 0 || folder.held_up_to.is_some())
    }

    pub(super) fn is_current(&self, sandbox: &Sandbox) -> bool {
        let modified = |dir| sandbox.dir.metadata(dir).and_then(|metadata| metadata.modified()).ok();
        self.open.iter().all(|folder| modified(&folder.dir) == Some(folder.modified))
    }
}

struct Folder {
    dir: PathBuf,
    prefix: String,
    modified: SystemTime,
    entries: std::vec::IntoIter<Entry>,
    /// The last of `entries`, if the directory has more.
    held_up_to: Option<String>,
}

impl Folder {
    fn read(sandbox: &Sandbox, dir: PathBuf, prefix: String, after: &str, stop: &Stop) -> Result<Self, FileError> {
        let handle = sandbox.dir.open_dir(&dir)?;
        let modified = handle.dir_metadata()?.modified()?;
        let mut entries: Vec<Entry> = Vec::new();
        let mut held_up_to: Option<String> = None;
        for entry in handle.entries()? {
            stop.check()?;
            let entry = entry?;
            let name = entry.file_name().into_string().unwrap_or_else(|name| name.to_string_lossy().into_owned());
            // Comparing with an empty string sends glibc's memcmp down a slow path.
            let is_behind = !after.is_empty() && *name <= *after;
            if is_behind || is_draft(&name) || held_up_to.as_ref().is_some_and(|last| name > *last) {
                continue;
            }
            // Some file systems do not give the type with the name.
            let kind = entry.file_type().ok().filter(|kind| *kind != FileType::unknown());
            let Some(kind) = kind.or_else(|| Some(entry.metadata().ok()?.file_type())) else { continue };
            entries.push(Entry { rank: 0, name, kind });
            if entries.len() == MAX_HELD_NAMES {
                let (_, last, _) = entries.select_nth_unstable_by(MAX_HELD_NAMES / 2, |a, b| a.name.cmp(&b.name));
                held_up_to = Some(last.name.clone());
                entries.truncate(MAX_HELD_NAMES / 2 + 1);
            }
        }
        sort_by_name(&mut entries);
        Ok(Self { dir, prefix, modified, entries: entries.into_iter(), held_up_to })
    }
}

struct Entry {
    rank: u64,
    name: String,
    kind: FileType,
}

/// Comparing names costs as much as reading them from disk, so the first 8 bytes that can differ go first, as a number.
fn sort_by_name(entries: &mut [Entry]) {
    let first = entries.first().map_or("", |entry| &entry.name).as_bytes();
    let shared = entries.iter().fold(first.len(), |shared, entry| {
        first[..shared].iter().zip(entry.name.as_bytes()).take_while(|(a, b)| a == b).count()
    });
    for entry in entries.iter_mut() {
        let rest = &entry.name.as_bytes()[shared..];
        entry.rank = u64::from_be_bytes(std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
    }
    entries.sort_unstable_by(|a, b| a.rank.cmp(&b.rank).then_with(|| a.name.cmp(&b.name)));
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
