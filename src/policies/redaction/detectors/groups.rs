//! Reads a number as people write it: groups of digits, with spaces of any kind, dashes, dots or brackets between.

use std::ops::Range;

use arrayvec::ArrayVec;

/// No number that is looked for has more.
const MOST_DIGITS: usize = 19;
const MOST_GROUPS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Gap {
    Space,
    /// Two or three spaces, which may as well part a table's columns.
    Wide,
    Dash,
    Dot,
    Slash,
    Bracket,
}

#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub digits: &'a [u8],
    pub end: usize,
    /// What joins it to the next group, if there is one.
    pub gap: Option<Gap>,
}

pub type Groups<'a> = ArrayVec<Group<'a>, MOST_GROUPS>;

/// The length of the space that `text` begins with, or 0.
pub fn space(text: &[u8]) -> usize {
    match text {
        [b' ', ..] => 1,
        [0xc2, 0xa0, ..] => 2,
        [0xe2, 0x80, 0x80..=0x8b | 0xaf, ..] | [0xe3, 0x80, 0x80, ..] => 3,
        [b'\\', b'u', b'0', b'0', b'a' | b'A', b'0', ..]
        | [b'\\', b'u', b'2', b'0', b'2', b'f' | b'F', ..]
        | [b'&', b'n', b'b', b's', b'p', b';', ..] => 6,
        _ => 0,
    }
}

/// The gap that `text` begins with and its length, if a digit follows it.
fn gap(text: &[u8]) -> Option<(Gap, usize)> {
    let (mut gap, mut at) = (None, 0);
    for _ in 0..3 {
        let (piece, length) = match text[at..] {
            [b'-', ..] => (Gap::Dash, 1),
            [0xe2, 0x80, 0x90..=0x95, ..] | [0xe2, 0x88, 0x92, ..] => (Gap::Dash, 3),
            [b'.', ..] => (Gap::Dot, 1),
            [b'/', ..] => (Gap::Slash, 1),
            [b'(' | b')', ..] => (Gap::Bracket, 1),
            _ => (Gap::Space, Some(space(&text[at..])).filter(|length| *length > 0)?),
        };
        gap = Some(match (gap, piece) {
            (None, _) => piece,
            (Some(Gap::Bracket), _) | (_, Gap::Bracket) => Gap::Bracket,
            (Some(Gap::Space | Gap::Wide), Gap::Space) => Gap::Wide,
            (Some(Gap::Space), Gap::Dash | Gap::Slash) if space(&text[at + length..]) > 0 => piece,
            (Some(mark @ (Gap::Dash | Gap::Slash)), Gap::Space) => mark,
            _ => return None,
        });
        at += length;
        if text.get(at)?.is_ascii_digit() {
            return gap.map(|gap| (gap, at));
        }
    }
    None
}

/// Reads the groups from `start` on, as far as one number could reach, and counts their digits.
pub fn read<'a>(texts: &'a [u8], start: usize, groups: &mut Groups<'a>) -> usize {
    let (mut at, mut digits) = (start, 0);
    groups.clear();
    while !groups.is_full() {
        let length = texts[at..].iter().take(MOST_DIGITS + 1).take_while(|byte| byte.is_ascii_digit()).count();
        if digits + length > MOST_DIGITS {
            break;
        }
        digits += length;
        let end = at + length;
        let next = gap(&texts[end..]);
        groups.push(Group { digits: &texts[at..end], end, gap: next.map(|(gap, _)| gap) });
        let Some((_, length)) = next else { break };
        at = end + length;
    }
    digits
}

/// Some groups that may be one number.
pub struct Number<'a> {
    pub texts: &'a [u8],
    /// From its first digit to its last.
    pub span: Range<usize>,
    pub groups: &'a [Group<'a>],
    pub digits: usize,
}

pub fn value(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'))
}

impl Number<'_> {
    pub fn each_digit(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.groups.iter().flat_map(|group| group.digits).map(|digit| digit - b'0')
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.groups[..self.groups.len() - 1].iter().filter_map(|group| group.gap)
    }

    pub fn has_lengths(&self, lengths: &[usize]) -> bool {
        self.groups.len() == lengths.len()
            && self.groups.iter().zip(lengths).all(|(group, length)| group.digits.len() == *length)
    }

    /// The gap that stands between all of its groups.
    pub fn only_gap(&self) -> Option<Gap> {
        self.gaps().next().filter(|first| self.gaps().all(|gap| gap == *first))
    }

    /// What joins it to a number before it.
    pub fn gap_before(&self) -> Option<Gap> {
        let start = self.span.start;
        let digit = (start.saturating_sub(7)..start).rfind(|at| self.texts[*at].is_ascii_digit())?;
        gap(&self.texts[digit + 1..]).map(|(gap, _)| gap)
    }

    pub fn gap_after(&self) -> Option<Gap> {
        self.groups.last()?.gap
    }

    /// Whether its own separator joins it to further digits, as in an id or the row of a table.
    pub fn is_part_of_more(&self) -> bool {
        let Some(own) = self.gaps().last() else { return false };
        let (left, right) = (self.gap_before() == Some(own), self.gap_after() == Some(own));
        // In a sentence, a number may well stand beside one other.
        if own == Gap::Space { left && right } else { left || right }
    }

    pub fn stands_alone(&self) -> bool {
        self.gap_after().is_none() && self.gap_before().is_none()
    }

    /// Three or more numbers of one length, each a small step from the last: years, ports or readings.
    pub fn is_series(&self) -> bool {
        self.groups.len() >= 3
            && self.groups.windows(2).all(|pair| {
                let (a, b) = (pair[0].digits, pair[1].digits);
                a.len() == b.len() && a.len() >= 4 && (1..=100).contains(&value(a).abs_diff(value(b)))
            })
    }

    pub fn is_decimal(&self) -> bool {
        self.gaps().filter(|gap| *gap == Gap::Dot).count() == 1 && self.gaps().all(|gap| gap != Gap::Bracket)
    }

    pub fn begins_with_date(&self) -> bool {
        let is_year = |group: &Group<'_>| matches!(group.digits, [b'1', b'9', _, _] | [b'2', b'0', _, _]);
        let is_day = |group: &Group<'_>| group.digits.len() <= 2 && value(group.digits) <= 31;
        match self.groups {
            [a, b, c, ..] => is_day(b) && ((is_year(a) && is_day(c)) || (is_day(a) && is_year(c))),
            [a, b] => is_year(a) && is_year(b),
            _ => false,
        }
    }
}
