//! Small functions of text and bytes.

use napi::Result;
use napi::bindgen_prelude::{External, Utf16String};
use napi_derive::napi;

use super::{json, parse};
use crate::policies::{redaction, tokens};
use crate::store::digest_text;
use crate::toolkit::ledger::unguessable;
use crate::tools::json_schema::JsonSchema;

#[napi(catch_unwind, js_name = "digestText")]
pub fn digest_of_text(text: Utf16String) -> String {
    digest_text(&text).to_hex().to_string()
}

#[napi(catch_unwind)]
pub fn digest_bytes(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}

#[napi(catch_unwind)]
pub fn estimate_tokens(text: Utf16String) -> f64 {
    tokens::estimate(&text) as f64
}

/// 128 random bits in hex. Loading `node:crypto` for this would add a tenth to the time of an import.
#[napi(catch_unwind)]
pub fn random_id() -> String {
    unguessable()
}

/// Removes credentials from text that is about to leave for a log or trace.
#[napi(catch_unwind)]
pub fn scrub(text: String) -> String {
    redaction::scrub(&text)
}

#[napi(catch_unwind, ts_return_type = "Handle<'schema'>")]
pub fn compile_schema(schema: String) -> Result<External<JsonSchema>> {
    Ok(JsonSchema::compile(&parse(&schema)?)?.into())
}

/// The problems of a JSON value as a JSON list of `[path, message]`, or nothing if it is valid.
#[napi(catch_unwind, ts_args_type = "schema: Handle<'schema'>, value: string")]
pub fn schema_problems(schema: &External<JsonSchema>, value: String) -> Option<String> {
    let problems = match serde_json::from_str(&value) {
        Ok(value) => schema.problems(&value),
        Err(error) => vec![(String::new(), error.to_string())],
    };
    (!problems.is_empty()).then(|| json(&problems))
}
