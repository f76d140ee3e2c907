//! The value that XML or HTML gives to a name.

use std::ops::Range;

use super::{before, pattern};

/// The text of `<password>…</password>`, if it is one word.
pub fn element_text(texts: &[u8], name: &Range<usize>) -> Option<Range<usize>> {
    let tag = pattern!(r"^(?: [^<>\x00]{1,200})?>(?:<!\[CDATA\[)?");
    pattern!(r"<(?:\w+:)?$").is_match(before(texts, name.start, 16)).then_some(())?;
    let start = name.end + tag.find(&texts[name.end..])?.end();
    let end = start + pattern!(r"^[^\x00-\x20<]{1,200}?(?:<\\?/|\]\]>)").find(&texts[start..])?.end();
    Some(start..end - if texts[..end].ends_with(b"</") { 2 } else { 3 })
}

/// The word after the tags that end a label, as in `<b>Password:</b> …` or in a table's next cell, if it has a digit.
pub fn labelled_word(texts: &[u8], name_end: usize) -> Option<Range<usize>> {
    let tags = pattern!(r"^:?(?:(?:\s|\\n|&nbsp;){0,24}</?[a-z]{1,6}(?: [^<>\x00]*)?>){1,5}:?(?: |&nbsp;){0,4}");
    let near = &texts[name_end..texts.len().min(name_end + 400)];
    let tags = tags.find(near)?.as_bytes();
    pattern!(r"^:|>:|</(?:td|th|dt)>").is_match(tags).then_some(())?;
    let start = name_end + tags.len();
    let word = pattern!(r#"^[^\x00-\x20<"\\]{1,200}"#).find(&texts[start..])?.as_bytes();
    word.iter().any(u8::is_ascii_digit).then(|| start..start + word.len())
}
