//! Finds skills and reads their files.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::rc::Rc;

use napi::Result;
use napi::bindgen_prelude::External;
use napi_derive::napi;

use super::filesystem::encode;
use super::jobs::Job;
use super::{json, parse};
use crate::engine::Refusal;
use crate::store::runtime::unblock;
use crate::toolkit::skills::Catalogue;

/// Empty until its skills have been discovered.
type CatalogueHandle = External<Rc<OnceCell<Catalogue>>>;

#[napi(catch_unwind, ts_return_type = "Handle<'catalogue'>")]
pub fn skill_catalogue() -> CatalogueHandle {
    External::new(Rc::default())
}

/// Fills the catalogue, and gives its skills and warnings as JSON.
#[napi(catch_unwind, ts_args_type = "catalogue: Handle<'catalogue'>, paths: string")]
pub fn discover_skills_now(catalogue: &CatalogueHandle, paths: String) -> Result<String> {
    let paths: Vec<PathBuf> = parse(&paths)?;
    Ok(json(catalogue.get_or_init(|| Catalogue::discover(&paths))))
}

/// The same, off the JavaScript thread.
#[napi(catch_unwind, ts_args_type = "catalogue: Handle<'catalogue'>, paths: string", ts_return_type = "Handle<'job'>")]
pub fn discover_skills(catalogue: &CatalogueHandle, paths: String) -> Result<External<Job>> {
    let (catalogue, paths): (_, Vec<PathBuf>) = (Rc::clone(catalogue), parse(&paths)?);
    Ok(Job::of(async move |_| {
        let found = unblock(move || Catalogue::discover(&paths)).await;
        let found = found.map_err(|error| Refusal::new("INTERNAL", error.to_string()))?;
        Ok(json(catalogue.get_or_init(|| found)))
    }))
}

#[napi(
    catch_unwind,
    ts_args_type = "catalogue: Handle<'catalogue'>, name: string, file: string, range: string",
    ts_return_type = "Handle<'job'>"
)]
pub fn use_skill(catalogue: &CatalogueHandle, name: String, file: String, range: String) -> Result<External<Job>> {
    let (catalogue, range) = (Rc::clone(catalogue), parse(&range)?);
    Ok(Job::of(async move |_| {
        catalogue.get().expect("the tool is made after discovery").use_skill(&name, file, range).await.map(encode)
    }))
}
