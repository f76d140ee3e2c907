//! One request's place at a member, and the gate that keeps the member's stated limits.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use async_trait::async_trait;
use foldhash::HashMap;

use super::headroom::{Amounts, Headers, Mark, cost_of};
use super::health::Span;
use super::roster::Member;
use crate::engine::{
    Applicant, Arrival, Attempt, Bid, Call, CallState, Failure, Gate, Host, ModelStage, Origin, Pass, Position,
    ProviderId, Refusal, RequestSize,
};
use crate::policies::admission::{Denial, Permit};
use crate::policies::forecast::Forecast;
use crate::policies::rate_limit::RatePass;
use crate::store::{Demand, Key, Millis, Pending, Settlement, StateId, unique_id};

/// A limit counts from when the request is sent, so a place that is older than this at the gate is taken anew.
const STALE_MS: Millis = 100;

/// Dropping it gives back whatever was not sent.
pub struct Booking {
    pub member: Rc<Member>,
    pub ticket: u64,
    /// Set if the gate turned it away, so that the member never saw it.
    pub is_refused: Cell<bool>,
    pub is_sent: Cell<bool>,
    size: RequestSize,
    cost: Amounts,
    mark: Mark,
    /// A place within the member's limits that was taken ahead of the gate.
    permit: Cell<Option<Permit>>,
    permit_taken_at: Cell<Millis>,
    /// Where the gate finds it.
    address: Cell<Option<Address>>,
    bookings: Rc<Bookings>,
    host: Rc<dyn Host>,
}

type Address = (*const CallState, ProviderId);

/// The bookings of one pool.
pub struct Bookings {
    state: StateId,
    is_remote: bool,
    /// Keeps apart two pools that are in one list and on one store.
    key: Key,
    forecast: Rc<Forecast>,
    by_ticket: RefCell<HashMap<u64, Weak<Booking>>>,
    /// A layer may run one call several times at once.
    by_address: RefCell<HashMap<Address, Vec<Weak<Booking>>>>,
}

thread_local! {
    /// Pools may share a member's health, which orders requests by their tickets.
    static LAST_TICKET: Cell<u64> = const { Cell::new(0) };
}

impl Bookings {
    pub fn new(state: StateId, is_remote: bool) -> Rc<Self> {
        let (forecast, by_ticket, by_address) = Default::default();
        Rc::new(Self { state, is_remote, key: Key::of(&[&unique_id().to_le_bytes()]), forecast, by_ticket, by_address })
    }

    /// Counts against what the vendor has left from now on, so that calls that arrive together do not all see room.
    pub fn book(self: &Rc<Self>, call: &Call, member: &Rc<Member>, size: RequestSize) -> Rc<Booking> {
        let (ticket, cost, now) = (LAST_TICKET.replace(LAST_TICKET.get() + 1), cost_of(size), call.host.clock());
        let mut health = member.health.borrow_mut();
        health.sending(ticket, now);
        let mark = health.headroom.take(cost, now);
        let (is_refused, is_sent, permit, permit_taken_at, address) = Default::default();
        let (member, bookings, host) = (member.clone(), self.clone(), call.host.clone());
        let booking = Rc::new(Booking {
            member,
            ticket,
            is_refused,
            is_sent,
            size,
            cost,
            mark,
            permit,
            permit_taken_at,
            address,
            bookings,
            host,
        });
        self.by_ticket.borrow_mut().insert(ticket, Rc::downgrade(&booking));
        booking
    }

    pub fn learn(&self, ticket: u64, headers: &Headers, now: Millis) {
        let booking = self.by_ticket.borrow().get(&ticket).and_then(Weak::upgrade);
        if let Some(booking) = booking {
            booking.member.health.borrow_mut().headroom.learn(headers, booking.mark, now);
        }
    }

    /// The booking that an attempt belongs to. One that goes to a fallback, or where a layer sends it, has none.
    fn of(&self, Applicant { call, provider, .. }: Applicant<'_>) -> Option<Rc<Booking>> {
        self.by_address.borrow().get(&(Rc::as_ptr(&call.state), provider))?.last()?.upgrade()
    }

    async fn pass(&self, applicant: Applicant<'_>) -> Result<Rc<dyn Pass>, Failure> {
        let Some(booking) = self.of(applicant) else { return Ok(Rc::new(Unlimited)) };
        if let Err(denial) = booking.admit(applicant.call).await {
            booking.is_refused.set(true);
            return Err(applicant.call.raise(Origin::Unavailable, booking.refusal(&denial)).await);
        }
        Ok(self.pass_of(&booking))
    }

    fn pass_of(&self, booking: &Booking) -> Rc<dyn Pass> {
        let Some(permit) = booking.permit.take() else { return Rc::new(Unlimited) };
        let forecast = booking.member.max_tokens().map(|_| self.forecast.clone());
        Rc::new(RatePass { permit, size: booking.size, forecast })
    }
}

impl Booking {
    /// Takes a place within the member's stated limits, unless it has one or needs none.
    pub async fn admit(&self, call: &Call) -> Result<(), Denial> {
        let Some(limiter) = &self.member.limiter else { return Ok(()) };
        if call.host.clock() > self.permit_taken_at.get() + STALE_MS {
            self.return_permit();
        }
        let permit = match self.permit.take() {
            Some(permit) => permit,
            None => {
                let permit = limiter.admit(call, self.demand()).await.inspect_err(|denial| self.note(denial))?;
                self.permit_taken_at.set(call.host.clock());
                permit
            }
        };
        self.permit.set(Some(permit));
        Ok(())
    }

    /// Lets the gate find it.
    pub fn send_to(self: &Rc<Self>, call: &Call, provider: ProviderId) {
        let address = (Rc::as_ptr(&call.state), provider);
        self.address.set(Some(address));
        self.bookings.by_address.borrow_mut().entry(address).or_default().push(Rc::downgrade(self));
    }

    fn demand(&self) -> Demand {
        let key = self.member.key;
        let mut demand = Demand { key, provider: Some(key), ..Demand::default() };
        if self.member.max_tokens().is_some() {
            demand.needed_tokens = Forecast::needed(self.size).total();
            demand.reserved_tokens = self.bookings.forecast.reserved(self.size).total();
        }
        demand
    }

    /// Spares the store the question while only time can change its answer.
    fn note(&self, denial: &Denial) {
        if let Denial::Limit { limit, wait_ms } = *denial {
            let for_ms = if limit.is_timed() { wait_ms } else { 0 };
            self.member.health.borrow_mut().full = Some(Span { since: self.host.clock(), for_ms });
        }
    }

    fn refusal(&self, denial: &Denial) -> Refusal {
        self.member.limiter.as_ref().expect("only a limiter denies").refusal(denial)
    }

    fn return_permit(&self) {
        if let Some(permit) = self.permit.take() {
            permit.settle(Settlement::Unsent);
        }
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        self.return_permit();
        let mut health = self.member.health.borrow_mut();
        if self.is_sent.get() {
            health.given_up(self.ticket, self.host.clock());
        } else {
            health.ended(self.ticket);
            health.headroom.take(self.cost.map(|amount| -amount), self.host.clock());
        }
        self.bookings.by_ticket.borrow_mut().remove(&self.ticket);
        let mut by_address = self.bookings.by_address.borrow_mut();
        if let Some(address) = self.address.get()
            && let Some(bookings) = by_address.get_mut(&address)
        {
            bookings.retain(|booking| booking.strong_count() > 0);
            if bookings.is_empty() {
                by_address.remove(&address);
            }
        }
    }
}

/// It never queues: the pool has other members to ask first.
#[async_trait(?Send)]
impl Gate for Bookings {
    fn stage(&self) -> ModelStage {
        ModelStage::RateLimit
    }

    fn state(&self) -> StateId {
        self.state
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn is_tenant(&self, _: Key) -> bool {
        false
    }

    async fn key(&self, _: &Call, _: Position) -> Result<Key, Failure> {
        Ok(self.key)
    }

    async fn enter(&self, applicant: Applicant<'_>, _: Arrival) -> Result<Option<Rc<dyn Pass>>, Failure> {
        self.pass(applicant).await.map(Some)
    }

    async fn bid<'a>(&'a self, applicant: Applicant<'a>) -> Result<Option<Bid<'a>>, Failure> {
        Ok(Some(Box::pin(async move {
            let Some(booking) = self.of(applicant) else { return Some(Rc::new(Unlimited) as _) };
            booking.admit(applicant.call).await.ok().map(|()| self.pass_of(&booking))
        })))
    }

    async fn queue(&self, applicant: Applicant<'_>, _: Millis) -> Result<Rc<dyn Pass>, Failure> {
        self.pass(applicant).await
    }
}

struct Unlimited;

impl Pass for Unlimited {
    fn cancel(&self) {}

    fn settle(&self, _: &Call, _: &[Rc<Attempt>]) -> Option<Pending<()>> {
        None
    }
}
