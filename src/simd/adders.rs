//! Carry-save adders (the Harley-Seal method). Each bit position of a vector is an independent
//! binary counter, stored as one vector per binary digit.
//!
//! ```text
//!            bit position: 0 1 2 3 ...
//! digits[0] (weight 1)     1 0 1 0
//! digits[1] (weight 2)     0 1 1 0
//! digits[2] (weight 4)     0 0 1 0
//! digits[3] (weight 8)     0 0 0 1
//! counter value            1 2 7 8
//! ```

use fearless_simd::prelude::*;

/// Adds `carry` to the 4-bit counters in `digits`. Returns the carry out, of weight 16.
#[inline(always)]
pub fn add_one<S: Simd, V: SimdInt<S>>(digits: &mut [V; 4], mut carry: V) -> V {
    for digit in digits {
        (*digit, carry) = (*digit ^ carry, *digit & carry);
    }
    carry
}

/// Adds `load_row(0..16)` to the 4-bit counters in `digits`. Returns the carry out, of weight 16.
///
/// ```text
/// carries = the 16 inputs
/// for digit in digits:
///     carries = [full_adder(digit, a, b) for each pair (a, b) in carries]
/// ```
///
/// 1. The tree takes 8 + 4 + 2 + 1 = 15 full adders, against 64 half adders for ripple carry.
/// 2. It is evaluated depth first, so that few carries are live and all stay in registers.
#[inline(always)]
pub fn add_sixteen<S: Simd, V: SimdInt<S>>(
    digits: &mut [V; 4],
    load_row: impl Fn(usize) -> V,
) -> V {
    let mut eights = [digits[0]; 2];
    for (half, eight) in eights.iter_mut().enumerate() {
        let mut fours = [digits[0]; 2];
        for (quarter, four) in fours.iter_mut().enumerate() {
            let first = half * 8 + quarter * 4;
            let carry_a = add_pair(&mut digits[0], [load_row(first), load_row(first + 1)]);
            let carry_b = add_pair(&mut digits[0], [load_row(first + 2), load_row(first + 3)]);
            *four = add_pair(&mut digits[1], [carry_a, carry_b]);
        }
        *eight = add_pair(&mut digits[2], fours);
    }
    add_pair(&mut digits[3], eights)
}

/// A full adder: stores the sum bit in `digit` and returns the carry.
#[inline(always)]
fn add_pair<S: Simd, V: SimdInt<S>>(digit: &mut V, [first, second]: [V; 2]) -> V {
    let parity = first ^ second;
    let carry = first & second | parity & *digit;
    *digit ^= parity;
    carry
}
