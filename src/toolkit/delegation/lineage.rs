//! Bounds a tree of delegations in depth and in number.

use std::cell::Cell;
use std::rc::Rc;

use serde::Deserialize;

const DEFAULT_DEPTH: u64 = 3;
/// Depth alone lets ten steps of two calls each grow to thousands of runs.
const DEFAULT_DELEGATIONS: u64 = 100;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_delegations: Option<u64>,
    pub max_depth: Option<u64>,
}

struct Budget {
    used: Cell<u64>,
    limit: u64,
}

/// One run's place in the tree.
pub struct Lineage {
    /// The levels that may still open beneath it.
    depth_left: u64,
    /// The budgets of its ancestors, and last its own.
    budgets: Vec<Rc<Budget>>,
}

impl Lineage {
    /// A sub-agent's limits can narrow its parent's but not widen them. The defaults hold at the root only.
    pub fn new(parent: Option<&Self>, limits: Limits, used: u64) -> Self {
        let (depth, limit) = if parent.is_some() { (u64::MAX, u64::MAX) } else { (DEFAULT_DEPTH, DEFAULT_DELEGATIONS) };
        let inherited = parent.map_or(u64::MAX, |parent| parent.depth_left.saturating_sub(1));
        let mut budgets = parent.map(|parent| parent.budgets.clone()).unwrap_or_default();
        budgets.push(Rc::new(Budget { used: Cell::new(used), limit: limits.max_delegations.unwrap_or(limit) }));
        Self { depth_left: limits.max_depth.unwrap_or(depth).min(inherited), budgets }
    }

    /// Takes one delegation from every budget, or tells the model why it cannot.
    pub fn spend(&self) -> Result<(), String> {
        const ADVICE: &str = "Do the rest yourself, with what you have.";
        if self.depth_left == 0 {
            return Err(format!("Delegation depth limit reached: this agent may not delegate further. {ADVICE}"));
        }
        if let Some(spent) = self.budgets.iter().find(|budget| budget.used.get() >= budget.limit) {
            return Err(format!("Delegation limit reached ({}). {ADVICE}", spent.limit));
        }
        self.budgets.iter().for_each(|budget| budget.used.update(|used| used + 1));
        Ok(())
    }

    pub fn refund(&self) {
        self.budgets.iter().for_each(|budget| budget.used.update(|used| used.saturating_sub(1)));
    }

    /// By this run and everything beneath it.
    pub fn used(&self) -> u64 {
        self.budgets.last().map_or(0, |budget| budget.used.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(max_delegations: u64, max_depth: u64) -> Limits {
        Limits { max_delegations: Some(max_delegations), max_depth: Some(max_depth) }
    }

    #[test]
    fn a_child_cannot_widen_the_limits() {
        let root = Lineage::new(None, limits(2, 2), 0);
        let child = Lineage::new(Some(&root), limits(50, 50), 0);
        assert!(Lineage::new(Some(&child), limits(50, 50), 0).spend().is_err());
        assert_eq!([root.spend().is_ok(), child.spend().is_ok(), child.spend().is_ok()], [true, true, false]);
        child.refund();
        assert_eq!((root.used(), child.used()), (1, 0));
    }

    #[test]
    fn a_childs_defaults_do_not_narrow_them() {
        let root = Lineage::new(None, limits(500, 9), 0);
        let child = Lineage::new(Some(&root), Limits::default(), 0);
        assert_eq!(child.depth_left, 8);
        assert!((0..500).all(|_| child.spend().is_ok()));
    }
}
