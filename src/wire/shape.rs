//! Describes types and effects to the generator of the host's side.

#[derive(Clone, Debug)]
pub enum Shape {
    Nothing,
    Number,
    Flag,
    Text,
    /// A thrown value, which stays with the host.
    Error,
    /// Any JSON value.
    Unknown,
    Optional(Box<Shape>),
    /// Only inside JSON.
    List(Box<Shape>),
    Json(Box<Shape>),
    Choice {
        name: &'static str,
        variants: Vec<String>,
    },
    Record {
        name: &'static str,
        doc: &'static str,
        fields: Vec<Field>,
    },
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: &'static str,
    pub doc: &'static str,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Performer {
    /// A method of the running task.
    Task,
    /// A function that the built-in's factory gave, which gets the task first.
    Builtin,
}

/// Effects that one object of the host performs. It becomes a TypeScript interface.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub name: &'static str,
    pub performer: Performer,
    pub effects: fn() -> Vec<Declaration>,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub id: u32,
    /// A [`Shape::Record`] of its arguments.
    pub effect: Shape,
    pub answer: Shape,
}
