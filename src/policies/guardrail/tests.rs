use super::memory::{Memory, Verdict};
use super::window::{TooLate, Window};
use crate::store::Key;

fn units(text: &str) -> Vec<u16> {
    text.encode_utf16().collect()
}

#[derive(Debug, Default)]
struct Streamed {
    out: Vec<u16>,
    /// How much the check was shown.
    work: usize,
    is_blocked: bool,
}

/// Streams `text` in pieces of `size`, past a check that gives a replacement, or nothing to block.
fn stream(text: &str, size: usize, hold: usize, check: impl Fn(&str) -> Option<String>) -> Result<Streamed, TooLate> {
    let (text, mut window, mut streamed) = (units(text), Window::new(hold), Streamed::default());
    let (mut sent, mut settled) = (0, 0);
    loop {
        let wanted = window.wanted().next_multiple_of(size);
        let (until, is_last) = ((sent + wanted).min(text.len()), sent + wanted > text.len());
        window.push(&text[std::mem::replace(&mut sent, until)..until], is_last);
        let Some(range) = window.next() else { continue };
        streamed.work += range.len();
        let seen = String::from_utf16(window.text(range.clone())).expect("no window splits a pair");
        let Some(replaced) = check(&seen) else { return Ok(Streamed { is_blocked: true, ..streamed }) };
        let settlement = window.settle(range.clone(), Some(&units(&replaced)))?;
        streamed.out.extend(&text[settled..][..settlement.kept]);
        streamed.out.extend(&settlement.replacement);
        settled += settlement.kept + settlement.dropped;
        streamed.out.extend(&text[settled..][..settlement.kept_after]);
        settled += settlement.kept_after;
        if is_last {
            return Ok(streamed);
        }
        assert!(settled == 0 || settled + hold <= range.end.max(sent), "text went out without what follows it");
    }
}

#[test]
fn a_phrase_within_the_hold_is_blocked_or_replaced_whole() {
    let mut random = fastrand::Rng::with_seed(14);
    let words = ["a", "plan", "😀", "😁", "漢字漢字", &"x".repeat(40), "\n", " ", " ", " "];
    for _ in 0..2000 {
        let mut filler = || (0..random.usize(..30)).map(|_| words[random.usize(..words.len())]).collect::<String>();
        let (before, between, after) = (filler(), filler(), filler());
        let phrase = ["falcon", "project falcon one", "😂 😂"][random.usize(..3)];
        let text = [&*before, phrase, &between, phrase, &after].concat();
        let (size, hold) = (random.usize(1..20), units(phrase).len() + random.usize(..3) * 20);

        let blocked = stream(&text, size, hold, |seen| (!seen.contains(phrase)).then(|| seen.into())).unwrap();
        assert!(blocked.is_blocked && units(&before).starts_with(&blocked.out), "{text:?} in pieces of {size}");
        for mask in ["", "😃", "[a longer replacement]"] {
            let masked = stream(&text, size, hold, |seen| Some(seen.replace(phrase, mask))).unwrap();
            assert_eq!(String::from_utf16(&masked.out).unwrap(), text.replace(phrase, mask), "in pieces of {size}");
        }
    }
}

#[test]
fn work_is_linear_whatever_the_text_and_the_check() {
    for piece in ["word ", "漢", " ", "😀"] {
        let text = piece.repeat(20_000);
        for check in [str::to_owned, |seen: &str| seen.replace(['o', '漢', '😀'], "0")] {
            let Streamed { out, work, .. } = stream(&text, 1, 64, |seen| Some(check(seen))).unwrap();
            assert_eq!(out, units(&check(&text)));
            assert!(work < 8 * units(&text).len(), "{work} for {piece:?}");
        }
    }
}

#[test]
fn a_longer_phrase_cannot_be_replaced_once_its_start_has_gone_out() {
    let phrase = "one two three four five six";
    let check = |seen: &str| Some(seen.replace(phrase, "-").replace("ten", "10"));
    for rest in ["", " seven eight nine", " seven eight nine ten eleven twelve"] {
        assert_eq!(stream(&[phrase, rest].concat(), 1, 4, check).unwrap_err(), TooLate, "before {rest:?}");
    }
}

#[test]
fn memory_is_bounded_and_forgets_the_least_used() {
    let (memory, key) = (Memory::default(), |number: u8| Key([number; 16]));
    let megabyte = Verdict::Replace(vec![0; 1 << 19].into());
    for number in 0..20 {
        memory.keep(key(number), megabyte.clone());
        assert!(memory.recall(key(0)).is_some());
    }
    assert_eq!((0..20).filter(|number| memory.recall(key(*number)).is_some()).count(), 15);
    assert_eq!(memory.recall(key(1)), None);
}
