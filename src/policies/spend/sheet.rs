//! How the record is laid out in a store.
//!
//! A *sheet* is one value of the store, with rows of one day. Each call is counted on two: the sheet of its principal's
//! shard, and a summary that leaves the principal out. So a report on one principal, or on none, reads a few small
//! values for each day, however many principals there are.
//!
//! A sheet is a header in JSON, and then a line for each row: principal, model and tags as JSON, and the totals, with
//! tabs between them.

use std::borrow::{Borrow, Cow};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use super::totals::Totals;
use crate::store::Key;

const FORMAT: u32 = 1;
const SHARDS: u16 = 2048;
/// Writers spread over this many summaries a day, so that they seldom meet.
pub const STRIPES: u16 = 8;
/// How many of its latest writers a sheet remembers.
const RECEIPTS: usize = 64;

pub const NO_PRINCIPAL: &str = "null";
const NO_TAGS: &str = "{}";
/// Stands for the tags of the rows that a sheet had no room for.
pub const OTHER_TAGS: &str = "*";
/// What a report shows for a value that was not kept.
pub const OTHER: &str = "\"(other)\"";

/// Days since 1970, in the record's time zone.
pub type Day = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SheetId {
    Summary { day: Day, stripe: u16 },
    Shard { day: Day, shard: u16 },
}

impl SheetId {
    pub fn day(self) -> Day {
        let (Self::Summary { day, .. } | Self::Shard { day, .. }) = self;
        day
    }

    pub fn key(self) -> Key {
        let (kind, number) = match self {
            Self::Summary { stripe, .. } => (0, stripe),
            Self::Shard { shard, .. } => (1, shard),
        };
        Key((u128::from(self.day()) << 32 | kind << 16 | u128::from(number)).to_be_bytes())
    }
}

pub fn shard_of(principal: &str) -> u16 {
    let Key([low, high, ..]) = Key::of(&[principal.as_bytes()]);
    u16::from_le_bytes([low, high]) % SHARDS
}

/// A sheet that is damaged, or of a later format.
#[derive(Debug)]
pub struct Unreadable;

/// The key under which a row goes among `rows`: its own, unless its principal has `max_rows` with tags.
pub fn place_among<'a, K: Borrow<str> + Ord, V>(rows: &BTreeMap<K, V>, key: &'a str, max_rows: usize) -> Cow<'a, str> {
    let (head, _) = key.rsplit_once('\t').unwrap_or_default();
    let has_tags = |key: &str| !matches!(key.rsplit('\t').next(), Some(NO_TAGS | OTHER_TAGS));
    if rows.len() < max_rows || !has_tags(key) || rows.contains_key(key) {
        return key.into();
    }
    let principal = key.split_inclusive('\t').next().unwrap_or(key);
    let keys = rows.range::<str, _>((Bound::Included(principal), Bound::Unbounded)).map(|(key, _)| key.borrow());
    match keys.take_while(|key: &&str| key.starts_with(principal)).filter(|key| has_tags(key)).nth(max_rows - 1) {
        Some(_) => format!("{head}\t{OTHER_TAGS}").into(),
        None => key.into(),
    }
}

/// What a writer has to add to one sheet.
#[derive(Debug, Default)]
pub struct Addition {
    pub rows: BTreeMap<String, Totals>,
    /// For a summary: the shards that its calls are on.
    pub shards: BTreeSet<u16>,
}

/// The last addition that a writer made.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Receipt(u64, u64, u64);

#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    format: u32,
    /// How many additions it has had.
    pub revision: u64,
    /// Writer, serial number and revision, oldest first.
    receipts: Vec<Receipt>,
    /// The revision of the last receipt that there was no room for.
    forgotten: u64,
    /// One bit for each shard that has a sheet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shards: Vec<u32>,
}

impl Header {
    pub fn has(&self, writer: u64, serial: u64) -> bool {
        self.receipts.iter().any(|&Receipt(by, last, _)| by == writer && last >= serial)
    }

    /// Whether an addition that was made after `revision` would still have its receipt.
    pub fn remembers_since(&self, revision: u64) -> bool {
        self.forgotten <= revision
    }

    pub fn shards(&self) -> impl Iterator<Item = u16> {
        (0..SHARDS)
            .filter(|shard| self.shards.get(usize::from(shard / 32)).is_some_and(|bits| bits >> (shard % 32) & 1 == 1))
    }
}

pub struct Row<'a> {
    pub principal: &'a str,
    pub model: &'a str,
    pub tags: &'a str,
    pub totals: Totals,
}

#[derive(Default)]
pub struct Sheet<'a> {
    pub header: Header,
    lines: &'a str,
}

impl<'a> Sheet<'a> {
    pub fn parse(text: Option<&'a str>) -> Result<Self, Unreadable> {
        let Some(text) = text else { return Ok(Self::default()) };
        let (header, lines) = text.split_once('\n').ok_or(Unreadable)?;
        let header = serde_json::from_str(header).ok().filter(|header: &Header| header.format == FORMAT);
        Ok(Self { header: header.ok_or(Unreadable)?, lines })
    }

    /// All rows, or those of one principal.
    pub fn rows(&self, principal: Option<&str>) -> impl Iterator<Item = Result<Row<'a>, Unreadable>> {
        let is_wanted = move |line: &&str| {
            principal.is_none_or(|principal| line.strip_prefix(principal).is_some_and(|rest| rest.starts_with('\t')))
        };
        self.lines.lines().filter(is_wanted).map(|line| {
            let mut fields = line.split('\t');
            let mut field = || fields.next().ok_or(Unreadable);
            let (principal, model, tags) = (field()?, field()?, field()?);
            Ok(Row { principal, model, tags, totals: Totals::parse(field()?).ok_or(Unreadable)? })
        })
    }

    /// The sheet's text with an addition, and its receipt.
    pub fn with(self, addition: &Addition, max_rows: usize, writer: u64, serial: u64) -> Result<String, Unreadable> {
        let Self { mut header, lines } = self;
        (header.format, header.revision) = (FORMAT, header.revision + 1);
        header.receipts.retain(|&Receipt(by, ..)| by != writer);
        header.receipts.push(Receipt(writer, serial, header.revision));
        if header.receipts.len() > RECEIPTS {
            Receipt(_, _, header.forgotten) = header.receipts.remove(0);
        }
        for shard in &addition.shards {
            header.shards.resize(usize::from(SHARDS / 32), 0);
            header.shards[usize::from(shard / 32)] |= 1 << (shard % 32);
        }
        let split = |line: &'a str| line.rsplit_once('\t').map(|(key, totals)| (Cow::from(key), Cow::from(totals)));
        let mut rows: BTreeMap<_, _> = lines.lines().map(split).collect::<Option<_>>().ok_or(Unreadable)?;
        for (key, more) in &addition.rows {
            let text = rows.entry(place_among(&rows, key, max_rows).into_owned().into()).or_insert("0".into());
            let mut totals = Totals::parse(text).ok_or(Unreadable)?;
            totals.add(more);
            *text = totals.text().into();
        }
        let mut text = serde_json::to_string(&header).expect("a header serialises") + "\n";
        text.extend(rows.iter().flat_map(|(key, totals)| [key, "\t", totals, "\n"]));
        Ok(text)
    }
}
