//! Polls the engine's futures on the JavaScript thread.
//!
//! The hot exports are free functions on numbers, because a class method or an object costs several times as much to
//! call. Each returns a *word*, whose parts [`Word`] names. A packet's numbers cross in an array that both sides share.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::Future;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use napi::bindgen_prelude::{Float64Array, Utf16String};
use napi::{Env, Result};
use napi_derive::napi;

use super::host::NodeHost;
use super::wakes::{Bell, STEPPING, Wakes};
use crate::engine::Call;
use crate::store::io::{Activity, gathering};
use crate::wire::{ErrorId, Packet, Text};

/// What a step of a task asks of the driver.
#[napi]
pub enum Op {
    Wait,
    Perform,
    Done,
    Failed,
    Aborted,
}

/// A word is an [`Op`], two flags, and the id of the effect to perform or of the error to fail with.
#[napi]
pub enum Word {
    OpMask = 7,
    TimerChanged = 8,
    TasksWoken = 16,
    IdShift = 5,
}

/// An op with its id.
pub(super) struct Step(pub Op, pub u32);

pub(super) struct Task {
    pub host: Rc<NodeHost>,
    pub call: Option<Rc<Call>>,
    pub future: Pin<Box<dyn Future<Output = Step>>>,
}

/// The tasks of one driver. A thread has several if a test runner loads the package more than once.
pub(super) struct Executor {
    /// The driver picks the slots, and reuses them.
    slots: RefCell<Vec<(Option<Task>, Waker)>>,
    wakes: Arc<Wakes>,
    numbers: RefCell<Float64Array>,
    texts: RefCell<VecDeque<Text>>,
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

    pub fn call_of(&self, task: Option<u32>) -> Option<Rc<Call>> {
        self.slots.borrow().get(task? as usize)?.0.as_ref()?.call.clone()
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
        let poll = AssertUnwindSafe(|| task.future.as_mut().poll(&mut Context::from_waker(waker)));
        let polled = gathering(|| catch_unwind(poll));
        STEPPING.set(false);
        if !matches!(polled, Ok(Poll::Pending)) {
            *slot = None;
        }
        let Step(op, id) = match polled.unwrap_or_else(|panic| resume_unwind(panic)) {
            Poll::Ready(end) => end,
            Poll::Pending => host.effect.take().map_or(Step(Op::Wait, 0), |effect| Step(Op::Perform, effect)),
        };
        if matches!(op, Op::Perform | Op::Done) {
            self.send(&mut host.packet.borrow_mut());
        }

        let deadline = host.wanted_deadline.get();
        let timer_changed = host.timer_deadline.replace(deadline) != deadline;
        self.follow_io(env)?;
        let timer = if timer_changed { Word::TimerChanged as u32 } else { 0 };
        let woken = if self.wakes.any() { Word::TasksWoken as u32 } else { 0 };
        Ok(op as u32 | timer | woken | id << Word::IdShift as u32)
    }

    fn send(&self, packet: &mut Packet) {
        let mut shared = self.numbers.borrow_mut();
        // SAFETY: only this thread's JavaScript has the array besides, and it is waiting for this call to return.
        let shared = unsafe { shared.as_mut() };
        shared[..packet.numbers().len()].copy_from_slice(packet.numbers());
        let mut texts = self.texts.borrow_mut();
        texts.clear();
        texts.extend(packet.texts.drain(..));
    }

    fn receive(&self, packet: &mut Packet) {
        packet.refill(self.numbers.borrow().first_chunk().expect("the shared array holds a packet"));
    }

    fn receive_progress(&self, host: &NodeHost) {
        let mut packet = Packet::default();
        self.receive(&mut packet);
        host.progress.set(packet.take());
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

/// Makes an executor. `bell` is called when it has tasks for `takeWoken`. `numbers` has room for two packets.
#[napi(catch_unwind, ts_args_type = "bell: () => void, numbers: Float64Array")]
pub fn connect(env: Env, bell: Bell, numbers: Float64Array) -> Result<u32> {
    let (wakes, io) = (Wakes::new(bell), Activity::of_this_thread());
    io.wake_when_idle(wakes.waker(None));
    let (slots, texts, keeps_process_alive) = Default::default();
    let executor = Rc::new(Executor { slots, wakes, numbers: numbers.into(), texts, io, keeps_process_alive });
    // A worker that ends with calls in flight gives their permits back.
    env.add_env_cleanup_hook((), |()| drop(EXECUTORS.with(|executors| executors.take())))?;
    Ok(EXECUTORS.with(|executors| {
        executors.borrow_mut().push(executor);
        executors.borrow().len() as u32 - 1
    }))
}

/// Gives a task the answer to its effect.
#[napi(catch_unwind)]
pub fn resume(env: Env, executor: u32, task: u32, now: f64) -> Result<u32> {
    let executor = Executor::get(executor);
    executor.step(env, task, |host| {
        host.set_time(now);
        executor.receive(&mut host.packet.borrow_mut());
        host.answer.set(Some(Ok(())));
    })
}

/// The answer's `count` texts come joined. Their lengths follow the packet in the shared array.
#[napi(catch_unwind)]
pub fn resume_with_texts(env: Env, executor: u32, task: u32, now: f64, texts: Utf16String, count: u32) -> Result<u32> {
    let executor = Executor::get(executor);
    executor.step(env, task, |host| {
        let (mut answer, mut rest) = (host.packet.borrow_mut(), &texts[..]);
        executor.receive(&mut answer);
        for length in &executor.numbers.borrow()[Packet::CAPACITY..][..count as usize] {
            let text = rest.split_off(..*length as usize).expect("the lengths add up");
            answer.texts.push_back(Text::Utf16(text.to_vec()));
        }
        host.set_time(now);
        host.answer.set(Some(Ok(())));
    })
}

/// Tells a task that its effect threw. The packet is its progress.
#[napi(catch_unwind)]
pub fn throw_into(env: Env, executor: u32, task: u32, now: f64, error: u32) -> Result<u32> {
    let executor = Executor::get(executor);
    executor.step(env, task, |host| {
        host.set_time(now);
        executor.receive_progress(host);
        host.answer.set(Some(Err(ErrorId(error))));
    })
}

/// Polls a task that was woken, or whose caller has given up. The packet is its progress.
#[napi(catch_unwind)]
pub fn poll(env: Env, executor: u32, task: u32, now: f64, aborted: bool) -> Result<u32> {
    let executor = Executor::get(executor);
    executor.step(env, task, |host| {
        host.set_time(now);
        host.aborted.set(aborted);
        executor.receive_progress(host);
    })
}

/// Polls a task whose timer fired, which counts even if the wall clock disagrees. The packet is its progress.
#[napi(catch_unwind)]
pub fn expire(env: Env, executor: u32, task: u32, now: f64) -> Result<u32> {
    let executor = Executor::get(executor);
    executor.step(env, task, |host| {
        host.set_time(now);
        host.clock.set(host.clock.get().max(host.timer_deadline.take().unwrap_or(0)));
        executor.receive_progress(host);
    })
}

/// The delay that the task's timer should now have, if it needs one.
#[napi(catch_unwind)]
pub fn timer_delay(executor: u32, task: u32) -> Option<f64> {
    let host = Executor::get(executor).host(task)?;
    Some(host.timer_deadline.get()?.saturating_sub(host.clock.get()) as f64)
}

/// The next text of the last step.
#[napi(catch_unwind)]
pub fn take_text(executor: u32) -> String {
    Executor::get(executor).texts.borrow_mut().pop_front().map(Text::into_string).unwrap_or_default()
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
