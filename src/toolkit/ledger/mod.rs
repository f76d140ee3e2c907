//! Records in a store that several processes change by compare-and-swap.

pub mod heartbeat;
pub mod index;

use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::{Host, Refusal};
use crate::store::{Key, Millis, Store, StoreError};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    record: T,
}

#[derive(Clone)]
pub struct Ledger {
    pub store: Rc<dyn Store>,
    /// Names the middleware in errors.
    pub name: String,
    /// How long a record is kept after its last change.
    pub ttl_ms: Millis,
    /// How long work counts as running after its process was last heard of.
    pub lease_ms: Millis,
}

/// 128 random bits as text.
pub fn unguessable() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system has no randomness");
    Key(bytes).to_string()
}

impl Ledger {
    pub async fn read<T: DeserializeOwned>(&self, host: &dyn Host, key: Key) -> Result<Option<T>, Refusal> {
        Ok(self.revision(host, key).await?.1)
    }

    /// Applies `change` atomically, and gives the record as it then is. `change` tells whether it changed anything,
    /// and runs again if another writer came first.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        host: &dyn Host,
        key: Key,
        mut change: impl FnMut(&mut Option<T>) -> Result<bool, Refusal>,
    ) -> Result<Option<T>, Refusal> {
        loop {
            let (revision, mut record) = self.revision(host, key).await?;
            if !change(&mut record)? || self.swap(host, key, revision, &record).await? {
                return Ok(record);
            }
        }
    }

    /// The same ledger, with another `ttl_ms` for what it writes.
    pub fn keeping(&self, ttl_ms: Millis) -> Self {
        Self { ttl_ms, ..self.clone() }
    }

    pub async fn swap<T: Serialize>(
        &self,
        host: &dyn Host,
        key: Key,
        revision: u64,
        record: &T,
    ) -> Result<bool, Refusal> {
        let text = serde_json::to_string(&Stored { format: FORMAT, record }).expect("records serialise");
        self.store.swap(key, revision, text, self.ttl_ms, host.now()).await.map_err(|error| self.unavailable(&error))
    }

    pub fn unavailable(&self, error: &StoreError) -> Refusal {
        Refusal::store_unavailable(&self.name, error).with("closed", (*error == StoreError::Closed).then_some(true))
    }

    /// Whether what failed with `refusal` is worth trying again.
    pub fn may_recover(refusal: &Refusal) -> bool {
        refusal.code == "STORE_UNAVAILABLE" && !refusal.details.contains_key("closed")
    }

    pub async fn revision<T: DeserializeOwned>(&self, host: &dyn Host, key: Key) -> Result<(u64, Option<T>), Refusal> {
        match self.store.read(key, host.now()).await.map_err(|error| self.unavailable(&error))? {
            Some(stored) => Ok((stored.revision, Some(decode(&self.name, &stored.value)?))),
            None => Ok((0, None)),
        }
    }
}

pub fn decode<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, Refusal> {
    match serde_json::from_str(text) {
        Ok(Stored { format: FORMAT, record }) => Ok(record),
        _ => {
            let remedy = "If a later version of hookline wrote it, use that version";
            let message = format!("\"{name}\" found a record in its store that is not in format {FORMAT}. {remedy}");
            Err(Refusal::new("UNREADABLE_RECORD", message))
        }
    }
}
