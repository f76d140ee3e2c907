//! The limits of a tree of sub-agents, and their tasks.

use std::cell::RefCell;
use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::{External, Utf16String};
use napi_derive::napi;
use serde::Deserialize;

use super::approval::key_of;
use super::jobs::Job;
use super::stores::StoreHandle;
use super::{json, parse};
use crate::store::{Key, Millis};
use crate::toolkit::delegation::{Ending, Lineage, Runner, TaskRef, Wanted, collect};
use crate::toolkit::ledger::Ledger;

#[napi]
pub struct NativeLineage(Lineage);

#[napi]
impl NativeLineage {
    #[napi(constructor, catch_unwind)]
    pub fn new(parent: Option<&NativeLineage>, limits: String, used: u32) -> Result<Self> {
        Ok(Self(Lineage::new(parent.map(|parent| &parent.0), parse(&limits)?, used.into())))
    }

    /// Gives the refusal, if there is one.
    #[napi(catch_unwind)]
    pub fn spend(&self) -> Option<String> {
        self.0.spend().err()
    }

    #[napi(catch_unwind)]
    pub fn refund(&self) {
        self.0.refund();
    }

    #[napi(catch_unwind)]
    pub fn used(&self) -> f64 {
        self.0.used() as f64
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Options {
    name: String,
    ttl_ms: Millis,
    lease_ms: Millis,
}

impl Options {
    pub(super) fn ledger(&self, store: &StoreHandle) -> Ledger {
        Ledger { store: Rc::clone(store), name: self.name.clone(), ttl_ms: self.ttl_ms, lease_ms: self.lease_ms }
    }

    fn task(&self, store: &StoreHandle, principal: Key, id: &str) -> TaskRef {
        TaskRef::new(self.ledger(store), principal, id)
    }
}

/// One task id. After `begin`, and until `end`, this object is the task's runner.
#[napi]
pub struct NativeTask {
    task: TaskRef,
    runner: Rc<RefCell<Option<Rc<Runner>>>>,
}

#[napi]
impl NativeTask {
    #[napi(
        constructor,
        catch_unwind,
        ts_args_type = "options: string, store: Handle<'store'>, principal: string | undefined, id: string"
    )]
    pub fn new(options: String, store: &StoreHandle, principal: Option<Utf16String>, id: String) -> Result<Self> {
        Ok(Self { task: parse::<Options>(&options)?.task(store, key_of(principal), &id), runner: Rc::default() })
    }

    /// The job gives a `Continuation` as JSON.
    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn continuation(&self, has_instructions: bool) -> External<Job> {
        let task = self.task.clone();
        Job::of(async move |host| Ok(json(&task.continuation(&*host, has_instructions).await?)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn begin(&self, label: Option<String>, progress: String) -> External<Job> {
        let (task, runner) = (self.task.clone(), self.runner.clone());
        Job::of(async move |host| {
            runner.replace(Some(Rc::new(task.begin(&*host, label, progress).await?)));
            Ok(String::new())
        })
    }

    /// The job ends when the task is asked to stop. Abort it once the task has ended.
    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn attend(&self) -> External<Job> {
        let runner = self.runner();
        Job::of(async move |host| {
            runner.attend(&*host).await;
            Ok(String::new())
        })
    }

    /// The job gives a `Saving` as JSON.
    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn save(&self, text: String, is_change: bool) -> External<Job> {
        let runner = self.runner();
        Job::of(async move |host| Ok(json(&runner.save(&*host, text, is_change).await)))
    }

    #[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
    pub fn end(&self, ending: String, progress: Option<String>, persist: bool) -> Result<External<Job>> {
        let runner = self.runner();
        self.runner.take();
        let ending: Ending = parse(&ending)?;
        Ok(Job::of(async move |host| runner.end(&*host, ending, progress, persist).await.map(|()| String::new())))
    }

    fn runner(&self) -> Rc<Runner> {
        self.runner.borrow().clone().expect("the task has begun and not ended")
    }
}

/// The job gives a `Collection` as JSON.
#[napi(
    catch_unwind,
    ts_args_type = "options: string, principal: string | undefined, tasks: [string, Handle<'store'> | undefined][], wanted: string",
    ts_return_type = "Handle<'job'>"
)]
pub fn collect_tasks(
    options: String,
    principal: Option<Utf16String>,
    tasks: Vec<(String, Option<&StoreHandle>)>,
    wanted: String,
) -> Result<External<Job>> {
    let (options, wanted, principal) = (parse::<Options>(&options)?, parse::<Wanted>(&wanted)?, key_of(principal));
    let tasks: Vec<_> = tasks.iter().map(|(id, store)| store.map(|store| options.task(store, principal, id))).collect();
    Ok(Job::of(async move |host| Ok(json(&collect(&*host, &tasks, wanted).await))))
}
