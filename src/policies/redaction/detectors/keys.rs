//! Keys that say what they are: by a vendor's prefix, or by a PEM header.

use std::ops::Range;

use super::pattern;
use crate::policies::redaction::escapes::starts_word;

pub fn find_api_keys(texts: &str, found: &mut impl FnMut(Range<usize>)) {
    // The search ends at a key's shortest length. Else each `sk-` of `task-task-…` would be read to the text's end.
    let beginning = pattern!(concat!(
        r"(?:sk-|xai-|glpat-|xox[abeprs]-|github_pat_|whsec_|[sr]k_live_|[sr]k_test_)[\w-]{16}",
        r"|(?:gh[pousr]_|hf_|gsk_|npm_)[A-Za-z0-9]{30}|AIza[\w-]{35}|A[KS]IA[0-9A-Z]{16}"
    ));
    let texts = texts.as_bytes();
    let mut from = 0;
    while let Some(hit) = beginning.find_at(texts, from) {
        from = hit.start() + 1;
        if !starts_word(texts, hit.start()) || is_made_of_words(texts, hit.start()) {
            continue;
        }
        let goes_on: fn(&&u8) -> bool = match hit.as_bytes() {
            [b'A', ..] => |_| false,
            [b'g', b'h' | b's', ..] | [b'h' | b'n', ..] => |byte| byte.is_ascii_alphanumeric(),
            _ => |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'),
        };
        from = hit.end() + texts[hit.end()..].iter().take_while(goes_on).count();
        found(hit.start()..from);
    }
    // Searched apart from the other keys: one that never ends would be read to the text's end for each key within it.
    pattern!(r"eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+").find_iter(texts).for_each(|hit| found(hit.range()));
}

/// Such as the CSS class `sk-folding-cube-delay`.
fn is_made_of_words(texts: &[u8], start: usize) -> bool {
    pattern!(r"^[a-z]{2,3}(?:-[a-z]{1,12}){2,8}(?:[^\w-]|$)").is_match(&texts[start..])
}

pub fn find_private_keys(texts: &str, found: &mut impl FnMut(Range<usize>)) {
    // A whole key, or the lines that are left of one that was cut off.
    let key = pattern!(concat!(
        r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
        r"(?:(?:-?[^-\x00])*-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
        r"|(?:(?:[ \t\r\n]|\\+[nr])*[A-Za-z0-9+/=]{16,})+)"
    ));
    // Code that reads keys names both of their ends.
    let is_code = |text| pattern!(r#"["'`(]"#).is_match(text) && !pattern!(r"[A-Za-z0-9+/]{40}").is_match(text);
    key.find_iter(texts.as_bytes()).filter(|hit| !is_code(hit.as_bytes())).for_each(|hit| found(hit.range()));
}
