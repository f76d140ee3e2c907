//! Which results may hold a stranger's words, and which calls need approval once a model has read one.
//!
//! A *source* is the name of a tool that gave such a result. The host gathers a conversation's sources and carries them.

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde::Deserialize;

use super::ToolApproval;
use crate::engine::{Host, Refusal};
use crate::store::{Key, Millis};
use crate::wire::{choice, record};

/// The source that stands for a part of the conversation that the host cannot see. No tool can have this name.
const HIDDEN_HISTORY: &str = "hidden history";
/// How long the store keeps a named conversation's sources after its last tool call. Forgetting them opens the guard.
const KEPT_MS: Millis = 90 * 86_400_000;

/// The user's marks by name, which go before the tools' own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Marks {
    untrusted: HashSet<String>,
    trusted: HashSet<String>,
    read_only: HashSet<String>,
}

choice! {
    /// An unmarked tool is as good as the tools that it calls.
    pub enum Trust { Unmarked = "unmarked", Trusted = "trusted", Untrusted = "untrusted" }
}

record! {
    /// What a call brings to the question of whether it may run unasked.
    pub struct Exposure {
        /// As the tool declares.
        read_only: bool,
        /// Those that the model had read when it made the call.
        sources: Vec<String>,
    }

    pub struct Why {
        text: String,
        untrusted: Vec<String>,
    }
}

impl Marks {
    pub fn trust(&self, tool: &str, declares_untrusted: bool) -> Trust {
        if self.trusted.contains(tool) {
            Trust::Trusted
        } else if declares_untrusted || self.untrusted.contains(tool) {
            Trust::Untrusted
        } else {
            Trust::Unmarked
        }
    }

    /// Why a call needs approval, if it does.
    pub fn why(&self, tool: &str, is_approved: bool, Exposure { read_only, sources }: Exposure) -> Option<Why> {
        let (hidden, untrusted): (BTreeSet<_>, BTreeSet<_>) =
            sources.into_iter().filter(|source| !self.trusted.contains(source)).partition(|it| it == HIDDEN_HISTORY);
        let quoted: Vec<_> = untrusted.iter().map(|source| format!("\"{source}\"")).collect();
        let exposure = match (quoted.is_empty(), hidden.is_empty()) {
            (false, _) => Some(format!("the conversation holds untrusted results from {}", quoted.join(", "))),
            (true, false) => Some("part of the conversation cannot be seen, and may hold untrusted results".into()),
            (true, true) => None,
        };
        let text = match exposure {
            None if is_approved => return None,
            Some(_) if is_approved && (read_only || self.read_only.contains(tool)) => return None,
            Some(exposure) if is_approved => format!("\"{tool}\" is not read-only, and {exposure}"),
            Some(exposure) => format!("This call of \"{tool}\" is not approved in advance, and {exposure}"),
            None => format!("This call of \"{tool}\" is not approved in advance"),
        };
        Some(Why { text, untrusted: untrusted.into_iter().collect() })
    }
}

impl ToolApproval {
    pub fn marks(&self) -> Option<&Marks> {
        self.after_untrusted.as_ref()
    }

    /// Adds to the sources of a conversation that has a name, and gives all of them.
    pub async fn share_sources(
        &self,
        host: &dyn Host,
        principal: Key,
        conversation: Key,
        sources: &[String],
    ) -> Result<BTreeSet<String>, Refusal> {
        let add = |stored: &mut Option<BTreeSet<String>>| {
            stored.get_or_insert_default().extend(sources.iter().cloned());
            Ok(!sources.is_empty())
        };
        let key = self.key("sources of a conversation", principal, conversation.hex().as_str());
        let ledger = self.ledger.keeping(KEPT_MS.max(self.ledger.ttl_ms));
        Ok(ledger.update(host, key, add).await?.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marks() -> Marks {
        serde_json::from_str(r#"{"untrusted":["mail"],"trusted":["wiki"],"readOnly":["find"]}"#).unwrap()
    }

    #[test]
    fn a_mark_by_name_goes_before_the_tools_own() {
        let trusts = [("mail", false), ("wiki", true), ("web", true), ("sum", false)].map(|(a, b)| marks().trust(a, b));
        assert_eq!(trusts, [Trust::Untrusted, Trust::Trusted, Trust::Untrusted, Trust::Unmarked]);
    }

    #[test]
    fn only_a_call_that_can_act_loses_its_approval() {
        let asks = |tool, is_approved, read_only, source: &str| {
            marks().why(tool, is_approved, Exposure { read_only, sources: vec![source.into()] }).is_some()
        };
        assert!(asks("pay", true, false, "web") && asks("pay", true, false, HIDDEN_HISTORY));
        assert!(
            !asks("pay", true, false, "wiki") && !asks("pay", true, true, "web") && !asks("find", true, false, "web")
        );
        assert!(asks("find", false, true, "wiki"));
    }
}
