//! The file tools: list, read, write and edit, beneath one directory and nowhere else.

mod edit;
mod error;
mod folder;
mod list;
mod queue;
mod read;
mod root;
mod walk;
mod write;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

pub use edit::Edit;
pub use error::FileError;
pub use folder::Kind;
pub use list::{ListRequest, Page};
pub use queue::{Access, Stop, in_order};
pub use read::{Content, DEFAULT_MAX_READ_BYTES, Range, TextFile, read};
pub use root::{Root, Sandbox};
pub use walk::Walk;

use crate::engine::Refusal;

pub struct Filesystem {
    root: Root,
    max_read_bytes: usize,
    /// The latest listing that has pages left, so that its next page need not read and sort its directories again.
    unfinished: Mutex<Option<list::Unfinished>>,
}

impl Filesystem {
    pub fn new(root_directory: &Path, max_read_bytes: Option<usize>) -> Result<Self, Refusal> {
        let root = Root::new(root_directory).map_err(|error| {
            Refusal::invalid_option(format!("filesystem: `rootDirectory` {root_directory:?} {error}"))
        })?;
        Ok(Self {
            root,
            max_read_bytes: max_read_bytes.unwrap_or(DEFAULT_MAX_READ_BYTES),
            unfinished: Mutex::default(),
        })
    }

    pub async fn list(self: Arc<Self>, request: ListRequest) -> Result<Page, Refusal> {
        self.run(Access::Read, request.dir_path.clone(), move |this, sandbox, _, stop| {
            let unfinished = || this.unfinished.lock().unwrap_or_else(PoisonError::into_inner);
            let earlier = unfinished().take();
            let (page, rest) = list::page(sandbox, request, earlier, this.max_read_bytes, stop)?;
            *unfinished() = rest;
            Ok(page)
        })
        .await
    }

    pub async fn read(self: Arc<Self>, path: String, range: Range) -> Result<Content, Refusal> {
        self.run(Access::Read, path, move |this, sandbox, path, stop| {
            read(sandbox, path, range, this.max_read_bytes, stop)
        })
        .await
    }

    pub async fn write(self: Arc<Self>, path: String, content: String) -> Result<String, Refusal> {
        self.run(Access::Write, path, move |_, sandbox, path, stop| {
            write::write(sandbox, path, content.as_bytes(), stop)?;
            Ok(format!("Wrote {} to {path}.", counted(content.len(), "byte")))
        })
        .await
    }

    pub async fn edit(self: Arc<Self>, path: String, edits: Vec<Edit>) -> Result<String, Refusal> {
        self.run(Access::Write, path, move |_, sandbox, path, stop| {
            let replaced = write::rewrite(sandbox, path, stop, |content| edit::apply(content, &edits, stop))?;
            Ok(format!("Applied {} to {path} ({}).", counted(edits.len(), "edit"), counted(replaced, "replacement")))
        })
        .await
    }

    async fn run<T: Send + 'static>(
        self: Arc<Self>,
        access: Access,
        path: String,
        work: impl FnOnce(&Self, &Sandbox, &str, &Stop) -> Result<T, FileError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let this = self.clone();
        in_order(self.root.path(), access, move |stop| {
            this.root.open().and_then(|sandbox| work(&this, &sandbox, &path, stop)).map_err(|error| error.about(&path))
        })
        .await
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
