//! The whole engine against a fake host, on virtual time and without Node.

mod guarantees;
mod host;
mod scenarios;
