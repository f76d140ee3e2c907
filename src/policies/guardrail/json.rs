//! Shows checks a JSON result with its strings as the text that they are, and makes JSON of their replacement.

use serde::de::IgnoredAny;

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// JSON as its strings, keys too, each with what stands before it. The quotes belong to what is between the strings.
struct Pieces<'a> {
    strings: Vec<(&'a str, String)>,
    end: &'a str,
}

/// Reads a string of valid JSON up to its closing quote, and tells where that is. serde_json would refuse a lone
/// surrogate, which must not hide the rest from a check.
fn read_string(json: &str) -> Option<(String, usize)> {
    let (mut units, mut chars) = (Vec::new(), json.char_indices());
    loop {
        match chars.next()? {
            (at, '"') => return Some((String::from_utf16_lossy(&units), at)),
            (at, '\\') => units.push(match chars.next()?.1 {
                'u' => u16::from_str_radix(&json[at + 2..=chars.nth(3)?.0], 16).ok()?,
                'b' => 8,
                't' => 9,
                'n' => 10,
                'f' => 12,
                'r' => 13,
                itself => itself as u16,
            }),
            (_, other) => units.extend(&*other.encode_utf16(&mut [0; 2])),
        }
    }
}

/// Where `mark` begins in `text`, overlaps included. It begins with a quote.
fn places<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = usize> + 'a {
    text.match_indices('"').map(|(at, _)| at).filter(move |at| text[*at..].starts_with(mark))
}

impl<'a> Pieces<'a> {
    fn of(json: &'a str) -> Option<Self> {
        let (mut strings, mut end) = (Vec::new(), Some(json).filter(|json| is_json(json))?);
        while let Some((quote, _)) = end.match_indices('"').nth(usize::from(!strings.is_empty())) {
            let (before, rest) = end.split_at(quote + 1);
            let (string, length) = read_string(rest)?;
            strings.push((before, string));
            end = &rest[length..];
        }
        Some(Self { strings, end })
    }

    /// The JSON whose strings are what `edited` has between the same punctuation.
    fn refill(&self, edited: &str) -> Option<String> {
        let mut json = self.strings.first()?.0.to_owned();
        let mut rest = edited.strip_prefix(&json)?;
        for (index, (_, old)) in self.strings.iter().enumerate() {
            let (length, after) = match self.strings.get(index + 1) {
                // The string itself may hold what looks like the punctuation after it.
                Some((after, _)) => {
                    (places(rest, after).nth(places(&format!("{old}{after}"), after).count() - 1)?, *after)
                }
                None => (rest.strip_suffix(self.end)?.len(), self.end),
            };
            let quoted = serde_json::to_string(&rest[..length]).ok()?;
            json.extend([&quoted[1..quoted.len() - 1], after]);
            rest = &rest[length + after.len()..];
        }
        Some(json)
    }
}

/// `text` without its escapes, if it is JSON that has some.
pub fn unescaped(text: &[u16]) -> Option<Vec<u16>> {
    let text = text.contains(&b'\\'.into()).then(|| String::from_utf16_lossy(text))?;
    let Pieces { strings, end } = Pieces::of(&text)?;
    let pieces = strings.iter().flat_map(|(before, string)| [*before, string]);
    Some(pieces.chain([end]).flat_map(str::encode_utf16).collect())
}

/// `edited` with escapes, if it needs some and differs from the JSON `original` only within strings.
pub fn escaped(original: &[u16], edited: &[u16]) -> Option<Vec<u16>> {
    let [original, edited] = [original, edited].map(String::from_utf16_lossy);
    let pieces = Pieces::of(&original)?;
    // A string's own quotes and backslashes could pass for those of JSON.
    if !pieces.strings.iter().any(|(_, string)| string.contains(['"', '\\'])) && is_json(&edited) {
        return None;
    }
    Some(pieces.refill(&edited)?.encode_utf16().collect())
}
