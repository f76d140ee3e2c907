//! Adds the rows of some days up, by the keys that were asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use foldhash::HashMap;
use jiff::ToSpan;
use jiff::civil::date;
use serde::Deserialize;

use super::Book;
use super::book::SHEETS_AT_ONCE;
use super::sheet::{Day, OTHER, OTHER_TAGS, Row, STRIPES, Sheet, SheetId, Unreadable, shard_of};
use super::totals::Totals;
use crate::engine::Refusal;
use crate::store::Millis;

/// Together they keep a report within what JavaScript holds as one string.
const MAX_ROWS: usize = 500_000;
const MAX_KEY_BYTES: usize = 100 << 20;

#[derive(Deserialize)]
pub struct Query {
    /// Both days are included.
    from: Day,
    to: Day,
    /// As JSON.
    principal: Option<String>,
    by: Vec<String>,
}

/// The sums so far. A key is the start of a row's JSON, so their order is that of `by`.
struct Table<'a> {
    /// Each name of `by`, and the same as JSON.
    by: Vec<(&'a str, String)>,
    rows: HashMap<String, Totals>,
    key_bytes: usize,
    key: String,
}

impl Table<'_> {
    fn add(&mut self, day: &str, row: Row) -> Result<(), Unreadable> {
        let mut tags: Option<BTreeMap<String, serde_json::Value>> = None;
        self.key.clear();
        for (name, quoted) in &self.by {
            self.key.extend([quoted, ":"]);
            match *name {
                "principal" => self.key += row.principal,
                "model" => self.key += row.model,
                "day" => self.key += day,
                _ if row.tags == OTHER_TAGS => self.key += OTHER,
                tag => {
                    let all = tags.take().map_or_else(|| serde_json::from_str(row.tags), Ok).map_err(|_| Unreadable)?;
                    let _ = write!(self.key, "{}", tags.insert(all).get(tag).unwrap_or(&serde_json::Value::Null));
                }
            }
            self.key.push(',');
        }
        match self.rows.get_mut(&self.key) {
            Some(totals) => totals.add(&row.totals),
            None => {
                self.key_bytes += self.key.len();
                self.rows.insert(self.key.clone(), row.totals);
            }
        }
        Ok(())
    }

    fn into_json(mut self) -> String {
        if self.by.is_empty() {
            self.rows.entry(String::new()).or_default();
        }
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_unstable_by_key(|(key, _)| *key);
        let mut json = String::from("[");
        for (key, totals) in rows {
            json.extend([if json.len() > 1 { ",{" } else { "{" }, key]);
            totals.write_fields(&mut json);
            json.push('}');
        }
        json + "]"
    }
}

impl Book {
    /// The rows, as a JSON array.
    pub async fn report(&self, query: &Query, now: &dyn Fn() -> Millis) -> Result<String, Refusal> {
        let by = query.by.iter().map(|name| (&**name, serde_json::Value::from(&**name).to_string())).collect();
        let mut table = Table { by, rows: HashMap::default(), key_bytes: 0, key: String::new() };
        let days = query.from..=query.to;
        let summaries = days.clone().flat_map(|day| (0..STRIPES).map(move |stripe| SheetId::Summary { day, stripe }));
        let principal = query.principal.as_deref();
        let sheets: Vec<_> = match principal.map(shard_of) {
            Some(shard) => days.map(|day| SheetId::Shard { day, shard }).collect(),
            None if query.by.iter().all(|name| name != "principal") => summaries.collect(),
            None => {
                let mut shards = BTreeSet::new();
                let note = |day, sheet: Sheet| {
                    shards.extend(sheet.header.shards().map(|shard| SheetId::Shard { day, shard }));
                    Ok(())
                };
                self.visit(&summaries.collect::<Vec<_>>(), now, note).await?;
                shards.into_iter().collect()
            }
        };
        let add = |day: Day, sheet: Sheet| {
            let day = format!("\"{}\"", date(1970, 1, 1).saturating_add(i64::from(day).days()));
            sheet.rows(principal).try_for_each(|row| table.add(&day, row?)).map_err(|_| self.unreadable())?;
            if table.rows.len() > MAX_ROWS || table.key_bytes > MAX_KEY_BYTES {
                let message = "spend.report: the report is too large, at over 500,000 rows or 100 MB of keys. Ask for \
                               fewer days, or fewer keys in `by`";
                return Err(Refusal::new("REPORT_TOO_LARGE", message));
            }
            Ok(())
        };
        self.visit(&sheets, now, add).await?;
        Ok(table.into_json())
    }

    async fn visit(
        &self,
        ids: &[SheetId],
        now: &dyn Fn() -> Millis,
        mut visit: impl FnMut(Day, Sheet) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        for group in ids.chunks(SHEETS_AT_ONCE) {
            for (id, text) in group.iter().zip(self.read(group.iter().copied(), now()).await?) {
                if text.is_some() {
                    visit(id.day(), Sheet::parse(text.as_deref()).map_err(|_| self.unreadable())?)?;
                }
            }
        }
        Ok(())
    }
}
