//! The task that takes a store's operations to its backend. One batch is under way at a time, which keeps them in
//! order, and whatever arrives meanwhile makes the next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout, timeout_at};

use super::operation::Caller;
use super::{Answer, Backend, Batch, Inbox, LEASE_MS, Operation, Outcome, Reading};
use crate::store::{Admission, StoreError};

/// A batch stops growing at either size, so that it never holds the backend's other users up for long.
const MAX_BATCH_LEN: usize = 512;
const MAX_BATCH_BYTES: usize = 4 << 20;
const RENEWAL_INTERVAL: Duration = Duration::from_millis(LEASE_MS / 5);
/// The pause after a quick failure, such as a refused connection. The next batch then tries afresh.
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const PROBE_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Courier<B> {
    inbox: Arc<Inbox>,
    backend: B,
    timeout: Duration,
    renewed_at: Instant,
}

#[derive(Default)]
struct Load {
    operations: Vec<Operation>,
    callers: Vec<Caller>,
    reading: Option<Reading>,
}

impl<B: Backend> Courier<B> {
    pub fn new(inbox: Arc<Inbox>, backend: B, timeout: Duration) -> Self {
        Self { inbox, backend, timeout, renewed_at: Instant::now() }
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
            let (is_idle, closed, holds_permits) = {
                let queue = self.inbox.lock();
                (queue.requests.is_empty(), queue.closed, !queue.permits.is_empty())
            };
            let arrival = self.inbox.arrival.notified();
            match (is_idle, closed, holds_permits) {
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
            let renewals = queue.permits.iter().map(|(&permit, &(space, key))| Operation::Renew { space, key, permit });
            load.operations.extend(renewals);
            load.callers.resize_with(load.operations.len(), || Caller::Nobody);
        }
        let (mut len, mut bytes) = (0, 0);
        while len < MAX_BATCH_LEN
            && bytes < MAX_BATCH_BYTES
            && let Some(request) = queue.requests.pop_front()
        {
            if now > request.reading.taken_at + self.timeout {
                let cause = format!("it is too busy: an operation waited {} ms for its turn", self.timeout.as_millis());
                request.caller.fail(self.inbox.unavailable(&cause));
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
        let permit_spaces: Vec<_> = (operations.iter())
            .map(|operation| match operation {
                Operation::Admit { quota, .. } => quota.max_concurrent.map(|_| quota.space),
                _ => None,
            })
            .collect();
        let outcomes = match self.apply(operations, reading).await {
            Ok(outcomes) => outcomes,
            Err(cause) => {
                let error = self.inbox.unavailable(&cause);
                callers.into_iter().for_each(|caller| caller.fail(error.clone()));
                return Err(error);
            }
        };
        for ((caller, outcome), space) in callers.into_iter().zip(outcomes).zip(permit_spaces) {
            if let (Ok(Answer::Admission(Admission::Admitted(lease))), Some(space)) = (&outcome, space) {
                self.inbox.lock().permits.insert(lease.permit, (space, lease.key));
            }
            match outcome {
                Ok(answer) => caller.answer(answer),
                Err(cause) => caller.fail(self.inbox.unavailable(&cause)),
            }
        }
        Ok(())
    }

    async fn apply(&mut self, operations: Vec<Operation>, reading: Option<Reading>) -> Outcome<Vec<Outcome>> {
        let deadline = Instant::now() + self.timeout;
        let applied = timeout_at(deadline.into(), self.backend.apply(Batch { operations, reading, deadline })).await;
        applied.unwrap_or_else(|_| Err(format!("no answer within {} ms", self.timeout.as_millis())))
    }

    /// Fails every operation at once until a stalled backend answers again, or the store is closed.
    async fn sit_out(&mut self, error: StoreError) {
        let waiting = {
            let mut queue = self.inbox.lock();
            queue.outage = Some(error.clone());
            std::mem::take(&mut queue.requests)
        };
        waiting.into_iter().for_each(|request| request.caller.fail(error.clone()));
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

impl<B> Drop for Courier<B> {
    /// Also runs after a panic, so that nobody waits for a courier that is gone.
    fn drop(&mut self) {
        let mut queue = self.inbox.lock();
        queue.closed = true;
        queue.requests.clear();
        queue.closers.take().into_iter().flatten().for_each(|closer| closer.complete(Ok(())));
    }
}
