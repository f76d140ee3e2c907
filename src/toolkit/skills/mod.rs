//! Agent Skills (<https://agentskills.io>): folders of instructions that a model loads when a task needs them.

mod discovery;
mod frontmatter;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::filesystem::{
    Access, Audience, Content, DEFAULT_MAX_READ_BYTES, FileError, Kind, Range, Root, Sandbox, Stop, Walk, in_order,
    read,
};
use crate::engine::Refusal;

const SKILL_FILE: &str = "SKILL.md";
/// A model that stopped at the first page would follow half of a skill.
const INSTRUCTIONS_PAGE_BYTES: usize = 64 << 10;
const MAX_LISTED_FILES: usize = 100;
/// Bounds the search for those files among empty or hidden folders.
const MAX_VISITED_ENTRIES: usize = 2000;

/// The skills that were on disk when it was made. Their files are read when they are used.
#[derive(Default, Serialize)]
pub struct Catalogue {
    #[serde(serialize_with = "values")]
    skills: BTreeMap<String, Arc<Skill>>,
    warnings: Vec<Warning>,
}

#[derive(Serialize)]
struct Skill {
    name: String,
    description: String,
    /// Of its `SKILL.md`.
    path: String,
    #[serde(skip)]
    folder: Root,
}

#[derive(Serialize)]
struct Warning {
    path: String,
    /// Completes a sentence that starts with the path.
    reason: String,
    skipped: bool,
}

fn values<S: serde::Serializer>(skills: &BTreeMap<String, Arc<Skill>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(skills.values().map(Arc::as_ref))
}

impl Catalogue {
    /// Blocks while it reads. Where two paths have a skill of one name, the later path wins.
    pub fn discover(paths: &[PathBuf]) -> Self {
        discovery::discover(paths)
    }

    /// A skill's instructions and the names of its other files, or else one of those files.
    pub async fn use_skill(&self, name: &str, file: String, range: Range) -> Result<Content, Refusal> {
        let skill = self.skills.get(name);
        let skill = skill.ok_or_else(|| Refusal::new("SKILL_NOT_FOUND", format!("There is no skill {name:?}")))?;
        let used = Arc::clone(skill);
        in_order(skill.folder.path(), Access::Read, move |stop| {
            let content = used.folder.open().and_then(|folder| content_of(&folder, &file, range, stop));
            content.map_err(|error| {
                let mut refusal = error.about(if file.is_empty() { SKILL_FILE } else { &file });
                refusal.message = format!("In the folder of the skill {:?}, {}", used.name, refusal.message);
                refusal
            })
        })
        .await
    }
}

fn content_of(folder: &Sandbox, file: &str, range: Range, stop: &Stop) -> Result<Content, FileError> {
    let (path, page_bytes) =
        if file.is_empty() { (SKILL_FILE, INSTRUCTIONS_PAGE_BYTES) } else { (file, DEFAULT_MAX_READ_BYTES) };
    match read(folder, path, range, page_bytes, stop) {
        Ok(Content::Text(text)) if file.is_empty() && range.audience == Audience::Model => {
            Ok(Content::Text(match bundled_files(folder, "", stop)? {
                Some(files) => format!("{text}\n{files}"),
                None => text,
            }))
        }
        Err(FileError::Directory) if range.audience == Audience::Model => {
            bundled_files(folder, file, stop)?.map(Content::Text).ok_or(FileError::Directory)
        }
        other => other,
    }
}

/// A notice that names the files beneath `dir`, if there are any.
fn bundled_files(folder: &Sandbox, dir: &str, stop: &Stop) -> Result<Option<String>, FileError> {
    let mut walk = Walk::new(folder, dir, stop)?;
    let mut files = Vec::new();
    let mut more = "";
    let mut visited = 0;
    while let Some(kind) = walk.advance(folder, stop)? {
        visited += 1;
        if files.len() == MAX_LISTED_FILES || visited > MAX_VISITED_ENTRIES {
            more = " There are more: give a folder as `file` to list it.";
            break;
        }
        if walk.path == SKILL_FILE || walk.path.rsplit('/').next().is_some_and(is_ignored) {
            continue;
        }
        // A folder that cannot be read is named, so that asking for it gives the reason.
        if kind != Kind::Directory || walk.descend(folder, "", stop).is_err() {
            files.push(walk.path.clone());
        }
    }
    let is_worth_telling = !files.is_empty() || !more.is_empty();
    let files = serde_json::Value::from(files);
    Ok(is_worth_telling.then(|| format!("[Bundled files, which use_skill reads when given `file`: {files}.{more}]")))
}

fn is_ignored(name: &str) -> bool {
    name.starts_with('.') || name == "node_modules"
}
