//! Reads one page of a text file, or an image, in memory that does not grow with the file.

use std::io::{BufRead, BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use cap_std::fs::File;
use memchr::{memchr, memchr_iter, memrchr};
use serde::{Deserialize, Serialize};

use super::spelling::look_alike;
use super::{Audience, FileError, MAX_WHOLE_BYTES, Sandbox, Stop, TOO_LARGE_FOR_A_PROGRAM};
use crate::policies::redaction::cuts;

/// About 3,000 tokens: any model has room for many such pages, and the context engine sends one uncut.
pub const DEFAULT_MAX_READ_BYTES: usize = 12 << 10;
/// 5 MiB as base64, which is the most that Anthropic accepts. A refused image would spoil the history for good.
const MAX_IMAGE_BYTES: usize = (5 << 20) / 4 * 3;
const BUFFER_BYTES: usize = 64 << 10;
/// As in Git, a NUL this near the start marks a binary file.
const SNIFFED_BYTES: usize = 8000;
pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Range {
    /// The first line, counted from 1.
    pub offset: Option<u64>,
    /// How many lines.
    pub limit: Option<usize>,
    /// How much of the first line to leave out.
    pub skip_bytes: Option<u64>,
    #[serde(default)]
    pub audience: Audience,
}

pub enum Content {
    Text(String),
    Image(Image),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    caption: String,
    media_type: &'static str,
    /// Base64.
    data: String,
}

pub fn read(sandbox: &Sandbox, path: &str, range: Range, max_bytes: usize, stop: &Stop) -> Result<Content, FileError> {
    let mut file = TextFile::open(sandbox, path, stop).map_err(|error| with_hint(error, sandbox, path, stop))?;
    if range.audience == Audience::Program {
        return Ok(Content::Text(file.into_text()?.whole(range, stop)?));
    }
    let Some(media_type) = image_type(file.reader.buffer()) else {
        return Ok(Content::Text(file.into_text()?.page(range, max_bytes, stop)?));
    };
    let bytes = file.take(MAX_IMAGE_BYTES + 1)?;
    if bytes.len() > MAX_IMAGE_BYTES {
        return Err(FileError::TooLarge { purpose: "to show as an image", limit: MAX_IMAGE_BYTES });
    }
    let caption = format!("{path} is an image ({media_type}, {} bytes).", bytes.len());
    Ok(Content::Image(Image { caption, media_type, data: BASE64_STANDARD.encode(bytes) }))
}

/// Names the file that was probably meant, if none was found.
pub(super) fn with_hint(error: FileError, sandbox: &Sandbox, path: &str, stop: &Stop) -> FileError {
    match error {
        FileError::NotFound => look_alike(sandbox, path, stop).map_or(error, FileError::Misspelt),
        other => other,
    }
}

/// The four formats that the large providers all accept.
fn image_type(head: &[u8]) -> Option<&'static str> {
    match head {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        // Text may start with these letters too.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if head.contains(&0) => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] if head.contains(&0) => Some("image/webp"),
        _ => None,
    }
}

pub(super) fn check_is_text(head: &[u8], size: u64) -> Result<(), FileError> {
    match head {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 0, 0xfe, 0xff, ..] => Err(FileError::WideText),
        _ if memchr(0, &head[..head.len().min(SNIFFED_BYTES)]).is_some() => Err(FileError::Binary(size)),
        _ => Ok(()),
    }
}

pub struct TextFile {
    reader: BufReader<File>,
    size: u64,
}

impl TextFile {
    /// The text at the start of a file, up to about `max_bytes`.
    pub fn head(sandbox: &Sandbox, path: &str, max_bytes: usize) -> Result<String, FileError> {
        let mut file = Self::open(sandbox, path, &Stop::default())?.into_text()?;
        Ok(String::from_utf8_lossy(&file.take(max_bytes)?).into_owned())
    }

    fn open(sandbox: &Sandbox, path: &str, stop: &Stop) -> Result<Self, FileError> {
        let (file, metadata) = sandbox.open_file(path, stop)?;
        let size = metadata.len();
        let mut reader = BufReader::with_capacity(size.clamp(1024, BUFFER_BYTES as u64) as usize, file);
        reader.fill_buf()?;
        Ok(Self { reader, size })
    }

    fn into_text(mut self) -> Result<Self, FileError> {
        check_is_text(self.reader.buffer(), self.size)?;
        if self.reader.buffer().starts_with(BOM) {
            self.reader.consume(BOM.len());
        }
        Ok(self)
    }

    fn take(&mut self, max_bytes: usize) -> Result<Vec<u8>, FileError> {
        let mut bytes = Vec::with_capacity(self.size.min(max_bytes as u64) as usize);
        self.reader.by_ref().take(max_bytes as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn skip_to_line(&mut self, wanted: u64, stop: &Stop) -> Result<(), FileError> {
        let mut line = 1;
        let mut at_line_start = true;
        while line < wanted {
            stop.check()?;
            let buffer = self.reader.fill_buf()?;
            let Some(&last) = buffer.last() else { break };
            let ends = (memchr_iter(b'\n', buffer).count() as u64).min(wanted - line);
            line += ends;
            at_line_start = line == wanted || last == b'\n';
            let start = if line == wanted { memchr_iter(b'\n', buffer).nth(ends as usize - 1) } else { None };
            let used = start.map_or(buffer.len(), |end| end + 1);
            self.reader.consume(used);
        }
        if wanted > 1 && self.reader.fill_buf()?.is_empty() {
            return Err(FileError::PastEnd { wanted, last: line - u64::from(at_line_start) });
        }
        Ok(())
    }

    /// Never skips the line's end, nor stops inside a character. Gives how far it went.
    fn skip_in_line(&mut self, bytes: u64, stop: &Stop) -> Result<u64, FileError> {
        let mut skipped = 0u64;
        loop {
            stop.check()?;
            let buffer = self.reader.fill_buf()?;
            let in_character =
                skipped > 0 && skipped.saturating_sub(bytes) < 3 && buffer.first().is_some_and(is_continuation);
            let wanted = bytes.saturating_sub(skipped).max(u64::from(in_character)).min(buffer.len() as u64) as usize;
            let step = memchr(b'\n', &buffer[..wanted]).unwrap_or(wanted);
            if step == 0 {
                return Ok(skipped);
            }
            self.reader.consume(step);
            skipped += step as u64;
        }
    }

    /// Exactly the lines that were asked for, however many.
    fn whole(mut self, range: Range, stop: &Stop) -> Result<String, FileError> {
        self.skip_to_line(range.offset.unwrap_or(1).max(1), stop)?;
        self.skip_in_line(range.skip_bytes.unwrap_or(0), stop)?;
        let mut rest = self.reader.take(MAX_WHOLE_BYTES as u64 + 1);
        let mut bytes = Vec::new();
        for _ in 0..range.limit.unwrap_or(usize::MAX) {
            stop.check()?;
            if rest.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
        }
        if bytes.len() > MAX_WHOLE_BYTES {
            return Err(TOO_LARGE_FOR_A_PROGRAM);
        }
        String::from_utf8(bytes).map_err(|_| FileError::NotUtf8)
    }

    /// The text as it is in the file, then a notice if there is more or some of it cannot be shown.
    fn page(mut self, range: Range, max_bytes: usize, stop: &Stop) -> Result<String, FileError> {
        let first = range.offset.unwrap_or(1).max(1);
        self.skip_to_line(first, stop)?;
        let skipped = self.skip_in_line(range.skip_bytes.unwrap_or(0), stop)?;
        // What lies round the page tells whether there is more, and whether a cut would split a secret.
        let behind = skipped.min(cuts::REACH as u64) as usize;
        if behind > 0 {
            self.reader.seek_relative(-(behind as i64))?;
        }
        let mut bytes = self.take(behind + max_bytes + cuts::REACH)?;
        let behind = behind.min(bytes.len());
        let wanted = behind..behind + page_end(&bytes[behind..], range.limit, max_bytes);
        let std::ops::Range { start, mut end } = cuts::widen(&bytes, wanted);
        end += cuts::key_footer(&bytes[end..]).map_or(0, <[u8]>::len);
        let more = end < bytes.len();
        bytes.truncate(end);
        bytes.drain(..start);
        let skipped = skipped - (behind - start) as u64;

        let mut notices = Vec::new();
        if start < behind {
            notices.push(format!("This begins at skipBytes: {skipped}, so as not to split a value."));
        }
        if more {
            let size = self.size;
            notices.push(match first + memchr_iter(b'\n', &bytes).count() as u64 {
                next if next > first => format!(
                    "Truncated: lines {first}-{} of a file of {size} bytes. Continue with offset: {next}.",
                    next - 1
                ),
                _ => format!(
                    "Truncated inside line {first} of a file of {size} bytes. \
                     Continue with offset: {first}, skipBytes: {}.",
                    skipped + bytes.len() as u64
                ),
            });
        }
        let mut text = String::from_utf8(bytes).unwrap_or_else(|error| {
            notices.push("The file is not UTF-8: \u{fffd} stands for bytes that cannot be shown.".into());
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        });
        if !notices.is_empty() {
            text += &format!("\n[{}]", notices.join(" "));
        }
        Ok(text)
    }
}

/// After a whole line if one fits, or else after a whole word or character.
fn page_end(bytes: &[u8], max_lines: Option<usize>, max_bytes: usize) -> usize {
    let allowed = &bytes[..bytes.len().min(max_bytes)];
    let last_line = max_lines.and_then(|lines| memchr_iter(b'\n', allowed).nth(lines.saturating_sub(1)));
    match last_line {
        Some(end) => end + 1,
        None if bytes.len() <= max_bytes => bytes.len(),
        None => memrchr(b'\n', allowed).map(|end| end + 1).unwrap_or_else(|| {
            let mut near_end = (max_bytes.saturating_sub(3).max(1)..=max_bytes).rev();
            cuts::word_start(bytes, near_end.find(|&at| !is_continuation(&bytes[at])).unwrap_or(max_bytes))
        }),
    }
}

fn is_continuation(byte: &u8) -> bool {
    byte & 0xc0 == 0x80
}
