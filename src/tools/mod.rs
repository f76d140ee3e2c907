//! What decides about tool calls.

pub mod json_schema;
