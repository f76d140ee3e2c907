//! Estimates tokens without a tokeniser. `npm run bench -- tokens` measures the error.

/// Weights are in 64ths of a token.
const UNIT: u64 = 64;

const ASCII_WEIGHTS: [u8; 128] = {
    let mut weights = [36; 128];
    let mut code = 0;
    while code < 128 {
        weights[code] = match code as u8 {
            b'a'..=b'z' => 13,
            b'A'..=b'Z' => 22,
            b'0'..=b'9' => 40,
            b' ' => 10,
            _ => weights[code],
        };
        code += 1;
    }
    weights
};

fn weight(unit: u16) -> u64 {
    match unit {
        0..0x80 => ASCII_WEIGHTS[usize::from(unit)].into(),
        // Accented Latin letters split the word that they stand in.
        0x80..0x370 => 48,
        // Greek to Thai: alphabets and abugidas.
        0x370..0x1100 => 22,
        // CJK, kana, hangul, symbols, and each half of an emoji.
        _ => 52,
    }
}

/// How many of the first `units` come to at most `max_tokens`.
pub fn fitting(units: impl Iterator<Item = u16>, max_tokens: u64) -> usize {
    units
        .scan(max_tokens.saturating_mul(UNIT), |left, unit| left.checked_sub(weight(unit)).map(|rest| *left = rest))
        .count()
}

pub fn estimate(text: &[u16]) -> u64 {
    text.iter().map(|&unit| weight(unit)).sum::<u64>().div_ceil(UNIT)
}
