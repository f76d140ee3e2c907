//! Whatever has digits in it. One in ten numbers passes a card's checksum, so shape and neighbours count too.

use std::ops::Range;

use super::context::{Cue, cue_before, follows_id, is_mentioned};
use super::groups::{self, Gap, Groups, Number, value};
use super::{Kind, Kinds, addresses, ibans, pattern, phones, secrets};
use crate::policies::redaction::escapes::{ends_in_escape, starts_word};

/// A local phone number has so many.
const FEWEST_DIGITS: usize = 7;
const LONGEST_PIN: usize = 8;

/// `starts` are where runs of digits begin.
pub fn find(texts: &[u8], starts: &[u32], kinds: Kinds, found: &mut impl FnMut(Range<usize>, Kind)) {
    let mut groups = Groups::new();
    // Where the search goes on for numbers and for passwords, and where the last phone number ended.
    let (mut from, mut next_word, mut last_phone) = (0, 0, None);
    for at in starts.iter().map(|at| *at as usize) {
        if at >= next_word && kinds.has(Kind::Secret) {
            secrets::in_prose(texts, at, &mut next_word).into_iter().for_each(|span| found(span, Kind::Secret));
        }
        if at < from {
            continue;
        }
        let iban = || kinds.has(Kind::Iban).then(|| ibans::find(texts, at)).flatten();
        let address = || kinds.has(Kind::IpAddress).then(|| addresses::find_v6(texts, at)).flatten();
        let mut finding = iban().map(|span| (span, Kind::Iban)).or_else(|| Some((address()?, Kind::IpAddress)));
        if finding.is_none()
            && let Some(start) = start_of_number(texts, at)
        {
            let digits = groups::read(texts, start, &mut groups);
            if let [only] = &groups[..]
                && kinds.has(Kind::Secret)
                && digits <= LONGEST_PIN
                && secrets::is_short_code(texts, &(start..only.end))
            {
                found(start..only.end, Kind::Secret);
            }
            finding = kinds
                .has(Kind::Card)
                .then(|| wrapped_card(texts, start, &groups, digits))
                .flatten()
                .map(|span| (span, Kind::Card));
            if finding.is_none() && digits < FEWEST_DIGITS && groups.len() < 4 {
                from = groups.last().map_or(from, |group| group.end);
                continue;
            }
            let is_listed = last_phone.is_some_and(|end| {
                matches!(texts.get(end..start), Some(b", " | b"; " | b" or " | b" and " | b"\",\"" | b"\", \""))
            });
            finding = finding.or_else(|| longest(texts, start, &groups, digits, kinds, is_listed));
        }
        if let Some((span, kind)) = finding {
            from = span.end;
            last_phone = (kind == Kind::Phone).then_some(from);
            found(span, kind);
        }
    }
}

/// Where a number begins in the run of digits at `at`, whose first may belong to an escape such as `%20`.
fn start_of_number(texts: &[u8], at: usize) -> Option<usize> {
    match texts[..at] {
        [.., b'0'..=b'9', b'.'] => None,
        [.., b'%']
        | [.., b'\\', b'u']
        | [.., b'\\', b'u', _, _, _]
        | [.., b'\\', b'u', _, _]
        | [.., b'\\', b'u', _] => {
            let digits = texts[at..].iter().take(5).take_while(|byte| byte.is_ascii_digit()).count();
            (at..at + digits).rfind(|start| ends_in_escape(&texts[..*start])).or(starts_word(texts, at).then_some(at))
        }
        _ => starts_word(texts, at).then_some(at),
    }
}

/// A number may run on into the next one, as a card does into its expiry date, so each group's end is tried.
fn longest(
    texts: &[u8],
    start: usize,
    groups: &Groups<'_>,
    mut digits: usize,
    kinds: Kinds,
    is_listed: bool,
) -> Option<(Range<usize>, Kind)> {
    if kinds.has(Kind::IpAddress)
        && let Some(span) = addresses::find_v4(texts, start, groups)
    {
        return Some((span, Kind::IpAddress));
    }
    for (index, last) in groups.iter().enumerate().rev() {
        if digits < FEWEST_DIGITS {
            break;
        }
        let number = Number { texts, span: start..last.end, groups: &groups[..=index], digits };
        digits -= last.digits.len();
        if last.gap == Some(Gap::Dot) {
            continue;
        }
        if !texts.get(last.end).is_some_and(u8::is_ascii_alphanumeric) {
            if kinds.has(Kind::Card) && is_card(&number) {
                return Some((number.span, Kind::Card));
            }
            if kinds.has(Kind::Ssn) && is_ssn(&number) {
                return Some((number.span, Kind::Ssn));
            }
        }
        if kinds.has(Kind::Phone)
            && let Some(span) = phones::find(&number, is_listed)
        {
            return Some((span, Kind::Phone));
        }
    }
    None
}

/// A card that a line break cuts in two. The rows of a table look the same, so words must lead up to it.
fn wrapped_card(texts: &[u8], start: usize, first_line: &Groups<'_>, mut digits: usize) -> Option<Range<usize>> {
    let end = first_line.last()?.end;
    let ends_line = matches!(texts[end..], [b'\r' | b'\n' | b'\\', ..] | [b' ' | b'-', b'\r' | b'\n' | b'\\', ..]);
    if !ends_line || !(4..=12).contains(&digits) {
        return None;
    }
    let line_break = pattern!(r"^[ -]?(?:\r?\n|(?:\\r)?\\n)[ \t>]{0,8}\d").find(&texts[end..])?;
    let mut second_line = Groups::new();
    groups::read(texts, end + line_break.end() - 1, &mut second_line);
    let mut groups = first_line.clone();
    groups.last_mut()?.gap = first_line[0].gap.or(second_line.first()?.gap).or(Some(Gap::Space));
    for group in second_line {
        if digits < 15 {
            digits += group.digits.len();
            groups.try_push(group).ok()?;
        }
    }
    let number = Number { texts, span: start..groups.last()?.end, groups: &groups, digits };
    let is_in_sentence = matches!(texts[..start], [.., b'a'..=b'z' | b':', b' '])
        && number.has_lengths(&[4; 4])
        && number.stands_alone();
    let is_whole = matches!(digits, 15 | 16) && !texts.get(number.span.end).is_some_and(u8::is_ascii_alphanumeric);
    (is_whole && is_card(&number) && (is_in_sentence || is_mentioned(texts, start, Kind::Card))).then_some(number.span)
}

fn is_card(number: &Number<'_>) -> bool {
    if number.digits < 12 || !passes_luhn(number) || number.is_series() || number.is_decimal() {
        return false;
    }
    let prefix = number.each_digit().take(4).fold(0, |value, digit| value * 10 + u32::from(digit));
    // The networks' first digits and lengths.
    let is_issued = matches!(
        (prefix, number.digits),
        (4000..=4999, 13 | 16 | 19)
            | (2221..=2720 | 5100..=5599, 16)
            | (1800 | 2131 | 3400..=3499 | 3700..=3799, 15)
            | (3000..=3059 | 3600..=3699 | 3800..=3999, 14 | 16)
            | (2200..=2204 | 3500..=3599 | 5000..=5099 | 5600..=6999, 16..=19)
    );
    let is_grouped = || match number.groups {
        [first, middle @ .., last] => {
            let is_spaced = number.gaps().all(|gap| matches!(gap, Gap::Space | Gap::Wide));
            let is_even = matches!(number.only_gap(), Some(Gap::Space | Gap::Dash | Gap::Dot));
            first.digits.len() == 4
                && middle.iter().all(|group| (3..=6).contains(&group.digits.len()))
                && last.digits.len() <= 6
                && (is_even || (is_spaced && !number.is_part_of_more()))
        }
        // An id of 64 bits is as long as the longest cards.
        _ => number.digits <= 16 || !follows_id(number.texts, number.span.start),
    };
    (is_issued && is_grouped())
        || ((is_issued || prefix >= 3000) && is_mentioned(number.texts, number.span.start, Kind::Card))
}

/// ISO/IEC 7812.
fn passes_luhn(number: &Number<'_>) -> bool {
    const DOUBLED: [u32; 10] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
    let values = number.each_digit().rev().enumerate();
    let weighed = values.map(|(index, value)| if index % 2 == 1 { DOUBLED[usize::from(value)] } else { value.into() });
    weighed.sum::<u32>().is_multiple_of(10)
}

fn is_ssn(number: &Number<'_>) -> bool {
    let is_grouped = number.has_lengths(&[3, 2, 4]);
    if !is_grouped && !number.has_lengths(&[9]) {
        return false;
    }
    let Number { texts, span, groups, .. } = number;
    let has_shape = || {
        let is_issued =
            groups.iter().all(|group| value(group.digits) > 0) && !matches!(value(groups[0].digits), 666 | 900..);
        let is_in_id = matches!(texts[..span.start], [.., b'0'..=b'9' | b'A'..=b'Z', b'-']);
        number.only_gap() == Some(Gap::Dash) && is_issued && !is_in_id && !number.is_part_of_more()
    };
    if is_grouped {
        has_shape() || is_mentioned(texts, span.start, Kind::Ssn)
    } else {
        cue_before(texts, span.start) == Some(Cue::Names(Kind::Ssn))
    }
}
