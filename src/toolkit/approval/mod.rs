//! Pauses a tool call until a person approves it, and then runs it once.

mod case;
mod gate;

use std::rc::Rc;

use foldhash::HashSet;
use serde::Deserialize;

pub use self::case::{Case, Verdict};
pub use self::gate::EFFECTS;
use super::ledger::Ledger;
use crate::engine::{Host, Refusal};
use crate::store::{Key, Millis, Store};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    name: String,
    /// The tools that need no approval. Without a list, the user's function decides.
    approved: Option<HashSet<String>>,
    ttl_ms: Millis,
    lease_ms: Millis,
}

pub struct ToolApproval {
    approved: Option<HashSet<String>>,
    ledger: Ledger,
}

impl ToolApproval {
    pub fn new(Options { name, approved, ttl_ms, lease_ms }: Options, store: Rc<dyn Store>) -> Self {
        Self { approved, ledger: Ledger { store, name, ttl_ms, lease_ms } }
    }

    /// Whether a tool may run unasked. `None` leaves it to the user's function.
    pub fn allows(&self, tool: &str) -> Option<bool> {
        self.approved.as_ref().map(|approved| approved.contains(tool))
    }

    pub async fn find(&self, host: &dyn Host, principal: Key, case: &str) -> Result<Option<Case>, Refusal> {
        self.ledger.read(host, self.key(principal, case)).await
    }

    /// Records a denial, and refuses a verdict that contradicts an earlier one.
    pub async fn hear(&self, host: &dyn Host, principal: Key, case: &str, verdict: &Verdict) -> Result<(), Refusal> {
        let hear = |case: &mut Option<Case>| {
            case.as_mut().and_then(|case| case.approval(&verdict.id)).ok_or_else(expired)?.hear(verdict)
        };
        self.ledger.update(host, self.key(principal, case), hear).await.map(drop)
    }

    /// The principal is part of the key, so to anyone else a case does not exist.
    fn key(&self, principal: Key, case: &str) -> Key {
        Key::of(&[b"approval", self.ledger.name.as_bytes(), &principal.0, case.as_bytes()])
    }
}

fn expired() -> Refusal {
    Refusal::new("APPROVAL_NOT_FOUND", "The approval has expired")
}
