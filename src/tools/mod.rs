//! What decides about tool calls.

pub mod access;
pub mod json_schema;
pub mod manifest;
