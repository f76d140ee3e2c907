//! Whose share of a limit or budget a call uses.

use serde::Deserialize;

use crate::engine::effects::GetPrincipal;
use crate::engine::{Call, Failure, Origin, Position, Refusal};
use crate::store::Key;
use crate::wire::{Units, effects};

effects! {
    pub const EFFECTS: ScopeEffects by Builtin {
        /// Calls the user's `per` function.
        ScopeKey {} -> Option<Units>;
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum Per {
    #[default]
    Everyone,
    Principal,
    /// The user's `per` function. Its source tells it from others.
    Function(String),
}

impl Per {
    /// Refuses a call without a key, which would otherwise share a limit with every other such call.
    pub async fn key(&self, call: &Call, at: Position, policy: &str) -> Result<Key, Failure> {
        let (key, missing) = match self {
            Self::Everyone => return Ok(Key::default()),
            Self::Principal => {
                (call.perform(GetPrincipal {}).await?, "counts per principal, but the call has none: pass `principal`")
            }
            Self::Function(_) => {
                (call.ask(at, ScopeKey {}).await?, "got no key from its `per` function: return a non-empty string")
            }
        };
        match key.filter(|key| !key.0.is_empty()) {
            Some(Units(units)) => Ok(Key::of_text(&units)),
            None => {
                let refusal = Refusal::new("PRINCIPAL_REQUIRED", format!("\"{policy}\" {missing}"));
                Err(call.raise(Origin::Refused, refusal).await)
            }
        }
    }
}

/// The call's principal. Calls without one share a key.
pub async fn principal(call: &Call) -> Result<Key, Failure> {
    Ok(call.perform(GetPrincipal {}).await?.map(|units| Key::of_text(&units.0)).unwrap_or_default())
}
