//! Fixes the order of a list of middleware, once, when it is composed.

use std::any::Any;
use std::rc::Rc;

use super::attempt_layers::AttemptLayers;
use super::gates::Gates;
use super::model_call::Report;
use super::reply_sizes::ReplySizes;
use super::resend::Resend;
use super::{Builtin, Gate, ModelPolicy, ModelStage, Needs, Observer, Provider, ProviderId, ToolPolicy, ToolStage};
use crate::prices::Prices;
use crate::store::Millis;
use crate::wire::{choice, record};

const READ_AHEAD_MS: Millis = 1_000;
/// Longer than a reader who is still there takes over one chunk, even to speak a sentence aloud.
const UNREAD_MS: Millis = 8_000;

/// A middleware's index in the flattened list.
pub type Position = usize;

choice! {
    pub enum Hook {
        BeforeRequest = "beforeRequest",
        AfterResponse = "afterResponse",
        OnError = "onError",
        OnToolCall = "onToolCall",
        OnToolResult = "onToolResult",
        WrapRequest = "wrapRequest",
        OnChunk = "onChunk",
        Handle = "handle",
        WrapAttempt = "wrapAttempt",
        OnSettled = "onSettled",
    }
}

/// Which of the user's own hooks a middleware has: one bit for each [`Hook`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Hooks(pub u32);

impl Hooks {
    pub const BEFORE_REQUEST: u32 = 1 << Hook::BeforeRequest as u32;
    pub const AFTER_RESPONSE: u32 = 1 << Hook::AfterResponse as u32;
    pub const ON_ERROR: u32 = 1 << Hook::OnError as u32;
    pub const ON_TOOL_CALL: u32 = 1 << Hook::OnToolCall as u32;
    pub const ON_TOOL_RESULT: u32 = 1 << Hook::OnToolResult as u32;
    pub const WRAP_REQUEST: u32 = 1 << Hook::WrapRequest as u32;
    pub const ON_CHUNK: u32 = 1 << Hook::OnChunk as u32;
    pub const HANDLE: u32 = 1 << Hook::Handle as u32;
    pub const WRAP_ATTEMPT: u32 = 1 << Hook::WrapAttempt as u32;
    pub const ON_SETTLED: u32 = 1 << Hook::OnSettled as u32;

    fn any(self, bits: u32) -> bool {
        self.0 & bits != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Streaming {
    Live,
    Hold,
}

/// What the engine knows of one item of the list.
#[derive(Clone, Default)]
pub struct Middleware {
    pub hooks: Hooks,
    pub streaming: Option<Streaming>,
    /// Whether its hooks are meant for embedding calls too, if it says.
    pub embeddings: Option<bool>,
    pub builtin: Builtin,
}

impl Middleware {
    /// A middleware that could rewrite or refuse a whole reply must see it before anyone else does.
    fn holds_by_default(&self) -> bool {
        self.streaming.is_none() && self.hooks.any(Hooks::AFTER_RESPONSE | Hooks::WRAP_REQUEST)
    }

    fn all_needs(&self) -> Needs {
        let of_hook = |hook, needs| if self.hooks.any(hook) { needs } else { Needs::empty() };
        self.builtin.needs
            | of_hook(Hooks::WRAP_ATTEMPT, Needs::EVERY_ATTEMPT | Needs::FAILURES | Needs::REROUTES)
            | of_hook(Hooks::ON_SETTLED, Needs::USAGE)
    }

    fn needs(&self, needs: Needs) -> bool {
        self.builtin.needs.contains(needs)
    }
}

record! {
    /// The host's half of a plan: the positions of each phase in running order, and what it may rely on.
    pub struct Order {
        before_request: Vec<Position>,
        wrap_request: Vec<Position>,
        wrap_attempt: Vec<Position>,
        on_settled: Vec<Position>,
        on_chunk: Vec<Position>,
        after_response: Vec<Position>,
        on_error: Vec<Position>,
        on_tool_call: Vec<Position>,
        handle: Vec<Position>,
        on_tool_result: Vec<Position>,
        /// Whether this is the plan of embedding calls.
        embeds: bool,
        /// Those whose hooks could refuse a call or name its principal, and that this plan leaves out unasked.
        passed_over: Vec<Position>,
        /// Whether chunks wait until the whole reply has passed the hooks.
        holds_stream: bool,
        /// Those that hold the stream without having asked to.
        implicit_holders: Vec<Position>,
        /// Those that do nothing for a caller who calls the model by hand.
        need_provider: Vec<Position>,
        /// Those that apply to sub-agents too.
        inherited: Vec<Position>,
        /// Whether a model call involves a built-in. If not, a single phase can run without the engine.
        decides_model: bool,
        /// Those that keep tools from running.
        restraints: Vec<Position>,
        /// Whether a built-in refuses some tools by their names.
        screens_tools: bool,
        /// Whether any other built-in stands between the `handle` layers and the tool.
        guards_tools: bool,
        /// Whether one of those does more than check results.
        governs_tools: bool,
        checks_tool_results: bool,
        /// Whether a tool call is more than its `handle` layers.
        surrounds_tools: bool,
        /// Whether a provider call can outlive its caller, for the sake of followers.
        shares_attempts: bool,
        /// Whether the engine may cancel a provider call while the caller still waits.
        cancels_attempts: bool,
        cancels_tools: bool,
        /// Whether the list has a retry, so that nothing outside it should retry as well.
        retries: bool,
        /// Whether a built-in counts or repeats attempts, so that no SDK beneath may retry unseen.
        owns_attempts: bool,
        /// Whether each request needs a place at a gate, so that a provider must not send a mended one by itself.
        gates_requests: bool,
        /// Whether a call may go to a provider other than its own.
        reroutes: bool,
        /// Whether a reply without usage needs an estimate.
        reads_usage: bool,
        /// Whether a call must know the call inside whose attempt it is made.
        tracks_nesting: bool,
        /// Whether chunks may change on their way out.
        rewrites_chunks: bool,
        redacts: bool,
        has_guardrails: bool,
        /// Whether a guardrail may refuse or replace messages.
        checks_requests: bool,
        /// Whether a conversation may be longer than what is sent of it.
        edits_context: bool,
        /// Whether anyone reads the record of a model call.
        keeps_record: bool,
        /// How long a stream's readers may keep it waiting before it is read ahead of them.
        read_ahead_ms: Option<Millis>,
        /// How long a stream that is still running may go unread before it is ended.
        unread_ms: Option<Millis>,
    }
}

/// A policy of the model call, in its place.
pub(super) struct Step {
    pub at: Position,
    pub policy: Rc<dyn ModelPolicy>,
    pub needs: Needs,
}

pub struct Plan {
    pub order: Order,
    pub needs: Needs,
    /// The providers that built-ins bring, each with the place of its built-in.
    alternatives: Vec<(Position, Rc<Provider>)>,
    /// The first that a built-in of the list was given.
    pub prices: Prices,
    pub(super) reply_sizes: ReplySizes,
    pub(super) policies: Vec<Step>,
    /// Each with the number of `beforeRequest` hooks that run ahead of it.
    pub(super) early_gates: Vec<(usize, Position, Rc<dyn Gate>)>,
    pub(super) tool_policies: Vec<(Position, Rc<dyn ToolPolicy>)>,
    pub(super) observers: Vec<(Position, Rc<dyn Observer>)>,
}

impl Plan {
    pub fn new(list: &[Middleware]) -> Self {
        let policies = distinct(list, |builtin| &builtin.model);
        let gates = distinct(list, |builtin| &builtin.gate);
        let mut tool_policies = distinct(list, |builtin| &builtin.tool);
        let observers = distinct(list, |builtin| &builtin.observer);

        let with = |hook| positions(list, |item| item.hooks.any(hook));
        let needs: Needs = list.iter().map(Middleware::all_needs).collect();
        let decides_model =
            policies.len() + gates.len() + observers.len() + with(Hooks::WRAP_ATTEMPT | Hooks::ON_SETTLED).len() > 0;
        let reversed = |hook| with(hook).into_iter().rev().collect();
        let implicit_holders = positions(list, Middleware::holds_by_default);
        let order = Order {
            before_request: with(Hooks::BEFORE_REQUEST),
            wrap_request: with(Hooks::WRAP_REQUEST),
            wrap_attempt: with(Hooks::WRAP_ATTEMPT),
            on_settled: with(Hooks::ON_SETTLED),
            on_chunk: reversed(Hooks::ON_CHUNK),
            after_response: reversed(Hooks::AFTER_RESPONSE),
            on_error: with(Hooks::ON_ERROR),
            on_tool_call: with(Hooks::ON_TOOL_CALL),
            handle: with(Hooks::HANDLE),
            on_tool_result: with(Hooks::ON_TOOL_RESULT),
            holds_stream: !implicit_holders.is_empty() || list.iter().any(|m| m.streaming == Some(Streaming::Hold)),
            implicit_holders,
            embeds: false,
            passed_over: Vec::new(),
            need_provider: policies.iter().map(|(at, _)| *at).filter(|at| list[*at].needs(Needs::PROVIDER)).collect(),
            inherited: positions(list, |item| item.needs(Needs::INHERITANCE)),
            decides_model,
            restraints: positions(list, |item| item.needs(Needs::TOOL_RUNS)),
            screens_tools: tool_policies.iter().any(|(_, policy)| policy.stage() == ToolStage::Access),
            guards_tools: tool_policies.iter().any(|(_, policy)| policy.stage() != ToolStage::Access),
            governs_tools: tool_policies.iter().any(|(_, policy)| policy.stage() > ToolStage::Guardrail),
            checks_tool_results: tool_policies.iter().any(|(_, policy)| policy.stage() == ToolStage::Guardrail),
            surrounds_tools: !(observers.is_empty() && with(Hooks::ON_TOOL_CALL | Hooks::ON_TOOL_RESULT).is_empty()),
            shares_attempts: needs.contains(Needs::SHARED_ATTEMPTS),
            cancels_attempts: needs.contains(Needs::CANCELLED_ATTEMPTS),
            cancels_tools: needs.contains(Needs::CANCELLED_TOOLS),
            retries: needs.contains(Needs::SOLE_RETRY),
            owns_attempts: needs.contains(Needs::EVERY_ATTEMPT),
            gates_requests: gates.iter().any(|(_, gate)| gate.stage() == ModelStage::RateLimit),
            reroutes: needs.contains(Needs::REROUTES),
            reads_usage: needs.contains(Needs::USAGE),
            tracks_nesting: needs.contains(Needs::ENCLOSING_CALL),
            keeps_record: !(observers.is_empty() && with(Hooks::ON_SETTLED).is_empty()),
            read_ahead_ms: decides_model.then_some(READ_AHEAD_MS),
            unread_ms: needs.contains(Needs::PROMPT_READERS).then_some(UNREAD_MS),
            redacts: needs.contains(Needs::REDACTION),
            has_guardrails: needs.contains(Needs::CHECKS),
            checks_requests: needs.contains(Needs::CHECKED_REQUESTS),
            edits_context: needs.contains(Needs::EDITS),
            rewrites_chunks: needs.intersects(Needs::REDACTION | Needs::EDITS | Needs::CHECKED_REPLIES)
                || !with(Hooks::ON_CHUNK).is_empty(),
        };

        // A gate listed ahead of a hook refuses before that hook runs, unless a cache is listed ahead of the gate.
        let first_cache = list.iter().position(|item| item.needs(Needs::SHARED_ATTEMPTS)).unwrap_or(list.len());
        let last_hook = with(Hooks::BEFORE_REQUEST | Hooks::WRAP_REQUEST).last().copied().unwrap_or(0);
        let early = gates.iter().filter(|(at, gate)| *at < first_cache.min(last_hook) && gate.refuses_early());
        let hooks_ahead = |at: Position| order.before_request.partition_point(|hook| *hook < at);
        let early_gates = early.map(|(at, gate)| (hooks_ahead(*at), *at, gate.clone())).collect();

        let step = |(at, policy): (Position, _)| Step { at, policy, needs: list[at].builtin.needs };
        let own = |policy| Step { at: 0, policy, needs: Needs::empty() };
        let mut policies: Vec<_> = policies.into_iter().map(step).collect();
        // Where one call can make several attempts, each is reported, even if they all throw the same object.
        if !order.wrap_request.is_empty() || policies.iter().any(|step| step.policy.stage() < ModelStage::Report) {
            policies.push(own(Rc::new(Report)));
        }
        if !order.wrap_attempt.is_empty() {
            policies.push(Step { needs: Needs::PROVIDER, ..own(Rc::new(AttemptLayers)) });
        }
        if order.gates_requests {
            policies.push(Step { needs: Needs::PROVIDER, ..own(Rc::new(Resend)) });
        }
        let has_breaker = policies.iter().any(|step| step.policy.stage() == ModelStage::CircuitBreaker);
        let is_remote = |stage| gates.iter().any(|(_, gate)| gate.stage() == stage && gate.is_remote());
        let quota_waits = gates.iter().any(|(_, gate)| gate.stage() == ModelStage::Quota && !gate.refuses_early());
        // The user's layers must see no call that a quota refuses, and a circuit's one trial must not wait for a quota.
        let joins_stages = is_remote(ModelStage::Quota)
            && is_remote(ModelStage::RateLimit)
            && order.wrap_attempt.is_empty()
            && !(has_breaker && quota_waits);
        for stage in [ModelStage::Quota, ModelStage::RateLimit] {
            let of_stage: Vec<_> = gates.iter().filter(|(_, gate)| gate.stage() == stage).cloned().collect();
            if !of_stage.is_empty() {
                policies.push(own(Rc::new(Gates::new(of_stage, joins_stages))));
            }
        }
        // Two policies of one kind act in their listed order. A fallback acts on the way out, so the first is innermost.
        policies.sort_by_key(|step| match step.policy.stage() {
            ModelStage::Fallback => (ModelStage::Fallback, list.len() - step.at),
            stage => (stage, step.at),
        });
        tool_policies.sort_by_key(|(_, policy)| policy.stage());

        let brought = |at: Position| list[at].builtin.alternatives.iter().map(move |provider| (at, provider.clone()));
        let alternatives = (0..list.len()).flat_map(brought).collect();
        let prices = (gates.iter().find_map(|(_, gate)| gate.prices()))
            .or_else(|| observers.iter().find_map(|(_, observer)| observer.prices()))
            .cloned()
            .unwrap_or_default();
        let reply_sizes = ReplySizes::default();
        Self { order, needs, alternatives, prices, reply_sizes, policies, early_gates, tool_policies, observers }
    }

    /// Each provider that a built-in brings, with the place of that built-in.
    pub fn alternatives(&self) -> impl Iterator<Item = (Position, ProviderId, &Provider)> {
        self.alternatives.iter().zip(1..).map(|((at, provider), id)| (*at, id, &**provider))
    }

    /// The policies of one type, in their listed order.
    pub fn policies_of<T: ModelPolicy>(&self) -> impl Iterator<Item = (Position, &T)> {
        self.policies.iter().filter_map(|step| Some((step.at, (&*step.policy as &dyn Any).downcast_ref()?)))
    }

    pub(super) fn alternative(&self, id: ProviderId) -> Option<&Rc<Provider>> {
        Some(&self.alternatives.get((id as usize).checked_sub(1)?)?.1)
    }
}

fn positions(list: &[Middleware], wanted: impl Fn(&Middleware) -> bool) -> Vec<Position> {
    (0..list.len()).filter(|at| wanted(&list[*at])).collect()
}

/// The built-ins that play one part. One that nesting has put in the list twice applies once.
fn distinct<T: ?Sized>(list: &[Middleware], part: fn(&Builtin) -> &Option<Rc<T>>) -> Vec<(Position, Rc<T>)> {
    let mut seen = foldhash::HashSet::default();
    let parts = list.iter().enumerate().filter_map(|(at, item)| Some((at, part(&item.builtin).clone()?)));
    parts.filter(|(_, part)| seen.insert(Rc::as_ptr(part).cast::<()>())).collect()
}
