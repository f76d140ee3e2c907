//! The cache of an embedding call: an entry for each input, so that a batch sends only what is new.

use async_trait::async_trait;
use foldhash::HashMap;

use super::Entries;
use crate::engine::{CacheMiss, Call, Failure, ModelPolicy, ModelStage, Next, Outcome, Position, Reply};
use crate::policies::tokens;
use crate::store::Key;
use crate::wire::{Json, Units, effects, record};

effects! {
    pub const EFFECTS: VectorEffects by Task {
        /// Starts a lookup of the call's inputs. It answers nothing if they cannot be cached one by one.
        OpenBatch {} -> Option<Batch>;
        GetInput { place: usize } -> Input;
        /// Takes a saved vector for that input, and tells whether it could be read.
        LoadVector { place: usize, saved: String } -> bool;
        /// Leaves only these inputs in the request.
        NarrowBatch { places: Json<Vec<usize>> } -> ();
        /// One of the vectors that answered the narrowed request, serialised.
        SaveVector { index: usize } -> String;
        /// Makes the whole reply, in which each input has the vector of the input at its source.
        CloseBatch { sources: Json<Vec<usize>> } -> Reply;
    }
}

record! {
    /// What the inputs of one call share.
    pub struct Batch {
        count: usize,
        route: Units,
        /// All else that can change a vector.
        variant: Units,
        principal: Option<Units>,
    }

    pub struct Input {
        /// The text, or the tokens written out.
        text: Units,
        /// How many tokens, if it was given as tokens.
        tokens: Option<u64>,
    }
}

/// How many entries are read or written at once: what a shared store takes in one round trip. Other calls'
/// operations get their turn in between.
const WINDOW: usize = 512;

pub struct Vectors {
    pub entries: Entries,
}

/// An input, where it first occurs.
#[derive(Clone, Copy)]
struct Wanted {
    place: usize,
    key: Key,
    tokens: u64,
}

struct Inputs {
    distinct: Vec<Wanted>,
    /// For each input, the place where it first occurs.
    sources: Vec<usize>,
    tokens: u64,
}

impl Inputs {
    async fn of(call: &Call, batch: &Batch) -> Result<Self, Failure> {
        let digest = |text: &Units| Key::of_text(&text.0).0;
        let principal = batch.principal.as_ref().map(digest).unwrap_or_default();
        let shared = Key::of(&[&digest(&batch.route), &digest(&batch.variant), &principal]);
        let mut inputs = Self { distinct: Vec::new(), sources: Vec::with_capacity(batch.count), tokens: 0 };
        let mut first_places = HashMap::default();
        for place in 0..batch.count {
            let input = call.perform(GetInput { place }).await?;
            let key = Key::of(&[&shared.0, &[input.tokens.is_some().into()], &digest(&input.text)]);
            let tokens = input.tokens.unwrap_or_else(|| tokens::estimate(&input.text.0));
            inputs.tokens += tokens;
            inputs.sources.push(*first_places.entry(key).or_insert_with(|| {
                inputs.distinct.push(Wanted { place, key, tokens });
                place
            }));
        }
        Ok(inputs)
    }
}

impl Vectors {
    /// Loads what the store has. Gives the other inputs, and whether the store is down.
    async fn recall(&self, call: &Call, distinct: &[Wanted]) -> Result<(Vec<Wanted>, bool), Failure> {
        let (mut missing, mut is_down) = (Vec::new(), false);
        for window in distinct.chunks(WINDOW) {
            let keys = window.iter().map(|wanted| wanted.key);
            let recalled = if is_down { None } else { self.entries.recall_all(call, keys).await.ok() };
            is_down = recalled.is_none();
            let mut recalled = recalled.into_iter().flatten();
            for &wanted in window {
                let is_loaded = match recalled.next().flatten() {
                    Some(saved) => call.perform(LoadVector { place: wanted.place, saved }).await?,
                    None => false,
                };
                missing.extend((!is_loaded).then_some(wanted));
            }
        }
        Ok((missing, is_down))
    }

    /// Stores as many of the new vectors as the cache can hold. More would only push these out.
    async fn keep(&self, call: &Call, missing: &[Wanted], generation: u64) -> Result<(), Failure> {
        let mut room = Some(self.entries.spec.max_bytes);
        for (number, window) in missing.chunks(WINDOW).enumerate() {
            let mut entries = Vec::with_capacity(window.len());
            for (index, wanted) in (number * WINDOW..).zip(window) {
                let saved = call.perform(SaveVector { index }).await?;
                room = room.and_then(|room| room.checked_sub(saved.len() as u64));
                if room.is_none() {
                    break;
                }
                // The copy has no spare capacity, which the byte cap would not count.
                entries.push((wanted.key, saved.as_str().into()));
            }
            let is_cleared = generation != self.entries.generation();
            if is_cleared || !self.entries.keep_all(call, entries).await || room.is_none() {
                break;
            }
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl ModelPolicy for Vectors {
    fn stage(&self) -> ModelStage {
        ModelStage::Cache
    }

    async fn around(&self, call: &Call, _: Position, next: Next<'_>) -> Outcome {
        let notes = &call.state.notes;
        let batch = if self.entries.has_room() { call.perform(OpenBatch {}).await? } else { None };
        let Some(batch) = batch else {
            notes.cache_miss.set(Some(CacheMiss::Uncacheable));
            return next.run(call).await;
        };
        let generation = self.entries.generation();
        let Inputs { distinct, sources, tokens } = Inputs::of(call, &batch).await?;
        let (missing, is_down) = self.recall(call, &distinct).await?;
        let reused = batch.count - missing.len();
        self.entries.count(reused as u64, missing.len() as u64);
        if !missing.is_empty() {
            notes.cache_miss.set(Some(if is_down { CacheMiss::StoreDown } else { CacheMiss::New }));
            let places: Vec<_> = missing.iter().map(|wanted| wanted.place).collect();
            call.perform(NarrowBatch { places: Json::of(&places) }).await?;
            next.run(call).await?;
            if !is_down {
                self.keep(call, &missing, generation).await?;
            }
        }
        let saved_tokens = tokens - missing.iter().map(|wanted| wanted.tokens).sum::<u64>();
        notes.reused.update(|(inputs, tokens)| (inputs + reused, tokens + saved_tokens));
        call.perform(CloseBatch { sources: Json::of(&sources) }).await
    }
}
