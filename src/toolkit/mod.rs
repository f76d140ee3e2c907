//! What an agent needs to do real work: approval, files, skills and delegated tasks.

pub mod approval;
pub mod delegation;
pub mod filesystem;
pub mod ledger;
pub mod skills;
