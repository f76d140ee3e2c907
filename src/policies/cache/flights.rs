//! The calls in flight that identical calls can share.
//!
//! Sharing must never be worse than calling alone, so a flight whose request seems to hang takes no more followers, and
//! one of those it has sends a request of its own. The first reply then goes to them all.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use foldhash::HashMap;
use futures_lite::future::or;

use crate::engine::{Attempts, Call, Hold, Holds};
use crate::store::{Key, Millis};

/// A request seems to hang after this long. It doubles with each flight that is under way for the same key.
const PATIENCE_MS: Millis = 30_000;
/// It also does once a caller has given up on it after this long, since the others are likely to have the same deadline.
const SHORTEST_DEADLINE_MS: Millis = 200;

#[derive(Default)]
pub struct Flights {
    by_key: RefCell<HashMap<Key, Crowd>>,
    arrivals: Cell<u64>,
}

/// Those who wait for one reply.
#[derive(Default)]
struct Crowd {
    flights: Vec<Flight>,
    /// The followers who could send a request of their own, by arrival. The last has waited least, and goes first.
    standby: BTreeMap<u64, Option<Waker>>,
}

struct Flight {
    leader: u32,
    /// Each follower holds the leader's task, so the provider call survives the leader's abort.
    holds: Rc<Holds>,
    attempts: Rc<Attempts>,
    patience_ms: Millis,
    /// When the request began that a caller has given up on.
    given_up: Option<Millis>,
    /// The followers who wait here for its end, by arrival.
    watchers: BTreeMap<u64, Waker>,
}

impl Drop for Flight {
    fn drop(&mut self) {
        std::mem::take(&mut self.watchers).into_values().for_each(Waker::wake);
    }
}

impl Flight {
    /// Time in a queue or in backoff does not count.
    fn stalls_at(&self, now: Millis) -> Millis {
        match self.attempts.under_way_since() {
            Some(since) if self.given_up == Some(since) => since,
            since => since.unwrap_or(now) + self.patience_ms,
        }
    }
}

impl Crowd {
    fn wake_next(&mut self) {
        if let Some(task) = self.standby.values_mut().next_back().and_then(Option::take) {
            task.wake();
        }
    }
}

impl Flights {
    pub fn lead<'a>(&'a self, call: &'a Call, key: Key) -> Leading<'a> {
        let mut by_key = self.by_key.borrow_mut();
        let flights = &mut by_key.entry(key).or_default().flights;
        let (holds, attempts) = (call.holds.clone(), call.attempts.clone());
        let patience_ms = PATIENCE_MS << flights.len().min(8);
        let watchers = BTreeMap::new();
        flights.push(Flight { leader: call.host.task(), holds, attempts, patience_ms, given_up: None, watchers });
        Leading(Member { flights: self, call, key, leader: call.host.task() })
    }

    /// Joins the latest flight that is stalled, or the latest that is not.
    pub fn follow<'a>(&'a self, call: &'a Call, key: Key, stalled: bool) -> Option<Following<'a>> {
        let now = call.host.clock();
        let mut by_key = self.by_key.borrow_mut();
        let crowd = by_key.get_mut(&key)?;
        let flight = crowd.flights.iter().rfind(|flight| (flight.stalls_at(now) <= now) == stalled)?;
        self.arrivals.update(|arrivals| arrivals + 1);
        let member = Member { flights: self, call, key, leader: flight.leader };
        let attempts = flight.attempts.clone();
        let ended_before = attempts.count() - usize::from(attempts.under_way_since().is_some());
        Some(Following {
            member,
            arrival: self.arrivals.get(),
            attempts,
            ended_before,
            hold: Some(flight.holds.hold()),
        })
    }

    /// No later call joins a flight that is under way now.
    pub fn clear(&self) {
        self.by_key.borrow_mut().clear();
    }
}

struct Member<'a> {
    flights: &'a Flights,
    call: &'a Call,
    key: Key,
    leader: u32,
}

impl Member<'_> {
    fn with_crowd<T>(&self, work: impl FnOnce(&mut Crowd) -> T) -> Option<T> {
        self.flights.by_key.borrow_mut().get_mut(&self.key).map(work)
    }

    fn with_flight<T>(&self, work: impl FnOnce(&mut Flight) -> T) -> Option<T> {
        self.with_crowd(|crowd| crowd.flights.iter_mut().find(|flight| flight.leader == self.leader).map(work))?
    }

    fn give_up(&self) {
        self.with_crowd(|crowd| {
            if let Some(flight) = crowd.flights.iter_mut().find(|flight| flight.leader == self.leader) {
                let since = flight.attempts.under_way_since();
                flight.given_up = since.filter(|since| since + SHORTEST_DEADLINE_MS <= self.call.host.clock());
            }
            crowd.wake_next();
        });
    }
}

/// Keeps a flight open while it lives.
pub struct Leading<'a>(Member<'a>);

impl Leading<'_> {
    /// Takes note when the leader's caller gives up. It never ends.
    pub async fn watch<T>(&self) -> T {
        let mut has_noted = false;
        poll_fn(|_| {
            if self.0.call.host.is_aborted() && !std::mem::replace(&mut has_noted, true) {
                self.0.give_up();
            }
            Poll::Pending
        })
        .await
    }

    /// The leaders of the other flights for this key, if this one is still open.
    pub fn others(&self) -> Vec<u32> {
        let leaders = |crowd: &mut Crowd| {
            let is_open = crowd.flights.iter().any(|flight| flight.leader == self.0.leader);
            crowd
                .flights
                .iter()
                .map(|flight| flight.leader)
                .filter(|leader| is_open && *leader != self.0.leader)
                .collect()
        };
        self.0.with_crowd(leaders).unwrap_or_default()
    }
}

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        let is_deserted = self.0.with_crowd(|crowd| {
            crowd.flights.retain(|flight| flight.leader != self.0.leader);
            crowd.wake_next();
            crowd.flights.is_empty()
        });
        if is_deserted == Some(true) {
            self.0.flights.by_key.borrow_mut().remove(&self.0.key);
        }
    }
}

pub struct Following<'a> {
    member: Member<'a>,
    arrival: u64,
    attempts: Rc<Attempts>,
    /// How many of them had ended when it joined.
    ended_before: usize,
    hold: Option<Hold>,
}

impl Following<'_> {
    pub fn leader(&self) -> u32 {
        self.member.leader
    }

    /// Lets the leader's call end with its own caller.
    pub fn without_hold(mut self) -> Self {
        self.hold.take();
        self
    }

    /// Ends with its flight, however that does.
    pub async fn ended(&self) {
        poll_fn(|context| {
            let watch = |flight: &mut Flight| flight.watchers.insert(self.arrival, context.waker().clone());
            self.member.with_flight(watch).map_or(Poll::Ready(()), |_| Poll::Pending)
        })
        .await;
    }

    /// Whether the flight has sent nothing since this follower joined, so that its failure is old news.
    pub fn came_too_late(&self) -> bool {
        self.ended_before > 0 && self.attempts.count() == self.ended_before
    }

    /// Ends when every flight for the key is stalled, and it is this follower's turn to send a request.
    pub async fn turn(&self) {
        let host = &self.member.call.host;
        // While it is next, the time at which they will all have stalled.
        let due = |task: &Waker| {
            let find = |crowd: &mut Crowd| {
                // Once its own flight has ended, its answer is on the way.
                crowd.flights.iter().find(|flight| flight.leader == self.leader())?;
                crowd.standby.insert(self.arrival, Some(task.clone()));
                let is_next = crowd.standby.keys().next_back() == Some(&self.arrival);
                crowd.flights.iter().map(|flight| flight.stalls_at(host.clock())).max().filter(|_| is_next)
            };
            self.member.with_crowd(find).flatten()
        };
        loop {
            let time = poll_fn(|context| due(context.waker()).map_or(Poll::Pending, Poll::Ready)).await;
            if time <= host.clock() {
                return self.stand_down();
            }
            let changed =
                poll_fn(|context| if due(context.waker()) == Some(time) { Poll::Pending } else { Poll::Ready(()) });
            or(changed, host.sleep_until(time)).await;
        }
    }

    fn stand_down(&self) {
        self.member.with_crowd(|crowd| {
            crowd.standby.remove(&self.arrival);
            crowd.wake_next();
        });
    }
}

impl Drop for Following<'_> {
    fn drop(&mut self) {
        self.stand_down();
        self.member.with_flight(|flight| flight.watchers.remove(&self.arrival));
        if self.member.call.host.is_aborted() {
            self.member.give_up();
        }
    }
}
