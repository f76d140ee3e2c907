//! What the engine asks of the world.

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
    /// As of the last throw, abort or end of a sleep.
    fn progress(&self) -> Progress;
    /// Performs the effect with that id. Dropping the future cancels it.
    async fn exchange(&self, effect: u32, arguments: Packet) -> Result<Packet, ErrorId>;
}

impl dyn Host + '_ {
    /// Performs one of the task's own effects.
    pub async fn perform<E: Effect>(&self, effect: E) -> Result<E::Answer, ErrorId> {
        Ok(self.exchange(E::ID, Packet::of(effect)).await?.take())
    }

    /// Performs an effect of the built-in that is listed `at` that place.
    pub async fn ask<E: Effect>(&self, at: Position, effect: E) -> Result<E::Answer, ErrorId> {
        let mut arguments = Packet::of(at);
        Wire::put(effect, &mut arguments);
        Ok(self.exchange(E::ID, arguments).await?.take())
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
    }
}
