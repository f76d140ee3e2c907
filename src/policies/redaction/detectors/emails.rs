//! Email addresses, as they are written and as a URL encodes them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{before, pattern};
use crate::policies::redaction::escapes::{ends_in_colour_code, ends_in_percent_escape};

pub fn find(texts: &str, found: &mut impl FnMut(Range<usize>)) {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| address("@"));
    static ENCODED: LazyLock<Regex> = LazyLock::new(|| address("%40"));
    let bytes = texts.as_bytes();
    let encoded = memchr::memmem::find(bytes, b"%40").map(|_| (&*ENCODED, "%40"));
    for (address, sign) in [(&*PLAIN, "@")].into_iter().chain(encoded) {
        for hit in address.find_iter(texts) {
            let at = hit.start() + hit.as_str().rfind(sign).expect("the pattern has the sign");
            // `%2B` is the plus sign of an encoded address.
            let follows_escape = |start: &usize| {
                let text = &bytes[..*start];
                ends_in_colour_code(text) || (ends_in_percent_escape(text) && !text.ends_with(b"%2B"))
            };
            let start = (hit.start() + 1..at).rfind(follows_escape).unwrap_or(hit.start());
            if !is_something_else(bytes, start, at, &bytes[at + sign.len()..hit.end()]) {
                found(start..hit.end());
            }
        }
    }
}

fn address(sign: &str) -> Regex {
    let name = r"[A-Za-z0-9_À-ÖØ-öø-ɏ][A-Za-z0-9._%+'À-ÖØ-öø-ɏ-]*";
    Regex::new(&format!(r"{name}{sign}(?:[A-Za-z0-9À-ÖØ-öø-ɏ-]+\.)+[A-Za-z]{{2,}}")).expect("the pattern is valid")
}

/// An image's scale (`icon@2x.png`), a package's version, Git's SSH user, a message's id, or the password and host of a URL.
fn is_something_else(texts: &[u8], start: usize, at: usize, domain: &[u8]) -> bool {
    (domain[0].is_ascii_digit() && pattern!(r"^(?:\dx\.(?:png|jpe?g|gif|webp|avif|svg)$|\d+\.\d+\.)").is_match(domain))
        || &texts[start..at] == b"git"
        || is_message_id(&texts[start.saturating_sub(24)..start])
        || (texts[..start].ends_with(b":") && pattern!(r"://[\w.%+-]*:$").is_match(before(texts, start, 80)))
}

fn is_message_id(lead: &[u8]) -> bool {
    matches!(lead, [.., b'<' | b'='] | [.., b':', b' '] | [.., b'%', b'3', b'C'])
        && pattern!(r#"(?i)(?:message-?id|msgid|in-reply-to)[\\"':= ]{1,6}(?:<|%3C)?$"#).is_match(lead)
}
