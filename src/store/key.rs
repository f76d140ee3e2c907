//! Digests. A store sees these in place of names, principals and prompts.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub [u8; 16]);

impl Key {
    /// The key of a sequence of parts. Moving a boundary between parts gives another key.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        hasher.finalize().into()
    }

    pub fn of_text(units: &[u16]) -> Self {
        digest_text(units).into()
    }

    /// Where a store that keeps plain values among its records has this one.
    #[cfg(feature = "sqlite")]
    pub(super) fn of_value(space: Self, key: Self) -> Self {
        Self::of(&[b"value", &space.0, &key.0])
    }

    pub fn hex(self) -> Hex {
        let digit = |at: usize| b"0123456789abcdef"[usize::from(self.0[at / 2] >> (4 - at % 2 * 4) & 15)];
        Hex(std::array::from_fn(digit))
    }
}

/// A key as text, without an allocation.
pub struct Hex([u8; 32]);

impl Hex {
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("hex digits are ASCII")
    }
}

impl From<blake3::Hash> for Key {
    fn from(hash: blake3::Hash) -> Self {
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.hex().as_str())
    }
}

/// Below this, the processor's SHA-256 is faster than BLAKE3.
const SHORT_BYTES: usize = 4096;
/// What BLAKE3 hashes at once with the widest vectors.
const GROUP_BYTES: usize = 16_384;

/// Digests JavaScript text exactly, lone surrogates included.
pub fn digest_text(units: &[u16]) -> blake3::Hash {
    // Latin-1 text is hashed at one byte a character, which halves the work.
    let is_wide = units.iter().fold(0, |bits, unit| bits | unit) > 0xff;
    let length = units.len() << usize::from(is_wide);
    let is_short = !is_wide && length < SHORT_BYTES;
    // BLAKE3 hashes kilobytes side by side only in powers of two, so zeros up to the next one make it faster.
    let padded =
        if is_short { length } else { length - length % GROUP_BYTES + (length % GROUP_BYTES).next_power_of_two() };
    let mut bytes = Vec::with_capacity(padded);
    match is_wide {
        true => bytes.extend(units.iter().flat_map(|unit| unit.to_le_bytes())),
        false => bytes.extend(units.iter().map(|&unit| unit as u8)),
    }
    if is_short {
        let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
        return blake3::Hash::from_slice(digest.as_ref()).expect("both digests have 32 bytes");
    }
    bytes.resize(padded, 0);
    // The key tells padding from text, and one encoding from the other.
    let mut key = [u8::from(is_wide); 32];
    key[..8].copy_from_slice(&(length as u64).to_le_bytes());
    blake3::keyed_hash(&key, &bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_with_the_same_bytes_in_another_encoding_differ() {
        assert_ne!(Key::of_text(&[0x41, 0x42]), Key::of_text(&[0x4241]));
        assert_ne!(Key::of_text(&[0xd83d]), Key::of_text(&[0xd83e]));
    }

    #[test]
    fn padding_is_not_text() {
        let keys: std::collections::HashSet<_> = (4090..4200).map(|length| Key::of_text(&vec![0; length])).collect();
        assert_eq!(keys.len(), 110);
    }

    #[test]
    fn part_boundaries_count() {
        assert_ne!(Key::of(&[b"ab", b"c"]), Key::of(&[b"a", b"bc"]));
    }
}
