//! The [`Host`] of a task that JavaScript drives.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::task::{Context, Poll};

use async_trait::async_trait;

use crate::engine::{Host, Progress};
use crate::store::Millis;
use crate::wire::{ErrorId, Packet};

#[derive(Default)]
pub struct NodeHost {
    pub task: u32,
    pub now: Cell<Millis>,
    pub clock: Cell<Millis>,
    /// The earliest deadline that the current poll has asked for, and the one that the driver's timer is set to.
    pub wanted_deadline: Cell<Option<Millis>>,
    pub timer_deadline: Cell<Option<Millis>>,
    pub aborted: Cell<bool>,
    pub progress: Cell<Progress>,
    pub effect: Cell<Option<u32>>,
    pub packet: RefCell<Packet>,
    pub answer: Cell<Option<Result<(), ErrorId>>>,
}

impl NodeHost {
    pub fn set_time(&self, now: f64) {
        self.now.set(now as Millis);
        self.clock.update(|clock| clock.max(now as Millis));
    }
}

/// No waker is kept here: the driver polls the task itself when it has an answer or its timer fires.
#[async_trait(?Send)]
impl Host for NodeHost {
    fn task(&self) -> u32 {
        self.task
    }

    fn now(&self) -> Millis {
        self.now.get()
    }

    fn clock(&self) -> Millis {
        self.clock.get()
    }

    async fn sleep_until(&self, deadline: Millis) {
        poll_fn(|_| {
            if self.clock.get() >= deadline {
                return Poll::Ready(());
            }
            self.wanted_deadline.update(|wanted| Some(wanted.map_or(deadline, |wanted| wanted.min(deadline))));
            Poll::Pending
        })
        .await;
    }

    fn is_aborted(&self) -> bool {
        self.aborted.get()
    }

    fn progress(&self) -> Progress {
        self.progress.get()
    }

    fn packet(&self) -> &RefCell<Packet> {
        &self.packet
    }

    fn begin(&self, effect: u32) {
        self.answer.set(None);
        self.effect.set(Some(effect));
    }

    fn poll_answer(&self, _: &mut Context<'_>) -> Poll<Result<(), ErrorId>> {
        self.answer.take().map_or(Poll::Pending, Poll::Ready)
    }
}
