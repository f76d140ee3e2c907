//! Reads the tree of a manifest, and goes on past each problem so as to find them all.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::catalog::{Catalog, Kind};
use super::tree::{Content, Entry, Node, Place};
use super::{Agent, Binding, Document, Environment, Installation, MAX_PROBLEMS, MergeMode, Problem, unknown};

const MAX_ENVIRONMENTS: usize = 64;
const MAX_LIST: usize = 64;
/// Beyond this, JavaScript would round a whole number.
const MAX_EXACT: u64 = (1 << 53) - 1;

pub fn read(root: &Node, catalog: &Catalog, problems: &mut BTreeSet<Problem>) -> Document {
    let mut reader = Reader { catalog, problems, document: Document::default() };
    reader.root(root);
    reader.document
}

struct Reader<'a> {
    catalog: &'a Catalog,
    problems: &'a mut BTreeSet<Problem>,
    document: Document,
}

impl Reader<'_> {
    fn report(&mut self, place: Place, message: impl FnOnce() -> String) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.insert(Problem::new(place, message()));
        }
    }

    fn root(&mut self, root: &Node) {
        if root.is_null() {
            self.report(Place::START, || "the manifest is empty".into());
        }
        // Keys that begin with `x-` are a home for anchors.
        let entries = self.entries(Some(root), "the manifest").iter();
        let entries = entries.filter(|entry| !entry.key.starts_with("x-") && entry.key != "$schema");
        let [tools, agents, environments] = self.pick(entries, ["tools", "agents", "environments"]);
        for entry in self.entries(tools, "`tools`") {
            self.declaration(entry);
        }
        for entry in self.entries(agents, "`agents`") {
            self.agent(entry);
        }
        let environments = self.entries(environments, "`environments`");
        for entry in environments.iter().take(MAX_ENVIRONMENTS) {
            self.environment(entry);
        }
        if let Some(surplus) = environments.get(MAX_ENVIRONMENTS) {
            self.report(surplus.place, || format!("a manifest can have at most {MAX_ENVIRONMENTS} environments"));
        }
    }

    fn declaration(&mut self, entry: &Entry) {
        if entry.key != "middleware" {
            self.tool(entry);
            self.fields(&entry.value, "a tool's declaration", []);
            return;
        }
        for entry in self.entries(Some(&entry.value), "`tools.middleware`") {
            let [component, version] =
                self.fields(&entry.value, "a middleware's declaration", ["component", "version"]);
            component.and_then(|node| self.text(node, "`component`"));
            self.middleware(&entry.key, entry.place, version);
        }
    }

    fn agent(&mut self, entry: &Entry) {
        let [tools] = self.fields(&entry.value, "an agent", ["tools"]);
        let tools = self.entries(tools, "an agent's `tools`");
        let bindings = tools.iter().filter_map(|entry| self.binding(entry, true)).collect();
        self.document.agents.push(Agent { name: entry.key.clone(), bindings });
    }

    fn environment(&mut self, entry: &Entry) {
        let [tools] = self.fields(&entry.value, "an environment", ["tools"]);
        let mut environment = Environment { name: entry.key.clone(), ..Environment::default() };
        for entry in self.entries(tools, "an environment's `tools`") {
            if entry.key == "middleware" {
                environment.shared = self.list(&entry.value, true).unwrap_or_default();
            } else {
                environment.bindings.extend(self.binding(entry, false));
            }
        }
        self.document.environments.push(environment);
    }

    fn binding(&mut self, entry: &Entry, is_agents: bool) -> Option<Binding> {
        if entry.key == "middleware" {
            self.report(entry.place, || "an agent lists `middleware` under one of its tools".into());
            return None;
        }
        let [list, mode] = self.fields(&entry.value, "a tool's binding", ["middleware", "middlewareMergeMode"]);
        let list = list.and_then(|node| self.list(node, false));
        let mode = mode.and_then(|node| self.merge_mode(node, is_agents)).unwrap_or_default();
        Some(Binding { tool: self.tool(entry)?, place: entry.place, list, mode })
    }

    fn merge_mode(&mut self, node: &Node, is_agents: bool) -> Option<MergeMode> {
        if !is_agents {
            self.report(node.place, || "only an agent's binding can have a `middlewareMergeMode`".into());
            return None;
        }
        let modes = [("prepend", MergeMode::Prepend), ("append", MergeMode::Append), ("replace", MergeMode::Replace)];
        let name = self.text(node, "`middlewareMergeMode`")?;
        self.look_up("merge mode", name, node.place, modes.into_iter())
    }

    /// Gives nothing for a key with no value, which is like no key.
    fn list(&mut self, node: &Node, is_shared: bool) -> Option<Vec<usize>> {
        match &node.content {
            Content::List(items) if items.len() > MAX_LIST => {
                self.report(node.place, || format!("a list can have at most {MAX_LIST} middleware"));
            }
            Content::List(items) => {
                return Some(items.iter().filter_map(|item| self.installation(item, is_shared)).collect());
            }
            _ if node.is_null() => {}
            _ => self.report(node.place, || format!("`middleware` must be a list, not {}", node.kind())),
        }
        None
    }

    fn installation(&mut self, node: &Node, is_shared: bool) -> Option<usize> {
        let [name, version, parameters] = match node.content {
            Content::Map(_) => self.fields(node, "an installation", ["name", "version", "parameters"]),
            _ => [Some(node), None, None],
        };
        let Some(name) = name else {
            self.report(node.place, || "this middleware has no `name`".into());
            return None;
        };
        let place = name.place;
        let name = self.text(name, "a middleware's name")?;
        let middleware = self.middleware(name, place, version)?;
        let parameters = parameters.filter(|node| !node.is_null());
        match (self.catalog.middleware[middleware].kind, is_shared) {
            (Kind::Typed { .. } | Kind::Adapter { .. }, true) => {
                self.report(place, || format!("\"{name}\" is for one toolset, so list it under that tool"));
            }
            (Kind::Plain, false) => self.report(place, || {
                format!("\"{name}\" is a middleware object, so it can only be installed for a whole environment")
            }),
            (Kind::Plain, true) if parameters.is_some() => {
                self.report(place, || format!("\"{name}\" is a middleware object, so it takes no `parameters`"));
            }
            _ => {}
        }
        let mut places = BTreeMap::new();
        let parameters = parameters.map(|node| self.json(node, "", &mut places));
        self.document.installations.push(Installation { middleware, place, parameters, places });
        Some(self.document.installations.len() - 1)
    }

    fn middleware(&mut self, name: &str, place: Place, version: Option<&Node>) -> Option<usize> {
        let catalog = self.catalog;
        let id = self.look_up("middleware", name, place, catalog.middleware_names())?;
        let actual = &catalog.middleware[id].version;
        if let Some(node) = version
            && let Some(wanted) = self.text(node, "`version`")
            && wanted != actual
        {
            self.report(node.place, || format!("\"{name}\" is at version {actual}, not {wanted:?}"));
        }
        Some(id)
    }

    fn tool(&mut self, entry: &Entry) -> Option<usize> {
        let catalog = self.catalog;
        self.look_up("tool", &entry.key, entry.place, catalog.tool_names())
    }

    fn look_up<'n, T>(
        &mut self,
        what: &str,
        name: &str,
        place: Place,
        known: impl Iterator<Item = (&'n str, T)> + Clone,
    ) -> Option<T> {
        let found = known.clone().find(|(each, _)| *each == name);
        if found.is_none() {
            self.report(place, || unknown(what, name, known.map(|(each, _)| each)));
        }
        found.map(|(_, value)| value)
    }

    /// Also notes where each value near the top stands, by its dotted path.
    fn json(&mut self, node: &Node, path: &str, places: &mut BTreeMap<String, Place>) -> Value {
        let mut child = |key: &str, place: Place, node: &Node| {
            // Paths repeat their keys, so long ones would multiply the size of the file.
            if path.len() + key.len() > 100 {
                return self.json(node, path, &mut BTreeMap::new());
            }
            let path = if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
            let value = self.json(node, &path, places);
            places.insert(path, place);
            value
        };
        match &node.content {
            Content::List(items) => {
                items.iter().enumerate().map(|(at, item)| child(&at.to_string(), item.place, item)).collect()
            }
            Content::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), child(&entry.key, entry.place, &entry.value))).collect()
            }
            Content::Scalar(value) => {
                if value.as_u64().or(value.as_i64().map(i64::unsigned_abs)).is_some_and(|size| size > MAX_EXACT) {
                    self.report(node.place, || format!("{value} is too large to be exact. Put it in quotes"));
                }
                value.clone()
            }
        }
    }

    fn text<'n>(&mut self, node: &'n Node, what: &str) -> Option<&'n str> {
        match &node.content {
            Content::Scalar(Value::String(text)) => return Some(text),
            Content::Scalar(Value::Number(_) | Value::Bool(_)) => {
                self.report(node.place, || format!("{what} must be text, not {}. Put it in quotes", node.kind()));
            }
            _ => self.report(node.place, || format!("{what} must be text, not {}", node.kind())),
        }
        None
    }

    /// A key with no value counts as an empty mapping.
    fn entries<'n>(&mut self, node: Option<&'n Node>, what: &str) -> &'n [Entry] {
        match node {
            Some(Node { content: Content::Map(entries), .. }) => return entries,
            Some(node) if !node.is_null() => {
                self.report(node.place, || format!("{what} must be a mapping, not {}", node.kind()));
            }
            _ => {}
        }
        &[]
    }

    fn fields<'n, const N: usize>(&mut self, node: &'n Node, what: &str, keys: [&str; N]) -> [Option<&'n Node>; N] {
        let entries = self.entries(Some(node), what);
        self.pick(entries.iter(), keys)
    }

    fn pick<'n, const N: usize>(
        &mut self,
        entries: impl Iterator<Item = &'n Entry>,
        keys: [&str; N],
    ) -> [Option<&'n Node>; N] {
        let mut found = [None; N];
        for entry in entries {
            if let Some(at) = self.look_up("key", &entry.key, entry.place, keys.into_iter().zip(0..N)) {
                found[at] = Some(&entry.value);
            }
        }
        found
    }
}
