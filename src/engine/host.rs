//! What the engine asks of the world.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Context, Poll};

use async_trait::async_trait;

use super::Position;
use crate::store::Millis;
use crate::wire::{Effect, ErrorId, Packet, Wire, record};

/// The world as one running task sees it. A task has at most one effect under way.
#[async_trait(?Send)]
pub trait Host {
    /// Names this task to the host.
    fn task(&self) -> u32;
    /// The wall clock, which may step back.
    fn now(&self) -> Millis;
    /// The time for deadlines, which never steps back.
    fn clock(&self) -> Millis;
    async fn sleep_until(&self, deadline: Millis);
    /// Whether the caller has given up. The host polls the task when this changes.
    fn is_aborted(&self) -> bool;
    /// As of the last throw, wake or end of a sleep.
    fn progress(&self) -> Progress;
    /// Where an effect's arguments go, and where its answer comes. It stays here so that no future has to hold it.
    fn packet(&self) -> &RefCell<Packet>;
    /// Starts the effect with that id, in place of any that is under way.
    fn begin(&self, effect: u32);
    fn poll_answer(&self, context: &mut Context<'_>) -> Poll<Result<(), ErrorId>>;
}

impl dyn Host + '_ {
    /// Performs one of the task's own effects. Dropping the future cancels it.
    pub fn perform<E: Effect>(&self, effect: E) -> impl Future<Output = Result<E::Answer, ErrorId>> {
        self.exchange(None, effect)
    }

    /// Performs an effect of the built-in that is listed `at` that place.
    pub fn ask<E: Effect>(&self, at: Position, effect: E) -> impl Future<Output = Result<E::Answer, ErrorId>> {
        self.exchange(Some(at), effect)
    }

    fn exchange<E: Effect>(&self, at: Option<Position>, effect: E) -> impl Future<Output = Result<E::Answer, ErrorId>> {
        let mut unsent = Some(effect);
        poll_fn(move |context| {
            if let Some(effect) = unsent.take() {
                let mut arguments = self.packet().borrow_mut();
                arguments.clear();
                at.into_iter().for_each(|at| at.put(&mut arguments));
                effect.put(&mut arguments);
                drop(arguments);
                self.begin(E::ID);
            }
            self.poll_answer(context).map_ok(|()| self.packet().borrow_mut().take())
        })
    }
}

record! {
    /// How far the stream of a task's latest attempt has come.
    #[derive(Copy)]
    pub struct Progress {
        /// Whether content from this call has reached a reader.
        delivered: bool,
        /// The estimate for what the provider has sent. There is none unless it streams.
        generated_tokens: Option<u64>,
        /// How long the provider has kept its reader waiting. There is none before its first chunk.
        silence_ms: Option<Millis>,
        /// How long the reader has kept the provider waiting, in all.
        reader_ms: Millis,
        /// Whether a guardrail has blocked the call, in a task beside it.
        halted: bool,
    }
}
