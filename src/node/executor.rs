//! Polls the engine's futures on the JavaScript thread.
//!
//! The hot exports are free functions on numbers, because a class method or an object costs several times as much to
//! call. Each returns a *word*: `op + 64 * timer changed + 128 * tasks woken + 256 * number`.

use std::cell::{Cell, RefCell};
use std::future::Future;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use napi::bindgen_prelude::Utf16String;
use napi::{Env, Result};
use napi_derive::napi;

use super::host::{AnswerKind, NodeHost, Op, Step};
use super::wakes::{Bell, STEPPING, Wakes};
use crate::engine::{Answer, CallState};
use crate::store::io::Activity;

const TIMER_CHANGED: u32 = 64;
const TASKS_WOKEN: u32 = 128;

pub(super) struct Task {
    pub host: Rc<NodeHost>,
    pub state: Option<Rc<CallState>>,
    pub future: Pin<Box<dyn Future<Output = Step>>>,
}

/// The tasks of one driver. A thread has several if a test runner loads the package more than once.
pub(super) struct Executor {
    /// The driver picks the slots, and reuses them.
    slots: RefCell<Vec<(Option<Task>, Waker)>>,
    wakes: Arc<Wakes>,
    text: Cell<String>,
    io: Arc<Activity>,
    keeps_process_alive: Cell<bool>,
}

thread_local! {
    /// Never dropped: when a thread's destructors run, the environment that the tasks would call is gone.
    static EXECUTORS: ManuallyDrop<RefCell<Vec<Rc<Executor>>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

impl Executor {
    pub fn get(executor: u32) -> Rc<Self> {
        EXECUTORS.with(|executors| executors.borrow()[executor as usize].clone())
    }

    pub fn host_for(task: u32, now: f64) -> Rc<NodeHost> {
        let host = NodeHost { task, ..NodeHost::default() };
        host.set_time(now);
        Rc::new(host)
    }

    pub fn state_of(&self, task: u32) -> Option<Rc<CallState>> {
        self.slots.borrow().get(task as usize)?.0.as_ref()?.state.clone()
    }

    pub fn spawn(&self, env: Env, task: Task) -> Result<u32> {
        let id = task.host.task;
        let mut slots = self.slots.borrow_mut();
        for slot in slots.len() as u32..=id {
            slots.push((None, self.wakes.waker(Some(slot))));
        }
        slots[id as usize].0 = Some(task);
        drop(slots);
        self.step(env, id, |_| ())
    }

    fn step(&self, env: Env, id: u32, inform: impl FnOnce(&NodeHost)) -> Result<u32> {
        let mut slots = self.slots.borrow_mut();
        let (slot, waker) = &mut slots[id as usize];
        let task = slot.as_mut().expect("the driver steps only tasks that are running");
        let host = task.host.clone();
        inform(&host);
        host.wanted_deadline.set(None);

        STEPPING.set(true);
        let polled = catch_unwind(AssertUnwindSafe(|| task.future.as_mut().poll(&mut Context::from_waker(waker))));
        STEPPING.set(false);
        if !matches!(polled, Ok(Poll::Pending)) {
            *slot = None;
        }
        let Step(op, number, text) = match polled.unwrap_or_else(|panic| resume_unwind(panic)) {
            Poll::Ready(end) => end,
            Poll::Pending => host.effect.take().map_or(Step(Op::Wait, 0, None), Step::from),
        };
        if let Some(text) = text {
            self.text.set(text);
        }

        let deadline = host.wanted_deadline.get();
        let timer_changed = host.timer_deadline.replace(deadline) != deadline;
        self.follow_io(env)?;
        let flags = if timer_changed { TIMER_CHANGED } else { 0 } | if self.wakes.any() { TASKS_WOKEN } else { 0 };
        Ok(op as u32 | flags | number << 8)
    }

    /// Keeps the process alive exactly while I/O is under way. An operation wakes its task before it counts as over,
    /// so a caller that looks at the wakes after this misses none.
    fn follow_io(&self, env: Env) -> Result<()> {
        let busy = self.io.is_busy();
        if self.keeps_process_alive.replace(busy) != busy {
            self.wakes.keep_process_alive(env, busy)?;
        }
        Ok(())
    }

    fn host(&self, id: u32) -> Option<Rc<NodeHost>> {
        Some(self.slots.borrow().get(id as usize)?.0.as_ref()?.host.clone())
    }
}

/// Makes an executor. `bell` is called when it has tasks for `takeWoken`.
#[napi(catch_unwind, ts_args_type = "bell: () => void")]
pub fn connect(env: Env, bell: Bell) -> Result<u32> {
    let (wakes, io) = (Wakes::new(bell), Activity::of_this_thread());
    io.wake_when_idle(wakes.waker(None));
    let (slots, text, keeps_process_alive) = Default::default();
    let executor = Rc::new(Executor { slots, wakes, text, io, keeps_process_alive });
    // A worker that ends with calls in flight gives their permits back.
    env.add_env_cleanup_hook((), |()| drop(EXECUTORS.with(|executors| executors.take())))?;
    Ok(EXECUTORS.with(|executors| {
        executors.borrow_mut().push(executor);
        executors.borrow().len() as u32 - 1
    }))
}

#[napi(catch_unwind)]
#[allow(clippy::too_many_arguments, reason = "numbers cross the boundary far faster than an object")]
pub fn resume(env: Env, executor: u32, task: u32, now: f64, kind: AnswerKind, a: f64, b: f64, c: f64) -> Result<u32> {
    Executor::get(executor).step(env, task, |host| {
        host.set_time(now);
        host.answer.set(Some(kind.read(a, b, c)));
    })
}

#[napi(catch_unwind)]
pub fn resume_with_text(env: Env, executor: u32, task: u32, now: f64, text: Utf16String) -> Result<u32> {
    Executor::get(executor).step(env, task, |host| {
        host.set_time(now);
        host.answer.set(Some(Ok(Answer::Text(text.to_vec()))));
    })
}

/// Polls a task that was woken, or whose caller has given up.
#[napi(catch_unwind)]
pub fn poll(env: Env, executor: u32, task: u32, now: f64, aborted: bool) -> Result<u32> {
    Executor::get(executor).step(env, task, |host| {
        host.set_time(now);
        host.aborted.set(aborted);
    })
}

/// Polls a task whose timer fired. The timer counts even if the wall clock disagrees.
#[napi(catch_unwind)]
pub fn expire(env: Env, executor: u32, task: u32, now: f64, silence_ms: Option<f64>) -> Result<u32> {
    Executor::get(executor).step(env, task, |host| {
        host.set_time(now);
        host.clock.set(host.clock.get().max(host.timer_deadline.take().unwrap_or(0)));
        host.silence_ms.set(silence_ms.map(|ms| ms as u64));
    })
}

/// The delay that the task's timer should now have, if it needs one.
#[napi(catch_unwind)]
pub fn timer_delay(executor: u32, task: u32) -> Option<f64> {
    let host = Executor::get(executor).host(task)?;
    Some(host.timer_deadline.get()?.saturating_sub(host.clock.get()) as f64)
}

/// The text of the last step.
#[napi(catch_unwind)]
pub fn take_text(executor: u32) -> String {
    Executor::get(executor).text.take()
}

#[napi(catch_unwind)]
pub fn take_woken(env: Env, executor: u32) -> Result<Vec<u32>> {
    let executor = Executor::get(executor);
    executor.follow_io(env)?;
    Ok(executor.wakes.take())
}

/// How many tasks are running. It is 0 once every call has ended.
#[napi(catch_unwind)]
pub fn task_count(executor: u32) -> u32 {
    Executor::get(executor).slots.borrow().iter().filter(|(task, _)| task.is_some()).count() as u32
}
