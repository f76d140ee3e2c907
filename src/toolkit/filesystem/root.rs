//! The sandbox. Every file is opened through a cap-std directory handle, which no path, link or race can leave.
//!
//! cap-std alone also refuses much that stays inside, such as absolute paths and absolute links. So a path is first
//! resolved to a relative one without links. That step only reads links: the boundary does not rest on it.
//! It is also where denied paths are refused.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf, Prefix};
use std::sync::Arc;

use cap_fs_ext::{DirExt, FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, Metadata, OpenOptions};

use super::hard_links::HardLinks;
use super::{DenyList, FileError, Stop};

/// Linux's own limits.
const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;

/// Holds no descriptor between operations, so that any number of them can wait for the garbage collector.
pub struct Root {
    given: PathBuf,
    real: PathBuf,
    identity: (u64, u64),
    deny: Arc<DenyList>,
    hard_links: HardLinks,
}

/// A root, open for one operation.
pub struct Sandbox<'a> {
    root: &'a Root,
    pub(super) dir: Dir,
}

impl Root {
    /// `given` is absolute, and may lead through links.
    pub fn new(given: &Path, deny: Arc<DenyList>) -> Result<Self, FileError> {
        let real = plain(&given.canonicalize()?);
        let identity = identity(&Dir::open_ambient_dir(&real, ambient_authority())?.dir_metadata()?);
        Ok(Self { given: plain(given), real, identity, deny, hard_links: HardLinks::default() })
    }

    /// The real spelling.
    pub fn path(&self) -> &Path {
        &self.real
    }

    pub fn open(&self) -> Result<Sandbox<'_>, FileError> {
        let open = || {
            let dir = Dir::open_ambient_dir(&self.real, ambient_authority())?;
            if identity(&dir.dir_metadata()?) == self.identity {
                return Ok(dir);
            }
            // A directory made anew in the same place is the root. One that a new link leads to is not.
            let top = Dir::open_ambient_dir(self.real.ancestors().last().unwrap_or(&self.real), ambient_authority())?;
            let mut names = self.real.components().filter(|part| matches!(part, Component::Normal(_)));
            names.try_fold(top, |parent, name| parent.open_dir_nofollow(name))
        };
        Ok(Sandbox {
            root: self,
            dir: open().map_err(|error| match error.into() {
                FileError::NotFound | FileError::NotDirectory => FileError::RootGone,
                other => other,
            })?,
        })
    }

    fn is_spelled(&self, path: &Path) -> bool {
        let same = |root: &Path| path == root || cfg!(windows) && path.as_os_str().eq_ignore_ascii_case(root);
        same(&self.given) || same(&self.real)
    }
}

enum Step {
    Restart(PathBuf),
    Up,
    Down { name: OsString, from_link: bool },
}

impl Sandbox<'_> {
    pub(super) fn deny(&self) -> &DenyList {
        &self.root.deny
    }

    /// Where `path` leads, relative to the root and without links. It need not exist. No name on the way may be denied.
    pub(super) fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf, FileError> {
        let text = path.as_ref().as_os_str().as_encoded_bytes();
        if text.len() > MAX_PATH_BYTES {
            return Err(FileError::InvalidPath("it is too long"));
        }
        if text.contains(&0) {
            return Err(FileError::InvalidPath("it holds a NUL character"));
        }
        let real = &self.root.real;
        let mut at = real.clone();
        let mut steps = steps_of(path.as_ref(), false);
        let mut links = 0;
        while let Some(step) = steps.pop() {
            let mut target = None;
            match step {
                Step::Restart(top) => at.push(top),
                Step::Up => drop(at.pop()),
                Step::Down { name, from_link } => {
                    if cfg!(windows) && name.as_encoded_bytes().contains(&b':') {
                        return Err(FileError::InvalidPath("it names a stream of a file"));
                    }
                    at.push(name);
                    target = match at.strip_prefix(real) {
                        Ok(inside) => {
                            let target = self.dir.read_link_contents(inside).ok();
                            if target.is_some() {
                                self.check_allowed(inside, &steps)?;
                            }
                            target
                        }
                        // A link may spell the root in a third way. The model's own words never probe the outside.
                        Err(_) if from_link => at.read_link().ok(),
                        Err(_) => None,
                    };
                }
            }
            if self.root.is_spelled(&at) {
                at.clone_from(real);
            } else if let Some(target) = target {
                links += 1;
                if links > MAX_LINKS {
                    return Err(FileError::InvalidPath("it leads through a loop of links"));
                }
                at.pop();
                steps.extend(steps_of(&target, true));
            }
        }
        let inside = at.strip_prefix(real).map_err(|_| FileError::Outside)?;
        self.check_allowed(inside, &[])?;
        Ok(Path::new(".").join(inside))
    }

    /// Judges a path as it is spelled at this point: `inside`, and then the names that are still to be followed.
    fn check_allowed(&self, inside: &Path, steps: &[Step]) -> Result<(), FileError> {
        let mut path = if cfg!(windows) { self.with_long_names(inside) } else { inside.to_owned() };
        path.extend(steps.iter().rev().map_while(|step| match step {
            Step::Down { name, .. } => Some(name),
            _ => None,
        }));
        if self.deny().covers(&path) { Err(FileError::Denied) } else { Ok(()) }
    }

    /// Windows also knows `.git` as `GIT~1`.
    fn with_long_names(&self, inside: &Path) -> PathBuf {
        let long = inside.ancestors().filter(|path| path.to_string_lossy().contains('~')).find_map(|existing| {
            let real = plain(&self.root.real.join(existing).canonicalize().ok()?);
            Some(real.strip_prefix(&self.root.real).ok()?.join(inside.strip_prefix(existing).ok()?))
        });
        long.unwrap_or_else(|| inside.to_owned())
    }

    /// Refuses a file that has a denied name besides the one that it was opened by.
    pub(super) fn check_other_names(&self, file: &Metadata, stop: &Stop) -> Result<(), FileError> {
        self.root.hard_links.check(self, file, stop)
    }

    pub(super) fn open_file(&self, path: &str, stop: &Stop) -> Result<(File, Metadata), FileError> {
        let (file, metadata) = open_regular(&self.dir, &self.resolve(path)?)?;
        self.check_other_names(&metadata, stop)?;
        Ok((file, metadata))
    }
}

/// Opens a file to read, if it is a regular one.
pub(super) fn open_regular(dir: &Dir, path: &Path) -> Result<(File, Metadata), FileError> {
    // Merely opening a device or a pipe has effects, so look first.
    regular(dir.symlink_metadata(path)?)?;
    open_listed(dir, path)
}

/// Opens what has just been seen to be a regular file. It may have been swapped meanwhile, so this never waits.
pub(super) fn open_listed(dir: &Dir, path: &Path) -> Result<(File, Metadata), FileError> {
    let file = dir.open_with(path, OpenOptions::new().read(true).nonblock(true).follow(FollowSymlinks::No))?;
    let metadata = regular(file.metadata()?)?;
    Ok((file, metadata))
}

pub(super) fn regular(metadata: Metadata) -> Result<Metadata, FileError> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(metadata),
        kind if kind.is_dir() => Err(FileError::Directory),
        _ => Err(FileError::Special),
    }
}

pub(super) fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Last step first.
fn steps_of(path: &Path, from_link: bool) -> Vec<Step> {
    let step = |part: Component| match part {
        Component::Prefix(_) | Component::RootDir => Some(Step::Restart(part.as_os_str().into())),
        Component::CurDir => None,
        Component::ParentDir => Some(Step::Up),
        Component::Normal(name) => Some(Step::Down { name: name.into(), from_link }),
    };
    plain(path).components().rev().filter_map(step).collect()
}

/// Without the `\\?\` that Windows puts before real paths and the targets of links.
fn plain(path: &Path) -> PathBuf {
    let part = |part: Component| match part {
        Component::Prefix(prefix) => match prefix.kind() {
            Prefix::VerbatimDisk(letter) => format!("{}:", char::from(letter)).into(),
            Prefix::VerbatimUNC(server, share) => format!(r"\\{}\{}", server.display(), share.display()).into(),
            _ => prefix.as_os_str().to_owned(),
        },
        _ => part.as_os_str().to_owned(),
    };
    path.components().map(part).collect()
}
