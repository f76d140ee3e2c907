//! Access rules, schemas and manifests.

use std::collections::BTreeSet;

use napi::Result;
use napi::bindgen_prelude::External;
use napi_derive::napi;

use super::{json, parse};
use crate::tools::access::AccessRules;
use crate::tools::json_schema::JsonSchema;
use crate::tools::manifest::{MAX_BYTES, Manifest, Problem};

#[napi(catch_unwind, ts_return_type = "Handle<'access'>")]
pub fn access_rules(options: String) -> Result<External<AccessRules>> {
    Ok(AccessRules::new(&parse(&options)?)?.into())
}

#[napi(catch_unwind, ts_args_type = "rules: Handle<'access'>, name: string, isInfra: boolean")]
pub fn permits(rules: &External<AccessRules>, name: String, is_infra: bool) -> bool {
    rules.permits(&name, is_infra)
}

#[napi(catch_unwind, ts_args_type = "schema: Handle<'schema'>")]
pub fn schema_reads_text(schema: &External<JsonSchema>) -> bool {
    schema.reads_text
}

#[napi]
pub const MAX_MANIFEST_BYTES: u32 = MAX_BYTES as u32;

#[napi]
pub struct NativeManifest {
    manifest: Manifest,
    problems: BTreeSet<Problem>,
}

#[napi]
impl NativeManifest {
    #[napi(constructor, catch_unwind)]
    pub fn new(bytes: &[u8], catalog: String) -> Result<Self> {
        let (manifest, problems) = Manifest::load(bytes, parse(&catalog)?);
        Ok(Self { manifest, problems })
    }

    /// The document and its problems, as JSON.
    #[napi(catch_unwind)]
    pub fn contents(&self) -> String {
        json(&(&self.manifest.document, &self.problems))
    }

    /// An agent's chains, as JSON.
    #[napi(catch_unwind)]
    pub fn resolve(&self, agent: String, environment: Option<String>) -> Result<String> {
        Ok(json(&self.manifest.resolve(&agent, environment.as_deref())?))
    }
}
