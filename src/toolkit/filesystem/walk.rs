//! Goes through a tree in sorted order, from its start or from any path in it, in bounded memory.

use std::path::{Component, Path, PathBuf};

use super::folder::{Folder, Kind};
use super::{FileError, Sandbox, Stop};

#[derive(PartialEq)]
pub(super) struct Start {
    dir: PathBuf,
    /// What the paths start with: the caller's spelling if it is a plain relative one, or else the real one.
    pub prefix: String,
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
    /// Each with what the paths of its entries start with.
    open: Vec<(String, Folder)>,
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
        let top = Folder::read(sandbox, start.dir.clone(), name, stop)?;
        let mut walk = Self { open: vec![(start.prefix.clone(), top)], path: start.prefix.clone() };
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
    pub fn advance(&mut self, sandbox: &Sandbox, stop: &Stop) -> Result<Option<Kind>, FileError> {
        while let Some((prefix, folder)) = self.open.last_mut() {
            if let Some((name, kind)) = folder.next(sandbox, stop)? {
                self.path.clone_from(prefix);
                self.path += name;
                return Ok(Some(kind));
            }
            self.open.pop();
        }
        Ok(None)
    }

    /// Enters the directory that the walk is at, to go on with its first name after `after`.
    pub fn descend(&mut self, sandbox: &Sandbox, after: &str, stop: &Stop) -> Result<(), FileError> {
        let folder = Folder::read(sandbox, self.location(), after, stop)?;
        self.open.push((format!("{}/", self.path), folder));
        Ok(())
    }

    /// The real directory of the entry that the walk is at, and its name.
    pub(super) fn place(&self) -> (&Path, &str) {
        let (prefix, folder) = self.open.last().expect("an entry is in a folder");
        (&folder.dir, &self.path[prefix.len()..])
    }

    fn location(&self) -> PathBuf {
        let (dir, name) = self.place();
        dir.join(name)
    }

    pub(super) fn leads_to_directory(&self, sandbox: &Sandbox) -> bool {
        sandbox.resolve(self.location()).is_ok_and(|target| sandbox.dir.is_dir(target))
    }

    pub(super) fn has_more(&self) -> bool {
        self.open.iter().any(|(_, folder)| folder.has_more())
    }

    pub(super) fn is_current(&self, sandbox: &Sandbox) -> bool {
        let modified = |dir| sandbox.dir.metadata(dir).and_then(|metadata| metadata.modified()).ok();
        self.open.iter().all(|(_, folder)| modified(&folder.dir) == Some(folder.modified))
    }
}
