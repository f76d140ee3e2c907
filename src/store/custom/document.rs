//! Changes the state at one key atomically: reads it, applies operations, and swaps the result in.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;
use lru::LruCache;
use serde::{Deserialize, Serialize};

use super::contender::{Contender, LOOK_INTERVAL};
use super::database::{Client, Database};
use super::state::{Moment, State, Step};
use crate::store::clock::{SteadyClock, system_now};
use crate::store::shared::{Outcome, Output, Reading};
use crate::store::{Millis, unique_id};

/// With these, what is remembered of the last writes stays under 16 MB.
const REMEMBERED_KEYS: NonZeroUsize = NonZeroUsize::new(512).unwrap();
const REMEMBERED_BYTES: usize = 32 << 10;

/// A key's text is this in postcard's encoding, in Base64.
#[derive(Default, Serialize, Deserialize)]
struct Document {
    /// Names the write, so that no two have the same text.
    stamp: u64,
    clock: SteadyClock,
    state: State,
}

impl Document {
    fn parse(key: &str, text: Option<&str>) -> Outcome<Self> {
        let Some(text) = text else { return Ok(Self::default()) };
        let document = BASE64.decode(text).ok().and_then(|mut bytes| {
            // An older state lacks the last field. Postcard reads this as 0, `None` or empty, and ignores it otherwise.
            bytes.push(0);
            postcard::from_bytes(&bytes).ok()
        });
        document
            .ok_or_else(|| format!("`get` gave a text for {key} that was never written. Is it cut short or changed?"))
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("states serialise")
}

/// What some operations make of a key's text.
struct Change {
    outputs: Vec<Output>,
    garbage: Vec<String>,
    next: Option<String>,
    needed_ms: Millis,
}

impl Change {
    fn of(key: &str, text: Option<&str>, steps: &[Step], reading: Option<Reading>) -> Outcome<Self> {
        let Document { mut clock, mut state, .. } = Document::parse(key, text)?;
        let before = encode(&state);
        let now = reading.map_or(clock.now(), |reading| clock.observe_shared(reading.current(), 0));
        let mut moment = Moment { now, lease_now: system_now(), garbage: Vec::new() };
        let outputs = steps.iter().map(|step| state.apply(key, step, &mut moment)).collect();
        let needed_ms = state.expires_at(now).saturating_sub(now);
        // A step back has to be written down, or the key's time would stand still.
        let next = if encode(&state) == before && !clock.is_behind() {
            text.map(String::from)
        } else {
            (needed_ms > 0).then(|| BASE64.encode(encode(&Document { stamp: unique_id(), clock, state })))
        };
        Ok(Self { outputs, garbage: moment.garbage, next, needed_ms })
    }
}

/// What this process knows of a key that it has written.
struct LastWrite {
    /// `None` if it is large or gone, or others write the key too.
    text: Option<String>,
    stamp: Option<String>,
    at: Instant,
    /// When it last looked whether another process is waiting for its turn.
    looked_at: Instant,
}

/// The keys that this process wrote last. One that nobody else writes takes a single call to change.
pub struct Documents(Mutex<LruCache<String, LastWrite>>);

impl Default for Documents {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED_KEYS)))
    }
}

/// The start of a text, which holds its stamp.
fn stamp_of(text: Option<&str>) -> Option<String> {
    text.map(|text| text.chars().take(12).collect())
}

impl Documents {
    fn lock(&self) -> MutexGuard<'_, LruCache<String, LastWrite>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the operations' outputs, and the keys that they leave unneeded.
    pub async fn update<D: Database>(
        &self,
        client: Client<'_, D>,
        key: &str,
        steps: &[Step<'_>],
        reading: Option<Reading>,
    ) -> Outcome<(Vec<Output>, Vec<String>)> {
        let mut contender = Contender::new(client, key);
        let mut last = self.lock().pop(key);
        let mut looked_at = Instant::now();
        // A process that writes a key without a break never loses it, and would not know that another always does.
        if let Some(last) = last.as_ref().filter(|last| last.at.elapsed() < LOOK_INTERVAL) {
            if last.looked_at.elapsed() < LOOK_INTERVAL {
                looked_at = last.looked_at;
            } else {
                contender.give_way().await?;
                looked_at = Instant::now();
            }
        }
        let guess = last.as_mut().and_then(|last| last.text.take());
        let mut is_guess = guess.is_some();
        let mut text = if is_guess { guess } else { client.get(key).await? };
        loop {
            let Change { outputs, garbage, next, needed_ms } = Change::of(key, text.as_deref(), steps, reading)?;
            let is_alone = last.as_ref().is_none_or(|last| last.stamp == stamp_of(text.as_deref()));
            if next == text && is_guess {
                (text, is_guess) = (client.get(key).await?, false);
                continue;
            }
            if next == text {
                if let Some(last) = last {
                    self.lock().put(key.into(), LastWrite { looked_at, ..last });
                }
                contender.end().await;
                return Ok((outputs, garbage));
            }
            let started_at = Instant::now();
            let swapped = client.swap(key, text.as_deref(), next.as_deref(), needed_ms).await;
            let round_trip = started_at.elapsed();
            if swapped != Ok(true) {
                let found = client.get(key).await;
                // Otherwise the write was made, and only its answer was lost.
                if next.is_none() || found.as_ref() != Ok(&next) {
                    swapped.map_err(|cause| contender.explain(cause))?;
                    let found = found.map_err(|cause| contender.explain(cause))?;
                    let has_waited =
                        !std::mem::take(&mut is_guess) && contender.lose(found != text, round_trip).await?;
                    text = if has_waited {
                        client.get(key).await.map_err(|cause| contender.explain(cause))?
                    } else {
                        found
                    };
                    continue;
                }
            }
            let stamp = stamp_of(next.as_deref());
            let text = next.filter(|next| is_alone && next.len() <= REMEMBERED_BYTES);
            self.lock().put(key.into(), LastWrite { text, stamp, at: Instant::now(), looked_at });
            contender.end().await;
            return Ok((outputs, garbage));
        }
    }
}
