//! Redaction and the placeholders of a call. A lone surrogate becomes U+FFFD, which has the same length, so the spans
//! fit the original.

use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::{External, Utf16String};
use napi_derive::napi;

use super::parse;
use crate::engine::Builtin;
use crate::policies::redaction::{Edits, Placeholders, Redaction};
use crate::store::Key;
use crate::wire::to_utf8;

/// Edits cross as one string, because a typed array costs more than a short request's whole search. Each is its start
/// and end, in five characters of six bits from `0` on, and its replacement with the NUL.
fn write(Edits { spans, replacements }: Edits) -> Option<String> {
    let mut written = String::with_capacity(spans.len() * 5 + replacements.len());
    for (span, replacement) in spans.chunks(2).zip(replacements.split_inclusive('\0')) {
        for place in span {
            written.extend([24, 18, 12, 6, 0].map(|shift| char::from(b'0' + (place >> shift & 63) as u8)));
        }
        written.push_str(replacement);
    }
    (!written.is_empty()).then_some(written)
}

fn redact(
    placeholders: &mut Placeholders,
    redaction: &NativeRedaction,
    principal: &[u16],
    texts: &[u16],
    given: Option<String>,
) -> Result<Option<String>> {
    let given: Vec<_> = given.map(|given| parse(&given)).transpose()?.unwrap_or_default();
    Ok(write(placeholders.redact(&redaction.0, Key::of_text(principal), &to_utf8(texts), &given)))
}

#[napi]
pub struct NativeRedaction(Rc<Redaction>);

#[napi]
impl NativeRedaction {
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String) -> Result<Self> {
        Ok(Self(Rc::new(Redaction::new(parse(&options)?)?)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
    pub fn builtin(&self) -> External<Builtin> {
        self.0.clone().into_builtin().into()
    }

    #[napi(catch_unwind)]
    pub fn stream_patterns(&self) -> Vec<String> {
        self.0.stream_patterns().into()
    }

    /// Redacts for a call that has no values yet. After the edits come a NUL and the values, for `unpack`.
    #[napi(catch_unwind)]
    pub fn redact_first(
        &self,
        principal: Utf16String,
        texts: Utf16String,
        given: Option<String>,
    ) -> Result<Option<String>> {
        let mut placeholders = Placeholders::default();
        Ok(redact(&mut placeholders, self, &principal, &texts, given)?.map(|mut written| {
            written.push('\0');
            placeholders.pack(&mut written);
            written
        }))
    }
}

#[napi]
#[derive(Default)]
pub struct NativePlaceholders(Placeholders);

#[napi]
impl NativePlaceholders {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi(catch_unwind)]
    pub fn unpack(&mut self, redaction: &NativeRedaction, principal: Utf16String, packed: String) {
        self.0.unpack(&redaction.0, Key::of_text(&principal), &packed);
    }

    #[napi(catch_unwind)]
    pub fn redact(
        &mut self,
        redaction: &NativeRedaction,
        principal: Utf16String,
        texts: Utf16String,
        given: Option<String>,
    ) -> Result<Option<String>> {
        redact(&mut self.0, redaction, &principal, &texts, given)
    }

    #[napi(catch_unwind)]
    pub fn restore(&self, texts: Utf16String) -> Option<String> {
        write(self.0.restore(&to_utf8(&texts)))
    }

    #[napi(catch_unwind)]
    pub fn restore_streamed(&mut self, passed: String, piece: Utf16String) -> Option<String> {
        write(self.0.restore_streamed(&passed, &to_utf8(&piece)))
    }

    #[napi(catch_unwind)]
    pub fn sought(&self) -> String {
        format!("{:x}", self.0.sought())
    }

    #[napi(catch_unwind)]
    pub fn has(&self, text: String) -> bool {
        self.0.has(&text)
    }
}
