//! Gets a task polled again when another task, or the I/O thread, has something for it.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Wake, Waker};

use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, Status, check_status, sys};

use crate::store::io::{after_gathering, is_gathering};

/// Calls the driver from any thread. It is weak, so it keeps no process alive by itself.
pub type Bell = ThreadsafeFunction<(), (), (), Status, false, true>;

thread_local! {
    /// Set during a step, whose result tells the driver of wakes more cheaply than the bell.
    pub static STEPPING: Cell<bool> = const { Cell::new(false) };
}

pub struct Wakes {
    bell: Bell,
    tasks: Mutex<Vec<u32>>,
    any: AtomicBool,
}

struct TaskWaker {
    wakes: Arc<Wakes>,
    task: Option<u32>,
}

impl Wakes {
    pub fn new(bell: Bell) -> Arc<Self> {
        Arc::new(Self { bell, tasks: Mutex::default(), any: AtomicBool::new(false) })
    }

    /// Without a task, the waker only rings.
    pub fn waker(self: &Arc<Self>, task: Option<u32>) -> Waker {
        Arc::new(TaskWaker { wakes: self.clone(), task }).into()
    }

    pub fn any(&self) -> bool {
        self.any.load(Ordering::Acquire)
    }

    pub fn take(&self) -> Vec<u32> {
        let mut tasks = self.tasks.lock().unwrap_or_else(PoisonError::into_inner);
        self.any.store(false, Ordering::Release);
        std::mem::take(&mut tasks)
    }

    pub fn keep_process_alive(&self, env: Env, alive: bool) -> napi::Result<()> {
        let set = if alive { sys::napi_ref_threadsafe_function } else { sys::napi_unref_threadsafe_function };
        // SAFETY: this runs on the JavaScript thread, inside a call from the environment that owns the bell.
        check_status!(unsafe { set(env.raw(), self.bell.raw()) })
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let already_told = {
            let mut tasks = self.wakes.tasks.lock().unwrap_or_else(PoisonError::into_inner);
            tasks.extend(self.task);
            self.wakes.any.swap(true, Ordering::AcqRel)
        };
        if already_told || STEPPING.get() {
            return;
        }
        let wakes = self.wakes.clone();
        let ring = move || {
            wakes.bell.call((), ThreadsafeFunctionCallMode::NonBlocking);
        };
        if is_gathering() { after_gathering(ring) } else { ring() }
    }
}
