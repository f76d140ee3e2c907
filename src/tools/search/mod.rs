//! Offers a model few of many tools: some always, and the rest once it has found them.
//!
//! What has been found is read from the conversation, so nothing is stored. Found tools follow the others in the order
//! of their finding and never leave, so the list changes only when a search finds something new, and only at its end.

mod index;
mod terms;

use std::collections::HashMap;
use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

pub use index::ToolIndex;

use super::names::ToolNames;
use crate::engine::{Builtin, BuiltinKind, Call, ModelPolicy, ModelStage, Next, Outcome, Position, parse};
use crate::wire::{Json, effects, record};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "toolSearch",
    make: |options, _| {
        let Options { always } = parse(options)?;
        Ok(Builtin::model(Rc::new(ToolSearch { always: ToolNames::new("toolSearch: `always`", &always)? })))
    },
    effects: &[EFFECTS],
};

record! {
    /// The tools of a request, and what its conversation has done with them.
    pub struct ToolListing {
        names: Vec<String>,
        /// The places of those that cannot wait for a search, such as the vendor's own.
        needed: Vec<usize>,
        /// The names that searches gave or that were called, oldest first. A tool that the request demands is last.
        used: Vec<String>,
    }

    /// Places in a `ToolListing`.
    pub struct ToolOffer {
        /// Offered from the start.
        fixed: Vec<usize>,
        /// Offered after those.
        found: Vec<usize>,
    }
}

effects! {
    const EFFECTS: ToolSearchEffects by Builtin {
        /// Gives nothing for a request that does not offer the search.
        ListTools {} -> Option<Json<ToolListing>>;
        OfferTools { offer: Json<ToolOffer> } -> ();
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    always: Vec<String>,
}

struct ToolSearch {
    always: ToolNames,
}

impl ToolSearch {
    fn choose(&self, ToolListing { names, needed, used }: &ToolListing) -> ToolOffer {
        let (fixed, waiting): (Vec<_>, Vec<_>) =
            (0..names.len()).partition(|at| needed.contains(at) || self.always.contains(&names[*at]));
        let mut waiting: HashMap<_, _> = waiting.into_iter().map(|at| (&names[at], at)).collect();
        ToolOffer { fixed, found: used.iter().filter_map(|name| waiting.remove(name)).collect() }
    }
}

#[async_trait(?Send)]
impl ModelPolicy for ToolSearch {
    fn stage(&self) -> ModelStage {
        ModelStage::ToolSearch
    }

    async fn around(&self, call: &Call, at: Position, next: Next<'_>) -> Outcome {
        if let Some(listing) = call.ask(at, ListTools {}).await? {
            call.ask(at, OfferTools { offer: Json::of(&self.choose(&listing.read())) }).await?;
            call.forget_size();
        }
        next.run(call).await
    }
}
