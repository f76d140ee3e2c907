//! The checkpoint of one run of an agent.

use std::cell::RefCell;
use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::{External, Utf16String};
use napi_derive::napi;

use super::approval::key_of;
use super::delegation::Options;
use super::jobs::Job;
use super::stores::StoreHandle;
use super::{json, parse};
use crate::store::Key;
use crate::toolkit::delegation::{Checkpoint, Driver, Milestone};

/// After a `claim` of a run that has not finished, and until `release`, this object is the run's driver.
#[napi]
pub struct NativeCheckpoint {
    checkpoint: Checkpoint,
    driver: Rc<RefCell<Option<Rc<Driver>>>>,
}

#[napi]
impl NativeCheckpoint {
    #[napi(
        constructor,
        catch_unwind,
        ts_args_type = "options: string, store: Handle<'store'>, principal: string | undefined, id: string"
    )]
    pub fn new(options: String, store: &StoreHandle, principal: Option<Utf16String>, id: Utf16String) -> Result<Self> {
        let ledger = parse::<Options>(&options)?.ledger(store);
        Ok(Self { checkpoint: Checkpoint::new(ledger, key_of(principal), Key::of_text(&id)), driver: Rc::default() })
    }

    /// `input` is a digest. The job gives the saved texts as JSON.
    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn claim(&self, input: String) -> External<Job> {
        let (checkpoint, slot) = (self.checkpoint.clone(), self.driver.clone());
        Job::of(async move |host| {
            let (progress, driver) = checkpoint.claim(&*host, &input).await?;
            slot.replace(driver.map(Rc::new));
            Ok(json(&progress))
        })
    }

    /// The job ends only when it is aborted.
    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn attend(&self) -> External<Job> {
        let driver = self.driver();
        Job::of(async move |host| driver.attend(&*host).await)
    }

    /// The job gives a `Saving` as JSON.
    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn save(&self, text: String, is_change: bool, milestone: String) -> Result<External<Job>> {
        let (driver, milestone) = (self.driver(), parse::<Milestone>(&milestone)?);
        Ok(Job::of(async move |host| Ok(json(&driver.save(&*host, &text, is_change, &milestone).await?))))
    }

    #[napi(catch_unwind)]
    pub fn release(&self) {
        self.driver.take();
    }

    fn driver(&self) -> Rc<Driver> {
        self.driver.borrow().clone().expect("the run has been claimed and not released")
    }
}
