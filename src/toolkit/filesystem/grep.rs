//! Finds the lines of one file that match a pattern, with ripgrep's searcher.

use std::io::{self, Read};
use std::ops::Range;
use std::time::Instant;

use cap_std::fs::File;
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};

use super::report::Room;
use super::{Audience, FileError, Stop};
use crate::policies::redaction::cuts;

const MAX_PATTERN_BYTES: usize = 4096;
/// Matching never backtracks, but a line cannot be left half-way, and at worst takes its length times the size of the
/// compiled pattern. So the larger the pattern, the shorter the lines that are searched.
const PATTERN_AND_LINE_BYTES: [(usize, usize); 3] = [(16 << 10, 16 << 20), (256 << 10, 1 << 20), (4 << 20, 64 << 10)];
/// A smaller file is taken in with one read.
const SMALL_FILE_BYTES: usize = 64 << 10;
/// Of a longer line, a model is shown this much, from a little before the match.
const SHOWN_BYTES: usize = 300;

#[derive(Clone)]
pub(super) struct Pattern {
    matcher: RegexMatcher,
    max_line_bytes: usize,
}

impl Pattern {
    pub(super) fn new(pattern: &str, is_literal: bool, ignores_case: bool) -> Result<Self, FileError> {
        let invalid = |problem: String| FileError::InvalidPattern { argument: "pattern", problem };
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(invalid("it is too long".into()));
        }
        let mut builder = RegexMatcherBuilder::new();
        builder.multi_line(true).crlf(true).fixed_strings(is_literal).case_insensitive(ignores_case);
        builder.dfa_size_limit(8 << 20);
        let mut problem = String::new();
        for (size, max_line_bytes) in PATTERN_AND_LINE_BYTES {
            match builder.size_limit(size).build(pattern) {
                Ok(matcher) => return Ok(Self { matcher, max_line_bytes }),
                Err(error) => problem = error.to_string(),
            }
        }
        // The lines before the last quote the pattern.
        let cause = problem.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
        Err(invalid(format!("{cause}. A match lies within one line; set `literal` to search for plain text")))
    }
}

/// The matching lines of a file, each with its number.
#[derive(Default)]
pub(super) struct Hits {
    pub lines: Vec<(u64, String)>,
    pub bytes: usize,
    /// Why the file was not searched to its end.
    pub gap: Option<&'static str>,
}

/// When to give up.
#[derive(Clone, Copy)]
pub(super) struct Patience<'a> {
    pub stop: &'a Stop,
    pub deadline: Instant,
}

impl Patience<'_> {
    pub(super) fn check(self) -> Result<(), FileError> {
        self.stop.check()?;
        if Instant::now() < self.deadline { Ok(()) } else { Err(FileError::TooSlow) }
    }
}

/// One for each thread.
pub(super) struct Grep<'a> {
    matcher: RegexMatcher,
    searcher: Searcher,
    buffer: Vec<u8>,
    room: Room,
    audience: Audience,
    patience: Patience<'a>,
}

impl<'a> Grep<'a> {
    pub(super) fn new(pattern: &Pattern, room: Room, audience: Audience, patience: Patience<'a>) -> Self {
        let searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(pattern.max_line_bytes))
            .build();
        Self { matcher: pattern.matcher.clone(), searcher, buffer: vec![0; SMALL_FILE_BYTES], room, audience, patience }
    }

    /// The lines after `after_line`, up to one more than a page holds. A binary file has none.
    pub(super) fn search(&mut self, mut file: File, size: u64, after_line: u64) -> Result<Hits, FileError> {
        let Self { matcher, searcher, buffer, room, audience, patience } = self;
        let mut sink = Collector { hits: Hits::default(), matcher, after_line, room: *room, audience: *audience };
        let outcome = file.read(buffer).and_then(|len| match &buffer[..len] {
            whole if len as u64 == size && len < SMALL_FILE_BYTES => searcher.search_slice(&*matcher, whole, &mut sink),
            head => searcher.search_reader(&*matcher, head.chain(Watched(file, *patience)), &mut sink),
        });
        patience.check()?;
        // The searcher's own errors have no number.
        let reason = |error: io::Error| error.raw_os_error().map_or("a line is too long", |_| "unreadable");
        Ok(Hits { gap: outcome.err().map(reason), ..sink.hits })
    }
}

struct Watched<'a>(File, Patience<'a>);

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check().map_err(io::Error::other)?;
        let len = buffer.len().min(SMALL_FILE_BYTES);
        self.0.read(&mut buffer[..len])
    }
}

struct Collector<'a> {
    hits: Hits,
    matcher: &'a RegexMatcher,
    after_line: u64,
    room: Room,
    audience: Audience,
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let number = found.line_number().unwrap_or_default();
        if number > self.after_line {
            let line = found.bytes().strip_suffix(b"\n").unwrap_or(found.bytes());
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            let mut text = match self.audience {
                Audience::Model if line.len() > SHOWN_BYTES => excerpt(line, self.matcher),
                _ => String::from_utf8_lossy(line).into_owned(),
            };
            if self.audience == Audience::Model
                && cuts::key_footer(line).is_none()
                && let Some(footer) = cuts::key_footer(&found.buffer()[found.bytes_range_in_buffer().end..])
            {
                text += &format!(" [next line: {}]", String::from_utf8_lossy(footer).trim());
            }
            self.hits.bytes += text.len();
            self.hits.lines.push((number, text));
        }
        Ok(self.room.holds(self.hits.lines.len(), self.hits.bytes))
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        Ok(false)
    }
}

/// The part of a long line that has the first match, with the `skipBytes` at which `read_file` finds it.
fn excerpt(line: &[u8], matcher: &RegexMatcher) -> String {
    let first = matcher.find(line).ok().flatten().map_or(0, |found| found.start());
    let is_inside_character = |at: &usize| line.get(*at).is_some_and(|byte| byte & 0xc0 == 0x80);
    let boundary = |at: usize| (at.saturating_sub(3)..=at).rev().find(|at| !is_inside_character(at)).unwrap_or(at);
    let start = boundary(first.saturating_sub(SHOWN_BYTES / 3).min(line.len() - SHOWN_BYTES));
    let end = boundary(line.len().min(start + SHOWN_BYTES + 3));
    let Range { start, end } = cuts::widen(line, cuts::word_start(line, start)..cuts::word_start(line, end));
    format!("{} [bytes {start}-{end} of a line of {}]", String::from_utf8_lossy(&line[start..end]), line.len())
}
