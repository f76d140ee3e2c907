//! Tells once a period, in one process of all that share the store, that a key has used a share of its budget.

use std::cell::RefCell;
use std::num::NonZeroUsize;

use lru::LruCache;

use crate::policies::limit_value::{Standing, Status};
use crate::store::{Balance, Key, Millis, StateId, Store};
use crate::wire::{choice, record};

/// How many claims are remembered, to spare the store the question after each call.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
const CENTURY_MS: Millis = 100 * 365 * 86_400_000;
/// A claim outlasts its period by this much, in case a deployment lengthens the period.
const MARGIN_MS: Millis = 32 * 86_400_000;
/// From this share on, a refusal means that the budget has run out. Below it, the call was just large.
const NEARLY_SPENT: f64 = 0.9;

thread_local! {
    /// By the store's location. They are not a budget's own, because a budget may be made for each request.
    static CLAIMED: RefCell<LruCache<[Key; 2], ()>> = RefCell::new(LruCache::sparse(REMEMBERED));
    /// The keys whose last charge the store was too slow to tell the result of.
    static POSTPONED: RefCell<LruCache<[Key; 3], ()>> = RefCell::new(LruCache::sparse(REMEMBERED));
}

choice! {
    pub enum BudgetUnit {
        Cost = "cost",
        Tokens = "tokens",
    }
}

record! {
    /// A threshold that a key has reached.
    pub struct Crossing {
        threshold: f64,
        unit: BudgetUnit,
        standing: Standing,
    }
}

pub struct Thresholds {
    shares: Vec<f64>,
}

impl Thresholds {
    pub fn new(mut shares: Vec<f64>) -> Self {
        shares.sort_by(f64::total_cmp);
        Self { shares }
    }

    pub fn are_set(&self) -> bool {
        !self.shares.is_empty()
    }

    /// Leaves the check to the key's next call.
    pub fn postpone(&self, state: StateId, key: Key) {
        POSTPONED.with_borrow_mut(|keys| keys.put([state.location, state.space, key], ()));
    }

    pub fn is_postponed(&self, state: StateId, key: Key) -> bool {
        self.are_set() && POSTPONED.with_borrow(|keys| keys.contains(&[state.location, state.space, key]))
    }

    /// Those that the key has reached, and that nobody has told of. A call was `refused` for want of that unit.
    pub async fn claim(
        &self,
        store: &dyn Store,
        (StateId { location, space }, key): (StateId, Key),
        (balance, status): (Balance, &Status),
        refused: Option<BudgetUnit>,
        now: Millis,
    ) -> Vec<Crossing> {
        POSTPONED.with_borrow_mut(|keys| keys.pop(&[location, space, key]));
        let Some(period) = balance.period else { return Vec::new() };
        let ttl_ms = balance.renews_in_ms.map_or(CENTURY_MS, |left_ms| left_ms + MARGIN_MS.min(left_ms * 32));
        let mut claims = Vec::new();
        for (unit, standing) in [(BudgetUnit::Cost, status.cost), (BudgetUnit::Tokens, status.tokens)] {
            let Some(standing @ Standing { used, limit, .. }) = standing else { continue };
            // The slack is for shares that binary fractions cannot hold.
            let has_used = |share: f64| used / limit >= share - 1e-12;
            let is_reached = |share: &&f64| has_used(**share) || refused == Some(unit) && has_used(NEARLY_SPENT);
            for &threshold in self.shares.iter().filter(is_reached) {
                let (period, share) = (period.to_le_bytes(), threshold.to_le_bytes());
                let id = Key::of(&[b"threshold", &space.0, &key.0, &period, unit.name().as_bytes(), &share]);
                if CLAIMED.with_borrow_mut(|claimed| claimed.put([location, id], ())).is_none() {
                    let claim = store.swap(id, 0, String::new(), ttl_ms, now);
                    claims.push((id, claim, Crossing { threshold, unit, standing }));
                }
            }
        }
        let mut crossings = Vec::new();
        for (id, claim, crossing) in claims {
            match claim.await {
                Ok(is_first) => crossings.extend(is_first.then_some(crossing)),
                // The next call tries again.
                Err(_) => drop(CLAIMED.with_borrow_mut(|claimed| claimed.pop(&[location, id]))),
            }
        }
        crossings
    }
}
