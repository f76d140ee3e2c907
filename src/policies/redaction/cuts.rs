//! Where a tool may cut a text that redaction has yet to see. Half of a key, or a password without its name, is not found.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memchr;

use super::detectors::{Detectors, Kind, pattern};
use super::findings::{covers, detect};

/// How far beyond a cut a value is followed. An RSA key of 4,096 bits fits.
pub const REACH: usize = 4096;
const LONGEST_WORD: usize = 128;
/// By how much a piece grows while it lacks the words that tell what a value is, and how often.
const STEP: usize = 32;
const MAX_STEPS: usize = 12;

/// Moves a cut back out of a word, which keeps most values whole that only the user's own patterns know.
pub fn word_start(text: &[u8], at: usize) -> usize {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let length = text[..at].iter().rev().take(LONGEST_WORD).take_while(|byte| in_word(byte)).count();
    if text.get(at).is_some_and(in_word) && length < LONGEST_WORD.min(at) { at - length } else { at }
}

/// Widens a piece that begins or ends within the first line of `text`, until its values are found in it alone.
pub fn widen(text: &[u8], piece: Range<usize>) -> Range<usize> {
    static DETECTORS: LazyLock<Detectors> = LazyLock::new(|| Detectors::new(Kind::ALL.into(), vec![], vec![]));
    let offset = piece.start.saturating_sub(REACH);
    let near = &text[offset..text.len().min(piece.end + REACH)];
    let line = &near[..memchr(b'\n', near).unwrap_or(near.len())];
    let (mut start, mut end) = (piece.start - offset, line.len().min(piece.end - offset));
    if start >= end || end - start == line.len() {
        return piece;
    }
    // It keeps every place, so each byte that is not UTF-8 becomes one sign.
    let line: String = line.utf8_chunks().flat_map(|run| [run.valid(), &"???"[..run.invalid().len()]]).collect();
    let values = detect(&DETECTORS, &line);
    for _ in 0..MAX_STEPS {
        start = (0..=start).rfind(|at| line.is_char_boundary(*at)).unwrap_or(0);
        end = (end..line.len()).find(|at| line.is_char_boundary(*at)).unwrap_or(line.len());
        let found = detect(&DETECTORS, &line[start..end]);
        let within = values.iter().map(|(value, _)| value).filter(|value| value.start < end && value.end > start);
        let mut lost = within.filter(|it| !covers(&found, &(it.start.max(start) - start..it.end.min(end) - start)));
        let Some(value) = lost.next() else { break };
        if value.start < start || value.end > end {
            (start, end) = (start.min(value.start), end.max(value.end));
        } else if start > 0 && value.start - start <= end - value.end || end == line.len() {
            start = start.saturating_sub(STEP);
        } else {
            (start, end) = (start.saturating_sub(STEP), line.len().min(end + STEP));
        }
    }
    offset + start..piece.end.max(offset + end)
}

/// The line at the start of `text`, if it ends a private key. The key's short last line is known only beside it.
pub fn key_footer(text: &[u8]) -> Option<&[u8]> {
    // Most calls end here, and so never compile the pattern.
    text.trim_ascii_start().starts_with(b"-----END ").then_some(())?;
    pattern!(r"^[ \t]{0,64}-----END [A-Z0-9 ]{0,20}PRIVATE KEY-----(?:\r?\n|$)").find(text).map(|line| line.as_bytes())
}
