//! What a model is sent of a long conversation. It works on an outline, so no text crosses to the engine twice.

mod window;

use std::ops::Add;

pub use window::{Choice, Limits, choose};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

/// One message of an outline.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub role: Role,
    pub tokens: u64,
    /// On a tool's result that holds lasting instructions, such as a skill: a number that is the same for a repeat.
    pub instructions: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Size {
    messages: u64,
    tokens: u64,
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { messages: self.messages + other.messages, tokens: self.tokens + other.tokens }
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
