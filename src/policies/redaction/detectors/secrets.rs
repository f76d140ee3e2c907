//! Secrets that have no shape of their own, and are known by where they stand: after a name, or in a sentence.

use std::ops::Range;

use super::context::{Given, follows_id, given_as, key_before};
use super::{before, logins, markup, pattern};
use crate::policies::redaction::escapes::{ends_in_escape, starts_word};

const LONGEST_NAME: usize = 64;
/// No name is looked for within a value that is longer, which keeps the search linear.
const LONG_VALUE: usize = 200;

pub fn find(texts: &[u8], found: &mut impl FnMut(Range<usize>)) {
    // One vectorised search, which is fastest with up to 32 literals. Ignoring case would make too many of them.
    let cue = pattern!(concat!(
        "://|Bearer |bearer |Basic |secret|Secret|SECRET|pass|Pass|PASS|pwd|Pwd|PWD|token|Token|TOKEN|key|Key|KEY",
        "|credential|Credential|CREDENTIAL|sig=|Sig=|signature=|Signature=",
        "|PW=|Cookie|cookie| -u| --user| -p"
    ));
    let (mut from, mut next_cookies) = (0, 0);
    while let Some(hit) = cue.find_at(texts, from) {
        from = hit.end();
        let secret = match hit.as_bytes() {
            b"://" => logins::url_password(texts, from),
            b" -u" | b" --user" => logins::curl_password(texts, from),
            b" -p" => logins::flag_password(texts, from).or_else(|| {
                // The letter may begin another cue, as in `-password=…`.
                from -= 1;
                None
            }),
            b"Cookie" | b"cookie" => {
                if from > next_cookies {
                    next_cookies = logins::cookies(texts, from, found);
                }
                None
            }
            [.., b' '] => logins::bearer_token(texts, from),
            _ => assigned_secret(texts, hit.start(), &mut from),
        };
        if let Some(span) = secret {
            from = span.end;
            found(span);
        }
    }
}

/// The value of the name that holds the place `cue`. It moves `from` past what need not be searched again.
fn assigned_secret(texts: &[u8], cue: usize, from: &mut usize) -> Option<Range<usize>> {
    let name_end = cue + texts[cue..].iter().take_while(|byte| is_in_name(**byte)).count();
    *from = name_end;
    match texts.get(name_end)? {
        0 => return secret_under_key(texts, name_end),
        b' ' | b'\t' | b'\r' | b'\n' | b'\\' | b'"' | b'\'' | b':' | b'=' | b'<' | b'>' => {}
        _ => return None,
    }
    let is_named = |at: &usize| is_in_name(texts[*at]) && !ends_in_escape(&texts[..=*at]);
    let name = cue - (cue.saturating_sub(LONGEST_NAME)..cue).rev().take_while(is_named).count()..name_end;
    // An operator, or what leads from a setting's name to its `value` in XML, JSON or YAML.
    let operator = pattern!(concat!(
        r#"^(?:\\{0,7}["'])?(?:,?(?:\s|\\n){0,24}(?:\\{0,7}")?value(?:\\{0,7}")?[:=]|[ \t]{0,16}(?::=|=>|[:=]))"#,
        r"[ \t]{0,16}"
    ));
    let is_flag = texts[name.clone()].starts_with(b"--") && texts[name_end] == b' ';
    let length = operator.find(&texts[name_end..]).map(|operator| operator.end()).or(is_flag.then_some(1));
    // Most names in prose end here.
    if length.is_none()
        && !matches!(texts[name_end..], [b'<' | b'>', ..] | [b' ', b'i' | b'w', b's' | b'a', ..])
        && !matches!(texts[..name.start], [.., b'<' | b':'])
    {
        return None;
    }
    let assignment = Assignment { texts, name, value_start: name_end + length.unwrap_or(0) };
    let class = assignment.class()?;
    if let Some(span) = assignment.marked_value(class) {
        return Some(span);
    }
    length?;
    let (span, is_quoted) = assignment.value();
    if span.len() > LONG_VALUE {
        *from = span.end;
    }
    // A flag is as often followed by its description.
    let is_described = assignment.operator() == b" " && !texts[span.clone()].iter().any(u8::is_ascii_digit);
    (!is_described && assignment.is_secret(class, &span, is_quoted)).then_some(span)
}

/// An object's key is the text before its value, as in the arguments of a tool call.
fn secret_under_key(texts: &[u8], name_end: usize) -> Option<Range<usize>> {
    let assignment = Assignment { texts, name: key_before(texts, name_end)?, value_start: name_end + 1 };
    let class = assignment.class()?;
    let rest = &texts[name_end + 1..];
    let span = name_end + 1..name_end + 1 + memchr::memchr(0, rest).unwrap_or(rest.len());
    assignment.is_secret(class, &span, true).then_some(span)
}

/// The signs that make a word look like a password.
const SIGNS: &[u8] = b"!#$%&*?@^";
const LONGEST_IN_PROSE: usize = 128;

/// The word with the digit at `at`, if its sentence or its own shape says that it is a secret. This is how a model's
/// reply gives one, and the reply may come back to a process that never saw where the secret came from.
pub fn in_prose(texts: &[u8], at: usize, next_word: &mut usize) -> Option<Range<usize>> {
    const IN_WORD: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric()
                || matches!(byte, b'!' | b'#'..=b'&' | b'*' | b'+' | b'-' | b'/' | b'?' | b'@' | b'^' | b'_' | b'~');
            byte += 1;
        }
        table
    };
    let in_word = |byte: &&u8| IN_WORD[usize::from(**byte)];
    let start = at - texts[*next_word..at].iter().rev().take_while(in_word).count();
    let end = at + texts[at..].iter().take_while(in_word).count();
    *next_word = end;
    let is_quoted = match texts[..start] {
        [] | [.., b' ' | b'\n' | 0] => false,
        [.., b' ' | b'\n' | b'*', b'`' | b'"' | b'\''] => true,
        _ => return None,
    };
    if !(6..=LONGEST_IN_PROSE).contains(&(end - start)) {
        return None;
    }
    let ends_word = match texts[end..] {
        [quote, ..] if is_quoted => quote == texts[start - 1],
        [b'.' | b',' | b';' | b')', next, ..] => next <= b' ' || next == b'"',
        [next, ..] => next <= b' ' || matches!(next, b'.' | b',' | b')' | b'"'),
        [] => true,
    };
    let is_bold = texts[start..end].starts_with(b"**") && texts[start..end].ends_with(b"**");
    let span = if is_bold { start + 2..end - 2 } else { start..end };
    let word = &texts[span.clone()];
    if !ends_word || word.len() < 6 || !word.iter().any(u8::is_ascii_alphabetic) {
        return None;
    }
    let has_sign = word[1..word.len() - 1].iter().any(|byte| SIGNS.contains(byte));
    let is_name = || {
        pattern!(r"(?i)^(?:sha|md\d|argon|pbkdf|pkcs|base\d|utf|aes|rsa|oauth|auth0|\d+-?[a-z]{3,}$)").is_match(word)
    };
    let is_secret = match given_as(texts, span.start) {
        Some(Given::Password) => !is_name() && !word.starts_with(b"/") && !is_hyphenated(word),
        Some(Given::Token) => looks_random(word) && !is_hyphenated(word),
        None => has_sign && has_password_shape(word) && !follows_id(texts, span.start),
    };
    (is_secret && !is_stand_in(word)).then_some(span)
}

/// Whether the words before a short number call it a PIN or a card's security code.
pub fn is_short_code(texts: &[u8], span: &Range<usize>) -> bool {
    let near = &texts[span.start.saturating_sub(40)..span.start];
    // The last letters of the words below. Most numbers end here.
    let last = near.iter().rev().take(8).find(|byte| byte.is_ascii_alphabetic()).map(u8::to_ascii_lowercase);
    if !matches!(last, Some(b'v' | b'c' | b'e' | b'n' | b'r' | b's'))
        || texts.get(span.end).is_some_and(u8::is_ascii_alphanumeric)
    {
        return false;
    }
    let card_code =
        pattern!(r#"(?i)(?:\b|_|\\n)(?:cv[vc]2?|security[ _]?code)(?: code| number)?(?: is)?[\\"':=#* \x00]{1,7}$"#);
    // In lower case, a pin is as often a chip's or a version's.
    let pin = pattern!(
        r#"(?:\b|_|\\n)(?:PIN(?: code| number)?(?: is)?|[Pp]in(?: code| number)? is|[Pp]in[\\"]*[:\x00])[\\"':=#* \x00]{0,7}$"#
    );
    (matches!(span.len(), 3 | 4) && card_code.is_match(near)) || (matches!(span.len(), 4..=8) && pin.is_match(near))
}

/// Such as `ISO-8859-1` or `get_v2_hash`.
fn is_hyphenated(word: &[u8]) -> bool {
    pattern!(r"^[A-Z0-9_-]*[_-][A-Z0-9_-]{0,8}$|^[a-z]+\d{0,3}(?:[_/][a-z]+\d{0,3})+$").is_match(word)
}

/// Both cases, a digit, and a sign that is not an operator between names, an escape or a version's `@`.
fn has_password_shape(word: &[u8]) -> bool {
    let is_code =
        pattern!(r"/|&&|%%|\*\*|\?\?|%[0-9A-F]{2}|@v?\d+$|^[^A-Za-z0-9]|^[\w$]+$|^[\w*+^-]+$|^[A-Z][\w-]+#[\w-]+$");
    (8..=40).contains(&word.len())
        && word.iter().any(u8::is_ascii_lowercase)
        && word.iter().any(u8::is_ascii_uppercase)
        && !is_code.is_match(word)
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// What a name says of its value.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// A person may have chosen it.
    Password,
    /// A program made it.
    Token,
    /// As often the name of a field or an entry.
    AnyKey,
}

struct Assignment<'a> {
    texts: &'a [u8],
    name: Range<usize>,
    value_start: usize,
}

impl Assignment<'_> {
    fn name(&self) -> &[u8] {
        &self.texts[self.name.clone()]
    }

    fn operator(&self) -> &[u8] {
        &self.texts[self.name.end..self.value_start]
    }

    fn is_in_query(&self) -> bool {
        self.operator() == b"=" && matches!(self.texts[..self.name.start], [.., b'?' | b'&'])
    }

    /// As in a `.env` file, a shell, or the environment in a YAML file. Code puts spaces round its `=`.
    fn is_variable(&self) -> bool {
        !self.name().iter().any(u8::is_ascii_lowercase)
            && matches!(self.operator(), b"=" | b": ")
            && !matches!(self.texts[..self.name.start], [.., b'.' | b',' | b';' | b'?' | b'&'])
    }

    fn class(&self) -> Option<Class> {
        let name = self.name();
        let token = pattern!(concat!(
            r"(?i)(?:token|credentials?|key_base|(?:api|secret|access|private|auth|signing|encryption|master",
            r"|licen[cs]e|account|app|client|session|subscription|service|admin)[_-]?key)$"
        ));
        let class = if pattern!(r"(?i)(?:secret|pass(?:word|wd|phrase)|[_-](?:pass|pwd?)|^pwd?)$").is_match(name) {
            Class::Password
        } else if token.is_match(name) || (self.is_in_query() && pattern!(r"(?i)(?:key|sig|signature)$").is_match(name))
        {
            Class::Token
        } else if name.ends_with(b"_KEY") {
            Class::AnyKey
        } else {
            return None;
        };
        // Cursors, the ids of contracts, and the shell's folder.
        let harmless = pattern!(r"(?i:public|publishable|page|next|continuation|sync|cursor|idempotency|cache)|^PWD$");
        (!harmless.is_match(name)).then_some(class)
    }

    /// A secret that tags or a sentence's quotation marks set off.
    fn marked_value(&self, class: Class) -> Option<Range<usize>> {
        let Self { texts, name, .. } = self;
        let labelled = || markup::labelled_word(texts, name.end).filter(|span| !is_expression(&texts[span.clone()]));
        let quoted = || {
            let phrase = pattern!(
                r#"^ (?:is|was):? (?:\\{0,7}["']|\xe2\x80[\x98\x9c])(\w[\w !#$%&*?@^.-]{4,80}?[\w!?.])(?:\\{0,7}["']|\xe2\x80[\x99\x9d])(?:\W|$)"#
            );
            let phrase = phrase.captures(&texts[name.end..])?.get(1).filter(|_| self.is_password())?;
            Some(name.end + phrase.start()..name.end + phrase.end())
        };
        let span = markup::element_text(texts, name).or_else(labelled).or_else(quoted)?;
        let value = &texts[span.clone()];
        let is_secret =
            if class == Class::Password { value.len() >= 6 && !is_state(value) } else { looks_random(value) };
        (is_secret && !is_stand_in(value)).then_some(span)
    }

    fn is_password(&self) -> bool {
        pattern!(r"(?i)^pass(?:word|phrase)$").is_match(self.name())
    }

    /// A line that has only `Password: sunshine`, as in a message or in YAML.
    fn is_plain_password(&self, span: &Range<usize>) -> bool {
        let value = &self.texts[span.clone()];
        self.operator() == b": "
            && self.is_password()
            && value.iter().all(u8::is_ascii_lowercase)
            && matches!(self.texts[span.end..], [] | [0 | b'\r' | b'\n' | b'"', ..] | [b'\\', b'r' | b'n', ..])
            && !is_state(value)
    }

    /// Where the value is, and whether it is in quotes. Within JSON, the quotes and line breaks are escaped.
    fn value(&self) -> (Range<usize>, bool) {
        let rest = &self.texts[self.value_start..];
        let escapes = rest.iter().take(8).take_while(|byte| **byte == b'\\').count();
        if let Some(&quote @ (b'"' | b'\'' | b'`')) = rest.get(escapes) {
            let start = self.value_start + escapes + 1;
            for at in memchr::memchr3_iter(quote, b'\n', 0, &self.texts[start..]).map(|at| start + at) {
                let backslashes = self.texts[start..at].iter().rev().take_while(|byte| **byte == b'\\').count();
                if self.texts[at] != quote || backslashes < escapes {
                    return (start..at, true);
                }
                if backslashes % (2 * escapes + 2) == escapes {
                    return (start..at - escapes, true);
                }
            }
            return (start..self.texts.len(), true);
        }
        let end = if self.is_variable() {
            pattern!(r#"[\x00-\x20"'`]|\\+(?:[nrt"]|u00[01])|[,;](?:\s|$)"#)
        } else {
            pattern!(r#"[\x00-\x20"'`\\&,;<>)}\]]"#)
        };
        (self.value_start..self.value_start + end.find(rest).map_or(rest.len(), |end| end.start()), false)
    }

    fn is_secret(&self, class: Class, span: &Range<usize>, is_quoted: bool) -> bool {
        let value = &self.texts[span.clone()];
        // As in `POSTGRES_PASSWORD=postgres`.
        let is_default = self.name().split(|byte| *byte == b'_').any(|word| word.eq_ignore_ascii_case(value));
        if value.len() < 6 || is_default || is_stand_in(value) {
            return false;
        }
        // A whole line that sets a variable is no code, whatever its value looks like.
        let begins_line = pattern!(r"(?:^|[\n\x22]|\\n|\dm)[ \t+-]*(?:\d+[\t:|] ?)?(?:export |ENV |set )?$")
            .is_match(before(self.texts, self.name.start, 32));
        let is_setting = self.is_variable() && self.operator() == b"=" && begins_line;
        if !is_quoted && !is_setting && self.is_code(span) {
            return false;
        }
        let is_only_words = pattern!(r"^[A-Za-z_./:\x80-\xff -]*$").is_match(value);
        let is_chosen = !is_only_words && !value.contains(&b' ');
        match class {
            Class::Password => {
                is_setting
                    || is_chosen
                    || (begins_line && self.is_plain_password(span))
                    || (self.is_variable() && !is_quoted)
                    || self.is_in_query()
            }
            Class::Token => looks_random(value) || (is_setting && value.len() >= 8),
            Class::AnyKey => looks_random(value),
        }
    }

    /// A call, a member, a type or another variable, where a literal would have had quotes.
    fn is_code(&self, span: &Range<usize>) -> bool {
        let value = &self.texts[span.clone()];
        let ends_statement =
            self.operator() != b"=" && matches!(self.texts.get(span.end), Some(b',' | b';' | b')' | b'<'));
        let is_type = self.operator().contains(&b':') && self.texts[span.end..].starts_with(b" =");
        ends_statement || is_type || is_expression(value) || !starts_word(self.texts, self.name.start)
    }
}

fn is_expression(value: &[u8]) -> bool {
    pattern!(concat!(
            r"^(?:[!(\[{/=:]|[*&][A-Za-z_.]+$|[A-Za-z_$][\w$]{0,30}(?:(?:[!?]?\.|::)[A-Za-z_$#][\w$]{0,30})*(?:[(\[]|\|\||\?\?)",
            r"|[A-Za-z_$][\w$]{0,30}(?:(?:[!?]?\.#?|::|->)[A-Za-z_$][\w$]{0,30})+!?$",
            r"|[A-Za-z][a-z]+\d{0,3}(?:[A-Z][a-z]+\d{0,3})+$|[A-Z]+(?:_[A-Z0-9]+)+$)"
        ))
.is_match(value)
}

/// A word that says what type a password has, or what became of it.
fn is_state(value: &[u8]) -> bool {
    pattern!(concat!(
        r"(?i)^(?:[a-z]+ed|boolean|number|object|unknown|callable|(?:in)?correct|invalid|missing|hidden|forgotten",
        r"|default|mandatory|strong|(?:too|not) [a-z ]+|(?:new|old|user)?pass(?:word|wd|phrase))$"
    ))
    .is_match(value)
}

/// A reference to the secret, a mask, a package's version, or what an example has in its place.
pub fn is_stand_in(value: &[u8]) -> bool {
    pattern!(concat!(
        r"(?i)^(?:\$[{(]|\$[a-z_]+$|\$(?-i:[A-Z0-9_]+)$|\{.*\}$|\{\{|<.*>$|<[a-z_-]+$|\[.*\]$|%\w+%$|%\(?\w*\)?s$|#\{|\*+$|x+$|\+.*\+$",
        r"|(?:your|my|some|insert|replace|enter|example|dummy|fake)[_ -][a-z_ -]*$|https?://|\.{0,2}/[a-z._/-]+$",
        r"|(?:true|false|null|none|undefined|required|optional|string|pass|pwd|password|secret|token|redacted)$)",
        r"|^[\^~<>=]{0,2}\d+\.\d+\.\d+(?:$|[-+ ])|\.\.\.|\*\*\*|xxxxx|\$\{"
    ))
    .is_match(value)
}

/// Long, without spaces, and changing between letters and digits, or between cases, more often than words do.
pub fn looks_random(value: &[u8]) -> bool {
    let changes = |test: fn(&u8, &u8) -> bool| value.windows(2).filter(|pair| test(&pair[0], &pair[1])).count();
    let to_digits = changes(|a, b| {
        a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric() && a.is_ascii_digit() != b.is_ascii_digit()
    });
    let to_capitals = changes(|a, b| a.is_ascii_lowercase() && b.is_ascii_uppercase());
    value.len() >= 16 && !value.contains(&b' ') && (to_digits >= 3 || (to_digits + to_capitals) * 5 >= value.len())
}
