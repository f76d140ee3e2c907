//! Decides which refusals a call waits out, and makes it wait.

use std::rc::Rc;

use futures_lite::future::or;
use serde::Deserialize;

use super::queue::{Queues, Ticket};
use crate::engine::{Call, Event};
use crate::store::{Key, Limit, Millis, StateId, Store, StoreError};

/// How often the head of a queue asks again for what another process may give back at any time.
pub(super) const POLL_MS: Millis = 50;
/// A call that has a fallback does not wait for a provider that is paused for this long.
const LONG_PAUSE_MS: Millis = 10_000;
/// How often it asks a store that is down.
const OUTAGE_POLL_MS: Millis = 250;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wait {
    pub max_ms: Millis,
    pub max_queue: usize,
}

impl Default for Wait {
    fn default() -> Self {
        Self { max_ms: 600_000, max_queue: 10_000 }
    }
}

/// Why a call was not admitted. `wait_ms` is 0 if nobody knows.
#[derive(Clone, Debug)]
pub enum Denial {
    Limit {
        limit: Limit,
        wait_ms: Millis,
    },
    QueueFull {
        wait_ms: Millis,
    },
    TooLong {
        wait_ms: Millis,
    },
    /// That limit is 0, so no wait helps.
    Suspended(Limit),
    Store(StoreError),
}

/// The way in to one limiter or budget. Every call waits for what others have only reserved. With `wait`, it waits for
/// the limits too.
#[derive(Clone)]
pub struct Waitlist {
    queues: Rc<Queues>,
    wait: Option<Wait>,
    store: Rc<dyn Store>,
    /// The longest that the head of a queue goes without asking.
    recheck_ms: Millis,
}

impl Waitlist {
    pub fn new(state: StateId, wait: Option<Wait>, store: Rc<dyn Store>) -> Self {
        Self { queues: Queues::of(state), wait, store, recheck_ms: Millis::MAX }
    }

    /// For limits that may change while a call waits.
    pub fn rechecking(self, recheck_ms: Millis) -> Self {
        Self { recheck_ms, ..self }
    }

    pub fn has_queue(&self, key: Key) -> bool {
        self.queues.is_waiting((key, self.waits_for_limits()))
    }

    pub fn waits_for_limits(&self) -> bool {
        self.wait.is_some()
    }

    /// This thread's name in a shared store's line, if it stands in it.
    pub fn waiter(&self) -> Option<u64> {
        (self.waits_for_limits() && self.store.is_shared()).then_some(self.queues.id)
    }

    pub fn announce_release(&self, key: Key) {
        self.queues.announce_release(key);
    }

    /// Asks the store once, unless others are queuing and the call does not `overtake` them. `None` means that it has
    /// to [`Waitlist::queue`].
    pub async fn enter<T>(
        &self,
        key: Key,
        overtakes: bool,
        ask: impl AsyncFnOnce() -> Result<T, Denial>,
    ) -> Result<Option<T>, Denial> {
        if !overtakes && self.has_queue(key) {
            return Ok(None);
        }
        ask().await.map(Some).or_else(|denial| if self.waits_out(&denial) { Ok(None) } else { Err(denial) })
    }

    /// Waits to be the head of the queue, and then asks until the store admits the call. It has been waiting `since`
    /// then. While its `provider` is paused, it lets the calls to other providers go ahead.
    pub async fn queue<T>(
        &self,
        call: &Call,
        [key, principal]: [Key; 2],
        provider: Option<Key>,
        since: Millis,
        ask: impl AsyncFn() -> Result<T, Denial>,
    ) -> Result<T, Denial> {
        let Wait { max_ms, max_queue } = self.wait.unwrap_or_default();
        let ticket = self.queues.join((key, self.waits_for_limits()), principal, max_queue);
        let due = since.saturating_add(max_ms);
        let mut has_reported_outage = false;
        loop {
            Self::until_head(call, &ticket, due).await?;
            let known_pause = provider.and_then(|provider| ticket.pause_left(provider, call.host.clock()));
            let denial = match known_pause {
                Some(wait_ms) => Denial::Limit { limit: Limit::Pause, wait_ms },
                None => match ask().await {
                    Err(denial) if self.waits_out(&denial) => denial,
                    decided => return decided,
                },
            };
            let now = call.host.clock();
            let left_ms = due.saturating_sub(now);
            match (denial, provider) {
                (Denial::Limit { limit, wait_ms }, _) if left_ms == 0 || limit.is_timed() && wait_ms > left_ms => {
                    return Err(Denial::TooLong { wait_ms });
                }
                (pause @ Denial::Limit { limit: Limit::Pause, wait_ms: LONG_PAUSE_MS.. }, _)
                    if call.state.has_alternative.get() =>
                {
                    call.state.skipped_wait.set(true);
                    return Err(pause);
                }
                (Denial::Limit { limit: Limit::Pause, wait_ms }, Some(provider)) => {
                    if known_pause.is_none() {
                        ticket.note_pause(provider, now + wait_ms, now);
                    }
                    ticket.step_aside(call.sleep(wait_ms)).await;
                }
                (Denial::Limit { limit, wait_ms }, _) => {
                    ticket.note_wait(call.host.now() + wait_ms);
                    let known_ms = if wait_ms == 0 { left_ms } else { wait_ms.min(left_ms) };
                    let polls = !limit.is_timed() && self.store.is_shared();
                    let sleep_ms = known_ms.min(if polls { POLL_MS } else { self.recheck_ms });
                    or(ticket.until_released(), call.sleep(sleep_ms)).await;
                }
                (Denial::Store(error), _) if left_ms > 0 => {
                    if !std::mem::replace(&mut has_reported_outage, true) {
                        call.announce(Event::Degraded(&format!("Calls wait for a store that is down: {error}"))).await;
                    }
                    call.sleep(OUTAGE_POLL_MS.min(left_ms)).await;
                }
                (denial, _) => return Err(denial),
            }
        }
    }

    async fn until_head(call: &Call, ticket: &Ticket<'_>, due: Millis) -> Result<(), Denial> {
        let wait_ms = || ticket.opens_at().saturating_sub(call.host.now());
        let head =
            async { if ticket.until_head().await { Ok(()) } else { Err(Denial::QueueFull { wait_ms: wait_ms() }) } };
        or(head, async {
            call.host.sleep_until(due).await;
            Err(Denial::TooLong { wait_ms: wait_ms() })
        })
        .await
    }

    fn waits_out(&self, denial: &Denial) -> bool {
        match denial {
            Denial::Limit { limit, .. } => *limit == Limit::Reserved || self.waits_for_limits(),
            // A store that has never answered is more likely set up wrongly than down, and that should show at once.
            Denial::Store(StoreError::Unavailable(_)) => self.waits_for_limits() && self.store.has_answered(),
            _ => false,
        }
    }
}
