//! Decides which tools a call may reach, by name.

use globset::{Glob, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use crate::engine::Refusal;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct AccessOptions {
    pub allow: Option<Vec<String>>,
    pub deny: Vec<String>,
}

pub struct AccessRules {
    allow: Option<GlobSet>,
    deny: GlobSet,
}

impl AccessRules {
    pub fn new(options: &AccessOptions) -> Result<Self, Refusal> {
        let allow = options.allow.as_deref().map(|patterns| compile("allow", patterns)).transpose()?;
        Ok(Self { allow, deny: compile("deny", &options.deny)? })
    }

    /// The host's own calls are exempt. Otherwise `deny` wins over `allow`.
    pub fn permits(&self, name: &str, is_infra: bool) -> bool {
        is_infra || (!self.deny.is_match(name) && self.allow.as_ref().is_none_or(|allow| allow.is_match(name)))
    }
}

fn compile(option: &str, patterns: &[String]) -> Result<GlobSet, Refusal> {
    let invalid = |error| Refusal::invalid_option(format!("accessControl: `{option}`: {error}"));
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(Glob::new(pattern).map_err(invalid)?);
    }
    set.build().map_err(invalid)
}
