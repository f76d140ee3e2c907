//! The one record of a model call, which logs, traces and `onSettled` read.

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::effects::{AnswerCaller, DescribeEnd, DescribeProvider, MeasureRequest, RunOnSettled};
use super::{
    Attempt, Call, Charge, Embeddings, Event, Failure, FinishReason, Origin, Outcome, Reply, RequestSize, Usage,
};
use crate::prices::Money;
use crate::store::{Millis, StateId};
use crate::wire::{Json, choice, record};

choice! {
    pub enum CallOutcome {
        Ok = "ok",
        Cached = "cached",
        Refused = "refused",
        Failed = "failed",
        Aborted = "aborted",
    }

    pub enum AttemptOutcome {
        Ok = "ok",
        Failed = "failed",
        /// By a timeout or an abort.
        CutOff = "cut-off",
    }

    pub enum CacheMiss {
        New = "new",
        Expired = "expired",
        Evicted = "evicted",
        NotStored = "not-stored",
        ProviderChanged = "provider-changed",
        SystemChanged = "system-changed",
        ToolsChanged = "tools-changed",
        HistoryOrSettingsChanged = "history-or-settings-changed",
        Uncacheable = "uncacheable",
        Unkeyable = "unkeyable",
        Bypassed = "bypassed",
        StoreDown = "store-down",
    }
}

record! {
    pub struct CallRecord {
        /// The same as in the call's log lines.
        call_id: String,
        outcome: CallOutcome,
        /// The name of the provider that answered, or was tried last.
        provider: String,
        /// The model that answered, or else the one that was asked for.
        model: Option<String>,
        /// The vendor's name for the last request.
        request_id: Option<String>,
        finish_reason: Option<FinishReason>,
        usage: Usage,
        /// At the prices of the list's budget or spend record, or else the catalogue's in US dollars. An unknown model has none.
        cost: Option<f64>,
        /// How many requests were sent.
        attempts: usize,
        timeline: Vec<AttemptRecord>,
        /// Why the cache had no answer.
        cache_miss: Option<CacheMiss>,
        times: Times,
        /// Only an embedding call has this.
        embeddings: Option<Embeddings>,
    }

    pub struct AttemptRecord {
        provider: String,
        model: Option<String>,
        request_id: Option<String>,
        outcome: AttemptOutcome,
        /// From the start of the call.
        start_ms: Millis,
        duration_ms: Millis,
        usage: Usage,
        cost: Option<f64>,
    }

    /// Where a call's time went.
    #[derive(Copy)]
    pub struct Times {
        /// In the user's hooks and layers.
        hooks_ms: Millis,
        /// Waiting for a limiter, a budget, or an identical call in flight.
        queue_ms: Millis,
        /// Between retries.
        backoff_ms: Millis,
        provider_ms: Millis,
        /// From the start of the call to the first content of a stream.
        first_chunk_ms: Option<Millis>,
        total_ms: Millis,
    }

    /// What only the host knows of how a call, or an attempt, ended.
    pub struct Ending {
        provider: String,
        model: Option<String>,
        request_id: Option<String>,
        first_chunk_at: Option<Millis>,
        /// Whether the abort came from an `onChunk` hook that threw.
        interrupted: bool,
        /// How many inputs, if it is an embedding call.
        inputs: Option<usize>,
    }
}

#[derive(Clone, Copy)]
pub enum Activity {
    Hooks,
    /// The tasks that layers start, whose time is not the layers' own.
    InsideLayers,
    Queue,
    Backoff,
}

/// What a call notes for its record as it goes.
#[derive(Default)]
pub struct Notes {
    id: Cell<Option<u64>>,
    spent_ms: [Cell<Millis>; 4],
    pub cache_miss: Cell<Option<CacheMiss>>,
    /// The inputs of an embedding call that did not have to be sent, and their tokens.
    pub reused: Cell<(usize, u64)>,
    /// The call's reply, once it has ended with one from a cache.
    pub cached_reply: Cell<Option<Reply>>,
    /// The entries that hold the call's reply, each with its cache's place, if a guardrail may yet block it.
    pub cache_entries: RefCell<Vec<(super::Position, crate::store::Key)>>,
    recorded_in: RefCell<Vec<StateId>>,
}

impl Notes {
    /// Tells whether the call is new to that stored record.
    pub fn claim_record(&self, state: StateId) -> bool {
        let is_new = !self.recorded_in.borrow().contains(&state);
        self.recorded_in.borrow_mut().push(state);
        is_new
    }
}

/// Counts the time for which it lives.
pub struct Stopwatch<'a> {
    call: &'a Call,
    activity: Activity,
    since: Millis,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        let elapsed_ms = self.call.host.clock() - self.since;
        self.call.state.notes.spent_ms[self.activity as usize].update(|spent_ms| spent_ms + elapsed_ms);
    }
}

impl Call {
    /// Unique in this process, and unlikely to meet another process's ids in one log.
    pub fn id(&self) -> u64 {
        static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(fastrand::u64(1 << 44..1 << 47)));
        let id = self.state.notes.id.get().unwrap_or_else(|| NEXT.fetch_add(1, Ordering::Relaxed));
        self.state.notes.id.set(Some(id));
        id
    }

    pub fn time(&self, activity: Activity) -> Stopwatch<'_> {
        Stopwatch { call: self, activity, since: self.host.clock() }
    }

    pub fn elapsed_ms(&self) -> Millis {
        self.host.clock().saturating_sub(self.state.started_at)
    }
}

/// Makes the record of a call that has ended, if anyone reads it. Nothing here can fail the call, or delay it.
pub(super) async fn settle(call: &Call, outcome: Outcome) {
    if !call.plan.order.keeps_record {
        return;
    }
    // The future is large, and most lists have no need of it.
    Box::pin(async {
        let failure = outcome.err().filter(|failure| failure.origin != Origin::Aborted).map(|failure| failure.error);
        // A request that a layer has left behind, or that goes on for followers, is still this call's to pay for.
        if call.state.inner_tasks.any() {
            let _ = call.host.perform(AnswerCaller { failure }).await;
            call.state.inner_tasks.released().await;
        }
        let ending = call.host.perform(DescribeEnd { failure }).await.unwrap_or_default();
        let record = make(call, outcome, ending).await;
        call.state.notes.cached_reply.set(outcome.ok().filter(|reply| reply.cached));
        call.announce(Event::Settled(&record)).await;
        if !call.plan.order.on_settled.is_empty() {
            let _ = call.host.perform(RunOnSettled { record: Json::of(&record), failure }).await;
        }
    })
    .await;
}

async fn make(call: &Call, outcome: Outcome, ending: Ending) -> CallRecord {
    let attempts = call.attempts.since(0);
    let is_estimated = attempts.iter().any(|attempt| matches!(attempt.charge.get(), Charge::Unreported { .. }));
    let size = match call.size.get() {
        None if is_estimated && call.plan.order.reads_usage => {
            call.host.perform(MeasureRequest {}).await.unwrap_or_default()
        }
        size => size.unwrap_or_default(),
    };
    let (mut timeline, mut cost) = (Vec::new(), Some(Money::default()));
    for (index, attempt) in attempts.iter().enumerate() {
        let is_last = index + 1 == attempts.len();
        let (entry, its_cost) = entry(call, attempt, size, Some(&ending).filter(|_| is_last)).await;
        cost = cost.zip(its_cost).map(|(sum, cost)| sum.plus(cost));
        timeline.push(entry);
    }
    let [hooks_ms, inside_ms, queue_ms, backoff_ms] = call.state.notes.spent_ms.each_ref().map(Cell::get);
    let times = Times {
        hooks_ms: hooks_ms.saturating_sub(inside_ms),
        queue_ms,
        backoff_ms,
        provider_ms: timeline.iter().map(|entry| entry.duration_ms).sum(),
        first_chunk_ms: ending.first_chunk_at.map(|at| at.saturating_sub(call.state.started_at)),
        total_ms: call.elapsed_ms(),
    };
    let (reused, saved_tokens) = call.state.notes.reused.get();
    CallRecord {
        call_id: format!("{:x}", call.id()),
        outcome: match outcome {
            Ok(reply) if reply.cached => CallOutcome::Cached,
            Ok(_) => CallOutcome::Ok,
            Err(Failure { origin: Origin::Aborted, .. }) if !ending.interrupted => CallOutcome::Aborted,
            Err(Failure { origin: Origin::Refused | Origin::Unavailable, .. }) => CallOutcome::Refused,
            Err(_) => CallOutcome::Failed,
        },
        provider: ending.provider,
        model: ending.model,
        request_id: ending.request_id.filter(|_| !timeline.is_empty()),
        finish_reason: outcome.ok().map(|reply| reply.finish),
        usage: timeline.iter().map(|entry| entry.usage).sum(),
        cost: cost.map(Money::to_units),
        attempts: timeline.len(),
        timeline,
        cache_miss: call.state.notes.cache_miss.get(),
        times,
        embeddings: ending.inputs.map(|inputs| Embeddings { inputs, reused, saved_tokens }),
    }
}

/// `ending` is the call's own, if this is its last attempt.
async fn entry(
    call: &Call,
    attempt: &Attempt,
    size: RequestSize,
    ending: Option<&Ending>,
) -> (AttemptRecord, Option<Money>) {
    let outcome = attempt.outcome.get();
    let answered = ending.filter(|_| matches!(outcome, Some(Ok(_))));
    if let Some(model) = answered.and_then(|ending| ending.model.as_ref()) {
        attempt.model.get_or_init(|| model.clone());
    }
    let request_id = match outcome {
        Some(Err(failure)) => {
            call.host.perform(DescribeEnd { failure: Some(failure.error) }).await.unwrap_or_default().request_id
        }
        _ => answered.and_then(|ending| ending.request_id.clone()),
    };
    // Without a model or a price to look up, the ending has told all of the only provider.
    let named =
        ending.filter(|ending| call.attempts.count() == 1 && ending.model.is_none() && call.plan.prices.is_empty());
    if call.known_provider(attempt.provider).is_none() && named.is_none() {
        let described = call.host.perform(DescribeProvider { provider: attempt.provider }).await;
        call.learn_provider(attempt.provider, described.unwrap_or_default());
    }
    let provider = call.known_provider(attempt.provider);
    let charge = attempt.charge.get();
    let is_known = call.plan.order.reads_usage || !matches!(charge, Charge::Unreported { .. });
    let duration_ms = attempt.ended_at.get().unwrap_or(call.host.clock()).saturating_sub(attempt.started_at);
    let asked = provider.as_ref().and_then(|provider| provider.model.as_deref()).unwrap_or_default();
    let usage = match charge {
        _ if !is_known => Usage::default(),
        Charge::Unreported { generated_tokens: None } => call.plan.reply_sizes.estimate(asked, size, duration_ms),
        _ => charge.usage(size),
    };
    if matches!(outcome, Some(Ok(_))) && usage.completion_tokens > 0 {
        call.plan.reply_sizes.learn(asked, usage.completion_tokens);
    }
    let cost = is_known.then(|| attempt.cost(call, usage)).flatten();
    let entry = AttemptRecord {
        provider: provider
            .as_ref()
            .map(|provider| &provider.name)
            .or(named.map(|ending| &ending.provider))
            .cloned()
            .unwrap_or_default(),
        model: attempt.model.get().or_else(|| provider.as_ref()?.model.as_ref()).cloned(),
        request_id,
        outcome: outcome
            .map_or(AttemptOutcome::CutOff, |end| end.map_or(AttemptOutcome::Failed, |_| AttemptOutcome::Ok)),
        start_ms: attempt.started_at.saturating_sub(call.state.started_at),
        duration_ms,
        usage,
        cost: cost.map(Money::to_units),
    };
    (entry, cost)
}
