//! The requests that a call has sent, and what each may cost. Limits settle from these.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use serde::Deserialize;

use super::effects::{DescribeError, GetAnsweredModel};
use super::{Call, Charge, Needs, Origin, Outcome, ProviderId, Usage};
use crate::prices::Money;
use crate::store::{Millis, StateId};

/// One request to a provider.
#[derive(Debug)]
pub struct Attempt {
    pub provider: ProviderId,
    pub started_at: Millis,
    pub ended_at: Cell<Option<Millis>>,
    /// There is none for an attempt that is under way, or was cut off by a timeout or an abort.
    pub outcome: Cell<Option<Outcome>>,
    pub charge: Cell<Charge>,
    /// The model that its reply names, if the list has [`Needs::COST`].
    pub model: OnceCell<String>,
    /// What the calls that were made inside it have put in which spend record.
    pub recorded_inside: RefCell<Vec<(StateId, Usage)>>,
}

impl Attempt {
    /// At the list's prices, or else the catalogue's. `None` if its provider has no price, or has not been described.
    pub fn cost(&self, call: &Call, usage: Usage) -> Option<Money> {
        if self.charge.get() == Charge::Nothing {
            return Some(Money::default());
        }
        let provider = call.known_provider(self.provider)?;
        let model = provider.as_model(self.model.get().map(String::as_str));
        call.plan.prices.cost(&model, usage.as_tokens(), call.host.now())
    }
}

/// The attempts of one task, and of the tasks that its layers start.
#[derive(Default)]
pub struct Attempts {
    list: RefCell<Vec<Rc<Attempt>>>,
    outer: Option<Rc<Attempts>>,
}

impl Attempts {
    pub(super) fn inside(outer: Rc<Self>) -> Self {
        Self { list: RefCell::default(), outer: Some(outer) }
    }

    pub fn count(&self) -> usize {
        self.list.borrow().len()
    }

    /// Those that were made after there were `count`. When a policy's `next` has ended or been dropped, so have they.
    pub fn since(&self, count: usize) -> Vec<Rc<Attempt>> {
        self.list.borrow()[count..].to_vec()
    }

    /// When the latest began, if it has not ended.
    pub fn under_way_since(&self) -> Option<Millis> {
        self.list.borrow().last().filter(|last| last.ended_at.get().is_none()).map(|last| last.started_at)
    }

    /// The attempts of the whole call.
    pub fn of_call(&self) -> &Self {
        self.outer.as_deref().map_or(self, Self::of_call)
    }

    fn push(&self, attempt: &Rc<Attempt>) {
        self.list.borrow_mut().push(attempt.clone());
        if let Some(outer) = &self.outer {
            outer.push(attempt);
        }
    }
}

/// An attempt under way. Dropping it cuts it off.
pub(super) struct Sending<'a> {
    call: &'a Call,
    attempt: Rc<Attempt>,
}

impl<'a> Sending<'a> {
    pub fn start(call: &'a Call, provider: ProviderId) -> Self {
        let charge = Cell::new(Charge::Unreported { generated_tokens: None });
        let (ended_at, outcome, model, recorded_inside) = Default::default();
        let attempt = Rc::new(Attempt {
            provider,
            started_at: call.host.clock(),
            ended_at,
            outcome,
            charge,
            model,
            recorded_inside,
        });
        call.attempts.push(&attempt);
        Self { call, attempt }
    }

    pub async fn end(self, outcome: Outcome) {
        let (call, attempt) = (self.call, self.attempt.clone());
        attempt.outcome.set(Some(outcome));
        drop(self);
        match outcome {
            Ok(_) if call.plan.needs.contains(Needs::COST) => {
                if let Ok(Some(model)) = call.host.perform(GetAnsweredModel {}).await {
                    attempt.model.get_or_init(|| model);
                }
            }
            Err(failure) if attempt.charge.get() == Charge::Nothing && call.plan.needs.contains(Needs::USAGE) => {
                let generated_tokens = call.host.progress().generated_tokens;
                let causes = call.host.perform(DescribeError { error: failure.error }).await.unwrap_or_default();
                let causes: Vec<Cause> = serde_json::from_str(&causes).unwrap_or_default();
                attempt.charge.set(charge_of_error(&causes, generated_tokens));
            }
            _ => {}
        }
    }
}

/// One error of a `cause` chain.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    name: String,
    message: String,
    status: Option<u16>,
    codes: Vec<String>,
}

impl Cause {
    /// Whether the response had begun. `fetch` calls a body that breaks off "terminated", and `node:http` "aborted".
    /// Before the headers they say "fetch failed" and "socket hang up".
    fn is_mid_response(&self) -> bool {
        self.status.is_some()
            || matches!(&*self.message, "terminated" | "aborted")
            || self.message.starts_with("Invalid response body")
    }
}

/// A vendor bills nothing for a request that it refused or never got. It may for one that was given up, or that
/// failed once it had begun to answer.
fn charge_of_error(causes: &[Cause], generated_tokens: Option<u64>) -> Charge {
    let has_code = |codes: &[&str]| causes.iter().flat_map(|cause| &cause.codes).any(|code| codes.contains(&&**code));
    let is_timeout = |cause: &Cause| cause.name.ends_with("TimeoutError");
    if has_code(&["REPLY_FAILED"]) {
        Charge::Unreported { generated_tokens: Some(0) }
    } else if let Some(block) = causes.iter().find(|cause| cause.name == "GuardrailError") {
        // Of a pipeline that stands in for the provider.
        if block.message.contains("\" blocked the reply: ") {
            Charge::Unreported { generated_tokens }
        } else {
            Charge::Nothing
        }
    } else if causes.iter().any(|cause| cause.status.is_some_and(|status| status >= 400))
        || has_code(&["UND_ERR_CONNECT_TIMEOUT", "ETIMEDOUT"])
    {
        Charge::Nothing
    } else if causes.iter().any(is_timeout) {
        Charge::Unreported { generated_tokens }
    } else if has_code(&["ECONNRESET", "UND_ERR_SOCKET"]) && causes.iter().any(Cause::is_mid_response) {
        Charge::Unreported { generated_tokens: Some(0) }
    } else {
        Charge::Nothing
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        let Self { call, attempt } = self;
        let generated_tokens = call.host.progress().generated_tokens;
        attempt.ended_at.set(Some(call.host.clock()));
        attempt.charge.set(match attempt.outcome.get() {
            Some(Ok(reply)) => reply.charge(),
            Some(Err(failure)) if failure.origin == Origin::Provider && generated_tokens.unwrap_or(0) == 0 => {
                Charge::Nothing
            }
            _ => Charge::Unreported { generated_tokens },
        });
    }
}
