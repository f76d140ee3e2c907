//! Async work that is not a call: it may wait and do I/O, and ends with text or a refusal.

use std::cell::Cell;
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use futures_lite::future::or;
use napi::bindgen_prelude::External;
use napi::{Env, Result};
use napi_derive::napi;

use super::executor::{Executor, Op, Step, Task};
use crate::engine::effects::Raise;
use crate::engine::{Host, Refusal};
use crate::wire::Packet;

type Work = Pin<Box<dyn Future<Output = std::result::Result<String, Refusal>>>>;
type Start = Box<dyn FnOnce(Rc<dyn Host>) -> Work>;

/// What an export returns for JavaScript to pass to `runJob`. An abort drops the work.
pub struct Job(Cell<Option<Start>>);

impl Job {
    pub fn of(
        work: impl AsyncFnOnce(Rc<dyn Host>) -> std::result::Result<String, Refusal> + 'static,
    ) -> External<Self> {
        External::new(Self(Cell::new(Some(Box::new(|host| Box::pin(work(host)))))))
    }
}

#[napi(catch_unwind)]
pub fn start_job(
    env: Env,
    executor: u32,
    task: u32,
    now: f64,
    #[napi(ts_arg_type = "Handle<'job'>")] job: &External<Job>,
) -> Result<u32> {
    let host = Executor::host_for(task, now);
    let work = job.0.take().expect("a job is started once")(host.clone());
    let task_host = host.clone();
    let future = Box::pin(async move {
        let aborted = poll_fn(|_| if host.is_aborted() { Poll::Ready(None) } else { Poll::Pending });
        match or(aborted, async { Some(work.await) }).await {
            Some(Ok(text)) => {
                host.packet.replace(Packet::of(text));
                Step(Op::Done, 0)
            }
            Some(Err(refusal)) => {
                let raised = (&*host as &dyn Host).perform(Raise { refusal: refusal.to_json() }).await;
                Step(Op::Failed, raised.expect_err("the host throws what it raises").0)
            }
            None => Step(Op::Aborted, 0),
        }
    });
    Executor::get(executor).spawn(env, Task { host: task_host, call: None, future })
}
