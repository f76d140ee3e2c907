//! The file tools: list, search, read, write and edit, beneath one directory and nowhere else.

mod deny;
mod edit;
mod error;
mod find;
mod folder;
mod grep;
mod hard_links;
mod ignored;
mod list;
mod queue;
mod read;
mod report;
mod root;
mod search;
mod selection;
mod spelling;
mod walk;
mod write;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

pub use deny::DenyList;
pub use edit::Edit;
pub use error::FileError;
pub use folder::Kind;
pub use list::{ListRequest, Page};
pub use queue::{Access, Stop, in_order};
pub use read::{Content, DEFAULT_MAX_READ_BYTES, Range, TextFile, read};
pub use root::{Root, Sandbox};
pub use search::SearchRequest;
pub use selection::Scope;
pub use walk::Walk;

use crate::engine::Refusal;

/// The most that a program gets from one call.
const MAX_WHOLE_BYTES: usize = 16 << 20;
const TOO_LARGE_FOR_A_PROGRAM: FileError =
    FileError::TooLarge { purpose: "to get at once, without `limit`", limit: MAX_WHOLE_BYTES };

/// Who reads a result.
#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Audience {
    /// Gets a page at a time, with notices.
    #[default]
    Model,
    /// Would take a page for the whole and a notice for content, so it gets all that it asked for, or an error.
    Program,
}

pub struct Filesystem {
    root: Root,
    max_read_bytes: usize,
    /// The latest listing that has pages left, so that its next page need not read and sort its directories again.
    unfinished: Mutex<Option<list::Unfinished>>,
}

impl Filesystem {
    pub fn new(root_directory: &Path, max_read_bytes: Option<usize>, deny: Option<&[String]>) -> Result<Self, Refusal> {
        let deny = deny.map_or_else(|| Ok(DenyList::standard()), |globs| DenyList::new(globs).map(Arc::new));
        let deny = deny.map_err(|problem| Refusal::invalid_option(format!("filesystem: `deny` {problem}")))?;
        let root = Root::new(root_directory, deny).map_err(|error| {
            Refusal::invalid_option(format!("filesystem: `rootDirectory` {root_directory:?} {error}"))
        })?;
        Ok(Self {
            root,
            max_read_bytes: max_read_bytes.unwrap_or(DEFAULT_MAX_READ_BYTES),
            unfinished: Mutex::default(),
        })
    }

    pub async fn list(self: Arc<Self>, request: ListRequest) -> Result<Page, Refusal> {
        self.run(Access::Read, request.dir_path.clone(), move |this, sandbox, path, stop| {
            let unfinished = || this.unfinished.lock().unwrap_or_else(PoisonError::into_inner);
            let earlier = unfinished().take();
            let (page, rest) = list::page(sandbox, request, earlier, this.max_read_bytes, stop)
                .map_err(|error| read::with_hint(error, sandbox, path, stop))?;
            *unfinished() = rest;
            Ok(page)
        })
        .await
    }

    pub async fn find(self: Arc<Self>, scope: Scope) -> Result<String, Refusal> {
        self.run(Access::Read, or_root(&scope.dir_path), move |this, sandbox, path, stop| {
            find::find(sandbox, &scope, this.max_read_bytes, stop)
                .map_err(|error| read::with_hint(error, sandbox, path, stop))
        })
        .await
    }

    pub async fn search(self: Arc<Self>, request: SearchRequest) -> Result<String, Refusal> {
        self.run(Access::Read, or_root(&request.scope.dir_path), move |this, sandbox, path, stop| {
            search::search(sandbox, &request, this.max_read_bytes, stop)
                .map_err(|error| read::with_hint(error, sandbox, path, stop))
        })
        .await
    }

    pub async fn read(self: Arc<Self>, path: String, range: Range) -> Result<Content, Refusal> {
        self.run(Access::Read, path, move |this, sandbox, path, stop| {
            read(sandbox, path, range, this.max_read_bytes, stop)
        })
        .await
    }

    pub async fn write(
        self: Arc<Self>,
        path: String,
        mut content: String,
        audience: Audience,
    ) -> Result<String, Refusal> {
        self.run(Access::Write, path, move |_, sandbox, path, stop| {
            // Reading hid the mark from the program, which must not lose it by writing back what it read.
            if audience == Audience::Program && !content.starts_with('\u{feff}') && write::has_bom(sandbox, path, stop)
            {
                content.insert(0, '\u{feff}');
            }
            // The search reads the directory, so it is made only for names that are often copied wrongly.
            let is_easily_mistaken = !path.is_ascii() || path.contains([' ', '\'']);
            let twin = is_easily_mistaken.then(|| spelling::look_alike(sandbox, path, stop)).flatten();
            write::write(sandbox, path, content.as_bytes(), stop)?;
            let note = twin.map(|twin| format!(" It is a new file, beside {}.", spelling::spelled_out(&twin)));
            Ok(format!("Wrote {} to {path}.{}", counted(content.len(), "byte"), note.unwrap_or_default()))
        })
        .await
    }

    /// Changes whenever the content of the file does, or the file comes or goes.
    pub async fn version(self: Arc<Self>, path: String) -> Result<String, Refusal> {
        self.run(Access::Read, path, |_, sandbox, path, stop| write::version(sandbox, path, stop)).await
    }

    pub async fn edit(self: Arc<Self>, path: String, edits: Vec<Edit>) -> Result<String, Refusal> {
        self.run(Access::Write, path, move |_, sandbox, path, stop| {
            let replaced = write::rewrite(sandbox, path, stop, |content| edit::apply(content, &edits, stop))
                .map_err(|error| read::with_hint(error, sandbox, path, stop))?;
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

fn or_root(dir_path: &str) -> String {
    if dir_path.is_empty() { "." } else { dir_path }.into()
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
