//! What an approval belongs to.

use serde::{Deserialize, Serialize};

use crate::store::Key;
use crate::toolkit::ledger::unguessable;
use crate::wire::{Shape, Typed};

const LENGTH: usize = 32;
/// What the pauses of one turn have in common.
const TURN_LENGTH: usize = 24;

/// Names one pause of one tool call. Models reuse their call ids and repeat their calls, so it is made of neither.
/// It is no secret: an approval's id is this, and then the secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PauseId(String);

impl PauseId {
    pub fn random() -> Self {
        Self(unguessable())
    }

    /// The pause of an approval's id, or a pause's own text read back.
    pub fn of(id: &str) -> Self {
        Self(id.chars().take(LENGTH).collect())
    }

    /// For a pause that a framework has its own name for.
    pub fn named(name: &[u16]) -> Self {
        Self(Key::of_text(name).to_string())
    }

    /// The pause that the call at `index` of the same turn has, or would have. Any one of them leads to the others.
    pub fn sibling(&self, index: u32) -> Self {
        Self(format!("{}{index:08x}", self.0.chars().take(TURN_LENGTH).collect::<String>()))
    }

    pub fn new_approval_id(&self) -> String {
        self.0.clone() + &unguessable()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Typed for PauseId {
    fn shape() -> Shape {
        Shape::Text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_leads_to_its_pause_and_to_the_others_of_its_turn() {
        let first = PauseId::random();
        let second = PauseId::of(&first.sibling(1).new_approval_id());
        assert_eq!([&second, &second.sibling(2)], [&first.sibling(1), &first.sibling(2)]);
        assert_ne!(second, PauseId::random().sibling(1));
    }
}
