//! Phone numbers, cards and IBANs. One in ten numbers passes a card's checksum, so shape and neighbours count too.

use std::ops::Range;

use regex::bytes::Regex;

use super::{Kind, before, blank_escapes, pattern};

/// International, North American, and national with a leading zero. Digits alone are too often something else.
const PHONE: &str = concat!(
    r"(?:\B\+[1-9](?:[ .-]?\(?\d\)?){7,14}|(?:\b1[ .-])?(?:\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}",
    r"|\b0[1-9]\d{0,3}[ -]\d{3,4}[ -]?\d{3,4}|\b0[1-9](?:[ .]\d\d){4})\b"
);
const CARD: &str = r"\b(?:[3-6]\d{3}|2[1-7]\d\d|1800)(?:[ -]?\d){8,15}\b";
const IBAN: &str = r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]){11,30}\b";
/// Bounds on what those three patterns find.
const LONGEST_NUMBER: usize = 64;
const FEWEST_DIGITS: u8 = 8;
/// How far before a number a word can say what it is.
const NEAR: usize = 48;

/// A candidate in its text.
struct Number<'a> {
    texts: &'a [u8],
    span: Range<usize>,
    /// Its letters and digits.
    symbols: &'a [u8],
}

type Rule = fn(&Number<'_>) -> bool;

pub fn find(texts: &[u8], kinds: &[Kind], found: &mut impl FnMut(Range<usize>, Kind)) {
    if !kinds.iter().any(|kind| matches!(kind, Kind::Phone | Kind::Card | Kind::Iban)) {
        return;
    }
    // The patterns have no literal for a fast search, so they share one, and it skips whatever has too few digits.
    for stretch in digit_rich(texts) {
        let mut view = blank_escapes(&texts[stretch.clone()]);
        for at in memchr::memchr_iter(b'_', &texts[stretch.clone()]) {
            view.to_mut()[at] = b'\n';
        }
        for area in pattern!(&[PHONE, CARD, IBAN].join("|")).find_iter(&view) {
            let view = &view[..view.len().min(area.end() + LONGEST_NUMBER)];
            for &kind in kinds {
                let (pattern, rule): (&Regex, Rule) = match kind {
                    Kind::Phone => (pattern!(PHONE), is_phone),
                    Kind::Card => (pattern!(CARD), is_card),
                    Kind::Iban => (pattern!(IBAN), is_iban),
                    _ => continue,
                };
                let mut from = area.start();
                while let Some(hit) = pattern.find_at(view, from).filter(|hit| hit.start() < area.end()) {
                    let start = stretch.start + hit.start();
                    let length = longest_valid(texts, start..start + hit.len(), rule);
                    from = hit.start() + length.unwrap_or(1);
                    length.into_iter().for_each(|length| found(start..start + length, kind));
                }
            }
        }
    }
}

/// Stretches that between them hold every place with `FEWEST_DIGITS` digits within `LONGEST_NUMBER` bytes.
fn digit_rich(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut stretches: Vec<Range<usize>> = Vec::new();
    let mut previous = 0;
    for (index, block) in bytes.chunks(LONGEST_NUMBER).enumerate() {
        let digits: u8 = block.iter().map(|byte| u8::from(byte.is_ascii_digit())).sum();
        if std::mem::replace(&mut previous, digits) + digits >= FEWEST_DIGITS {
            // A number may begin and end with other characters than digits, so a block more is taken on each side.
            let start = index.saturating_sub(2) * LONGEST_NUMBER;
            let end = bytes.len().min((index + 2) * LONGEST_NUMBER);
            match stretches.last_mut() {
                Some(last) if last.end >= start => last.end = end,
                _ => stretches.push(start..end),
            }
        }
    }
    stretches
}

/// A number may run on into the next one, as a card does into its expiry date, so each group's end is tried.
fn longest_valid(texts: &[u8], candidate: Range<usize>, rule: Rule) -> Option<usize> {
    if matches!(texts[..candidate.start], [.., b'0'..=b'9', b'.']) {
        return None;
    }
    let bytes = &texts[candidate.clone()];
    let mut symbols: Vec<u8> = bytes.iter().copied().filter(u8::is_ascii_alphanumeric).collect();
    for (index, _) in bytes.iter().enumerate().rev().filter(|(_, byte)| byte.is_ascii_alphanumeric()) {
        let span = candidate.start..candidate.start + index + 1;
        let ends_group = !bytes.get(index + 1).is_some_and(u8::is_ascii_alphanumeric);
        let is_whole = !matches!(texts[span.end..], [b'.', b'0'..=b'9', ..]);
        if ends_group && is_whole && rule(&Number { texts, span, symbols: &symbols }) {
            return Some(index + 1);
        }
        symbols.pop();
    }
    None
}

impl Number<'_> {
    fn text(&self) -> &[u8] {
        &self.texts[self.span.clone()]
    }

    fn groups(&self) -> impl Iterator<Item = &[u8]> {
        self.text().split(|byte| !byte.is_ascii_digit()).filter(|group| !group.is_empty())
    }

    fn follows(&self, words: &Regex) -> bool {
        words.is_match(before(self.texts, self.span.start, NEAR))
    }

    /// Three or more numbers of one length, each a small step from the last: years, ports or readings.
    fn is_series(&self) -> bool {
        let steps = || self.groups().zip(self.groups().skip(1));
        let is_step = |(a, b): (&[u8], &[u8])| {
            a.len() == b.len() && a.len() >= 4 && (1..=100).contains(&value(a).abs_diff(value(b)))
        };
        steps().all(is_step) && steps().count() >= 2
    }

    /// Whether its own separator joins it to further digits, as in an id or the row of a table.
    fn is_part_of_more(&self) -> bool {
        let Some(separator) = self.text().iter().rfind(|byte| !byte.is_ascii_digit()) else { return false };
        let left = matches!(&self.texts[..self.span.start], [.., b'0'..=b'9', byte] if byte == separator);
        let right = matches!(&self.texts[self.span.end..], [byte, b'0'..=b'9', ..] if byte == separator);
        // In a sentence, a number may well stand beside one other.
        if *separator == b' ' { left && right } else { left || right }
    }
}

fn value(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'))
}

fn is_phone(number: &Number<'_>) -> bool {
    let (text, digits) = (number.text(), number.symbols);
    let is_plausible = || match text {
        [b'+', ..] => {
            let is_decimal = text.iter().filter(|byte| **byte == b'.').count() == 1;
            // The added line of a diff, or a version's build.
            let is_date = pattern!(r"^\+(?:19|20)\d\d(?:-\d\d-\d\d|[01]\d[0-3]\d(?:\d{6})?$)").is_match(text);
            // North America and Russia have numbers of one length.
            let fits = if matches!(digits[0], b'1' | b'7') { digits.len() == 11 } else { true };
            fits && !is_decimal && !is_date && !digits.ends_with(b"000000")
        }
        [b'0', ..] => digits.len() >= 9 && !number.is_part_of_more(),
        _ => digits.len() >= 10 && digits[digits.len() - 10] >= b'2' && !number.is_part_of_more(),
    };
    (8..=15).contains(&digits.len())
        && !number.is_series()
        && (is_plausible() || number.follows(pattern!(r"(?i)phone|\b(?:tel|fax|mobile|cell|call|sms|whatsapp)\b")))
}

fn is_card(number: &Number<'_>) -> bool {
    let digits = number.symbols;
    if digits.len() < 12 || !passes_luhn(digits) || number.is_series() {
        return false;
    }
    // The networks' first digits and lengths.
    let is_issued = matches!(
        (value(&digits[..4]), digits.len()),
        (4000..=4999, 13 | 16 | 19)
            | (2221..=2720 | 5100..=5599, 16)
            | (1800 | 2131 | 3400..=3499 | 3700..=3799, 15)
            | (3000..=3059 | 3600..=3699 | 3800..=3999, 14 | 16)
            | (2200..=2204 | 3500..=3599 | 5000..=5099 | 5600..=6999, 16..=19)
    );
    let is_grouped =
        || pattern!(r"^(?:\d+|\d{4}(?: \d{3,6})+(?: \d\d?)?|\d{4}(?:-\d{3,6})+(?:-\d\d?)?)$").is_match(number.text());
    (is_issued && is_grouped())
        || (digits[0] >= b'3'
            && number.follows(pattern!(r"(?i)(?:\b|_|credit|debit)card|\b(?:cc|visa|amex|maestro)\b")))
}

/// ISO/IEC 7812.
fn passes_luhn(digits: &[u8]) -> bool {
    const DOUBLED: [u32; 10] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
    let values = digits.iter().rev().map(|digit| digit - b'0').enumerate();
    let weighed = values.map(|(index, value)| if index % 2 == 1 { DOUBLED[usize::from(value)] } else { value.into() });
    weighed.sum::<u32>().is_multiple_of(10)
}

/// ISO 13616. One in 97 digests passes its checksum too, so those in hexadecimal must have a real IBAN's length.
fn is_iban(number: &Number<'_>) -> bool {
    let symbols = number.symbols;
    let remainder = || {
        let values = symbols[4..].iter().chain(&symbols[..4]).filter_map(|symbol| char::from(*symbol).to_digit(36));
        values.fold(0, |remainder, value| (remainder * if value < 10 { 10 } else { 100 } + value) % 97)
    };
    let is_digest = || {
        let known = matches!(
            (&symbols[..2], symbols.len()),
            (b"AD", 24) | (b"AE", 23) | (b"BA" | b"EE", 20) | (b"BE", 16) | (b"DE", 22)
        );
        !known && symbols.iter().all(u8::is_ascii_hexdigit)
    };
    symbols.len() >= 15 && remainder() == 1 && !is_digest()
}
