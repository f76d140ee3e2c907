//! The sensitive values in a request: what the detectors find, and every other place where the same values stand.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashSet;

use super::detectors::{DetectorId, Detectors, Kind};
use super::escapes::{JsonCursor, JsonStrings, json_unescape, starts_word, url_decode};
use super::recurrences::Spellings;

pub type Spans = Vec<(Range<usize>, DetectorId)>;

pub struct Finding<'a> {
    pub span: Range<usize>,
    pub detector: DetectorId,
    /// Without the escapes of the place where it stands.
    pub value: Cow<'a, str>,
    pub is_url_encoded: bool,
}

/// The findings in order. `known` are values that were redacted before.
pub fn find<'a, 'k>(
    detectors: &Detectors,
    texts: &'a str,
    known: impl Iterator<Item = (&'k str, DetectorId)>,
) -> Vec<Finding<'a>> {
    let mut spans = detect(detectors, texts);
    let findings = read(texts, &spans, &HashSet::default());
    let found = findings.iter().map(|finding| (&*finding.value, finding.detector));
    let mut spellings = Spellings::for_texts(texts);
    found.for_each(|(value, detector)| spellings.add(value, detector));
    known.for_each(|(value, detector)| spellings.add(value, detector));
    let mut recurrences = spellings.find(texts, &spans);
    let encoded: HashSet<_> = recurrences.iter().filter(|each| each.2).map(|each| each.0.clone()).collect();
    recurrences.retain(|(span, _, is_encoded)| *is_encoded || !covers(&spans, span));
    if recurrences.is_empty() {
        return findings;
    }
    spans.extend(recurrences.into_iter().map(|(span, detector, _)| (span, detector)));
    merge(&mut spans);
    read(texts, &spans, &encoded)
}

/// What the detectors find, in order and without overlaps.
pub fn detect(detectors: &Detectors, texts: &str) -> Spans {
    let mut spans = Vec::new();
    detectors.find(texts, &mut spans);
    spans.sort_unstable_by_key(|(span, _)| span.start);
    let mut json = JsonCursor::new(texts, JsonStrings::default());
    for (span, _) in &mut spans {
        // The `n` of `\nann@example.com` is a line break in JSON, and part of the name anywhere else.
        if texts[..span.start].ends_with('\\') && json.at(span.start).in_escape() {
            span.start = off_escape(texts, span.start).min(span.end);
        }
    }
    spans.retain(|(span, _)| !span.is_empty());
    merge(&mut spans);
    spans
}

/// Where a value begins that was found at the letter of an escape. An escaped letter belongs to it, with its word.
fn off_escape(texts: &str, at: usize) -> usize {
    let code = texts.get(at..at + 5).and_then(|escape| u32::from_str_radix(escape.strip_prefix('u')?, 16).ok());
    match code.map(char::from_u32) {
        Some(Some(letter)) if letter.is_alphabetic() => {
            let in_word = |start: &usize| !starts_word(texts.as_bytes(), *start);
            at - 1 - (at.saturating_sub(64)..at).rev().take_while(in_word).count().min(at - 1)
        }
        Some(_) => at + 5,
        None => at + texts[at..].chars().next().map_or(0, char::len_utf8),
    }
}

/// Sorts spans. Those that overlap become one, so that no part of either is left.
fn merge(spans: &mut Spans) {
    spans.sort_by_key(|(span, detector)| (span.start, Reverse(span.end), *detector));
    spans.dedup_by(|(later, _), (earlier, _)| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
}

pub fn covers(spans: &Spans, inner: &Range<usize>) -> bool {
    let after = spans.partition_point(|(span, _)| span.start <= inner.start);
    after > 0 && spans[after - 1].0.end >= inner.end
}

fn read<'a>(texts: &'a str, spans: &Spans, encoded: &HashSet<Range<usize>>) -> Vec<Finding<'a>> {
    let mut json = JsonCursor::new(texts, JsonStrings::default());
    let finding = |(span, detector): &(Range<usize>, DetectorId)| {
        let mut value = Cow::Borrowed(&texts[span.clone()]);
        let is_encoded = encoded.contains(span) || (*detector == Kind::Email as usize && !value.contains('@'));
        let decoded = is_encoded.then(|| url_decode(&value)).flatten();
        if value.contains('\\') {
            for _ in 0..json.at(span.start).depth() {
                value = json_unescape(&value).map_or(value, Cow::Owned);
            }
        }
        let is_url_encoded = decoded.is_some();
        Finding { span: span.clone(), detector: *detector, value: decoded.map_or(value, Cow::Owned), is_url_encoded }
    };
    spans.iter().map(finding).collect()
}

/// Whether a value is looked for where it recurs. An address need not be: its detector finds it next to anything.
pub fn is_sought(detector: DetectorId) -> bool {
    detector != Kind::Email as usize
}
