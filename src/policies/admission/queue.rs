//! The calls that wait for a limit. Each key has its own queue, in which principals take turns.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};

use foldhash::HashMap;

use crate::store::{Key, Millis, StateId, unique_id};

thread_local! {
    static BY_STATE: RefCell<HashMap<StateId, Weak<Queues>>> = RefCell::default();
}

/// A key, and whether its callers wait for every limit. Those who wait only for calls in flight stand apart.
pub(super) type QueueId = (Key, bool);

/// The queues for one stored state. All of this thread's instances of a policy share them.
pub(super) struct Queues {
    state: StateId,
    /// Names them in a store's line of waiting processes.
    pub id: u64,
    queues: RefCell<HashMap<QueueId, Queue>>,
}

/// A waiter's rank: its round, and then its order of arrival. A principal has one waiter in each round.
type Rank = (u64, u64);

#[derive(Default)]
struct Queue {
    /// The only one who asks the store.
    head: Option<Rc<Waiter>>,
    behind: BTreeMap<Rank, Rc<Waiter>>,
    /// Those who let the others go ahead for now.
    aside: BTreeMap<Rank, Rc<Waiter>>,
    ranks: HashMap<Key, BTreeSet<Rank>>,
    round: u64,
    arrivals: u64,
    /// When the head last heard that the limit would open.
    opens_at: Millis,
    /// When the pauses end that a head has heard of, by provider.
    pauses: HashMap<Key, Millis>,
}

#[derive(Default)]
struct Waiter {
    principal: Key,
    rank: Rank,
    is_head: Cell<bool>,
    evicted: Cell<bool>,
    released: Cell<bool>,
    task: Cell<Option<Waker>>,
}

impl Waiter {
    fn signal(&self, flag: &Cell<bool>) {
        flag.set(true);
        if let Some(task) = self.task.take() {
            task.wake();
        }
    }

    async fn until<T>(&self, condition: impl Fn() -> Option<T>) -> T {
        poll_fn(|context| {
            self.task.set(Some(context.waker().clone()));
            condition().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Queue {
    fn join(&mut self, principal: Key, max_len: usize) -> Rc<Waiter> {
        let ranks = self.ranks.entry(principal).or_default();
        self.arrivals += 1;
        let rank = (ranks.last().map_or(0, |(round, _)| *round).max(self.round) + 1, self.arrivals);
        ranks.insert(rank);
        let waiter = Rc::new(Waiter { principal, rank, ..Waiter::default() });
        self.behind.insert(rank, waiter.clone());
        if self.behind.len() + self.aside.len() + usize::from(self.head.is_some()) > max_len {
            // The last rank belongs to whoever has the most waiting, so one principal or one paused provider cannot
            // keep the others out.
            let larger = if self.aside.len() >= self.behind.len() { &mut self.aside } else { &mut self.behind };
            if let Some((_, last)) = larger.pop_last() {
                last.signal(&last.evicted);
            }
        }
        self.advance();
        waiter
    }

    fn leave(&mut self, waiter: &Waiter) {
        self.behind.remove(&waiter.rank);
        self.aside.remove(&waiter.rank);
        self.head.take_if(|head| head.rank == waiter.rank);
        if self.ranks.get_mut(&waiter.principal).is_some_and(|ranks| ranks.remove(&waiter.rank) && ranks.is_empty()) {
            self.ranks.remove(&waiter.principal);
        }
        self.advance();
    }

    fn advance(&mut self) {
        if self.head.is_none()
            && let Some((_, waiter)) = self.behind.pop_first()
        {
            self.round = self.round.max(waiter.rank.0);
            waiter.signal(&waiter.is_head);
            self.head = Some(waiter);
        }
    }
}

impl Queues {
    pub fn of(state: StateId) -> Rc<Self> {
        BY_STATE.with_borrow_mut(|by_state| {
            let known = by_state.entry(state).or_default();
            known.upgrade().unwrap_or_else(|| {
                let queues = Rc::new(Self { state, id: unique_id(), queues: RefCell::default() });
                *known = Rc::downgrade(&queues);
                queues
            })
        })
    }

    pub fn is_waiting(&self, queue: QueueId) -> bool {
        self.queues.borrow().get(&queue).is_some_and(|queue| queue.head.is_some())
    }

    pub fn join(&self, queue: QueueId, principal: Key, max_len: usize) -> Ticket<'_> {
        let waiter = self.queues.borrow_mut().entry(queue).or_default().join(principal, max_len);
        Ticket { queues: self, queue, waiter }
    }

    /// Tells the heads of a key's queues that something was given back.
    pub fn announce_release(&self, key: Key) {
        let queues = self.queues.borrow();
        for head in [false, true].iter().filter_map(|kind| queues.get(&(key, *kind))?.head.as_ref()) {
            head.signal(&head.released);
        }
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        // It fails only while the thread ends.
        let _ = BY_STATE.try_with(|by_state| by_state.borrow_mut().remove(&self.state));
    }
}

/// A place in a queue. Dropping it leaves the queue.
pub(super) struct Ticket<'a> {
    queues: &'a Queues,
    queue: QueueId,
    waiter: Rc<Waiter>,
}

impl Ticket<'_> {
    /// Waits to be the head. `false` means that the queue was full and this rank was the last.
    pub async fn until_head(&self) -> bool {
        let waiter = &self.waiter;
        waiter.until(|| (waiter.is_head.get() || waiter.evicted.get()).then(|| waiter.is_head.get())).await
    }

    pub async fn until_released(&self) {
        self.waiter.until(|| self.waiter.released.take().then_some(())).await;
    }

    /// Lets those behind go ahead while `wait` lasts, and keeps its rank. Only the head can.
    pub async fn step_aside(&self, wait: impl Future<Output = ()>) {
        let waiter = &self.waiter;
        waiter.is_head.set(false);
        self.with_queue(|queue| {
            queue.aside.extend(queue.head.take().map(|head| (head.rank, head)));
            queue.advance();
        });
        futures_lite::future::or(wait, waiter.until(|| waiter.evicted.get().then_some(()))).await;
        self.with_queue(|queue| {
            queue.behind.extend(queue.aside.remove_entry(&waiter.rank));
            queue.advance();
        });
    }

    pub fn note_wait(&self, opens_at: Millis) {
        self.with_queue(|queue| queue.opens_at = opens_at);
    }

    pub fn opens_at(&self) -> Millis {
        self.with_queue(|queue| queue.opens_at)
    }

    pub fn note_pause(&self, provider: Key, ends_at: Millis, now: Millis) {
        self.with_queue(|queue| {
            queue.pauses.retain(|_, ends_at| *ends_at > now);
            queue.pauses.insert(provider, ends_at);
        });
    }

    pub fn pause_left(&self, provider: Key, now: Millis) -> Option<Millis> {
        self.with_queue(|queue| queue.pauses.get(&provider)?.checked_sub(now)).filter(|left_ms| *left_ms > 0)
    }

    fn with_queue<T>(&self, work: impl FnOnce(&mut Queue) -> T) -> T {
        work(self.queues.queues.borrow_mut().get_mut(&self.queue).expect("a queue lives as long as its tickets"))
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let deserted = self.with_queue(|queue| {
            queue.leave(&self.waiter);
            queue.ranks.is_empty()
        });
        if deserted {
            self.queues.queues.borrow_mut().remove(&self.queue);
        }
    }
}
