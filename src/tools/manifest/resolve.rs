//! Merges the lists of a manifest into chains, and checks each from its tool outwards.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::catalog::{Kind, ShapeId};
use super::fit::misfit;
use super::{Agent, Binding, Environment, MAX_PROBLEMS, Manifest, MergeMode, Problem, unknown};
use crate::engine::Refusal;

/// An agent's chains in one environment. Every list is outermost first.
#[derive(Debug, Serialize)]
pub struct Resolved<'a> {
    pub environment: Option<&'a str>,
    /// The installations round every tool.
    pub shared: &'a [usize],
    pub tools: Vec<Chain>,
}

#[derive(Debug, Serialize)]
pub struct Chain {
    pub tool: ShapeId,
    /// What callers see.
    pub presents: ShapeId,
    pub layers: Vec<Layer>,
}

#[derive(Debug, Serialize)]
pub struct Layer {
    pub installation: usize,
    pub source: Source,
    pub beneath: ShapeId,
    pub presents: ShapeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    Agent,
    Environment,
}

impl Manifest {
    /// A manifest's only environment need not be named: leaving it out must not shed its middleware.
    pub fn resolve(&self, agent: &str, environment: Option<&str>) -> Result<Resolved<'_>, Refusal> {
        let (agents, environments) = (&self.document.agents, &self.document.environments);
        let names = environments.iter().map(|each| each.name.as_str());
        let agent = (agents.iter().find(|each| each.name == agent))
            .ok_or_else(|| unknown("agent", agent, agents.iter().map(|each| each.name.as_str())));
        let environment = match environment {
            Some(name) => (environments.iter().find(|each| each.name == name).map(Some))
                .ok_or_else(|| unknown("environment", name, names)),
            None if environments.len() > 1 => {
                Err(format!("`environment` must be one of {}", names.collect::<Vec<_>>().join(", ")))
            }
            None => Ok(environments.first()),
        };
        let (agent, environment) =
            (agent.map_err(Refusal::invalid_option)?, environment.map_err(Refusal::invalid_option)?);
        Ok(Resolved {
            environment: environment.map(|environment| environment.name.as_str()),
            shared: environment.map_or(&[], |environment| &environment.shared),
            tools: agent.bindings.iter().map(|binding| self.chain(binding, environment)).collect(),
        })
    }

    fn chain(&self, binding: &Binding, environment: Option<&Environment>) -> Chain {
        let inherited = environment.and_then(|each| each.bindings.iter().find(|other| other.tool == binding.tool));
        let inherited = (inherited.and_then(|other| other.list.as_deref()).unwrap_or_default(), Source::Environment);
        let own = (binding.list.as_deref().unwrap_or_default(), Source::Agent);
        let lists = match binding.mode {
            MergeMode::Append => [inherited, own],
            MergeMode::Replace if binding.list.is_some() => [own, (&[], Source::Environment)],
            _ => [own, inherited],
        };
        let merged = lists.into_iter().flat_map(|(list, source)| list.iter().map(move |at| (*at, source)));
        let mut presents = binding.tool;
        let outwards = merged.rev().map(|(installation, source)| {
            let beneath = presents;
            if let Kind::Adapter { presents: adapted, .. } = self.kind(installation) {
                presents = adapted;
            }
            Layer { installation, source, beneath, presents }
        });
        let mut layers: Vec<_> = outwards.collect();
        layers.reverse();
        Chain { tool: binding.tool, presents, layers }
    }

    fn kind(&self, installation: usize) -> Kind {
        self.catalog.middleware[self.document.installations[installation].middleware].kind
    }

    /// Checks every agent in every environment, and the environments' lists for tools that no agent has.
    pub(super) fn check_chains(&self, problems: &mut BTreeSet<Problem>) {
        let mut check = Check { manifest: self, problems, misfits: HashMap::default() };
        let (agents, environments) = (&self.document.agents, &self.document.environments);
        for environment in environments.iter().map(Some).chain(environments.is_empty().then_some(None)) {
            agents.iter().for_each(|agent| check.agent(agent, environment));
        }
        let used: HashSet<_> = agents.iter().flat_map(|agent| &agent.bindings).map(|binding| binding.tool).collect();
        for binding in environments.iter().flat_map(|environment| &environment.bindings) {
            if !used.contains(&binding.tool) {
                check.fit(&self.chain(binding, None), "");
            }
        }
    }
}

struct Check<'a> {
    manifest: &'a Manifest,
    problems: &'a mut BTreeSet<Problem>,
    misfits: HashMap<(ShapeId, ShapeId), Option<String>>,
}

impl Check<'_> {
    fn agent(&mut self, agent: &Agent, environment: Option<&Environment>) {
        let shapes = &self.manifest.catalog.shapes;
        let mut owners = HashMap::default();
        for binding in &agent.bindings {
            if self.problems.len() >= MAX_PROBLEMS {
                return;
            }
            let chain = self.manifest.chain(binding, environment);
            self.fit(&chain, &agent.name);
            // One name in two chains would send the calls of one tool through the middleware of another.
            let adapted = chain.layers.iter().filter(|layer| layer.presents != layer.beneath);
            for shape in adapted.map(|layer| layer.presents).chain([chain.tool]) {
                let name = &shapes[shape].name;
                if *owners.entry(name).or_insert(chain.tool) != chain.tool {
                    let message = format!("through an adapter, two of this agent's tools are named \"{name}\"");
                    self.problems.insert(Problem::new(binding.place, message));
                }
            }
        }
    }

    fn fit(&mut self, chain: &Chain, agent: &str) {
        let Manifest { catalog, document } = self.manifest;
        for layer in &chain.layers {
            let (Kind::Typed { wraps } | Kind::Adapter { wraps, .. }) = self.manifest.kind(layer.installation) else {
                continue;
            };
            if wraps == layer.beneath {
                continue;
            }
            let compare = || misfit(&catalog.shapes[wraps], &catalog.shapes[layer.beneath]);
            if let Some(why) = self.misfits.entry((wraps, layer.beneath)).or_insert_with(compare) {
                let installation = &document.installations[layer.installation];
                let (name, tool) =
                    (&catalog.middleware[installation.middleware].name, &catalog.shapes[chain.tool].name);
                let whose = if agent.is_empty() { String::new() } else { format!(" of agent {}", super::quote(agent)) };
                let message = format!("\"{name}\" does not fit the tool \"{tool}\"{whose}: {why}");
                self.problems.insert(Problem::new(installation.place, message));
            }
        }
    }
}
