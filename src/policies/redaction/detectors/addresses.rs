//! IP addresses that can tell who or where somebody is: not those of a private network, or of the machine itself.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use super::Kind;
use super::context::{Cue, cue_before};
use super::groups::{Gap, Group};
use crate::policies::redaction::escapes::starts_word;

const LONGEST_V6: usize = 39;

/// The address whose groups begin at `start`.
pub fn find_v4(texts: &[u8], start: usize, groups: &[Group<'_>]) -> Option<Range<usize>> {
    let [a, b, c, d, ..] = groups else { return None };
    if [a, b, c].iter().any(|group| group.gap != Some(Gap::Dot)) || d.gap == Some(Gap::Dot) {
        return None;
    }
    let address: Ipv4Addr = str::from_utf8(&texts[start..d.end]).ok()?.parse().ok()?;
    let is_in_word = texts.get(d.end).is_some_and(u8::is_ascii_alphanumeric);
    (!is_in_word && is_public(address) && !is_version(texts, start..d.end, address)).then_some(start..d.end)
}

fn is_public(address: Ipv4Addr) -> bool {
    let is_resolver =
        matches!(address.octets(), [8, 8, 8, 8] | [8, 8, 4, 4] | [1, 1, 1, 1] | [1, 0, 0, 1] | [9, 9, 9, 9]);
    // Shared by a carrier's customers, for benchmarks, multicast and reserved, or a whole network.
    let is_special = matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [198, 18 | 19, ..] | [.., 0]);
    !(address.is_private() || address.is_loopback() || address.is_link_local() || is_special || is_resolver)
}

/// Versions, the sections of a standard and object identifiers have four numbers too, and mostly small ones.
fn is_version(texts: &[u8], span: Range<usize>, address: Ipv4Addr) -> bool {
    let (before, after) = (&texts[..span.start], &texts[span.end..]);
    match cue_before(texts, span.start) {
        Some(Cue::Names(Kind::IpAddress)) => false,
        Some(Cue::Version) => true,
        _ if before.ends_with(b"://") || matches!(after, [b':', b'0'..=b'9', b'0'..=b'9', ..]) => false,
        _ => {
            matches!(address.octets(), [..=30, ..=30, ..=30, _] | [1, 2 | 3, ..] | [_, 0, ..=30, _])
                || matches!(before, [.., b'=', b'='] | [.., b'a'..=b'z', b'-'] | [.., b'.' | b'^' | b'~'])
                || matches!(after, [b'-' | b'+' | b'~', b'a'..=b'z', ..])
        }
    }
}

/// The address whose first group holds the digit at `at`.
pub fn find_v6(texts: &[u8], at: usize) -> Option<Range<usize>> {
    let start = at - texts[..at].iter().rev().take(3).take_while(|byte| byte.is_ascii_hexdigit()).count();
    let start =
        [at, start].into_iter().find(|start| texts.get(start + 4) == Some(&b':') && starts_word(texts, *start))?;
    let rest = &texts[start..];
    let length = rest.iter().take(LONGEST_V6 + 2).take_while(|byte| byte.is_ascii_hexdigit() || **byte == b':').count();
    let text = str::from_utf8(&rest[..length]).ok()?;
    // It may end a clause, or have a port after it.
    let is_glued = rest.get(length).is_some_and(u8::is_ascii_alphanumeric) && !text.ends_with(':');
    let text = text.strip_suffix(':').unwrap_or(text);
    let is_public = match text.parse::<Ipv6Addr>().ok().filter(|_| !is_glued)?.segments()[0] {
        0x2000..0x4000 => text.matches(':').count() >= 3,
        first => first < 0xfc00 && first > 0 && !text.contains("::"),
    };
    let is_within_more = matches!(texts[..start], [.., b':', b':'] | [.., b':', _, _, _, _, b':']);
    (is_public && !is_within_more).then(|| start..start + text.len())
}
