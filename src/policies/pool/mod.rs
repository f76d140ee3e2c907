//! Spreads calls over the keys, regions or deployments of one model, and keeps each conversation on one of them.

mod booking;
mod choice;
mod headroom;
mod health;
mod roster;
mod verdict;

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;

use async_trait::async_trait;
use lru::LruCache;
use serde::Deserialize;
use serde_json::Value;

use self::booking::{Booking, Bookings};
use self::choice::Choice;
use self::headroom::Headers;
use self::health::{Ailment, Span};
use self::roster::{ListedMember, Member, MemberOptions, Roster};
use self::verdict::Verdict;
use super::admission::{Denial, Wait, Waitlist};
use super::rate_limit::MAX_PAUSE_MS;
use crate::engine::{
    Builtin, BuiltinKind, Call, Event, Failure, ModelPolicy, ModelStage, Needs, Next, OWN_PROVIDER, Origin, Outcome,
    Position, ProviderId, Refusal, RequestSize, parse,
};
use crate::store::{Key, Millis, StateId, Store};
use crate::wire::{ErrorId, Json, Units, effects, record};

pub const KIND: BuiltinKind =
    BuiltinKind { name: "pool", make: |options, store| Pool::builtin(parse(options)?, store), effects: &[EFFECTS] };

effects! {
    const EFFECTS: PoolEffects by Builtin {
        DescribePooledCall {} -> PooledCall;
        /// The items of `providers` that can answer this call.
        ListMembers {} -> Json<Vec<ListedMember>>;
        /// Readies an item of `providers`, or the call's own provider, and notes its headers under `ticket`.
        EnlistMember { index: Option<u32>, ticket: u64 } -> ProviderId;
        /// Notes the headers of that request's error, if any, and tells how long a reader kept its stream waiting.
        DischargeMember { ticket: u64, failure: Option<ErrorId> } -> Millis;
        /// The rate-limit headers that any call has noted since it was last asked, as pairs of a ticket and headers.
        TakeRateLimitHeaders {} -> Option<Json<Value>>;
    }
}

record! {
    pub struct PooledCall {
        /// A text that stays the same from turn to turn.
        conversation: Units,
        /// Whether the request says that only its own provider can answer it.
        is_bound: bool,
        /// Where `providers` lists the very object that the call was made to.
        own_index: Option<u32>,
    }
}

const MAX_ROSTERS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PoolOptions {
    members: Vec<MemberOptions>,
    wait: Option<Wait>,
}

/// Its identity, and where `providers` lists it.
type OwnProvider = (Key, Option<u32>);

struct Pool {
    members: Vec<MemberOptions>,
    state: StateId,
    store: Rc<dyn Store>,
    waitlist: Waitlist,
    max_wait_ms: Millis,
    bookings: Rc<Bookings>,
    /// By the call's own provider, which is a member too, and whose model a client among the members takes on.
    rosters: RefCell<LruCache<OwnProvider, Rc<Roster>>>,
}

/// A member that has failed one call.
struct Setback {
    member: Rc<Member>,
    failure: Failure,
    verdict: Verdict,
}

impl Pool {
    fn builtin(PoolOptions { members, wait }: PoolOptions, store: Rc<dyn Store>) -> Result<Builtin, Refusal> {
        // State is kept by member, so all pools on a store share one space: a key's limits are the key's.
        let state = store.registry().register(KIND.name, None, ())?.state;
        let mut needs = Needs::PROVIDER | Needs::EVERY_ATTEMPT | Needs::FAILURES | Needs::REROUTES;
        needs.set(Needs::USAGE, members.iter().any(|member| member.max_tokens_per_minute.is_some()));
        let bookings = Bookings::new(state, store.is_shared());
        let gate = members.iter().any(MemberOptions::has_limits).then(|| bookings.clone() as _);
        let max_wait_ms = wait.as_ref().map_or(0, |wait| wait.max_ms);
        let (waitlist, rosters) = (Waitlist::new(state, wait, store.clone()), LruCache::sparse(MAX_ROSTERS).into());
        let pool = Self { members, state, store, waitlist, max_wait_ms, bookings, rosters };
        Ok(Builtin { gate, needs, ..Builtin::model(Rc::new(pool)) })
    }

    async fn roster(&self, call: &Call, at: Position, own_index: Option<u32>) -> Result<Rc<Roster>, Failure> {
        let own = call.provider(OWN_PROVIDER).await?;
        let key = (own.identity(), own_index);
        if let Some(roster) = self.rosters.borrow_mut().get(&key) {
            return Ok(roster.clone());
        }
        let listed: Vec<ListedMember> = call.ask(at, ListMembers {}).await?.read();
        let roster = Rc::new(Roster::new(&own, &listed, &self.members, self.state, &self.store));
        self.rosters.borrow_mut().put(key, roster.clone());
        if roster.is_foreign && !listed.is_empty() {
            let model = own.model.as_ref().unwrap_or(&own.name);
            let reason = format!(
                "The pool passes on calls to \"{model}\": no member is of that model. If one serves it under another \
                 name, give that member `model`"
            );
            call.announce(Event::Degraded(&reason)).await;
        }
        Ok(roster)
    }

    /// A stream's headers come long before its end, so any call takes in those of all.
    async fn learn_headers(&self, call: &Call, at: Position) -> Result<(), Failure> {
        let noted = call.ask(at, TakeRateLimitHeaders {}).await?;
        for (ticket, headers) in noted.map(|noted| noted.read::<Vec<(u64, Headers)>>()).unwrap_or_default() {
            self.bookings.learn(ticket, &headers, call.host.clock());
        }
        Ok(())
    }

    /// Sends the request, and learns from how it ends. There is a verdict for each failure.
    async fn send(
        &self,
        call: &Call,
        at: Position,
        next: Next<'_>,
        roster: &Roster,
        booking: &Rc<Booking>,
    ) -> Result<(Outcome, Option<Verdict>), Failure> {
        let Booking { member, ticket, .. } = &**booking;
        let provider = call.ask(at, EnlistMember { index: member.index, ticket: *ticket }).await?;
        if member.max_tokens().is_some() {
            // Settling cannot wait for the host, and needs to know the vendor.
            call.provider(provider).await?;
        }
        booking.send_to(call, provider);
        booking.is_sent.set(true);
        let attempts_before = call.attempts.count();
        let outcome = next.run_on(call, provider).await;
        // A policy beneath may have stopped the request, or a layer sent it elsewhere.
        let attempt = call.attempts.since(attempts_before).pop().filter(|attempt| attempt.provider == provider);
        booking.is_sent.set(attempt.is_some());
        member.health.borrow_mut().ended(*ticket);
        let failure = outcome.err().filter(|_| attempt.is_some()).map(|failure| failure.error);
        let reader_ms = call.ask(at, DischargeMember { ticket: *ticket, failure }).await?;
        self.learn_headers(call, at).await?;
        let now = call.host.clock();
        let verdict = match outcome {
            Ok(_) => None,
            Err(failure) => Some(Verdict::of(call, failure).await),
        };
        let Some(attempt) = attempt else { return Ok((outcome, verdict)) };
        let usual = roster.usual_speed();
        let news = match (outcome, verdict) {
            (Ok(reply), _) if !reply.cached => {
                let taken_ms = attempt.ended_at.get().unwrap_or(now).saturating_sub(attempt.started_at + reader_ms);
                let usage = reply.charge().usage(RequestSize::default());
                member.health.borrow_mut().answered(*ticket, taken_ms, usage, usual, now)
            }
            (_, Some(Verdict::Failed)) => member.health.borrow_mut().failed(Ailment::Failing, now),
            (_, Some(Verdict::Exhausted)) => member.health.borrow_mut().failed(Ailment::Exhausted, now),
            (_, Some(Verdict::Throttled { pause_ms })) => {
                self.pause(call, member, pause_ms.min(MAX_PAUSE_MS));
                None
            }
            _ => None,
        };
        tell(call, member, news).await;
        Ok((outcome, verdict))
    }

    /// A vendor's 429 becomes the pool's own refusal, which a retry may wait out only within `wait.maxMs`. `denial` is
    /// why the members that were not tried have no room.
    async fn give_up(&self, call: &Call, best: &Setback, denial: Option<&Denial>) -> Failure {
        let Verdict::Throttled { pause_ms } = best.verdict else { return best.failure };
        let wait_ms = match denial {
            Some(Denial::Limit { wait_ms, .. } | Denial::QueueFull { wait_ms } | Denial::TooLong { wait_ms }) => {
                pause_ms.min(*wait_ms)
            }
            _ => pause_ms,
        };
        let may_retry = call.elapsed_ms().saturating_add(wait_ms) < self.max_wait_ms;
        let origin = if may_retry { Origin::Provider } else { Origin::Unavailable };
        call.raise(origin, choice::no_room(", as the vendor answers 429", wait_ms)).await
    }

    fn pause(&self, call: &Call, member: &Member, for_ms: Millis) {
        let (mut health, since) = (member.health.borrow_mut(), call.host.clock());
        if for_ms > health.pause.left_ms(since) {
            health.pause = Span { since, for_ms };
            if member.limiter.is_some() && self.store.is_shared() {
                // The call moves on without waiting for the store.
                drop(self.store.pause(self.state.space, member.key, for_ms, call.host.now()));
            }
        }
    }
}

async fn tell(call: &Call, member: &Member, news: Option<Ailment>) {
    if let Some(ailment) = news {
        let reason = format!("The pool avoids {} for now: it {}", member.label, ailment.describe());
        call.announce(Event::Degraded(&reason)).await;
    }
}

/// The failure that a retry has the best chance with, so that one revoked key does not hide another's passing fault.
fn most_hopeful(setbacks: &[Setback]) -> Option<&Setback> {
    let rank = |setback: &&Setback| match setback.verdict {
        Verdict::HeldElsewhere => Millis::MAX,
        verdict => verdict.retry_in_ms().unwrap_or(Millis::MAX - 1),
    };
    setbacks.iter().rev().min_by_key(rank)
}

#[async_trait(?Send)]
impl ModelPolicy for Pool {
    fn stage(&self) -> ModelStage {
        ModelStage::Pool
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        if next.provider != OWN_PROVIDER {
            return next.run(call).await;
        }
        let PooledCall { conversation, is_bound, own_index } = call.ask(at, DescribePooledCall {}).await?;
        let roster = self.roster(call, at, own_index).await?;
        if roster.is_foreign {
            return next.run(call).await;
        }
        self.learn_headers(call, at).await?;
        if let Some(usual) = roster.usual_speed().filter(|_| roster.members().len() > 1) {
            for member in roster.members() {
                let news = member.health.borrow_mut().check_overdue(usual, call.host.clock());
                tell(call, member, news).await;
            }
        }
        let ranked = roster.ranked_for(Key::of_text(&conversation.0));
        let counts_tokens =
            |each: &Rc<Member>| each.max_tokens().is_some() || each.health.borrow().headroom.counts_tokens();
        let size = if ranked.iter().any(counts_tokens) { call.request_size().await? } else { RequestSize::default() };
        let (members, mut barred): (Vec<_>, Vec<_>) =
            ranked.into_iter().partition(|member| !is_bound || member.index.is_none());
        let mut choice = Choice { pool: self, call, members, size, since: call.host.clock() };
        choice.keep_large_enough().await?;

        let mut setbacks: Vec<Setback> = Vec::new();
        let mut is_first_try = true;
        loop {
            let booking = match choice.book(std::mem::take(&mut is_first_try)).await? {
                Ok(booking) => booking,
                Err(denial) => match most_hopeful(&setbacks).filter(|best| best.verdict.retry_in_ms().is_some()) {
                    Some(best) => return Err(self.give_up(call, best, Some(&denial)).await),
                    None => return Err(call.raise(Origin::Unavailable, choice::refusal(&denial)).await),
                },
            };
            let (failure, verdict) = match self.send(call, at, next, &roster, &booking).await? {
                (Err(failure), Some(verdict)) if !failure.delivered && verdict != Verdict::Final => (failure, verdict),
                (outcome, _) => {
                    for Setback { member, verdict, .. } in &setbacks {
                        if outcome.is_ok() && *verdict == Verdict::Rejected {
                            let news = member.health.borrow_mut().failed(Ailment::Failing, call.host.clock());
                            tell(call, member, news).await;
                        }
                    }
                    return outcome;
                }
            };
            if booking.is_refused.get() && !booking.is_sent.get() {
                continue;
            }
            let member = booking.member.clone();
            // Each member gets the request once. Asking again is for retry to decide.
            choice.members.retain(|other| !Rc::ptr_eq(other, &member));
            setbacks.push(Setback { member, failure, verdict });
            // An earlier turn was free to go to any member, and what it left there can be used nowhere else.
            if verdict == Verdict::HeldElsewhere {
                choice.members.extend(barred.extract_if(.., |other| other.is_native && other.can_fit(size)));
            }
            if choice.members.is_empty() {
                let best = most_hopeful(&setbacks).expect("one has just been added");
                return Err(self.give_up(call, best, None).await);
            }
        }
    }
}
