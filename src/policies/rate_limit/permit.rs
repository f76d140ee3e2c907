//! An attempt's place within a rate limit, from admission to settlement.

use std::rc::Rc;

use async_trait::async_trait;

use super::Books;
use crate::engine::{Attempts, Call, Failure, Host, Origin, Outcome, Pass};
use crate::policies::fault::{Fault, Kind};
use crate::policies::provider_fault;
use crate::store::{Lease, Millis, Pending, Settlement};

/// One wild hint must not shut a service for days. A provider that means it will say so again.
const MAX_PAUSE_MS: Millis = 300_000;

pub(super) struct Permit {
    books: Rc<Books>,
    lease: Option<Lease>,
    host: Rc<dyn Host>,
    lane: u32,
    attempts: Rc<Attempts>,
    attempts_before: usize,
}

impl Permit {
    pub fn new(books: Rc<Books>, lease: Lease, call: &Call, lane: u32) -> Self {
        Self {
            books,
            lease: Some(lease),
            host: call.host.clone(),
            lane,
            attempts: call.attempts.clone(),
            attempts_before: call.attempts.count(),
        }
    }

    /// Ends the lease. `tokens` is the real usage, if it is known.
    fn release(&mut self, sent: bool, tokens: Option<u64>) -> Option<Pending<()>> {
        let lease = self.lease.take()?;
        let Books { store, quota, queues } = &*self.books;
        let tokens = tokens.filter(|_| quota.max_tokens.is_some()).unwrap_or(lease.tokens);
        if sent && tokens == lease.tokens && quota.max_concurrent.is_none() {
            return None;
        }
        let settlement = if sent { Settlement::Used { tokens } } else { Settlement::Unsent };
        let settled = store.settle(*quota, lease, settlement, self.host.now());
        queues.announce_release(lease.key);
        Some(settled)
    }

    /// Passes a provider's 429 on to everyone behind the limiter.
    async fn heed(&self, call: &Call, failure: Failure) {
        let fault = provider_fault(call, failure).await;
        if let Some(Fault { kind: Kind::Throttled, wait_hint_ms: Some(hint_ms @ 1..) }) = fault {
            let Books { store, quota, .. } = &*self.books;
            // If the store is down, it admits nobody anyway.
            let _ = store.pause(*quota, self.lane, hint_ms.min(MAX_PAUSE_MS), call.host.now()).await;
        }
    }
}

#[async_trait(?Send)]
impl Pass for Permit {
    async fn settle(mut self: Box<Self>, call: &Call, outcome: Outcome) {
        let tokens = Some(call.billed_since(self.attempts_before).total());
        if let Err(failure @ Failure { origin: Origin::Provider, .. }) = outcome {
            self.heed(call, failure).await;
        }
        if let Some(settled) = self.release(true, tokens) {
            // A permit that cannot be returned expires.
            let _ = settled.await;
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.release(self.attempts.count() > self.attempts_before, None);
    }
}
