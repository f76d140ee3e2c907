use super::*;

const TERMS: Terms = Terms {
    read_price: 0.1,
    write_price: 1.25,
    max_tokens: 1 << 40,
    max_messages: 1 << 40,
    can_recall: true,
    summarizes: false,
};

fn entry(role: Role, tokens: u64) -> Entry {
    Entry { role, tokens, stub_tokens: tokens.min(40), ..Entry::default() }
}

fn outline_of(entries: &[Entry]) -> Outline {
    let mut outline = Outline::default();
    entries.iter().enumerate().for_each(|(at, entry)| outline.set(at, *entry));
    outline
}

/// How often the start of the request changes in a run of even steps.
fn edits(terms: Terms) -> usize {
    let mut outline = outline_of(&[entry(Role::User, 100)]);
    let mut before = Vec::new();
    let is_edit = |step: &usize| {
        outline.set(step * 2 + 1, entry(Role::Assistant, 40));
        outline.set(step * 2 + 2, entry(Role::Tool, 2000));
        let now = outline.lay_out(terms).sent;
        !now.starts_with(&std::mem::replace(&mut before, now.clone()))
    };
    (0..200).filter(is_edit).count()
}

#[test]
fn the_cheaper_a_cache_read_is_the_rarer_are_edits() {
    let counts = [0.02, 0.1, 0.5].map(|read_price| edits(Terms { read_price, ..TERMS }));
    assert!(counts[0] < counts[1] && counts[1] < counts[2] && counts[2] < 100, "{counts:?}");
    assert_eq!(edits(Terms { can_recall: false, ..TERMS }), 0);
}

#[test]
fn a_window_too_small_for_five_steps_is_not_edited_at_every_step() {
    assert!(edits(Terms { max_tokens: 10_000, ..TERMS }) < 120);
}

#[test]
fn any_history_fits_its_room_and_is_laid_out_alike_at_once_and_message_by_message() {
    for seed in 0..150u64 {
        let mut state = seed;
        let mut below = |bound: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % bound
        };
        let terms = Terms { max_tokens: 2_000 + below(60_000), can_recall: below(4) > 0, ..TERMS };
        let mut entries = vec![entry(Role::System, 200), entry(Role::User, 10 + below(500))];
        for _ in 0..below(60) {
            entries.push(Entry { reasons: below(3) == 0, ..entry(Role::Assistant, 10 + below(300)) });
            let results = below(4);
            for _ in 0..results {
                let tokens = 10 + if below(20) == 0 { below(1_000_000) } else { below(3_000) };
                entries.push(Entry { lasts: below(30) == 0, ..entry(Role::Tool, tokens) });
            }
            if results == 0 {
                entries.push(entry(Role::User, 10 + below(4_000)));
            }
        }
        let mut growing = Outline::default();
        for (at, each) in entries.iter().enumerate() {
            growing.set(at, *each);
            let layout = growing.lay_out(terms);
            assert!(layout.tokens <= terms.max_tokens, "seed {seed}, message {at}: {layout:?}");
            assert_eq!(layout.sent.last().map(|(place, _)| *place), Some(at), "seed {seed}");
        }
        assert_eq!(growing.lay_out(terms), outline_of(&entries).lay_out(terms), "seed {seed}");
    }
}

#[test]
fn an_excerpt_ends_at_a_line_and_splits_no_character() {
    let lines: Vec<u16> = "one two three\n".repeat(100).encode_utf16().collect();
    assert_eq!([head_length(&lines, 50) % 14, tail_length(&lines, 50) % 14], [0, 0]);
    let faces: Vec<u16> = "😀".repeat(100).encode_utf16().collect();
    assert!((0..20).all(|tokens| head_length(&faces, tokens) % 2 + tail_length(&faces, tokens) % 2 == 0));
}
