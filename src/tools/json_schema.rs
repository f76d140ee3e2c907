//! Checks values against a JSON Schema. References resolve within the schema; nothing is fetched.

use serde_json::Value;

use crate::engine::Refusal;

/// A model can act on a few problems at a time.
const MAX_PROBLEMS: usize = 10;

pub struct JsonSchema(jsonschema::Validator);

impl JsonSchema {
    pub fn compile(schema: &Value) -> Result<Self, Refusal> {
        let invalid = |error| Refusal::invalid_option(format!("not a valid JSON Schema: {error}"));
        jsonschema::validator_for(schema).map(Self).map_err(invalid)
    }

    /// Each problem as its path and a message, which does not quote the value.
    pub fn problems(&self, value: &Value) -> Vec<(String, String)> {
        if self.0.is_valid(value) {
            return Vec::new();
        }
        let errors = self.0.iter_errors(value).take(MAX_PROBLEMS);
        let path = |pointer: &str| pointer.trim_start_matches('/').replace('/', ".");
        errors.map(|error| (path(error.instance_path().as_str()), error.masked().to_string())).collect()
    }
}
