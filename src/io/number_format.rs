//! Fast formatting of counts and rounded floats. `std::fmt` would dominate the run time of a scan.

use std::io::Write;

/// A formatted number.
///
/// ```text
/// byte   0 .. length   length .. 15   15
///        ASCII text    unspecified    length
/// ```
#[derive(Clone, Copy, Default)]
pub struct NumberText([u8; 16]);

const POWERS_OF_TEN: [f64; 11] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10];

/// The three ASCII digits of each index below 1000, with the first digit in the lowest byte.
static THREE_DIGITS: [u32; 1024] = {
    let (mut table, mut n) = ([0; 1024], 0);
    while n < 1000 {
        table[n as usize] = 0x30_3030 + n / 100 + ((n / 10 % 10) << 8) + ((n % 10) << 16);
        n += 1;
    }
    table
};

impl NumberText {
    #[inline(always)]
    pub fn set_count(&mut self, count: u32) {
        if count >= 1_000_000 {
            return self.set_formatted(format_args!("{count}"));
        }
        let length = count.max(1).ilog10() as usize + 1;
        self.store_word(0, encode_six_digits(count) >> (8 * (6 - length)));
        self.0[15] = length as u8;
    }

    /// Formats `value` to six significant digits, or as `NA` if it is NaN.
    ///
    /// ```text
    /// decimals = 5 - floor(log10(|value|))
    /// digits = the 6 ASCII digits of round(|value| * 10^decimals)
    /// if |value| < 1: write "0.", leading zeros and digits; else insert "." into digits
    /// ```
    ///
    /// Optimizations:
    /// 1. The logarithm comes from the binary exponent: 1233 / 4096 approximates log10(2).
    /// 2. The digits come from two table lookups and stay in one `u64`.
    /// 3. Masks and overlapping stores replace branches on the sign and the magnitude.
    /// 4. Only magnitudes outside `1e-4..99_999` use `std::fmt`.
    #[inline(always)]
    pub fn set_rounded(&mut self, value: f64) {
        let magnitude = value.abs();
        if !(1e-4..99_999.0).contains(&magnitude) {
            return match magnitude {
                0.0 => self.set_count(0),
                _ if magnitude.is_nan() => self.set_formatted(format_args!("NA")),
                _ => self.set_formatted(format_args!("{value:.5e}")),
            };
        }
        // The binary exponent determines `decimals` to within one. A magnitude that rounds up to a
        // power of ten uses the decimals of that power.
        let min_decimals =
            (4 - ((((magnitude.to_bits() >> 52) as i32 - 1023) * 1233) >> 12)) as usize;
        let decimals =
            min_decimals + usize::from(magnitude * POWERS_OF_TEN[min_decimals] < 99_999.95);
        let digits = encode_six_digits((magnitude * POWERS_OF_TEN[decimals] + 0.5) as u32);
        let point_shift = 8 * (6 - decimals.min(5));
        let integer_part = digits & ((1 << point_shift) - 1);
        let decimal_digits =
            integer_part | u64::from(b'.') << point_shift | (digits - integer_part) << 8;
        // Each store overwrites the bytes of the previous one that do not apply.
        let sign_len = usize::from(value < 0.0);
        let fraction_mask = u64::from(decimals > 5).wrapping_neg();
        let start = sign_len + ((decimals.max(4) - 4) & fraction_mask as usize);
        self.0[0] = b'-';
        self.store_word(sign_len, u64::from_le_bytes(*b"0.000000"));
        self.store_word(start, digits & fraction_mask | decimal_digits & !fraction_mask);
        self.0[15] = (start + 7 - (fraction_mask & 1) as usize) as u8;
    }

    /// Appends the text to `output`. Copying all 16 bytes and truncating avoids a `memcpy` call
    /// and a branch on the length.
    #[inline(always)]
    pub fn push_to(&self, output: &mut Vec<u8>) {
        let end = output.len() + usize::from(self.0[15]);
        output.extend_from_slice(&self.0);
        output.truncate(end);
    }

    #[inline(always)]
    fn store_word(&mut self, start: usize, characters: u64) {
        self.0[start..start + 8].copy_from_slice(&characters.to_le_bytes());
    }

    #[cold]
    fn set_formatted(&mut self, text: std::fmt::Arguments) {
        let mut buffer = &mut self.0[..15];
        buffer.write_fmt(text).expect("counts and rounded floats fit in 15 bytes");
        self.0[15] = 15 - buffer.len() as u8;
    }
}

/// The six zero-padded ASCII digits of `number` < 1,000,000, with the first in the lowest byte.
#[inline(always)]
fn encode_six_digits(number: u32) -> u64 {
    let encode_group = |group: u32| u64::from(THREE_DIGITS[group as usize % 1024]);
    encode_group(number / 1000) | encode_group(number % 1000) << 24
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::make_config;

    fn format_number(set_value: impl Fn(&mut NumberText)) -> String {
        let (mut number, mut text) = (NumberText::default(), Vec::new());
        set_value(&mut number);
        number.push_to(&mut text);
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn formats_boundary_values() {
        let values = [0.0001, -0.099_999_99, 0.999_999_4, 1.0, 9.999_999, 99_998.99, 1e5];
        let expected = "0.000100000 -0.100000 0.999999 1.00000 10.0000 99999.0 1.00000e5";
        assert_eq!(values.map(|value| format_number(|n| n.set_rounded(value))).join(" "), expected);
        let values = [-0.0, f64::NAN, f64::NEG_INFINITY, -1.234_567e-308];
        let expected = "0 NA -inf -1.23457e-308";
        assert_eq!(values.map(|value| format_number(|n| n.set_rounded(value))).join(" "), expected);
        for count in [0, 9, 10, 999_999, 1_000_000, u32::MAX] {
            assert_eq!(format_number(|number| number.set_count(count)), count.to_string());
        }
    }

    proptest! {
        #![proptest_config(make_config(5000))]
        #[test]
        fn rounding_keeps_six_digits(mantissa in -1.0..1.0f64, exponent in -8..8) {
            let value = mantissa * 10f64.powi(exponent);
            let parsed_value: f64 = format_number(|number| number.set_rounded(value)).parse().unwrap();
            prop_assert_eq!(parsed_value, format!("{value:.5e}").parse::<f64>().unwrap());
        }
    }
}
