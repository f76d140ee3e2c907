//! What decides about tool calls.

pub mod access;
pub mod json_schema;
pub mod manifest;
pub mod names;

use crate::engine::BuiltinKind;

pub const KINDS: &[BuiltinKind] = &[access::KIND];
