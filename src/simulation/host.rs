//! A host whose hooks, provider and clock are scripted, and an executor that runs calls on it.

use std::cell::{Cell, RefCell};
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use async_trait::async_trait;

use crate::engine::{
    Answer, Call, CallState, Effect, ErrorId, Failure, Host, Mode, Plan, Position, Reply, Thrown, model_call, tool_call,
};
use crate::store::Millis;

/// What the provider does with a request: how long it takes, and the status that it fails with.
pub type Attempt = (Millis, Option<u16>);

/// One call, and what its user's code will do.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub starts_at: Millis,
    pub aborts_at: Option<Millis>,
    pub prompt: u16,
    pub streams: bool,
    pub is_tool_call: bool,
    pub tool_pauses: bool,
    /// After these, the provider answers at once.
    pub attempts: Vec<Attempt>,
    /// Whether a failing attempt has sent content first.
    pub breaks_in_mid_stream: bool,
    pub hook_ms: Millis,
    pub failing_hook: Option<(Phase, Position)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    BeforeRequest,
    AfterResponse,
    OnToolCall,
    OnToolResult,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Hook(Phase, Position),
    Sent { at: Millis },
    Threw(ErrorId),
    Raised(&'static str),
    OnError(ErrorId),
    Saved,
    Loaded,
    Followed,
    ContentOut,
}

#[derive(Default)]
pub struct World {
    now: Cell<Millis>,
    next_deadline: Cell<Option<Millis>>,
    hosts: RefCell<Vec<Rc<FakeHost>>>,
    woken: Arc<Woken>,
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub struct FakeHost {
    task: u32,
    world: Rc<World>,
    plan: Rc<Plan>,
    pub script: Script,
    pub seen: RefCell<Vec<Seen>>,
    pub ended: Cell<Option<(Millis, Result<(), Failure>)>>,
    /// The status of each error.
    errors: RefCell<Vec<u16>>,
    hooks_run: Cell<usize>,
    attempts: Cell<usize>,
    landed: Cell<Option<Option<u16>>>,
}

impl FakeHost {
    fn see(&self, seen: Seen) {
        self.seen.borrow_mut().push(seen);
    }

    fn error(&self, status: u16) -> Thrown {
        self.errors.borrow_mut().push(status);
        let delivered = self.seen.borrow().contains(&Seen::ContentOut);
        Thrown { error: ErrorId(self.errors.borrow().len() as u32 - 1), delivered }
    }

    fn throw(&self, status: u16) -> Result<Answer, Thrown> {
        let thrown = self.error(status);
        self.see(Seen::Threw(thrown.error));
        Err(thrown)
    }

    async fn hooks(&self, phase: Phase, positions: &[Position]) -> Result<Answer, Thrown> {
        for &at in positions {
            self.see(Seen::Hook(phase, at));
            self.sleep_until(self.now() + self.script.hook_ms).await;
            if self.script.failing_hook == Some((phase, at)) {
                return self.throw(503);
            }
        }
        Ok(Answer::Done)
    }

    async fn provider(&self) -> Result<Answer, Thrown> {
        self.see(Seen::Sent { at: self.now() });
        let attempt = self.attempts.replace(self.attempts.get() + 1);
        let (takes_ms, status) = self.script.attempts.get(attempt).copied().unwrap_or_default();
        self.sleep_until(self.now() + takes_ms).await;
        let Some(status) = status else { return Ok(Answer::Reply(Reply::default())) };
        if self.script.streams && self.script.breaks_in_mid_stream && !self.plan.order.holds_stream {
            self.see(Seen::ContentOut);
        }
        self.throw(status)
    }

    async fn follow(&self, leader: u32) -> Result<Answer, Thrown> {
        let leader = self.world.hosts.borrow()[leader as usize].clone();
        let is_over = || leader.landed.get().is_some() || leader.ended.get().is_some();
        poll_fn(|_| if is_over() { Poll::Ready(()) } else { Poll::Pending }).await;
        match leader.landed.get() {
            Some(Some(status)) => self.throw(status),
            Some(None) => Ok(self.hit(Seen::Followed)),
            None => Ok(Answer::Done),
        }
    }

    fn hit(&self, how: Seen) -> Answer {
        self.see(how);
        Answer::Reply(Reply { cached: true, ..Reply::default() })
    }

    pub fn sent_at(&self) -> Vec<Millis> {
        let seen = self.seen.borrow();
        seen.iter().filter_map(|seen| if let Seen::Sent { at } = seen { Some(*at) } else { None }).collect()
    }
}

#[async_trait(?Send)]
impl Host for FakeHost {
    fn task(&self) -> u32 {
        self.task
    }

    fn now(&self) -> Millis {
        self.world.now.get()
    }

    fn clock(&self) -> Millis {
        self.now()
    }

    async fn sleep_until(&self, deadline: Millis) {
        poll_fn(|_| if self.world.has_reached(deadline) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    fn is_aborted(&self) -> bool {
        self.script.aborts_at.is_some_and(|at| self.world.has_reached(at))
    }

    fn silence_ms(&self) -> Option<Millis> {
        None
    }

    async fn perform(&self, effect: Effect) -> Result<Answer, Thrown> {
        let text = |text: String| Answer::Text(text.encode_utf16().collect());
        let order = &self.plan.order;
        self.world.woken.0.store(true, Ordering::Relaxed);
        Ok(match effect {
            Effect::BeforeRequest { until } => {
                self.hooks(Phase::BeforeRequest, &order.before_request[self.hooks_run.replace(until)..until]).await?
            }
            Effect::AfterResponse => self.hooks(Phase::AfterResponse, &order.after_response).await?,
            Effect::OnToolCall => self.hooks(Phase::OnToolCall, &order.on_tool_call).await?,
            Effect::OnToolResult => self.hooks(Phase::OnToolResult, &order.on_tool_result).await?,
            Effect::Handle if self.script.tool_pauses => Answer::Flag(true),
            Effect::CallProvider | Effect::Handle => self.provider().await?,
            Effect::Follow { leader } => self.follow(leader).await?,
            Effect::LoadReply(_) => self.hit(Seen::Loaded),
            Effect::Fingerprint(_) => text(format!("{} after {} hooks", self.script.prompt, self.hooks_run.get())),
            Effect::DescribeError(error) => {
                text(format!(r#"[{{"status":{}}}]"#, self.errors.borrow()[error.0 as usize]))
            }
            Effect::SaveReply => {
                self.see(Seen::Saved);
                text("reply".into())
            }
            Effect::Raise(refusal) => {
                self.see(Seen::Raised(refusal.code));
                return self.throw(0);
            }
            Effect::OnError(error) => {
                self.see(Seen::OnError(error));
                Answer::Done
            }
            Effect::Land(error) => {
                self.landed.set(Some(error.map(|error| self.errors.borrow()[error.0 as usize])));
                Answer::Done
            }
            _ => Answer::Done,
        })
    }
}

impl World {
    fn has_reached(&self, time: Millis) -> bool {
        if self.now.get() < time {
            self.next_deadline.update(|next| Some(next.map_or(time, |next| next.min(time))));
        }
        self.now.get() >= time
    }
}

/// Runs the calls to their end. It panics if one waits for something that can never come.
pub fn simulate(plan: Plan, scripts: &[Script]) -> Vec<Rc<FakeHost>> {
    let (world, plan) = (Rc::new(World::default()), Rc::new(plan));
    let mut calls: Vec<Pin<Box<dyn Future<Output = ()>>>> = Vec::new();
    for (task, script) in (0..).zip(scripts) {
        let (seen, ended, errors, hooks_run, attempts, landed) = Default::default();
        let (world, plan, script) = (world.clone(), plan.clone(), script.clone());
        let host = Rc::new(FakeHost { task, world, plan, script, seen, ended, errors, hooks_run, attempts, landed });
        host.world.hosts.borrow_mut().push(host.clone());
        calls.push(Box::pin(async move {
            host.sleep_until(host.script.starts_at).await;
            let mode = if host.script.streams { Mode::Stream } else { Mode::Complete };
            let call = Call::new(host.clone(), host.plan.clone(), CallState::starting_at(host.now()), mode);
            let result = match host.script.is_tool_call {
                true => tool_call::run(&call).await.map(drop),
                false => model_call::run(&call).await.map(drop),
            };
            host.ended.set(Some((host.now(), result)));
        }));
    }
    let waker = Waker::from(world.woken.clone());
    while !calls.is_empty() {
        let running = calls.len();
        world.next_deadline.set(None);
        calls.retain_mut(|call| call.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        if !world.woken.0.swap(false, Ordering::Relaxed) && calls.len() == running {
            world.now.set(world.next_deadline.get().expect("a call waits, and nothing will ever wake it"));
        }
    }
    world.hosts.take()
}

/// Middleware for a simulated list.
pub mod listed {
    use std::rc::Rc;

    use serde::de::DeserializeOwned;
    use serde_json::Value;

    use crate::engine::{Builtin, Hooks, Middleware, Streaming};
    use crate::policies::cache::Cache;
    use crate::policies::rate_limit::RateLimit;
    use crate::policies::retry::Retry;
    use crate::policies::timeout::Timeout;
    use crate::store::MemoryStore;

    fn parse<T: DeserializeOwned>(options: Value) -> T {
        serde_json::from_value(options).unwrap()
    }

    fn of(builtin: Builtin) -> Middleware {
        Middleware { builtin, ..Middleware::default() }
    }

    pub fn hooks(bits: u32) -> Middleware {
        Middleware { hooks: Hooks(bits), streaming: Some(Streaming::Live), ..Middleware::default() }
    }

    pub fn cache() -> Middleware {
        of(Builtin::model(Rc::new(Cache::new(Default::default(), Rc::new(MemoryStore::default())))))
    }

    pub fn retry(options: Value) -> Middleware {
        of(Builtin::model(Rc::new(parse::<Retry>(options))))
    }

    pub fn limit(options: Value) -> Middleware {
        let limit = RateLimit::new(parse(options), Rc::new(MemoryStore::default()));
        of(Builtin { gate: Some(Rc::new(limit)), ..Builtin::default() })
    }

    pub fn timeout(options: Value) -> Middleware {
        of(parse::<Timeout>(options).into_builtin())
    }
}
