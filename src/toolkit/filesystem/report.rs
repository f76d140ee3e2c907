//! The text that a search answers with: a line for each thing found, then notices in brackets.

use std::borrow::Cow;

use super::selection::Scope;
use super::{Audience, FileError, MAX_WHOLE_BYTES, TOO_LARGE_FOR_A_PROGRAM, counted};

/// How many of the paths that were passed over a notice names.
const NAMED_GAPS: usize = 5;

/// How much a page holds.
#[derive(Clone, Copy)]
pub(super) struct Room {
    lines: usize,
    bytes: usize,
}

impl Room {
    pub(super) fn new(scope: &Scope, default_lines: usize, page_bytes: usize) -> Self {
        match scope.audience {
            Audience::Model => Self { lines: scope.limit.unwrap_or(default_lines).max(1), bytes: page_bytes },
            Audience::Program => Self { lines: scope.limit.unwrap_or(usize::MAX).max(1), bytes: MAX_WHOLE_BYTES },
        }
    }

    /// The first line always fits, so that every page gets further.
    pub(super) fn holds(self, lines: usize, bytes: usize) -> bool {
        lines <= 1 || lines <= self.lines && bytes <= self.bytes
    }
}

pub(super) struct Report {
    room: Room,
    audience: Audience,
    text: String,
    lines: usize,
    /// The `after` that goes on behind the last line.
    cursor: String,
    has_more: bool,
}

impl Report {
    pub(super) fn new(room: Room, audience: Audience) -> Self {
        Self { room, audience, text: String::new(), lines: 0, cursor: String::new(), has_more: false }
    }

    /// Gives whether the line fitted. After one that did not, none does.
    pub(super) fn add(&mut self, line: &str, cursor: impl FnOnce() -> String) -> bool {
        self.has_more |= !self.room.holds(self.lines + 1, self.text.len() + line.len());
        if !self.has_more {
            self.text.extend([line, "\n"]);
            self.lines += 1;
            self.cursor = cursor();
        }
        !self.has_more
    }

    /// `gaps` are the paths that were passed over, each with the reason. `nothing` stands for an empty result.
    pub(super) fn finish(mut self, noun: &str, nothing: &str, gaps: &[(String, &str)]) -> Result<String, FileError> {
        let gap = |(path, reason): &(String, &str)| format!("{} ({reason})", shown(path));
        if self.audience == Audience::Program {
            if self.has_more && self.lines < self.room.lines {
                return Err(TOO_LARGE_FOR_A_PROGRAM);
            }
            self.text.pop();
            return gaps.first().map_or(Ok(self.text), |first| Err(FileError::Incomplete(gap(first))));
        }
        if self.lines == 0 {
            self.text = format!("[{nothing}]\n");
        }
        if !gaps.is_empty() {
            let named: Vec<String> = gaps.iter().take(NAMED_GAPS).map(gap).collect();
            let rest = gaps.len() - named.len();
            let rest = if rest > 0 { format!(", and {rest} more") } else { String::new() };
            self.text += &format!("[Passed over: {}{rest}.]\n", named.join(", "));
        }
        if self.has_more {
            let (count, after) = (counted(self.lines, noun), serde_json::Value::from(self.cursor));
            self.text += &format!("[Truncated after {count}. Narrow the search, or continue with after: {after}]\n");
        }
        self.text.pop();
        Ok(self.text)
    }
}

/// A path that could pass for more than one line is quoted.
pub(super) fn shown(path: &str) -> Cow<'_, str> {
    if path.contains(char::is_control) { serde_json::Value::from(path).to_string().into() } else { path.into() }
}
