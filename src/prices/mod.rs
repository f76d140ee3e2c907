//! What tokens cost: by the user's prices, or else by the catalogue.

mod catalogue;
mod money;

use std::collections::BTreeMap;

use serde::Deserialize;

pub use self::catalogue::context_window;
pub use self::money::Money;
use self::money::Rate;
use crate::store::Millis;

/// The key of the price for every provider that has none of its own.
const ANY_PROVIDER: &str = "*";

/// What a vendor bills. Cache reads and writes are within `prompt`, and the writes for an hour within `cache_write`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub prompt: u64,
    pub completion: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub cache_write_hour: u64,
}

impl Tokens {
    /// Cuts each part down to the whole that holds it, since a proxy's counts need not add up.
    fn consistent(self) -> Self {
        let cache_write = self.cache_write.min(self.prompt);
        let cache_read = self.cache_read.min(self.prompt - cache_write);
        Self { cache_read, cache_write, cache_write_hour: self.cache_write_hour.min(cache_write), ..self }
    }
}

/// What is known of the model that a request went to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Model<'a> {
    /// The provider's `id`, `name` and `url`.
    pub provider_id: Option<&'a str>,
    pub provider_name: Option<&'a str>,
    pub url: Option<&'a str>,
    /// The provider's `model`.
    pub requested: Option<&'a str>,
    /// The model that the reply names.
    pub answered: Option<&'a str>,
    pub embeds: bool,
}

impl<'a> Model<'a> {
    /// The keys under which the user may have priced it, most specific first.
    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        [self.provider_id, self.requested, self.answered, self.provider_name].into_iter().flatten()
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Price {
    input_per_million: Rate,
    output_per_million: Rate,
    cache_read_per_million: Option<Rate>,
    cache_write_per_million: Option<Rate>,
    cache_write_hour_per_million: Option<Rate>,
}

impl Price {
    fn of(&self, model: &Model, tokens: Tokens, now: Millis) -> Money {
        let input = self.input_per_million;
        // A cache price that the user left out stands to their input price as it does in the catalogue. For a model
        // that is not in it, a read gets no discount, and a write costs what the dearest vendors ask.
        let part = |count: u64, given: Option<Rate>, sample: Tokens, otherwise: f64| match given {
            _ if count == 0 => (0, input),
            Some(rate) => (count, rate),
            None => (count, input.times(catalogue::ratio_to_input(model, sample, now).unwrap_or(otherwise))),
        };
        let plain = Tokens { prompt: catalogue::SAMPLE_TOKENS, ..Tokens::default() };
        let written = Tokens { cache_write: plain.prompt, ..plain };
        let (read, written_for_hour) =
            (Tokens { cache_read: plain.prompt, ..plain }, Tokens { cache_write_hour: plain.prompt, ..written });
        Money::sum([
            (tokens.prompt - tokens.cache_read - tokens.cache_write, input),
            (tokens.completion, self.output_per_million),
            part(tokens.cache_read, self.cache_read_per_million, read, 1.0),
            part(tokens.cache_write - tokens.cache_write_hour, self.cache_write_per_million, written, 1.25),
            part(tokens.cache_write_hour, self.cache_write_hour_per_million, written_for_hour, 2.0),
        ])
    }
}

/// The user's prices, by a provider's `id`, model or `name`. The default has none, and leaves all to the catalogue.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Prices(BTreeMap<String, Price>);

impl Prices {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` for a model that neither the user nor the catalogue has priced. The catalogue's prices depend on the
    /// date, and the first call that needs it takes some tens of milliseconds to load it.
    pub fn cost(&self, model: &Model, tokens: Tokens, now: Millis) -> Option<Money> {
        let tokens = tokens.consistent();
        // A price for a whole provider is that of its chat models, which is up to a thousand times higher.
        let is_named = || model.names().any(|name| Some(name) != model.provider_name && self.0.contains_key(name));
        if model.embeds
            && !is_named()
            && let Some(cost) = catalogue::cost(model, tokens, now)
        {
            return Some(cost);
        }
        match model.names().chain([ANY_PROVIDER]).find_map(|name| self.0.get(name)) {
            Some(price) => Some(price.of(model, tokens, now)),
            None => catalogue::cost(model, tokens, now),
        }
    }

    /// The most that the tokens would cost at any of the user's prices.
    pub fn dearest_cost(&self, model: &Model, tokens: Tokens, now: Millis) -> Option<Money> {
        self.0.values().map(|price| price.of(model, tokens.consistent(), now)).max()
    }
}

#[cfg(test)]
mod tests;
