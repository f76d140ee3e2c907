//! A limiter's numbers as the user gave them.

use std::num::NonZeroU32;

use crate::engine::{Call, Failure, Position};
use crate::policies::limit_value::{LimitOption, LimitValue, UNLIMITED};
use crate::store::Quota;

#[derive(Clone, Debug)]
pub struct Rates {
    /// The option that sets `requests`.
    pub requests_option: LimitOption,
    pub requests: Option<LimitValue>,
    pub tokens: Option<LimitValue>,
    pub concurrent: Option<LimitValue>,
    pub burst: Option<LimitValue>,
}

impl Rates {
    pub fn vary(&self) -> bool {
        self.values().into_iter().flatten().any(|value| value.fixed().is_none())
    }

    /// The quota with no limit where a function will give one.
    pub fn outline(&self) -> Quota {
        quota_of(self.values().map(|value| Some(value?.fixed().unwrap_or(UNLIMITED))))
    }

    pub async fn read(&self, call: &Call, at: Position) -> Result<Quota, Failure> {
        let options = [self.requests_option, LimitOption::TokensPerMinute, LimitOption::Concurrent, LimitOption::Burst];
        let mut numbers = [None; 4];
        for (number, (value, option)) in numbers.iter_mut().zip(self.values().into_iter().zip(options)) {
            if let Some(value) = value {
                *number = Some(value.read(call, at, option).await?);
            }
        }
        Ok(quota_of(numbers))
    }

    fn values(&self) -> [Option<&LimitValue>; 4] {
        [&self.requests, &self.tokens, &self.concurrent, &self.burst].map(Option::as_ref)
    }
}

fn quota_of([requests, tokens, concurrent, burst]: [Option<f64>; 4]) -> Quota {
    let [max_requests, max_tokens, max_concurrent] = [requests, tokens, concurrent].map(|number| Some(number? as u64));
    // A burst of none admits nobody.
    let max_requests = if burst == Some(0.0) { Some(0) } else { max_requests };
    let burst = burst.and_then(|burst| NonZeroU32::new(burst as u32));
    Quota { max_requests, max_tokens, max_concurrent, burst, ..Quota::default() }
}
