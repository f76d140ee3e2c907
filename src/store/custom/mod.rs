//! A store in the user's database, of which it asks two things: to get a key's text, and to compare and swap it.
//!
//! Each key holds one [`State`]. A batch reads each of its keys once, applies all their operations here, and writes the
//! result back if nobody else has written meanwhile.

mod cache;
mod contender;
mod database;
mod document;
mod state;

use std::time::Instant;

use foldhash::HashMap;
use futures_util::{StreamExt, stream};

use self::database::Client;
pub use self::database::Database;
use self::document::Documents;
use self::state::{Step, keys_of, pause_key_of};
use super::shared::{Backend, Batch, Operation, Outcome, Output};
use super::{Admission, unique_id};

/// How many keys a batch works on at a time.
const CONCURRENCY: usize = 64;

pub struct Custom<D> {
    database: D,
    id: u64,
    documents: Documents,
    /// The keys of replies that have left their cache, and are yet to be deleted.
    garbage: Vec<String>,
}

/// A batch on its way, with what is known of each operation's outcome.
struct Progress<'a, D> {
    client: Client<'a, D>,
    batch: &'a Batch,
    /// Names each operation, for as long as what it writes lives.
    ids: Vec<u64>,
    outcomes: Vec<Outcome>,
}

/// Runs `work` on each item, some at a time, and gives the results in any order.
async fn for_each<T, F: Future>(items: Vec<T>, work: impl FnMut(T) -> F) -> Vec<F::Output> {
    stream::iter(items).map(work).buffer_unordered(CONCURRENCY).collect().await
}

impl<D: Database> Progress<'_, D> {
    /// The operations that have neither failed nor been refused, with their places.
    fn open(&self) -> impl Iterator<Item = (usize, &Operation)> {
        let is_over = |outcome: &Outcome| matches!(outcome, Err(_) | Ok(Output::Admission(Admission::Refused { .. })));
        self.batch.operations.iter().enumerate().filter(move |(place, _)| !is_over(&self.outcomes[*place]))
    }

    fn note(&mut self, outcomes: impl IntoIterator<Item = (usize, Outcome)>) {
        for (place, outcome) in outcomes {
            if self.outcomes[place].is_ok() {
                self.outcomes[place] = outcome;
            }
        }
    }

    /// Applies each operation to the states at its `keys`, and gives the keys that are no longer needed.
    async fn update(&mut self, documents: &Documents, keys: fn(&Operation) -> Vec<String>) -> Vec<String> {
        let mut places: HashMap<String, Vec<usize>> = HashMap::default();
        for (place, operation) in self.open() {
            keys(operation).into_iter().for_each(|key| places.entry(key).or_default().push(place));
        }
        let (client, batch, ids) = (self.client, self.batch, &self.ids);
        let updates = for_each(places.into_iter().collect(), |(key, places): (String, Vec<usize>)| async move {
            let steps: Vec<_> =
                places.iter().map(|&at| Step { operation: &batch.operations[at], id: ids[at] }).collect();
            (places, documents.update(client, &key, &steps, batch.reading).await)
        });
        let mut all_garbage = Vec::new();
        for (places, update) in updates.await {
            match update {
                Ok((outputs, garbage)) => {
                    self.note(places.into_iter().zip(outputs.into_iter().map(Ok)));
                    all_garbage.extend(garbage);
                }
                Err(cause) => self.note(places.into_iter().map(|place| (place, Err(cause.clone())))),
            }
        }
        all_garbage
    }

    /// A reply is written before its cache's index names it.
    async fn write_replies(&mut self) {
        let client = self.client;
        let mut replies = Vec::new();
        for (place, operation) in self.open() {
            if let Operation::Keep(spec, _, text) = operation {
                replies.push((place, cache::reply_key(spec.space, self.ids[place]), text.clone(), spec.ttl_ms));
            }
        }
        let written = for_each(replies, |(place, key, text, ttl_ms)| async move {
            (place, cache::write_reply(client, &key, &text, ttl_ms).await.map(|()| Output::Done))
        });
        self.note(written.await);
    }

    /// An index answers a hit with the key of its reply.
    async fn read_replies(&mut self) {
        let client = self.client;
        let hit = |(place, outcome): (usize, &Outcome)| match outcome {
            Ok(Output::Recalled(Some(key))) => Some((place, key.clone())),
            _ => None,
        };
        let hits = self.outcomes.iter().enumerate().filter_map(hit).collect();
        let read = for_each(hits, |(place, key)| async move {
            (place, cache::read_reply(client, &key).await.map(Output::Recalled))
        });
        self.note(read.await);
    }
}

impl<D: Database> Custom<D> {
    pub fn new(database: D) -> Self {
        Self { database, id: unique_id(), documents: Documents::default(), garbage: Vec::new() }
    }

    /// Deletes in half the time that is left. The rest waits for the next batch, and a failure for the key's expiry.
    async fn collect_garbage(&mut self, deadline: Instant) {
        let client = Client::until(&self.database, deadline, 0.5);
        while !self.garbage.is_empty() && !client.is_late() {
            let keys = self.garbage.split_off(self.garbage.len().saturating_sub(CONCURRENCY));
            for_each(keys, |key| async move { client.delete(&key).await }).await;
        }
    }
}

impl<D: Database> Backend for Custom<D> {
    fn name(&self) -> String {
        "customStore".into()
    }

    fn location(&self) -> String {
        format!("customStore {}", self.id)
    }

    async fn apply(&mut self, batch: Batch) -> Outcome<Vec<Outcome>> {
        // Early enough for the callers to hear the cause, and for one key that hangs to fail alone.
        let client = Client::until(&self.database, batch.deadline, 0.9);
        if batch.operations.is_empty() {
            return client.get(&state::key("probe", &[])).await.map(|_| Vec::new());
        }
        let (ids, outcomes) = batch.operations.iter().map(|_| (unique_id(), Ok(Output::Done))).unzip();
        let mut progress = Progress { client, batch: &batch, ids, outcomes };
        progress.write_replies().await;
        progress.update(&self.documents, |operation| pause_key_of(operation).into_iter().collect()).await;
        self.garbage.extend(progress.update(&self.documents, keys_of).await);
        progress.read_replies().await;
        let outcomes = progress.outcomes;
        if let Some(Err(cause)) = outcomes.first().filter(|_| outcomes.iter().all(Result::is_err)) {
            return Err(cause.clone());
        }
        self.collect_garbage(batch.deadline).await;
        Ok(outcomes)
    }

    async fn close(&mut self) {}
}
