//! Sorted listings, a page at a time. A page names the last path it holds, and the next one starts after that.

use serde::{Deserialize, Serialize};

use super::walk::{Start, Walk};
use super::{Audience, FileError, Kind, MAX_WHOLE_BYTES, Sandbox, Stop, TOO_LARGE_FOR_A_PROGRAM};

const DEFAULT_LIMIT: usize = 1000;
/// What an entry takes as JSON, besides its path.
const ENTRY_BYTES: usize = r#"{"path":"","isDirectory":false},"#.len();

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListRequest {
    #[serde(default)]
    pub dir_path: String,
    #[serde(default)]
    pub recursive: bool,
    pub after: Option<String>,
    pub limit: Option<usize>,
    #[serde(default)]
    pub audience: Audience,
}

/// A walk that stopped at the end of a page, and the request that would go on with it.
pub(super) struct Unfinished {
    walk: Walk,
    start: Start,
    after: String,
}

/// Packed, because a list of objects takes longer to hand over than to make.
#[derive(Default, Serialize)]
pub struct Page {
    /// One letter an entry: `f`ile, `d`irectory, `u`nreadable directory, `l`ink, or `L`ink to a directory.
    kinds: String,
    /// Each starts with a NUL.
    #[serde(skip)]
    pub paths: String,
    more: Option<More>,
}

#[derive(Serialize)]
struct More {
    notice: String,
    after: String,
}

pub(super) fn page(
    sandbox: &Sandbox,
    ListRequest { dir_path, recursive, after, limit, audience }: ListRequest,
    earlier: Option<Unfinished>,
    max_bytes: usize,
    stop: &Stop,
) -> Result<(Page, Option<Unfinished>), FileError> {
    let start = Start::new(sandbox, &dir_path, recursive)?;
    let after = after.unwrap_or_default();
    let mut walk = match earlier.filter(|it| it.start == start && it.after == after && it.walk.is_current(sandbox)) {
        Some(earlier) => earlier.walk,
        None => Walk::after(sandbox, &start, &after, stop)?,
    };

    let (limit, max_bytes) = match audience {
        Audience::Model => (limit.unwrap_or(DEFAULT_LIMIT).max(1), max_bytes),
        Audience::Program => (limit.unwrap_or(usize::MAX).max(1), MAX_WHOLE_BYTES),
    };
    let mut page = Page::default();
    while page.kinds.len() < limit && page.paths.len() + page.kinds.len() * ENTRY_BYTES < max_bytes {
        let Some(kind) = walk.advance(sandbox, stop)? else { break };
        page.paths.extend(["\0", &walk.path]);
        page.kinds.push(match kind {
            Kind::Link if walk.leads_to_directory(sandbox) => 'L',
            Kind::Link => 'l',
            Kind::Directory if recursive && walk.descend(sandbox, "", stop).is_err() => 'u',
            Kind::Directory => 'd',
            Kind::File | Kind::Special => 'f',
        });
    }
    let rest = walk.has_more().then(|| Unfinished { after: walk.path.clone(), walk, start });
    if audience == Audience::Program {
        let is_cut = rest.is_some() && page.kinds.len() < limit;
        return if is_cut { Err(TOO_LARGE_FOR_A_PROGRAM) } else { Ok((page, rest)) };
    }
    page.more = rest.as_ref().map(|Unfinished { after, .. }| More {
        notice: format!(
            "Truncated after {} entries. To continue, repeat the call with this `after`.",
            page.kinds.len()
        ),
        after: after.clone(),
    });
    Ok((page, rest))
}
