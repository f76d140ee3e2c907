//! An ordered list of names that several processes add to and take from, made of nothing but records.
//!
//! The head holds the newest entries and says where the older ones are. Once it is full, they are written to a page of
//! their own, and only then does the head point there. A page never gains an entry. So each change is one swap, and a
//! process that dies at any point leaves at most a page that nothing points to.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use futures_util::lock::Mutex;
use serde::{Deserialize, Serialize};

use super::{Ledger, unguessable};
use crate::engine::{Host, Refusal};
use crate::store::{Key, Millis};

const PAGE_ENTRIES: usize = 128;
/// How long an entry outlives its time, since the processes' clocks differ.
const SKEW_MS: Millis = 300_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Grows with each entry of a list, also across a time in which the list had expired.
    #[serde(rename = "n")]
    pub number: u64,
    #[serde(rename = "v")]
    pub name: String,
    #[serde(rename = "t")]
    pub until: Millis,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Head {
    last: u64,
    pages: Vec<Page>,
    newest: Vec<Entry>,
}

/// A page's name, its first and last numbers, and its least and greatest `until`. A head may hold a thousand.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Page(String, (u64, u64), (Millis, Millis));

/// What this process wants to change in one list. Its writers take turns, and each writes for all who wait.
#[derive(Default)]
struct Changes {
    turn: Mutex<()>,
    waiting: RefCell<Vec<Rc<Change>>>,
}

struct Change {
    name: String,
    until: Millis,
    adds: bool,
}

/// The lists of one ledger.
pub struct Indexes {
    ledger: Ledger,
    changes: RefCell<HashMap<Key, std::rc::Weak<Changes>>>,
}

/// Goes through a list as it was at the start, reading one page at a time.
pub struct Walk<'a> {
    indexes: &'a Indexes,
    list: Key,
    after: Option<u64>,
    backwards: bool,
    /// What is still to come, the next last. `None` stands for the head's own entries.
    pages: Vec<Option<Page>>,
    newest: Vec<Entry>,
    entries: Vec<Entry>,
}

fn page_key(list: Key, Page(name, ..): &Page) -> Key {
    Key::of(&[b"page", &list.0, name.as_bytes()])
}

impl Indexes {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, changes: RefCell::default() }
    }

    pub async fn add(&self, host: &dyn Host, list: Key, name: &str, until: Millis) -> Result<(), Refusal> {
        self.change(host, list, Change { name: name.into(), until, adds: true }).await
    }

    /// `until` is the one that the entry was added with, which tells its page.
    pub async fn remove(&self, host: &dyn Host, list: Key, name: &str, until: Millis) -> Result<(), Refusal> {
        self.change(host, list, Change { name: name.into(), until, adds: false }).await
    }

    /// Starts beyond the entry with the number `after`.
    pub async fn walk(
        &self,
        host: &dyn Host,
        list: Key,
        after: Option<u64>,
        backwards: bool,
    ) -> Result<Walk<'_>, Refusal> {
        let Head { pages, newest, .. } = self.ledger.read(host, list).await?.unwrap_or_default();
        let mut walk = Walk { indexes: self, list, after, backwards, pages: Vec::new(), newest, entries: Vec::new() };
        let is_ahead = |Page(_, (first, last), _): &Page| walk.is_ahead(*first) || walk.is_ahead(*last);
        walk.pages = pages.into_iter().filter(is_ahead).map(Some).chain([None]).collect();
        if !backwards {
            walk.pages.reverse();
        }
        Ok(walk)
    }

    async fn change(&self, host: &dyn Host, list: Key, change: Change) -> Result<(), Refusal> {
        let changes = self.changes_of(list);
        let own = Rc::new(change);
        changes.waiting.borrow_mut().push(own.clone());
        let _turn = changes.turn.lock().await;
        // The changes stay in the queue until they are written, so a writer that fails or is dropped loses nobody's.
        let batch = changes.waiting.borrow().clone();
        if !batch.iter().any(|each| Rc::ptr_eq(each, &own)) {
            return Ok(());
        }
        self.write(host, list, &batch).await?;
        changes.waiting.borrow_mut().drain(..batch.len());
        Ok(())
    }

    fn changes_of(&self, list: Key) -> Rc<Changes> {
        let mut all = self.changes.borrow_mut();
        all.get(&list).and_then(std::rc::Weak::upgrade).unwrap_or_else(|| {
            if all.len() == all.capacity() {
                all.retain(|_, changes| changes.strong_count() > 0);
            }
            let changes = Rc::default();
            all.insert(list, Rc::downgrade(&changes));
            changes
        })
    }

    async fn write(&self, host: &dyn Host, list: Key, batch: &[Rc<Change>]) -> Result<(), Refusal> {
        let removals: Vec<_> = batch.iter().filter(|change| !change.adds).collect();
        let stays = |entry: &Entry| !removals.iter().any(|each| each.until == entry.until && each.name == entry.name);
        loop {
            let (revision, head) = self.ledger.revision::<Head>(host, list).await?;
            let mut head = head.unwrap_or_default();
            let is_live = |until: Millis| until + SKEW_MS > host.now();
            head.newest.retain(|entry| is_live(entry.until) && stays(entry));
            for page in std::mem::take(&mut head.pages) {
                let Page(_, _, (least, greatest)) = page;
                let is_concerned = removals.iter().any(|each| (least..=greatest).contains(&each.until));
                if is_live(greatest) && (!is_concerned || self.thin(host, list, &page, stays).await?) {
                    head.pages.push(page);
                }
            }
            for change in batch.iter().filter(|change| change.adds) {
                head.last = (head.last + 1).max(host.now() * 1000);
                head.newest.push(Entry { number: head.last, name: change.name.clone(), until: change.until });
                if head.newest.len() >= PAGE_ENTRIES {
                    head.pages.push(self.seal(host, list, std::mem::take(&mut head.newest)).await?);
                }
            }
            let untils = head.pages.iter().map(|page| page.2.1).chain(head.newest.iter().map(|entry| entry.until));
            if self.lasting(host, untils.max().unwrap_or(0)).swap(host, list, revision, &head).await? {
                return Ok(());
            }
        }
    }

    async fn seal(&self, host: &dyn Host, list: Key, entries: Vec<Entry>) -> Result<Page, Refusal> {
        let untils = || entries.iter().map(|entry| entry.until);
        let times = (untils().min().unwrap_or(0), untils().max().unwrap_or(0));
        let page = Page(unguessable()[..12].into(), (entries[0].number, entries[entries.len() - 1].number), times);
        self.lasting(host, times.1).swap(host, page_key(list, &page), 0, &entries).await?;
        Ok(page)
    }

    /// Takes entries from a page, and tells whether any are left.
    async fn thin(
        &self,
        host: &dyn Host,
        list: Key,
        page: &Page,
        stays: impl Fn(&Entry) -> bool,
    ) -> Result<bool, Refusal> {
        let thin = |entries: &mut Option<Vec<Entry>>| {
            let entries = entries.get_or_insert_default();
            let before = entries.len();
            entries.retain(&stays);
            Ok(entries.len() < before)
        };
        let left = self.lasting(host, page.2.1).update(host, page_key(list, page), thin).await?;
        Ok(left.is_some_and(|left| !left.is_empty()))
    }

    /// A record lasts as long as its entries, whatever the `ttl_ms` of the process that writes it.
    fn lasting(&self, host: &dyn Host, until: Millis) -> Ledger {
        self.ledger.keeping(until.saturating_sub(host.now()) + SKEW_MS)
    }
}

impl Walk<'_> {
    /// Gives at most `count` entries, and none only at the end.
    pub async fn next(&mut self, host: &dyn Host, count: usize) -> Result<Vec<Entry>, Refusal> {
        while self.entries.is_empty()
            && let Some(page) = self.pages.pop()
        {
            let mut entries = match page {
                Some(page) => self.indexes.ledger.read(host, page_key(self.list, &page)).await?.unwrap_or_default(),
                None => std::mem::take(&mut self.newest),
            };
            entries.retain(|entry| self.is_ahead(entry.number));
            if self.backwards {
                entries.reverse();
            }
            self.entries = entries;
        }
        Ok(self.entries.drain(..count.min(self.entries.len())).collect())
    }

    fn is_ahead(&self, number: u64) -> bool {
        self.after.is_none_or(|after| if self.backwards { number < after } else { number > after })
    }
}
