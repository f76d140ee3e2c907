//! Names that differ in their bytes, and that a file system or a reader takes for the same.

use std::path::{Component, Path, PathBuf};

use icu_normalizer::ComposingNormalizerBorrowed;

use super::folder::read_names;
use super::{Sandbox, Stop};

/// What macOS ignores in a name, and nobody sees.
fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
}

/// `text` with one character for all that look like it: any space, quote or dash, and accents however they are stored.
pub(super) fn as_seen(text: &str) -> String {
    let plain = |character| match character {
        '\u{2018}' | '\u{2019}' | '\u{2bc}' => '\'',
        '\u{201c}' | '\u{201d}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        other => other,
    };
    let visible = text.chars().filter(|character| !is_invisible(*character));
    ComposingNormalizerBorrowed::new_nfkc().normalize_iter(visible).map(plain).collect()
}

/// Appends one spelling for all the names that some file system takes for `name`. Windows drops final dots and spaces.
pub(super) fn push_folded(out: &mut String, name: &str) {
    let start = out.len();
    if name.is_ascii() {
        out.push_str(name);
        out[start..].make_ascii_lowercase();
    } else {
        let seen = as_seen(name);
        // By way of upper case, so that `ı` and `ß` meet `i` and `ss`. A full-width slash must not become a separator.
        let folded = seen.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
        out.extend(folded.map(|character| if character == '/' { '\u{ff0f}' } else { character }));
    }
    out.truncate(start + out[start..].trim_end_matches(['.', ' ']).len());
}

fn folded(name: &str) -> String {
    let mut out = String::new();
    push_folded(&mut out, name);
    out
}

/// An existing path that looks like `path`, which does not exist. It is never a denied one.
pub(super) fn look_alike(sandbox: &Sandbox, path: &str, stop: &Stop) -> Option<String> {
    let wanted = sandbox.resolve(path).ok()?;
    let mut found = PathBuf::from(".");
    for part in wanted.components() {
        let Component::Normal(name) = part else { continue };
        let exists = sandbox.dir.symlink_metadata(found.join(name)).is_ok();
        found.push(if exists { name.into() } else { name_like(sandbox, &found, &name.to_string_lossy(), stop)? });
    }
    let names: Vec<_> = found.components().skip(1).map(|part| part.as_os_str().to_string_lossy()).collect();
    (found != wanted && sandbox.resolve(&found).is_ok()).then(|| names.join("/"))
}

fn name_like(sandbox: &Sandbox, dir: &Path, name: &str, stop: &Stop) -> Option<PathBuf> {
    let wanted = folded(name);
    let mut alike = Vec::new();
    let note = |each: &str, _| {
        if folded(each) == wanted {
            alike.push(PathBuf::from(each));
        }
        stop.check()
    };
    read_names(&sandbox.dir, dir, note).ok()?;
    alike.into_iter().min()
}

/// Quotes `text` so that a model can copy it, even if it cannot see or type some of its characters.
pub(super) fn spelled_out(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    if quoted.is_ascii() {
        return quoted;
    }
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    format!("{quoted} (in JSON, {})", quoted.encode_utf16().map(escape).collect::<String>())
}
