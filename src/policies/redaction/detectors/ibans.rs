//! IBANs, by ISO 13616.

use std::ops::Range;

use super::groups::space;
use crate::policies::redaction::escapes::starts_word;

const SHORTEST: usize = 15;
const LONGEST: usize = 34;

/// The countries of the IBAN registry, by the length of their numbers from `SHORTEST` on.
const COUNTRIES: [&str; 19] = [
    "NO",
    "BE",
    "",
    "DK FI FK FO GL NL SD",
    "MK SI",
    "AT BA EE KZ LT LU MN XK",
    "CH HR LI LV",
    "BG BH CR DE GB GE IE ME RS VA",
    "AE GI IL IQ OM SO TL",
    "AD CZ ES MD PK RO SA SE SK TN VG",
    "LY PT ST",
    "IS TR",
    "BI DJ FR GR IT MC MR SM",
    "AL AZ BY CY DO GT HN HU LB NI PL SV",
    "BR EG PS QA UA",
    "JO KW MU YE",
    "MT SC",
    "LC",
    "RU",
];

/// The IBAN whose check digits are at `at`. It may run on into the next word, so each group's end is tried.
pub fn find(texts: &[u8], at: usize) -> Option<Range<usize>> {
    let start = at.checked_sub(2)?;
    let head = texts.get(start..at + 2)?;
    if !(head[..2].iter().all(u8::is_ascii_alphabetic) && head[3].is_ascii_digit() && starts_word(texts, start)) {
        return None;
    }
    let append = |remainder: u32, symbol: &u8| {
        let value = char::from(*symbol).to_digit(36).unwrap_or(0);
        (remainder * if value < 10 { 10 } else { 100 } + value) % 97
    };
    let (mut end, mut remainder, mut found) = (at + 2, 0, None);
    // One in 97 of anything passes the checksum. Only in capitals, and not as hexadecimal, is that enough.
    let mut is_capitals = !head.iter().any(u8::is_ascii_lowercase);
    let mut is_digest = head.iter().all(u8::is_ascii_hexdigit);
    for length in 5..=LONGEST {
        end += if texts.get(end) == Some(&b'-') && length % 4 == 1 { 1 } else { space(&texts[end..]) };
        is_capitals &= texts[end - 1] != b'-';
        let Some(symbol) = texts.get(end).filter(|byte| byte.is_ascii_alphanumeric()) else { break };
        remainder = append(remainder, symbol);
        is_capitals &= !symbol.is_ascii_lowercase();
        is_digest &= symbol.is_ascii_hexdigit();
        end += 1;
        let ends_group = !texts.get(end).is_some_and(u8::is_ascii_alphanumeric);
        if length >= SHORTEST && ends_group && head.iter().fold(remainder, append) == 1 {
            let mut countries = COUNTRIES.get(length - SHORTEST).into_iter().flat_map(|each| each.split(' '));
            if countries.any(|country| country.as_bytes().eq_ignore_ascii_case(&head[..2])) {
                return Some(start..end);
            }
            found = (is_capitals && !is_digest).then_some(start..end).or(found);
        }
    }
    found
}
