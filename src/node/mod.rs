//! The exports to JavaScript. They convert, and decide nothing.

pub mod approval;
pub mod builtins;
pub mod context;
pub mod delegation;
pub mod executor;
pub mod filesystem;
mod host;
pub mod jobs;
pub mod plan;
pub mod skills;
pub mod stores;
pub mod text;
pub mod tools;
mod wakes;

use serde::de::DeserializeOwned;

use crate::engine::Refusal;

/// Throws a refusal as JSON, from which JavaScript makes an error of the right class.
impl From<Refusal> for napi::Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(napi::Status::InvalidArg, json(&refusal))
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the engine's types serialise")
}

/// Reads options whose types JavaScript has already checked.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Refusal> {
    serde_json::from_str(text).map_err(|error| Refusal::invalid_option(error.to_string()))
}
