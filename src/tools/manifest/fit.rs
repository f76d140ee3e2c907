//! Whether a middleware that was written for one toolset can stand over another.

use serde_json::Value;

use super::catalog::{Command, Shape};

/// Why `actual` cannot take the place of `expected`. It may add commands, errors and optional arguments.
pub fn misfit(expected: &Shape, actual: &Shape) -> Option<String> {
    if expected.name != actual.name {
        return Some(format!("it is for \"{}\", but \"{}\" is beneath it", expected.name, actual.name));
    }
    expected.commands.iter().find_map(|wanted| {
        let path = wanted.path.join(" ");
        match actual.commands.iter().find(|command| command.path == wanted.path) {
            Some(found) => command_misfit(wanted, found).map(|why| format!("in the command `{path}`, {why}")),
            None => Some(format!("what is beneath it has no command `{path}`")),
        }
    })
}

fn command_misfit(wanted: &Command, found: &Command) -> Option<String> {
    let has_all = |a: &Command, b: &Command| a.outputs.iter().all(|output| b.outputs.contains(output));
    if wanted.stdin != found.stdin || !has_all(wanted, found) || !has_all(found, wanted) {
        return Some("stdin or the outputs differ".into());
    }
    if let Some(path) = difference(&wanted.parameters, &found.parameters) {
        return Some(format!("the parameters differ{}", at(&path)));
    }
    match (&wanted.result, &found.result) {
        (Some(_), None) => return Some("there is no declared result".into()),
        (Some(wanted), Some(found)) => {
            if let Some(path) = difference(wanted, found) {
                return Some(format!("the result differs{}", at(&path)));
            }
        }
        (None, _) => {}
    }
    wanted.errors.iter().find_map(|(name, payload)| match found.errors.get(name) {
        Some(other) => difference(payload, other).map(|path| format!("the error `{name}` differs{}", at(&path))),
        None => Some(format!("there is no error `{name}`")),
    })
}

fn at(path: &[&str]) -> String {
    if path.is_empty() { String::new() } else { format!(" at `{}`", path.join(".")) }
}

/// Where two JSON Schemas first differ in their types, or in a field that one side needs and the other lacks.
fn difference<'a>(wanted: &'a Value, found: &'a Value) -> Option<Vec<&'a str>> {
    if wanted["type"] != found["type"] {
        return Some(Vec::new());
    }
    if wanted["items"].is_object() {
        return difference(&wanted["items"], &found["items"]);
    }
    let mut fields = wanted["properties"].as_object().into_iter().flatten();
    let changed = fields.find_map(|(key, field)| {
        let inner = found["properties"].get(key).map_or(Some(Vec::new()), |other| difference(field, other))?;
        Some([vec![key.as_str()], inner].concat())
    });
    changed.or_else(|| required(found).find(|key| !required(wanted).any(|known| known == *key)).map(|key| vec![key]))
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}
