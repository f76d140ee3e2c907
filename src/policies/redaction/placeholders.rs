//! The placeholders of one call: how they are made, and what a model's spelling of one stands for.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::Redaction;
use super::detectors::{DetectorId, pattern};
use super::escapes::{JsonCursor, JsonStrings, json_escape, needs_json_escapes, starts_word, url_encode};
use super::findings::{covers, detect, find, is_sought};
use crate::store::Key;

/// Without vowels, so that an id is never a word.
const LETTERS: &[u8; 16] = b"bcdfghjkmnpqrstw";
/// Eight letters are short enough for a model to copy. Two values that share them do not share all 32.
const SHORT_ID: usize = 8;
const LONG_ID: usize = 32;

/// What a model writes round a placeholder, and how often it has then URL-encoded it.
const BRACKETS: [(&str, &str, usize); 4] = [("\\[", "\\]", 0), ("[", "]", 0), ("%5B", "%5D", 1), ("%255B", "%255D", 2)];

/// Changes to a text, in order.
#[derive(Debug, Default)]
pub struct Edits {
    /// The start and end of each, in UTF-16 units.
    pub spans: Vec<u32>,
    /// What goes there, each followed by a NUL. It is empty for a placeholder that cannot be restored.
    pub replacements: String,
}

struct Entry {
    value: Box<str>,
    /// Its place in `Placeholders::redactions`.
    redaction: usize,
    detector: DetectorId,
}

/// A call can restore only the values of its own request.
#[derive(Default)]
pub struct Placeholders {
    /// Each with the principal that it has redacted for.
    redactions: Vec<(Rc<Redaction>, Key)>,
    /// By id, in four bits a letter.
    entries: HashMap<u128, Entry>,
    /// The part of a streamed reply that has gone out.
    streamed: JsonStrings,
}

/// A placeholder as the model wrote it.
struct Mention<'a> {
    span: Range<usize>,
    /// Nothing, if it is not of this call or is spelled past recognition.
    entry: Option<&'a Entry>,
    url_encodings: usize,
}

impl Placeholders {
    /// Redacts texts that are joined by NULs. It may be given more of them later, and leaves its own placeholders be.
    /// `given` are the values that the user's detectors have found, each with its detector's place.
    pub fn redact(
        &mut self,
        redaction: &Rc<Redaction>,
        principal: Key,
        texts: &str,
        given: &[(usize, String)],
    ) -> Edits {
        let by = self.place_of(redaction, principal);
        let searched = self.searchable(texts);
        let remembered = redaction.remembered(principal);
        let own =
            self.entries.values().filter(|entry| entry.redaction == by).map(|entry| (&*entry.value, entry.detector));
        let known = own.chain(remembered.iter().map(|(value, detector)| (&**value, *detector)));
        let given = given.iter().filter_map(|(place, value)| Some((value, redaction.detectors.function(*place)?)));
        let pieces =
            given.flat_map(|(value, detector)| value.split(['\0', '\u{fffd}']).map(move |piece| (piece, detector)));
        let findings =
            find(&redaction.detectors, &searched, known.chain(pieces.filter(|(piece, _)| !piece.is_empty())));
        let mut edits = Editor::new(texts);
        if findings.is_empty() {
            return edits.edits;
        }
        let key = *blake3::keyed_hash(&redaction.secret, &principal.0).as_bytes();
        for finding in findings {
            let digest = blake3::keyed_hash(&key, finding.value.as_bytes());
            let letters = digest.as_bytes().map(|byte| LETTERS[usize::from(byte % 16)]);
            let mut id = &letters[..SHORT_ID];
            if self.entries.get(&number_of(id)).is_some_and(|entry| *entry.value != finding.value) {
                id = &letters;
            }
            let new = || Entry { value: finding.value.into(), redaction: by, detector: finding.detector };
            let entry = self.entries.entry(number_of(id)).or_insert_with(new);
            let label = &self.redactions[entry.redaction].0.detectors.labels()[entry.detector];
            let (open, close) = if finding.is_url_encoded { ("%5B", "%5D") } else { ("[", "]") };
            edits.replace(finding.span, &[open, label, "_", str::from_utf8(id).expect("an id is ASCII"), close]);
        }
        edits.edits
    }

    /// The values of one redaction as a text, in which the driver can keep them until it needs them again.
    pub fn pack(&self, packed: &mut String) {
        for (id, Entry { value, detector, .. }) in &self.entries {
            let mut number = itoa::Buffer::new();
            packed.extend([number.format(*id), "\0"]);
            packed.extend([number.format(*detector), "\0", value, "\0"]);
        }
    }

    pub fn unpack(&mut self, redaction: &Rc<Redaction>, principal: Key, packed: &str) {
        let by = self.place_of(redaction, principal);
        let mut fields = packed.split('\0');
        let mut next = || Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?));
        while let Some((id, detector, value)) = next() {
            self.entries.insert(id, Entry { value: value.into(), redaction: by, detector });
        }
    }

    fn place_of(&mut self, redaction: &Rc<Redaction>, principal: Key) -> usize {
        let by = self.redactions.iter().position(|(each, whose)| Rc::ptr_eq(each, redaction) && *whose == principal);
        by.unwrap_or_else(|| {
            self.redactions.push((Rc::clone(redaction), principal));
            self.redactions.len() - 1
        })
    }

    /// Restores whole texts that are joined by NULs.
    pub fn restore(&self, texts: &str) -> Edits {
        self.restore_from(texts, &mut JsonCursor::new(texts, JsonStrings::default()))
    }

    /// Restores the next piece of a streamed text. `passed` went out since the last piece, and had no placeholder.
    pub fn restore_streamed(&mut self, passed: &str, piece: &str) -> Edits {
        self.streamed.read(passed.as_bytes());
        let mut json = JsonCursor::new(piece, std::mem::take(&mut self.streamed));
        let edits = self.restore_from(piece, &mut json);
        self.streamed = json.finish();
        edits
    }

    /// A digest of the values that are looked for wherever they may recur. While it stays the same, a text that had
    /// nothing to redact has nothing still.
    pub fn sought(&self) -> u128 {
        let own = self.entries.values().filter(|entry| is_sought(entry.detector)).map(|entry| &*entry.value);
        let remembered: Vec<_> =
            self.redactions.iter().flat_map(|(each, principal)| each.remembered(*principal)).collect();
        let values = own.chain(remembered.iter().map(|(value, _)| &**value));
        values.fold(0, |sum, value| sum.wrapping_add(u128::from_le_bytes(Key::of(&[value.as_bytes()]).0)))
    }

    /// Whether a placeholder in `text` is of this call.
    pub fn has(&self, text: &str) -> bool {
        self.mentions(text).any(|mention| mention.entry.is_some())
    }

    fn restore_from(&self, texts: &str, json: &mut JsonCursor<'_>) -> Edits {
        let mut edits = Editor::new(texts);
        let mut restored = String::new();
        let mut places = Vec::new();
        let mut from = 0;
        for Mention { span, entry, url_encodings } in self.mentions(texts) {
            let Some(entry) = entry else {
                edits.replace(span, &[]);
                continue;
            };
            if !self.redactions[entry.redaction].0.restore {
                continue;
            }
            let mut value = Cow::Borrowed(&*entry.value);
            for _ in 0..url_encodings {
                value = url_encode(&value).into_owned().into();
            }
            if needs_json_escapes(&value) {
                for _ in 0..json.at(span.start).depth() {
                    value = json_escape(&value).into();
                }
            }
            restored.extend([&texts[std::mem::replace(&mut from, span.end)..span.start], &value]);
            places.push((restored.len() - value.len()..restored.len(), entry));
            edits.replace(span, &[&value]);
        }
        if !places.is_empty() {
            self.remember_disguised(&(restored + &texts[from..]), &places);
        }
        edits.edits
    }

    /// A reply comes back in later requests, perhaps without the text that showed a value in it to be sensitive.
    fn remember_disguised(&self, restored: &str, places: &[(Range<usize>, &Entry)]) {
        for (at, (redaction, principal)) in self.redactions.iter().enumerate() {
            let detected = detect(&redaction.detectors, restored);
            for (_, entry) in places.iter().filter(|(span, entry)| entry.redaction == at && !covers(&detected, span)) {
                redaction.remember(*principal, &entry.value, entry.detector);
            }
        }
    }

    /// `texts` with NULs for what no finding may hold: this call's placeholders, and U+FFFD, which may stand for half
    /// of a surrogate pair and could then not be given back.
    fn searchable<'a>(&self, texts: &'a str) -> Cow<'a, str> {
        let mut bytes = Cow::Borrowed(texts.as_bytes());
        for at in memchr::memmem::find_iter(texts.as_bytes(), "\u{fffd}") {
            bytes.to_mut()[at..at + 3].fill(0);
        }
        if !self.entries.is_empty() {
            self.mentions(texts).filter(|each| each.entry.is_some()).for_each(|each| bytes.to_mut()[each.span].fill(0));
        }
        match bytes {
            Cow::Borrowed(_) => texts.into(),
            Cow::Owned(bytes) => String::from_utf8(bytes).expect("whole characters were replaced").into(),
        }
    }

    fn mentions<'a>(&'a self, texts: &'a str) -> impl Iterator<Item = Mention<'a>> {
        let mut end = 0;
        let ids = pattern!(r"(?i)[bcdfghjkmnpqrstw]{8,}").find_iter(texts.as_bytes());
        ids.filter_map(move |id| {
            let mention = self.mention(texts.as_bytes(), id.range()).filter(|mention| mention.span.start >= end)?;
            end = mention.span.end;
            Some(mention)
        })
    }

    fn mention(&self, texts: &[u8], id: Range<usize>) -> Option<Mention<'_>> {
        if !matches!(id.len(), SHORT_ID | LONG_ID) || texts.get(id.end).is_some_and(u8::is_ascii_alphabetic) {
            return None;
        }
        let entry = self.entries.get(&number_of(&texts[id.clone()]));
        let start_of = |label: &str| {
            let head = texts[..id.start].strip_suffix(b"_")?;
            ends_with(head, label).then(|| head.len() - label.len())
        };
        let start = match entry {
            Some(entry) => start_of(&self.redactions[entry.redaction].0.detectors.labels()[entry.detector]),
            None => {
                let labels = self.redactions.iter().flat_map(|(redaction, _)| redaction.detectors.labels());
                Some(labels.filter_map(|label| start_of(label)).min()?)
            }
        };
        let Some(start) = start else { return Some(Mention { span: id, entry: None, url_encodings: 0 }) };
        let closes = |close: &str| texts[id.end..].get(..close.len()).is_some_and(|text| ends_with(text, close));
        Some(match BRACKETS.iter().find(|(open, close, _)| ends_with(&texts[..start], open) && closes(close)) {
            Some(&(open, close, url_encodings)) => {
                Mention { span: start - open.len()..id.end + close.len(), entry, url_encodings }
            }
            None => {
                let is_word = starts_word(texts, start) || !texts[start - 1].is_ascii_alphabetic();
                Mention { span: start..id.end, entry: entry.filter(|_| is_word), url_encodings: 0 }
            }
        })
    }
}

fn ends_with(text: &[u8], end: &str) -> bool {
    text.len().checked_sub(end.len()).is_some_and(|start| text[start..].eq_ignore_ascii_case(end.as_bytes()))
}

fn number_of(id: &[u8]) -> u128 {
    let digit = |letter: &u8| LETTERS.iter().position(|each| *each == letter.to_ascii_lowercase()).unwrap_or(0);
    id.iter().fold(0, |number, letter| number << 4 | digit(letter) as u128)
}

/// The sources of two JavaScript regular expressions, which ignore case. They spare a stream the crossing for each
/// chunk: the first finds what may be a placeholder, and the second an end that may yet become one.
pub fn stream_patterns(labels: &[impl AsRef<str>]) -> [String; 2] {
    let beginnings = labels.iter().map(|label| {
        let letters = label.as_ref().chars().rev();
        letters.fold(format!("_[a-z]{{0,{LONG_ID}}}"), |rest, letter| format!("{letter}(?:{rest})?"))
    });
    let bare = format!(r"(?:(?<![a-z])|(?<=\\[a-z]|%\w\w))(?:{})", beginnings.collect::<Vec<_>>().join("|"));
    let letters = str::from_utf8(LETTERS).expect("the letters are ASCII");
    [
        format!("_[{letters}]{{{SHORT_ID}}}"),
        format!(r"(?:(?:\\?\[|%(?:25)?5B)\w{{0,97}}|{bare})?(?:\\|%(?:2|255?|5)?)?$"),
    ]
}

/// Takes rising byte offsets, and writes UTF-16 offsets.
struct Editor<'a> {
    edits: Edits,
    text: &'a [u8],
    bytes: usize,
    units: u32,
}

impl<'a> Editor<'a> {
    fn new(text: &'a str) -> Self {
        Self { edits: Edits::default(), text: text.as_bytes(), bytes: 0, units: 0 }
    }

    fn replace(&mut self, span: Range<usize>, pieces: &[&str]) {
        for to in [span.start, span.end] {
            let passed = &self.text[std::mem::replace(&mut self.bytes, to)..to];
            // Each leading byte starts one unit, and one of four bytes starts two. Unlike decoding, this is vectorised.
            let units = |byte: &u8| u8::from(byte & 0xc0 != 0x80) + u8::from(*byte >= 0xf0);
            self.units += passed.chunks(96).map(|chunk| u32::from(chunk.iter().map(units).sum::<u8>())).sum::<u32>();
            self.edits.spans.push(self.units);
        }
        self.edits.replacements.extend(pieces.iter().copied().chain(["\0"]));
    }
}
