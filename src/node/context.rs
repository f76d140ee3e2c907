//! The outline of one run's conversation.

use napi::Result;
use napi_derive::napi;

use super::parse;
use crate::context::{Entry, Limits, Role, choose};
use crate::engine::RequestSize;

#[napi]
pub struct NativeOutline {
    entries: Vec<Entry>,
    limits: Limits,
}

#[napi]
impl NativeOutline {
    #[napi(constructor, catch_unwind)]
    pub fn new(limits: String) -> Result<Self> {
        Ok(Self { entries: Vec::new(), limits: parse(&limits)? })
    }

    /// Describes the message at `at`, and forgets any later ones.
    #[napi(catch_unwind)]
    pub fn set(&mut self, at: u32, role: String, text_tokens: u32, attachments: u32, instructions: Option<u32>) {
        let role = match role.as_str() {
            "system" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => Role::Tool,
        };
        let size =
            RequestSize { text_tokens: text_tokens.into(), attachments: attachments.into(), ..RequestSize::default() };
        self.entries.truncate(at as usize);
        self.entries.push(Entry { role, tokens: size.estimate(0).prompt_tokens, instructions });
    }

    /// A letter for each of the first `count` messages: `o`mit it, `s`end it, or send a `n`otice in its place.
    #[napi(catch_unwind)]
    pub fn choose(&mut self, count: u32) -> String {
        self.entries.truncate(count as usize);
        choose(&self.entries, self.limits).into_iter().map(|choice| char::from(choice as u8)).collect()
    }
}
