//! Runs file operations off the host's thread, with the outcome that running them in call order would have.
//!
//! The order is kept per root and not per file: which file a path means is known only after I/O, and a volume that
//! ignores case gives one file many real paths. Reads run side by side, and so does work in roots that do not overlap.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch::{Receiver, Sender};

use super::FileError;
use crate::engine::Refusal;
use crate::store::Pending;
use crate::store::runtime::runtime;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Tells work under way that nobody waits for it any more.
#[derive(Clone, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn check(&self) -> Result<(), FileError> {
        if self.0.load(Ordering::Relaxed) { Err(FileError::Aborted) } else { Ok(()) }
    }
}

struct StopOnDrop(Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}

/// Operations to wait for. Each holds a receiver until it ends.
type Group = Sender<()>;

/// A root's latest write, and the reads that came after it.
#[derive(Default)]
struct Lane {
    write: Group,
    reads: Group,
}

/// The roots that have work, in every thread of the process.
fn lanes() -> MutexGuard<'static, BTreeMap<PathBuf, Lane>> {
    static LANES: Mutex<BTreeMap<PathBuf, Lane>> = Mutex::new(BTreeMap::new());
    LANES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An operation's place in the order, from its call to its end.
struct Place {
    membership: Option<Receiver<()>>,
    roots: Vec<PathBuf>,
}

impl Place {
    /// Also gives what has to end first.
    fn take(root: &Path, access: Access) -> (Self, Vec<Group>) {
        let mut lanes = lanes();
        let own = lanes.entry(root.into()).or_default();
        let group = if access == Access::Write { Group::default() } else { own.reads.clone() };
        let above = root.ancestors().filter(|path| lanes.contains_key(*path));
        let after = lanes.range::<Path, _>((Bound::Excluded(root), Bound::Unbounded));
        let below = after.map(|(path, _)| path.as_path()).take_while(|path| path.starts_with(root));
        let roots: Vec<PathBuf> = above.chain(below).map(Path::to_owned).collect();
        let mut earlier = Vec::new();
        for root in &roots {
            let lane = lanes.get_mut(root).expect("it was just found");
            earlier.push(lane.write.clone());
            if access == Access::Write {
                earlier.push(std::mem::replace(lane, Lane { write: group.clone(), reads: Group::default() }).reads);
            }
        }
        earlier.retain(|group| !group.is_closed());
        (Self { membership: Some(group.subscribe()), roots }, earlier)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut lanes = lanes();
        self.membership = None;
        for root in &self.roots {
            if lanes.get(root).is_some_and(|lane| lane.write.is_closed() && lane.reads.is_closed()) {
                lanes.remove(root);
            }
        }
    }
}

/// Takes its place when first polled. No thread is held while it waits, and dropping it stops the work.
pub async fn in_order<T: Send + 'static>(
    root: &Path,
    access: Access,
    work: impl FnOnce(&Stop) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let stop = Stop::default();
    let _stop_on_drop = StopOnDrop(stop.clone());
    let (place, earlier) = Place::take(root, access);
    let (completion, pending) = Pending::channel();
    let run = move || {
        let outcome = stop.check().is_ok().then(|| work(&stop));
        drop(place);
        if let Some(outcome) = outcome {
            completion.complete(Ok(outcome));
        }
    };
    if earlier.is_empty() {
        runtime().spawn_blocking(run);
    } else {
        // An aborted operation waits too, because those behind it count on it to have waited.
        runtime().spawn(async move {
            for group in earlier {
                group.closed().await;
            }
            runtime().spawn_blocking(run);
        });
    }
    pending.await.map_err(|error| Refusal::new("INTERNAL", format!("A fault in hookline's engine: {error}")))?
}
