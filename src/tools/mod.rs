//! What decides about tool calls.

pub mod access;
pub mod cache;
pub mod json_schema;
pub mod limit;
pub mod loop_guard;
pub mod manifest;
pub mod names;
pub mod retry;
pub mod search;

use crate::engine::BuiltinKind;

pub const KINDS: &[BuiltinKind] =
    &[access::KIND, cache::KIND, limit::KIND, loop_guard::KIND, retry::KIND, search::KIND];
