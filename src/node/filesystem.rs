//! The file tools. Each export gives a job, whose place in the order is taken when it starts.

use std::path::Path;
use std::sync::Arc;

use napi::Result;
use napi::bindgen_prelude::External;
use napi_derive::napi;

use super::jobs::Job;
use super::{json, parse};
use crate::toolkit::filesystem::{Audience, Content, Filesystem};

type FilesystemHandle = External<Arc<Filesystem>>;

/// `T` and the text, or `I` and the image as JSON.
pub(super) fn encode(content: Content) -> String {
    let (tag, mut text) = match content {
        Content::Text(text) => ('T', text),
        Content::Image(image) => ('I', json(&image)),
    };
    text.insert(0, tag);
    text
}

#[napi(catch_unwind, ts_return_type = "Handle<'filesystem'>")]
pub fn open_filesystem(
    root_directory: String,
    max_read_bytes: Option<u32>,
    deny: Option<Vec<String>>,
) -> Result<FilesystemHandle> {
    let filesystem =
        Filesystem::new(Path::new(&root_directory), max_read_bytes.map(|bytes| bytes as usize), deny.as_deref())?;
    Ok(Arc::new(filesystem).into())
}

/// The job gives the page as JSON, followed by its paths.
#[napi(catch_unwind, ts_args_type = "files: Handle<'filesystem'>, request: string", ts_return_type = "Handle<'job'>")]
pub fn list_files(files: &FilesystemHandle, request: String) -> Result<External<Job>> {
    let work = Arc::clone(files).list(parse(&request)?);
    Ok(Job::of(async |_| work.await.map(|page| json(&page) + &page.paths)))
}

#[napi(catch_unwind, ts_args_type = "files: Handle<'filesystem'>, request: string", ts_return_type = "Handle<'job'>")]
pub fn find_files(files: &FilesystemHandle, request: String) -> Result<External<Job>> {
    let work = Arc::clone(files).find(parse(&request)?);
    Ok(Job::of(async |_| work.await))
}

#[napi(catch_unwind, ts_args_type = "files: Handle<'filesystem'>, request: string", ts_return_type = "Handle<'job'>")]
pub fn search_files(files: &FilesystemHandle, request: String) -> Result<External<Job>> {
    let work = Arc::clone(files).search(parse(&request)?);
    Ok(Job::of(async |_| work.await))
}

#[napi(
    catch_unwind,
    ts_args_type = "files: Handle<'filesystem'>, path: string, range: string",
    ts_return_type = "Handle<'job'>"
)]
pub fn read_file(files: &FilesystemHandle, path: String, range: String) -> Result<External<Job>> {
    let work = Arc::clone(files).read(path, parse(&range)?);
    Ok(Job::of(async |_| work.await.map(encode)))
}

#[napi(
    catch_unwind,
    ts_args_type = "files: Handle<'filesystem'>, path: string, content: string, isProgram: boolean",
    ts_return_type = "Handle<'job'>"
)]
pub fn write_file(files: &FilesystemHandle, path: String, content: String, is_program: bool) -> External<Job> {
    let work = Arc::clone(files).write(path, content, if is_program { Audience::Program } else { Audience::Model });
    Job::of(async |_| work.await)
}

#[napi(catch_unwind, ts_args_type = "files: Handle<'filesystem'>, path: string", ts_return_type = "Handle<'job'>")]
pub fn file_version(files: &FilesystemHandle, path: String) -> External<Job> {
    let work = Arc::clone(files).version(path);
    Job::of(async |_| work.await)
}

#[napi(
    catch_unwind,
    ts_args_type = "files: Handle<'filesystem'>, path: string, edits: string",
    ts_return_type = "Handle<'job'>"
)]
pub fn edit_file(files: &FilesystemHandle, path: String, edits: String) -> Result<External<Job>> {
    let work = Arc::clone(files).edit(path, parse(&edits)?);
    Ok(Job::of(async |_| work.await))
}
