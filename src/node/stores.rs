//! Opens and closes stores.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use napi::Result;
use napi::bindgen_prelude::External;
use napi_derive::napi;

use super::jobs::Job;
use super::parse;
use crate::engine::Refusal;
use crate::store::{MemoryStore, Redis, SharedStore, Sqlite, Store};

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

#[napi(catch_unwind, ts_return_type = "Handle<'store'>")]
pub fn sqlite_store(path: String, timeout_ms: u32) -> StoreHandle {
    External::new(Rc::new(SharedStore::new(Sqlite::new(path.into()), Duration::from_millis(timeout_ms.into()))))
}

#[napi(catch_unwind, ts_return_type = "Handle<'store'>")]
pub fn redis_store(url: String, prefix: String, tls: String, timeout_ms: u32) -> Result<StoreHandle> {
    let timeout = Duration::from_millis(timeout_ms.into());
    let redis = Redis::new(&url, &prefix, parse(&tls)?, timeout);
    let redis = redis.map_err(|problem| Refusal::invalid_option(format!("redisStore: {problem}")))?;
    Ok(External::new(Rc::new(SharedStore::new(redis, timeout))))
}

/// Frees some of what has expired in the memory stores of this thread. Tells whether there is more to free, or
/// nothing if no store is left.
#[napi(catch_unwind)]
pub fn sweep_memory_stores(now: f64) -> Option<bool> {
    MEMORY_STORES.with_borrow_mut(|stores| {
        stores.retain(|store| store.strong_count() > 0);
        (!stores.is_empty()).then(|| stores.iter().filter_map(Weak::upgrade).any(|store| store.sweep(now as u64)))
    })
}

#[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
pub fn close_store(#[napi(ts_arg_type = "Handle<'store'>")] store: &StoreHandle) -> External<Job> {
    let closed = store.close();
    // A store that is down, or closed already, has nothing left to finish.
    Job::of(async |_| Ok(closed.await.map(|()| String::new()).unwrap_or_default()))
}
