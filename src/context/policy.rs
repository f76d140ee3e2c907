//! The built-in: it sets the terms from the model's prices and window, and tries again when a vendor refuses the result.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::LazyLock;

use async_trait::async_trait;
use lru::LruCache;
use regex::Regex;
use serde::Deserialize;

use super::Terms;
use super::summaries::{Summaries, Summary};
use crate::engine::{
    Builtin, BuiltinKind, Call, Event, Failure, Mode, ModelPolicy, ModelStage, Needs, Next, Outcome, Position,
    Provider, Reply, RequestSize, parse,
};
use crate::policies::fault::{self, Fault, Kind};
use crate::prices::{Tokens, context_window};
use crate::store::Key;
use crate::wire::{Json, Units, effects, record};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "context",
    make: |options, store| {
        let options: ContextOptions = parse(options)?;
        let summaries = Summaries::new(options.has_store.then_some(store));
        let (models, lessons) = (LruCache::sparse(REMEMBERED).into(), LruCache::sparse(REMEMBERED).into());
        Ok(Builtin::model(Rc::new(Context { options, summaries, models, lessons })).needing(Needs::EDITS))
    },
    effects: &[EFFECTS],
};

effects! {
    const EFFECTS: ContextEffects by Builtin {
        /// Takes the request's messages as the conversation that the other effects work on.
        OpenConversation {} -> Opening;
        /// Has the outline lay the conversation out.
        DraftRequest { terms: Json<Terms> } -> Drafted;
        /// The same for the same principal and the same messages before `until`.
        DigestMessages { until: usize } -> String;
        /// Has the summariser add the messages from `from` to `until` to an `earlier` summary. It reads at most `max_tokens`.
        WriteSummary { earlier: String, from: usize, until: usize, max_tokens: u64 } -> String;
        /// Makes the draft the request. Reasoning is left out of the messages before `reasoning_from`.
        EditRequest { summary: String, reasoning_from: usize } -> ();
        /// Refuses the reply's tool calls that hold a copy of a stub.
        RefuseCopiedStubs {} -> ();
    }
}

record! {
    pub struct Opening {
        /// The same for the requests of one conversation, and for few others.
        name: Units,
        /// The request without its messages.
        rest: RequestSize,
        offers_recall: bool,
    }

    pub struct Drafted {
        tokens: u64,
        folded_until: usize,
        folded_before: usize,
        unedited_from: usize,
    }
}

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// Anthropic's prices for its cache, which are about the rule. A server of one's own saves time in much the same ratio.
const USUAL_READ_PRICE: f64 = 0.1;
const USUAL_WRITE_PRICE: f64 = 1.25;
/// Below every long-context tier.
const SAMPLE_TOKENS: u64 = 10_000;
/// What is kept free for a reply whose request sets no limit.
const REPLY_TOKENS: u64 = 4_096;
/// No window is that large, and a number of the host holds it.
const UNLIMITED: u64 = 1 << 40;
const SUMMARY_INPUT_TOKENS: u64 = 32_000;
/// Each refusal about halves the request, so these lead from the largest window to the smallest.
const MAX_REFUSALS: usize = 10;

static BOUND_REASONING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)bound to a different conversation|prefix_mismatch_behavior|invalid `?signature`? in `?thinking")
        .expect("the pattern is valid")
});

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContextOptions {
    max_tokens: Option<u64>,
    max_messages: Option<u64>,
    summarize: Option<Provider>,
    has_store: bool,
}

#[derive(Clone, Copy)]
struct ModelFacts {
    read_price: f64,
    write_price: f64,
    window: Option<u64>,
}

/// What a vendor's refusals have shown about one conversation. One caller's text says nothing of another's.
#[derive(Clone, Copy, Default)]
struct Lessons {
    /// The room for messages. It is a power of two, so that another process comes to the same one.
    room: Option<u64>,
    /// The model refuses reasoning that follows an edit.
    binds_reasoning: bool,
}

struct Context {
    options: ContextOptions,
    summaries: Summaries,
    models: RefCell<LruCache<Key, ModelFacts>>,
    lessons: RefCell<LruCache<Key, Lessons>>,
}

impl Context {
    fn facts_of(&self, call: &Call, provider: &Provider) -> ModelFacts {
        let (model, now) = (provider.as_model(None), call.host.now());
        let plain = Tokens { prompt: SAMPLE_TOKENS, ..Tokens::default() };
        let cost = |tokens| call.plan.prices.cost(&model, tokens, now).map(|money| money.to_units());
        let ratio = |tokens| Some(cost(tokens)? / cost(plain)?).filter(|ratio| ratio.is_finite());
        *self.models.borrow_mut().get_or_insert(provider.identity(), || {
            // A price list that shows no discount more often lacks the figure than the vendor lacks a cache.
            let read_price = ratio(Tokens { cache_read: SAMPLE_TOKENS, ..plain }).filter(|ratio| *ratio < 1.0);
            let write_price = read_price.and(ratio(Tokens { cache_write: SAMPLE_TOKENS, ..plain }));
            ModelFacts {
                read_price: read_price.unwrap_or(USUAL_READ_PRICE),
                write_price: write_price.unwrap_or(USUAL_WRITE_PRICE),
                window: context_window(&model, now),
            }
        })
    }

    fn terms(&self, facts: ModelFacts, opening: &Opening, lessons: Lessons) -> Terms {
        let room = self.options.max_tokens.or(facts.window).map_or(UNLIMITED, |window| {
            let reply = match opening.rest.max_reply_tokens {
                asked if (1..window).contains(&asked) => asked.min(window / 4 * 3),
                // A limit beyond the window is a framework's default, and says nothing of the reply.
                _ => REPLY_TOKENS.min(window / 8),
            };
            // A tenth is left for the error of the estimate.
            ((window - reply) / 10 * 9).saturating_sub(opening.rest.text_tokens)
        });
        Terms {
            read_price: facts.read_price,
            write_price: facts.write_price,
            max_tokens: room.min(lessons.room.unwrap_or(UNLIMITED)),
            max_messages: self.options.max_messages.unwrap_or(UNLIMITED),
            can_recall: opening.offers_recall,
            summarizes: self.options.summarize.is_some(),
        }
    }

    async fn summary(&self, call: &Call, at: Position, draft: &Drafted, room: u64) -> Result<Summary, Failure> {
        let Some(summariser) = self.options.summarize.as_ref().filter(|_| draft.folded_until > 0) else {
            return Ok(Summary::default());
        };
        let key_of = async |until: usize| {
            let digest = call.ask(at, DigestMessages { until }).await?;
            Ok::<_, Failure>(Key::of(&[b"context summary", digest.as_bytes()]))
        };
        let (key, until) = (key_of(draft.folded_until).await?, draft.folded_until);
        let _claim = self.summaries.claim(key).await;
        if let Some(summary) = self.summaries.find(call, key).await {
            return Ok(summary);
        }
        let earlier = match draft.folded_before {
            0 => Summary::default(),
            before => self.summaries.find(call, key_of(before).await?).await.unwrap_or_default(),
        };
        let readable = self.facts_of(call, summariser).window.map_or(room, |window| window / 2);
        let max_tokens = readable.min(SUMMARY_INPUT_TOKENS);
        let written =
            call.ask(at, WriteSummary { earlier: earlier.text.clone(), from: earlier.until, until, max_tokens });
        let summary = match written.await {
            Ok(text) => Summary { text, until },
            Err(failure) => {
                // A caller who gave up has not shown that the summariser fails.
                call.checkpoint().await;
                let cause = fault::describe(call, failure).await.into_iter().next().unwrap_or_default().message;
                call.announce(Event::Degraded(&format!("\"context\" goes on without a summary: {cause}"))).await;
                earlier
            }
        };
        Ok(self.summaries.keep(call, key, summary).await)
    }
}

/// Tells whether the failure calls for another request, and changes `lessons` so that it will differ.
async fn learn(call: &Call, failure: Failure, draft: &Drafted, lessons: &mut Lessons) -> bool {
    if !failure.is_attempt() || failure.delivered {
        return false;
    }
    let chain = fault::describe(call, failure).await;
    if Fault::classify(&chain, call.host.now()).kind == Kind::TooLong {
        lessons.room = Some(1 << (draft.tokens / 5 * 4).max(1).ilog2());
        return true;
    }
    let is_bound =
        chain.iter().any(|link| BOUND_REASONING.is_match(&link.message) || BOUND_REASONING.is_match(&link.body));
    is_bound && !std::mem::replace(&mut lessons.binds_reasoning, true)
}

#[async_trait(?Send)]
impl ModelPolicy for Context {
    fn stage(&self) -> ModelStage {
        ModelStage::Context
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        let provider = call.provider(next.provider).await?;
        let facts = self.facts_of(call, &provider);
        let opening = call.ask(at, OpenConversation {}).await?;
        let conversation = Key::of(&[&provider.identity().0, &Key::of_text(&opening.name.0).0]);
        let mut lessons = self.lessons.borrow_mut().get(&conversation).copied().unwrap_or_default();
        let mut refusals: Vec<(Failure, u64, bool)> = Vec::new();
        loop {
            let terms = self.terms(facts, &opening, lessons);
            let draft = call.ask(at, DraftRequest { terms: Json::of(&terms) }).await?;
            if let Some(&(failure, tokens, bound)) = refusals.last()
                && (refusals.len() == MAX_REFUSALS || (draft.tokens >= tokens && bound == lessons.binds_reasoning))
            {
                return Err(failure);
            }
            let summary = self.summary(call, at, &draft, terms.max_tokens).await?.text;
            let reasoning_from = if lessons.binds_reasoning { draft.unedited_from } else { 0 };
            call.ask(at, EditRequest { summary, reasoning_from }).await?;
            call.forget_size();
            let (failed_before, bound) = (call.failed_providers.borrow().len(), lessons.binds_reasoning);
            match next.run(call).await {
                Ok(reply) => {
                    // Only what has helped is remembered: a request may be too long for reasons other than its messages.
                    if !refusals.is_empty() {
                        self.lessons.borrow_mut().put(conversation, lessons);
                    }
                    return self.adopt(call, at, reply).await.map(|()| reply);
                }
                Err(failure) if !learn(call, failure, &draft, &mut lessons).await => return Err(failure),
                // A caller who calls the model by hand gets the smaller request when they try again.
                Err(failure) if call.mode == Mode::Manual => {
                    self.lessons.borrow_mut().put(conversation, lessons);
                    return Err(failure);
                }
                Err(failure) => refusals.push((failure, draft.tokens, bound)),
            }
            call.failed_providers.borrow_mut().truncate(failed_before);
        }
    }

    async fn adopt(&self, call: &Call, at: Position, _: Reply) -> Result<(), Failure> {
        call.ask(at, RefuseCopiedStubs {}).await
    }
}
