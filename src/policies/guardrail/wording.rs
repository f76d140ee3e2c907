//! What the model, the caller and the log are told in place of a text.

use crate::policies::fault::Link;

/// Stands for a user's message that was blocked earlier in the conversation.
pub const LEFT_OUT: &str = "[A guardrail blocked this message, so it is left out.]";

const SUCCEEDED: &str = "The tool ran and succeeded, but its result is withheld. Do not repeat the call.";
const FAILED: &str = "The tool ran and failed, and its error is withheld. Do not repeat the call.";
/// An error in a history may be a timeout, or a refusal.
const UNKNOWN: &str = "The call gave an error, which is withheld. It may have taken effect, so do not repeat it.";

/// A model that took a withheld result for a failure would pay a refund twice.
pub fn what_became_of_call(text: &[u16], is_error: bool, has_just_run: bool) -> &'static str {
    match (is_error, has_just_run) {
        (false, _) => SUCCEEDED,
        (true, true) => FAILED,
        (true, false) => {
            // The error may be such a notice itself, from another process.
            let text = String::from_utf16_lossy(text);
            [SUCCEEDED, FAILED].into_iter().find(|notice| text.contains(notice)).unwrap_or(UNKNOWN)
        }
    }
}

/// Names what a check threw, which the host has `described`. Its message may quote the text, and stays out.
pub fn threw(described: &str) -> String {
    let chain: Vec<Link> = serde_json::from_str(described).unwrap_or_default();
    let is_word = |word: &&String| {
        (1..=48).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let name = chain.first().map(|link| &link.name).filter(is_word).cloned();
    let status = chain.iter().find_map(|link| link.status).map(|status| format!("status {status}"));
    let code = chain.iter().flat_map(|link| &link.codes).find(is_word).cloned();
    let facts: Vec<_> = [name, status, code].into_iter().flatten().collect();
    if facts.is_empty() { "threw".into() } else { format!("threw ({})", facts.join(", ")) }
}
