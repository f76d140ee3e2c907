//! Redaction and the placeholders of a call. A lone surrogate becomes U+FFFD, which has the same length, so the spans
//! fit the original.

use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::{External, Uint32Array, Utf16String};
use napi_derive::napi;

use super::parse;
use crate::engine::Builtin;
use crate::policies::redaction::{self, Placeholders, Redaction};
use crate::store::Key;
use crate::wire::to_utf8;

#[napi(object, object_from_js = false)]
pub struct Edits {
    pub spans: Uint32Array,
    pub replacements: String,
}

fn unless_empty(redaction::Edits { spans, replacements }: redaction::Edits) -> Option<Edits> {
    (!spans.is_empty()).then(|| Edits { spans: spans.into(), replacements })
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
    pub fn redact(&mut self, redaction: &NativeRedaction, principal: Utf16String, texts: Utf16String) -> Option<Edits> {
        unless_empty(self.0.redact(&redaction.0, Key::of_text(&principal), &to_utf8(&texts)))
    }

    #[napi(catch_unwind)]
    pub fn restore(&self, texts: Utf16String) -> Option<Edits> {
        unless_empty(self.0.restore(&to_utf8(&texts)))
    }

    #[napi(catch_unwind)]
    pub fn restore_streamed(&mut self, passed: String, piece: Utf16String) -> Option<Edits> {
        unless_empty(self.0.restore_streamed(&passed, &to_utf8(&piece)))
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
