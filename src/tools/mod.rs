//! What decides about tool calls.

pub mod access;
pub mod cache;
pub mod json_schema;
pub mod limit;
pub mod manifest;
pub mod names;
pub mod retry;

use crate::engine::BuiltinKind;

pub const KINDS: &[BuiltinKind] = &[access::KIND, cache::KIND, limit::KIND, retry::KIND];
