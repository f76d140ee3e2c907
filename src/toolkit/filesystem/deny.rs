//! The paths beneath a root that no tool may touch. The globs work like the lines of a `.gitignore`.

use std::path::{Component, Path};
use std::sync::{Arc, LazyLock};

use globset::GlobBuilder;
use regex::bytes::RegexSet;

use super::spelling::push_folded;

/// Stands for [`DEFAULT_GLOBS`] in a list.
const DEFAULTS: &str = "...";

const DEFAULT_GLOBS: &[&str] = &[
    // Their hooks and settings run code, and their history holds every secret that was ever committed.
    ".{git,hg,svn}",
    ".env{,rc,~,.*,-*,_*}",
    "*.env",
    "!.env*{example,sample,template,dist}",
    "!{,*.}{example,sample,template}.env",
    "*.{pem,key,p8,p12,pfx,ppk,jks,keystore}",
    "id_{rsa,dsa,ecdsa,ed25519}*",
    "!id_*.pub",
    ".{ssh,gnupg,aws,azure,kube}",
    ".{netrc,npmrc,pypirc,pgpass,htpasswd,git-credentials,vault-token}",
    "_netrc",
    "{,.,*_}credentials.{json,toml}",
    "{service-account,service_account,client_secret}*.json",
    "*.tfstate{,.backup}",
    "**/.docker/config.json",
    "**/.config/{gcloud,gh}",
];

pub struct DenyList {
    globs: RegexSet,
    /// For each glob, whether it starts with `!`.
    is_exception: Vec<bool>,
}

impl DenyList {
    pub fn standard() -> Arc<Self> {
        static STANDARD: LazyLock<Arc<DenyList>> =
            LazyLock::new(|| Arc::new(DenyList::new(&[DEFAULTS.into()]).expect("the default globs are valid")));
        STANDARD.clone()
    }

    pub fn new(globs: &[String]) -> Result<Self, String> {
        let mut all = Vec::new();
        for glob in globs {
            if glob == DEFAULTS { all.extend(DEFAULT_GLOBS) } else { all.push(glob.as_str()) }
        }
        let expressions = all.iter().map(|glob| expression_of(glob).map_err(|problem| format!("{glob:?} {problem}")));
        let globs = RegexSet::new(expressions.collect::<Result<Vec<_>, _>>()?).map_err(|_| "is too long")?;
        Ok(Self { globs, is_exception: all.iter().map(|glob| glob.starts_with('!')).collect() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    /// Whether `path`, which is relative to the root, or a directory above it is denied.
    pub(super) fn covers(&self, path: &Path) -> bool {
        self.enter(path).is_none()
    }

    /// Prepares to judge the names in a directory, unless it is denied itself.
    pub(super) fn enter(&self, dir: &Path) -> Option<FoldedDir> {
        let mut folded = FoldedDir(String::new());
        for part in dir.components() {
            let Component::Normal(name) = part else { continue };
            push_folded(&mut folded.0, &name.to_string_lossy());
            if self.matches(&folded.0) {
                return None;
            }
            folded.0.push('/');
        }
        Some(folded)
    }

    pub(super) fn covers_name(&self, FoldedDir(path): &mut FoldedDir, name: &str) -> bool {
        let len = path.len();
        push_folded(path, name);
        let is_denied = self.matches(path);
        path.truncate(len);
        is_denied
    }

    /// The last glob that matches decides.
    fn matches(&self, path: &str) -> bool {
        self.globs.is_match(path.as_bytes())
            && self.globs.matches(path.as_bytes()).iter().next_back().is_some_and(|last| !self.is_exception[last])
    }
}

/// The path of a directory that is not denied, in the spelling that the globs are matched with.
pub(super) struct FoldedDir(String);

fn expression_of(glob: &str) -> Result<String, String> {
    let glob = glob.strip_prefix('!').unwrap_or(glob).trim_end_matches('/');
    let mut folded = String::from(if glob.contains('/') { "" } else { "**/" });
    for name in glob.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." || name.contains('\\') {
            return Err("must be a path beneath the root, with / between its names".into());
        }
        push_folded(&mut folded, name);
        folded.push('/');
    }
    if matches!(glob, "" | ".") {
        return Err("names no file".into());
    }
    let built = GlobBuilder::new(folded.trim_end_matches('/')).literal_separator(true).empty_alternates(true).build();
    // A name may hold a line break.
    built.map(|glob| format!("(?s){}", glob.regex())).map_err(|error| format!("is not a glob: {}", error.kind()))
}
