//! Fixes the order of a list of middleware, once, when it is composed.

use std::rc::Rc;

use serde::Serialize;

use super::gates::Gates;
use super::model_call::Report;
use super::{Builtin, Gate, ModelPolicy, ModelStage, Observer, ToolPolicy, ToolStage};

/// A middleware's index in the flattened list.
pub type Position = usize;

/// Which of the user's own hooks a middleware has, as bits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hooks(pub u32);

impl Hooks {
    pub const BEFORE_REQUEST: u32 = 1;
    pub const AFTER_RESPONSE: u32 = 1 << 1;
    pub const ON_ERROR: u32 = 1 << 2;
    pub const ON_TOOL_CALL: u32 = 1 << 3;
    pub const ON_TOOL_RESULT: u32 = 1 << 4;
    pub const WRAP_REQUEST: u32 = 1 << 5;
    pub const ON_CHUNK: u32 = 1 << 6;
    pub const HANDLE: u32 = 1 << 7;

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
    pub builtin: Builtin,
}

impl Middleware {
    /// A middleware that could rewrite or refuse a whole reply must see it before anyone else does.
    fn holds_by_default(&self) -> bool {
        self.streaming.is_none()
            && self.hooks.any(Hooks::AFTER_RESPONSE | Hooks::WRAP_REQUEST)
            && !self.hooks.any(Hooks::ON_CHUNK)
    }

    fn is_stage(&self, stage: ModelStage) -> bool {
        self.builtin.model.as_ref().is_some_and(|policy| policy.stage() == stage)
    }
}

/// The host's half of a plan: the positions of each phase in running order, and what it may rely on.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub before_request: Vec<Position>,
    pub wrap_request: Vec<Position>,
    pub on_chunk: Vec<Position>,
    pub after_response: Vec<Position>,
    pub on_error: Vec<Position>,
    pub on_tool_call: Vec<Position>,
    pub handle: Vec<Position>,
    pub on_tool_result: Vec<Position>,
    /// Whether chunks wait until the whole reply has passed the hooks.
    pub holds_stream: bool,
    /// Those that hold the stream without having asked to.
    pub implicit_holders: Vec<Position>,
    /// Those that do nothing for a caller who calls the model by hand.
    pub need_provider: Vec<Position>,
    /// Whether a model call involves a built-in. If not, a single phase can run without the engine.
    pub decides_model: bool,
    /// Whether a built-in stands between the `handle` layers and the tool.
    pub guards_tools: bool,
    /// Whether a tool call is more than its `handle` layers.
    pub surrounds_tools: bool,
    /// Whether a provider call can outlive its caller, for the sake of followers.
    pub shares_attempts: bool,
    /// Whether the engine may cancel a provider call, or a tool, while the caller still waits.
    pub cancels_attempts: bool,
    pub cancels_tools: bool,
    /// Whether the list has a retry, so that nothing outside it should retry as well.
    pub retries: bool,
    /// Whether a built-in counts or repeats attempts, so that no SDK beneath may retry unseen.
    pub owns_attempts: bool,
}

pub struct Plan {
    pub order: Order,
    pub(super) policies: Vec<(Position, Rc<dyn ModelPolicy>)>,
    /// Each with the number of `beforeRequest` hooks that run ahead of it.
    pub(super) early_gates: Vec<(usize, Position, Rc<dyn Gate>)>,
    pub(super) tool_policies: Vec<(Position, Rc<dyn ToolPolicy>)>,
    pub(super) observers: Vec<(Position, Rc<dyn Observer>)>,
}

impl Plan {
    pub fn new(list: &[Middleware]) -> Self {
        let mut policies = distinct(list, |builtin| &builtin.model);
        let gates = distinct(list, |builtin| &builtin.gate);
        let mut tool_policies = distinct(list, |builtin| &builtin.tool);
        let observers = distinct(list, |builtin| &builtin.observer);

        let with = |hook| positions(list, |item| item.hooks.any(hook));
        let has = |stage| list.iter().any(|item| item.is_stage(stage));
        let reversed = |hook| with(hook).into_iter().rev().collect();
        let implicit_holders = positions(list, Middleware::holds_by_default);
        let order = Order {
            before_request: with(Hooks::BEFORE_REQUEST),
            wrap_request: with(Hooks::WRAP_REQUEST),
            on_chunk: reversed(Hooks::ON_CHUNK),
            after_response: reversed(Hooks::AFTER_RESPONSE),
            on_error: with(Hooks::ON_ERROR),
            on_tool_call: with(Hooks::ON_TOOL_CALL),
            handle: with(Hooks::HANDLE),
            on_tool_result: with(Hooks::ON_TOOL_RESULT),
            holds_stream: !implicit_holders.is_empty() || list.iter().any(|m| m.streaming == Some(Streaming::Hold)),
            implicit_holders,
            need_provider: policies.iter().filter(|(_, p)| p.stage().needs_provider()).map(|(at, _)| *at).collect(),
            decides_model: !(policies.is_empty() && gates.is_empty() && observers.is_empty()),
            guards_tools: !tool_policies.is_empty(),
            surrounds_tools: !(observers.is_empty() && with(Hooks::ON_TOOL_CALL | Hooks::ON_TOOL_RESULT).is_empty()),
            shares_attempts: has(ModelStage::Cache),
            cancels_attempts: has(ModelStage::Timeout),
            cancels_tools: tool_policies.iter().any(|(_, policy)| policy.stage() == ToolStage::Timeout),
            retries: has(ModelStage::Retry),
            owns_attempts: !gates.is_empty()
                || [ModelStage::Fallback, ModelStage::Retry, ModelStage::CircuitBreaker].into_iter().any(has),
        };

        // A gate listed ahead of a hook refuses before that hook runs, unless a cache is listed ahead of the gate.
        let first_cache = list.iter().position(|item| item.is_stage(ModelStage::Cache)).unwrap_or(list.len());
        let last_hook = with(Hooks::BEFORE_REQUEST | Hooks::WRAP_REQUEST).last().copied().unwrap_or(0);
        let early = gates.iter().filter(|(at, gate)| *at < first_cache.min(last_hook) && !gate.queues());
        let hooks_ahead = |at: Position| order.before_request.partition_point(|hook| *hook < at);
        let early_gates = early.map(|(at, gate)| (hooks_ahead(*at), *at, gate.clone())).collect();

        // Where one call can make several attempts, each is reported, even if they all throw the same object.
        if !order.wrap_request.is_empty() || policies.iter().any(|(_, policy)| policy.stage() < ModelStage::Report) {
            policies.push((0, Rc::new(Report)));
        }
        if !gates.is_empty() {
            policies.push((0, Rc::new(Gates(gates))));
        }
        // The sorts are stable: two policies of one kind keep their listed order.
        policies.sort_by_key(|(_, policy)| policy.stage());
        tool_policies.sort_by_key(|(_, policy)| policy.stage());
        Self { order, policies, early_gates, tool_policies, observers }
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
