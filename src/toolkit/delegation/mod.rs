//! Sub-agents: how much a tree of them may delegate, and the ledger of their tasks and of checkpointed runs.

mod checkpoint;
mod collect;
mod lineage;
mod log;
mod task;

pub use checkpoint::{Checkpoint, Driver, Milestone};
pub use collect::{Collection, Wanted, collect};
pub use lineage::{Limits, Lineage};
pub use task::{Continuation, Ending, Runner, Saving, TaskRef};
