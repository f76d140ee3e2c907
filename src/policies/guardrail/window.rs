//! Decides what a check sees of a stream, and what may then go out.
//!
//! ```text
//!        gone out            │   held back
//!  ──────────┬───────────────┼──────────┬──────────────┬─────
//!            │ up to `hold`  │ released │    `hold`    │ a word that may go on
//!            └──────────────── the window ─────────────┘
//! ```
//!
//! A window holds only the model's own text, so no replacement is ever replaced again. Lengths are in UTF-16 units.

use std::ops::Range;

/// A border moves at most this far to fall between words, so that a check does not take half a word for a whole one.
const LONGEST_WORD: usize = 32;

/// What becomes of the oldest text that is held back: `kept` goes out, `dropped` gives way to `replacement`, and
/// `kept_after` goes out.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Settlement {
    pub kept: usize,
    pub dropped: usize,
    pub replacement: Vec<u16>,
    pub kept_after: usize,
}

/// A replacement would change text that has gone out.
#[derive(Debug, PartialEq, Eq)]
pub struct TooLate;

pub struct Window {
    hold: usize,
    /// The model's text since the last replacement.
    text: Vec<u16>,
    /// How much of it has gone out.
    released: usize,
    wanted: usize,
    is_complete: bool,
    /// Whether the next window begins where `text` does.
    reaches_back: bool,
}

fn is_space(unit: u16) -> bool {
    char::from_u32(unit.into()).is_some_and(char::is_whitespace)
}

/// `at`, or the start of the surrogate pair that it would split.
fn between_characters(text: &[u16], at: usize) -> usize {
    at - usize::from(at > 0 && (0xd800..0xdc00).contains(&text[at - 1]))
}

impl Window {
    pub fn new(hold: usize) -> Self {
        Self {
            hold,
            text: Vec::new(),
            released: 0,
            wanted: hold.saturating_add(1),
            is_complete: false,
            reaches_back: false,
        }
    }

    /// How much more text is worth waiting for.
    pub fn wanted(&self) -> usize {
        self.wanted
    }

    pub fn push(&mut self, text: &[u16], is_last: bool) {
        self.text.extend(text);
        self.is_complete = is_last;
        self.wanted = 1;
    }

    /// What to check now, unless that could release nothing. Text is judged as a whole before it is forgotten, which is
    /// at the reply's end and at each replacement. That finds what is too long for other windows.
    pub fn next(&self) -> Option<Range<usize>> {
        if self.is_complete {
            return Some(0..self.text.len());
        }
        let end = self.word_end(self.text.len());
        let start = if self.reaches_back { 0 } else { self.word_end(self.released.saturating_sub(self.hold)) };
        let spaces = self.text[start..self.released].iter().take_while(|unit| start > 0 && is_space(**unit)).count();
        (self.border(end) > self.released).then_some(start + spaces..end)
    }

    pub fn text(&self, window: Range<usize>) -> &[u16] {
        &self.text[window]
    }

    /// The checks have passed `window`, or have made `replaced` of it.
    pub fn settle(&mut self, window: Range<usize>, replaced: Option<&[u16]>) -> Result<Settlement, TooLate> {
        let (from, border) = (self.released, self.border(window.end));
        self.wanted = (self.hold / 2).max(1);
        self.reaches_back = false;
        let is_whole = window.start == 0;
        // A change that lies wholly in the overlap may be due to where the window begins.
        let change = replaced.and_then(|replaced| self.change(window, replaced));
        let Some((span, replacement)) = change.filter(|(span, _)| is_whole || span.end > from || span.start == from)
        else {
            self.released = border;
            return Ok(Settlement { kept: border - from, ..Settlement::default() });
        };
        if span.start < from {
            return Err(TooLate);
        }
        if span.end >= border && !self.is_complete {
            // What is left of a shortened text may only happen to begin like the phrase that was taken out.
            let shortening = span.len().saturating_sub(replacement.len());
            self.released = self.word_end(span.start.min(border.saturating_sub(shortening))).max(from);
            // More text may change the change. Waiting for half as much again keeps the work linear.
            self.wanted = self.wanted.max((self.text.len() - self.released) / 2);
            return Ok(Settlement { kept: self.released - from, ..Settlement::default() });
        }
        if !is_whole {
            (self.reaches_back, self.wanted) = (true, 0);
            return Ok(Settlement::default());
        }
        self.text.drain(..border);
        self.released = 0;
        let replacement = replacement.to_vec();
        Ok(Settlement { kept: span.start - from, dropped: span.len(), replacement, kept_after: border - span.end })
    }

    /// How far text may go out, once it has been checked up to `end`.
    fn border(&self, end: usize) -> usize {
        match end.checked_sub(self.hold) {
            _ if self.is_complete => end,
            Some(border) => self.word_end(border),
            None => 0,
        }
    }

    /// The end of the last word that is over by `at`, or else a place in a run that is too long for a word.
    fn word_end(&self, at: usize) -> usize {
        let ends_word = |place: &usize| {
            *place == 0 || self.text.get(*place).is_some_and(|unit| is_space(*unit) && !is_space(self.text[place - 1]))
        };
        (at.saturating_sub(LONGEST_WORD)..=at).rfind(ends_word).unwrap_or_else(|| between_characters(&self.text, at))
    }

    /// The shortest stretch outside which `replaced` is the same as `window`, and what stands in its place.
    fn change<'a>(&self, window: Range<usize>, replaced: &'a [u16]) -> Option<(Range<usize>, &'a [u16])> {
        // A check is given U+FFFD for a lone surrogate.
        let seen: Vec<u16> = String::from_utf16_lossy(self.text(window.clone())).encode_utf16().collect();
        let same = |(old, new): &(&u16, &u16)| old == new;
        let head = between_characters(&seen, seen.iter().zip(replaced).take_while(same).count());
        let tail = seen[head..].iter().rev().zip(replaced[head..].iter().rev()).take_while(same).count();
        let tail = tail - usize::from(tail > 0 && (0xdc00..0xe000).contains(&seen[seen.len() - tail]));
        (seen != replaced).then(|| (window.start + head..window.end - tail, &replaced[head..replaced.len() - tail]))
    }
}
