use serde_json::Value;

use super::*;

fn link(status: Option<u16>, codes: &[&str], message: &str) -> Link {
    Link { status, codes: codes.iter().map(|&code| code.into()).collect(), message: message.into(), ..Link::default() }
}

fn kind(status: Option<u16>, codes: &[&str], message: &str) -> Kind {
    Fault::classify(&[link(status, codes, message)], 0).kind
}

/// The same table goes through the vendors' SDKs in the JavaScript tests.
#[test]
fn each_vendors_errors_get_their_decisions() {
    let rows: Vec<Value> = serde_json::from_str(include_str!("../../../__test__/support/vendor-errors.json")).unwrap();
    assert!(!rows.is_empty());
    for row in rows {
        let error = row["body"].get("error").unwrap_or(&row["body"]);
        let words = [&error["code"], &error["type"], &error["status"], &row["headers"]["x-amzn-errortype"]];
        let message = error.get("message").unwrap_or(error).as_str().unwrap();
        let status = row["status"].as_u64().map(|status| status as u16);
        let described = link(status, &words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>(), message);
        let fault = Fault::classify(&[Link { body: row["body"].to_string(), ..described }], 0);
        assert_eq!(
            [fault.is_retried(), fault.falls_back(), fault.counts_against_provider()],
            ["retry", "fallback", "breaker"].map(|decision| row[decision] == true),
            "{} with {} is {:?}",
            row["vendor"],
            row["what"],
            fault.kind
        );
    }
}

#[test]
fn a_long_prompt_is_known_under_any_status_but_a_rate_limit() {
    for status in [None, Some(200), Some(400), Some(413), Some(500), Some(503)] {
        assert_eq!(kind(status, &["exceed_context_size_error"], "No room"), Kind::TooLong, "{status:?}");
    }
    assert_eq!(kind(Some(429), &[], "Wait, or reduce the length of the messages"), Kind::Throttled);
}

#[test]
fn words_that_an_invalid_request_quotes_never_count_against_the_provider() {
    let quotes = [
        "Your credit balance is too low",
        r#""message": "Your credit balance is too low"#,
        "model requires more system memory",
        "insufficient_quota, spend limit, Too many tokens per day",
        "in_flight_budget_exhausted, ThrottlingException, rate limit, timeout",
    ];
    for quote in quotes {
        let message = format!("Unknown tool {quote}");
        let body = serde_json::json!({ "error": { "message": message } }).to_string();
        for status in [None, Some(400), Some(422)] {
            let quoting = Link { body: body.clone(), ..link(status, &["invalid_request_error"], &message) };
            assert_eq!(Fault::classify(&[quoting], 0).kind, Kind::Invalid, "{status:?} {quote}");
        }
    }
}

#[test]
fn a_payment_error_passes_only_if_it_says_when() {
    assert_eq!(kind(Some(402), &[], "Payment required"), Kind::Exhausted);
    let hinting = Link { retry_after: "120".into(), ..link(Some(402), &[], "Payment required") };
    assert_eq!(Fault::classify(&[hinting], 0), Fault { kind: Kind::Throttled, wait_hint_ms: Some(120_000) });
}

#[test]
fn a_failure_inside_a_reply_passes_unless_its_body_says_otherwise() {
    let failed = |status, code| kind(status, &["REPLY_FAILED", code], "The reply failed");
    assert_eq!(failed(None, "unheard_of"), Kind::Transient);
    assert_eq!(failed(None, "rate_limit_exceeded"), Kind::Throttled);
    assert_eq!(failed(None, "insufficient_quota"), Kind::Exhausted);
    assert_eq!(failed(None, "context_length_exceeded"), Kind::TooLong);
    assert_eq!(failed(None, "invalid_prompt"), Kind::Invalid);
    assert_eq!(failed(None, "image_too_large"), Kind::Invalid);
    assert_eq!(failed(Some(400), "unheard_of"), Kind::Invalid);
}

#[test]
fn bedrocks_exceptions_are_known_by_name_inside_a_stream() {
    let named = |name: &str, status, message| {
        Fault::classify(&[Link { name: name.into(), ..link(status, &[], message) }], 0).kind
    };
    assert_eq!(named("ThrottlingException", None, "Too many tokens"), Kind::Throttled);
    assert_eq!(named("ServiceQuotaExceededException", Some(400), ""), Kind::Throttled);
    assert_eq!(named("ModelStreamErrorException", Some(424), ""), Kind::Transient);
    assert_eq!(named("ValidationException", None, "Input is too long for requested model."), Kind::TooLong);
    assert_eq!(named("ValidationException", None, "A timeout must be positive"), Kind::Invalid);
}

#[test]
fn stronger_evidence_in_a_cause_beats_weaker_evidence_outside() {
    let classify = |chain: &[Link]| Fault::classify(chain, 0).kind;
    let vague = || link(None, &[], "It timed out");
    assert_eq!(classify(&[vague()]), Kind::Transient);
    assert_eq!(classify(&[vague(), link(None, &["authentication_error"], "")]), Kind::Rejected);
    assert_eq!(classify(&[link(None, &["ECONNRESET"], ""), link(Some(400), &[], "")]), Kind::Invalid);
    assert_eq!(classify(&[link(Some(500), &[], ""), link(None, &["insufficient_quota"], "")]), Kind::Exhausted);
    assert_eq!(classify(&[]), Kind::Unknown);
}
