//! The task that takes a store's operations to its backend. One batch is under way at a time, which keeps them in
//! order, and whatever arrives meanwhile makes the next.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{Sleep, sleep, sleep_until, timeout, timeout_at};

use super::operation::Caller;
use super::{Backend, Batch, Inbox, Operation, Outcome, Reading};
use crate::store::io::gathering;
use crate::store::{LEASE_MS, StoreError};

/// A batch stops growing at either size, so that it never holds the backend's other users up for long.
const MAX_BATCH_LEN: usize = 512;
const MAX_BATCH_BYTES: usize = 4 << 20;
const RENEWAL_INTERVAL: Duration = Duration::from_millis(LEASE_MS / 5);
/// The pause after a quick failure, such as a refused connection. The next batch then tries afresh.
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const PROBE_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Batcher<B> {
    inbox: Arc<Inbox>,
    backend: B,
    timeout: Duration,
    renewed_at: Instant,
    /// One timer serves every batch. Putting it off is free, while setting a new one wakes the runtime.
    alarm: Option<Pin<Box<Sleep>>>,
}

#[derive(Default)]
struct Load {
    operations: Vec<Operation>,
    callers: Vec<Caller>,
    reading: Option<Reading>,
}

impl<B: Backend> Batcher<B> {
    pub fn new(inbox: Arc<Inbox>, backend: B, timeout: Duration) -> Self {
        Self { inbox, backend, timeout, renewed_at: Instant::now(), alarm: None }
    }

    pub async fn run(mut self) {
        while let Some(load) = self.next_load().await {
            let started_at = Instant::now();
            let Err(error) = self.deliver(load).await else { continue };
            if started_at.elapsed() < self.timeout / 2 {
                sleep(RETRY_PAUSE).await;
            } else {
                self.sit_out(error).await;
            }
        }
        let _ = timeout(self.timeout, self.backend.close()).await;
    }

    /// Waits for work. There is none once the store is closed and its queue is empty.
    async fn next_load(&mut self) -> Option<Load> {
        loop {
            let load = self.take_load();
            if !load.operations.is_empty() {
                return Some(load);
            }
            let (is_idle, closed, has_upkeep) = {
                let queue = self.inbox.lock();
                let has_upkeep = !(queue.leases.is_empty() && queue.unsettled.is_empty());
                (
                    !queue.has_requests(),
                    queue.closed && queue.requests.is_empty() && queue.unsettled.is_empty(),
                    has_upkeep,
                )
            };
            let arrival = self.inbox.arrival.notified();
            match (is_idle, closed, has_upkeep) {
                (false, ..) => {}
                (_, true, _) => return None,
                (.., true) => drop(timeout_at((self.renewed_at + RENEWAL_INTERVAL).into(), arrival).await),
                _ => arrival.await,
            }
        }
    }

    fn take_load(&mut self) -> Load {
        let now = Instant::now();
        let mut load = Load::default();
        let mut queue = self.inbox.lock();
        if now >= self.renewed_at + RENEWAL_INTERVAL {
            self.renewed_at = now;
            load.operations.extend(queue.leases.values().cloned());
            load.operations.append(&mut queue.unsettled);
        } else if queue.closed {
            load.operations.append(&mut queue.unsettled);
        }
        load.callers.resize_with(load.operations.len(), || Caller::Nobody);
        let (mut len, mut bytes) = (0, 0);
        while len < MAX_BATCH_LEN
            && bytes < MAX_BATCH_BYTES
            && queue.has_requests()
            && let Some(request) = queue.requests.pop_front()
        {
            if now > request.reading.taken_at + self.timeout {
                let cause = format!("it is too busy: an operation waited {} ms for its turn", self.timeout.as_millis());
                queue.fail(request, self.inbox.unavailable(&cause));
                continue;
            }
            (len, bytes) = (len + 1, bytes + request.operation.text_len());
            if !matches!(request.operation, Operation::Clear(_)) {
                load.reading = Some(request.reading);
            }
            load.operations.push(request.operation);
            load.callers.push(request.caller);
        }
        if queue.requests.is_empty() {
            queue.requests.shrink_to(MAX_BATCH_LEN);
        }
        load
    }

    /// Applies a load and answers its callers. It fails if the backend as a whole did.
    async fn deliver(&mut self, Load { operations, callers, reading }: Load) -> Result<(), StoreError> {
        let leases: Vec<_> = operations.iter().map(|each| (each.leased_space(), each.settlement())).collect();
        let (outcomes, result) = match self.apply(operations, reading).await {
            Ok(outcomes) => (outcomes, Ok(())),
            Err(cause) => (vec![Err(cause.clone()); callers.len()], Err(self.inbox.unavailable(&cause))),
        };
        let mut queue = self.inbox.lock();
        for (outcome, (space, settlement)) in outcomes.iter().zip(leases) {
            match outcome {
                Ok(output) => queue.leases.extend(space.and_then(|space| output.renewal(space))),
                Err(_) => queue.settle_later(settlement),
            }
            queue.has_answered |= outcome.is_ok();
        }
        drop(queue);
        gathering(|| {
            for (caller, outcome) in callers.into_iter().zip(outcomes) {
                match outcome {
                    Ok(output) => caller.complete(output),
                    Err(cause) => caller.fail(self.inbox.unavailable(&cause)),
                }
            }
        });
        result
    }

    async fn apply(&mut self, operations: Vec<Operation>, reading: Option<Reading>) -> Outcome<Vec<Outcome>> {
        let deadline = Instant::now() + self.timeout;
        let alarm = self.alarm.get_or_insert_with(|| Box::pin(sleep_until(deadline.into())));
        alarm.as_mut().reset(deadline.into());
        let late = async {
            alarm.await;
            Err(format!("no answer within {} ms", self.timeout.as_millis()))
        };
        futures_lite::future::or(self.backend.apply(Batch { operations, reading, deadline }), late).await
    }

    /// Fails every operation at once until a stalled backend answers again, or the store is closed.
    async fn sit_out(&mut self, error: StoreError) {
        {
            let mut queue = self.inbox.lock();
            queue.outage = Some(error.clone());
            std::mem::take(&mut queue.requests).into_iter().for_each(|request| queue.fail(request, error.clone()));
        }
        let inbox = self.inbox.clone();
        let closed = async {
            while !inbox.lock().closed {
                inbox.arrival.notified().await;
            }
        };
        let recovered = async {
            while let Err(cause) = self.apply(Vec::new(), None).await {
                inbox.lock().outage = Some(inbox.unavailable(&cause));
                sleep(PROBE_INTERVAL).await;
            }
        };
        futures_lite::future::or(closed, recovered).await;
        inbox.lock().outage = None;
    }
}

impl<B> Drop for Batcher<B> {
    /// Also runs after a panic, so that nobody waits for a batcher that is gone.
    fn drop(&mut self) {
        let mut queue = self.inbox.lock();
        queue.closed = true;
        queue.requests.clear();
        let result = match queue.lost_charges {
            0 => Ok(()),
            lost => Err(self.inbox.unavailable(&format!("it did not confirm {lost} of the charges to budgets"))),
        };
        queue.closers.take().into_iter().flatten().for_each(|closer| closer.complete(result.clone()));
    }
}
