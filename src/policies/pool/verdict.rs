//! What a failed request says of the member, and of the other members' chances.

use std::sync::LazyLock;

use regex::Regex;

use crate::engine::{Call, Failure, Origin};
use crate::policies::fault::{self, Fault, Kind};
use crate::policies::provider_fault;
use crate::store::Millis;

/// For a 429 that names no wait.
const DEFAULT_PAUSE_MS: Millis = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No member of the same model would do better.
    Final,
    /// The request names something that another account holds, such as a stored response.
    HeldElsewhere,
    Throttled {
        pause_ms: Millis,
    },
    Failed,
    Exhausted,
    /// The fault is the member's only if another then answers the same request.
    Rejected,
    /// It says nothing of the member, but another may do.
    Blameless,
}

impl Verdict {
    pub async fn of(call: &Call, failure: Failure) -> Self {
        if !failure.is_attempt() {
            return if failure.origin == Origin::Unavailable { Self::Blameless } else { Self::Final };
        }
        let Some(Fault { kind, wait_hint_ms }) = provider_fault(call, failure).await else { return Self::Blameless };
        match kind {
            Kind::Invalid | Kind::Rejected if is_held_elsewhere(call, failure).await => Self::HeldElsewhere,
            Kind::Invalid | Kind::TooLong => Self::Final,
            Kind::Throttled => Self::Throttled { pause_ms: wait_hint_ms.unwrap_or(DEFAULT_PAUSE_MS) },
            Kind::Transient | Kind::Unknown => Self::Failed,
            Kind::Exhausted => Self::Exhausted,
            Kind::Rejected => Self::Rejected,
            Kind::BadOutput => Self::Blameless,
        }
    }

    /// How soon a retry may succeed.
    pub fn retry_in_ms(self) -> Option<Millis> {
        match self {
            Self::Throttled { pause_ms } => Some(pause_ms),
            Self::Failed => Some(0),
            _ => None,
        }
    }
}

/// OpenAI's words for a response, an item or reasoning that was made under another account.
async fn is_held_elsewhere(call: &Call, failure: Failure) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            "previous_response_not_found|invalid_encrypted_content|(Item|response) with id '[!-~]+' not found";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let chain = fault::describe(call, failure).await;
    chain.iter().flat_map(|link| link.codes.iter().chain([&link.message])).any(|text| SIGN.is_match(text))
}
