//! Decides which tools a call may reach, by name.

use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;

use super::names::ToolNames;
use crate::engine::tool_call::{Rejection, RejectionKind, Role};
use crate::engine::{
    Builtin, BuiltinKind, Call, Needs, NextTool, Position, Refusal, ToolOutcome, ToolPolicy, ToolRun, ToolStage, parse,
};

pub const KIND: BuiltinKind = BuiltinKind {
    name: "accessControl",
    make: |options, _| Ok(Builtin::tool(Rc::new(AccessRules::new(parse(options)?)?)).needing(Needs::TOOL_RUNS)),
    effects: &[],
};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Options {
    allow: Option<Vec<String>>,
    deny: Vec<String>,
}

struct AccessRules {
    allow: Option<ToolNames>,
    deny: ToolNames,
}

impl AccessRules {
    fn new(Options { allow, deny }: Options) -> Result<Self, Refusal> {
        let allow = allow.map(|patterns| ToolNames::new("accessControl: `allow`", &patterns)).transpose()?;
        Ok(Self { allow, deny: ToolNames::new("accessControl: `deny`", &deny)? })
    }
}

#[async_trait(?Send)]
impl ToolPolicy for AccessRules {
    fn stage(&self) -> ToolStage {
        ToolStage::Access
    }

    /// The host's own calls are exempt. Otherwise `deny` wins over `allow`.
    fn screen(&self, name: &str, role: Role) -> Option<Rejection> {
        let is_allowed = !self.deny.contains(name) && self.allow.as_ref().is_none_or(|allow| allow.contains(name));
        (role != Role::Infra && !is_allowed).then(|| Rejection {
            kind: RejectionKind::Forbidden,
            message: format!("Access denied: tool \"{name}\" is not permitted"),
        })
    }

    async fn around(&self, call: &Call, _: Position, run: &ToolRun, next: NextTool<'_>) -> ToolOutcome {
        match self.screen(&run.name, run.role) {
            Some(rejection) => Err(run.reject(call, rejection).await),
            None => next.run(call).await,
        }
    }
}
