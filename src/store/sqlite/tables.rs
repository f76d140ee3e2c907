//! Applies operations to the tables of schema.sql, within a transaction.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::FileError;
use crate::store::allowance::Account;
use crate::store::clock::{SteadyClock, system_now};
use crate::store::meter::Meter;
use crate::store::shared::{Operation, Output, Reading};
use crate::store::{Admission, CacheSpec, Demand, Key, LEASE_MS, Limit, Millis, Quota, Record};

const PURGE_INTERVAL_MS: Millis = 1000;
/// The most expired rows that one step deletes from a table. It is more than a batch can add.
const PURGE_ROWS: usize = 2000;

type Result<T> = std::result::Result<T, FileError>;

pub struct Tables<'a> {
    sql: Sql<'a>,
    pub now: Millis,
    system_now: Millis,
    /// The meters that the batch has read, and whether it changed them. Each is decoded and written once.
    meters: HashMap<(Key, Key), (Meter, bool)>,
    /// The accounts that the batch has read, which are all written back.
    accounts: HashMap<(Key, Key), Account>,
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
        let Some(mut bytes) = self.value::<Vec<u8>>(sql, params)? else { return Ok(None) };
        // An older row lacks the last field. Postcard reads this as 0, `None` or empty, and ignores it otherwise.
        bytes.push(0);
        Ok(Some(postcard::from_bytes(&bytes)?))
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
    pub fn at(connection: &'a Connection, reading: Option<Reading>, at_least: Millis) -> Result<Self> {
        let sql = Sql(connection);
        let mut clock: SteadyClock = sql.state("SELECT state FROM clock", [])?.unwrap_or_default();
        let before = clock.now();
        let now = reading.map_or(before, |reading| clock.observe_shared(reading.current(), at_least));
        if reading.is_some() {
            let update = "INSERT INTO clock VALUES (1, ?1) ON CONFLICT DO UPDATE SET state = ?1 WHERE state != ?1";
            sql.run(update, [postcard::to_allocvec(&clock)?])?;
        }
        let system_now = system_now();
        let (meters, accounts, in_flight) = Default::default();
        Ok(Self { sql, now, system_now, meters, accounts, in_flight })
    }

    pub fn apply(&mut self, operation: &Operation) -> Result<Output> {
        let Self { sql, now, system_now, .. } = *self;
        match *operation {
            Operation::Recall(spec, key) => return self.recall(spec, key).map(Output::Recalled),
            Operation::Keep(spec, key, ref value) => self.keep(spec, key, value)?,
            Operation::Clear(spec) => self.clear(spec)?,
            Operation::Admit(quota, demand) => return self.admit(&quota, demand).map(Output::Admission),
            Operation::Settle(quota, lease, settlement) => {
                let release = "DELETE FROM permits WHERE space = ? AND key = ? AND permit = ? AND expires_at > ?";
                let released = sql.run(release, params![quota.space.0, lease.key.0, lease.permit, self.system_now])?;
                self.in_flight.entry((quota.space, lease.key)).and_modify(|count| *count -= released as u64);
                let (meter, changed) = self.meter(quota.space, lease.key)?;
                meter.settle(&quota, lease, settlement, now);
                *changed = true;
            }
            Operation::RenewPermit { space, key, permit } => {
                self.lease(space, key, permit)?;
                self.in_flight.remove(&(space, key));
            }
            Operation::Gauge { space, key } => return Ok(Output::Gauge(self.meter(space, key)?.0.gauge(now))),
            Operation::Pause { space, provider, for_ms } => {
                let pause =
                    "INSERT INTO pauses VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET expires_at = max(expires_at, ?3)";
                sql.run(pause, params![space.0, lane_of(provider), now + for_ms])?;
            }
            Operation::Reserve(allowance, estimate) => {
                let account = self.account(allowance.space, estimate.key)?;
                return Ok(Output::Spending(account.reserve(&allowance, estimate, now, system_now)));
            }
            Operation::Charge { space, reservation, used } => {
                self.account(space, reservation.key)?.charge(reservation, used);
            }
            Operation::RenewReservation { space, reservation } => {
                self.account(space, reservation.key)?.renew(reservation.id, system_now);
            }
            Operation::Adjust { allowance, key, change } => {
                let account = self.account(allowance.space, key)?;
                return Ok(Output::Balance(account.adjust(&allowance, change, now, system_now)));
            }
            Operation::Read(key) => return self.record(key).map(Output::Record),
            Operation::Swap { key, revision, ref value, ttl_ms } => {
                let unchanged = self.record(key)?.map_or(0, |record| record.revision) == revision;
                if unchanged {
                    sql.run(
                        "REPLACE INTO records VALUES (?, ?, ?, ?)",
                        params![key.0, revision + 1, now + ttl_ms, value],
                    )?;
                }
                return Ok(Output::Swapped(unchanged));
            }
            Operation::Get { space, key } => {
                return Ok(Output::Value(self.record(Key::of_value(space, key))?.map(|record| record.value)));
            }
            Operation::Replace { space, key, ref replacement } => {
                let key = Key::of_value(space, key);
                let unchanged = self.record(key)?.map(|record| record.value) == replacement.expected;
                if unchanged {
                    let (value, expires_at) = replacement.written_at(now);
                    sql.run("REPLACE INTO records VALUES (?, 1, ?, ?)", params![key.0, expires_at, value])?;
                }
                return Ok(Output::Swapped(unchanged));
            }
        }
        Ok(Output::Done)
    }

    /// Writes the meters and accounts back, and deletes expired rows if that is due.
    pub fn finish(self, purge_at: &mut Millis) -> Result<()> {
        for (id, (meter, _)) in self.meters.iter().filter(|(_, (_, changed))| *changed) {
            self.sql.save("meters", *id, meter.expires_at(), meter)?;
        }
        for (id, account) in self.accounts.iter().filter(|(_, account)| account.expires_at > self.now) {
            self.sql.save("accounts", *id, account.expires_at, account)?;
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

    fn recall(&self, spec: CacheSpec, key: Key) -> Result<Option<String>> {
        let find = "SELECT id, used, value FROM entries JOIN replies USING (id)
                    WHERE space = ?1 AND key = ?2 AND expires_at > ?3 AND expires_at <= ?3 + ?4";
        let read = |row: &Row| <(i64, i64, String)>::try_from(row);
        let Some((id, used, value)) = self.sql.row(find, params![spec.space.0, key.0, self.now, spec.ttl_ms], read)?
        else {
            return Ok(None);
        };
        let last_use = self.last_use(spec)?;
        if used < last_use {
            self.sql.run("UPDATE entries SET used = ? WHERE id = ?", [last_use + 1, id])?;
        }
        Ok(Some(value))
    }

    fn keep(&self, spec: CacheSpec, key: Key, value: &str) -> Result<()> {
        let (sql, space) = (self.sql, spec.space.0);
        self.purge("entries")?;
        sql.run("DELETE FROM entries WHERE space = ? AND key = ?", [space, key.0])?;
        let entry = params![space, key.0, value.len(), self.last_use(spec)? + 1, self.now + spec.ttl_ms];
        sql.run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", entry)?;
        sql.run("INSERT INTO replies VALUES (last_insert_rowid(), ?)", [value])?;
        let holding =
            "INSERT INTO holdings SELECT id, space, ?, used, bytes FROM entries WHERE id = last_insert_rowid()";
        sql.run(holding, [spec.owner.unwrap_or_default().0])?;
        let excess = "SELECT entries > ?2 FROM shelves WHERE space = ?1 AND (entries > ?2 OR bytes > ?3)";
        while let Some(has_too_many) = sql.value(excess, params![space, spec.max_entries, spec.max_bytes])? {
            let id = self.next_to_leave(spec, if has_too_many { "entries" } else { "bytes" })?;
            if sql.run("DELETE FROM entries WHERE id = ?", [id])? == 0 {
                break;
            }
        }
        Ok(())
    }

    /// The rule of [`CacheSpec`], by one of the columns of `owners`.
    fn next_to_leave(&self, spec: CacheSpec, weight: &str) -> Result<Option<i64>> {
        let query = format!(
            "WITH oldest AS (SELECT id FROM entries WHERE space = ?1 ORDER BY used LIMIT 1),
                  largest AS (SELECT owner, {weight} AS most FROM owners WHERE space = ?1
                              ORDER BY {weight} DESC, owner DESC LIMIT 1)
             SELECT iif(
               (SELECT owners.{weight} FROM holdings JOIN owners USING (space, owner) WHERE holdings.id = oldest.id)
                 < (SELECT most FROM largest),
               (SELECT id FROM holdings WHERE space = ?1 AND owner = (SELECT owner FROM largest) ORDER BY used LIMIT 1),
               id) FROM oldest"
        );
        self.sql.value(&query, [spec.space.0])
    }

    fn clear(&self, spec: CacheSpec) -> Result<()> {
        let others = "SELECT 1 FROM holdings WHERE holdings.id = entries.id AND owner != ?2";
        let clear = format!("DELETE FROM entries WHERE space = ?1 AND NOT EXISTS ({others})");
        self.sql.run(&clear, params![spec.space.0, spec.owner.map(|owner| owner.0)]).map(drop)
    }

    fn last_use(&self, spec: CacheSpec) -> Result<i64> {
        let query = "SELECT used FROM entries WHERE space = ? ORDER BY used DESC LIMIT 1";
        Ok(self.sql.value(query, [spec.space.0])?.unwrap_or(0))
    }

    fn admit(&mut self, quota: &Quota, demand: Demand) -> Result<Admission> {
        let Self { sql, now, .. } = *self;
        let pause = "SELECT expires_at - ?3 FROM pauses WHERE space = ?1 AND lane = ?2 AND expires_at > ?3";
        if let Some(provider) = demand.provider
            && let Some(wait_ms) = sql.value(pause, params![quota.space.0, lane_of(provider), now])?
        {
            return Ok(Admission::Refused { limit: Limit::Pause, wait_ms });
        }
        let in_flight = if quota.max_concurrent.is_some() { *self.in_flight(quota.space, demand.key)? } else { 0 };
        let (meter, changed) = self.meter(quota.space, demand.key)?;
        let admission = meter.admit(quota, demand, in_flight, now);
        let is_admitted = matches!(admission, Admission::Admitted(_));
        *changed |= is_admitted || demand.waiter.is_some();
        if is_admitted && quota.max_concurrent.is_some() {
            self.lease(quota.space, demand.key, demand.permit)?;
            *self.in_flight(quota.space, demand.key)? += 1;
        }
        Ok(admission)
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

    fn account(&mut self, space: Key, key: Key) -> Result<&mut Account> {
        let query = "SELECT state FROM accounts WHERE space = ? AND key = ? AND expires_at > ?";
        Ok(match self.accounts.entry((space, key)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(self.sql.state(query, params![space.0, key.0, self.now])?.unwrap_or_default())
            }
        })
    }

    fn record(&self, key: Key) -> Result<Option<Record>> {
        let query = "SELECT revision, value FROM records WHERE key = ? AND expires_at > ?";
        self.sql.row(query, params![key.0, self.now], |row| Ok(Record { revision: row.get(0)?, value: row.get(1)? }))
    }
}

fn lane_of(provider: Key) -> i64 {
    i64::from_le_bytes(std::array::from_fn(|index| provider.0[index]))
}
