//! What the words round a value say that it is.

use std::ops::Range;

use super::{Kind, before, pattern};

/// How far before a value a word can say what it is.
const NEAR: usize = 80;
const LONGEST_WORD: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Cue {
    Names(Kind),
    /// Such as "office" or "call". A number after one may well be something else.
    HintsAtPhone,
    Version,
}

/// The words before a place, the nearest first. They end at a digit, and where the text begins.
struct Words<'a> {
    texts: &'a [u8],
    at: usize,
    limit: usize,
}

impl<'a> Words<'a> {
    fn before(texts: &'a [u8], at: usize) -> Self {
        let limit = at.saturating_sub(NEAR);
        // An object's key is the text before its value.
        let follows_key = texts[..at].ends_with(b"\0") && key_before(texts, at - 1).is_some();
        Self { texts, at: at - usize::from(follows_key), limit }
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let texts = self.texts;
        let is_letter = |at: usize| match texts[at] {
            b'n' | b'r' | b't' if at > 0 && texts[at - 1] == b'\\' => false,
            byte => byte.is_ascii_alphabetic() || !byte.is_ascii(),
        };
        loop {
            let passed = &texts[self.limit.min(self.at)..self.at];
            self.at -= match passed {
                [] | [.., 0 | b'0'..=b'9'] => return None,
                // No-break spaces, quotation marks, dashes and the full-width colon.
                [.., 0xc2, _] => 2,
                [.., 0xe2, 0x80, _] | [.., 0xef, 0xbc, _] => 3,
                _ if is_letter(self.at - 1) => break,
                _ => 1,
            };
        }
        let end = self.at;
        while self.at > self.limit && is_letter(self.at - 1) {
            self.at -= 1;
            let is_hump =
                texts[self.at].is_ascii_uppercase() && texts[..self.at].last().is_some_and(u8::is_ascii_lowercase);
            if is_hump && !texts[..end].ends_with(b"WhatsApp") {
                break;
            }
        }
        Some(&texts[self.at..end])
    }
}

/// The text that ends at `end`, if all of it is a name.
pub fn key_before(texts: &[u8], end: usize) -> Option<Range<usize>> {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let start = end - texts[..end].iter().rev().take(NEAR).take_while(in_name).count();
    (start < end && matches!(texts[..start], [] | [.., 0])).then_some(start..end)
}

/// Calls `read` with the word in lower case. Of a long one, it gets the end.
fn lowered<T>(word: &[u8], read: impl FnOnce(&[u8]) -> T) -> T {
    let word = &word[word.len().saturating_sub(LONGEST_WORD)..];
    let mut buffer = [0; LONGEST_WORD];
    buffer.iter_mut().zip(word).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
    read(&buffer[..word.len()])
}

#[rustfmt::skip]
fn cue_of(word: &[u8]) -> Option<Cue> {
    Some(match word {
        b"phone" | b"phones" | b"telephone" | b"phonenumber" | b"cellphone" | b"homephone" | b"workphone"
        | b"mobilephone" | b"tel" | b"ph" | b"mob" | b"mobile" | b"cell" | b"fax" | b"telefax" | b"sms" | b"whatsapp"
        | b"landline" | b"hotline" | b"helpline" | b"msisdn" | b"telefon" | b"telefonnummer" | b"telefone"
        | b"telefono" | b"telefoon" | b"tlf" | b"handy" | b"mobil" | b"celular" | b"cellulare" => Cue::Names(Kind::Phone),
        b"call" | b"called" | b"calling" | b"dial" | b"dialed" | b"dialled" | b"ring" | b"text" | b"texted" | b"reach"
        | b"reached" | b"reachable" | b"contact" | b"contacted" | b"answer" | b"answering" | b"message" | b"messages"
        | b"callback" | b"office" | b"desk" | b"home" | b"work" | b"direct" => Cue::HintsAtPhone,
        b"card" | b"cards" | b"creditcard" | b"debitcard" | b"cardnumber" | b"cc" | b"ccn" | b"pan" | b"visa"
        | b"mastercard" | b"amex" | b"maestro" => Cue::Names(Kind::Card),
        b"ssn" | b"ssns" | b"ss" | b"itin" | b"tin" | b"social" => Cue::Names(Kind::Ssn),
        b"ip" | b"ips" | b"addr" | b"address" | b"host" | b"server" | b"client" | b"remote" | b"peer" | b"inet"
        | b"http" | b"https" | b"ssh" | b"ping" => Cue::Names(Kind::IpAddress),
        b"version" | b"versions" | b"ver" | b"v" | b"release" | b"build" | b"firmware" | b"section" | b"sections"
        | b"chapter" | b"clause" | b"oid" => Cue::Version,
        _ if word.is_ascii() => return None,
        _ => {
            let names = ["téléphone", "tél", "teléfono", "móvil", "телефон", "Телефон", "电话", "電話", "手机", "手機", "전화"];
            let holds = |name: &&str| memchr::memmem::find(word, name.as_bytes()).is_some();
            return names.iter().any(holds).then_some(Cue::Names(Kind::Phone));
        }
    })
}

/// The words that may stand between a cue and its value.
#[rustfmt::skip]
fn is_filler(word: &[u8]) -> bool {
    matches!(
        word,
        b"number" | b"numbers" | b"no" | b"nr" | b"num" | b"is" | b"s" | b"was" | b"are" | b"be" | b"been" | b"has"
        | b"it" | b"at" | b"on" | b"to" | b"of" | b"from" | b"via" | b"me" | b"us" | b"him" | b"them" | b"you" | b"my"
        | b"our" | b"his" | b"her" | b"their" | b"your" | b"the" | b"this" | b"a" | b"new" | b"now" | b"back"
        | b"please" | b"directly" | b"anytime" | b"registered" | b"changed" | b"security" | b"file" | b"ist" | b"est"
        | b"es"
    )
}

/// What the nearest word that is no filler says.
pub fn cue_before(texts: &[u8], at: usize) -> Option<Cue> {
    let mut is_number = false;
    for word in Words::before(texts, at) {
        let verdict = lowered(word, |word| {
            let is_owned = is_number && matches!(word, b"my" | b"our" | b"his" | b"her" | b"their" | b"your");
            is_number = word == b"number" || (is_number && matches!(word, b"new" | b"registered"));
            if is_owned { Some(Some(Cue::Names(Kind::Phone))) } else { (!is_filler(word)).then(|| cue_of(word)) }
        });
        if let Some(cue) = verdict {
            return cue;
        }
    }
    None
}

/// Whether a name of the kind is among the last few words, whatever the others are.
pub fn is_mentioned(texts: &[u8], at: usize, kind: Kind) -> bool {
    Words::before(texts, at).take(8).any(|word| lowered(word, cue_of) == Some(Cue::Names(kind)))
}

/// Whether a name such as `trace_id` or `queryId` stands right before a place.
pub fn follows_id(texts: &[u8], at: usize) -> bool {
    pattern!(r#"(?:(?:\b|_)(?i:id)|[a-z]I[dD])[\\"':= ]{1,6}$|id=$"#).is_match(before(texts, at, 16))
}

/// As on a business card: "555 0134 (office)".
pub fn has_phone_label_after(texts: &[u8], at: usize) -> bool {
    let rest = &texts[at..];
    let gap = rest.iter().take(3).take_while(|byte| matches!(byte, b' ' | b'-' | b'(')).count();
    let length = rest[gap..].iter().take(LONGEST_WORD).take_while(|byte| byte.is_ascii_alphabetic()).count();
    let is_label =
        |word: &[u8]| matches!(word, b"office" | b"home" | b"work" | b"fax" | b"mobile" | b"cell" | b"phone" | b"tel");
    gap > 0
        && lowered(&rest[gap..gap + length], is_label)
        && !matches!(rest[gap + length..], [b':', ..] | [b' ', b'a'..=b'z', ..])
}

/// What a sentence gives the word at a place as.
#[derive(Clone, Copy, PartialEq)]
pub enum Given {
    Password,
    Token,
}

/// Reads "your password has been reset to …", "log in with …" and "the API key is …".
pub fn given_as(texts: &[u8], at: usize) -> Option<Given> {
    let lead = texts[..at].iter().rev().take(8).take_while(|byte| b" \n*`\"'".contains(byte)).count();
    let mut is_linked = texts[..at - lead].ends_with(b":");
    let mut means = false;
    let mut words = Words::before(texts, at);
    let mut end = at;
    for place in 0..8 {
        let word = words.next()?;
        let gap = &texts[words.at + word.len()..std::mem::replace(&mut end, words.at)];
        let is_prose = gap.iter().all(|byte| b" :*`\"'@\n".contains(byte)) || gap == b".";
        if !is_prose || gap.is_empty() || (place == 0 && gap == b".") {
            return None;
        }
        let verdict = lowered(word, |word| match word {
            b"password" | b"passphrase" | b"passcode" | b"passwort" if !means && (is_linked || place == 0) => {
                Some(Some(Given::Password))
            }
            b"pw" if is_linked => Some(Some(Given::Password)),
            b"log" | b"login" | b"sign" | b"logged" | b"authenticate" if means => Some(Some(Given::Password)),
            b"token" | b"key" | b"secret" if is_linked => Some(Some(Given::Token)),
            _ if place > 0 || is_linked => None,
            b"with" | b"using" => {
                means = true;
                None
            }
            b"is" | b"was" | b"to" | b"be" | b"now" | b"ist" => {
                is_linked = true;
                None
            }
            _ => Some(None),
        });
        if let Some(given) = verdict {
            return given;
        }
    }
    None
}
