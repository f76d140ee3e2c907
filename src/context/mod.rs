//! What a model is sent of a long conversation. It works on an outline, so no text crosses to the engine twice.

mod excerpt;
mod layout;
mod planner;
mod policy;
mod summaries;
#[cfg(test)]
mod tests;
mod window;

use std::ops::{Add, Sub};

pub use excerpt::{head_length, tail_length};
pub use layout::{Form, Layout};
pub use planner::{Outline, Terms};
pub use window::{Choice, Limits, choose};

use crate::engine::BuiltinKind;

pub const KINDS: &[BuiltinKind] = &[policy::KIND];

/// The most of one result that is sent at once. It holds a source file of some 400 lines.
const PAGE_TOKENS: u64 = 4_000;
/// Leaves room for the note that says what was cut, and for a few lines.
const MIN_CUT_TOKENS: u64 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    System,
    #[default]
    User,
    Assistant,
    Tool,
}

/// One message of an outline.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub role: Role,
    pub tokens: u64,
    /// Among the `tokens`: those of images and files.
    pub media_tokens: u64,
    /// Its size with stubs for a result, or for long arguments.
    pub stub_tokens: u64,
    /// On a tool's result that holds lasting instructions, such as a skill: a number that is the same for a repeat.
    pub instructions: Option<u32>,
    /// Whether it stays whole however old it is, as long as the window allows.
    pub lasts: bool,
    /// Whether it holds the model's reasoning.
    pub reasons: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Size {
    messages: u64,
    tokens: u64,
}

impl Size {
    fn message(tokens: u64) -> Self {
        Self { messages: 1, tokens }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { messages: self.messages + other.messages, tokens: self.tokens + other.tokens }
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { messages: self.messages - other.messages, tokens: self.tokens - other.tokens }
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
