//! Turns text into the terms that tools are found by.

use std::collections::HashSet;
use std::sync::LazyLock;

use frostem::{Algorithm, Stemmer};

/// The usual length for retrieval by character n-grams in European languages (McNamee and Mayfield, 2004).
const PIECE_CHARS: usize = 4;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!(concat!(env!("OUT_DIR"), "/stop-words.txt")).lines().collect());

/// Chinese, Japanese, Korean, Thai and their neighbours, where no space marks the end of each word.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{d7af}')
}

/// In lower case, without stop words. Names such as `getHTTPStatus` and `list_files` come apart.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in text.split(|character: char| !character.is_alphanumeric()) {
        let characters: Vec<char> = run.chars().collect();
        let begins_word = |at: usize| {
            let (before, here) = (characters[at - 1], characters[at]);
            // The `s` of `PDFs` begins no word.
            let goes_on_small =
                characters.get(at + 1..at + 3).is_some_and(|next| next.iter().all(|c| c.is_lowercase()));
            is_unspaced(before) != is_unspaced(here) || here.is_uppercase() && (before.is_lowercase() || goes_on_small)
        };
        let mut start = 0;
        for end in (1..=characters.len()).filter(|at| *at == characters.len() || begins_word(*at)) {
            let word = &characters[std::mem::replace(&mut start, end)..end];
            if is_unspaced(word[0]) && word.len() > 2 {
                words.extend(word.windows(2).map(String::from_iter));
            } else {
                words.push(String::from_iter(word).to_lowercase());
            }
        }
    }
    words.retain(|word| !STOP_WORDS.contains(word.as_str()));
    words
}

/// So that "booking" finds "books".
pub(super) fn stems(text: &str) -> Vec<String> {
    let stemmer = Stemmer::new(Algorithm::English);
    words(text).iter().map(|word| stemmer.stem(word).into_owned()).collect()
}

/// Overlapping pieces of each word. They match compounds, misspellings, and the inflections of other languages.
pub(super) fn pieces(text: &str) -> Vec<String> {
    let of_word = |word: &String| {
        let marked: Vec<char> = format!(" {word} ").chars().collect();
        marked.windows(PIECE_CHARS.min(marked.len())).map(String::from_iter).collect::<Vec<_>>()
    };
    words(text).iter().flat_map(of_word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_apart_into_words() {
        assert_eq!(words("getHTTPStatus of list_files, PDFs"), ["get", "http", "status", "list", "files", "pdfs"]);
        assert_eq!(words("查询天气API"), ["查询", "询天", "天气", "api"]);
    }
}
