//! The sums that a process has not saved yet, and their saving.
//!
//! An addition is given a serial number before it is first sent, and never changes after that. The sheet that takes it
//! keeps the number as a receipt, in the same write. So it can be sent again whenever its fate is not known.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use serde::Deserialize;

use super::calibration::Calibration;
use super::sheet::{Addition, Day, NO_PRINCIPAL, OTHER, STRIPES, Sheet, SheetId, Unreadable, place_among, shard_of};
use super::totals::Totals;
use super::{DAY_MS, KIND};
use crate::engine::Refusal;
use crate::store::{Key, Millis, Replacement, Store, StoreError, unique_id};

/// How many sheets are read or written at a time. Calls' own operations get their turn in between.
pub const SHEETS_AT_ONCE: usize = 64;
/// With this many rows waiting, a save does not wait for its time.
const URGENT_ROWS: usize = 20_000;
/// Beyond this many, further principals are counted together, which bounds memory during an outage.
const MAX_WAITING_ROWS: usize = 250_000;
/// How often a save reads a sheet again because another process wrote first.
const MAX_ROUNDS: usize = 100;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    retention_days: u64,
    max_tag_sets: usize,
}

/// `principal` and `tags` are JSON.
pub struct Entry<'a> {
    pub day: Day,
    pub principal: &'a str,
    pub model: &'a str,
    pub tags: &'a str,
    pub totals: Totals,
}

/// An addition that has its serial number.
struct Sealed {
    serial: u64,
    addition: Addition,
    limits: Limits,
    /// How many of its writes have had no answer, and the revision that the first went over.
    unanswered: Cell<u32>,
    first_revision: Cell<u64>,
}

pub struct Book {
    pub(super) store: Rc<dyn Store>,
    pub(super) space: Key,
    pub(super) calibration: Calibration,
    name: String,
    writer: u64,
    serial: Cell<u64>,
    open: RefCell<HashMap<SheetId, (Addition, Limits)>>,
    open_rows: Cell<usize>,
    /// Summaries come first, since they say which other sheets there are.
    sealed: RefCell<BTreeMap<SheetId, Rc<Sealed>>>,
    /// Whether the host has been asked for a save, and whether for an urgent one.
    asked: Cell<Option<bool>>,
}

impl Book {
    pub fn new(store: Rc<dyn Store>, name: &str) -> Self {
        let (calibration, serial, open, open_rows, sealed, asked) = Default::default();
        Self {
            store,
            space: Key::of(&[KIND.name.as_bytes(), name.as_bytes()]),
            calibration,
            name: name.into(),
            writer: unique_id(),
            serial,
            open,
            open_rows,
            sealed,
            asked,
        }
    }

    pub fn is_saved(&self) -> bool {
        self.open.borrow().is_empty() && self.sealed.borrow().is_empty()
    }

    /// Tells if the host should now be asked for a save, and whether for an urgent one.
    pub(super) fn add(&self, Entry { day, principal, model, tags, totals }: Entry, limits: Limits) -> Option<bool> {
        let model = serde_json::to_string(model).expect("text serialises");
        let principal = if self.open_rows.get() < MAX_WAITING_ROWS { principal } else { OTHER };
        let (shard, stripe) = (shard_of(principal), (self.writer % u64::from(STRIPES)) as u16);
        // Only a sheet knows which tags it has already, so they are kept apart here for as long as there is room.
        let max_rows = if self.open_rows.get() < MAX_WAITING_ROWS / 2 { usize::MAX } else { limits.max_tag_sets };
        let mut open = self.open.borrow_mut();
        for (id, principal) in
            [(SheetId::Summary { day, stripe }, NO_PRINCIPAL), (SheetId::Shard { day, shard }, principal)]
        {
            let (Addition { rows, shards }, _) = open.entry(id).or_insert_with(|| (Addition::default(), limits));
            let (key, before) = ([principal, &model, tags].join("\t"), rows.len());
            match rows.get_mut(&key) {
                Some(sums) => sums.add(&totals),
                None => rows.entry(place_among(rows, &key, max_rows).into()).or_default().add(&totals),
            }
            self.open_rows.update(|count| count + rows.len() - before);
            if matches!(id, SheetId::Summary { .. }) {
                shards.insert(shard);
            }
        }
        let wanted = Some(self.open_rows.get() >= URGENT_ROWS);
        wanted.filter(|_| self.asked.replace(wanted.max(self.asked.get())) < wanted)
    }

    /// Saves all that has been added so far. It can be dropped at any point, and run beside another save.
    pub async fn save(&self, now: &dyn Fn() -> Millis) -> Result<(), Refusal> {
        let saved = async {
            self.write_sealed(now).await?;
            self.seal();
            self.write_sealed(now).await
        };
        let saved = saved.await;
        if saved.as_ref().is_err_and(|refusal| refusal.details.contains_key("closed")) {
            self.seal();
            self.sealed.take();
        }
        saved
    }

    fn seal(&self) {
        let mut sealed = self.sealed.borrow_mut();
        self.serial.update(|serial| serial + 1);
        for (id, (addition, limits)) in
            self.open.borrow_mut().extract_if(|id, _| !sealed.contains_key(id)).collect::<Vec<_>>()
        {
            self.open_rows.update(|count| count - addition.rows.len());
            let (unanswered, first_revision) = Default::default();
            sealed.insert(
                id,
                Rc::new(Sealed { serial: self.serial.get(), addition, limits, unanswered, first_revision }),
            );
        }
        self.asked.set(None);
    }

    async fn write_sealed(&self, now: &dyn Fn() -> Millis) -> Result<(), Refusal> {
        let all: Vec<_> = self.sealed.borrow().iter().map(|(id, sealed)| (*id, sealed.clone())).collect();
        for group in all.chunks(SHEETS_AT_ONCE) {
            let mut left = group.to_vec();
            for round in 0.. {
                left.retain(|(id, sealed)| self.sealed.borrow().get(id).is_some_and(|still| Rc::ptr_eq(still, sealed)));
                if left.is_empty() {
                    break;
                }
                if round == MAX_ROUNDS {
                    let cause = StoreError::Unavailable("other processes kept writing first".into());
                    return Err(self.unavailable(&cause));
                }
                self.write_once(&left, now).await?;
            }
        }
        Ok(())
    }

    /// Tries each addition once, and forgets those that are in their sheets.
    async fn write_once(&self, group: &[(SheetId, Rc<Sealed>)], now: &dyn Fn() -> Millis) -> Result<(), Refusal> {
        let texts = self.read(group.iter().map(|(id, _)| *id), now()).await?;
        let mut writes = Vec::new();
        let mut result = Ok(());
        for ((id, sealed), expected) in group.iter().zip(texts) {
            let Ok(next) = self.text_with(sealed, expected.as_deref()) else {
                // It would stand in the way of all later ones.
                self.forget(*id, sealed);
                result = Err(self.unreadable());
                continue;
            };
            let Limits { retention_days, .. } = sealed.limits;
            // Two more days cover the day itself, in any time zone.
            let ends_at = (u64::from(id.day()) + retention_days + 2) * DAY_MS;
            let replacement = Replacement { expected, next, ttl_ms: ends_at.saturating_sub(now()).max(1) };
            match replacement.next {
                Some(_) => writes.push((id, sealed, self.store.replace(self.space, id.key(), replacement, now()))),
                None => self.forget(*id, sealed),
            }
        }
        for (id, sealed, write) in writes {
            match write.await {
                Ok(true) => self.forget(*id, sealed),
                Ok(false) => sealed.unanswered.update(|count| count - 1),
                Err(error) => result = Err(self.unavailable(&error)),
            }
        }
        result
    }

    /// The text to write, or none if the sheet has the addition. Where nobody can tell any more, it is taken to.
    fn text_with(&self, sealed: &Sealed, text: Option<&str>) -> Result<Option<String>, Unreadable> {
        let sheet = Sheet::parse(text)?;
        if sealed.unanswered.get() == 0 {
            sealed.first_revision.set(sheet.header.revision);
        }
        if sheet.header.has(self.writer, sealed.serial) || !sheet.header.remembers_since(sealed.first_revision.get()) {
            return Ok(None);
        }
        sealed.unanswered.update(|count| count + 1);
        sheet.with(&sealed.addition, sealed.limits.max_tag_sets, self.writer, sealed.serial).map(Some)
    }

    fn forget(&self, id: SheetId, sealed: &Rc<Sealed>) {
        let mut all = self.sealed.borrow_mut();
        if all.get(&id).is_some_and(|still| Rc::ptr_eq(still, sealed)) {
            all.remove(&id);
        }
    }

    pub(super) async fn read(
        &self,
        ids: impl Iterator<Item = SheetId>,
        now: Millis,
    ) -> Result<Vec<Option<String>>, Refusal> {
        let reads: Vec<_> = ids.map(|id| self.store.get(self.space, id.key(), now)).collect();
        let mut texts = Vec::with_capacity(reads.len());
        for read in reads {
            texts.push(read.await.map_err(|error| self.unavailable(&error))?);
        }
        Ok(texts)
    }

    fn unavailable(&self, error: &StoreError) -> Refusal {
        Refusal::store_unavailable(&self.name, error).with("closed", (*error == StoreError::Closed).then_some(true))
    }

    pub(super) fn unreadable(&self) -> Refusal {
        let message = format!(
            "\"{}\" found a part of its record that it cannot read. If a later version of hookline wrote it, use that \
             version",
            self.name
        );
        Refusal::new("UNREADABLE_RECORD", message)
    }
}
