//! Makes the built-ins of the model call from their options, which arrive as JSON.

use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::{External, Uint32Array, Utf16String};
use napi_derive::napi;

use super::jobs::Job;
use super::stores::StoreHandle;
use super::{json, parse};
use crate::engine::{Builtin, Refusal, to_utf8};
use crate::policies::budget::Budget;
use crate::policies::cache::Cache;
use crate::policies::circuit_breaker::CircuitBreaker;
use crate::policies::fallback::Fallback;
use crate::policies::logging::Logging;
use crate::policies::rate_limit::RateLimit;
use crate::policies::redaction::Redaction;
use crate::policies::retry::Retry;
use crate::policies::timeout::Timeout;
use crate::store::Key;

#[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
pub fn logging(options: String) -> Result<External<Builtin>> {
    Ok(Builtin { observer: Some(Rc::new(parse::<Logging>(&options)?)), ..Builtin::default() }.into())
}

#[napi(catch_unwind, ts_args_type = "options: string, store: Handle<'store'>", ts_return_type = "Handle<'builtin'>")]
pub fn rate_limit(options: String, store: &StoreHandle) -> Result<External<Builtin>> {
    Ok(Builtin { gate: Some(Rc::new(RateLimit::new(parse(&options)?, Rc::clone(store)))), ..Builtin::default() }.into())
}

#[napi(catch_unwind, ts_args_type = "options: string, store: Handle<'store'>", ts_return_type = "Handle<'builtin'>")]
pub fn budget(options: String, store: &StoreHandle) -> Result<External<Builtin>> {
    Ok(Builtin::model(Rc::new(Budget::new(parse(&options)?, Rc::clone(store)))).into())
}

#[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
pub fn retry(options: String) -> Result<External<Builtin>> {
    Ok(Builtin::model(Rc::new(parse::<Retry>(&options)?)).into())
}

#[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
pub fn fallback(options: String) -> Result<External<Builtin>> {
    Ok(Builtin::model(Rc::new(parse::<Fallback>(&options)?)).into())
}

#[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
pub fn circuit_breaker(options: String) -> Result<External<Builtin>> {
    Ok(Builtin::model(Rc::new(parse::<CircuitBreaker>(&options)?)).into())
}

#[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
pub fn timeout(options: String) -> Result<External<Builtin>> {
    Ok(parse::<Timeout>(&options)?.into_builtin().into())
}

#[napi]
pub struct NativeCache(Rc<Cache>);

#[napi]
impl NativeCache {
    #[napi(constructor, catch_unwind, ts_args_type = "options: string, store: Handle<'store'>")]
    pub fn new(options: String, store: &StoreHandle) -> Result<Self> {
        Ok(Self(Rc::new(Cache::new(parse(&options)?, Rc::clone(store)))))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
    pub fn builtin(&self) -> External<Builtin> {
        Builtin::model(self.0.clone()).into()
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn clear(&self) -> External<Job> {
        let cleared = self.0.clear();
        Job::of(async |_| {
            cleared.await.map(|()| String::new()).map_err(|error| Refusal::store_unavailable("cache", &error))
        })
    }

    #[napi(catch_unwind)]
    pub fn stats(&self, now: f64) -> String {
        json(&self.0.stats(now as u64))
    }
}

#[napi(object, object_from_js = false)]
pub struct Findings {
    pub spans: Uint32Array,
    pub placeholders: String,
}

#[napi]
pub struct NativeRedaction(Rc<Redaction>);

#[napi]
impl NativeRedaction {
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String) -> Result<Self> {
        Ok(Self(Rc::new(Redaction::new(parse(&options)?)?)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
    pub fn builtin(&self) -> External<Builtin> {
        Builtin::model(self.0.clone()).into()
    }

    /// A lone surrogate becomes U+FFFD, which has the same length, so the spans fit the original.
    #[napi(catch_unwind)]
    pub fn scan(&self, principal: Utf16String, texts: Utf16String) -> Option<Findings> {
        let found = self.0.scan(Key::of_text(&principal), &to_utf8(&texts));
        (!found.spans.is_empty()).then(|| Findings { spans: found.spans.into(), placeholders: found.placeholders })
    }
}
