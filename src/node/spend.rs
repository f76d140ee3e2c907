//! The unsaved part of a spend record, which its middleware share.

use std::rc::Rc;
use std::time::Instant;

use futures_lite::future::block_on;
use napi::Result;
use napi::bindgen_prelude::External;
use napi_derive::napi;

use super::jobs::Job;
use super::parse;
use super::stores::StoreHandle;
use crate::engine::Builtin;
use crate::policies::spend::{Book, Query, Spend};

#[napi]
pub struct NativeSpendBook(Rc<Book>);

#[napi]
impl NativeSpendBook {
    #[napi(constructor, catch_unwind, ts_args_type = "store: Handle<'store'>, name: string")]
    pub fn new(store: &StoreHandle, name: String) -> Self {
        Self(Rc::new(Book::new(Rc::clone(store), &name)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'builtin'>")]
    pub fn builtin(&self, options: String) -> Result<External<Builtin>> {
        Ok(Spend::builtin(parse(&options)?, self.0.clone())?.into())
    }

    #[napi(catch_unwind)]
    pub fn is_saved(&self) -> bool {
        self.0.is_saved()
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn save(&self) -> External<Job> {
        let book = self.0.clone();
        Job::of(async move |host| book.save(&|| host.now()).await.map(|()| String::new()))
    }

    /// Blocks the thread, for a process that is exiting. The store must not need the event loop.
    #[napi(catch_unwind)]
    pub fn save_blocking(&self, now: f64) -> Result<()> {
        let started_at = Instant::now();
        Ok(block_on(self.0.save(&|| now as u64 + started_at.elapsed().as_millis() as u64))?)
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn report(&self, query: String) -> Result<External<Job>> {
        let (book, query): (_, Query) = (self.0.clone(), parse(&query)?);
        Ok(Job::of(async move |host| book.report(&query, &|| host.now()).await))
    }
}
