//! The private runtime, on which I/O runs.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

use super::Pending;

/// The runtime for sockets and files. Its threads start on first use.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).max_blocking_threads(16).thread_name("hookline-io").enable_all();
        builder.build().expect("the operating system refused a thread for I/O")
    });
    &RUNTIME
}

/// Runs blocking work off the host's thread.
pub fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
    let (completion, pending) = Pending::channel();
    runtime().spawn_blocking(move || completion.complete(Ok(work())));
    pending
}
