//! Literal search and replace on a file's bytes. LF and CRLF match each other, and nothing outside a match changes.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem::{self, Finder};
use memchr::{memchr, memchr_iter, memrchr};
use serde::Deserialize;

use super::error::EditProblem;
use super::read::BOM;
use super::spelling::as_seen;
use super::write::{MAX_EDIT_BYTES, TOO_LARGE_TO_EDIT};
use super::{FileError, Stop};

#[derive(Deserialize)]
pub struct Edit {
    pub search: String,
    pub replace: String,
    #[serde(default)]
    pub all: bool,
}

/// Applies each edit to the outcome of the one before, and gives the number of replacements.
pub(super) fn apply(content: &mut Vec<u8>, edits: &[Edit], stop: &Stop) -> Result<usize, FileError> {
    let mut replaced = 0;
    for (at, edit) in edits.iter().enumerate() {
        stop.check()?;
        replaced += apply_one(content, edit, |problem| FileError::Edit { number: at + 1, problem })?;
        if content.len() > MAX_EDIT_BYTES {
            return Err(TOO_LARGE_TO_EDIT);
        }
    }
    Ok(replaced)
}

fn apply_one(
    content: &mut Vec<u8>,
    edit: &Edit,
    refuse: impl Fn(EditProblem) -> FileError,
) -> Result<usize, FileError> {
    let start = if content.starts_with(BOM) { BOM.len() } else { 0 };
    let text = &content[start..];
    // The mark is not text, even where an edit quotes it.
    let [search, replace] = [&edit.search, &edit.replace]
        .map(|part| with_lf(part.as_bytes().strip_prefix(BOM).filter(|_| start > 0).unwrap_or(part.as_bytes())));
    if search.is_empty() {
        return Err(refuse(EditProblem::EmptySearch));
    }
    let haystack = if search.contains(&b'\n') { with_lf(text) } else { Cow::Borrowed(text) };
    let finder = Finder::new(&search);
    let first = finder.find(&haystack).ok_or_else(|| refuse(why_no_match(text, &search)))?;
    let is_unique = finder.find(&haystack[first + 1..]).is_none();
    if !is_unique && !edit.all {
        let count = finder.find_iter(&haystack).count();
        return Err(refuse(if count > 1 { EditProblem::Several(count) } else { EditProblem::Overlapping }));
    }

    let mut places = Places::new(text, haystack.len() < text.len());
    let mut writer = Writer::new(text, &search, &replace, edit);
    if is_unique {
        let place = places.of(first..first + search.len());
        let mut replacement = Vec::new();
        writer.write(&place, &mut replacement).map_err(refuse)?;
        drop(haystack);
        content.splice(start + place.start..start + place.end, replacement);
        return Ok(1);
    }
    let mut edited = Vec::with_capacity(content.len());
    edited.extend_from_slice(&content[..start]);
    let (mut copied, mut count) = (0, 0);
    for found in finder.find_iter(&haystack) {
        let place = places.of(found..found + search.len());
        edited.extend_from_slice(&text[copied..place.start]);
        writer.write(&place, &mut edited).map_err(&refuse)?;
        if edited.len() > MAX_EDIT_BYTES {
            return Err(TOO_LARGE_TO_EDIT);
        }
        (copied, count) = (place.end, count + 1);
    }
    edited.extend_from_slice(&text[copied..]);
    *content = edited;
    Ok(count)
}

/// Names a cause that reading the file would not show.
fn why_no_match(text: &[u8], search: &[u8]) -> EditProblem {
    if search.contains(&b'\n') && memchr(b'\n', text).is_none() && memchr(b'\r', text).is_some() {
        EditProblem::CarriageReturns
    } else if !search.is_ascii() && str::from_utf8(text).is_err() {
        EditProblem::Encoding
    } else {
        look_alike_line(text, search).map_or(EditProblem::NoMatch, EditProblem::LookAlike)
    }
}

/// A line of the text that holds one of the lines of `search`, but for characters that look the same.
fn look_alike_line(text: &[u8], search: &[u8]) -> Option<String> {
    const MAX_SEARCHED_BYTES: usize = 1 << 20;
    const MAX_SEARCHED_LINES: usize = 100;
    const MAX_QUOTED_BYTES: usize = 400;
    let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_SEARCHED_BYTES)?;
    let mut lines = str::from_utf8(search).ok()?.lines().take(MAX_SEARCHED_LINES);
    let missing = as_seen(lines.find(|line| !text.contains(line))?);
    let mut quotable = text.lines().filter(|line| line.len() <= MAX_QUOTED_BYTES);
    quotable.find(|line| as_seen(line).contains(&missing)).map(str::to_owned)
}

/// Turns each CRLF into LF.
fn with_lf(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr(b'\r', text).is_none() {
        return Cow::Borrowed(text);
    }
    let mut bare = Vec::with_capacity(text.len());
    let mut copied = 0;
    for at in memmem::find_iter(text, b"\r\n") {
        bare.extend_from_slice(&text[copied..at]);
        copied = at + 1;
    }
    bare.extend_from_slice(&text[copied..]);
    Cow::Owned(bare)
}

/// Takes ascending places in the result of [`with_lf`] back to the text that it was made from.
struct Places<'a> {
    returns: std::iter::Peekable<memmem::FindIter<'a, 'static>>,
    passed: usize,
}

impl<'a> Places<'a> {
    fn new(text: &'a [u8], was_changed: bool) -> Self {
        Self { returns: memmem::find_iter(if was_changed { text } else { &[] }, b"\r\n").peekable(), passed: 0 }
    }

    fn of(&mut self, place: Range<usize>) -> Range<usize> {
        let [start, end] = [place.start, place.end].map(|at| {
            while self.returns.next_if(|&next| next < at + self.passed).is_some() {
                self.passed += 1;
            }
            at + self.passed
        });
        start..end
    }
}

/// Writes the replacement for ascending places of a text, with the line endings that the text has there.
struct Writer<'a> {
    text: &'a [u8],
    lines: Vec<&'a [u8]>,
    /// The replacement's own, for a text that has no line ending yet.
    own_ending: &'static [u8],
    is_ascii: bool,
    is_utf8: Option<bool>,
    /// Where the latest place's line ends, and how. Remembered, so that a long line is searched once.
    line: Option<(usize, &'static [u8])>,
}

impl<'a> Writer<'a> {
    fn new(text: &'a [u8], search: &[u8], replace: &'a [u8], edit: &Edit) -> Self {
        Self {
            text,
            lines: replace.split(|&byte| byte == b'\n').collect(),
            own_ending: if edit.replace.contains("\r\n") { b"\r\n" } else { b"\n" },
            is_ascii: search.is_ascii() && replace.is_ascii(),
            is_utf8: None,
            line: None,
        }
    }

    fn write(&mut self, place: &Range<usize>, out: &mut Vec<u8>) -> Result<(), EditProblem> {
        let text = self.text;
        // In Shift JIS and its kin, a byte that looks like ASCII may be the second half of a character.
        let is_safe_anywhere = self.is_ascii && text[..place.start].last().is_none_or(u8::is_ascii);
        if !is_safe_anywhere && !*self.is_utf8.get_or_insert_with(|| str::from_utf8(text).is_ok()) {
            return Err(EditProblem::Encoding);
        }
        out.extend_from_slice(self.lines[0]);
        let mut matched = memchr_iter(b'\n', &text[place.clone()]).map(|at| ending_at(text, place.start + at));
        let mut ending = None;
        for at in 1..self.lines.len() {
            ending = matched.next().or(ending);
            out.extend_from_slice(ending.unwrap_or_else(|| self.ending_of_line(place.end)));
            out.extend_from_slice(self.lines[at]);
        }
        Ok(())
    }

    /// A last line that has no ending takes that of the line before it.
    fn ending_of_line(&mut self, at: usize) -> &'static [u8] {
        let text = self.text;
        let (end, ending) = self.line.filter(|&(end, _)| at <= end).unwrap_or_else(|| {
            let end = memchr(b'\n', &text[at..]).map(|distance| at + distance);
            let ending = end.or_else(|| memrchr(b'\n', text)).map_or(self.own_ending, |end| ending_at(text, end));
            (end.unwrap_or(text.len()), ending)
        });
        self.line = Some((end, ending));
        ending
    }
}

fn ending_at(text: &[u8], line_feed: usize) -> &'static [u8] {
    if text[..line_feed].ends_with(b"\r") { b"\r\n" } else { b"\n" }
}
