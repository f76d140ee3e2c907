//! Applies operations to the tables of schema.sql, within a transaction.

use std::collections::hash_map::Entry;
use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Fault;
use crate::store::allowance::Account;
use crate::store::clock::SteadyClock;
use crate::store::meter::Meter;
use crate::store::shared::{Answer, LEASE_MS, Operation, Reading};
use crate::store::{Admission, Demand, Key, Lease, Limit, Millis, Quota, Record, Shelf};

const PURGE_INTERVAL_MS: Millis = 1000;
/// The most expired rows that one step deletes from a table. It is more than a batch can add.
const PURGE_ROWS: usize = 2000;

type Result<T> = std::result::Result<T, Fault>;

pub struct Tables<'a> {
    sql: Sql<'a>,
    now: Millis,
    system_now: Millis,
    /// The meters that the batch has read, and whether it changed them. Each is decoded and written once.
    meters: HashMap<(Key, Key), (Meter, bool)>,
    /// The permits that the batch has counted, so that it counts each key's once.
    in_flight: HashMap<(Key, Key), u64>,
}

#[derive(Clone, Copy)]
struct Sql<'a>(&'a Connection);

impl Sql<'_> {
    fn run(self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    fn row<T>(self, sql: &str, params: impl Params, read: fn(&Row) -> rusqlite::Result<T>) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn value<T: FromSql>(self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.row(sql, params, |row| row.get(0))
    }

    fn state<T: DeserializeOwned>(self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.value::<Vec<u8>>(sql, params)?.map(|bytes| postcard::from_bytes(&bytes)).transpose()?)
    }

    fn save(self, table: &str, (space, key): (Key, Key), expires_at: Millis, state: &impl Serialize) -> Result<()> {
        let sql = format!(
            "INSERT INTO {table} VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET expires_at = ?3, state = ?4"
        );
        let expires_at = expires_at.min(i64::MAX as Millis);
        self.run(&sql, params![space.0, key.0, expires_at, postcard::to_allocvec(state)?]).map(drop)
    }
}

impl<'a> Tables<'a> {
    /// Moves the file's clock on to the host's. Every process goes by it, so none sees time step back.
    pub fn at(connection: &'a Connection, reading: Option<Reading>) -> Result<Self> {
        let sql = Sql(connection);
        let mut clock: SteadyClock = sql.state("SELECT state FROM clock", [])?.unwrap_or_default();
        let before = clock.now();
        let now = reading.map_or(before, |reading| clock.observe_shared(reading.current()));
        if reading.is_some() {
            let update = "INSERT INTO clock VALUES (1, ?1) ON CONFLICT DO UPDATE SET state = ?1 WHERE state != ?1";
            sql.run(update, [postcard::to_allocvec(&clock)?])?;
        }
        let system_now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis;
        Ok(Self { sql, now, system_now, meters: HashMap::default(), in_flight: HashMap::default() })
    }

    pub fn apply(&mut self, operation: &Operation) -> Result<Answer> {
        let Self { sql, now, .. } = *self;
        match *operation {
            Operation::Recall(shelf, key) => return self.recall(shelf, key).map(Answer::Recalled),
            Operation::Keep(shelf, key, ref value) => self.keep(shelf, key, value)?,
            Operation::Clear(shelf) => drop(sql.run("DELETE FROM entries WHERE space = ?", [shelf.space.0])?),
            Operation::Admit { quota, demand, permit } => {
                return self.admit(&quota, demand, permit).map(Answer::Admission);
            }
            Operation::Settle(quota, lease, settlement) => {
                let release = "DELETE FROM permits WHERE space = ? AND key = ? AND permit = ? AND expires_at > ?";
                let released = sql.run(release, params![quota.space.0, lease.key.0, lease.permit, self.system_now])?;
                self.in_flight.entry((quota.space, lease.key)).and_modify(|count| *count -= released as u64);
                let (meter, changed) = self.meter(quota.space, lease.key)?;
                meter.settle(&quota, lease, settlement, now);
                *changed = true;
            }
            Operation::Renew { space, key, permit } => {
                self.lease(space, key, permit)?;
                self.in_flight.remove(&(space, key));
            }
            Operation::Pause { space, lane, for_ms } => {
                let pause =
                    "INSERT INTO pauses VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET expires_at = max(expires_at, ?3)";
                sql.run(pause, params![space.0, lane, now + for_ms])?;
            }
            Operation::Spend(allowance, key, amount) => {
                let mut account = self.account(allowance.space, key)?.unwrap_or_else(|| Account::open(&allowance, now));
                let spending = account.spend(&allowance, amount, now);
                sql.save("accounts", (allowance.space, key), account.expires_at, &account)?;
                return Ok(Answer::Spending(spending));
            }
            Operation::Correct { space, key, period, change } => {
                if let Some(mut account) = self.account(space, key)? {
                    account.correct(period, change);
                    sql.save("accounts", (space, key), account.expires_at, &account)?;
                }
            }
            Operation::Read(key) => return self.record(key).map(Answer::Record),
            Operation::Swap { key, revision, ref value, ttl_ms } => {
                let unchanged = self.record(key)?.map_or(0, |record| record.revision) == revision;
                if unchanged {
                    sql.run(
                        "REPLACE INTO records VALUES (?, ?, ?, ?)",
                        params![key.0, revision + 1, now + ttl_ms, value],
                    )?;
                }
                return Ok(Answer::Swapped(unchanged));
            }
        }
        Ok(Answer::Done)
    }

    /// Writes the meters back, and deletes expired rows if that is due.
    pub fn finish(self, purge_at: &mut Millis) -> Result<()> {
        for (id, (meter, _)) in self.meters.iter().filter(|(_, (_, changed))| *changed) {
            self.sql.save("meters", *id, meter.expires_at(), meter)?;
        }
        if self.now >= *purge_at {
            self.sql.run("DELETE FROM permits WHERE expires_at <= ?", [self.system_now])?;
            self.sql.run("DELETE FROM pauses WHERE expires_at <= ?", [self.now])?;
            let mut is_clean = true;
            for table in ["entries", "meters", "accounts", "records"] {
                is_clean &= self.purge(table)? < PURGE_ROWS;
            }
            *purge_at = if is_clean { self.now + PURGE_INTERVAL_MS } else { 0 };
        }
        Ok(())
    }

    fn purge(&self, table: &str) -> Result<usize> {
        let expired = format!("SELECT rowid FROM {table} WHERE expires_at <= ? LIMIT {PURGE_ROWS}");
        self.sql.run(&format!("DELETE FROM {table} WHERE rowid IN ({expired})"), [self.now])
    }

    fn recall(&self, shelf: Shelf, key: Key) -> Result<Option<String>> {
        let find = "SELECT id, used, value FROM entries JOIN replies USING (id) WHERE space = ? AND key = ? AND expires_at > ?";
        let read = |row: &Row| <(i64, i64, String)>::try_from(row);
        let Some((id, used, value)) = self.sql.row(find, params![shelf.space.0, key.0, self.now], read)? else {
            return Ok(None);
        };
        let last_use = self.last_use(shelf)?;
        if used < last_use {
            self.sql.run("UPDATE entries SET used = ? WHERE id = ?", [last_use + 1, id])?;
        }
        Ok(Some(value))
    }

    fn keep(&self, shelf: Shelf, key: Key, value: &str) -> Result<()> {
        let (sql, space) = (self.sql, shelf.space.0);
        self.purge("entries")?;
        sql.run("DELETE FROM entries WHERE space = ? AND key = ?", [space, key.0])?;
        let entry = params![space, key.0, value.len(), self.last_use(shelf)? + 1, self.now + shelf.ttl_ms];
        sql.run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", entry)?;
        sql.run("INSERT INTO replies VALUES (last_insert_rowid(), ?)", [value])?;
        let evict = "DELETE FROM entries WHERE id = (SELECT id FROM entries WHERE space = ?1 ORDER BY used LIMIT 1)
                     AND (SELECT entries > ?2 OR bytes > ?3 FROM shelves WHERE space = ?1)";
        while sql.run(evict, params![space, shelf.max_entries, shelf.max_bytes])? > 0 {}
        Ok(())
    }

    fn last_use(&self, shelf: Shelf) -> Result<i64> {
        let query = "SELECT used FROM entries WHERE space = ? ORDER BY used DESC LIMIT 1";
        Ok(self.sql.value(query, [shelf.space.0])?.unwrap_or(0))
    }

    fn admit(&mut self, quota: &Quota, demand: Demand, permit: u64) -> Result<Admission> {
        let Self { sql, now, .. } = *self;
        let pause = "SELECT expires_at - ?3 FROM pauses WHERE space = ?1 AND lane = ?2 AND expires_at > ?3";
        if let Some(wait_ms) = sql.value(pause, params![quota.space.0, demand.lane, now])? {
            return Ok(Admission::Refused { limit: Limit::Pause, wait_ms });
        }
        let in_flight = if quota.max_concurrent.is_some() { *self.in_flight(quota.space, demand.key)? } else { 0 };
        let (meter, changed) = self.meter(quota.space, demand.key)?;
        let admission = meter.admit(quota, demand, in_flight, now);
        let Admission::Admitted(lease) = admission else { return Ok(admission) };
        *changed = true;
        if quota.max_concurrent.is_some() {
            self.lease(quota.space, demand.key, permit)?;
            *self.in_flight(quota.space, demand.key)? += 1;
        }
        Ok(Admission::Admitted(Lease { permit, ..lease }))
    }

    fn in_flight(&mut self, space: Key, key: Key) -> Result<&mut u64> {
        let query = "SELECT count(*) FROM permits WHERE space = ? AND key = ? AND expires_at > ?";
        Ok(match self.in_flight.entry((space, key)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(self.sql.value(query, params![space.0, key.0, self.system_now])?.unwrap_or(0))
            }
        })
    }

    fn lease(&self, space: Key, key: Key, permit: u64) -> Result<()> {
        let permit = params![space.0, key.0, permit, self.system_now + LEASE_MS];
        self.sql.run("REPLACE INTO permits VALUES (?, ?, ?, ?)", permit).map(drop)
    }

    fn meter(&mut self, space: Key, key: Key) -> Result<&mut (Meter, bool)> {
        let query = "SELECT state FROM meters WHERE space = ? AND key = ? AND expires_at > ?";
        Ok(match self.meters.entry((space, key)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert((self.sql.state(query, params![space.0, key.0, self.now])?.unwrap_or_default(), false))
            }
        })
    }

    fn account(&self, space: Key, key: Key) -> Result<Option<Account>> {
        let query = "SELECT state FROM accounts WHERE space = ? AND key = ? AND expires_at > ?";
        self.sql.state(query, params![space.0, key.0, self.now])
    }

    fn record(&self, key: Key) -> Result<Option<Record>> {
        let query = "SELECT revision, value FROM records WHERE key = ? AND expires_at > ?";
        self.sql.row(query, params![key.0, self.now], |row| Ok(Record { revision: row.get(0)?, value: row.get(1)? }))
    }
}
