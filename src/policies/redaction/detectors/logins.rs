//! Secrets that a protocol or a command carries in a place of its own: URLs, headers, cookies and a command's flags.

use std::ops::Range;

use super::secrets::{is_stand_in, looks_random};
use super::{before, pattern};

/// How far before a flag its command is looked for.
const LONGEST_COMMAND: usize = 512;

pub fn url_password(texts: &[u8], start: usize) -> Option<Range<usize>> {
    let login = pattern!(r#"^[\w.%+-]{0,64}:[^\s\x00/"\\`]{4,200}@"#).find(&texts[start..])?.as_bytes();
    let (user, rest) = login.split_at(memchr::memchr(b':', login)?);
    let password = &rest[1..rest.len() - 1];
    // In a list without spaces, a port may be followed by somebody's address.
    let is_port = pattern!(r"^\d+[,;?#'<>)]").is_match(password);
    (!is_port && password != user && !is_stand_in(password)).then(|| start + user.len() + 1..start + login.len() - 1)
}

pub fn bearer_token(texts: &[u8], start: usize) -> Option<Range<usize>> {
    let token = pattern!(r"^[\w.~+/-]{16,}=*").find(&texts[start..])?.as_bytes();
    ((token.ends_with(b"=") || looks_random(token)) && !is_stand_in(token)).then(|| start..start + token.len())
}

/// The values in the list of cookies whose header's name ends at `start`. Returns where the list ends.
pub fn cookies(texts: &[u8], start: usize, found: &mut impl FnMut(Range<usize>)) -> usize {
    let operator = pattern!(r#"^s?(?:\x00|(?:\\{0,7}["'])? ?[:=][ \[]{0,2}(?:\\{0,7}["'])?)"#).find(&texts[start..]);
    let Some(mut at) = operator.map(|operator| start + operator.end()) else { return start };
    while let Some(pair) = pattern!(r#"^(?:; ?)?[\w.$-]{1,64}=[^\x00-\x20"'`,;<>\\]*"#).find(&texts[at..]) {
        let name = pair.as_bytes().split_inclusive(|byte| *byte == b'=').next().unwrap_or_default();
        let span = at + name.len()..at + pair.end();
        let value = &texts[span.clone()];
        let is_session = value.len() >= 8
            && value.iter().any(u8::is_ascii_digit)
            && pattern!(r"(?i)sess|sid=|auth|token").is_match(name);
        let is_attribute = pattern!(r"(?i)^; ?(?:path|domain|expires)=").is_match(name);
        at = span.end;
        if (is_session || looks_random(value)) && !is_attribute && !is_stand_in(value) {
            found(span);
        }
    }
    at
}

/// The password of curl's `-u ann:…`, whose flag ends at `start`.
pub fn curl_password(texts: &[u8], start: usize) -> Option<Range<usize>> {
    let user = pattern!(r#"^[ =]?(?:\\{0,7}["'])?[\w.@+${}-]{0,64}:"#).find(&texts[start..])?.as_bytes();
    let span = argument(texts, start + user.len())?;
    let is_curl = pattern!(r"\bcurl ").is_match(command_before(texts, start));
    (is_curl && !user[..user.len() - 1].ends_with(&texts[span.clone()])).then_some(span)
}

/// The password of MySQL's `-p…` or of sshpass's `-p …`, whose flag ends at `start`.
pub fn flag_password(texts: &[u8], start: usize) -> Option<Range<usize>> {
    let lead = pattern!(r#"^ ?(?:\\{0,7}["'])?"#).find(&texts[start..])?.as_bytes();
    if lead.starts_with(b" ") {
        return texts[..start].ends_with(b"sshpass -p").then(|| argument(texts, start + lead.len()))?;
    }
    let span = argument(texts, start + lead.len())?;
    let (command, value) = (command_before(texts, start), &texts[span.clone()]);
    // `mysql` may be the name of a container or a folder, before Docker's ports or a flag such as `-print`.
    let is_other = pattern!(r"^[\d.]+:\d").is_match(value)
        || (value.iter().all(u8::is_ascii_lowercase) && !pattern!(" --?u").is_match(command));
    (!is_other && pattern!(r"\b(?:mysql|mariadb)[a-z-]{0,8} ").is_match(command)).then_some(span)
}

/// The rest of a command's argument, unless it is short or stands in for a password.
fn argument(texts: &[u8], start: usize) -> Option<Range<usize>> {
    let value = pattern!(r#"^[^\x00-\x20"'`\\]{3,200}[^\x00-\x20"'`\\;]"#).find(&texts[start..])?.as_bytes();
    (!is_stand_in(value)).then(|| start..start + value.len())
}

/// What stands before `at` in its command, which a backslash may have carried over several lines.
fn command_before(texts: &[u8], at: usize) -> &[u8] {
    let near = before(texts, at, LONGEST_COMMAND);
    let end = pattern!(r"[^\\\r]\r?\n|[^\\]\\n| \| |&&").find_iter(near).last();
    &near[end.map_or(0, |end| end.end())..]
}
