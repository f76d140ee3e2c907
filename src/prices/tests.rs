use serde_json::json;

use super::*;

/// 2026-11-01, noon.
const NOW: Millis = 1_793_534_400_000;
const CACHED: Tokens =
    Tokens { prompt: 100_000, completion: 1000, cache_read: 60_000, cache_write: 30_000, cache_write_hour: 10_000 };

fn named(model: &str) -> Model<'_> {
    Model { requested: Some(model), ..Model::default() }
}

fn plain(prompt: u64, completion: u64) -> Tokens {
    Tokens { prompt, completion, ..Tokens::default() }
}

fn cost(prices: serde_json::Value, model: Model, tokens: Tokens) -> Option<f64> {
    serde_json::from_value::<Prices>(prices).unwrap().cost(&model, tokens, NOW).map(Money::to_units)
}

#[test]
fn the_catalogue_prices_cache_reads_and_both_kinds_of_write() {
    // 10,000 at 3, 60,000 at 0.3, 20,000 at 3.75, 10,000 at 6 and 1,000 at 15.
    assert_eq!(cost(json!({}), named("claude-sonnet-4-5-20250929"), CACHED), Some(0.198));
}

#[test]
fn a_long_prompt_is_priced_at_its_tier() {
    let costs = [100_000, 300_000].map(|prompt| cost(json!({}), named("gemini-2.5-pro"), plain(prompt, 1000)));
    assert_eq!(costs, [Some(0.135), Some(0.765)]);
}

#[test]
fn the_vendor_is_known_by_its_url_its_name_or_the_model() {
    let mini = named("gpt-5-mini");
    let models = [
        Model { url: Some("https://api.openai.com/v1"), ..mini },
        Model { url: Some("http://127.0.0.1:4000/v1"), provider_name: Some("anthropic"), ..mini },
        Model { provider_name: Some("openai.responses"), ..mini },
        Model { url: Some("https://shop.openai.azure.com"), answered: mini.requested, ..named("my-deployment") },
        named("openai/gpt-5-mini"),
    ];
    assert_eq!(models.map(|model| cost(json!({}), model, plain(1_000_000, 0))), [Some(0.25); 5]);
}

#[test]
fn no_model_of_the_catalogue_is_free_unless_its_name_says_so() {
    assert_eq!(cost(json!({}), named("our-own-model"), plain(1000, 1000)), None);
    assert_eq!(cost(json!({}), Model::default(), plain(1000, 1000)), None);
    let vendors = genai_prices::Calculator::bundled().providers();
    for vendor in vendors.filter(|vendor| ["azure", "google", "mistral"].contains(&vendor.id())) {
        for listed in vendor.models().filter(|listed| !listed.id().ends_with(":free")) {
            let model = Model { provider_name: Some(vendor.id()), ..named(listed.id()) };
            assert_ne!(cost(json!({}), model, plain(1000, 1000)), Some(0.0), "{listed:?}");
        }
    }
}

#[test]
fn the_users_prices_win() {
    let price = json!({ "inputPerMillion": 10, "outputPerMillion": 20, "cacheReadPerMillion": 2,
        "cacheWritePerMillion": 11, "cacheWriteHourPerMillion": 13 });
    for key in ["claude-sonnet-4-5", "*"] {
        assert_eq!(cost(json!({ key: price }), named("claude-sonnet-4-5"), CACHED), Some(0.59));
    }
}

#[test]
fn a_missing_cache_price_follows_the_input_price() {
    let prices = json!({ "*": { "inputPerMillion": 10, "outputPerMillion": 0 } });
    assert_eq!(cost(prices.clone(), named("claude-sonnet-4-5"), CACHED), Some(0.61));
    assert_eq!(cost(prices, named("our-own-model"), CACHED), Some(1.15));
}

#[test]
fn counts_that_do_not_add_up_or_are_huge_still_have_a_cost() {
    let prices = json!({ "*": { "inputPerMillion": 1e15, "outputPerMillion": 1e15 } });
    assert_eq!(cost(prices, named("m"), plain(u64::MAX, u64::MAX)), Some(Money(i64::MAX).to_units()));
    let odd = Tokens { cache_read: 5000, cache_write_hour: 7, ..plain(1000, 0) };
    assert_eq!(cost(json!({}), named("claude-haiku-4-5"), odd), Some(0.0001));
}

#[test]
fn the_catalogue_knows_context_windows_under_any_name_that_it_prices() {
    let resold = Model { url: Some("https://team.openai.azure.com/openai"), ..named("gpt-4o-2024-08-06") };
    let models = [named("gpt-4o"), resold, named("anthropic/claude-haiku-4-5"), named("home-made"), Model::default()];
    let windows = models.map(|model| context_window(&model, NOW));
    assert_eq!(windows, [Some(128_000), Some(128_000), Some(200_000), None, None]);
}
