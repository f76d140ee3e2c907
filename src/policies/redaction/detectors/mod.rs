//! What counts as sensitive, and where it stands in a text. Every search is linear in the text.
//!
//! A detector is a fast search for candidates, and rules that weigh each by its shape and by what stands round it.

mod addresses;
mod context;
mod emails;
mod groups;
mod ibans;
mod keys;
mod logins;
mod markup;
mod numbers;
mod phones;
mod private_keys;
mod secrets;
mod survey;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use regex::Regex;
use serde::Deserialize;

use self::survey::Survey;
use super::escapes::ends_in_escape;

/// Of two that find the same text, the earlier names it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    ApiKey,
    PrivateKey,
    Email,
    Phone,
    Card,
    Iban,
    Ssn,
    IpAddress,
    Secret,
}

impl Kind {
    pub const ALL: [Self; 9] = [
        Self::ApiKey,
        Self::PrivateKey,
        Self::Email,
        Self::Phone,
        Self::Card,
        Self::Iban,
        Self::Ssn,
        Self::IpAddress,
        Self::Secret,
    ];

    fn label(self) -> &'static str {
        ["API_KEY", "PRIVATE_KEY", "EMAIL", "PHONE", "CARD", "IBAN", "SSN", "IP_ADDRESS", "SECRET"][self as usize]
    }
}

#[derive(Clone, Copy)]
struct Kinds(u16);

impl Kinds {
    fn has(self, kind: Kind) -> bool {
        self.0 & 1 << kind as u16 != 0
    }
}

/// The number of a detector: a `Kind`, then the user's patterns, and then the user's functions.
pub type DetectorId = usize;

pub struct Detectors {
    kinds: Kinds,
    patterns: Vec<Regex>,
    labels: Vec<Arc<str>>,
}

impl Detectors {
    pub fn new(kinds: Vec<Kind>, patterns: Vec<(String, Regex)>, functions: Vec<String>) -> Self {
        let kinds = Kinds(kinds.into_iter().fold(0, |set, kind| set | 1 << kind as u16));
        let (labels, patterns): (Vec<_>, _) = patterns.into_iter().unzip();
        let own = Kind::ALL.iter().map(|kind| kind.label().into());
        Self { kinds, patterns, labels: own.chain(labels.into_iter().chain(functions).map(Arc::from)).collect() }
    }

    /// The user's function at `place`, if there is one.
    pub fn function(&self, place: usize) -> Option<DetectorId> {
        Some(Kind::ALL.len() + self.patterns.len() + place).filter(|id| *id < self.labels.len())
    }

    /// By `DetectorId`. The kinds that are not looked for are among them.
    pub fn labels(&self) -> &[Arc<str>] {
        &self.labels
    }

    /// Searches texts that are joined by NULs. No finding holds one. Findings may overlap, and come in any order.
    pub fn find(&self, texts: &str, found: &mut Vec<(Range<usize>, DetectorId)>) {
        let (bytes, kinds) = (texts.as_bytes(), self.kinds);
        let survey = Survey::of(bytes);
        for kind in Kind::ALL.into_iter().filter(|kind| kinds.has(*kind)) {
            let found = &mut |span| found.push((span, kind as usize));
            match kind {
                Kind::ApiKey => keys::find_api_keys(bytes, &survey.long_words, found),
                Kind::PrivateKey => private_keys::find(bytes, found),
                Kind::Email => emails::find(texts, found),
                Kind::Secret => secrets::find(bytes, found),
                Kind::Phone | Kind::Card | Kind::Iban | Kind::Ssn | Kind::IpAddress => {}
            }
        }
        numbers::find(bytes, &survey.numbers, kinds, &mut |span, kind| found.push((span, kind as usize)));
        if !self.patterns.is_empty() {
            self.find_patterns(texts, found);
        }
    }

    /// A user's pattern may mean the escapes themselves, or what they stand for, so it is shown both.
    fn find_patterns(&self, texts: &str, found: &mut Vec<(Range<usize>, DetectorId)>) {
        let mut start = 0;
        for text in texts.split('\0') {
            let blanked = match blank_escapes(text.as_bytes()) {
                Cow::Owned(bytes) => String::from_utf8(bytes).ok(),
                Cow::Borrowed(_) => None,
            };
            for (at, pattern) in self.patterns.iter().enumerate() {
                let views = [Some(text), blanked.as_deref()].into_iter().flatten();
                let hits = views.flat_map(|view| pattern.find_iter(view)).filter(|hit| !hit.is_empty());
                found.extend(hits.map(|hit| (start + hit.start()..start + hit.end(), Kind::ALL.len() + at)));
            }
            start += text.len() + 1;
        }
    }
}

/// The last letter or digit of an escape would join the word after it. This turns each escape into as many line breaks.
fn blank_escapes(text: &[u8]) -> Cow<'_, [u8]> {
    let mut blanked = Cow::Borrowed(text);
    for start in memchr::memchr3_iter(b'\\', b'%', b'[', text) {
        let length = match text[start..] {
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            [b'%', b'2', b'5', b'2', ..] | [b'%', b'2', b'5', b'3', b'A'..=b'F', ..] => 5,
            [b'%', ..] => 3,
            _ => 2 + text[start + 1..].iter().take(40).take_while(|byte| matches!(byte, b'0'..=b'9' | b';')).count(),
        };
        // Only a colour code is known by what stands before it.
        let from = if text[start] == b'[' { 0 } else { start };
        if text.get(from..start + length).is_some_and(ends_in_escape) {
            blanked.to_mut()[start..start + length].fill(b'\n');
        }
    }
    blanked
}

/// The last `length` bytes before `at`, or fewer if its text begins sooner.
fn before(texts: &[u8], at: usize, length: usize) -> &[u8] {
    let near = &texts[at.saturating_sub(length)..at];
    memchr::memrchr(0, near).map_or(near, |end| &near[end + 1..])
}

/// A regular expression over bytes, compiled on first use.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| {
            regex::bytes::RegexBuilder::new($source).unicode(false).build().expect("the pattern is valid")
        });
        &*PATTERN
    }};
}
pub(super) use pattern;
