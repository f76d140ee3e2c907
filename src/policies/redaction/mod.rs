//! Replaces sensitive text with placeholders before the provider sees it.
//!
//! A placeholder is a keyed digest of the principal and the value. It is therefore the same in every call without a
//! table being kept, and a call can restore only the values of its own request.

mod detectors;

use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use async_trait::async_trait;
use foldhash::HashMap;
use regex::Regex;
use serde::Deserialize;

use self::detectors::{Detector, Kind, Text};
use crate::engine::{
    Builtin, BuiltinKind, Call, Failure, ModelPolicy, ModelStage, Needs, Next, Outcome, Position, Refusal, Reply, parse,
};
use crate::store::Key;
use crate::wire::effects;

pub const KIND: BuiltinKind = BuiltinKind {
    name: "redaction",
    make: |options, _| Ok(Rc::new(Redaction::new(parse(options)?)?).into_builtin()),
    effects: &[EFFECTS],
};

effects! {
    const EFFECTS: RedactionEffects by Builtin {
        /// Puts placeholders into the request. With `restore`, chunks get their values back as they go out.
        Redact { restore: bool } -> ();
        /// Restores the placeholders in the reply.
        Restore {} -> ();
    }
}

#[derive(Debug, Deserialize)]
#[serde(default)]
pub struct RedactionOptions {
    pub detect: Vec<Kind>,
    /// Each with its label.
    pub patterns: Vec<(String, String)>,
    pub restore: bool,
    pub secret: Option<String>,
}

impl Default for RedactionOptions {
    fn default() -> Self {
        Self { detect: Kind::ALL.into(), patterns: Vec::new(), restore: true, secret: None }
    }
}

pub struct Redaction {
    detectors: Vec<Detector>,
    restore: bool,
    secret: [u8; 32],
}

/// What to replace in a text.
#[derive(Debug, Default)]
pub struct Findings {
    /// Start and end of each finding, in UTF-16 units.
    pub spans: Vec<u32>,
    /// The placeholder of each finding, each followed by a space.
    pub placeholders: String,
}

impl Redaction {
    pub fn new(options: RedactionOptions) -> Result<Self, Refusal> {
        let mut detectors: Vec<_> = options.detect.iter().map(|kind| kind.detector().clone()).collect();
        for (label, pattern) in options.patterns {
            let pattern = Regex::new(&pattern).map_err(|error| {
                Refusal::invalid_option(format!(
                    "createRedactionMiddleware: `patterns` has one ({label}) that cannot be matched in linear time or \
                     is not valid: {error}"
                ))
            })?;
            detectors.push(Detector::custom(label, pattern));
        }
        let mut secret = [0; 32];
        match options.secret {
            Some(text) => secret = blake3::derive_key("hookline redaction placeholders", text.as_bytes()),
            None => getrandom::fill(&mut secret).expect("the operating system has a source of randomness"),
        }
        Ok(Self { detectors, restore: options.restore, secret })
    }

    pub fn into_builtin(self: Rc<Self>) -> Builtin {
        Builtin::model(self).needing(Needs::INHERITANCE | Needs::REDACTION)
    }

    /// Scans the texts of one request, joined by NULs. No finding crosses one.
    pub fn scan(&self, principal: Key, texts: &str) -> Findings {
        let key = *blake3::keyed_hash(&self.secret, &principal.0).as_bytes();
        let mut findings = Findings::default();
        let mut owners = HashMap::default();
        let mut offsets = Utf16Offsets { text: texts, bytes: 0, units: 0 };
        for (span, detector) in find(&self.detectors, texts) {
            let value = &texts[span.clone()];
            let digest = blake3::keyed_hash(&key, value.as_bytes());
            let letters = digest.as_bytes().map(|byte| b"bcdfghjkmnpqrstw"[usize::from(byte % 16)]);
            // Eight letters are short enough for a model to copy. Two values that share them do not share all 32.
            let short: [u8; 8] = std::array::from_fn(|index| letters[index]);
            let length = if *owners.entry(short).or_insert(value) == value { 8 } else { 32 };
            let id = std::str::from_utf8(&letters[..length]).expect("the letters are ASCII");
            findings.placeholders.extend(["[", &detector.label, "_", id, "] "]);
            findings.spans.extend([offsets.advance(span.start), offsets.advance(span.end)]);
        }
        findings
    }
}

/// The findings in order. Those that overlap become one, so that no part of either is left.
fn find<'a>(
    detectors: impl IntoIterator<Item = &'a Detector> + Copy,
    texts: &str,
) -> Vec<(Range<usize>, &'a Detector)> {
    let mut found = Vec::new();
    let mut start = 0;
    for text in texts.split('\0') {
        let prepared = Text::new(text);
        for detector in detectors {
            detector.find(&prepared, |span| found.push((start + span.start..start + span.end, detector)));
        }
        start += text.len() + 1;
    }
    found.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
    found.dedup_by(|(later, _), (earlier, _)| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    found
}

/// Turns rising byte offsets into UTF-16 offsets.
struct Utf16Offsets<'a> {
    text: &'a str,
    bytes: usize,
    units: u32,
}

impl Utf16Offsets<'_> {
    fn advance(&mut self, to: usize) -> u32 {
        let passed = &self.text[std::mem::replace(&mut self.bytes, to)..to];
        // Each leading byte starts one unit, and one of four bytes starts two. Unlike decoding, this is vectorised.
        let units = |byte: u8| u32::from(byte & 0xc0 != 0x80) + u32::from(byte >= 0xf0);
        self.units += passed.bytes().map(units).sum::<u32>();
        self.units
    }
}

#[async_trait(?Send)]
impl ModelPolicy for Redaction {
    fn stage(&self) -> ModelStage {
        ModelStage::Redaction
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        call.ask(at, Redact { restore: self.restore }).await?;
        let reply = next.run(call).await?;
        if self.restore {
            call.ask(at, Restore {}).await?;
        }
        Ok(reply)
    }

    async fn adopt(&self, call: &Call, at: Position, _: Reply) -> Result<(), Failure> {
        call.ask(at, Restore {}).await
    }
}

/// Removes credentials from text that is about to be logged.
pub fn scrub(text: &str) -> String {
    static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
        let introducers = [
            r"(?:bearer|basic)\s+",
            r#"(?:key|token|secret|password|passwd|signature|sig|credential|authorization)(?:\sprovided)?[\\"']*\s*[=:]\s*[\\"']*(?:(?:bearer|basic)\s+)?"#,
        ];
        let pattern = format!(r#"(?i)({})[^\s&"'\\,;]+|(://[^\s/:@]*:)[^\s/]+(@)"#, introducers.join("|"));
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let mut clean = String::new();
    let mut from = 0;
    for (span, _) in find([Kind::ApiKey.detector(), Kind::PrivateKey.detector()], text) {
        clean.extend([&text[from..span.start], "[redacted]"]);
        from = span.end;
    }
    clean.push_str(&text[from..]);
    CREDENTIALS.replace_all(&clean, "$1$2[redacted]$3").into_owned()
}
