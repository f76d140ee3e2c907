//! Opens and closes stores.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use napi::Result;
use napi::bindgen_prelude::{External, Utf16String};
use napi_derive::napi;

use super::jobs::Job;
use super::parse;
use crate::engine::Refusal;
use crate::store::{Key, MemoryStore, Redis, Replacement, SharedStore, Sqlite, Store, StoreError};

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
    Job::of(async |_| {
        closed.await.map_err(|error| Refusal::new("STORE_UNAVAILABLE", error.to_string()))?;
        Ok(String::new())
    })
}

/// The values of users' own middleware have a space that no policy's name leads to.
fn users_key(key: &[u16]) -> (Key, Key) {
    (Key::of(&[b"user"]), Key::of_text(key))
}

/// The job ends with the value, or with no text if there is none.
#[napi(
    catch_unwind,
    ts_args_type = "store: Handle<'store'>, key: string, now: number",
    ts_return_type = "Handle<'job'>"
)]
pub fn store_get(store: &StoreHandle, key: Utf16String, now: f64) -> External<Job> {
    let (space, key) = users_key(&key);
    let value = store.get(space, key, now as u64);
    Job::of(async |_| value.await.map(Option::unwrap_or_default).map_err(|error| unavailable("get", &error)))
}

/// The job ends with `true` or `false`.
#[napi(
    catch_unwind,
    ts_args_type = "store: Handle<'store'>, key: string, expected: string | undefined, next: string | undefined, ttlMs: number, now: number",
    ts_return_type = "Handle<'job'>"
)]
pub fn store_replace(
    store: &StoreHandle,
    key: Utf16String,
    expected: Option<String>,
    next: Option<String>,
    ttl_ms: f64,
    now: f64,
) -> External<Job> {
    let (space, key) = users_key(&key);
    let replaced = store.replace(space, key, Replacement { expected, next, ttl_ms: ttl_ms as u64 }, now as u64);
    Job::of(async |_| {
        replaced.await.map(|done| done.to_string()).map_err(|error| unavailable("compareAndSwap", &error))
    })
}

fn unavailable(method: &str, error: &StoreError) -> Refusal {
    Refusal::new("STORE_UNAVAILABLE", format!("store.{method} failed: {error}"))
}
