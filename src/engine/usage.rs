//! Tokens: what a vendor reports, and the estimate that stands in where it reports nothing.

use std::iter::Sum;

use crate::prices::Tokens;
use crate::wire::record;

/// About what OpenAI and Anthropic charge for an image of one megapixel.
const TOKENS_PER_ATTACHMENT: u64 = 1_000;

record! {
    #[derive(Copy, Eq)]
    pub struct Usage {
        prompt_tokens: u64,
        completion_tokens: u64,
        /// Among the prompt tokens.
        cache_read_tokens: u64,
        /// Among the prompt tokens.
        cache_write_tokens: u64,
        /// Among the cache writes: those that are kept for an hour.
        cache_write_hour_tokens: u64,
        /// Among the completion tokens.
        reasoning_tokens: u64,
        estimated: bool,
    }

    #[derive(Copy, Eq)]
    pub struct RequestSize {
        /// The estimate for the text of the messages and tools.
        text_tokens: u64,
        /// Images and files.
        attachments: u64,
        /// The request's `maxTokens`, or 0.
        max_reply_tokens: u64,
        /// Whether the reply costs no tokens, as with embeddings.
        replyless: bool,
    }
}

impl Usage {
    pub fn total(self) -> u64 {
        self.prompt_tokens + self.completion_tokens
    }

    pub fn as_tokens(self) -> Tokens {
        Tokens {
            prompt: self.prompt_tokens,
            completion: self.completion_tokens,
            cache_read: self.cache_read_tokens,
            cache_write: self.cache_write_tokens,
            cache_write_hour: self.cache_write_hour_tokens,
        }
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), |sum, usage| Self {
            prompt_tokens: sum.prompt_tokens + usage.prompt_tokens,
            completion_tokens: sum.completion_tokens + usage.completion_tokens,
            cache_read_tokens: sum.cache_read_tokens + usage.cache_read_tokens,
            cache_write_tokens: sum.cache_write_tokens + usage.cache_write_tokens,
            cache_write_hour_tokens: sum.cache_write_hour_tokens + usage.cache_write_hour_tokens,
            reasoning_tokens: sum.reasoning_tokens + usage.reasoning_tokens,
            estimated: sum.estimated || usage.estimated,
        })
    }
}

impl RequestSize {
    /// The usage of this request with a reply of that many tokens.
    pub fn estimate(self, completion_tokens: u64) -> Usage {
        let prompt_tokens = self.text_tokens + self.attachments * TOKENS_PER_ATTACHMENT;
        let completion_tokens = if self.replyless { 0 } else { completion_tokens };
        Usage { prompt_tokens, completion_tokens, estimated: true, ..Usage::default() }
    }
}

/// What a vendor may bill for one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charge {
    /// It refused the request, or a cache beneath answered.
    Nothing,
    Reported(Usage),
    /// It did the work, or some, and did not say how much. `generated_tokens` is the estimate for what arrived, and
    /// there is none for a whole reply that never came.
    Unreported {
        generated_tokens: Option<u64>,
    },
}

impl Charge {
    pub fn usage(self, size: RequestSize) -> Usage {
        match self {
            Self::Nothing => Usage::default(),
            // Some servers count the reply and not the prompt.
            Self::Reported(usage) if usage.prompt_tokens == 0 => {
                Usage { prompt_tokens: size.estimate(0).prompt_tokens, estimated: true, ..usage }
            }
            Self::Reported(usage) => usage,
            Self::Unreported { generated_tokens } => size.estimate(generated_tokens.unwrap_or(size.max_reply_tokens)),
        }
    }
}
