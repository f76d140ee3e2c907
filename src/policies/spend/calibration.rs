//! Corrects an estimate by what the same model has reported for requests of about the same size.
//!
//! The engine's estimate knows neither the model's tokeniser nor its prompt cache, and the cache can take nine tenths
//! off a prompt's price.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::engine::Usage;

/// Measuring a request takes time, so after the first few only one in so many is.
const FIRST_SAMPLES: u64 = 32;
const SAMPLE_INTERVAL: u64 = 8;
/// What is left of the earlier samples' weight with each new one.
const DECAY: f64 = 0.98;
/// No tokeniser is further off. Beyond this, the prompts had something that the estimate could not see.
const FACTORS: (f64, f64) = (0.5, 2.0);
const MAX_MODELS: usize = 256;

/// Weighted sums of tokens.
#[derive(Clone, Copy, Default)]
struct Samples {
    estimated: f64,
    prompt: f64,
    /// Reads, writes, and writes for an hour.
    cached: [f64; 3],
}

#[derive(Default)]
struct OfModel {
    replies: u64,
    /// By the binary logarithm of the estimate.
    by_size: HashMap<u32, Samples>,
}

#[derive(Default)]
pub struct Calibration(RefCell<HashMap<String, OfModel>>);

impl Calibration {
    /// Counts a reply with usage, and tells whether to [`Self::learn`] from it.
    pub fn wants_sample(&self, model: &str) -> bool {
        let mut models = self.0.borrow_mut();
        let Some(OfModel { replies, .. }) = models.get_mut(model) else {
            if models.len() == MAX_MODELS {
                models.clear();
            }
            return models.insert(model.into(), OfModel::default()).is_none();
        };
        *replies += 1;
        *replies < FIRST_SAMPLES || replies.is_multiple_of(SAMPLE_INTERVAL)
    }

    pub fn learn(&self, model: &str, estimated_prompt: u64, reported: Usage) {
        let mut models = self.0.borrow_mut();
        let (Some(of_model), Some(size)) = (models.get_mut(model), estimated_prompt.checked_ilog2()) else { return };
        let Samples { estimated, prompt, cached: [read, written, for_hour] } =
            of_model.by_size.entry(size).or_default();
        for (sum, tokens) in [
            (estimated, estimated_prompt),
            (prompt, reported.prompt_tokens),
            (read, reported.cache_read_tokens),
            (written, reported.cache_write_tokens),
            (for_hour, reported.cache_write_hour_tokens),
        ] {
            *sum = *sum * DECAY + tokens as f64;
        }
    }

    /// `has_text` tells whether the reply's tokens were estimated from its text, and not from its bound.
    pub fn correct(&self, model: &str, estimate: Usage, has_text: bool) -> Usage {
        let samples = || self.0.borrow().get(model)?.by_size.get(&estimate.prompt_tokens.checked_ilog2()?).copied();
        let Some(Samples { estimated, prompt, cached }) = samples() else { return estimate };
        let times = |tokens: u64, factor: f64| (tokens as f64 * factor).round() as u64;
        let factor = (prompt / estimated).clamp(FACTORS.0, FACTORS.1);
        let prompt_tokens = times(estimate.prompt_tokens, factor);
        let [cache_read_tokens, cache_write_tokens, cache_write_hour_tokens] =
            cached.map(|tokens| times(prompt_tokens, (tokens / prompt).min(1.0)));
        let completion_tokens = times(estimate.completion_tokens, if has_text { factor } else { 1.0 });
        Usage {
            prompt_tokens,
            completion_tokens,
            cache_read_tokens,
            cache_write_tokens,
            cache_write_hour_tokens,
            ..estimate
        }
    }
}
