//! Finds the folders that hold a `SKILL.md`, through links, within bounds.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Catalogue, SKILL_FILE, Skill, Warning, frontmatter, is_ignored};
use crate::toolkit::filesystem::{DenyList, FileError, Root, TextFile};

/// For each skill path. The first two are what the Agent Skills guide for clients suggests.
const MAX_DEPTH: usize = 6;
const MAX_OTHER_FOLDERS: usize = 2000;
const MAX_SKILLS: usize = 10_000;
const MAX_ENTRIES: usize = 200_000;

pub(super) fn discover(paths: &[PathBuf]) -> Catalogue {
    let mut catalogue = Catalogue::default();
    for path in paths {
        for (name, skill) in Search::new(&mut catalogue).run(path) {
            let earlier = catalogue.skills.insert(name, skill.clone());
            if let Some(earlier) = earlier.filter(|earlier| earlier.folder.path() != skill.folder.path()) {
                catalogue.warn_of_twin(&earlier, &skill);
            }
        }
    }
    catalogue
}

impl Catalogue {
    fn warn(&mut self, path: &Path, reason: impl Display, skipped: bool) {
        self.warnings.push(Warning { path: path.display().to_string(), reason: reason.to_string(), skipped });
    }

    fn warn_of_twin(&mut self, loser: &Skill, winner: &Skill) {
        let reason = format!("has the duplicate name {:?}: {} is used in its place", loser.name, winner.path);
        self.warn(Path::new(&loser.path), reason, true);
    }
}

/// The search of one skill path. It goes level by level, so the bounds cut off what lies deepest.
struct Search<'a> {
    catalogue: &'a mut Catalogue,
    found: BTreeMap<String, Arc<Skill>>,
    /// Real paths, which end cycles of links.
    visited: HashSet<PathBuf>,
    skill_files: usize,
    entries: usize,
}

impl<'a> Search<'a> {
    fn new(catalogue: &'a mut Catalogue) -> Self {
        Self { catalogue, found: BTreeMap::new(), visited: HashSet::new(), skill_files: 0, entries: 0 }
    }

    fn run(mut self, top: &Path) -> BTreeMap<String, Arc<Skill>> {
        let mut waiting = VecDeque::from([(top.to_owned(), 0)]);
        while let Some((path, depth)) = waiting.pop_front() {
            if depth > MAX_DEPTH {
                self.catalogue.warn(&path, format!("is more than {MAX_DEPTH} folders deep"), true);
                break;
            }
            match self.visit(&path, depth) {
                Ok(folders) => waiting.extend(folders.into_iter().map(|folder| (folder, depth + 1))),
                // A link to a file.
                Err(FileError::NotDirectory) if depth > 0 => {}
                Err(error) => self.catalogue.warn(&path, error, true),
            }
            if let Some(bound) = self.bound_passed() {
                self.catalogue.warn(top, format!("was searched only in part: it holds more than {bound}"), true);
                break;
            }
        }
        self.found
    }

    fn bound_passed(&self) -> Option<String> {
        let bounds = [
            (self.visited.len() - self.skill_files, MAX_OTHER_FOLDERS, "folders that are not skills"),
            (self.skill_files, MAX_SKILLS, "skills"),
            (self.entries, MAX_ENTRIES, "files and folders"),
        ];
        bounds.iter().find(|(count, max, _)| count > max).map(|(_, max, what)| format!("{max} {what}"))
    }

    /// Loads the folder's skill, if it is one, and gives the folders in it that are to be searched.
    fn visit(&mut self, path: &Path, depth: usize) -> Result<Vec<PathBuf>, FileError> {
        let root = Root::new(path, DenyList::standard())?;
        if !self.visited.insert(root.path().to_owned()) {
            return Ok(Vec::new());
        }
        let mut folders = Vec::new();
        let (mut is_skill, mut misspelled) = (false, None);
        for entry in path.read_dir()?.take(MAX_ENTRIES + 1 - self.entries) {
            self.entries += 1;
            let entry = entry?;
            let name = entry.file_name();
            if name == SKILL_FILE {
                is_skill = true;
            } else if name.eq_ignore_ascii_case(SKILL_FILE) {
                misspelled = Some(entry.path());
            } else if !is_ignored(&name.to_string_lossy())
                && entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink())
            {
                folders.push(entry.path());
            }
        }
        if is_skill {
            self.skill_files += 1;
            self.load(path, root);
            // What lies in a skill's folder is its own, except in the skill path itself.
            if depth > 0 {
                folders.clear();
            }
        } else if let Some(misspelled) = misspelled {
            self.catalogue.warn(&misspelled, format!("must be named exactly {SKILL_FILE}"), true);
        }
        folders.sort();
        Ok(folders)
    }

    fn load(&mut self, folder_path: &Path, folder: Root) {
        let path = folder_path.join(SKILL_FILE);
        let folder_name = folder_path.file_name().unwrap_or_default().to_string_lossy();
        let head = folder.open().and_then(|folder| TextFile::head(&folder, SKILL_FILE, frontmatter::MAX_BYTES));
        let head = head.map_err(|error| match error {
            FileError::Outside => "is a link that leads outside the skill's folder. Link the folder instead".into(),
            error => error.to_string(),
        });
        let header = match head.and_then(|text| frontmatter::parse(&text, &folder_name)) {
            Ok(header) => header,
            Err(reason) => return self.catalogue.warn(&path, reason, true),
        };
        for flaw in header.flaws {
            self.catalogue.warn(&path, flaw, false);
        }
        let skill =
            Skill { name: header.name, description: header.description, path: path.display().to_string(), folder };
        match self.found.get(&skill.name) {
            Some(first) => self.catalogue.warn_of_twin(&skill, first),
            None => drop(self.found.insert(skill.name.clone(), Arc::new(skill))),
        }
    }
}
