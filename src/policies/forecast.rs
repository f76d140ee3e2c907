//! What limits assume of a reply before it has come, and when it never does.

use std::cell::Cell;

use crate::engine::{Attempt, Charge, RequestSize, Usage};

/// The least that is set aside for a reply without `maxTokens`. It delays other calls, and refuses none.
const MIN_RESERVED_TOKENS: u64 = 4096;
/// What a lost reply without `maxTokens` is charged, until there are replies to go by.
const TYPICAL_TOKENS: u64 = 1024;
/// About how many replies it takes for one to be forgotten.
const MEMORY: u64 = 16;

/// The sizes of the replies that one limiter or budget has seen lately.
#[derive(Default)]
pub struct Forecast {
    largest: Cell<u64>,
    mean: Cell<Option<u64>>,
}

impl Forecast {
    /// What must be left for a request to be sent.
    pub fn needed(size: RequestSize) -> Usage {
        size.estimate(size.max_reply_tokens.max(1))
    }

    /// What is set aside while it is in flight.
    pub fn reserved(&self, size: RequestSize) -> Usage {
        Self::bounded_or(size, self.largest.get().max(MIN_RESERVED_TOKENS))
    }

    /// What an attempt that has ended may be billed.
    pub fn billed(&self, attempt: &Attempt, size: RequestSize) -> Usage {
        let charge = attempt.charge.get();
        if charge == (Charge::Unreported { generated_tokens: None }) {
            return Self::bounded_or(size, self.mean.get().unwrap_or(TYPICAL_TOKENS));
        }
        let usage = charge.usage(size);
        if !size.replyless && charge != Charge::Nothing && matches!(attempt.outcome.get(), Some(Ok(_))) {
            let tokens = usage.completion_tokens;
            let faded = |old: u64| old - old / MEMORY;
            self.largest.update(|largest| faded(largest).max(tokens));
            self.mean.update(|mean| Some(mean.map_or(tokens, |mean| faded(mean) + tokens / MEMORY)));
        }
        usage
    }

    fn bounded_or(size: RequestSize, guess: u64) -> Usage {
        size.estimate(if size.max_reply_tokens > 0 { size.max_reply_tokens } else { guess })
    }
}
