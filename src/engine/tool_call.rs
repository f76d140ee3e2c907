//! One tool call, from the first hook to the last.
//!
//! ```text
//! onToolCall hooks, first → last                                       run
//!   role, access, validation                                           route
//!     handle layers, first is outermost; a new name is routed anew
//!       access → guardrails → approval → cache → retry → limit →       inner
//!       timeout → the tool
//! onToolResult hooks, first → last
//! ```
//!
//! The host walks the user's layers and applies the tools' schemas. It remembers the route of each name, so a call that
//! meets only layers and access rules does not enter the engine again.

use std::rc::Rc;

use super::{Call, Event, Failure, Plan, Position, ToolPolicy, ToolRun};
use crate::wire::{choice, effects, record};

effects! {
    pub const EFFECTS: ToolEffects by Task {
        RunOnToolCall {} -> ();
        /// Follows the call's route, and tells whether it is paused. Each call of the innermost `next` is a task.
        RunLayers {} -> bool;
        RunOnToolResult {} -> ();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolEnd {
    Returned,
    /// The tool or a layer threw, which is a result for the model to read.
    Threw,
    /// The call waits for a person. It has no result, and no hook can make it one.
    Paused,
}

pub type ToolOutcome = Result<ToolEnd, Failure>;

pub async fn run(call: &Call) -> ToolOutcome {
    call.supervise(async {
        on_tool_call(call).await?;
        let end = match call.perform(RunLayers {}).await {
            Ok(true) => ToolEnd::Paused,
            Ok(false) => ToolEnd::Returned,
            Err(_) => ToolEnd::Threw,
        };
        on_tool_result(call, end).await?;
        Ok(end)
    })
    .await
}

pub async fn on_tool_call(call: &Call) -> Result<(), Failure> {
    if !call.plan.order.on_tool_call.is_empty() {
        call.perform(RunOnToolCall {}).await?;
    }
    call.announce(Event::ToolCall).await;
    Ok(())
}

choice! {
    /// Who makes a call: a model or script, or the host itself.
    pub enum Role { Tool = "tool", Infra = "infra" }

    /// What the host found under a name. A tool is withheld if it exists but was not offered.
    pub enum Lookup { Unknown = "unknown", Withheld = "withheld", Found = "found" }

    pub enum RejectionKind {
        UnknownTool = "invalid-tool-name",
        UnknownCommand = "invalid-command-path",
        Forbidden = "constraint-violation",
    }
}

record! {
    /// The name that a call has as it enters the layers, or that one of them gives it.
    pub struct Naming {
        name: String,
        layers_passed: usize,
        lookup: Lookup,
        /// The toolset that would have a tool of that name, if it had such a command.
        toolset: Option<String>,
        /// Whether the arguments could not even be read.
        unreadable: bool,
        /// The roles that the host gave the call, that it had under its last name, and that the tool declares.
        given_role: Option<Role>,
        earlier_role: Option<Role>,
        declared_role: Option<Role>,
    }

    /// How a call of that name goes on.
    pub struct Route {
        role: Role,
        /// The place of the first layer that does not get the call. From there on, only layers that watch see it.
        open_layers: usize,
        /// What it meets there in place of the tool. It goes before any complaint about the arguments.
        rejection: Option<Rejection>,
    }

    pub struct Rejection {
        kind: RejectionKind,
        message: String,
    }
}

pub fn route(plan: &Plan, naming: &Naming) -> Route {
    let Naming { name, layers_passed, lookup, .. } = naming;
    let layers = &plan.order.handle;

    // The host's role outlasts a rename. A declared one holds only for a call that was made to such a tool.
    let is_declared = naming.declared_role == Some(Role::Infra) && naming.earlier_role != Some(Role::Tool);
    let role = naming.given_role.unwrap_or(if is_declared { Role::Infra } else { Role::Tool });

    // A layer may know a name that no tool has, but none may answer for a tool that was withheld.
    let is_answerable = match lookup {
        Lookup::Found => true,
        Lookup::Unknown => !naming.unreadable,
        Lookup::Withheld => false,
    };
    let open_layers = if is_answerable { layers.len() } else { *layers_passed };

    // Layers that are listed ahead of an access rule see its refusal, and may give the call another name.
    if let Some((at, rejection)) = plan.screen(name, role) {
        let ahead = layers.partition_point(|layer| *layer < at);
        return Route { role, open_layers: ahead.max(*layers_passed).min(open_layers), rejection: Some(rejection) };
    }
    Route { role, open_layers, rejection: (*lookup != Lookup::Found).then(|| not_found(naming)) }
}

fn not_found(Naming { name, toolset, .. }: &Naming) -> Rejection {
    let message = format!("Tool \"{name}\" not found");
    match toolset {
        None => Rejection { kind: RejectionKind::UnknownTool, message },
        Some(toolset) => Rejection {
            kind: RejectionKind::UnknownCommand,
            message: format!("{message}: \"{toolset}\" has no such command"),
        },
    }
}

impl Plan {
    /// The first policy that refuses every call of that name and role. A model is not offered such a tool.
    pub fn screen(&self, name: &str, role: Role) -> Option<(Position, Rejection)> {
        self.tool_policies.iter().find_map(|(at, policy)| Some((*at, policy.screen(name, role)?)))
    }
}

/// What the innermost layer runs with each call of `next`, once the arguments are valid.
pub async fn inner(call: &Call) -> ToolOutcome {
    let run = call.unless_abandoned(ToolRun::of(call)).await?;
    let outcome = call.unless_abandoned(NextTool { policies: &call.plan.tool_policies, run: &run }.run(call)).await;
    if let Err(failure) = outcome {
        run.outlast(call, failure).await;
    }
    outcome
}

/// The policies that are still ahead, and then the tool. It may be run any number of times.
#[derive(Clone, Copy)]
pub struct NextTool<'a> {
    policies: &'a [(Position, Rc<dyn ToolPolicy>)],
    run: &'a ToolRun,
}

impl NextTool<'_> {
    /// A throw of the tool's own is a failure from [`super::Origin::Provider`].
    pub async fn run(self, call: &Call) -> ToolOutcome {
        match self.policies.split_first() {
            Some(((at, policy), policies)) => policy.around(call, *at, self.run, Self { policies, ..self }).await,
            None => self.run.execute(call).await,
        }
    }
}

/// The caller has run the tool by hand.
pub async fn report_back(call: &Call) -> Result<(), Failure> {
    call.unless_abandoned(async {
        for (at, policy) in &call.plan.tool_policies {
            policy.adopt(call, *at).await?;
        }
        on_tool_result(call, ToolEnd::Returned).await
    })
    .await
}

async fn on_tool_result(call: &Call, end: ToolEnd) -> Result<(), Failure> {
    if end != ToolEnd::Paused && !call.plan.order.on_tool_result.is_empty() {
        call.perform(RunOnToolResult {}).await?;
    }
    call.announce(Event::ToolResult(end)).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Hooks, Middleware};
    use crate::store::MemoryStore;
    use crate::tools::access;

    /// A layer, a rule that denies `wipe`, and another layer.
    fn plan() -> Plan {
        let layer = Middleware { hooks: Hooks(Hooks::HANDLE), ..Middleware::default() };
        let builtin = (access::KIND.make)(r#"{"deny":["wipe"]}"#, Rc::new(MemoryStore::default())).unwrap();
        Plan::new(&[layer.clone(), Middleware { builtin, ..Middleware::default() }, layer])
    }

    fn way(name: &str, lookup: Lookup, layers_passed: usize) -> (usize, Option<RejectionKind>) {
        let route = route(&plan(), &Naming { name: name.into(), lookup, layers_passed, ..Naming::default() });
        (route.open_layers, route.rejection.map(|rejection| rejection.kind))
    }

    #[test]
    fn a_denied_name_reaches_only_the_layers_ahead_of_the_rule() {
        assert_eq!(way("read", Lookup::Found, 0), (2, None));
        assert_eq!(way("wipe", Lookup::Found, 0), (1, Some(RejectionKind::Forbidden)));
        assert_eq!(way("wipe", Lookup::Found, 2), (2, Some(RejectionKind::Forbidden)));
    }

    #[test]
    fn layers_may_answer_for_an_unknown_name_but_not_for_a_withheld_tool() {
        assert_eq!(way("read", Lookup::Unknown, 0), (2, Some(RejectionKind::UnknownTool)));
        assert_eq!(way("read", Lookup::Withheld, 0), (0, Some(RejectionKind::UnknownTool)));
        assert_eq!(way("wipe", Lookup::Withheld, 0), (0, Some(RejectionKind::Forbidden)));
    }

    #[test]
    fn a_rename_neither_gains_nor_carries_a_declared_role() {
        let (tool, infra) = (Some(Role::Tool), Some(Role::Infra));
        let role = |given_role, earlier_role, declared_role| {
            route(&plan(), &Naming { given_role, earlier_role, declared_role, ..Naming::default() }).role
        };
        assert_eq!([role(None, None, infra), role(None, infra, infra), role(infra, infra, None)], [Role::Infra; 3]);
        assert_eq!([role(None, tool, infra), role(None, infra, None), role(tool, None, infra)], [Role::Tool; 3]);
    }
}
