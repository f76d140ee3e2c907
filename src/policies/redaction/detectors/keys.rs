//! Keys that say what they are by a vendor's prefix.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};

use super::pattern;
use crate::policies::redaction::escapes::starts_word;

/// What follows a key's prefix.
#[derive(Clone, Copy, PartialEq)]
enum Body {
    /// Capitals and digits, and no more than its shortest length.
    Capitals,
    Alphanumeric,
    /// Also dashes and underscores.
    Word,
    /// The same with a digit in it, for a prefix that a name in code may have.
    Random,
    /// Also dots, and the signs of Base64.
    Dotted,
}

impl Body {
    fn admits(self, byte: u8) -> bool {
        match self {
            Self::Capitals => byte.is_ascii_uppercase() || byte.is_ascii_digit(),
            Self::Alphanumeric => byte.is_ascii_alphanumeric(),
            Self::Word | Self::Random => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'),
            Self::Dotted => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'+' | b'/' | b'='),
        }
    }
}

/// Prefixes, with the body that follows each and its shortest length.
const FAMILIES: &[(&str, Body, usize)] = &[
    // OpenAI, Anthropic and others like them; xAI, GitLab, Slack, GitHub and Stripe.
    ("sk- xai- glpat- xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- github_pat_ whsec_", Body::Word, 16),
    ("sk_live_ sk_test_ rk_live_ rk_test_", Body::Word, 16),
    // GitHub, Hugging Face, Groq, npm, Replicate, Perplexity and Cerebras.
    ("ghp_ gho_ ghu_ ghs_ ghr_ hf_ gsk_ npm_ r8_ pplx- csk-", Body::Alphanumeric, 30),
    // Shopify, DigitalOcean, Linear, Notion, Supabase, RubyGems, Pulumi and Sentry.
    (
        "shpat_ shpca_ shppa_ shpss_ dop_v1_ doo_v1_ dor_v1_ lin_api_ ntn_ sbp_ rubygems_ pul- sntryu_",
        Body::Alphanumeric,
        32,
    ),
    ("AKIA ASIA ABIA ACCA", Body::Capitals, 16),
    ("AIza", Body::Word, 35),
    ("AGE-SECRET-KEY-1", Body::Alphanumeric, 58),
    // Google, GitLab, Slack, Docker, PyPI, Square, Postman, New Relic, Grafana, Brevo and PlanetScale.
    ("GOCSPX- gldt- glrt- glptt- glcbt- gloas- xapp- dckr_pat_ pypi-AgE sq0atp- sq0csp- PMAK- NRAK-", Body::Random, 20),
    ("glsa_ xkeysib- pscale_tkn_ pscale_pw_", Body::Random, 30),
    // LangSmith, Pinecone, NVIDIA, Tavily, Supabase, Netlify, Figma, Tailscale, Heroku and Databricks.
    ("lsv2_pt_ lsv2_sk_ pcsk_ nvapi- tvly- sb_secret_ nfp_ figd_ tskey- HRKU- dapi", Body::Random, 24),
    // SendGrid, Google, Vault, Doppler, Mapbox, Grafana, Sentry, Atlassian, 1Password and Bedrock.
    ("SG. ya29. hvs. hvb. dp.pt. dp.st. sk.eyJ glc_eyJ sntrys_ ATATT3 ops_eyJ ABSKQmVk", Body::Dotted, 40),
    // The path of a web hook is its key.
    ("hooks.slack.com/services/ discord.com/api/webhooks/", Body::Dotted, 40),
];

/// How far before a long word its prefix can begin. A web hook has ids between them.
const REACH: usize = 12;
const REACH_IN_PATH: usize = 56;

pub fn find_api_keys(texts: &[u8], long_words: &[Range<usize>], found: &mut impl FnMut(Range<usize>)) {
    static PREFIXES: LazyLock<(AhoCorasick, Vec<(Body, usize)>)> = LazyLock::new(|| {
        let each = FAMILIES.iter().flat_map(|(all, body, length)| all.split(' ').map(|one| (one, (*body, *length))));
        let (prefixes, bodies): (Vec<_>, _) = each.unzip();
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::DFA)).match_kind(MatchKind::LeftmostLongest).prefilter(false);
        (builder.build(prefixes).expect("the prefixes are few"), bodies)
    });
    let mut from = 0;
    for word in long_words {
        let reach = match texts[..word.start] {
            [.., b'/'] => REACH_IN_PATH,
            [.., b'.' | b'+'] => REACH,
            _ => 0,
        };
        from = word.start.saturating_sub(reach).max(from);
        while from < word.end
            && let Some(hit) = PREFIXES.0.find(Input::new(texts).range(from..word.end))
        {
            from = hit.start() + 1;
            let (body, shortest) = PREFIXES.1[hit.pattern()];
            // No more is read until it is known to be a key. Else each `sk-` of `task-task-…` would be read to the end.
            let admitted = |text: &[u8], most| text.iter().take(most).take_while(|byte| body.admits(**byte)).count();
            let head = &texts[hit.end()..][..admitted(&texts[hit.end()..], shortest + 8)];
            let is_name = matches!(body, Body::Random | Body::Dotted) && !head.iter().any(u8::is_ascii_digit);
            if head.len() < shortest
                || is_name
                || !starts_word(texts, hit.start())
                || is_made_of_words(texts, hit.start())
            {
                continue;
            }
            from =
                hit.end() + admitted(&texts[hit.end()..], if body == Body::Capitals { shortest } else { usize::MAX });
            found(hit.start()..from - usize::from(texts[from - 1] == b'.'));
        }
    }
    if !long_words.is_empty() {
        // Searched apart from the other keys: one that never ends would be read to the text's end for each key within it.
        pattern!(r"eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+").find_iter(texts).for_each(|hit| found(hit.range()));
    }
}

/// Such as the CSS class `sk-folding-cube-delay`.
fn is_made_of_words(texts: &[u8], start: usize) -> bool {
    pattern!(r"^[a-z]{2,3}(?:-[a-z]{1,12}){2,8}(?:[^\w-]|$)").is_match(&texts[start..])
}
