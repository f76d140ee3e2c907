//! Phone numbers. Some have a shape of their own, and the others are known by the words round them.

use std::ops::Range;

use super::context::{Cue, cue_before, has_phone_label_after, is_mentioned};
use super::groups::{Gap, Number};
use super::{Kind, pattern};
use crate::policies::redaction::escapes::starts_word;

/// The number with its sign, bracket and extension. `is_listed` says that it goes on a list of phone numbers.
pub fn find(number: &Number<'_>, is_listed: bool) -> Option<Range<usize>> {
    let Number { texts, span, digits, .. } = number;
    if !(7..=15).contains(digits) {
        return None;
    }
    let end = span.end + extension(&texts[span.end..]);
    if texts.get(end).is_some_and(u8::is_ascii_alphanumeric) {
        return None;
    }
    let closes = texts.get(number.groups[0].end) == Some(&b')') && number.groups.len() > 1;
    let (start, is_international) = match texts[..span.start] {
        [.., b'(', b'+'] if closes => (span.start - 2, true),
        [.., b'+', b'('] if closes => (span.start - 2, true),
        [.., b'+'] if starts_word(texts, span.start - 1) => (span.start - 1, true),
        [.., b'('] if closes => (span.start - 1, false),
        _ if closes => return None,
        _ => (span.start, false),
    };
    let is_phone = if is_international {
        *digits >= 8 && (has_international_shape(number) || is_mentioned(texts, start, Kind::Phone))
    } else {
        !number.begins_with_date()
            && (has_national_shape(number, closes) || is_called_one(number, start..end, is_listed))
    };
    (is_phone && !number.is_series()).then_some(start..end)
}

/// The length of the `x12` or ` ext. 12` that `text` begins with.
fn extension(text: &[u8]) -> usize {
    if !matches!(text, [b'x', ..] | [b' ', b'x', ..] | [b' ', b'e' | b'E', b'x', b't', ..]) {
        return 0;
    }
    pattern!(r"^(?: ?x| [eE]xt\.? ?)\d{1,6}\b")
        .find(text)
        .map(|found| found.end())
        .filter(|end| !matches!(text[*end..], [b'-' | b'.', b'0'..=b'9', ..]))
        .unwrap_or(0)
}

fn has_international_shape(number: &Number<'_>) -> bool {
    let first = number.groups[0].digits;
    // The added line of a diff, or a version's build.
    let is_stamp = matches!(first.len(), 8 | 14)
        && matches!(
            first,
            [b'1', b'9', _, _, b'0' | b'1', _, b'0'..=b'3', ..] | [b'2', b'0', _, _, b'0' | b'1', _, b'0'..=b'3', ..]
        );
    // North America and Russia have numbers of one length.
    let fits = if matches!(first[0], b'1' | b'7') { number.digits == 11 } else { first[0] != b'0' };
    fits && !is_stamp && number.gap_after() != Some(Gap::Dash) && !(number.groups.len() > 1 && first.len() > 10)
        && !number.is_decimal()
        && !(first.len() == 4 && number.begins_with_date())
        && number.each_digit().rev().take(6).any(|digit| digit != 0)
        // Only an even use of wide gaps is the number's own.
        && (number.gaps().all(|gap| gap != Gap::Wide) || number.gaps().skip(1).all(|gap| gap != Gap::Space))
}

fn has_national_shape(number: &Number<'_>, has_area_in_brackets: bool) -> bool {
    let (groups, digits) = (number.groups, number.digits);
    if digits < 9 || groups.len() < 2 {
        return false;
    }
    let first = groups[0].digits;
    let is_american = (number.has_lengths(&[3, 3, 4]) || (first == b"1" && number.has_lengths(&[1, 3, 3, 4])))
        && groups[groups.len() - 3].digits[0] >= b'2';
    let is_plain = || number.gaps().all(|gap| matches!(gap, Gap::Space | Gap::Dash));
    let rest_has = |lengths: Range<usize>| groups[1..].iter().all(|group| lengths.contains(&group.digits.len()));
    let has_shape = if is_american {
        let is_spread = number.only_gap() == Some(Gap::Wide) && number.stands_alone();
        is_spread || (!number.is_decimal() && number.gaps().all(|gap| !matches!(gap, Gap::Wide | Gap::Slash)))
    } else if has_area_in_brackets {
        (first.len() <= 3 || first[0] == b'0') && (10..=11).contains(&digits) && groups.len() == 3 && rest_has(3..6)
    } else if !matches!(first, [b'0', b'1'..=b'9', ..]) || first.len() > 5 {
        false
    } else if number.has_lengths(&[2; 5]) {
        matches!(number.only_gap(), Some(Gap::Space | Gap::Dot))
    } else {
        is_plain()
            && match groups.len() {
                2 => rest_has(6..9),
                3 if rest_has(3..5) => true,
                _ => (10..=11).contains(&digits) && first.len() >= 3 && rest_has(2..5) && number.stands_alone(),
            }
    };
    has_shape && !number.is_part_of_more()
}

fn is_called_one(number: &Number<'_>, span: Range<usize>, is_listed: bool) -> bool {
    let Number { texts, groups, digits, .. } = *number;
    let is_grouped = groups.len() > 1;
    // A wide gap parts it from the next column, unless it is spread out itself.
    let is_spread = number.gaps().any(|gap| gap == Gap::Wide) && number.only_gap().is_none();
    if number.is_decimal() || is_spread || matches!(number.gap_after(), Some(Gap::Dash | Gap::Dot)) {
        return false;
    }
    // Such as "1 200 000".
    let is_amount = || number.each_digit().rev().take(3).all(|digit| digit == 0) && groups[0].digits[0] != b'0';
    match cue_before(texts, span.start) {
        Some(Cue::Names(Kind::Phone)) => true,
        Some(Cue::HintsAtPhone) => {
            let is_led_to =
                || matches!(texts[..span.start], [.., b' ', b'a', b't', b' '] | [.., b' ', b'o', b'n', b' ']);
            // A time stamp has ten digits too, and begins with 1.
            let is_whole = matches!((digits, groups[0].digits[0]), (10, b'0' | b'2'..) | (11, b'0' | b'1'));
            let is_assigned = texts[..span.start].iter().rev().take(3).any(|byte| *byte == b'=');
            !is_amount() && !is_assigned && (is_grouped || is_whole || is_led_to())
        }
        _ if is_listed => true,
        // A browser's version, as in "Chrome/39.0.2171.59 Mobile".
        _ if texts[..span.start].ends_with(b"/") && number.only_gap() == Some(Gap::Dot) => false,
        _ => has_phone_label_after(texts, span.end) && (is_grouped || digits >= 10) && !is_amount(),
    }
}
