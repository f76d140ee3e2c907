//! The evidence that an error gives, strongest first.
//!
//! An error may quote the request, and so a caller's own words. A sign that makes a failure count against the provider
//! must therefore stand where no quotation can: one caller could otherwise open the circuit for all.

use std::sync::LazyLock;

use regex::Regex;

use super::{Kind, Link};

type Rule = fn(&Link) -> Option<Kind>;

pub const RULES: [Rule; 4] = [by_body, by_status, by_code, by_message];

/// A pattern that matches any of these, in any case. It is compiled on first use.
macro_rules! signs {
    ($first:expr $(, $rest:expr)* $(,)?) => {
        LazyLock::new(|| Regex::new(concat!("(?i-u)", $first $(, "|", $rest)*)).expect("the pattern is valid"))
    };
}

/// The first words of the vendor's message, after what an SDK puts before it, or in its JSON.
macro_rules! opening {
    ($words:literal) => {
        concat!(r#"^(\w+: )?(\d{3} )?([\[{][ -~\s]*"(message|error)": ?")?("#, $words, ")")
    };
}

static BAD_OUTPUT: LazyLock<Regex> = signs![
    // Groq and Gemini.
    r"\b(tool_use_failed|json_validate_failed|output_parse_failed|MALFORMED_FUNCTION_CALL)\b",
    opening!("Failed to call a function|Failed to generate JSON"),
    // Ollama, and OpenAI or Azure.
    opening!("error parsing tool call|The model produced invalid content"),
];

static TOO_LONG: LazyLock<Regex> = signs![
    // OpenAI and Azure, whose words vLLM, DeepSeek, Groq, Mistral and OpenRouter borrow.
    "context_length_exceeded|maximum context length|exceeds the context window|reduce the length of the messages",
    // Anthropic, Bedrock and Ollama.
    "(prompt|input) (is )?too long|exceed context limit|input length exceeds the context length",
    "Request exceeds the maximum (size|allowed number of bytes)",
    // Gemini.
    "input token count[ -~]{0,40} exceeds the maximum",
    // llama.cpp, vLLM and xAI.
    "exceed_context_size_error|exceeds the available context size|longer than the maximum model length",
    "maximum prompt length is",
];

/// What another key, model or server would take, although the status blames the request or a passing fault.
static REJECTED: LazyLock<Regex> = signs![
    // The key or the account.
    "API_KEY_INVALID|API key (not valid|expired)|Incorrect API key|organization has been disabled",
    "FAILED_PRECONDITION|User location is not supported",
    // The model's name.
    "model_not_found|model_decommissioned|has been decommissioned|invalid_model|Invalid model: |Model Not Exist",
    "is not a valid model ID|model identifier is invalid|on-demand throughput isn",
    // What the model can do.
    "unsupported_(parameter|value)|Unsupported (parameter|value): |OperationNotSupported|operation does not work with",
    "does not support (tools|thinking)|image input is not supported|--enable-auto-tool-choice|--jinja|Jinja Exception",
    "maximum tokens you requested exceed|maximum allowed number of output tokens|max_tokens is too large",
    // Smaller requests still pass.
    "Request too large for [ -~]{0,200} per min|requires more credits, or fewer max_tokens",
];

/// OpenRouter's 403, which quotes the words that were flagged.
static MODERATED: LazyLock<Regex> = signs!["flagged_input|requires moderation on"];

/// OpenRouter's 402 and Groq's 498.
static BUSY: LazyLock<Regex> =
    signs!["in_flight_budget_exhausted|current in-flight requests|capacity_exceeded|Flex tier capacity exceeded"];

static EXHAUSTED: LazyLock<Regex> = signs![
    "insufficient_quota|billing_error|billing_hard_limit|usage_limit_exceeded|BUDGET_EXCEEDED",
    "credit[ _]balance|insufficient balance|spend(ing)?[ _](limit|cap)|API usage limits",
    r#"quota_?(id|limit)[\\"':\s]+[\w-]*(PerDay|Daily)"#,
    r"per day \((RPD|TPD)\)|Too many tokens per day|free-models-per-day",
    // Gemini's per-minute 429 uses this sentence too. Only the link after it shows an empty OpenAI account.
    r"exceeded your current quota[ -~]{0,160}openai\.com",
];

/// The same, in an error that may quote the request.
static PLAINLY_EXHAUSTED: LazyLock<Regex> = signs![
    opening!("Your credit balance is too low|You have reached your specified|model requires more system memory"),
    "^billing_hard_limit_reached$",
];

/// Finds the failures that are not what their status says.
fn by_body(link: &Link) -> Option<Kind> {
    let status = link.status().filter(|status| *status >= 400);
    let sign = |pattern: &LazyLock<Regex>, kind| link.mentions(pattern).then_some(kind);
    if let Some(kind) = link.words().find_map(exception_kind) {
        return sign(&EXHAUSTED, Kind::Exhausted).filter(|_| kind == Kind::Throttled).or(Some(kind));
    }
    let of_the_request = || {
        sign(&BAD_OUTPUT, Kind::BadOutput)
            .or_else(|| sign(&TOO_LONG, Kind::TooLong))
            .or_else(|| sign(&PLAINLY_EXHAUSTED, Kind::Exhausted))
            .or_else(|| sign(&REJECTED, Kind::Rejected))
    };
    let of_the_account = || {
        sign(&MODERATED, Kind::Invalid)
            .or_else(|| sign(&BUSY, Kind::Throttled))
            .or_else(|| sign(&EXHAUSTED, Kind::Exhausted))
            .or_else(|| sign(&REJECTED, Kind::Rejected))
    };
    match status {
        Some(400 | 404 | 413 | 422 | 500..) => of_the_request(),
        Some(402) => of_the_account().or(Some(match link.retry_after.is_empty() {
            true => Kind::Exhausted,
            false => Kind::Throttled,
        })),
        Some(_) => of_the_account(),
        None if by_code(link) == Some(Kind::Invalid) => of_the_request(),
        None => of_the_request().or_else(of_the_account),
    }
}

/// Bedrock's passing failures, some of which have status 400 or 424. Inside a stream they have none.
fn exception_kind(name: &str) -> Option<Kind> {
    match name {
        "ThrottlingException" | "ServiceQuotaExceededException" => Some(Kind::Throttled),
        "InternalServerException"
        | "ServiceUnavailableException"
        | "ModelStreamErrorException"
        | "ModelTimeoutException"
        | "ModelNotReadyException" => Some(Kind::Transient),
        _ => None,
    }
}

/// A failure inside a stream has status 200, or none.
fn by_status(link: &Link) -> Option<Kind> {
    Some(match (link.status().filter(|status| *status >= 400)?, link.should_retry.as_str()) {
        (400 | 413 | 422, verdict) if verdict != "true" => Kind::Invalid,
        (_, "false") => Kind::Rejected,
        (429, _) => Kind::Throttled,
        (_, "true") => Kind::Transient,
        (501 | 505, _) => Kind::Rejected,
        (408 | 409 | 500.., _) => Kind::Transient,
        _ => Kind::Rejected,
    })
}

fn by_code(link: &Link) -> Option<Kind> {
    let named = link.words().find_map(|code| match code {
        "rate_limit_error" | "rate_limit_exceeded" | "slow_down" | "RESOURCE_EXHAUSTED" | "RATE_LIMITED" => {
            Some(Kind::Throttled)
        }
        // Providers, inside a stream.
        "overloaded_error" | "api_error" | "timeout_error" | "server_error" | "server_is_overloaded"
        // Google and Genkit.
        | "UNAVAILABLE" | "DEADLINE_EXCEEDED" | "INTERNAL" | "ABORTED"
        // Sockets and DNS, in Node and Bun.
        | "ECONNRESET" | "ECONNREFUSED" | "ECONNABORTED" | "ETIMEDOUT" | "EPIPE" | "ENOTFOUND" | "EAI_AGAIN"
        | "ENETUNREACH" | "ENETDOWN" | "EHOSTUNREACH" | "ERR_STREAM_PREMATURE_CLOSE" | "ConnectionRefused"
        | "ConnectionClosed" | "UND_ERR_SOCKET" | "UND_ERR_CLOSED" | "UND_ERR_CONNECT_TIMEOUT"
        | "UND_ERR_HEADERS_TIMEOUT" | "UND_ERR_BODY_TIMEOUT"
        | "APIConnectionError" | "APIConnectionTimeoutError" | "TimeoutError"
        // Our own.
        | "TIMEOUT" | "INCOMPLETE_STREAM" => Some(Kind::Transient),
        "invalid_request_error" | "request_too_large" | "ValidationException" | "INVALID_REQUEST"
        | "INVALID_ARGUMENT" | "OUT_OF_RANGE" | "REQUEST_TOO_LARGE"
        | "INVALID_OPTION" | "PRINCIPAL_REQUIRED" | "AbortError" | "APIUserAbortError" => Some(Kind::Invalid),
        // A response of OpenAI's that failed over its content.
        "invalid_prompt" | "content_filter" | "bio_policy" | "misalignment_policy_violation" => Some(Kind::Invalid),
        _ if code.split('_').any(|word| word == "image") => Some(Kind::Invalid),
        "data_residency_mismatch" | "AccessDeniedException" | "CredentialsProviderError"
        | "authentication_error" | "permission_error" | "not_found_error" | "UNAUTHENTICATED" | "PERMISSION_DENIED"
        | "NOT_FOUND" | "UNIMPLEMENTED" | "CIRCUIT_OPEN" | "INVALID_REPLY" => {
            Some(Kind::Rejected)
        }
        _ => None,
    });
    let failed_fetch = link.name == "TypeError" && matches!(link.message.as_str(), "fetch failed" | "terminated");
    let broke_off = failed_fetch
        || link.genkit_message() == Some("Connection error.")
        // Gemini's SDK, for a stream that closes in the middle of an event.
        || link.message.starts_with("Incomplete JSON segment")
        // The provider had accepted the request, and says nothing of why it then failed.
        || link.words().any(|code| code == "REPLY_FAILED");
    named.or((broke_off || link.retryable == Some(true)).then_some(Kind::Transient))
}

fn by_message(link: &Link) -> Option<Kind> {
    static TRANSIENT: LazyLock<Regex> = signs![r"rate[ _-]?limit|\b503\b|timeout|timed[ _-]out"];
    TRANSIENT.is_match(&link.message).then_some(Kind::Transient)
}
