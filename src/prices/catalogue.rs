//! The vendors' list prices, from the data that the `genai-prices` crate embeds. Nothing is fetched.

use std::time::{Duration, UNIX_EPOCH};

use genai_prices::{Calculator, PriceRequest, ProviderInfo, Usage, UsageKey};

use super::{Model, Money, Tokens};
use crate::store::Millis;

/// A prompt that is below every long-context tier.
pub const SAMPLE_TOKENS: u64 = 10_000;
/// How OpenRouter marks a model that costs nothing.
const FREE_SUFFIX: &str = ":free";

pub fn cost(model: &Model, tokens: Tokens, now: Millis) -> Option<Money> {
    dollars(model, tokens, now).map(Money::from_units)
}

/// What the prompt of `sample` costs, as a multiple of a prompt as long that uses no cache.
pub fn ratio_to_input(model: &Model, sample: Tokens, now: Millis) -> Option<f64> {
    let plain = dollars(model, Tokens { prompt: sample.prompt, ..Tokens::default() }, now)?;
    Some(dollars(model, sample, now)? / plain).filter(|ratio| ratio.is_finite())
}

/// How many tokens of prompt and reply the model takes together.
pub fn context_window(model: &Model, now: Millis) -> Option<u64> {
    look_up(model, &Usage::default(), now, |catalogue, request| {
        let found = catalogue.calculate(request).ok()?;
        let window_at =
            |vendor: ProviderInfo| vendor.models().find(|each| each.id() == found.model_id)?.context_window();
        // A vendor that resells a model may list it only under its maker.
        let (own, others): (Vec<_>, Vec<_>) = catalogue.providers().partition(|each| each.id() == found.provider_id);
        own.into_iter().chain(others).find_map(window_at)
    })
}

fn dollars(model: &Model, tokens: Tokens, now: Millis) -> Option<f64> {
    let usage = Usage::from([
        (UsageKey::INPUT_TOKENS, tokens.prompt as f64),
        (UsageKey::OUTPUT_TOKENS, tokens.completion as f64),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read as f64),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
        (UsageKey::CACHE_WRITE_1H_TOKENS, tokens.cache_write_hour as f64),
    ]);
    look_up(model, &usage, now, |catalogue, request| {
        let total = catalogue.calculate(request).ok()?.total_price;
        // The catalogue also lists models without a price for tokens.
        (total > 0.0 || tokens == Tokens::default() || request.model.ends_with(FREE_SUFFIX)).then_some(total)
    })
}

/// Tries each name and vendor that the model may be listed under, until `read` finds something.
fn look_up<T>(
    model: &Model,
    usage: &Usage,
    now: Millis,
    read: impl Fn(&Calculator, &PriceRequest) -> Option<T>,
) -> Option<T> {
    let mut names = [model.answered, model.requested].into_iter().flatten().peekable();
    // Without a model there is nothing to look up, so the catalogue stays unloaded.
    names.peek()?;
    let catalogue = Calculator::bundled();
    let at_vendor = |name: &str, vendor: Option<&str>| {
        let mut request = PriceRequest::new(name, usage).with_timestamp(UNIX_EPOCH + Duration::from_millis(now));
        request.provider_id = vendor;
        read(catalogue, &request)
    };
    let vendor_at_url = model.url.and_then(|url| catalogue.find_provider(None, Some(url)).ok()?);
    // The AI SDK adds the API to the vendor's name, as in `groq.chat`.
    let named_vendor = model.provider_name.and_then(|name| name.split('.').next());
    names.find_map(|name| match vendor_at_url {
        Some(vendor) => at_vendor(name, Some(vendor.id())),
        // Behind a gateway, a provider's name may tell only which protocol it speaks, and a model's who made it.
        None => (named_vendor.and_then(|vendor| at_vendor(name, Some(vendor))))
            .or_else(|| name.split_once('/').and_then(|(vendor, name)| at_vendor(name, Some(vendor))))
            .or_else(|| at_vendor(name, None)),
    })
}
