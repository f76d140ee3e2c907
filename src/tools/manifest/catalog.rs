//! The tools and middleware that a manifest may name, as the program describes them.

use serde::Deserialize;
use serde_json::{Map, Value};

/// An index into [`Catalog::shapes`].
pub type ShapeId = usize;

#[derive(Debug, Deserialize)]
pub struct Catalog {
    /// The tools come first, and then the toolsets that only middleware mention.
    pub shapes: Vec<Shape>,
    pub tools: usize,
    pub middleware: Vec<Definition>,
}

/// A toolset, or a single tool as one command with an empty path.
#[derive(Debug, Deserialize)]
pub struct Shape {
    pub name: String,
    pub commands: Vec<Command>,
}

#[derive(Debug, Deserialize)]
pub struct Command {
    pub path: Vec<String>,
    pub parameters: Value,
    pub result: Option<Value>,
    pub errors: Map<String, Value>,
    pub stdin: bool,
    pub outputs: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Definition {
    pub name: String,
    pub aliases: Vec<String>,
    pub version: String,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Kind {
    /// A middleware object. Its hooks and built-ins act on a whole bridge.
    Plain,
    Universal,
    Typed {
        wraps: ShapeId,
    },
    Adapter {
        presents: ShapeId,
        wraps: ShapeId,
    },
}

impl Catalog {
    pub fn tool_names(&self) -> impl Iterator<Item = (&str, ShapeId)> + Clone {
        self.shapes.iter().take(self.tools).enumerate().map(|(id, shape)| (shape.name.as_str(), id))
    }

    pub fn middleware_names(&self) -> impl Iterator<Item = (&str, usize)> + Clone {
        self.middleware.iter().enumerate().flat_map(|(id, definition)| {
            std::iter::once(&definition.name).chain(&definition.aliases).map(move |name| (name.as_str(), id))
        })
    }
}
