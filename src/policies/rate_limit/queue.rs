//! The calls that wait for a rate limit. Each key has its own queue, in which principals take turns.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use foldhash::HashMap;

use crate::store::{Demand, Key, Millis};

/// A key's queues, by provider lane, so that a paused provider does not hold up its fallback.
#[derive(Default)]
pub(super) struct Queues(RefCell<BTreeMap<(Key, u32), Queue>>);

/// A waiter's place: its round, and then its order of arrival. A principal has one waiter in each round.
type Place = (u64, u64);

#[derive(Default)]
struct Queue {
    /// The only one who asks the store.
    head: Option<Rc<Waiter>>,
    behind: BTreeMap<Place, Rc<Waiter>>,
    places: HashMap<Key, BTreeSet<Place>>,
    round: u64,
    arrivals: u64,
    /// When the head last heard that the limit would open.
    opens_at: Millis,
}

#[derive(Default)]
struct Waiter {
    principal: Key,
    place: Place,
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
        let places = self.places.entry(principal).or_default();
        self.arrivals += 1;
        let place = (places.last().map_or(0, |(round, _)| *round).max(self.round) + 1, self.arrivals);
        places.insert(place);
        let waiter = Rc::new(Waiter { principal, place, ..Waiter::default() });
        self.behind.insert(place, waiter.clone());
        // The last place belongs to whoever has the most waiting, so one principal cannot keep the others out.
        if self.behind.len() + usize::from(self.head.is_some()) > max_len
            && let Some((_, last)) = self.behind.pop_last()
        {
            last.signal(&last.evicted);
        }
        self.advance();
        waiter
    }

    fn leave(&mut self, waiter: &Waiter) {
        self.behind.remove(&waiter.place);
        self.head.take_if(|head| head.place == waiter.place);
        if self
            .places
            .get_mut(&waiter.principal)
            .is_some_and(|places| places.remove(&waiter.place) && places.is_empty())
        {
            self.places.remove(&waiter.principal);
        }
        self.advance();
    }

    fn advance(&mut self) {
        if self.head.is_none()
            && let Some(((round, _), waiter)) = self.behind.pop_first()
        {
            self.round = round;
            waiter.signal(&waiter.is_head);
            self.head = Some(waiter);
        }
    }
}

impl Queues {
    pub fn is_waiting(&self, demand: Demand) -> bool {
        self.0.borrow().get(&(demand.key, demand.lane)).is_some_and(|queue| queue.head.is_some())
    }

    pub fn join(&self, demand: Demand, principal: Key, max_len: usize) -> Ticket<'_> {
        let queue = (demand.key, demand.lane);
        let waiter = self.0.borrow_mut().entry(queue).or_default().join(principal, max_len);
        Ticket { queues: self, queue, waiter }
    }

    /// Tells the heads of a key's queues that something was given back.
    pub fn announce_release(&self, key: Key) {
        let queues = self.0.borrow();
        for head in queues.range((key, 0)..=(key, u32::MAX)).filter_map(|(_, queue)| queue.head.as_ref()) {
            head.signal(&head.released);
        }
    }
}

/// A place in a queue. Dropping it leaves the queue.
pub(super) struct Ticket<'a> {
    queues: &'a Queues,
    queue: (Key, u32),
    waiter: Rc<Waiter>,
}

impl Ticket<'_> {
    /// Waits to be the head. `false` means that the queue was full and this place was the last.
    pub async fn turn(&self) -> bool {
        let waiter = &self.waiter;
        waiter.until(|| (waiter.is_head.get() || waiter.evicted.get()).then(|| waiter.is_head.get())).await
    }

    pub async fn released(&self) {
        self.waiter.until(|| self.waiter.released.take().then_some(())).await;
    }

    pub fn note_wait(&self, opens_at: Millis) {
        self.with_queue(|queue| queue.opens_at = opens_at);
    }

    pub fn opens_at(&self) -> Millis {
        self.with_queue(|queue| queue.opens_at)
    }

    fn with_queue<T>(&self, work: impl FnOnce(&mut Queue) -> T) -> T {
        work(self.queues.0.borrow_mut().get_mut(&self.queue).expect("a queue lives as long as its tickets"))
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let deserted = self.with_queue(|queue| {
            queue.leave(&self.waiter);
            queue.places.is_empty()
        });
        if deserted {
            self.queues.0.borrow_mut().remove(&self.queue);
        }
    }
}
