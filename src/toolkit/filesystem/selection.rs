//! The files that a search looks at, in sorted order: those that fit its glob, and are neither denied nor ignored.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::GlobBuilder;
use regex::bytes::Regex;
use serde::Deserialize;

use super::ignored::Ignored;
use super::walk::{Start, Walk};
use super::{Audience, FileError, Kind, Sandbox, Stop};

const MAX_GLOB_BYTES: usize = 4096;

/// What `find_files` and `search_files` are both asked.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scope {
    pub dir_path: String,
    pub glob: String,
    pub include_ignored: bool,
    pub after: String,
    pub limit: Option<usize>,
    pub audience: Audience,
}

pub(super) struct Selected {
    /// Where it is, without links.
    pub dir: Arc<Path>,
    /// As it is shown.
    pub path: String,
}

impl Selected {
    pub(super) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

pub(super) struct Selection {
    walk: Walk,
    /// Where the part of a path that lies beneath `dirPath` begins.
    beneath: usize,
    glob: Option<PathGlob>,
    ignored: Option<Ignored>,
    dir: Arc<Path>,
    /// The directories that could not be entered.
    pub unreadable: Vec<String>,
}

impl Selection {
    /// The files that come after the path `after`.
    pub(super) fn new(sandbox: &Sandbox, scope: &Scope, after: &str, stop: &Stop) -> Result<Self, FileError> {
        let glob = (!scope.glob.is_empty()).then(|| PathGlob::new(&scope.glob)).transpose()?;
        let start = Start::new(sandbox, &scope.dir_path, true)?;
        Ok(Self {
            walk: Walk::after(sandbox, &start, after, stop)?,
            beneath: start.prefix.len(),
            glob,
            ignored: (!scope.include_ignored).then(Ignored::default),
            dir: PathBuf::new().into(),
            unreadable: Vec::new(),
        })
    }

    /// Links are passed over: what one leads to inside the root is found under its own name.
    pub(super) fn next(&mut self, sandbox: &Sandbox, stop: &Stop) -> Result<Option<Selected>, FileError> {
        while let Some(kind) = self.walk.advance(sandbox, stop)? {
            stop.check()?;
            let (dir, name) = self.walk.place();
            let path = &self.walk.path;
            let is_wanted = match kind {
                Kind::File => self.glob.as_ref().is_none_or(|glob| glob.fits(path, &path[self.beneath..])),
                Kind::Directory => name != ".git",
                Kind::Link | Kind::Special => false,
            };
            if !is_wanted {
                continue;
            }
            if dir.as_os_str() != self.dir.as_os_str() {
                self.dir = dir.into();
                self.ignored.iter_mut().for_each(|ignored| ignored.enter(sandbox, dir));
            }
            if self.ignored.as_ref().is_some_and(|ignored| ignored.covers(name, kind == Kind::Directory)) {
                continue;
            }
            if kind == Kind::File {
                return Ok(Some(Selected { dir: self.dir.clone(), path: path.clone() }));
            }
            if self.walk.descend(sandbox, "", stop).is_err() {
                stop.check()?;
                self.unreadable.push(self.walk.path.clone());
            }
        }
        Ok(None)
    }
}

/// Without a slash it is for a name at any depth. With one, it may start at the root or at `dirPath`.
struct PathGlob {
    expression: Regex,
    is_negated: bool,
}

impl PathGlob {
    fn new(given: &str) -> Result<Self, FileError> {
        let invalid = |problem: String| FileError::InvalidPattern { argument: "glob", problem };
        if given.len() > MAX_GLOB_BYTES {
            return Err(invalid("it is too long".into()));
        }
        let glob = given.strip_prefix('!').unwrap_or(given);
        let before = if glob.contains('/') { "" } else { "**/" };
        let after = if glob.ends_with('/') { "**" } else { "" };
        let whole = [before, glob.trim_start_matches("./").trim_start_matches('/'), after].concat();
        let built = GlobBuilder::new(&whole).literal_separator(true).empty_alternates(true).build();
        let built = built.map_err(|error| invalid(error.kind().to_string()))?;
        let expression =
            Regex::new(&format!("(?s){}", built.regex())).map_err(|_| invalid("it is too complex".into()))?;
        Ok(Self { expression, is_negated: given.starts_with('!') })
    }

    fn fits(&self, path: &str, beneath: &str) -> bool {
        let is_match = |path: &str| self.expression.is_match(path.as_bytes());
        (is_match(beneath) || beneath.len() < path.len() && is_match(path)) != self.is_negated
    }
}
