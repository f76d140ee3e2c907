//! The order and control flow of a call. The engine has no clock, no socket and none of the user's objects: it asks
//! a [`Host`] for all three.

pub mod attempt_layers;
mod attempts;
mod builtin;
mod call;
pub mod effects;
mod embeddings;
mod gates;
mod host;
pub mod manual;
pub mod model_call;
mod outcome;
mod plan;
mod provider;
mod record;
mod reply_sizes;
mod resend;
pub mod tool_call;
pub mod tool_run;
mod usage;

pub use attempts::{Attempt, Attempts};
pub use builtin::{
    Builtin, BuiltinKind, Event, ModelPolicy, ModelStage, Needs, Observer, ToolPolicy, ToolStage, parse,
};
pub use call::{Call, CallState, Hold, Holds, Mode};
pub use embeddings::Embeddings;
pub use gates::{Applicant, Arrival, Bid, Gate, Pass, Review};
pub use host::{Host, Progress};
pub use model_call::Next;
pub use outcome::{Failure, FinishReason, Origin, Outcome, Refusal, Reply};
pub use plan::{Hook, Hooks, Middleware, Order, Plan, Position, Streaming};
pub use provider::{OWN_PROVIDER, Provider, ProviderId};
pub use record::{Activity, CacheMiss, CallOutcome, CallRecord};
pub use tool_call::{NextTool, ToolEnd, ToolOutcome};
pub use tool_run::ToolRun;
pub use usage::{Charge, RequestSize, Usage};
