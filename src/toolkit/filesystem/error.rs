//! Why a file operation failed, in words that let a model correct its call. They name no path of the host.

use std::io::{self, ErrorKind};

use super::spelling::spelled_out;
use crate::engine::Refusal;

/// Each message completes a sentence that starts with the path.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("is outside the root directory. Give a path relative to the root")]
    Outside,
    #[error("is denied: no tool may read, list or change it. Do not try another way to reach it")]
    Denied,
    #[error("cannot be reached: the root directory has been removed or replaced by a link")]
    RootGone,
    #[error("is not a valid path: {0}")]
    InvalidPath(&'static str),
    #[error("was not searched, because `{argument}` cannot be used: {problem}")]
    InvalidPattern { argument: &'static str, problem: String },
    #[error("takes over {} seconds to search. Narrow `dirPath` or `glob`", super::search::MAX_SECONDS)]
    TooSlow,
    #[error("cannot be searched in full: {0}. Narrow `dirPath` or `glob`")]
    Incomplete(String),
    #[error("does not exist")]
    NotFound,
    #[error("does not exist. Did you mean {}?", spelled_out(.0))]
    Misspelt(String),
    #[error("is a directory, not a file")]
    Directory,
    #[error("is not a directory, or has a file where a directory should be")]
    NotDirectory,
    #[error("is not a regular file, but a pipe, socket or device")]
    Special,
    #[error("is a binary file ({0} bytes), not text")]
    Binary(u64),
    #[error("is UTF-16 or UTF-32 text. Save it as UTF-8")]
    WideText,
    #[error("is not UTF-8, so it cannot be given as text without loss")]
    NotUtf8,
    #[error("is too large {purpose}: the limit is {limit} bytes")]
    TooLarge { purpose: &'static str, limit: usize },
    #[error("has no line {wanted}: it ends at line {last}")]
    PastEnd { wanted: u64, last: u64 },
    #[error("is read-only")]
    ReadOnly,
    #[error("was not edited, because another program changed it meanwhile. Read it again")]
    Changed,
    #[error("was not changed: edit {number} {problem}")]
    Edit { number: usize, problem: EditProblem },
    #[error("was left alone, because the call was aborted")]
    Aborted,
    #[error("cannot be used: {0}")]
    Io(io::Error),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditProblem {
    #[error("has an empty `search`")]
    EmptySearch,
    #[error("has 0 matches. `search` must be the file's exact text, with its spaces and indentation")]
    NoMatch,
    #[error("has 0 matches: the file's lines end with a carriage return alone, so `search` needs \\r for \\n")]
    CarriageReturns,
    #[error("has 0 matches, but the file has text that looks the same: {}", spelled_out(.0))]
    LookAlike(String),
    #[error("has {0} matches. Add neighbouring text to `search` to pick one, or set `all` to replace them all")]
    Several(usize),
    #[error("has at least 2 matches, which overlap. Add neighbouring text to `search` to pick one")]
    Overlapping,
    #[error("touches non-ASCII text, and the file is not UTF-8, so it could corrupt the file")]
    Encoding,
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::NotADirectory => Self::NotDirectory,
            ErrorKind::IsADirectory => Self::Directory,
            // How cap-std reports an escape. The system's own refusals have an error number.
            ErrorKind::PermissionDenied if error.raw_os_error().is_none() => Self::Outside,
            _ => Self::Io(error),
        }
    }
}

/// Keeps a message short when the path is the problem.
const MAX_QUOTED_CHARS: usize = 300;

impl FileError {
    pub fn about(&self, path: &str) -> Refusal {
        let code = match self {
            Self::Outside => "PATH_OUTSIDE_ROOT",
            Self::Denied => "PATH_DENIED",
            Self::NotFound | Self::Misspelt(_) | Self::RootGone => "FILE_NOT_FOUND",
            Self::Directory | Self::NotDirectory | Self::Special | Self::Binary(_) | Self::WideText | Self::NotUtf8 => {
                "WRONG_FILE_TYPE"
            }
            Self::TooLarge { .. } => "FILE_TOO_LARGE",
            Self::Edit { .. } | Self::Changed => "EDIT_REFUSED",
            Self::InvalidPattern { .. } => "INVALID_PATTERN",
            Self::TooSlow | Self::Incomplete(_) => "SEARCH_INCOMPLETE",
            Self::InvalidPath(_) | Self::PastEnd { .. } | Self::ReadOnly | Self::Aborted | Self::Io(_) => "FILE_ERROR",
        };
        let quoted: String = path.chars().take(MAX_QUOTED_CHARS).collect();
        Refusal::new(code, format!("{} {self}", serde_json::Value::from(quoted)))
    }
}
