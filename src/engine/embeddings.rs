//! An embedding call is a model call on a plan of its own, which holds the parts of the list that make sense for it.

use super::{Builtin, Hooks, Middleware, ModelStage, Plan};
use crate::wire::record;

record! {
    /// The inputs of an embedding call.
    #[derive(Copy)]
    pub struct Embeddings {
        inputs: usize,
        /// Those that were not sent, because the cache had them or they came earlier in the batch.
        reused: usize,
        /// The estimate for those.
        saved_tokens: u64,
    }
}

/// The hooks that can name a principal or refuse a call ahead of the provider.
const GUARDING: u32 = Hooks::BEFORE_REQUEST | Hooks::WRAP_REQUEST | Hooks::WRAP_ATTEMPT;

impl Plan {
    /// Each item keeps its position in `list`.
    pub fn for_embeddings(list: &[Middleware]) -> Self {
        let mut plan = Self::new(&list.iter().map(part_of).collect::<Vec<_>>());
        let is_passed_over = |at: &usize| list[*at].embeddings.is_none() && list[*at].hooks.0 & GUARDING != 0;
        plan.order.passed_over = (0..list.len()).filter(is_passed_over).collect();
        plan.order.embeds = true;
        plan
    }
}

/// A hook is written for conversations unless its middleware says otherwise.
fn part_of(item: &Middleware) -> Middleware {
    let asked_for = if item.embeddings == Some(true) { GUARDING | Hooks::ON_ERROR } else { 0 };
    let hooks = Hooks(item.hooks.0 & (asked_for | Hooks::ON_SETTLED));
    Middleware { hooks, builtin: builtin_part(&item.builtin), ..Middleware::default() }
}

/// Another model's vectors cannot be compared with this one's, so no fallback or pool takes part.
fn builtin_part(builtin: &Builtin) -> Builtin {
    use ModelStage::{CircuitBreaker, Redaction, Retry, Timeout};
    let suits = |stage| matches!(stage, Redaction | Retry | CircuitBreaker | Timeout);
    match (&builtin.embedding, &builtin.model) {
        (Some(policy), _) => Builtin { model: Some(policy.clone()), ..builtin.clone() },
        (None, Some(policy)) if !suits(policy.stage()) => Builtin::default(),
        _ => builtin.clone(),
    }
}
