//! Routes, schemas and manifests.

use std::collections::BTreeSet;
use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::External;
use napi_derive::napi;

use super::{json, parse};
use crate::engine::{Plan, tool_call};
use crate::tools::json_schema::JsonSchema;
use crate::tools::manifest::{MAX_BYTES, Manifest, Problem};
use crate::tools::search::ToolIndex;

/// Gives the `Route` for a `Naming`, both as JSON.
#[napi(catch_unwind, ts_args_type = "plan: Handle<'plan'>, naming: string")]
pub fn route_tool_call(plan: &External<Rc<Plan>>, naming: String) -> Result<String> {
    Ok(json(&tool_call::route(plan, &parse(&naming)?)))
}

#[napi(catch_unwind, ts_args_type = "schema: Handle<'schema'>")]
pub fn schema_reads_text(schema: &External<JsonSchema>) -> bool {
    schema.reads_text
}

#[napi]
pub struct NativeToolIndex(ToolIndex);

#[napi]
impl NativeToolIndex {
    #[napi(constructor, catch_unwind)]
    pub fn new(tools: String) -> Result<Self> {
        Ok(Self(ToolIndex::new(parse(&tools)?)))
    }

    #[napi(catch_unwind)]
    pub fn search(&self, query: String, limit: u32) -> Vec<&str> {
        self.0.search(&query, limit as usize)
    }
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
