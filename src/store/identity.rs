//! Which stored state is a policy's.

use std::cell::{Cell, RefCell};
use std::fmt::Debug;

use super::Key;

/// The state of one cache, limiter or budget. Policies with the same identity share it, in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StateId {
    /// The store's memory, file or server.
    pub location: Key,
    /// The policy's kind and name, under which the store keeps the state.
    pub space: Key,
}

/// A policy's claim to a state.
#[derive(Clone, Copy, Debug)]
pub struct Registration {
    pub state: StateId,
    kind: &'static str,
    /// A digest of the options that give the state its meaning.
    options: Key,
    is_named: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "Two {kind} middleware on one store have different options, and would share their state. Give each a `name` of \
     its own. Without one, the name is \"{kind}\""
)]
pub struct NameClash {
    kind: &'static str,
}

impl Registration {
    /// Fails if two of the policies have one state and different options, which no list can apply together.
    pub fn check_together(registrations: &[Self]) -> Result<(), NameClash> {
        let mut options = foldhash::HashMap::default();
        let clash =
            registrations.iter().find(|each| *options.entry(each.state).or_insert(each.options) != each.options);
        clash.map_or(Ok(()), |each| Err(NameClash { kind: each.kind }))
    }
}

/// Gives the policies on one store their identities.
///
/// A policy without a name has that of its kind. It is then the same policy in every process, in a list that is made
/// for each request, and after a deployment that changes its options. What cannot be one policy is two with different
/// options on one store object, so that is refused.
pub struct Registry {
    location: Key,
    /// The policies that have their kind's name.
    defaults: RefCell<Vec<Registration>>,
}

impl Registry {
    pub fn at(location: &[&[u8]]) -> Self {
        Self { location: Key::of(location), defaults: RefCell::default() }
    }

    /// `options` are those that give the state its meaning.
    pub fn register(
        &self,
        kind: &'static str,
        name: Option<&str>,
        options: impl Debug,
    ) -> Result<Registration, NameClash> {
        self.register_for(kind, &[], name, options)
    }

    /// For a policy that has a `subject`, such as a list of tools. Without a name, it is known by that as well.
    pub fn register_for(
        &self,
        kind: &'static str,
        subject: &[String],
        name: Option<&str>,
        options: impl Debug,
    ) -> Result<Registration, NameClash> {
        let mut parts: Vec<_> = subject.iter().filter(|_| name.is_none()).map(String::as_bytes).collect();
        parts.sort_unstable();
        parts.extend([kind.as_bytes(), name.unwrap_or(kind).as_bytes()]);
        let state = StateId { location: self.location, space: Key::of(&parts) };
        let options = Key::of(&[format!("{options:?}").as_bytes()]);
        let new = Registration { state, kind, options, is_named: name.is_some() };
        if name.is_none_or(|name| name == kind) {
            let mut defaults = self.defaults.borrow_mut();
            for old in defaults.iter().filter(|old| !(old.is_named && new.is_named)) {
                Registration::check_together(&[*old, new])?;
            }
            if !defaults.iter().any(|old| (old.state, old.is_named) == (state, new.is_named)) {
                defaults.push(new);
            }
        }
        Ok(new)
    }
}

/// A number above zero that no other thread or process will pick, within the integers that Lua holds.
pub fn unique_id() -> u64 {
    thread_local! {
        static LAST: Cell<u64> = Cell::new(getrandom::u64().expect("the operating system gives random numbers") >> 12);
    }
    LAST.set(LAST.get() + 1);
    LAST.get()
}
