//! What the stores outside the process have in common: a queue of operations, and a courier that takes them to a
//! backend in batches.

mod courier;
mod operation;

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::Future;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::Notify;

use self::courier::Courier;
use self::operation::Caller;
pub use self::operation::{Answer, Batch, Operation, Reading};
use super::io::{self, Completion};
use super::{
    Admission, Allowance, Amount, Demand, Key, Lease, Millis, Pending, Quota, Record, Settlement, Shelf, Spending,
    Store, StoreError,
};

/// How long a permit outlives its last renewal.
pub const LEASE_MS: Millis = 10_000;
/// Past this many waiting operations, a store refuses more.
const MAX_QUEUED: usize = 100_000;

/// An answer, or the cause of its failure.
pub type Outcome<T = Answer> = Result<T, String>;

pub trait Backend: Send + 'static {
    /// Names the store in errors, without credentials.
    fn name(&self) -> String;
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
    /// The permits of this store's calls in flight, with the space and key of each.
    permits: HashMap<u64, (Key, Key)>,
    /// Set while the backend is stalled, so that calls fail without waiting for it.
    outage: Option<StoreError>,
    closed: bool,
    /// Whoever waits for the courier to finish. `None` once it has.
    closers: Option<Vec<Completion<()>>>,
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
    last_permit: Cell<u64>,
}

/// A number that no other process will pick, with room to count on from it within the integers that Lua holds.
pub fn random_id() -> u64 {
    getrandom::u64().expect("the operating system gives random numbers") >> 12
}

impl SharedStore {
    pub fn new(backend: impl Backend, timeout: Duration) -> Self {
        let queue = Mutex::new(Queue { closers: Some(Vec::new()), ..Queue::default() });
        let inbox = Arc::new(Inbox { name: backend.name(), queue, arrival: Notify::new() });
        io::runtime().spawn(Courier::new(inbox.clone(), backend, timeout).run());
        Self { inbox, last_permit: Cell::new(random_id()) }
    }

    fn send<T>(&self, operation: Operation, caller: fn(Completion<T>) -> Caller, now: Millis) -> Pending<T> {
        let reading = Reading { now, taken_at: Instant::now() };
        let mut queue = self.inbox.lock();
        if let Operation::Settle(_, lease, _) = &operation {
            // Even if the settlement is refused below: a permit that is not renewed expires.
            queue.permits.remove(&lease.permit);
        }
        if queue.closed {
            return Pending::ready(Err(StoreError::Closed));
        }
        if let Some(outage) = &queue.outage {
            return Pending::ready(Err(outage.clone()));
        }
        if queue.requests.len() >= MAX_QUEUED {
            return Pending::ready(Err(self.inbox.unavailable(&format!("{MAX_QUEUED} operations are waiting"))));
        }
        let (completion, pending) = Pending::channel();
        queue.requests.push_back(Request { operation, caller: caller(completion), reading });
        let is_first = queue.requests.len() == 1;
        drop(queue);
        if is_first {
            self.inbox.arrival.notify_one();
        }
        pending
    }
}

impl Store for SharedStore {
    fn recall(&self, shelf: Shelf, key: Key, now: Millis) -> Pending<Option<String>> {
        self.send(Operation::Recall(shelf, key), Caller::Recalled, now)
    }

    fn keep(&self, shelf: Shelf, key: Key, value: String, now: Millis) -> Pending<()> {
        self.send(Operation::Keep(shelf, key, value), Caller::Done, now)
    }

    fn clear(&self, shelf: Shelf) -> Pending<()> {
        self.send(Operation::Clear(shelf), Caller::Done, 0)
    }

    fn admit(&self, quota: Quota, demand: Demand, now: Millis) -> Pending<Admission> {
        self.last_permit.update(|permit| permit + 1);
        self.send(Operation::Admit { quota, demand, permit: self.last_permit.get() }, Caller::Admission, now)
    }

    fn settle(&self, quota: Quota, lease: Lease, settlement: Settlement, now: Millis) -> Pending<()> {
        self.send(Operation::Settle(quota, lease, settlement), Caller::Done, now)
    }

    fn pause(&self, quota: Quota, lane: u32, for_ms: Millis, now: Millis) -> Pending<()> {
        self.send(Operation::Pause { space: quota.space, lane, for_ms }, Caller::Done, now)
    }

    fn spend(&self, allowance: Allowance, key: Key, amount: Amount, now: Millis) -> Pending<Spending> {
        self.send(Operation::Spend(allowance, key, amount), Caller::Spending, now)
    }

    fn correct(&self, allowance: Allowance, key: Key, period: Millis, change: Amount, now: Millis) -> Pending<()> {
        self.send(Operation::Correct { space: allowance.space, key, period, change }, Caller::Done, now)
    }

    fn read(&self, key: Key, now: Millis) -> Pending<Option<Record>> {
        self.send(Operation::Read(key), Caller::Record, now)
    }

    fn swap(&self, key: Key, revision: u64, value: String, ttl_ms: Millis, now: Millis) -> Pending<bool> {
        self.send(Operation::Swap { key, revision, value, ttl_ms }, Caller::Swapped, now)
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
