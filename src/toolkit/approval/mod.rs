//! Pauses a tool call until a person approves it, and then runs it once.

mod case;
pub mod inbox;
mod pause;
mod policy;
pub mod provenance;
pub mod resume;
pub mod tickets;

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashSet;
use serde::Deserialize;

use self::case::{Approval, Case};
pub use self::case::{StoredRun, Verdict};
use self::inbox::StoredRequest;
pub use self::pause::PauseId;
pub use self::policy::EFFECTS;
use self::provenance::Marks;
use super::ledger::Ledger;
use super::ledger::index::Indexes;
use crate::engine::{Builtin, Host, Needs, Refusal};
use crate::store::{Key, Millis, Store};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    name: String,
    /// The tools that need no approval. Without a list, the user's function decides.
    approved: Option<HashSet<String>>,
    /// Whether only staff can answer, and never the caller.
    staff: bool,
    on_decision: bool,
    after_untrusted: Option<Marks>,
    has_store: bool,
    ttl_ms: Millis,
    lease_ms: Millis,
}

pub struct ToolApproval {
    approved: Option<HashSet<String>>,
    staff: bool,
    on_decision: bool,
    after_untrusted: Option<Marks>,
    has_store: bool,
    ledger: Ledger,
    indexes: Indexes,
}

impl ToolApproval {
    pub fn new(options: Options, store: Rc<dyn Store>) -> Self {
        let Options { name, approved, staff, on_decision, after_untrusted, has_store, ttl_ms, lease_ms } = options;
        let ledger = Ledger { store, name, ttl_ms, lease_ms };
        Self { approved, staff, on_decision, after_untrusted, has_store, indexes: Indexes::new(ledger.clone()), ledger }
    }

    pub fn into_builtin(self: Rc<Self>) -> Builtin {
        Builtin::tool(self).needing(Needs::TOOL_RUNS)
    }

    /// Whether a tool may run unasked. `None` leaves it to the user's function.
    pub fn allows(&self, tool: &str) -> Option<bool> {
        self.approved.as_ref().map(|approved| approved.contains(tool))
    }

    async fn case(&self, host: &dyn Host, principal: Key, pause: &PauseId) -> Result<Option<Case>, Refusal> {
        self.ledger.read(host, self.case_key(principal, pause)).await
    }

    /// Changes one approval atomically, and gives it as it then is.
    async fn change(
        &self,
        host: &dyn Host,
        principal: Key,
        id: &str,
        mut change: impl FnMut(&mut Approval) -> Result<bool, Refusal>,
    ) -> Result<Approval, Refusal> {
        let expired = || Refusal::new("APPROVAL_NOT_FOUND", "The approval has expired");
        let key = self.case_key(principal, &PauseId::of(id));
        loop {
            let (revision, case) = self.ledger.revision::<Case>(host, key).await?;
            let mut case = case.ok_or_else(expired)?;
            let approval = case.approval(id).ok_or_else(expired)?;
            let (has_changed, approval) = (change(approval)?, approval.clone());
            // Staff may decide in a process whose `toolApproval` has other options.
            let ttl_ms = approval.listing.as_ref().map_or(self.ledger.ttl_ms, |listing| listing.ttl_ms);
            if !has_changed || self.ledger.keeping(ttl_ms).swap(host, key, revision, &case).await? {
                return Ok(approval);
            }
        }
    }

    /// For what leads from a conversation to its pause. Staff may decide late, and their decision is then kept as long again.
    fn leads(&self) -> Ledger {
        self.ledger.keeping(self.ledger.ttl_ms * if self.staff { 2 } else { 1 })
    }

    fn case_key(&self, principal: Key, pause: &PauseId) -> Key {
        self.key("approval", principal, pause.as_str())
    }

    /// The principal is part of the key, so to anyone else a record does not exist.
    fn key(&self, kind: &str, principal: Key, name: &str) -> Key {
        Key::of(&[kind.as_bytes(), self.ledger.name.as_bytes(), &principal.0, name.as_bytes()])
    }
}

/// The `toolApproval`s on the way to a tool, as one caller sees them.
pub struct Approvers<'a> {
    pub approvals: &'a [Rc<ToolApproval>],
    pub host: &'a dyn Host,
    pub principal: Key,
    /// For the inbox to show.
    pub principal_name: Option<&'a str>,
    /// The decisions that have been recorded, for `onDecision`. They count even if the work then fails.
    pub decided: &'a RefCell<Vec<StoredRequest>>,
}
