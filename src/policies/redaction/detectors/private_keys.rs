//! Private keys in PEM form. A page, a search or `tail` can give a key's lines without its header, so those are known by
//! their shape, and the short last one by the footer.

use std::ops::Range;

use super::{before, pattern};

/// The lengths of a line: PEM's, and OpenSSH's.
const WIDTHS: [usize; 2] = [64, 70];
/// How far a line's path and number may reach.
const LONGEST_PREFIX: usize = 400;

pub fn find(texts: &[u8], found: &mut impl FnMut(Range<usize>)) {
    find_with_header(texts, found);
    find_lines(texts, found);
    find_last_lines(texts, found);
}

fn find_with_header(texts: &[u8], found: &mut impl FnMut(Range<usize>)) {
    // A whole key, or the lines that are left of one that was cut off.
    let key = pattern!(concat!(
        r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
        r"(?:(?:-?[^-\x00])*-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
        r"|(?:(?:[ \t\r\n]|\\+[nr])*[A-Za-z0-9+/=]{16,})+)"
    ));
    // Code that reads keys names both of their ends.
    let is_code = |text| pattern!(r#"["'`(]"#).is_match(text) && !pattern!(r"[A-Za-z0-9+/]{40}").is_match(text);
    key.find_iter(texts).filter(|hit| !is_code(hit.as_bytes())).for_each(|hit| found(hit.range()));
}

/// Lines that follow each other directly are one finding.
fn find_lines(texts: &[u8], found: &mut impl FnMut(Range<usize>)) {
    let mut from = 0;
    while let Some(mut block) = next_line(texts, &mut from) {
        let mut is_random = looks_random(&texts[block.clone()]);
        while let Some(line) = line_after(texts, block.end) {
            is_random |= looks_random(&texts[line.clone()]);
            block.end = line.end;
        }
        from = block.end;
        if is_random && !is_public(texts, &block) {
            found(block);
        }
    }
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// The next line of full width. It looks back from a line's length ahead, and so skips most of any other text.
fn next_line(texts: &[u8], from: &mut usize) -> Option<Range<usize>> {
    loop {
        let ahead = texts.get(*from..*from + WIDTHS[0])?;
        if let Some(other) = ahead.iter().rposition(|byte| !is_base64(byte)) {
            *from += other + 1;
            continue;
        }
        let start = *from;
        *from += texts[start..].iter().take_while(|byte| is_base64(byte)).count();
        // The letter of an escape, and the sign of a diff, would pass for Base64.
        let extra = usize::from(texts[..start].ends_with(b"\\")) + 1;
        let mut lines = WIDTHS.iter().filter(|width| (**width..=**width + extra).contains(&(*from - start)));
        if let Some(line) = lines.next().map(|width| *from - width..*from).filter(|line| is_line(texts, line)) {
            return Some(line);
        }
    }
}

/// Whether it stands alone, but for what a search, a diff or a string literal puts round a line.
fn is_line(texts: &[u8], line: &Range<usize>) -> bool {
    let (head, rest) = (before(texts, line.start, 64), &texts[line.end..]);
    let has_escaped_break = pattern!(r"^\\{1,8}[nr]").is_match(rest);
    let begins =
        pattern!(r#"(?:^|\n|\\[nrt]|\d(?:[:\t|]|\xe2\x86\x92)|(?:^|\n|\\n|-)\d+-|\[|",|":"\\?)[ \t+>-]*["'`]?$"#)
            .is_match(head);
    let is_field = head.ends_with(b":\"");
    let ends = pattern!(r#"^(?:["'`]|\\{1,8}"|[ \t]{0,8}(?:[\r\n\x00]|\[next line: |$))"#).is_match(rest);
    begins && (has_escaped_break || ends && !is_field)
}

/// The Base64 that fills the next line, unless that is too short to tell from a word.
fn line_after(texts: &[u8], end: usize) -> Option<Range<usize>> {
    let next = pattern!(
        r#"^(?:\r?\n|\\{1,8}r|\\{1,8}n){1,2}[ \t]{0,64}([A-Za-z0-9+/]{16,70}={0,2}|[A-Za-z0-9+/]{2,15}={1,2})(?:[\r\n\x00\\"'`]|$)"#
    );
    next.captures(&texts[end..])?.get(1).map(|line| end + line.start()..end + line.end())
}

/// Unlike a digest in hexadecimal, a path or a name. Fewer than one random line in 100,000 fails this.
fn looks_random(line: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| line.iter().filter(|byte| test(byte)).count();
    let changes = line.windows(2).filter(|pair| pair[0].is_ascii_lowercase() != pair[1].is_ascii_lowercase()).count();
    count(u8::is_ascii_uppercase) >= 6
        && count(u8::is_ascii_lowercase) >= 6
        && changes >= 10
        && (changes >= 28 || !line.iter().all(u8::is_ascii_alphabetic))
}

/// Whether the header or footer of something else, such as a certificate, stands right beside the lines.
fn is_public(texts: &[u8], block: &Range<usize>) -> bool {
    let header = pattern!(r"-----BEGIN [A-Z0-9 ]{1,40}-----(?:\s|\\+[nr])*$").find(before(texts, block.start, 128));
    let footer = pattern!(r"^(?:[\s=A-Za-z0-9+/]|\\[nr]){0,40}-----END [A-Z0-9 ]{1,40}-----").find(&texts[block.end..]);
    let mut marks = header.into_iter().chain(footer).peekable();
    marks.peek().is_some() && marks.all(|mark| !pattern!("PRIVATE").is_match(mark.as_bytes()))
}

fn find_last_lines(texts: &[u8], found: &mut impl FnMut(Range<usize>)) {
    for footer in pattern!(r"-----END [A-Z0-9 ]{0,20}PRIVATE KEY").find_iter(texts) {
        let head = before(texts, footer.start(), LONGEST_PREFIX);
        let last = pattern!(concat!(
            r#"(?:^|\n|\\[nrt]|\d(?:[:\t|-]|\xe2\x86\x92)|":")[ \t>-]*["'`]?([A-Za-z0-9+/]{1,70}={0,2})"#,
            r#"(?: \[next line: |(?:\\+[nr])+|(?:(?:\\+[nr])*["'`][ +,]*)?\r?\n(?:[^\n]*\d(?:[:\t|-]|\xe2\x86\x92))?[ \t+>-]*["'`]?)$"#
        ));
        let Some(line) = last.captures(head).and_then(|groups| groups.get(1)) else { continue };
        if !line.as_bytes().iter().all(u8::is_ascii_lowercase) {
            let offset = footer.start() - head.len();
            found(offset + line.start()..offset + line.end());
        }
    }
}
