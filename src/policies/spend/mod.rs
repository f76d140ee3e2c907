//! Records what each call used and cost, by principal, model, day and tags.
//!
//! A call only adds to sums in memory (this file). The host saves those a moment later ([`book`]), into values of the
//! store ([`sheet`]), from which a [`report`] is read.

mod book;
mod calibration;
mod report;
mod sheet;
mod totals;

use std::cell::Cell;
use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

pub use self::book::Book;
use self::book::{Entry, Limits};
pub use self::report::Query;
use self::sheet::Day;
use self::totals::Totals;
use super::calendar::ZoneOffset;
use crate::engine::effects::{DescribeProvider, MeasureRequest};
use crate::engine::{
    Attempt, Builtin, BuiltinKind, Call, CallRecord, Charge, Event, Needs, OWN_PROVIDER, Observer, Position, Refusal,
    Usage, parse,
};
use crate::prices::{Model, Prices};
use crate::store::{Millis, StateId};
use crate::wire::{effects, record};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "spend",
    make: |options, store| {
        let options: SpendOptions = parse(options)?;
        let book = Book::new(store, options.name.as_deref().unwrap_or(KIND.name));
        Spend::builtin(options, Rc::new(book))
    },
    effects: &[EFFECTS],
};

const DAY_MS: Millis = 86_400_000;
/// Every time zone is a whole number of these from UTC, and changes its offset between two.
const QUARTER_HOUR_MS: Millis = 900_000;

effects! {
    const EFFECTS: SpendEffects by Builtin {
        /// Calls the user's `tags` function. It never throws.
        DescribeSpender {} -> Spender;
        /// Asks for the book to be saved: soon, or at once because much is waiting.
        ScheduleSave { is_urgent: bool } -> ();
        WarnUnpriced { model: String } -> ();
    }
}

record! {
    /// Whose a call is, as JSON.
    pub struct Spender {
        /// A string, or `null`.
        principal: String,
        /// An object of strings, with its keys in order.
        tags: String,
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpendOptions {
    name: Option<String>,
    prices: Prices,
    time_zone: Option<String>,
    #[serde(flatten)]
    limits: Limits,
}

pub struct Spend {
    book: Rc<Book>,
    state: StateId,
    prices: Prices,
    limits: Limits,
    /// The last quarter of an hour that a call ended in, and its day.
    today: Cell<Option<(Millis, Day)>>,
}

impl Spend {
    pub fn builtin(options: SpendOptions, book: Rc<Book>) -> Result<Builtin, Refusal> {
        let SpendOptions { name, prices, time_zone, limits } = options;
        let registration = book.store.registry().register(KIND.name, name.as_deref(), time_zone)?;
        let spend = Self { book, state: registration.state, prices, limits, today: Cell::default() };
        let needs = Needs::USAGE | Needs::COST | Needs::INHERITANCE | Needs::EVERY_ATTEMPT | Needs::ENCLOSING_CALL;
        Ok(Builtin { observer: Some(Rc::new(spend)), registration: Some(registration), needs, ..Builtin::default() })
    }

    async fn record(&self, call: &Call, at: Position, record: &CallRecord) {
        let mut lines = self.lines_of_attempts(call, record).await;
        lines.extend(self.line_of_saving(call, record).await);
        let Some((_, last)) = lines.last_mut() else { return };
        last.calls = 1;
        let Ok(Spender { principal, tags }) = call.host.ask(at, DescribeSpender {}).await else { return };
        let day = self.today(call, at).await;
        for (model, totals) in lines {
            let entry = Entry { day, principal: &principal, model: &model, tags: &tags, totals };
            if let Some(is_urgent) = self.book.add(entry, self.limits) {
                let _ = call.host.ask(at, ScheduleSave { is_urgent }).await;
            }
            if totals.unpriced_attempts > 0 {
                let _ = call.host.ask(at, WarnUnpriced { model }).await;
            }
        }
    }

    /// Each attempt that may be billed, with its model.
    async fn lines_of_attempts(&self, call: &Call, record: &CallRecord) -> Vec<(String, Totals)> {
        let mut lines = Vec::new();
        for (attempt, entry) in call.attempts.since(0).iter().zip(&record.timeline) {
            if attempt.charge.get() == Charge::Nothing || self.was_recorded_inside(attempt) {
                continue;
            }
            let provider = call.known_provider(attempt.provider).unwrap_or_default();
            let model = provider.as_model(attempt.model.get().map(String::as_str));
            let (calibration, name) = (&self.book.calibration, provider.model.as_ref().unwrap_or(&provider.name));
            let mut usage = entry.usage;
            if let Charge::Unreported { generated_tokens } = attempt.charge.get() {
                usage = calibration.correct(name, usage, generated_tokens.is_some());
            } else if !usage.estimated
                && record.embeddings.as_ref().is_none_or(|embeddings| embeddings.reused == 0)
                && calibration.wants_sample(name)
                && let Ok(size) = call.host.perform(MeasureRequest {}).await
            {
                calibration.learn(name, size.estimate(0).prompt_tokens, usage);
            }
            let totals = Totals::of_attempt(usage, |usage| self.cost(call, &model, usage));
            lines.push((entry.model.clone().unwrap_or_else(|| entry.provider.clone()), totals));
        }
        lines
    }

    /// What the reply, or the embeddings, that came from the cache would have cost again.
    async fn line_of_saving(&self, call: &Call, record: &CallRecord) -> Option<(String, Totals)> {
        let cached_reply = call.state.notes.cached_reply.get();
        let usage = match (record.embeddings.as_ref().filter(|embeddings| embeddings.reused > 0), cached_reply) {
            (Some(embeddings), _) => Usage { prompt_tokens: embeddings.saved_tokens, ..Usage::default() },
            _ if call.attempts.since(0).last().is_some_and(|attempt| self.was_recorded_inside(attempt)) => return None,
            (_, reply) => match reply?.usage {
                Some(usage) => usage,
                None => call.host.perform(MeasureRequest {}).await.unwrap_or_default().estimate(0),
            },
        };
        let provider = call.host.perform(DescribeProvider { provider: OWN_PROVIDER }).await.unwrap_or_default();
        let totals = Totals {
            cached_calls: cached_reply.is_some().into(),
            ..Totals::of_saving(usage, self.cost(call, &provider.as_model(record.model.as_deref()), usage))
        };
        Some((record.model.clone().unwrap_or_else(|| record.provider.clone()), totals))
    }

    fn cost(&self, call: &Call, model: &Model, usage: Usage) -> Option<i64> {
        let prices = if self.prices.is_empty() { &call.plan.prices } else { &self.prices };
        prices.cost(model, usage.as_tokens(), call.host.now()).map(|money| money.0)
    }

    /// Whether the attempt only passed on calls that are in this record themselves, as when its provider is wrapped
    /// in the same middleware. A provider that reports usage of its own has made a request besides.
    fn was_recorded_inside(&self, attempt: &Attempt) -> bool {
        let inside = attempt.recorded_inside.borrow();
        let usages = || inside.iter().filter(|(state, _)| *state == self.state).map(|(_, usage)| *usage);
        match attempt.charge.get() {
            _ if usages().next().is_none() => false,
            Charge::Reported(own) if !own.estimated => {
                usages().chain([usages().sum()]).any(|usage| usage.total() == own.total())
            }
            _ => true,
        }
    }

    fn tell_enclosing_attempts(&self, call: &Call, usages: impl Iterator<Item = Usage> + Clone) {
        for state in std::iter::successors(Some(&*call.state), |state| state.enclosing.as_deref()) {
            if let Some(attempt) = &state.enclosing_attempt {
                attempt.recorded_inside.borrow_mut().extend(usages.clone().map(|usage| (self.state, usage)));
            }
        }
    }

    async fn today(&self, call: &Call, at: Position) -> Day {
        let now = call.host.now();
        if let Some((_, day)) = self.today.get().filter(|(quarter, _)| *quarter == now / QUARTER_HOUR_MS) {
            return day;
        }
        let offset_ms = call.host.ask(at, ZoneOffset { time: now as f64 }).await.unwrap_or(0.0);
        let day = (now.saturating_add_signed(offset_ms as i64) / DAY_MS) as Day;
        self.today.set(Some((now / QUARTER_HOUR_MS, day)));
        day
    }
}

#[async_trait(?Send)]
impl Observer for Spend {
    fn prices(&self) -> Option<&Prices> {
        Some(&self.prices).filter(|prices| !prices.is_empty())
    }

    async fn observe(&self, call: &Call, at: Position, event: Event<'_>) {
        match event {
            // An outer call that is given up may end first, and has to know by then.
            Event::Request => self.tell_enclosing_attempts(call, std::iter::once(Usage::default())),
            // Two middleware with one state are one record.
            Event::Settled(record) if call.state.notes.claim_record(self.state) => {
                self.tell_enclosing_attempts(call, record.timeline.iter().map(|entry| entry.usage));
                self.record(call, at, record).await;
            }
            _ => {}
        }
    }
}
