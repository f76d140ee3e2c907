//! The budget and the rate limiter, which can be asked about a key outside a call.

use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::{External, Utf16String};
use napi_derive::napi;

use super::jobs::Job;
use super::stores::StoreHandle;
use super::{json, parse};
use crate::engine::Builtin;
use crate::policies::budget::Budget;
use crate::policies::rate_limit::RateLimit;
use crate::store::Key;

fn key_of(text: Option<Utf16String>) -> Key {
    text.map(|text| Key::of_text(&text)).unwrap_or_default()
}

#[napi]
pub struct NativeBudget(Budget);

#[napi]
impl NativeBudget {
    #[napi(constructor, catch_unwind, ts_args_type = "options: string, store: Handle<'store'>")]
    pub fn new(options: String, store: &StoreHandle) -> Result<Self> {
        Ok(Self(Budget::new(parse(&options)?, Rc::clone(store))?))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
    pub fn builtin(&self) -> External<Builtin> {
        self.0.clone().into_builtin().into()
    }

    /// Ends with the key's status, and the thresholds that the change has reached.
    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn adjust(&self, key: Option<Utf16String>, limits: String, change: String) -> Result<External<Job>> {
        let (budget, key, limits, change) = (self.0.clone(), key_of(key), parse(&limits)?, parse(&change)?);
        Ok(Job::of(async move |host| Ok(json(&budget.adjust(&*host, key, limits, change).await?))))
    }
}

#[napi]
pub struct NativeRateLimit(Rc<RateLimit>);

#[napi]
impl NativeRateLimit {
    #[napi(constructor, catch_unwind, ts_args_type = "options: string, store: Handle<'store'>")]
    pub fn new(options: String, store: &StoreHandle) -> Result<Self> {
        Ok(Self(Rc::new(RateLimit::new(parse(&options)?, Rc::clone(store))?)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
    pub fn builtin(&self) -> External<Builtin> {
        self.0.clone().into_builtin().into()
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn status(&self, key: Option<Utf16String>, requests: Option<f64>, tokens: Option<f64>) -> External<Job> {
        let (limiter, key) = (self.0.clone(), key_of(key));
        Job::of(async move |host| Ok(json(&limiter.status(&*host, key, requests, tokens).await?)))
    }
}
