//! Finds the member that takes a request now, or waits for the first that can.

use std::rc::Rc;

use super::Pool;
use super::booking::Booking;
use super::headroom::{Amounts, cost_of};
use super::health::Ailment;
use super::roster::Member;
use crate::engine::{Activity, Call, Failure, Origin, Refusal, RequestSize};
use crate::policies::admission::Denial;
use crate::policies::forecast::Forecast;
use crate::policies::scope;
use crate::store::meter::WINDOW_MS;
use crate::store::{Key, Limit, Millis};

/// How often a waiting call asks again for tokens that other calls may give back at any time.
const POLL_MS: Millis = 50;
/// How long a shared store's refusal is believed. A place that was taken and not used may come back at any time.
const REFUSAL_HOLDS_MS: Millis = 1_000;

/// Best first. Within one standing, the conversation's own order holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Healthy,
    /// The vendor has little left.
    Tight,
    /// Its weight is 0.
    Standby,
    Slow,
    /// Used only when no other member is left.
    Failing,
}

/// The members that may still get one call, in its conversation's order.
pub struct Choice<'a> {
    pub pool: &'a Pool,
    pub call: &'a Call,
    pub members: Vec<Rc<Member>>,
    pub size: RequestSize,
    /// When the call came to the pool.
    pub since: Millis,
}

impl Choice<'_> {
    /// Leaves out the members whose token limit the request can never fit.
    pub async fn keep_large_enough(&mut self) -> Result<(), Failure> {
        let needed = Forecast::needed(self.size).total();
        self.members.retain(|member| member.can_fit(self.size));
        if !self.members.is_empty() {
            return Ok(());
        }
        let message = format!(
            "Rate limit exceeded: this request needs about {needed} tokens, and can never fit the tokens per minute of \
             any member of the pool that may answer it. Shorten it or lower maxTokens"
        );
        Err(self.call.raise(Origin::Unavailable, Refusal::new("REQUEST_TOO_LARGE", message)).await)
    }

    /// On its first try, a call may leave a member's stated limits to the gate.
    pub async fn book(&self, is_first_try: bool) -> Result<Result<Rc<Booking>, Denial>, Failure> {
        let Self { pool, call, members, since, .. } = self;
        // Calls wait behind those that have the same members to choose from, and behind no others.
        let queue = Key(members.iter().fold(0, |all, member| all ^ u128::from_le_bytes(member.key.0)).to_le_bytes());
        if let Some(decided) =
            pool.waitlist.enter(queue, false, async || self.ask(is_first_try).await).await.transpose()
        {
            return Ok(decided);
        }
        let principal = scope::principal(call).await?;
        let _time = call.time(Activity::Queue);
        Ok(pool.waitlist.queue(call, [queue, principal], None, *since, async || self.ask(false).await).await)
    }

    async fn ask(&self, trusts_gate: bool) -> Result<Rc<Booking>, Denial> {
        let Self { pool, call, members, size, .. } = self;
        let cost = cost_of(*size);
        let now = call.host.clock();
        let mut ranked: Vec<_> = members.iter().map(|member| (standing(member, cost, now), member)).collect();
        ranked.sort_by_key(|(standing, _)| *standing);
        let are_all_failing = ranked.iter().all(|(standing, _)| *standing == Standing::Failing);
        let (mut soonest_ms, mut unless_timed, mut outage) = (None::<Millis>, None, None);
        for (_, member) in ranked {
            let mut wait_ms = self.closed_for_ms(member, cost, !are_all_failing, call.host.clock());
            if wait_ms == 0 {
                if outage.is_some() && member.limiter.is_some() {
                    continue;
                }
                let booking = pool.bookings.book(call, member, *size);
                // The gates go to a shared store together, but a refusal there is a failed attempt. So a member that
                // has been full of late is asked from here.
                let was_full = member.health.borrow().full.is_some_and(|full| now.abs_diff(full.since) < WINDOW_MS);
                if trusts_gate && pool.store.is_shared() && !was_full {
                    return Ok(booking);
                }
                match booking.admit(call).await {
                    Ok(()) => return Ok(booking),
                    Err(Denial::Limit { limit, wait_ms: known_ms }) => {
                        wait_ms = if limit == Limit::Reserved { POLL_MS } else { known_ms };
                        if !limit.is_timed() && unless_timed != Some(Limit::Reserved) {
                            unless_timed = Some(limit);
                        }
                    }
                    Err(denial) => {
                        outage = Some(denial);
                        continue;
                    }
                }
            }
            soonest_ms = Some(soonest_ms.map_or(wait_ms, |soonest_ms| soonest_ms.min(wait_ms)));
        }
        let wait_ms = soonest_ms.unwrap_or(0);
        Err(outage.unwrap_or(Denial::Limit { limit: unless_timed.unwrap_or(Limit::Requests), wait_ms }))
    }

    /// How long a member is known to have no room.
    fn closed_for_ms(&self, member: &Member, cost: Amounts, minds_failures: bool, now: Millis) -> Millis {
        let health = member.health.borrow();
        let failing = health.shunned(now).filter(|(ailment, _)| minds_failures && *ailment != Ailment::Slow);
        let refusal =
            health.full.filter(|full| self.pool.store.is_shared() && now.abs_diff(full.since) < REFUSAL_HOLDS_MS);
        let full_ms = refusal.map_or(0, |full| full.left_ms(now));
        let vendor_ms = health.pause.left_ms(now).max(health.headroom.wait_ms(cost, now));
        vendor_ms.max(full_ms).max(failing.map_or(0, |(_, left_ms)| left_ms))
    }
}

fn standing(member: &Member, cost: Amounts, now: Millis) -> Standing {
    let health = member.health.borrow();
    match health.shunned(now) {
        Some((Ailment::Slow, _)) => Standing::Slow,
        Some(_) => Standing::Failing,
        None if member.weight == 0.0 => Standing::Standby,
        None if health.headroom.is_tight(cost, now) => Standing::Tight,
        None => Standing::Healthy,
    }
}

pub fn refusal(denial: &Denial) -> Refusal {
    let (reason, wait_ms) = match *denial {
        Denial::Limit { wait_ms, .. } => ("", wait_ms),
        Denial::Suspended(_) => ("", 0),
        Denial::QueueFull { wait_ms } => (", and its queue is full (wait.maxQueue)", wait_ms),
        Denial::TooLong { wait_ms } => (" within wait.maxMs", wait_ms),
        Denial::Store(ref error) => return Refusal::store_unavailable(super::KIND.name, error),
    };
    no_room(reason, wait_ms)
}

pub fn no_room(reason: &str, wait_ms: Millis) -> Refusal {
    let wait_ms = wait_ms.max(POLL_MS);
    let message = format!("Rate limit exceeded: no member of the pool has room{reason}. Try again in {wait_ms} ms");
    Refusal::new("RATE_LIMITED", message).with("retryAfterMs", wait_ms)
}
