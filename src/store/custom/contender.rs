//! Keeps processes that write one key from starving each other.
//!
//! Compare-and-swap lets someone win every round, but a process far from the database would lose them all to one that
//! is near. So one that keeps losing claims the next turn at a second key, and the others give way to the claim that
//! has waited longest. A claim is only advice: exactness never rests on it.

use std::time::Duration;

use super::database::{Client, Database};
use crate::store::clock::system_now;
use crate::store::shared::Outcome;
use crate::store::{Millis, unique_id};

/// How often a process that keeps winning looks for claims.
pub const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const LOSSES_BEFORE_CLAIM: u32 = 3;
/// How long a claim holds the others up, if its process has died.
const CLAIM_MS: Millis = 1000;
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);

/// One process's wait to write one key.
pub struct Contender<'a, D> {
    client: Client<'a, D>,
    key: &'a str,
    /// When the wait began, and a number that breaks ties.
    rank: (Millis, u64),
    losses: u32,
    /// Whether any loss was to another write.
    has_rivals: bool,
    claim: Option<String>,
}

impl<'a, D: Database> Contender<'a, D> {
    pub fn new(client: Client<'a, D>, key: &'a str) -> Self {
        Self { client, key, rank: (system_now(), unique_id()), losses: 0, has_rivals: false, claim: None }
    }

    fn claim_key(&self) -> String {
        format!("{}:claim", self.key)
    }

    /// Waits while a process that has waited longer has a claim, and gives the text that is there then.
    pub async fn give_way(&self) -> Outcome<Option<String>> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let text = self.client.get(&self.claim_key()).await.map_err(|cause| self.explain(cause))?;
            let claim = text.as_deref().and_then(|text| serde_json::from_str::<((Millis, u64), Millis)>(text).ok());
            if !claim.is_some_and(|(rank, made_at)| rank < self.rank && made_at.abs_diff(system_now()) < CLAIM_MS) {
                return Ok(text);
            }
            self.client.sleep(pause).await;
            pause = (pause * 3 / 2).min(LOOK_INTERVAL / 4);
        }
    }

    /// Prepares for the next round after a swap that did not write. Tells whether that took time.
    pub async fn lose(&mut self, to_rival: bool, round_trip: Duration) -> Outcome<bool> {
        self.losses += 1;
        self.has_rivals |= to_rival;
        if self.losses == 1 && to_rival {
            return Ok(false);
        }
        if self.losses < LOSSES_BEFORE_CLAIM || !to_rival {
            let longest = (round_trip.max(SHORTEST_PAUSE) * self.losses).min(LOOK_INTERVAL);
            self.client.sleep(longest.mul_f32(fastrand::f32())).await;
        } else {
            let found = self.give_way().await?;
            let claim = serde_json::to_string(&(self.rank, system_now())).expect("numbers serialise");
            let claimed = self.client.swap(&self.claim_key(), found.as_deref(), Some(&claim), CLAIM_MS).await;
            self.claim = claimed.map_err(|cause| self.explain(cause))?.then_some(claim).or(self.claim.take());
        }
        Ok(true)
    }

    pub async fn end(self) {
        if let Some(claim) = &self.claim {
            // A claim that stays runs out.
            let _ = self.client.swap(&self.claim_key(), Some(claim), None, 0).await;
        }
    }

    /// Time that ran out over many rounds is not the fault of the last call.
    pub fn explain(&self, cause: String) -> String {
        match (self.losses >= LOSSES_BEFORE_CLAIM && self.client.is_late(), self.has_rivals) {
            (false, _) => cause,
            (true, true) => format!("other processes kept changing {} for longer than `timeoutMs`", self.key),
            (true, false) => "`compareAndSwap` keeps returning false, although `expected` is what `get` gives".into(),
        }
    }
}
