//! A manifest: which middleware stands round which tool, for each agent in each environment.

mod catalog;
mod fit;
mod read;
mod resolve;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

pub use catalog::Catalog;
use catalog::ShapeId;
use serde::Serialize;
use serde_json::Value;
pub use tree::MAX_BYTES;
use tree::Place;

/// More than anyone mends in one go.
const MAX_PROBLEMS: usize = 200;
/// How much of a name, and how many names, a message shows.
const SHOWN_CHARS: usize = 80;
const SHOWN_NAMES: usize = 20;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
}

impl Problem {
    fn new(place: Place, message: String) -> Self {
        Self { place, message }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Document {
    pub installations: Vec<Installation>,
    pub agents: Vec<Agent>,
    pub environments: Vec<Environment>,
}

/// One item of a `middleware` list. The host checks its parameters, because it holds their schema.
#[derive(Debug, Serialize)]
pub struct Installation {
    pub middleware: usize,
    pub place: Place,
    pub parameters: Option<Value>,
    /// Where the parameters stand, by their dotted paths.
    pub places: BTreeMap<String, Place>,
}

#[derive(Debug, Serialize)]
pub struct Agent {
    pub name: String,
    #[serde(skip)]
    bindings: Vec<Binding>,
}

#[derive(Debug, Default, Serialize)]
pub struct Environment {
    pub name: String,
    #[serde(skip)]
    shared: Vec<usize>,
    #[serde(skip)]
    bindings: Vec<Binding>,
}

#[derive(Debug)]
struct Binding {
    tool: ShapeId,
    place: Place,
    list: Option<Vec<usize>>,
    mode: MergeMode,
}

/// Where an agent's list for a tool goes, beside the environment's list for it.
#[derive(Clone, Copy, Debug, Default)]
enum MergeMode {
    #[default]
    Prepend,
    Append,
    Replace,
}

pub struct Manifest {
    catalog: Catalog,
    pub document: Document,
}

impl Manifest {
    /// The manifest is of use only if there are no problems.
    pub fn load(bytes: &[u8], catalog: Catalog) -> (Self, BTreeSet<Problem>) {
        let mut problems = BTreeSet::new();
        let document = match tree::parse(bytes) {
            Ok(root) => read::read(&root, &catalog, &mut problems),
            Err(problem) => {
                problems.insert(problem);
                Document::default()
            }
        };
        let manifest = Self { catalog, document };
        manifest.check_chains(&mut problems);
        (manifest, problems)
    }
}

fn shorten(name: &str) -> String {
    name.chars().take(SHOWN_CHARS).collect()
}

fn quote(name: &str) -> String {
    format!("{:?}", shorten(name))
}

/// Says that a name is unknown, and which was probably meant or which there are.
fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let plain = |name: &str| shorten(name).to_lowercase();
    let scored = known.clone().map(|each| (strsim::normalized_damerau_levenshtein(&plain(name), &plain(each)), each));
    let advice = match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, closest)) if likeness >= 0.7 => format!("Did you mean {}?", quote(closest)),
        Some(_) => format!("There are {}", known.take(SHOWN_NAMES).map(quote).collect::<Vec<_>>().join(", ")),
        None => "There are none here".into(),
    };
    format!("unknown {what} {}. {advice}", quote(name))
}
