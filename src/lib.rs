//! The engine of hookline. Each module imports only from those listed above it:
//!
//! - [`wire`]: what crosses to the host
//! - [`store`]: where state lives
//! - [`prices`]: what tokens cost
//! - [`engine`]: the plan, the model call and the tool call, over a [`engine::Host`]
//! - [`policies`]: the built-ins of the model call
//! - [`context`]: what a model is sent of a long conversation
//! - [`tools`]: what decides about tool calls
//! - [`toolkit`]: approval, files, skills and delegated tasks
//! - [`node`]: the exports to JavaScript

pub mod context;
pub mod engine;
#[cfg(feature = "node")]
pub mod node;
pub mod policies;
pub mod prices;
pub mod store;
pub mod toolkit;
pub mod tools;
pub mod wire;

#[cfg(test)]
mod protocol;
#[cfg(test)]
mod simulation;
