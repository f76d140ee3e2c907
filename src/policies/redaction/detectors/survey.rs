//! One vectorised pass over the texts, which tells the detectors that have no literal to search for where to look.

use std::ops::Range;

use wide::u8x16;

const BLOCK: usize = 64;
/// Every key has a run of so many letters, digits, dashes and underscores.
const LONG_WORD: usize = 19;

#[derive(Default)]
pub struct Survey {
    /// The start of each run of digits, but for short numbers that stand alone.
    pub numbers: Vec<u32>,
    /// The runs of `LONG_WORD` or more.
    pub long_words: Vec<Range<usize>>,
}

/// A bit for each byte of a block.
#[derive(Clone, Copy, Default)]
struct Classes {
    digits: u64,
    in_word: u64,
}

impl Classes {
    fn of(block: &[u8; BLOCK]) -> Self {
        let mut classes = Self::default();
        for (at, lane) in block.as_chunks::<16>().0.iter().enumerate() {
            let bytes = u8x16::from(*lane);
            let within = |bytes: u8x16, first: u8, last: u8| {
                let offsets = bytes - u8x16::splat(first);
                offsets.min(u8x16::splat(last - first)).simd_eq(offsets)
            };
            let digits = within(bytes, b'0', b'9');
            let letters = within(bytes | u8x16::splat(0x20), b'a', b'z');
            let joiners = bytes.simd_eq(u8x16::splat(b'_')) | bytes.simd_eq(u8x16::splat(b'-'));
            classes.digits |= u64::from(digits.to_bitmask()) << (at * 16);
            classes.in_word |= u64::from((digits | letters | joiners).to_bitmask()) << (at * 16);
        }
        classes
    }
}

impl Survey {
    pub fn of(texts: &[u8]) -> Self {
        let (blocks, rest) = texts.as_chunks::<BLOCK>();
        let mut last = [0; BLOCK];
        last[..rest.len()].copy_from_slice(rest);
        let mut survey = Self::default();
        let (mut earlier, mut here) = (Classes::default(), Classes::of(blocks.first().unwrap_or(&last)));
        for index in 0..=blocks.len() {
            let later = Classes::of(blocks.get(index + 1).unwrap_or(&last));
            let later = if index < blocks.len() { later } else { Classes::default() };
            if here.digits != 0 {
                survey.note_numbers(index * BLOCK, earlier, here, later);
            }
            survey.note_long_words(index * BLOCK, here.in_word, later.in_word);
            (earlier, here) = (here, later);
        }
        survey
    }

    fn note_numbers(&mut self, offset: usize, earlier: Classes, here: Classes, later: Classes) {
        let digit_in = |bytes: u32| here.digits >> bytes | later.digits << (64 - bytes);
        let word_in = |bytes: u32| here.in_word >> bytes | later.in_word << (64 - bytes);
        let follows_word = here.in_word << 1 | earlier.in_word >> 63;
        let goes_on = word_in(1) & (word_in(2) | !digit_in(1)) | digit_in(2) | digit_in(3) | digit_in(4) | digit_in(5);
        let mut starts = here.digits & !(here.digits << 1 | earlier.digits >> 63) & (follows_word | goes_on);
        while starts != 0 {
            self.numbers.push(offset as u32 + starts.trailing_zeros());
            starts &= starts - 1;
        }
    }

    fn note_long_words(&mut self, offset: usize, here: u64, later: u64) {
        let mut runs = u128::from(later) << 64 | u128::from(here);
        for step in [1, 2, 4, 8, LONG_WORD - 16] {
            runs &= runs >> step;
        }
        // Each bit that is left has a long word ahead of it.
        let mut runs = runs as u64;
        while runs != 0 {
            let first = runs.trailing_zeros();
            let start = offset + first as usize;
            let end = start + (runs >> first).trailing_ones() as usize + LONG_WORD - 1;
            match self.long_words.last_mut() {
                Some(last) if last.end >= start => last.end = end,
                _ => self.long_words.push(start..end),
            }
            runs &= runs.wrapping_add(1 << first);
        }
    }
}
