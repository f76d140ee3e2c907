//! Access rules and manifests.

use napi::Result;
use napi::bindgen_prelude::External;
use napi_derive::napi;

use super::parse;
use crate::tools::access::AccessRules;

#[napi(catch_unwind, ts_return_type = "Handle<'access'>")]
pub fn access_rules(options: String) -> Result<External<AccessRules>> {
    Ok(AccessRules::new(&parse(&options)?)?.into())
}

#[napi(catch_unwind, ts_args_type = "rules: Handle<'access'>, name: string, isInfra: boolean")]
pub fn permits(rules: &External<AccessRules>, name: String, is_infra: bool) -> bool {
    rules.permits(&name, is_infra)
}
