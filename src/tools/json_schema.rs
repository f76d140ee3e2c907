//! Checks values against a JSON Schema. References resolve within the schema; nothing is fetched.

use serde_json::Value;

use crate::engine::Refusal;

/// A model can act on a few problems at a time.
const MAX_PROBLEMS: usize = 10;

/// The keywords whose verdict can depend on what a string holds. A reference may lead to a meta-schema that has them.
const READ_TEXT: &[&str] = &[
    "const",
    "enum",
    "pattern",
    "format",
    "minLength",
    "maxLength",
    "uniqueItems",
    "contentEncoding",
    "contentMediaType",
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
];

pub struct JsonSchema {
    validator: jsonschema::Validator,
    /// If not, one string is as good as another, and the host need not send long ones.
    pub reads_text: bool,
}

/// A property that is merely named like one of the keywords counts too, which costs only time.
fn reads_text(schema: &Value) -> bool {
    match schema {
        Value::Object(fields) => fields.iter().any(|(key, field)| READ_TEXT.contains(&&**key) || reads_text(field)),
        Value::Array(items) => items.iter().any(reads_text),
        _ => false,
    }
}

impl JsonSchema {
    pub fn compile(schema: &Value) -> Result<Self, Refusal> {
        let invalid = |error| Refusal::invalid_option(format!("not a valid JSON Schema: {error}"));
        Ok(Self { validator: jsonschema::validator_for(schema).map_err(invalid)?, reads_text: reads_text(schema) })
    }

    /// Each problem as its path and a message, which does not quote the value.
    pub fn problems(&self, value: &Value) -> Vec<(String, String)> {
        if self.validator.is_valid(value) {
            return Vec::new();
        }
        let errors = self.validator.iter_errors(value).take(MAX_PROBLEMS);
        let path = |pointer: &str| pointer.trim_start_matches('/').replace('/', ".");
        errors.map(|error| (path(error.instance_path().as_str()), error.masked().to_string())).collect()
    }
}
