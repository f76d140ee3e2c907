//! The other places where a value stands, however restoring may have spelled it there.

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use foldhash::{HashMap, HashSet};

use super::detectors::{DetectorId, Kind};
use super::escapes::{json_escape, needs_json_escapes, starts_word, url_encode};
use super::findings::{Spans, covers, is_sought};

/// Up to this many spellings are looked for one by one, which is faster than building an automaton.
const FEW_SPELLINGS: usize = 12;
/// The bytes of a sample, and the most of a spelling that samples are compared with.
const SAMPLE: usize = 4;
const LONGEST_HEAD: usize = 16;
/// A value that is shorter recurs only as a whole word.
const DISTINCTIVE_LENGTH: usize = 8;

/// The ways in which restoring can write some values, each with its detector and whether it is URL-encoded.
#[derive(Default)]
pub struct Spellings<'a> {
    /// Whether the texts could hold anything URL-encoded.
    has_percent: bool,
    values: HashSet<&'a str>,
    all: Vec<(Cow<'a, str>, DetectorId, bool)>,
}

impl<'a> Spellings<'a> {
    pub fn for_texts(texts: &str) -> Self {
        Self { has_percent: memchr::memchr(b'%', texts.as_bytes()).is_some(), ..Self::default() }
    }

    pub fn add(&mut self, value: &'a str, detector: DetectorId) {
        if !is_sought(detector) || !self.values.insert(value) {
            return;
        }
        self.all.push((value.into(), detector, false));
        if self.has_percent
            && let Cow::Owned(encoded) = url_encode(value)
        {
            self.all.push((encoded.into(), detector, true));
        }
        if needs_json_escapes(value) {
            let once = json_escape(value);
            self.all.extend([(json_escape(&once).into(), detector, false), (once.into(), detector, false)]);
        }
    }

    /// It may leave out what `detected` covers, unless that is URL-encoded.
    pub fn find(self, texts: &str, detected: &Spans) -> Vec<(Range<usize>, DetectorId, bool)> {
        let texts = texts.as_bytes();
        let mut found = Vec::new();
        let mut add = |start: usize, (spelling, detector, is_encoded): &(Cow<'_, str>, DetectorId, bool)| {
            let end = start + spelling.len();
            let is_word = || starts_word(texts, start) && !texts.get(end).is_some_and(u8::is_ascii_alphanumeric);
            // With another digit, an IP address is somebody else's.
            let is_distinctive = spelling.len() >= DISTINCTIVE_LENGTH && *detector != Kind::IpAddress as usize;
            if is_distinctive || is_word() {
                found.push((start..end, *detector, *is_encoded));
            }
        };
        if self.all.len() <= FEW_SPELLINGS {
            for each in &self.all {
                memchr::memmem::find_iter(texts, each.0.as_bytes()).for_each(|start| add(start, each));
            }
        } else if let stretches @ [_, ..] = &self.stretches(texts, detected)[..] {
            let automaton = AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .match_kind(MatchKind::LeftmostLongest)
                .build(self.all.iter().map(|each| each.0.as_bytes()))
                .expect("a JavaScript string has fewer bytes than the automaton has room for states");
            let hits = stretches.iter().flat_map(|each| automaton.find_iter(Input::new(texts).range(each.clone())));
            hits.for_each(|hit| add(hit.start(), &self.all[hit.pattern()]));
        }
        found
    }

    /// The stretches in which a spelling may stand undetected. Most texts have none, and then need no automaton.
    fn stretches(&self, texts: &[u8], detected: &Spans) -> Vec<Range<usize>> {
        let spellings = || self.all.iter().map(|each| (each.0.as_bytes(), each.2));
        let head = spellings().fold(LONGEST_HEAD, |head, (spelling, _)| head.min(spelling.len()));
        if head < SAMPLE {
            return std::iter::once(0..texts.len()).collect();
        }
        // Wherever a spelling stands, one of the samples that are taken at this stride lies within its head.
        let stride = head - SAMPLE + 1;
        let slot = |text: &[u8]| {
            let sample = u32::from_le_bytes(*text.first_chunk().expect("a sample is left"));
            (sample.wrapping_mul(0x9e37_79b1) >> 19) as usize
        };
        // By a sample's hash, its offsets in the heads. By a head, its longest spelling and whether one is URL-encoded.
        let mut offsets = [0u16; 1 << 13];
        let mut heads = HashMap::<&[u8], (usize, bool)>::default();
        for (spelling, is_encoded) in spellings() {
            (0..stride).for_each(|offset| offsets[slot(&spelling[offset..])] |= 1 << offset);
            let entry = heads.entry(&spelling[..head]).or_default();
            *entry = (entry.0.max(spelling.len()), entry.1 || is_encoded);
        }
        let mut stretches: Vec<Range<usize>> = Vec::new();
        for at in (0..texts.len().saturating_sub(SAMPLE - 1)).step_by(stride) {
            let mut possible = offsets[slot(&texts[at..])];
            while let Some(offset) = possible.checked_ilog2() {
                possible ^= 1 << offset;
                let Some(start) = at.checked_sub(offset as usize) else { continue };
                let Some(&(longest, is_encoded)) = texts.get(start..start + head).and_then(|text| heads.get(text))
                else {
                    continue;
                };
                let stretch = start..texts.len().min(start + longest);
                match stretches.last_mut() {
                    _ if !is_encoded && covers(detected, &stretch) => {}
                    Some(last) if last.end >= start => last.end = last.end.max(stretch.end),
                    _ => stretches.push(stretch),
                }
            }
        }
        stretches
    }
}
