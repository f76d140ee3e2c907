//! The numbers and texts of one effect, or of one answer.

use std::collections::VecDeque;

use super::Wire;

#[derive(Clone, Debug, Default)]
pub struct Packet {
    numbers: [f64; Self::CAPACITY],
    written: u8,
    read: u8,
    pub texts: VecDeque<Text>,
}

#[derive(Clone, Debug)]
pub enum Text {
    Utf8(String),
    Utf16(Vec<u16>),
}

impl Packet {
    /// The most numbers in a packet. The generator checks that every effect and answer fits.
    pub const CAPACITY: usize = 20;

    pub fn of(value: impl Wire) -> Self {
        let mut packet = Self::default();
        value.put(&mut packet);
        packet
    }

    pub fn clear(&mut self) {
        (self.written, self.read) = (0, 0);
        self.texts.clear();
    }

    pub fn refill(&mut self, numbers: &[f64; Self::CAPACITY]) {
        self.clear();
        self.numbers = *numbers;
    }

    pub fn numbers(&self) -> &[f64] {
        &self.numbers[..self.written.into()]
    }

    pub fn take<T: Wire>(&mut self) -> T {
        T::take(self)
    }

    pub fn put_number(&mut self, number: f64) {
        self.numbers[usize::from(self.written)] = number;
        self.written += 1;
    }

    pub fn take_number(&mut self) -> f64 {
        self.read += 1;
        self.numbers[usize::from(self.read - 1)]
    }

    pub fn take_text(&mut self) -> Text {
        self.texts.pop_front().unwrap_or(Text::Utf8(String::new()))
    }
}

impl Text {
    pub fn into_string(self) -> String {
        match self {
            Self::Utf8(text) => text,
            Self::Utf16(units) => to_utf8(&units),
        }
    }

    pub fn into_units(self) -> Vec<u16> {
        match self {
            Self::Utf8(text) => text.encode_utf16().collect(),
            Self::Utf16(units) => units,
        }
    }
}

/// A lone surrogate becomes U+FFFD. This is several times faster than the standard library's conversion, or V8's.
pub fn to_utf8(units: &[u16]) -> String {
    // Most text is nearly all ASCII, and clearing room for three bytes a unit would take longer than converting it.
    let mut text = "\0".repeat(units.len() + units.len() / 16 + 16);
    let (read, mut length) = encoding_rs::mem::convert_utf16_to_str_partial(units, &mut text);
    if read < units.len() {
        let mut whole = "\0".repeat(length + (units.len() - read) * 3);
        whole.replace_range(..length, &text[..length]);
        length += encoding_rs::mem::convert_utf16_to_str(&units[read..], &mut whole[length..]);
        text = whole;
    }
    text.truncate(length);
    text
}
