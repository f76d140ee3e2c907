//! Replaces sensitive text with placeholders before the provider sees it.
//!
//! A placeholder is a keyed digest of the principal and the value. It is therefore the same in every call without a
//! table being kept, and a call can restore only the values of its own request.

pub mod cuts;
mod detectors;
mod escapes;
mod findings;
mod placeholders;
mod recurrences;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::LazyLock;

use async_trait::async_trait;
use lru::LruCache;
use regex::Regex;
use serde::Deserialize;

use self::detectors::{DetectorId, Detectors, Kind};
pub use self::placeholders::{Edits, Placeholders};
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
        /// Puts placeholders into the request. From then on, chunks are restored as they go out.
        Redact {} -> ();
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
    /// The labels of the user's own detectors, which run in JavaScript.
    pub detectors: Vec<String>,
    pub restore: bool,
    pub secret: Option<String>,
}

impl Default for RedactionOptions {
    fn default() -> Self {
        Self { detect: Kind::ALL.into(), patterns: Vec::new(), detectors: Vec::new(), restore: true, secret: None }
    }
}

pub struct Redaction {
    detectors: Detectors,
    restore: bool,
    secret: [u8; 32],
    /// By principal, the values that a reply has put where no detector would find them. They serve only to find those
    /// values again, and never to restore one.
    remembered: RefCell<LruCache<Key, Values>>,
}

type Values = Vec<(Rc<str>, DetectorId)>;

const REMEMBERED_PRINCIPALS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const REMEMBERED_VALUES: usize = 128;
const LONGEST_REMEMBERED_VALUE: usize = 1024;

impl Redaction {
    pub fn new(options: RedactionOptions) -> Result<Self, Refusal> {
        let compile = |(label, pattern): (String, String)| match Regex::new(&pattern) {
            Ok(pattern) => Ok((label, pattern)),
            Err(error) => Err(Refusal::invalid_option(format!(
                "createRedactionMiddleware: `patterns` has one ({label}) that cannot be matched in linear time or is \
                 not valid: {error}"
            ))),
        };
        let patterns = options.patterns.into_iter().map(compile).collect::<Result<_, _>>()?;
        let mut secret = [0; 32];
        match options.secret {
            Some(text) => secret = blake3::derive_key("hookline redaction placeholders", text.as_bytes()),
            None => getrandom::fill(&mut secret).expect("the operating system has a source of randomness"),
        }
        let remembered = RefCell::new(LruCache::new(REMEMBERED_PRINCIPALS));
        Ok(Self {
            detectors: Detectors::new(options.detect, patterns, options.detectors),
            restore: options.restore,
            secret,
            remembered,
        })
    }

    pub fn into_builtin(self: Rc<Self>) -> Builtin {
        Builtin::model(self).needing(Needs::INHERITANCE | Needs::REDACTION)
    }

    pub fn stream_patterns(&self) -> [String; 2] {
        placeholders::stream_patterns(self.detectors.labels())
    }

    fn remembered(&self, principal: Key) -> Values {
        self.remembered.borrow_mut().get(&principal).cloned().unwrap_or_default()
    }

    fn remember(&self, principal: Key, value: &str, detector: DetectorId) {
        if value.len() > LONGEST_REMEMBERED_VALUE {
            return;
        }
        let mut remembered = self.remembered.borrow_mut();
        let values = remembered.get_or_insert_mut(principal, Vec::new);
        values.retain(|(each, _)| **each != *value);
        if values.len() == REMEMBERED_VALUES {
            values.remove(0);
        }
        values.push((value.into(), detector));
    }
}

#[async_trait(?Send)]
impl ModelPolicy for Redaction {
    fn stage(&self) -> ModelStage {
        ModelStage::Redaction
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        call.ask(at, Redact {}).await?;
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
    static KEYS: LazyLock<Detectors> =
        LazyLock::new(|| Detectors::new(vec![Kind::ApiKey, Kind::PrivateKey], vec![], vec![]));
    let mut clean = String::new();
    let mut from = 0;
    for (span, _) in findings::detect(&KEYS, text) {
        clean.extend([&text[from..span.start], "[redacted]"]);
        from = span.end;
    }
    clean.push_str(&text[from..]);
    CREDENTIALS.replace_all(&clean, "$1$2[redacted]$3").into_owned()
}
