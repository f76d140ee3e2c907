//! How a value is spelled where it stands: in a JSON string, in a URL, or after a terminal's colour code.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Whether a word can begin at `at`. An underscore parts words, and so does an escape that ends in a letter or digit.
pub fn starts_word(text: &[u8], at: usize) -> bool {
    !text[..at].last().is_some_and(u8::is_ascii_alphanumeric) || ends_in_escape(&text[..at])
}

pub fn ends_in_escape(text: &[u8]) -> bool {
    match text {
        [.., b'\\', b'n' | b'r' | b't' | b'b' | b'f'] => true,
        [.., b'\\', b'u', a, b, c, d] => [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit),
        _ => ends_in_percent_escape(text) || ends_in_colour_code(text),
    }
}

pub fn ends_in_percent_escape(text: &[u8]) -> bool {
    matches!(text, [.., b'%', b'2', b'5', b'0'..=b'7', low] | [.., b'%', b'0'..=b'7', low] if low.is_ascii_hexdigit())
}

/// Logs and source code spell the escape character out, and some drop it.
pub fn ends_in_colour_code(text: &[u8]) -> bool {
    let [code @ .., b'm' | b'K'] = text else { return false };
    let parameters = code.iter().rev().take(40).take_while(|byte| matches!(byte, b'0'..=b'9' | b';')).count();
    match &code[..code.len() - parameters] {
        [.., 0x1b, b'['] | [.., b'1', b'b' | b'B', b'['] => true,
        [.., b'['] => parameters > 0,
        _ => false,
    }
}

/// What `encodeURIComponent` escapes, and the apostrophe, which would end a quoted URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn url_encode(value: &str) -> Cow<'_, str> {
    utf8_percent_encode(value, RESERVED).into()
}

/// Nothing, unless encoding the result gives `text` again.
pub fn url_decode(text: &str) -> Option<String> {
    let value = percent_decode_str(text).decode_utf8().ok()?;
    (!value.contains('\0') && url_encode(&value) == text).then(|| value.into_owned())
}

pub fn needs_json_escapes(value: &str) -> bool {
    value.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\')
}

pub fn json_escape(value: &str) -> String {
    let quoted = serde_json::to_string(value).expect("a string serialises");
    quoted[1..quoted.len() - 1].to_owned()
}

pub fn json_unescape(text: &str) -> Option<String> {
    serde_json::from_str(&format!("\"{text}\"")).ok().filter(|value: &String| !value.contains('\0'))
}

/// JSON in a string of JSON doubles the backslashes, so there is a limit to following it.
const MAX_JSON_DEPTH: usize = 4;

/// Follows a text, to tell within how many JSON strings its end lies. The JSON may stand among prose, or be only a
/// few of a file's lines, so a quote opens a string only after what JSON has there.
#[derive(Default)]
pub struct JsonStrings {
    levels: [Level; MAX_JSON_DEPTH],
}

#[derive(Clone, Copy, Default)]
struct Level {
    open_brackets: usize,
    /// The last two bytes outside strings that are not white space, the latest first.
    last: [u8; 2],
    in_string: bool,
    in_escape: bool,
}

impl JsonStrings {
    pub fn read(&mut self, text: &[u8]) {
        text.iter().for_each(|byte| read(&mut self.levels, *byte));
    }

    pub fn depth(&self) -> usize {
        self.levels.iter().take_while(|level| level.in_string).count()
    }

    /// Whether the next byte belongs to the backslash before it.
    pub fn in_escape(&self) -> bool {
        self.levels.iter().any(|level| level.in_escape)
    }
}

fn read(levels: &mut [Level], byte: u8) {
    // A NUL parts the texts of a request.
    if byte == 0 {
        return levels.fill(Level::default());
    }
    let Some((level, inner)) = levels.split_first_mut() else { return };
    match byte {
        b'n' | b'r' | b't' if std::mem::take(&mut level.in_escape) => read(inner, b'\n'),
        _ if std::mem::take(&mut level.in_escape) => read(inner, byte),
        b'\\' if level.in_string => level.in_escape = true,
        b'"' | b'\n' if level.in_string => {
            level.in_string = false;
            inner.fill(Level::default());
        }
        _ if level.in_string => read(inner, byte),
        _ if byte.is_ascii_whitespace() => {}
        _ => {
            match (byte, level.last) {
                (b'{' | b'[', _) => level.open_brackets += 1,
                (b'}' | b']', _) => level.open_brackets = level.open_brackets.saturating_sub(1),
                (b'"', [b'{' | b'[', _] | [b':', b'"']) => level.in_string = true,
                (b'"', [b',', _]) => level.in_string = level.open_brackets > 0,
                _ => {}
            }
            level.last = [byte, level.last[0]];
        }
    }
}

/// `JsonStrings` for rising places in one text. It reads no further than it is asked to, which is seldom.
pub struct JsonCursor<'a> {
    text: &'a [u8],
    read: usize,
    strings: JsonStrings,
}

impl<'a> JsonCursor<'a> {
    pub fn new(text: &'a str, strings: JsonStrings) -> Self {
        Self { text: text.as_bytes(), read: 0, strings }
    }

    pub fn at(&mut self, place: usize) -> &JsonStrings {
        self.strings.read(&self.text[std::mem::replace(&mut self.read, place)..place]);
        &self.strings
    }

    pub fn finish(mut self) -> JsonStrings {
        self.at(self.text.len());
        self.strings
    }
}
