//! The name and description at the top of a `SKILL.md`. Much of what people write there is not quite YAML.

use serde::Deserialize;

/// How far into the file the frontmatter may reach.
pub(super) const MAX_BYTES: usize = 64 << 10;
/// These two are from the specification.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_YAML_EVENTS: usize = 2000;

pub(super) struct Header {
    pub name: String,
    pub description: String,
    /// Where it departs from the specification. Each completes a sentence that starts with the path.
    pub flaws: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Fields {
    name: Option<String>,
    description: Option<String>,
}

/// The error completes a sentence that starts with the path.
pub(super) fn parse(text: &str, folder_name: &str) -> Result<Header, String> {
    let lines = frontmatter_lines(text)?;
    let strict: Fields = from_yaml(&(lines.join("\n") + "\n")).unwrap_or_default();
    let value = |parsed: Option<String>, key| {
        let value = if parsed.is_some() { parsed } else { field_alone(&lines, key)? };
        Ok::<_, String>(value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty()))
    };
    let name = value(strict.name, "name")?;
    let description = value(strict.description, "description")?.ok_or("has no `description` in its frontmatter")?;

    let mut flaws = Vec::new();
    if name.is_none() {
        flaws.push("has no `name`, so it takes its folder's".into());
    }
    // The catalogue shows a name on one line, and the model has to repeat it exactly.
    let words = name.as_deref().unwrap_or(folder_name).split(|c: char| c.is_whitespace() || c.is_control());
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if name.is_empty() {
        return Err("has an empty name".into());
    }
    if !is_valid_name(&name) {
        flaws.push(format!("has the name {name:?}: use up to {MAX_NAME_CHARS} lowercase letters, digits and hyphens"));
    } else if name != folder_name {
        flaws.push(format!("has the name {name:?}, which differs from its folder's"));
    }
    if description.chars().count() > MAX_DESCRIPTION_CHARS {
        flaws.push(format!("has a `description` of more than {MAX_DESCRIPTION_CHARS} characters"));
    }
    if name.contains(char::REPLACEMENT_CHARACTER) || description.contains(char::REPLACEMENT_CHARACTER) {
        flaws.push("has characters that cannot be read. Save it as UTF-8".into());
    }
    Ok(Header { name, description, flaws })
}

/// The bounds can be tight, because passing one only means that the fields are read one by one.
fn from_yaml(yaml: &str) -> Option<Fields> {
    let mut options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_events: MAX_YAML_EVENTS, max_depth: 16 },
        with_snippet: false,
    };
    options.alias_limits.max_total_replayed_events = MAX_YAML_EVENTS;
    serde_saphyr::from_str_with_options(yaml, options).ok()
}

fn is_valid_name(name: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase());
    name.chars().count() <= MAX_NAME_CHARS && name.split('-').all(is_word)
}

fn frontmatter_lines(text: &str) -> Result<Vec<&str>, String> {
    let mut lines = text.trim_start().lines().flat_map(|line| line.split('\r'));
    if lines.next().map(str::trim_end) != Some("---") {
        return Err("has no frontmatter: it must start with a line of `---`".into());
    }
    let mut inside = Vec::new();
    for line in lines {
        if matches!(line.trim_end(), "---" | "...") {
            return Ok(inside);
        }
        inside.push(line);
    }
    Err(format!("has frontmatter that no line of `---` closes within {MAX_BYTES} bytes"))
}

/// Reads one field apart from the others, whose faults then do not matter: as YAML if it is, or else as plain text.
fn field_alone(lines: &[&str], key: &str) -> Result<Option<String>, String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_blank = |line: &str| line.trim().is_empty();
    let is_comment = |line: &str| line.trim_start().starts_with('#');
    let margin = lines.iter().find(|line| !is_blank(line) && !is_comment(line)).map_or(0, |line| indent(line));
    let found = lines.iter().enumerate().find_map(|(at, line)| {
        let (name, first) = line.split_once(':')?;
        (indent(line) <= margin && name.trim().eq_ignore_ascii_case(key)).then_some((at, first.trim()))
    });
    let Some((at, first)) = found else { return Ok(None) };
    let rest = lines[at + 1..].iter().copied().take_while(|line| is_blank(line) || indent(line) > margin);
    let value: Vec<&str> = [first].into_iter().chain(rest).collect();
    if let Some(Fields { name: text, .. }) = from_yaml(&format!("name: {}\n", value.join("\n"))) {
        return Ok(text);
    }
    let is_block_header = first.starts_with(['|', '>']) && first.len() <= 3;
    let pieces = value[usize::from(is_block_header)..].iter().map(|line| line.trim()).filter(|line| !line.is_empty());
    let text = pieces.collect::<Vec<_>>().join(" ");
    let mut pairs = [('"', '"'), ('\'', '\''), ('[', ']'), ('{', '}')].into_iter();
    match pairs.find(|&(open, close)| text.strip_prefix(open).is_some_and(|rest| !rest.contains(close))) {
        Some((open, _)) => Err(format!("has invalid YAML: the {open} that opens its `{key}` is never closed")),
        None => Ok(Some(text)),
    }
}
