//! Asks all the gates of an attempt at once, so that their stores need one round trip.
//!
//! If one gate refuses, the others' places are given back, and the attempt takes the gates one by one. Until then those
//! places are missing to other callers. So a key goes this way with one attempt at a time, and not after a refusal:
//! a tenant who floods a limit of their own takes nothing from the limits that everyone shares.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;

use futures_lite::future::poll_once;
use lru::LruCache;

use super::{Application, Place, Share};
use crate::engine::{Call, Failure};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

thread_local! {
    /// The shares that have asked this way, and have not been admitted since.
    static IN_DOUBT: RefCell<LruCache<Share, ()>> = RefCell::new(LruCache::sparse(REMEMBERED));
}

fn keyed<'a>(applications: impl IntoIterator<Item = &'a Application>) -> impl Iterator<Item = Share> {
    applications.into_iter().filter(|each| each.gate.is_tenant(each.key)).map(Application::share)
}

/// Whether these may be asked this way. If so, nobody else with their keys may until [`note_admission`].
pub fn claim(applications: &[Application]) -> bool {
    IN_DOUBT.with_borrow_mut(|shares| {
        let is_free = !keyed(applications).any(|share| shares.contains(&share));
        for share in keyed(applications).filter(|_| is_free) {
            shares.put(share, ());
        }
        is_free
    })
}

pub fn note_admission<'a>(applications: impl IntoIterator<Item = &'a Application>) {
    IN_DOUBT.with_borrow_mut(|shares| {
        for share in keyed(applications) {
            shares.pop(&share);
        }
    });
}

/// A place at every gate, or none.
pub async fn enter(call: &Call, applications: &[&Application]) -> Result<Option<Vec<Rc<Place>>>, Failure> {
    let mut bids = Vec::with_capacity(applications.len());
    for application in applications {
        if Place::of_enclosing_call(call, application.share()).is_some() {
            return Ok(None);
        }
        let Some(bid) = application.gate.bid(application.applicant(call)).await? else { return Ok(None) };
        bids.push(bid);
    }
    call.checkpoint().await;
    call.leave_early_gates();
    let _hold = call.holds.hold();
    // Every bid is sent before any is waited for.
    let mut answers = Vec::with_capacity(bids.len());
    for bid in &mut bids {
        answers.push(poll_once(bid).await);
    }
    let mut places = Vec::with_capacity(bids.len());
    for ((bid, answer), application) in bids.into_iter().zip(answers).zip(applications) {
        let pass = match answer {
            Some(pass) => pass,
            None => bid.await,
        };
        places.extend(pass.map(|pass| Place::new(application.share(), pass, None)));
    }
    Ok((places.len() == applications.len()).then_some(places))
}
