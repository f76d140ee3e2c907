//! The outline of one conversation.

use napi::Result;
use napi::bindgen_prelude::{Uint32Array, Utf16String};
use napi_derive::napi;

use super::parse;
use crate::context::{self, Entry, Outline, Role, choose};
use crate::engine::RequestSize;

/// [`context::Form`], in the same order.
#[napi]
pub enum Form {
    Whole,
    Cut,
    CutToText,
    Stub,
    Index,
}

#[napi(object)]
pub struct MessageFacts {
    pub role: String,
    pub text_tokens: u32,
    pub attachments: u32,
    pub stub_tokens: u32,
    pub instructions: Option<u32>,
    pub lasts: bool,
    pub reasons: bool,
}

/// [`context::Layout`]. `sent` has two numbers for each message: its place and its form.
#[napi(object)]
pub struct Layout {
    pub sent: Uint32Array,
    pub marks: Vec<u32>,
    pub tokens: f64,
    pub cut_tokens: f64,
    pub page_tokens: f64,
    pub index_tokens: f64,
    pub folded_until: u32,
    pub folded_before: u32,
    pub unedited_from: u32,
}

#[napi]
#[derive(Default)]
pub struct NativeOutline(Outline);

#[napi]
impl NativeOutline {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Describes the message at `at`, which is one that it has, or the next.
    #[napi(catch_unwind)]
    pub fn set(&mut self, at: u32, facts: MessageFacts) {
        let MessageFacts { role, text_tokens, attachments, stub_tokens, instructions, lasts, reasons } = facts;
        let role = match role.as_str() {
            "system" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => Role::Tool,
        };
        let media_tokens = prompt_tokens(0.0, attachments) as u64;
        let (tokens, stub_tokens) = (u64::from(text_tokens) + media_tokens, stub_tokens.into());
        self.0.set(at as usize, Entry { role, tokens, media_tokens, stub_tokens, instructions, lasts, reasons });
    }

    #[napi(catch_unwind)]
    pub fn truncate(&mut self, count: u32) {
        self.0.truncate(count as usize);
    }

    /// A letter for each message: `o`mit it, `s`end it, or send a `n`otice in its place.
    #[napi(catch_unwind)]
    pub fn window(&self, limits: String) -> Result<String> {
        Ok(choose(self.0.entries(), parse(&limits)?).into_iter().map(|choice| char::from(choice as u8)).collect())
    }

    #[napi(catch_unwind)]
    pub fn lay_out(&mut self, terms: String) -> Result<Layout> {
        let layout = self.0.lay_out(parse(&terms)?);
        Ok(Layout {
            sent: Uint32Array::new(layout.sent.iter().flat_map(|&(at, form)| [at as u32, form as u32]).collect()),
            marks: layout.marks.iter().map(|&at| at as u32).collect(),
            tokens: layout.tokens as f64,
            cut_tokens: layout.cut_tokens as f64,
            page_tokens: layout.page_tokens as f64,
            index_tokens: layout.index_tokens as f64,
            folded_until: layout.folded_until as u32,
            folded_before: layout.folded_before as u32,
            unedited_from: layout.unedited_from as u32,
        })
    }
}

/// The estimate for a prompt with that much text, and that many images and files.
#[napi(catch_unwind)]
pub fn prompt_tokens(text_tokens: f64, attachments: u32) -> f64 {
    let size =
        RequestSize { text_tokens: text_tokens as u64, attachments: attachments.into(), ..RequestSize::default() };
    size.estimate(0).prompt_tokens as f64
}

#[napi(catch_unwind)]
pub fn head_length(text: Utf16String, max_tokens: f64) -> u32 {
    context::head_length(&text, max_tokens as u64) as u32
}

#[napi(catch_unwind)]
pub fn tail_length(text: Utf16String, max_tokens: f64) -> u32 {
    context::tail_length(&text, max_tokens as u64) as u32
}
