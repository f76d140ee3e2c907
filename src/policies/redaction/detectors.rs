//! What counts as sensitive, and where it stands in a text. Every search is linear in the text.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    ApiKey,
    PrivateKey,
    Email,
    Phone,
    Card,
    Iban,
}

/// Whether a candidate's letters and digits make a real number.
type Check = fn(&[u8]) -> bool;

#[derive(Clone)]
pub struct Detector {
    pub label: String,
    patterns: Vec<Regex>,
    check: Option<Check>,
    is_custom: bool,
}

const API_KEY: &str = concat!(
    r"(?-u)\b(?:(?:sk-|xai-|glpat-|xox[abeprs]-|github_pat_|whsec_|[sr]k_live_|[sr]k_test_)[\w-]{16,}",
    r"|(?:gh[pousr]_|hf_|gsk_|npm_)[A-Za-z0-9]{30,}|AIza[\w-]{35}|A[KS]IA[0-9A-Z]{16})"
);
/// Searched apart from the other keys: one that never ends would be read to the text's end for each key within it.
const WEB_TOKEN: &str = r"(?-u)\beyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+";
/// A whole key, or the lines that are left of one that was cut off.
const PRIVATE_KEY: &str = concat!(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
    r"(?:(?:-?[^-])*-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----|(?:[ \t\r\n]*[A-Za-z0-9+/=]{16,})+)"
);
const EMAIL: &str = r"[A-Za-z0-9_À-ÖØ-öø-ɏ][A-Za-z0-9._%+'À-ÖØ-öø-ɏ-]*@(?:[A-Za-z0-9À-ÖØ-öø-ɏ-]+\.)+[A-Za-z]{2,}";
/// International, North American, and national with a leading zero. Digits alone are too often something else.
const PHONE: &str = concat!(
    r"(?-u)(?:\+[1-9](?:[ .-]?\(?\d\)?){7,14}|(?:\b1[ .-])?(?:\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}",
    r"|\b0\d{1,4}[ -]\d{3,4}[ -]?\d{3,4}|\b0[1-9](?:[ .]\d\d){4})\b"
);
const CARD: &str = r"(?-u)\b[2-6]\d{3}(?:[ -]?\d){9,15}\b";
const IBAN: &str = r"(?-u)\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]){11,30}\b";
/// Bounds on what those three patterns find.
const LONGEST_NUMBER: usize = 64;
const FEWEST_DIGITS: u8 = 8;

impl Kind {
    pub const ALL: [Self; 6] = [Self::ApiKey, Self::PrivateKey, Self::Email, Self::Phone, Self::Card, Self::Iban];

    pub fn detector(self) -> &'static Detector {
        fn built(label: &str, patterns: &[&str], check: Option<Check>) -> Detector {
            Detector {
                label: label.into(),
                patterns: patterns.iter().map(|pattern| Regex::new(pattern).expect("the pattern is valid")).collect(),
                check,
                is_custom: false,
            }
        }
        static DETECTORS: [LazyLock<Detector>; 6] = [
            LazyLock::new(|| built("API_KEY", &[API_KEY, WEB_TOKEN], None)),
            LazyLock::new(|| built("PRIVATE_KEY", &[PRIVATE_KEY], None)),
            LazyLock::new(|| built("EMAIL", &[EMAIL], None)),
            LazyLock::new(|| built("PHONE", &[PHONE], Some(|digits| (8..=15).contains(&digits.len())))),
            LazyLock::new(|| built("CARD", &[CARD], Some(passes_luhn))),
            LazyLock::new(|| built("IBAN", &[IBAN], Some(passes_mod_97))),
        ];
        &DETECTORS[self as usize]
    }
}

impl Detector {
    pub fn custom(label: String, pattern: Regex) -> Self {
        Self { label, patterns: vec![pattern], check: None, is_custom: true }
    }

    pub fn find(&self, text: &Text<'_>, mut found: impl FnMut(Range<usize>)) {
        for pattern in &self.patterns {
            if let Some(check) = self.check {
                text.numbers().iter().for_each(|area| find_number(pattern, text.unescaped(), area, check, &mut found));
                continue;
            }
            // A user's pattern may mean the escapes themselves.
            let raw = (self.is_custom && text.blanked.is_some()).then_some(text.raw);
            let hits = raw.into_iter().chain([text.unescaped()]).flat_map(|text| pattern.find_iter(text));
            hits.filter(|hit| !hit.is_empty()).for_each(|hit| found(hit.range()));
        }
    }
}

/// Finds the numbers that start within `area`.
fn find_number(pattern: &Regex, text: &str, area: &Range<usize>, check: Check, found: &mut impl FnMut(Range<usize>)) {
    let text = up_to(text, area.end + LONGEST_NUMBER);
    let mut from = area.start;
    while let Some(hit) = pattern.find_at(text, from).filter(|hit| hit.start() < area.end) {
        from = hit.start() + 1;
        let is_fraction = matches!(text.as_bytes()[..hit.start()], [.., b'0'..=b'9', b'.']);
        if !is_fraction && let Some(length) = longest_valid(hit.as_str().as_bytes(), check) {
            from = hit.start() + length;
            found(hit.start()..from);
        }
    }
}

/// A text, with the work on it that detectors share.
pub struct Text<'a> {
    raw: &'a str,
    blanked: Option<String>,
    numbers: OnceCell<Vec<Range<usize>>>,
}

impl<'a> Text<'a> {
    pub fn new(raw: &'a str) -> Self {
        Self { raw, blanked: blank_escapes(raw), numbers: OnceCell::new() }
    }

    fn unescaped(&self) -> &str {
        self.blanked.as_deref().unwrap_or(self.raw)
    }

    /// The areas in which a phone number, card or IBAN could start. Their patterns have no literal for a fast
    /// search, so they share one, and it skips whatever has too few digits.
    fn numbers(&self) -> &[Range<usize>] {
        static ANY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&[PHONE, CARD, IBAN].join("|")).expect("the pattern is valid"));
        self.numbers.get_or_init(|| {
            let text = self.unescaped();
            let mut areas = Vec::new();
            for stretch in digit_rich(text.as_bytes()) {
                let text = up_to(text, stretch.end);
                let mut from = stretch.start;
                while let Some(hit) = ANY.find_at(text, from) {
                    from = hit.end();
                    areas.push(hit.range());
                }
            }
            areas
        })
    }
}

/// The text up to at least `end`.
fn up_to(text: &str, end: usize) -> &str {
    (end..text.len()).find_map(|end| text.get(..end)).unwrap_or(text)
}

/// Stretches that between them hold every place with `FEWEST_DIGITS` digits within `LONGEST_NUMBER` bytes.
fn digit_rich(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut stretches: Vec<Range<usize>> = Vec::new();
    let mut previous = 0;
    for (index, block) in bytes.chunks(LONGEST_NUMBER).enumerate() {
        let digits: u8 = block.iter().map(|byte| u8::from(byte.is_ascii_digit())).sum();
        if std::mem::replace(&mut previous, digits) + digits >= FEWEST_DIGITS {
            // A number may begin and end with other characters than digits, so a block more is taken on each side.
            let (start, end) = (index.saturating_sub(2) * LONGEST_NUMBER, (index + 2) * LONGEST_NUMBER);
            match stretches.last_mut() {
                Some(last) if last.end >= start => last.end = end,
                _ => stretches.push(start..end),
            }
        }
    }
    stretches
}

/// Tool results are often JSON, where the letter of an escape such as `\n` would join the word after it. This turns
/// each such escape into as many line breaks, if there is one.
fn blank_escapes(text: &str) -> Option<String> {
    let mut blanked: Option<String> = None;
    let mut end = 0;
    for start in memchr::memchr_iter(b'\\', text.as_bytes()) {
        let breaks = match text.as_bytes()[start + 1..] {
            _ if start < end => continue,
            [b'\\' | b'n' | b'r' | b't' | b'b' | b'f', ..] => "\n\n",
            [b'u', b'0', b'0', b'0' | b'1', digit, ..] if digit.is_ascii_hexdigit() => "\n\n\n\n\n\n",
            _ => continue,
        };
        blanked.get_or_insert_with(|| String::with_capacity(text.len())).extend([&text[end..start], breaks]);
        end = start + breaks.len();
    }
    blanked.map(|blanked| blanked + &text[end..])
}

/// A number may run on into the next one, as a card does into its expiry date, so each group's end is tried.
fn longest_valid(candidate: &[u8], check: Check) -> Option<usize> {
    let mut symbols = Vec::with_capacity(candidate.len());
    let mut longest = None;
    for (index, byte) in candidate.iter().enumerate().filter(|(_, byte)| byte.is_ascii_alphanumeric()) {
        symbols.push(*byte);
        if !candidate.get(index + 1).is_some_and(u8::is_ascii_alphanumeric) && check(&symbols) {
            longest = Some(index + 1);
        }
    }
    longest
}

/// ISO/IEC 7812.
fn passes_luhn(digits: &[u8]) -> bool {
    const DOUBLED: [u32; 10] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
    let values = digits.iter().rev().map(|digit| digit - b'0').enumerate();
    let sum = || values.map(|(index, value)| if index % 2 == 1 { DOUBLED[usize::from(value)] } else { value.into() });
    digits.len() >= 13 && sum().sum::<u32>().is_multiple_of(10)
}

/// ISO 13616.
fn passes_mod_97(symbols: &[u8]) -> bool {
    let remainder = || {
        let values = symbols[4..].iter().chain(&symbols[..4]).filter_map(|symbol| char::from(*symbol).to_digit(36));
        values.fold(0, |remainder, value| (remainder * if value < 10 { 10 } else { 100 } + value) % 97)
    };
    symbols.len() >= 15 && remainder() == 1
}
