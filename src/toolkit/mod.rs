//! What an agent needs to do real work: approval, files, skills and delegated tasks.

pub mod approval;
pub mod delegation;
#[cfg(feature = "files")]
pub mod filesystem;
pub mod ledger;
#[cfg(feature = "files")]
pub mod skills;
