//! Pauses a tool call until a person approves it, and then runs it once.

mod case;
mod pause;
mod policy;
pub mod resume;
pub mod tickets;

use std::rc::Rc;

use foldhash::HashSet;
use serde::Deserialize;

use self::case::{Approval, Case};
pub use self::case::{StoredRun, Verdict};
pub use self::pause::PauseId;
pub use self::policy::EFFECTS;
use super::ledger::Ledger;
use crate::engine::{Builtin, Host, Needs, Refusal};
use crate::store::{Key, Millis, Store};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    name: String,
    /// The tools that need no approval. Without a list, the user's function decides.
    approved: Option<HashSet<String>>,
    has_store: bool,
    ttl_ms: Millis,
    lease_ms: Millis,
}

pub struct ToolApproval {
    approved: Option<HashSet<String>>,
    has_store: bool,
    ledger: Ledger,
}

impl ToolApproval {
    pub fn new(Options { name, approved, has_store, ttl_ms, lease_ms }: Options, store: Rc<dyn Store>) -> Self {
        Self { approved, has_store, ledger: Ledger { store, name, ttl_ms, lease_ms } }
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
        change: impl Fn(&mut Approval) -> Result<bool, Refusal>,
    ) -> Result<Approval, Refusal> {
        let expired = || Refusal::new("APPROVAL_NOT_FOUND", "The approval has expired");
        let change =
            |case: &mut Option<Case>| change(case.as_mut().and_then(|it| it.approval(id)).ok_or_else(expired)?);
        let case = self.ledger.update(host, self.case_key(principal, &PauseId::of(id)), change).await?;
        case.and_then(|case| case.approvals.into_iter().find(|each| each.id == id)).ok_or_else(expired)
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
}
