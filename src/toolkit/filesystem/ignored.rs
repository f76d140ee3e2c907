//! The `.gitignore` files that apply in a directory, from the root down.

use std::io::Read;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Sandbox;
use super::root::open_regular;

/// Of a longer file, the whole lines within this are used.
const MAX_FILE_BYTES: usize = 256 << 10;

/// The directory last entered and those above it, each with its rules if it has any.
#[derive(Default)]
pub(super) struct Ignored(Vec<(PathBuf, Option<Gitignore>)>);

impl Ignored {
    /// `dir` is as [`Sandbox::resolve`] gives it.
    pub(super) fn enter(&mut self, sandbox: &Sandbox, dir: &Path) {
        while self.0.pop_if(|(above, _)| !dir.starts_with(above)).is_some() {}
        let mut path = self.0.last().map(|(above, _)| above.clone()).unwrap_or_default();
        for name in dir.components().skip(self.0.len()) {
            path.push(name);
            self.0.push((path.clone(), rules_in(sandbox, &path)));
        }
    }

    /// For a name in the directory last entered. The nearest file that has a rule for it decides.
    pub(super) fn covers(&self, name: &str, is_dir: bool) -> bool {
        let Some((dir, _)) = self.0.last() else { return false };
        let mut matches = self.0.iter().rev().filter_map(|(above, rules)| {
            Some(rules.as_ref()?.matched(dir.strip_prefix(above).ok()?.join(name), is_dir))
        });
        matches.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
    }
}

/// Like Git, it follows no link to the file, and passes over a line that it cannot read.
fn rules_in(sandbox: &Sandbox, dir: &Path) -> Option<Gitignore> {
    let (file, _) = open_regular(&sandbox.dir, &dir.join(".gitignore")).ok()?;
    let mut bytes = Vec::new();
    if file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes).ok()? == MAX_FILE_BYTES {
        bytes.truncate(memchr::memrchr(b'\n', &bytes)?);
    }
    let mut rules = GitignoreBuilder::new(".");
    for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
        rules.add_line(None, line).ok();
    }
    rules.build().ok()
}
