//! The exports to JavaScript. They convert, and decide nothing.

pub mod approval;
pub mod builtins;
pub mod checkpoint;
pub mod context;
pub mod custom_store;
pub mod delegation;
pub mod executor;
pub mod filesystem;
pub mod guardrail;
mod host;
pub mod jobs;
pub mod limits;
pub mod plan;
pub mod redaction;
pub mod skills;
pub mod spend;
pub mod stores;
pub mod text;
pub mod tools;
mod wakes;

use crate::engine::{Refusal, parse};

/// Throws a refusal as JSON, from which JavaScript makes an error of the right class.
impl From<Refusal> for napi::Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(napi::Status::InvalidArg, refusal.to_json())
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the engine's types serialise")
}
