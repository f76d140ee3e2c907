//! The number of a limit, which may depend on the call, and how a key stands against it.

use serde::Deserialize;

use crate::engine::{Call, Failure, Position};
use crate::store::Millis;
use crate::wire::{choice, effects, record};

/// A call that goes on, as in a queue, asks the user's function again after this long.
pub const FRESH_MS: Millis = 1000;
/// Beyond any real limit. The host gives it for `Infinity`.
pub const UNLIMITED: f64 = 1e15;

effects! {
    pub const EFFECTS: LimitEffects by Builtin {
        /// Calls the user's function for that option, and checks what it gives.
        ReadLimit { option: LimitOption } -> f64;
    }
}

choice! {
    pub enum LimitOption {
        Tokens = "maxTokens",
        Cost = "maxCost",
        RequestsPerMinute = "maxRequestsPerMinute",
        TokensPerMinute = "maxTokensPerMinute",
        CallsPerMinute = "maxCallsPerMinute",
        CallsPerRun = "maxCallsPerRun",
        Concurrent = "maxConcurrent",
        Burst = "burst",
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum LimitValue {
    Fixed(f64),
    /// The user's function. Its source tells it from others.
    Function {
        function: String,
    },
}

impl LimitValue {
    pub fn fixed(&self) -> Option<f64> {
        if let Self::Fixed(number) = self { Some(*number) } else { None }
    }

    pub async fn read(&self, call: &Call, at: Position, option: LimitOption) -> Result<f64, Failure> {
        let is_fresh = |(_, read_at): &(f64, Millis)| call.host.clock() < read_at + FRESH_MS;
        if let Some(number) = self.fixed().or_else(|| Some(Self::last(call, at, option).filter(is_fresh)?.0)) {
            return Ok(number);
        }
        let number = call.ask(at, ReadLimit { option }).await?;
        call.limits.borrow_mut().insert((at, option.name()), (number, call.host.clock()));
        Ok(number)
    }

    /// The number under which the call was last judged.
    pub fn applied(&self, call: &Call, at: Position, option: LimitOption) -> Option<f64> {
        self.fixed().or_else(|| Some(Self::last(call, at, option)?.0))
    }

    fn last(call: &Call, at: Position, option: LimitOption) -> Option<(f64, Millis)> {
        call.limits.borrow().get(&(at, option.name())).copied()
    }
}

record! {
    /// How a key stands against one limit.
    #[derive(Copy)]
    pub struct Standing {
        limit: f64,
        used: f64,
        remaining: f64,
        reset_at: Option<Millis>,
    }

    pub struct Status {
        cost: Option<Standing>,
        tokens: Option<Standing>,
        requests: Option<Standing>,
    }
}
