//! Tells work that is running from work whose process has died, and carries a request to stop it.
//!
//! The sign of life is a record of its own that expires unless it is renewed, so only the store's clock matters.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use event_listener::Event;
use foldhash::HashMap;

use super::{Ledger, unguessable};
use crate::engine::{Host, Refusal};
use crate::store::{Key, Millis, StoreError};

const BEATS_PER_LEASE: Millis = 10;
/// How often a waiter looks at work in another process.
const POLL_MS: Millis = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Running,
    Stopping,
    Ended,
}

impl Life {
    fn stored(self) -> &'static str {
        ["1:running", "1:stopping", "1:ended"][self as usize]
    }

    fn of(stored: &str) -> Self {
        [Self::Stopping, Self::Ended].into_iter().find(|life| life.stored() == stored).unwrap_or(Self::Running)
    }
}

struct Watched {
    state: Cell<Life>,
    changed: Event,
}

impl Watched {
    fn set(&self, life: Life) {
        self.state.set(life);
        self.changed.notify(usize::MAX);
    }

    async fn reaches(&self, life: Life) {
        while self.state.get() != life {
            self.changed.listen().await;
        }
    }
}

thread_local! {
    /// The work of this thread, which is watched and stopped without the store.
    static LOCAL: RefCell<HashMap<Key, Rc<Watched>>> = RefCell::default();
}

/// "pulse" is what stores have always known these records by.
fn key_of(run: &str) -> Key {
    Key::of(&[b"pulse", run.as_bytes()])
}

fn local(run: &str) -> Option<Rc<Watched>> {
    LOCAL.with_borrow(|local| local.get(&key_of(run)).cloned())
}

/// Held by whoever does the work. Dropping it says that the work has ended.
pub struct Heartbeat {
    /// Names this run of the work to those who watch it.
    pub run: String,
    ledger: Ledger,
    life: Rc<Watched>,
    revision: Cell<u64>,
    written_at: Cell<Millis>,
}

impl Heartbeat {
    pub async fn start(ledger: &Ledger, host: &dyn Host) -> Result<Self, Refusal> {
        let (revision, written_at) = Default::default();
        let life = Rc::new(Watched { state: Cell::new(Life::Running), changed: Event::new() });
        let heartbeat = Self { run: unguessable(), ledger: ledger.clone(), life, revision, written_at };
        LOCAL.with_borrow_mut(|local| local.insert(key_of(&heartbeat.run), heartbeat.life.clone()));
        heartbeat.write(host, 0).await.map_err(|error| ledger.unavailable(&error))?;
        Ok(heartbeat)
    }

    /// Renews the sign of life until it is dropped. A beat that the store misses is made up for by the next.
    pub async fn beat<T>(&self, host: &dyn Host) -> T {
        loop {
            host.sleep_until(host.clock() + self.ledger.lease_ms.div_ceil(BEATS_PER_LEASE)).await;
            let Ok(stored) = self.ledger.store.read(key_of(&self.run), host.now()).await else { continue };
            if stored.as_ref().is_some_and(|stored| Life::of(&stored.value) == Life::Stopping) {
                self.life.set(Life::Stopping);
            }
            let _ = self.write(host, stored.map_or(0, |stored| stored.revision)).await;
        }
    }

    /// Ends when someone has asked the work to stop.
    pub async fn stop_asked(&self) {
        self.life.reaches(Life::Stopping).await;
    }

    async fn write(&self, host: &dyn Host, revision: u64) -> Result<bool, StoreError> {
        self.revision.set(revision + 1);
        self.written_at.set(host.now());
        let value = self.life.state.get().stored().into();
        self.ledger.store.swap(key_of(&self.run), revision, value, self.ledger.lease_ms, host.now()).await
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        let (key, ended) = (key_of(&self.run), Life::Ended.stored().into());
        // If this write is lost, the lease runs out instead.
        drop(self.ledger.store.swap(key, self.revision.get(), ended, self.ledger.lease_ms, self.written_at.get()));
        let _ = LOCAL.try_with(|local| local.borrow_mut().remove(&key));
        self.life.set(Life::Ended);
    }
}

pub async fn life(ledger: &Ledger, host: &dyn Host, run: &str) -> Result<Life, Refusal> {
    if let Some(life) = local(run) {
        return Ok(life.state.get());
    }
    let stored = ledger.store.read(key_of(run), host.now()).await.map_err(|error| ledger.unavailable(&error))?;
    Ok(stored.map_or(Life::Ended, |stored| Life::of(&stored.value)))
}

/// Work in another process hears of it with its next beat.
pub async fn ask_to_stop(ledger: &Ledger, host: &dyn Host, run: &str) -> Result<(), Refusal> {
    if let Some(life) = local(run) {
        life.set(Life::Stopping);
        return Ok(());
    }
    let (store, key) = (&ledger.store, key_of(run));
    let asked = async {
        while let Some(stored) = store.read(key, host.now()).await?
            && Life::of(&stored.value) == Life::Running
            && !store.swap(key, stored.revision, Life::Stopping.stored().into(), ledger.lease_ms, host.now()).await?
        {
        }
        Ok(())
    };
    asked.await.map_err(|error| ledger.unavailable(&error))
}

/// Ends when the work has ended. This thread's work wakes the waiter; other work is polled, through store failures
/// that last less than a lease.
pub async fn ended(ledger: &Ledger, host: &dyn Host, run: &str) {
    if let Some(life) = local(run) {
        return life.reaches(Life::Ended).await;
    }
    let mut heard_at = host.clock();
    loop {
        match life(ledger, host, run).await {
            Ok(Life::Ended) => return,
            Ok(_) => heard_at = host.clock(),
            Err(_) if host.clock() - heard_at >= ledger.lease_ms => return,
            Err(_) => {}
        }
        host.sleep_until(host.clock() + POLL_MS).await;
    }
}
