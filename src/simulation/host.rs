//! A host whose hooks, provider and clock are scripted, and an executor that runs calls on it.

use std::cell::{Cell, RefCell};
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use async_trait::async_trait;
use futures_lite::future::BoxedLocal;

use crate::engine::effects::{CallProvider, DescribeError, Raise, RunAfterResponse, RunBeforeRequest, RunOnError};
use crate::engine::tool_call::{RunLayers, RunOnToolCall, RunOnToolResult};
use crate::engine::{Call, Failure, Host, Mode, Plan, Position, Progress, Reply, model_call, tool_call};
use crate::policies::cache::{Fingerprint, Follow, KeyParts, Land, LoadReply, SaveReply, Unfollow};
use crate::store::Millis;
use crate::wire::{Effect, ErrorId, Packet, Units};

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
    Raised(String),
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
    packet: RefCell<Packet>,
    under_way: RefCell<Option<BoxedLocal<Result<(), ErrorId>>>>,
}

impl FakeHost {
    fn see(&self, seen: Seen) {
        self.seen.borrow_mut().push(seen);
    }

    fn throw<T>(&self, status: u16) -> Result<T, ErrorId> {
        self.errors.borrow_mut().push(status);
        let error = ErrorId(self.errors.borrow().len() as u32 - 1);
        self.see(Seen::Threw(error));
        Err(error)
    }

    async fn hooks(&self, phase: Phase, positions: &[Position]) -> Result<Packet, ErrorId> {
        for &at in positions {
            self.see(Seen::Hook(phase, at));
            self.sleep_until(self.now() + self.script.hook_ms).await;
            if self.script.failing_hook == Some((phase, at)) {
                return self.throw(503);
            }
        }
        Ok(Packet::default())
    }

    async fn provider(&self) -> Result<Reply, ErrorId> {
        self.see(Seen::Sent { at: self.now() });
        let attempt = self.attempts.replace(self.attempts.get() + 1);
        let (takes_ms, status) = self.script.attempts.get(attempt).copied().unwrap_or_default();
        self.sleep_until(self.now() + takes_ms).await;
        let Some(status) = status else { return Ok(Reply::default()) };
        if self.script.streams && self.script.breaks_in_mid_stream && !self.plan.order.holds_stream {
            self.see(Seen::ContentOut);
        }
        self.throw(status)
    }

    async fn follow(&self, leader: u32) -> Result<Option<Reply>, ErrorId> {
        let leader = self.world.hosts.borrow()[leader as usize].clone();
        let is_over = || leader.landed.get().is_some() || leader.ended.get().is_some();
        poll_fn(|_| if is_over() { Poll::Ready(()) } else { Poll::Pending }).await;
        match leader.landed.get() {
            Some(Some(status)) => self.throw(status),
            Some(None) => Ok(Some(self.hit(Seen::Followed))),
            None => Ok(None),
        }
    }

    fn hit(&self, how: Seen) -> Reply {
        self.see(how);
        Reply { cached: true, ..Reply::default() }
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

    fn progress(&self) -> Progress {
        Progress { delivered: self.seen.borrow().contains(&Seen::ContentOut), ..Progress::default() }
    }

    fn packet(&self) -> &RefCell<Packet> {
        &self.packet
    }

    fn begin(&self, effect: u32) {
        let host = self.world.hosts.borrow()[self.task as usize].clone();
        self.under_way.replace(Some(Box::pin(async move {
            host.packet.replace(host.answer(effect, host.packet.take()).await?);
            Ok(())
        })));
    }

    fn poll_answer(&self, context: &mut Context<'_>) -> Poll<Result<(), ErrorId>> {
        self.under_way.borrow_mut().as_mut().expect("an effect has begun").as_mut().poll(context)
    }
}

impl FakeHost {
    async fn answer(&self, effect: u32, mut arguments: Packet) -> Result<Packet, ErrorId> {
        let order = &self.plan.order;
        let status_of = |error: ErrorId| self.errors.borrow()[error.0 as usize];
        self.world.woken.0.store(true, Ordering::Relaxed);
        Ok(match effect {
            RunBeforeRequest::ID => {
                let until = arguments.take();
                self.hooks(Phase::BeforeRequest, &order.before_request[self.hooks_run.replace(until)..until]).await?
            }
            RunAfterResponse::ID => self.hooks(Phase::AfterResponse, &order.after_response).await?,
            RunOnToolCall::ID => self.hooks(Phase::OnToolCall, &order.on_tool_call).await?,
            RunOnToolResult::ID => self.hooks(Phase::OnToolResult, &order.on_tool_result).await?,
            RunLayers::ID if self.script.tool_pauses => Packet::of(true),
            CallProvider::ID | RunLayers::ID => Packet::of(self.provider().await?),
            Follow::ID => {
                let (_, Follow { leader }): (Position, _) = (arguments.take(), arguments.take());
                Packet::of(self.follow(leader).await?)
            }
            Unfollow::ID => Packet::of(true),
            LoadReply::ID => Packet::of(self.hit(Seen::Loaded)),
            Fingerprint::ID => {
                let request = Some(Units(vec![self.script.prompt, self.hooks_run.get() as u16]));
                Packet::of(KeyParts { request, ..KeyParts::default() })
            }
            DescribeError::ID => Packet::of(format!(r#"[{{"status":{}}}]"#, status_of(arguments.take()))),
            SaveReply::ID => {
                self.see(Seen::Saved);
                Packet::of(Some(String::from("reply")))
            }
            Raise::ID => {
                let refusal: serde_json::Value = serde_json::from_str(&arguments.take::<String>()).unwrap();
                self.see(Seen::Raised(refusal["code"].as_str().unwrap().into()));
                return self.throw(0);
            }
            RunOnError::ID => {
                self.see(Seen::OnError(arguments.take()));
                Packet::default()
            }
            Land::ID => {
                let (_, Land { failure }): (Position, _) = (arguments.take(), arguments.take());
                self.landed.set(Some(failure.map(status_of)));
                Packet::default()
            }
            // An empty packet reads as zeros and empty texts.
            _ => Packet::default(),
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
        let (seen, ended, errors, hooks_run, attempts, landed, packet, under_way) = Default::default();
        let (world, plan, script) = (world.clone(), plan.clone(), script.clone());
        let host = Rc::new(FakeHost {
            task,
            world,
            plan,
            script,
            seen,
            ended,
            errors,
            hooks_run,
            attempts,
            landed,
            packet,
            under_way,
        });
        host.world.hosts.borrow_mut().push(host.clone());
        calls.push(Box::pin(async move {
            host.sleep_until(host.script.starts_at).await;
            let mode = if host.script.streams { Mode::Stream } else { Mode::Complete };
            let call = Call::new(host.clone(), host.plan.clone(), mode, None);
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

    use serde_json::{Value, json};

    use crate::engine::{Hooks, Middleware, Streaming};
    use crate::policies::KINDS;
    use crate::store::MemoryStore;

    pub fn builtin(kind: &str, options: Value) -> Middleware {
        let make = KINDS.iter().find(|each| each.name == kind).unwrap().make;
        Middleware {
            builtin: make(&options.to_string(), Rc::new(MemoryStore::default())).unwrap(),
            ..Middleware::default()
        }
    }

    pub fn hooks(bits: u32) -> Middleware {
        Middleware { hooks: Hooks(bits), streaming: Some(Streaming::Live), ..Middleware::default() }
    }

    pub fn cache() -> Middleware {
        builtin("cache", json!({}))
    }

    pub fn retry(options: Value) -> Middleware {
        builtin("retry", options)
    }

    pub fn limit(options: Value) -> Middleware {
        builtin("rate-limit", options)
    }

    pub fn timeout(options: Value) -> Middleware {
        builtin("timeout", options)
    }
}
