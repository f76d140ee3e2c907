//! Replaces a file in one step: the new content goes to a draft beside it, which is then renamed over it.

use std::io::{ErrorKind, Read, Write};
use std::path::{Path, is_separator};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};

use super::read::{BOM, check_is_text};
use super::root::{identity, open_regular, regular};
use super::{FileError, Sandbox, Stop};

/// An edit holds the file in memory.
pub(super) const MAX_EDIT_BYTES: usize = 64 << 20;
pub(super) const TOO_LARGE_TO_EDIT: FileError = FileError::TooLarge { purpose: "to edit", limit: MAX_EDIT_BYTES };

const DRAFT_PREFIX: &str = ".hookline-draft-";

/// A killed process leaves its draft behind. Drafts have a name of their own so that listings can leave them out.
pub(super) fn is_draft(name: &str) -> bool {
    name.strip_prefix(DRAFT_PREFIX).is_some_and(|id| id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Creates or replaces a file, and creates the directories above it.
pub(super) fn write(sandbox: &Sandbox, path: &str, content: &[u8], stop: &Stop) -> Result<(), FileError> {
    if path.ends_with(is_separator) {
        return Err(FileError::InvalidPath("it ends with a slash, so it names a directory"));
    }
    let resolved = sandbox.resolve(path)?;
    let (parent, name) = split(&resolved)?;
    let dir = match sandbox.dir.open_dir(parent).map_err(FileError::from) {
        Err(FileError::NotFound) => sandbox.dir.create_dir_all(parent).and_then(|()| sandbox.dir.open_dir(parent))?,
        opened => opened?,
    };
    let old = match dir.symlink_metadata(name).map_err(FileError::from) {
        Err(FileError::NotFound) => None,
        found => Some(writable(&dir, name, regular(found?)?)?),
    };
    if let Some(old) = &old {
        sandbox.check_other_names(old, stop)?;
    }
    Draft::new(&dir, content, old.as_ref())?.commit(name, stop)
}

pub(super) fn has_bom(sandbox: &Sandbox, path: &str, stop: &Stop) -> bool {
    let mut head = [0; BOM.len()];
    sandbox.open_file(path, stop).is_ok_and(|(mut file, _)| file.read_exact(&mut head).is_ok() && head == BOM)
}

/// A digest of which file a path leads to, and of what it holds. Saving the same content again does not change it.
pub(super) fn version(sandbox: &Sandbox, path: &str, stop: &Stop) -> Result<String, FileError> {
    let mut digest = blake3::Hasher::new();
    digest.update(sandbox.resolve(path)?.as_os_str().as_encoded_bytes());
    match sandbox.open_file(path, stop) {
        Ok((file, metadata)) => {
            digest.update(b"\0").update_reader(file.take(MAX_EDIT_BYTES as u64))?;
            if metadata.len() > MAX_EDIT_BYTES as u64 {
                digest.update(format!("{} {:?}", metadata.len(), metadata.modified().ok()).as_bytes());
            }
        }
        Err(FileError::NotFound) => {}
        Err(error) => return Err(error),
    }
    Ok(digest.finalize().to_hex().to_string())
}

/// Replaces a text file with what `change` makes of its bytes.
pub(super) fn rewrite<T>(
    sandbox: &Sandbox,
    path: &str,
    stop: &Stop,
    change: impl FnOnce(&mut Vec<u8>) -> Result<T, FileError>,
) -> Result<T, FileError> {
    let resolved = sandbox.resolve(path)?;
    let (parent, name) = split(&resolved)?;
    let dir = sandbox.dir.open_dir(parent)?;
    let (file, old) = open_regular(&dir, name)?;
    sandbox.check_other_names(&old, stop)?;
    let old = writable(&dir, name, old)?;
    if old.len() > MAX_EDIT_BYTES as u64 {
        return Err(TOO_LARGE_TO_EDIT);
    }
    // With room for a usual edit to grow in place.
    let mut content = Vec::with_capacity(old.len() as usize + 4096);
    file.into_std().take(MAX_EDIT_BYTES as u64 + 1).read_to_end(&mut content)?;
    check_is_text(&content, old.len())?;
    let outcome = change(&mut content)?;
    let draft = Draft::new(&dir, &content, Some(&old))?;
    let version = |metadata: &Metadata| (identity(metadata), metadata.len(), metadata.modified().ok());
    if version(&dir.symlink_metadata(name)?) != version(&old) {
        return Err(FileError::Changed);
    }
    draft.commit(name, stop)?;
    Ok(outcome)
}

fn split(resolved: &Path) -> Result<(&Path, &Path), FileError> {
    resolved.parent().zip(resolved.file_name().map(Path::new)).ok_or(FileError::Directory)
}

/// A rename asks only for the right to change the directory, so the file's own protection is checked here.
fn writable(dir: &Dir, name: &Path, metadata: Metadata) -> Result<Metadata, FileError> {
    let open = || dir.open_with(name, OpenOptions::new().write(true).nonblock(true).follow(FollowSymlinks::No));
    if metadata.permissions().readonly() || open().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        return Err(FileError::ReadOnly);
    }
    Ok(metadata)
}

/// Removed when dropped, unless it was committed.
struct Draft<'a> {
    dir: &'a Dir,
    name: Option<String>,
}

impl<'a> Draft<'a> {
    fn new(dir: &'a Dir, content: &[u8], old: Option<&Metadata>) -> Result<Self, FileError> {
        let name = format!("{DRAFT_PREFIX}{:016x}", getrandom::u64().map_err(std::io::Error::other)?);
        let mut options = OpenOptions::new();
        options.write(true).create_new(true);
        // Whoever opened the draft of a private file before it got its mode could read it afterwards.
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::mode(&mut options, if old.is_some() { 0o600 } else { 0o666 });
        let mut file = dir.open_with(&name, &options)?;
        let draft = Self { dir, name: Some(name) };
        if let Some(old) = old {
            keep_owner(&file, old);
            file.set_permissions(old.permissions())?;
        }
        file.write_all(content)?;
        Ok(draft)
    }

    fn commit(mut self, target: &Path, stop: &Stop) -> Result<(), FileError> {
        stop.check()?;
        self.dir.rename(self.name.as_ref().expect("a draft has a name until it is committed"), self.dir, target)?;
        self.name = None;
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            // The failure that brought us here is the one to report.
            let _ = self.dir.remove_file(name);
        }
    }
}

/// As far as the process may: only root can give a file away, but any member can keep its group.
#[cfg(unix)]
fn keep_owner(file: &File, old: &Metadata) {
    use std::os::unix::fs::fchown;

    use cap_std::fs::MetadataExt;

    let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
}

#[cfg(not(unix))]
fn keep_owner(_: &File, _: &Metadata) {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toolkit::filesystem::{DenyList, Root};

    #[test]
    fn an_edit_does_not_overwrite_what_another_program_saves_meanwhile() {
        let temp = tempfile::tempdir().unwrap();
        let path = temp.path().join("a.txt");
        std::fs::write(&path, "old").unwrap();
        let root = Root::new(temp.path(), DenyList::standard()).unwrap();
        let outcome = rewrite(&root.open().unwrap(), "a.txt", &Stop::default(), |content| {
            content.push(b'!');
            Ok(std::fs::write(&path, "saved")?)
        });
        assert!(matches!(outcome, Err(FileError::Changed)));
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "saved");
        assert_eq!(temp.path().read_dir().unwrap().count(), 1);
    }
}
