//! Composes plans, and starts calls on them.

use std::future::Future;
use std::pin::Pin;
use std::rc::Rc;

use napi::bindgen_prelude::External;
use napi::{Env, Result};
use napi_derive::napi;

use super::executor::{Executor, Op, Step, Task};
use super::json;
use crate::engine::{
    Builtin, Call, Failure, Hooks, Middleware, Mode, Origin, Plan, Refusal, Streaming, attempt_layers, manual,
    model_call, tool_call,
};
use crate::store::Registration;
use crate::wire::ErrorId;

/// One middleware: the bits of its hooks, whether it asks to hold streams and to see embedding calls, and its built-in.
type Listed<'a> = (u32, Option<bool>, Option<bool>, Option<&'a External<Builtin>>);

#[napi(
    catch_unwind,
    ts_args_type = "list: [number, boolean | undefined, boolean | undefined, Handle<'builtin'> | undefined][], embeds: boolean",
    ts_return_type = "Handle<'plan'>"
)]
pub fn compose(list: Vec<Listed>, embeds: bool) -> Result<External<Rc<Plan>>> {
    let registrations: Vec<_> = list.iter().filter_map(|(.., builtin)| (*builtin)?.registration).collect();
    Registration::check_together(&registrations).map_err(Refusal::from)?;
    let list = list.into_iter().map(|(hooks, holds, embeddings, builtin)| Middleware {
        hooks: Hooks(hooks),
        streaming: holds.map(|holds| if holds { Streaming::Hold } else { Streaming::Live }),
        embeddings,
        builtin: builtin.map(|builtin| Builtin::clone(builtin)).unwrap_or_default(),
    });
    let make = if embeds { Plan::for_embeddings } else { Plan::new };
    Ok(External::new(Rc::new(make(&list.collect::<Vec<_>>()))))
}

/// The plan's `Order`, as JSON.
#[napi(catch_unwind)]
pub fn order_of(#[napi(ts_arg_type = "Handle<'plan'>")] plan: &External<Rc<Plan>>) -> String {
    json(&plan.order)
}

/// Where a task enters the engine.
#[napi]
pub enum Entry {
    Complete,
    Stream,
    InnerComplete,
    InnerStream,
    Attempt,
    StreamedAttempt,
    /// A model call whose caller gave up before it began.
    Aborted,
    Manual,
    ReportBack,
    ReportBackOnFinalRequest,
    /// Shows the task's first error to the observers and to `onError`.
    Report,
    Tool,
    InnerTool,
    OnToolCall,
    OnToolResult,
}

/// Starts a task. An inner one shares the state of its `parent`, if that is still running. `enclosing` is the task
/// inside whose attempt a new call is made.
#[napi(catch_unwind)]
#[allow(clippy::too_many_arguments, reason = "numbers cross the boundary far faster than an object")]
pub fn start(
    env: Env,
    executor: u32,
    task: u32,
    now: f64,
    #[napi(ts_arg_type = "Handle<'plan'>")] plan: &External<Rc<Plan>>,
    entry: Entry,
    parent: Option<u32>,
    enclosing: Option<u32>,
) -> Result<u32> {
    let (executor, host) = (Executor::get(executor), Executor::host_for(task, now));
    let mode = match entry {
        Entry::Stream | Entry::InnerStream | Entry::StreamedAttempt => Mode::Stream,
        Entry::Manual | Entry::ReportBack | Entry::ReportBackOnFinalRequest => Mode::Manual,
        _ => Mode::Complete,
    };
    let call = Rc::new(match executor.call_of(parent) {
        Some(parent) => parent.inner(host.clone(), Rc::clone(plan), mode),
        None => Call::new(host.clone(), Rc::clone(plan), mode, executor.call_of(enclosing).as_deref()),
    });
    let shared = Some(call.clone());
    let future: Pin<Box<dyn Future<Output = Step>>> = match entry {
        Entry::Complete | Entry::Stream => Box::pin(async move { end(model_call::run(&call).await) }),
        Entry::InnerComplete | Entry::InnerStream => Box::pin(async move { end(model_call::inner(&call).await) }),
        Entry::Attempt | Entry::StreamedAttempt => Box::pin(async move { end(attempt_layers::inner(&call).await) }),
        Entry::Aborted => Box::pin(async move { end(model_call::aborted(&call).await) }),
        Entry::Manual => Box::pin(async move { end(manual::run(&call).await) }),
        Entry::ReportBack => Box::pin(async move { end(manual::report_back(&call, false).await) }),
        Entry::ReportBackOnFinalRequest => Box::pin(async move { end(manual::report_back(&call, true).await) }),
        Entry::Report => Box::pin(async move { end(model_call::interrupted(&call, ErrorId(0)).await) }),
        Entry::Tool => Box::pin(async move { end(tool_call::run(&call).await) }),
        Entry::InnerTool => Box::pin(async move { end(tool_call::inner(&call).await) }),
        Entry::OnToolCall => Box::pin(async move { end(tool_call::on_tool_call(&call).await) }),
        Entry::OnToolResult => Box::pin(async move { end(tool_call::report_back(&call).await) }),
    };
    executor.spawn(env, Task { host, call: shared, future })
}

/// The value of a call that ends well is already with the host.
fn end<T>(result: std::result::Result<T, Failure>) -> Step {
    match result {
        Ok(_) => Step(Op::Done, 0),
        Err(Failure { origin: Origin::Aborted, .. }) => Step(Op::Aborted, 0),
        Err(failure) => Step(Op::Failed, failure.error.0),
    }
}
