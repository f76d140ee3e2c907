//! The answers to work that leaves the host's thread.

use std::cell::{Cell, RefCell};
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use futures_channel::oneshot;

use super::StoreError;

/// The operations that one host thread has under way. The host stays alive for them, and for nothing else.
#[derive(Default)]
pub struct Activity {
    under_way: AtomicUsize,
    on_idle: Mutex<Vec<Waker>>,
}

thread_local! {
    static ACTIVITY: Arc<Activity> = Arc::default();
}

impl Activity {
    pub fn of_this_thread() -> Arc<Self> {
        ACTIVITY.try_with(Arc::clone).unwrap_or_default()
    }

    pub fn is_busy(&self) -> bool {
        self.under_way.load(Ordering::Acquire) > 0
    }

    pub fn wake_when_idle(&self, waker: Waker) {
        self.on_idle.lock().unwrap_or_else(PoisonError::into_inner).push(waker);
    }
}

struct UnderWay(Arc<Activity>);

impl Drop for UnderWay {
    fn drop(&mut self) {
        if self.0.under_way.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.0.on_idle.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(Waker::wake_by_ref);
        }
    }
}

thread_local! {
    static IS_GATHERING: Cell<bool> = const { Cell::new(false) };
    static HAS_GATHERED: Cell<bool> = const { Cell::new(false) };
    static RELEASES: RefCell<Vec<Box<dyn FnOnce()>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work`, and holds back what it has for other threads until it ends. So each store sends a step's operations as one
/// batch, and the host is woken once for a batch's answers. `work` must not wait for an operation.
pub fn gathering<T>(work: impl FnOnce() -> T) -> T {
    IS_GATHERING.set(true);
    let _end = EndOfGathering;
    work()
}

struct EndOfGathering;

impl Drop for EndOfGathering {
    fn drop(&mut self) {
        IS_GATHERING.set(false);
        if HAS_GATHERED.take() {
            RELEASES.with_borrow_mut(|releases| releases.drain(..).for_each(|release| release()));
        }
    }
}

pub fn is_gathering() -> bool {
    IS_GATHERING.get()
}

/// For whoever is holding something back.
pub fn after_gathering(release: impl FnOnce() + 'static) {
    HAS_GATHERED.set(true);
    RELEASES.with_borrow_mut(|releases| releases.push(Box::new(release)));
}

/// The far end of a [`Pending`]. Dropping it fails the operation.
pub struct Completion<T> {
    // Fields drop in order: the waiting task is woken before the host may go idle.
    sender: oneshot::Sender<Result<T, StoreError>>,
    _under_way: UnderWay,
}

impl<T> Completion<T> {
    pub fn complete(self, result: Result<T, StoreError>) {
        // Nobody listens if the operation was started from a destructor.
        let _ = self.sender.send(result);
    }
}

/// The answer to an operation that has already started.
pub enum Pending<T> {
    Ready(Option<Result<T, StoreError>>),
    Waiting(oneshot::Receiver<Result<T, StoreError>>),
}

impl<T> Pending<T> {
    pub fn ready(result: Result<T, StoreError>) -> Self {
        Self::Ready(Some(result))
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self, Self::Waiting(_))
    }

    pub fn channel() -> (Completion<T>, Self) {
        let activity = Activity::of_this_thread();
        activity.under_way.fetch_add(1, Ordering::AcqRel);
        let (sender, receiver) = oneshot::channel();
        (Completion { sender, _under_way: UnderWay(activity) }, Self::Waiting(receiver))
    }
}

impl<T> Unpin for Pending<T> {}

impl<T> Future for Pending<T> {
    type Output = Result<T, StoreError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.get_mut() {
            Self::Ready(result) => Poll::Ready(result.take().expect("a finished operation is not polled again")),
            Self::Waiting(receiver) => Pin::new(receiver).poll(context).map(|received| {
                received
                    .unwrap_or_else(|_| Err(StoreError::Unavailable("the operation ended without an answer".into())))
            }),
        }
    }
}
