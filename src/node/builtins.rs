//! Makes the built-ins of the model call from their options, which arrive as JSON.

use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::{External, Utf16String};
use napi_derive::napi;

use super::jobs::Job;
use super::stores::StoreHandle;
use super::{json, parse};
use crate::engine::{Builtin, Refusal};
use crate::policies::KINDS;
use crate::policies::cache::Cache;
use crate::store::{Key, MemoryStore, Pending};
use crate::tools::cache::ToolCache;

/// Makes a built-in of a registered kind. One that keeps no state needs no store.
#[napi(
    catch_unwind,
    ts_args_type = "kind: string, options: string, store?: Handle<'store'>",
    ts_return_type = "Handle<'builtin'>"
)]
pub fn builtin(kind: String, options: String, store: Option<&StoreHandle>) -> Result<External<Builtin>> {
    let kind = KINDS
        .iter()
        .chain(crate::context::KINDS)
        .chain(crate::tools::KINDS)
        .find(|each| each.name == kind)
        .expect("the factories name registered kinds");
    let store = store.map_or_else(|| Rc::new(MemoryStore::default()) as _, |store| Rc::clone(store));
    Ok((kind.make)(&options, store)?.into())
}

#[napi]
pub struct NativeCache(Rc<Cache>);

#[napi]
impl NativeCache {
    #[napi(constructor, catch_unwind, ts_args_type = "options: string, store: Handle<'store'>")]
    pub fn new(options: String, store: &StoreHandle) -> Result<Self> {
        Ok(Self(Rc::new(Cache::new(parse(&options)?, Rc::clone(store)).map_err(Refusal::from)?)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
    pub fn builtin(&self) -> External<Builtin> {
        self.0.clone().into_builtin().into()
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn clear(&self, principal: Option<Utf16String>) -> External<Job> {
        clearing(self.0.clear(principal.map(|text| Key::of_text(&text))))
    }

    #[napi(catch_unwind)]
    pub fn stats(&self, now: f64) -> String {
        json(&self.0.stats(now as u64))
    }
}

#[napi]
pub struct NativeToolCache(Rc<ToolCache>);

#[napi]
impl NativeToolCache {
    #[napi(constructor, catch_unwind, ts_args_type = "options: string, store: Handle<'store'>")]
    pub fn new(options: String, store: &StoreHandle) -> Result<Self> {
        Ok(Self(Rc::new(ToolCache::new(parse(&options)?, Rc::clone(store))?)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
    pub fn builtin(&self) -> External<Builtin> {
        self.0.clone().into_builtin().into()
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn clear(&self, principal: Option<Utf16String>) -> External<Job> {
        clearing([self.0.clear(principal.map(|text| Key::of_text(&text)))])
    }

    #[napi(catch_unwind)]
    pub fn stats(&self, now: f64) -> String {
        json(&self.0.entries.stats(now as u64))
    }
}

fn clearing(parts: impl IntoIterator<Item = Pending<()>> + 'static) -> External<Job> {
    Job::of(async |_| {
        for cleared in parts {
            cleared.await.map_err(|error| Refusal::store_unavailable("cache", &error))?;
        }
        Ok(String::new())
    })
}
