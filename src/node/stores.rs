//! Opens and closes stores.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use napi::bindgen_prelude::External;
use napi_derive::napi;

use super::jobs::Job;
use crate::store::{MemoryStore, Store};

pub type StoreHandle = External<Rc<dyn Store>>;

thread_local! {
    static MEMORY_STORES: RefCell<Vec<Weak<MemoryStore>>> = RefCell::default();
}

#[napi(catch_unwind, ts_return_type = "Handle<'store'>")]
pub fn memory_store() -> StoreHandle {
    let store = Rc::new(MemoryStore::default());
    MEMORY_STORES.with_borrow_mut(|stores| stores.push(Rc::downgrade(&store)));
    External::new(store)
}

/// Frees what has expired in the memory stores of this thread, and tells whether any of them is left.
#[napi(catch_unwind)]
pub fn sweep_memory_stores(now: f64) -> bool {
    MEMORY_STORES.with_borrow_mut(|stores| {
        stores.retain(|store| store.upgrade().map(|store| store.sweep(now as u64)).is_some());
        !stores.is_empty()
    })
}

#[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
pub fn close_store(#[napi(ts_arg_type = "Handle<'store'>")] store: &StoreHandle) -> External<Job> {
    let closed = store.close();
    // A store that is down, or closed already, has nothing left to finish.
    Job::of(async |_| Ok(closed.await.map(|()| String::new()).unwrap_or_default()))
}
