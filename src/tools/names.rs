//! A list of tool names or globs, as options give them.

use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::engine::Refusal;

pub struct ToolNames(GlobSet);

impl ToolNames {
    /// `option` names the list in the error for a malformed glob.
    pub fn new(option: &str, patterns: &[String]) -> Result<Self, Refusal> {
        let invalid = |error| Refusal::invalid_option(format!("{option}: {error}"));
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            set.add(Glob::new(pattern).map_err(invalid)?);
        }
        set.build().map(Self).map_err(invalid)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}
