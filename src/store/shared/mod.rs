//! What the stores outside the process have in common: a queue of operations, and a batcher that takes them to a
//! backend in batches.

mod batcher;
mod operation;

use std::collections::VecDeque;
use std::future::Future;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::Notify;

use self::batcher::Batcher;
use self::operation::Caller;
pub use self::operation::{Batch, Operation, Output, Reading};
use super::io::{Completion, after_gathering, is_gathering};
use super::runtime::runtime;
use super::{
    Admission, Allowance, Amount, Balance, CacheSpec, Demand, Estimate, Gauge, Key, Lease, Millis, Pending, Quota,
    Record, Registry, Replacement, Reservation, Settlement, Spending, Store, StoreError,
};

/// Past this many waiting operations, a store refuses more.
const MAX_QUEUED: usize = 100_000;

/// An output, or the cause of its failure.
pub type Outcome<T = Output> = Result<T, String>;

pub trait Backend: Send + 'static {
    /// Names the store in errors, without credentials.
    fn name(&self) -> String;
    /// The same for all backends that reach the same state by the same address.
    fn location(&self) -> String {
        self.name()
    }
    /// Gives an outcome for each operation, connecting first if need be. It is dropped at the batch's deadline.
    fn apply(&mut self, batch: Batch) -> impl Future<Output = Outcome<Vec<Outcome>>> + Send;
    fn close(&mut self) -> impl Future<Output = ()> + Send;
}

struct Request {
    operation: Operation,
    caller: Caller,
    reading: Reading,
}

#[derive(Default)]
struct Queue {
    requests: VecDeque<Request>,
    /// How many of the last requests are held back, to go with those that the host is about to add.
    held_back: usize,
    /// What renews each permit and reservation of this store's calls in flight, by its id.
    leases: HashMap<u64, Operation>,
    /// Settlements that failed. They go again with the next renewals, so that an outage loses no usage.
    unsettled: Vec<Operation>,
    /// How many charges to budgets have failed, and will not go again.
    lost_charges: usize,
    has_answered: bool,
    /// Set while the backend is stalled, so that calls fail without waiting for it.
    outage: Option<StoreError>,
    closed: bool,
    /// Whoever waits for the batcher to finish. `None` once it has.
    closers: Option<Vec<Completion<()>>>,
}

impl Queue {
    fn has_requests(&self) -> bool {
        self.requests.len() > self.held_back
    }

    fn settle_later(&mut self, settlement: Option<(u64, Operation)>) {
        if !self.closed && self.unsettled.len() < MAX_QUEUED {
            self.unsettled.extend(settlement.map(|(_, operation)| operation));
        } else if let Some((_, Operation::Charge { .. })) = settlement {
            self.lost_charges += 1;
        }
    }

    fn fail(&mut self, request: Request, error: StoreError) {
        self.settle_later(request.operation.settlement());
        request.caller.fail(error);
    }
}

struct Inbox {
    name: String,
    queue: Mutex<Queue>,
    arrival: Notify,
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unavailable(&self, cause: &str) -> StoreError {
        StoreError::Unavailable(format!("{}: {cause}", self.name))
    }
}

/// A store that several processes can use. An operation waits at most `timeout` for its turn, and as long again for
/// its answer.
pub struct SharedStore {
    inbox: Arc<Inbox>,
    registry: Registry,
}

impl SharedStore {
    pub fn new(backend: impl Backend, timeout: Duration) -> Self {
        let queue = Mutex::new(Queue { closers: Some(Vec::new()), ..Queue::default() });
        let inbox = Arc::new(Inbox { name: backend.name(), queue, arrival: Notify::new() });
        let registry = Registry::at(&[backend.location().as_bytes()]);
        runtime().spawn(Batcher::new(inbox.clone(), backend, timeout).run());
        Self { inbox, registry }
    }

    fn send<T>(&self, operation: Operation, caller: fn(Completion<T>) -> Caller, now: Millis) -> Pending<T> {
        let reading = Reading { now, taken_at: Instant::now() };
        let mut queue = self.inbox.lock();
        let settlement = operation.settlement();
        if let Some((id, _)) = &settlement {
            // Even if the settlement is refused below: a lease that is not renewed ends.
            queue.leases.remove(id);
        }
        let is_full = queue.requests.len() >= MAX_QUEUED;
        let refusal = (queue.closed.then_some(StoreError::Closed))
            .or_else(|| queue.outage.clone())
            .or_else(|| is_full.then(|| self.inbox.unavailable(&format!("{MAX_QUEUED} operations are waiting"))));
        if let Some(error) = refusal {
            queue.settle_later(settlement);
            return Pending::ready(Err(error));
        }
        let (completion, pending) = Pending::channel();
        queue.requests.push_back(Request { operation, caller: caller(completion), reading });
        queue.held_back += usize::from(is_gathering());
        let (is_first, held_back) = (queue.requests.len() == 1, queue.held_back);
        drop(queue);
        if held_back == 1 {
            let inbox = self.inbox.clone();
            after_gathering(move || {
                inbox.lock().held_back = 0;
                inbox.arrival.notify_one();
            });
        } else if is_first && held_back == 0 {
            self.inbox.arrival.notify_one();
        }
        pending
    }
}

impl Store for SharedStore {
    fn registry(&self) -> &Registry {
        &self.registry
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn has_answered(&self) -> bool {
        self.inbox.lock().has_answered
    }

    fn recall(&self, spec: CacheSpec, key: Key, now: Millis) -> Pending<Option<String>> {
        self.send(Operation::Recall(spec, key), Caller::Recalled, now)
    }

    fn keep(&self, spec: CacheSpec, key: Key, value: String, now: Millis) -> Pending<()> {
        self.send(Operation::Keep(spec, key, value), Caller::Done, now)
    }

    fn clear(&self, spec: CacheSpec) -> Pending<()> {
        self.send(Operation::Clear(spec), Caller::Done, 0)
    }

    fn admit(&self, quota: Quota, demand: Demand, now: Millis) -> Pending<Admission> {
        self.send(Operation::Admit(quota, demand), Caller::Admission, now)
    }

    fn settle(&self, quota: Quota, lease: Lease, settlement: Settlement, now: Millis) -> Pending<()> {
        self.send(Operation::Settle(quota, lease, settlement), Caller::Done, now)
    }

    fn gauge(&self, space: Key, key: Key, now: Millis) -> Pending<Gauge> {
        self.send(Operation::Gauge { space, key }, Caller::Gauge, now)
    }

    fn pause(&self, space: Key, provider: Key, for_ms: Millis, now: Millis) -> Pending<()> {
        self.send(Operation::Pause { space, provider, for_ms }, Caller::Done, now)
    }

    fn reserve(&self, allowance: Allowance, estimate: Estimate, now: Millis) -> Pending<Spending> {
        self.send(Operation::Reserve(allowance, estimate), Caller::Spending, now)
    }

    fn charge(&self, space: Key, reservation: Reservation, used: Amount, now: Millis) -> Pending<()> {
        self.send(Operation::Charge { space, reservation, used }, Caller::Done, now)
    }

    fn adjust(&self, allowance: Allowance, key: Key, change: Amount, now: Millis) -> Pending<Balance> {
        self.send(Operation::Adjust { allowance, key, change }, Caller::Balance, now)
    }

    fn read(&self, key: Key, now: Millis) -> Pending<Option<Record>> {
        self.send(Operation::Read(key), Caller::Record, now)
    }

    fn swap(&self, key: Key, revision: u64, value: String, ttl_ms: Millis, now: Millis) -> Pending<bool> {
        self.send(Operation::Swap { key, revision, value, ttl_ms }, Caller::Swapped, now)
    }

    fn get(&self, space: Key, key: Key, now: Millis) -> Pending<Option<String>> {
        self.send(Operation::Get { space, key }, Caller::Value, now)
    }

    fn replace(&self, space: Key, key: Key, replacement: Replacement, now: Millis) -> Pending<bool> {
        self.send(Operation::Replace { space, key, replacement }, Caller::Swapped, now)
    }

    fn close(&self) -> Pending<()> {
        let mut queue = self.inbox.lock();
        queue.closed = true;
        let Some(closers) = &mut queue.closers else { return Pending::ready(Ok(())) };
        let (completion, pending) = Pending::channel();
        closers.push(completion);
        self.inbox.arrival.notify_one();
        pending
    }
}

impl Drop for SharedStore {
    fn drop(&mut self) {
        self.inbox.lock().closed = true;
        self.inbox.arrival.notify_one();
    }
}
