//! The order and control flow of a call. The engine has no clock, no socket and none of the user's objects: it asks
//! a [`Host`] for all three.

mod builtin;
mod call;
mod gates;
mod host;
pub mod manual;
pub mod model_call;
mod outcome;
mod plan;
pub mod tool_call;

pub use builtin::{Builtin, Event, ModelPolicy, ModelStage, Observer, ToolPolicy, ToolStage};
pub use call::{Call, CallState, Hold, Holds, Mode};
pub use gates::{Gate, Pass, Turn};
pub use host::{Answer, Effect, ErrorId, Host, RequestSize, Subject, Thrown, to_utf8};
pub use model_call::Next;
pub use outcome::{Failure, FinishReason, Origin, Outcome, Refusal, Reply, Usage};
pub use plan::{Hooks, Middleware, Order, Plan, Position, Streaming};
pub use tool_call::{NextTool, ToolEnd, ToolOutcome};
