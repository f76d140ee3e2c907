//! `toolApproval`, and its ledgers for a caller who resumes.

use std::cell::RefCell;
use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::{External, Utf16String};
use napi_derive::napi;
use serde::Serialize;

use super::jobs::Job;
use super::stores::StoreHandle;
use super::{json, parse};
use crate::engine::{Builtin, Refusal};
use crate::store::Key;
use crate::toolkit::approval::inbox::{InboxQuery, StoredRequest};
use crate::toolkit::approval::provenance::Trust;
use crate::toolkit::approval::resume::{StoredPause, not_found};
use crate::toolkit::approval::tickets::Ticket;
use crate::toolkit::approval::{Approvers, PauseId, ToolApproval, Verdict};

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
        self.0.clone().into_builtin().into()
    }

    #[napi(catch_unwind)]
    pub fn allows(&self, tool: String) -> Option<bool> {
        self.0.allows(&tool)
    }

    #[napi(catch_unwind)]
    pub fn trust(&self, tool: String, declares_untrusted: bool) -> &'static str {
        self.0.marks().map_or(Trust::Trusted, |marks| marks.trust(&tool, declares_untrusted)).name()
    }

    /// Whether a call that is approved in advance has to ask all the same.
    #[napi(catch_unwind)]
    pub fn asks_after(&self, tool: String, exposure: String) -> Result<bool> {
        let exposure = parse(&exposure)?;
        Ok(self.0.marks().is_some_and(|marks| marks.why(&tool, true, exposure).is_some()))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn share_sources(
        &self,
        principal: Option<Utf16String>,
        conversation: Utf16String,
        sources: String,
    ) -> Result<External<Job>> {
        let (policy, sources): (_, Vec<String>) = (self.0.clone(), parse(&sources)?);
        let (principal, conversation) = (key_of(principal), Key::of_text(&conversation));
        Ok(Job::of(async move |host| Ok(json(&policy.share_sources(&*host, principal, conversation, &sources).await?))))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn list(&self, principal: Option<Utf16String>, query: String) -> Result<External<Job>> {
        let (policy, query): (_, InboxQuery) = (self.0.clone(), parse(&query)?);
        let owner = principal.map(|units| Key::of_text(&units));
        Ok(Job::of(async move |host| Ok(json(&policy.list(&*host, owner, query).await?))))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn request(&self, id: String) -> External<Job> {
        let policy = self.0.clone();
        Job::of(async move |host| Ok(json(&policy.request(&*host, &id).await?)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn rule(&self, verdict: String) -> Result<External<Job>> {
        let (policy, verdict): (_, Verdict) = (self.0.clone(), parse(&verdict)?);
        Ok(Job::of(async move |host| Ok(json(&policy.rule(&*host, &verdict).await?))))
    }
}

/// Each job is the method of [`Approvers`] with that name. Records go in and come out as JSON.
#[napi]
pub struct NativeApprovers {
    approvals: Rc<[Rc<ToolApproval>]>,
    principal: Key,
    principal_name: Option<String>,
    decided: Rc<RefCell<Vec<StoredRequest>>>,
}

#[napi]
impl NativeApprovers {
    #[napi(constructor, catch_unwind)]
    pub fn new(approvals: Vec<&NativeApproval>, principal: Option<Utf16String>) -> Self {
        Self {
            approvals: approvals.iter().map(|each| each.0.clone()).collect(),
            principal_name: principal.as_deref().map(String::from_utf16_lossy),
            principal: key_of(principal),
            decided: Rc::default(),
        }
    }

    /// The decisions that its jobs have recorded since this was last called.
    #[napi(catch_unwind)]
    pub fn take_decided(&self) -> String {
        json(&self.decided.take())
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn shared_pause(&self, call: String) -> External<Job> {
        self.job(async move |approvers| approvers.shared_pause(&PauseId::of(&call)).await)
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn leave_shared(&self, call: String, pause: String, waits: bool) -> External<Job> {
        self.job(async move |approvers| approvers.leave_shared(&PauseId::of(&call), &PauseId::of(&pause), waits).await)
    }

    /// The refusal for an approval that none of them has.
    #[napi(catch_unwind)]
    pub fn not_found(&self) -> String {
        not_found(&self.approvals).to_json()
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn find(&self, pause: String) -> External<Job> {
        self.job(async move |approvers| approvers.find(&PauseId::of(&pause)).await)
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn decide(&self, pauses: String, verdicts: String) -> Result<External<Job>> {
        let (pauses, verdicts): (Vec<StoredPause>, Vec<Verdict>) = (parse(&pauses)?, parse(&verdicts)?);
        Ok(self.job(async move |approvers| approvers.decide(&pauses, &verdicts).await))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn keep(&self, pauses: String, verdicts: String) -> Result<External<Job>> {
        let (pauses, verdicts): (Vec<StoredPause>, Vec<Verdict>) = (parse(&pauses)?, parse(&verdicts)?);
        Ok(self.job(async move |approvers| approvers.keep(&pauses, &verdicts).await))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn enlist(&self, call: String, pause: String) -> External<Job> {
        self.job(async move |approvers| approvers.enlist(&PauseId::of(&call), &PauseId::of(&pause)).await)
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn redeem(&self, ticket: String) -> Result<External<Job>> {
        let ticket: Ticket = parse(&ticket)?;
        Ok(self.job(async move |approvers| approvers.redeem(&ticket).await))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn cancel(&self, ticket: String) -> Result<External<Job>> {
        let ticket: Ticket = parse(&ticket)?;
        Ok(self.job(async move |approvers| approvers.cancel(&ticket).await))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn adopt(&self, pause: String, claimant: String) -> External<Job> {
        self.job(async move |approvers| approvers.adopt(&PauseId::of(&pause), &claimant).await)
    }
}

impl NativeApprovers {
    fn job<T: Serialize>(
        &self,
        work: impl AsyncFnOnce(Approvers<'_>) -> std::result::Result<T, Refusal> + 'static,
    ) -> External<Job> {
        let (approvals, principal) = (self.approvals.clone(), self.principal);
        let (name, decided) = (self.principal_name.clone(), self.decided.clone());
        Job::of(async move |host| {
            let (host, principal_name) = (&*host, name.as_deref());
            Ok(json(
                &work(Approvers { approvals: &approvals, host, principal, principal_name, decided: &decided }).await?,
            ))
        })
    }
}

/// The pause of an approval's id, or a new one. With an `index`, it is the pause of that call of the same turn.
#[napi(catch_unwind)]
pub fn pause_of(id: Option<String>, index: Option<u32>) -> String {
    let pause = id.map_or_else(PauseId::random, |id| PauseId::of(&id));
    index.map(|index| pause.sibling(index)).unwrap_or(pause).as_str().into()
}

#[napi(catch_unwind)]
pub fn pause_named(name: Utf16String) -> String {
    PauseId::named(&name).as_str().into()
}
