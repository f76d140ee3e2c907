//! What the record assumes of a whole reply that never came. Limits assume the worst instead, so that giving up gains
//! a caller nothing.

use std::cell::RefCell;

use foldhash::HashMap;

use super::{RequestSize, Usage};
use crate::store::Millis;

/// 200 tokens a second, which few models pass.
const MS_PER_TOKEN: Millis = 5;
/// About how many replies it takes for one to be forgotten.
const MEMORY: f64 = 16.0;
const MAX_MODELS: usize = 256;

/// The mean tokens of each model's recent replies.
#[derive(Default)]
pub struct ReplySizes(RefCell<HashMap<String, f64>>);

impl ReplySizes {
    pub fn learn(&self, model: &str, tokens: u64) {
        let mut means = self.0.borrow_mut();
        if let Some(mean) = means.get_mut(model) {
            *mean += (tokens as f64 - *mean) / MEMORY;
            return;
        }
        if means.len() == MAX_MODELS {
            means.clear();
        }
        means.insert(model.into(), tokens as f64);
    }

    /// The usage of a request that was given up after `taken_ms`.
    pub fn estimate(&self, model: &str, size: RequestSize, taken_ms: Millis) -> Usage {
        let usual = self.0.borrow().get(model).map(|mean| mean.round() as u64);
        let allowed = Some(size.max_reply_tokens).filter(|tokens| *tokens > 0);
        size.estimate([usual, allowed].into_iter().flatten().fold(taken_ms / MS_PER_TOKEN, u64::min))
    }
}
