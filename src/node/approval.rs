//! The approval gate, and its ledger for a caller who resumes.

use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::{External, Utf16String};
use napi_derive::napi;

use super::jobs::Job;
use super::stores::StoreHandle;
use super::{json, parse};
use crate::engine::Builtin;
use crate::store::Key;
use crate::toolkit::approval::{ToolApproval, Verdict};

pub(super) fn key_of(principal: Option<Utf16String>) -> Key {
    principal.map(|units| Key::of_text(&units)).unwrap_or_default()
}

#[napi]
pub struct NativeApproval(Rc<ToolApproval>);

#[napi]
impl NativeApproval {
    #[napi(constructor, catch_unwind, ts_args_type = "options: string, store: Handle<'store'>")]
    pub fn new(options: String, store: &StoreHandle) -> Result<Self> {
        Ok(Self(Rc::new(ToolApproval::new(parse(&options)?, Rc::clone(store)))))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
    pub fn builtin(&self) -> External<Builtin> {
        Builtin::tool(self.0.clone()).into()
    }

    #[napi(catch_unwind)]
    pub fn allows(&self, tool: String) -> Option<bool> {
        self.0.allows(&tool)
    }

    /// The job gives the case as JSON, or `null`.
    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn find(&self, principal: Option<Utf16String>, name: String) -> External<Job> {
        let (approval, principal) = (self.0.clone(), key_of(principal));
        Job::of(async move |host| Ok(json(&approval.find(&*host, principal, &name).await?)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn hear(&self, principal: Option<Utf16String>, name: String, verdict: String) -> Result<External<Job>> {
        let (approval, principal, verdict) = (self.0.clone(), key_of(principal), parse::<Verdict>(&verdict)?);
        Ok(Job::of(async move |host| approval.hear(&*host, principal, &name, &verdict).await.map(|()| String::new())))
    }
}

/// The name of the case of a call that is known only by its description.
#[napi(catch_unwind)]
pub fn case_name(description: Utf16String) -> String {
    Key::of_text(&description).to_string()
}
