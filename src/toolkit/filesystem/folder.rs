//! The names in one directory, sorted, in bounded memory.

use std::ops::Range;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, FileType};
use cap_std::time::SystemTime;

use super::deny::FoldedDir;
use super::write::is_draft;
use super::{FileError, Sandbox, Stop};

/// How many names are held at a time. A wider directory is read again for the next so many.
const MAX_HELD_NAMES: usize = if cfg!(test) { 4 } else { 100_000 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    File,
    Link,
    /// A pipe, socket or device.
    Special,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            _ if kind.is_symlink() => Self::Link,
            _ if kind.is_dir() => Self::Directory,
            _ if kind.is_file() => Self::File,
            _ => Self::Special,
        }
    }
}

pub(super) struct Folder {
    pub dir: PathBuf,
    pub modified: SystemTime,
    folded: FoldedDir,
    /// End to end, which spares an allocation for each.
    names: String,
    /// Last first.
    entries: Vec<Entry>,
    /// The last name held, if the directory has more.
    held_up_to: Option<String>,
}

struct Entry {
    /// The first 8 bytes in which the names can differ, which settle most comparisons.
    rank: u64,
    start: u32,
    len: u16,
    kind: Kind,
}

impl Entry {
    fn range(&self) -> Range<usize> {
        self.start as usize..self.start as usize + usize::from(self.len)
    }
}

impl Folder {
    /// The names that sort after `after`, without those that are denied.
    pub fn read(sandbox: &Sandbox, dir: PathBuf, after: &str, stop: &Stop) -> Result<Self, FileError> {
        let modified = SystemTime::from_std(std::time::UNIX_EPOCH);
        let folded = sandbox.deny().enter(&dir).ok_or(FileError::Denied)?;
        let mut folder =
            Self { dir: dir.clone(), modified, folded, names: String::new(), entries: vec![], held_up_to: None };
        folder.modified = read_names(&sandbox.dir, &dir, |name, kind| {
            // Comparing with an empty string sends glibc's memcmp down a slow path.
            let is_behind = !after.is_empty() && name <= after;
            if !is_behind && !is_draft(name) && folder.held_up_to.as_deref().is_none_or(|last| name <= last) {
                folder.hold(name, kind);
            }
            if folder.entries.len() == MAX_HELD_NAMES {
                folder.drop_later_half();
            }
            stop.check()
        })?;
        folder.sort();
        folder.skip_denied(sandbox);
        Ok(folder)
    }

    pub fn has_more(&self) -> bool {
        !self.entries.is_empty() || self.held_up_to.is_some()
    }

    pub fn next(&mut self, sandbox: &Sandbox, stop: &Stop) -> Result<Option<(&str, Kind)>, FileError> {
        while let Some(last) = self.held_up_to.take_if(|_| self.entries.is_empty()) {
            *self = Self::read(sandbox, self.dir.clone(), &last, stop)?;
        }
        let next = self.entries.pop();
        self.skip_denied(sandbox);
        Ok(next.map(|entry| (&self.names[entry.range()], entry.kind)))
    }

    /// Only the name that comes next is judged, so a page of a wide directory does not pay for all of them.
    fn skip_denied(&mut self, sandbox: &Sandbox) {
        let mut is_denied = |entry: &mut Entry| {
            let name = &self.names[entry.range()];
            sandbox.deny().covers_name(&mut self.folded, name)
                || entry.kind == Kind::Link && matches!(sandbox.resolve(self.dir.join(name)), Err(FileError::Denied))
        };
        while self.entries.pop_if(&mut is_denied).is_some() {}
    }

    fn hold(&mut self, name: &str, kind: Kind) {
        self.entries.push(Entry { rank: 0, start: self.names.len() as u32, len: name.len() as u16, kind });
        self.names += name;
    }

    fn drop_later_half(&mut self) {
        self.sort();
        let names = std::mem::take(&mut self.names);
        let earlier = std::mem::take(&mut self.entries).split_off(MAX_HELD_NAMES / 2);
        self.held_up_to = Some(names[earlier[0].range()].to_owned());
        for entry in earlier {
            self.hold(&names[entry.range()], entry.kind);
        }
    }

    fn sort(&mut self) {
        let name = |entry: &Entry| &self.names.as_bytes()[entry.range()];
        let Some(first) = self.entries.first().map(name) else { return };
        let shared = self.entries.iter().fold(first.len(), |shared, entry| {
            first[..shared].iter().zip(name(entry)).take_while(|(a, b)| a == b).count()
        });
        for entry in &mut self.entries {
            let rest = &name(entry)[shared..];
            entry.rank = u64::from_be_bytes(std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
        }
        self.entries.sort_unstable_by(|a, b| b.rank.cmp(&a.rank).then_with(|| name(b).cmp(name(a))));
    }
}

/// Gives when the directory was last modified. cap-std's own way allocates twice for each name.
#[cfg(target_os = "linux")]
pub(super) fn read_names(
    root: &Dir,
    path: &Path,
    mut take: impl FnMut(&str, Kind) -> Result<(), FileError>,
) -> Result<SystemTime, FileError> {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use cap_std::fs::{OpenOptions, OpenOptionsExt};
    use rustix::fs::{FileType, OFlags, RawDir};

    let dir = root.open_with(path, OpenOptions::new().read(true).custom_flags(OFlags::DIRECTORY.bits() as i32))?;
    let modified = dir.metadata()?.modified()?;
    let mut buffer = Vec::with_capacity(32 << 10);
    let mut entries = RawDir::new(&dir, buffer.spare_capacity_mut());
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(std::io::Error::from)?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            FileType::Directory => Kind::Directory,
            FileType::Symlink => Kind::Link,
            FileType::Unknown => look_up(root, &path.join(name)),
            FileType::RegularFile => Kind::File,
            _ => Kind::Special,
        };
        take(&name.to_string_lossy(), kind)?;
    }
    Ok(modified)
}

#[cfg(not(target_os = "linux"))]
pub(super) use read_names_portably as read_names;

#[cfg(any(test, not(target_os = "linux")))]
pub(super) fn read_names_portably(
    root: &Dir,
    path: &Path,
    mut take: impl FnMut(&str, Kind) -> Result<(), FileError>,
) -> Result<SystemTime, FileError> {
    let dir = root.open_dir(path)?;
    let modified = dir.dir_metadata()?.modified()?;
    for entry in dir.entries()? {
        let entry = entry?;
        let name = entry.file_name();
        let known = entry.file_type().ok().filter(|kind| *kind != FileType::unknown());
        take(&name.to_string_lossy(), known.map_or_else(|| look_up(&dir, name.as_ref()), Kind::from))?;
    }
    Ok(modified)
}

/// For the file systems that do not give the type with the name.
fn look_up(dir: &Dir, path: &Path) -> Kind {
    dir.symlink_metadata(path).map_or(Kind::Special, |metadata| metadata.file_type().into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toolkit::filesystem::{DenyList, Root};

    #[test]
    fn a_directory_wider_than_what_is_held_is_read_whole_and_in_order() {
        let temp = tempfile::tempdir().unwrap();
        let names: Vec<String> = (10..60).map(|number| number.to_string()).collect();
        for name in &names {
            std::fs::write(temp.path().join(name), "").unwrap();
        }
        let (root, stop) = (Root::new(temp.path(), DenyList::standard()).unwrap(), Stop::default());
        let sandbox = root.open().unwrap();
        let mut folder = Folder::read(&sandbox, ".".into(), "", &stop).unwrap();
        let mut read = Vec::new();
        while let Some((name, _)) = folder.next(&sandbox, &stop).unwrap() {
            read.push(name.to_owned());
            assert!(folder.entries.len() < MAX_HELD_NAMES);
            assert_eq!(folder.has_more(), read.len() < names.len());
        }
        assert_eq!(read, names);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn both_ways_of_reading_names_agree() {
        let temp = tempfile::tempdir().unwrap();
        let dir = Dir::open_ambient_dir(temp.path(), cap_std::ambient_authority()).unwrap();
        dir.write("file", "").unwrap();
        dir.create_dir("folder").unwrap();
        dir.symlink("folder", "link").unwrap();
        let (mut fast, mut portable) = (Vec::new(), Vec::new());
        let note = |found: &mut Vec<_>, name: &str, kind| {
            assert_eq!(look_up(&dir, name.as_ref()), kind);
            found.push(name.to_owned());
            Ok(())
        };
        assert_eq!(
            read_names(&dir, ".".as_ref(), |name, kind| note(&mut fast, name, kind)).unwrap(),
            read_names_portably(&dir, ".".as_ref(), |name, kind| note(&mut portable, name, kind)).unwrap()
        );
        assert_eq!((fast.len(), fast), (3, portable));
    }
}
