//! The inspections that guardrails run beside a call.

use std::rc::Rc;

use napi::bindgen_prelude::External;
use napi_derive::napi;

use super::jobs::Job;
use crate::engine::{Plan, Refusal};
use crate::policies::guardrail::inspect;

#[napi(catch_unwind, ts_return_type = "Handle<'job'>")]
pub fn inspection(#[napi(ts_arg_type = "Handle<'plan'>")] plan: &External<Rc<Plan>>) -> External<Job> {
    let plan = Rc::clone(plan);
    Job::of(async move |host| {
        let inspected = inspect(&*host, &plan).await;
        inspected.map(|()| String::new()).map_err(|_| Refusal::new("INTERNAL", "A guardrail could not inspect a text"))
    })
}
