//! Ranks tools for a query by BM25, over word stems and over pieces of words.

use bm25::{Embedder, EmbedderBuilder, Scorer, Tokenizer};
use serde::Deserialize;

use super::terms::{pieces, stems};

/// What lies beyond this in a query, or in a part of a tool's definition, is not read.
const MAX_TEXT_BYTES: usize = 2000;
/// A tool's arguments say less about its purpose than its name and description do.
const ARGUMENTS_WEIGHT: f32 = 0.3;
/// A word has about this many pieces, and together they count as much as its stem.
const PIECES_PER_WORD: f32 = 5.0;
/// A tool that scores less than this share of the best has only a fragment of a word in common with the query.
const LEAST_SHARE: f32 = 0.15;

#[derive(Deserialize)]
pub struct Description {
    pub name: String,
    pub description: String,
    /// The names, descriptions and choices of its arguments.
    pub arguments: String,
}

struct Terms(fn(&str) -> Vec<String>);

impl Tokenizer for Terms {
    fn tokenize(&self, text: &str) -> Vec<String> {
        self.0(text)
    }
}

/// One text of each tool, in one kind of term.
struct Field {
    embedder: Embedder<u64, Terms>,
    scorer: Scorer<usize, u64>,
    weight: f32,
}

impl Field {
    fn new(texts: &[String], terms: Terms, weight: f32) -> Self {
        // Tools without arguments would make the few words of the others count as a long text.
        let written: Vec<&str> = texts.iter().map(String::as_str).filter(|text| !text.is_empty()).collect();
        let embedder = EmbedderBuilder::<u64, Terms>::with_tokenizer_and_fit_to_corpus(terms, &written).build();
        let mut scorer = Scorer::new();
        for (at, text) in texts.iter().enumerate() {
            scorer.upsert(&at, embedder.embed(text));
        }
        Self { embedder, scorer, weight }
    }
}

pub struct ToolIndex {
    names: Vec<String>,
    fields: [Field; 3],
}

impl ToolIndex {
    pub fn new(tools: Vec<Description>) -> Self {
        let purposes: Vec<_> =
            tools.iter().map(|tool| format!("{} {}", head(&tool.name), head(&tool.description))).collect();
        let arguments: Vec<_> = tools.iter().map(|tool| head(&tool.arguments).to_owned()).collect();
        let fields = [
            Field::new(&purposes, Terms(stems), 1.0),
            Field::new(&purposes, Terms(pieces), 1.0 / PIECES_PER_WORD),
            Field::new(&arguments, Terms(stems), ARGUMENTS_WEIGHT),
        ];
        Self { names: tools.into_iter().map(|tool| tool.name).collect(), fields }
    }

    /// The names of the best tools, best first. Ties go by name, so the order of the tools makes no difference.
    pub fn search(&self, query: &str, limit: usize) -> Vec<&str> {
        let query = head(query);
        let mut scores = vec![0.0; self.names.len()];
        for Field { embedder, scorer, weight } in &self.fields {
            for found in scorer.matches(&embedder.embed(query)) {
                scores[found.id] += weight * found.score;
            }
        }
        let least = scores.iter().copied().fold(0.0, f32::max) * LEAST_SHARE;
        let is_named = |name: &str| is_named_in(query, name);
        let ranked = self.names.iter().zip(scores).map(|(name, score)| (is_named(name), score, name.as_str()));
        let mut ranked: Vec<_> = ranked.filter(|(is_named, score, _)| *is_named || *score > least).collect();
        ranked.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(b.2)));
        ranked.into_iter().take(limit).map(|(_, _, name)| name).collect()
    }
}

/// A name that is also a plain word, such as `search`, counts only as the whole query.
fn is_named_in(query: &str, name: &str) -> bool {
    let is_compound = name.contains(['_', '-']) || name.chars().skip(1).any(char::is_uppercase);
    let mut words = query.split(|character: char| !character.is_alphanumeric() && !matches!(character, '_' | '-'));
    query.trim().eq_ignore_ascii_case(name) || is_compound && words.any(|word| word == name)
}

fn head(text: &str) -> &str {
    let end = (0..=text.len().min(MAX_TEXT_BYTES)).rev().find(|at| text.is_char_boundary(*at));
    &text[..end.unwrap_or(0)]
}
