//! Where to cut a text: at the end of a line if one is near, or else between words, and never inside a character.

use crate::policies::tokens;

/// How many units at the start of `text` fit in `max_tokens`.
pub fn head_length(text: &[u16], max_tokens: u64) -> usize {
    let fitting = tokens::fitting(text.iter().copied(), max_tokens);
    if fitting == text.len() {
        return fitting;
    }
    let splits_pair = fitting > 0 && (0xd800..0xdc00).contains(&text[fitting - 1]);
    fitting - back_to_a_break(text[..fitting].iter().rev()).unwrap_or(splits_pair.into())
}

/// How many units at the end of `text` fit in `max_tokens`.
pub fn tail_length(text: &[u16], max_tokens: u64) -> usize {
    let fitting = tokens::fitting(text.iter().rev().copied(), max_tokens);
    if fitting == text.len() {
        return fitting;
    }
    let tail = &text[text.len() - fitting..];
    let splits_pair = tail.first().is_some_and(|unit| (0xdc00..0xe000).contains(unit));
    fitting - back_to_a_break(tail.iter()).map_or(splits_pair.into(), |units| units + 1)
}

/// How far the nearest break is from the cut. A quarter of the excerpt may be given up for one.
fn back_to_a_break<'a>(from_the_cut: impl ExactSizeIterator<Item = &'a u16> + Clone) -> Option<usize> {
    let near = from_the_cut.clone().take(from_the_cut.len() / 4);
    b"\n ,".iter().find_map(|&mark| near.clone().position(|&unit| unit == u16::from(mark)))
}
