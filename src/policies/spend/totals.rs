//! The sums of one row. All are integers, and money is in billionths, so they add up exactly in any order.

use std::fmt::Write;

use crate::engine::Usage;
use crate::prices::Money;

macro_rules! totals {
    ($($field:ident),*) => {
        /// The order of the fields is part of the stored format. One that an older row lacks reads as 0.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Totals { $(pub $field: i64),* }

        impl Totals {
            pub fn add(&mut self, other: &Self) {
                $(self.$field = self.$field.saturating_add(other.$field);)*
            }

            pub fn parse(text: &str) -> Option<Self> {
                let mut numbers = text.split(',');
                Some(Self { $($field: numbers.next().map_or(Ok(0), str::parse).ok()?),* })
            }

            /// Without the zeros at its end.
            pub fn text(&self) -> String {
                let numbers = [$(self.$field),*];
                let count = numbers.iter().rposition(|number| *number != 0).unwrap_or(0);
                numbers[1..=count].iter().fold(numbers[0].to_string(), |mut text, number| {
                    let _ = write!(text, ",{number}");
                    text
                })
            }
        }
    };
}

totals!(
    calls,
    attempts,
    prompt_tokens,
    completion_tokens,
    cost,
    reasoning_tokens,
    cache_read_tokens,
    cache_write_tokens,
    saved_by_prompt_cache,
    cached_calls,
    saved_tokens,
    saved_by_cache,
    estimated_attempts,
    estimated_tokens,
    estimated_cost,
    unpriced_attempts
);

fn count(tokens: u64) -> i64 {
    tokens.try_into().unwrap_or(i64::MAX)
}

impl Totals {
    pub fn of_attempt(usage: Usage, cost_of: impl Fn(Usage) -> Option<i64>) -> Self {
        let cost = cost_of(usage);
        let uncached = Usage { cache_read_tokens: 0, cache_write_tokens: 0, cache_write_hour_tokens: 0, ..usage };
        let if_estimated = |number| if usage.estimated { number } else { 0 };
        Self {
            attempts: 1,
            prompt_tokens: count(usage.prompt_tokens),
            completion_tokens: count(usage.completion_tokens),
            reasoning_tokens: count(usage.reasoning_tokens),
            cache_read_tokens: count(usage.cache_read_tokens),
            cache_write_tokens: count(usage.cache_write_tokens),
            cost: cost.unwrap_or(0),
            // A write costs more than a plain prompt, so it takes from the saving.
            saved_by_prompt_cache: cost
                .filter(|_| uncached != usage)
                .map_or(0, |cost| cost_of(uncached).unwrap_or(cost) - cost),
            estimated_attempts: if_estimated(1),
            estimated_tokens: if_estimated(count(usage.total())),
            estimated_cost: if_estimated(cost.unwrap_or(0)),
            unpriced_attempts: cost.is_none().into(),
            ..Self::default()
        }
    }

    pub fn of_saving(usage: Usage, cost: Option<i64>) -> Self {
        Self { saved_tokens: count(usage.total()), saved_by_cache: cost.unwrap_or(0), ..Self::default() }
    }

    /// The fields of a report's row, as JSON without the braces.
    pub fn write_fields(&self, json: &mut String) {
        let counts = [
            ("calls", self.calls),
            ("cachedCalls", self.cached_calls),
            ("attempts", self.attempts),
            ("promptTokens", self.prompt_tokens),
            ("completionTokens", self.completion_tokens),
            ("totalTokens", self.prompt_tokens.saturating_add(self.completion_tokens)),
            ("cacheReadTokens", self.cache_read_tokens),
            ("cacheWriteTokens", self.cache_write_tokens),
            ("reasoningTokens", self.reasoning_tokens),
            ("savedTokens", self.saved_tokens),
            ("estimatedAttempts", self.estimated_attempts),
            ("estimatedTokens", self.estimated_tokens),
            ("unpricedAttempts", self.unpriced_attempts),
        ];
        for (name, count) in counts {
            let _ = write!(json, "\"{name}\":{count},");
        }
        // A cost that nobody knows is not 0.
        if self.unpriced_attempts == 0 || self.unpriced_attempts < self.attempts {
            let _ = write!(json, "\"cost\":{},\"costNanos\":{},", Money(self.cost).to_units(), self.cost);
        }
        let amounts = [
            ("estimatedCost", self.estimated_cost),
            ("saved", self.saved_by_cache.saturating_add(self.saved_by_prompt_cache)),
            ("savedByCache", self.saved_by_cache),
            ("savedByPromptCache", self.saved_by_prompt_cache),
        ];
        for (name, amount) in amounts {
            let _ = write!(json, "\"{name}\":{},", Money(amount).to_units());
        }
        json.pop();
    }
}
