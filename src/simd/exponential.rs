//! The exponential function in SIMD lanes. No operation is fused, so all CPU levels agree exactly.

use std::f32::consts::LOG2_E;

use fearless_simd::{f32x16, prelude::*};

const TAYLOR_COEFFICIENTS: [f32; 7] =
    [1.0, 1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0];

/// `2^max(x, -40)` for `x` below 127. The relative error is about 5e-5 with a polynomial of
/// `DEGREE` 4, and 2e-7 with one of 6.
///
/// ```text
/// bit        31  30      23  22             8  7              0
/// rounded   | 0 |   150    | 1 0 0  ...   0  | round(x) + 127 |
/// << 23     | 0 | round(x) + 127 | 0         ...            0 |  = 2^round(x)
/// ```
#[inline(always)]
pub fn exp2<S: Simd, const DEGREE: usize>(x: f32x16<S>) -> f32x16<S> {
    // Adding this rounds `x` to an integer and leaves it, biased by 127, in the lowest bits.
    const ROUNDING_BIAS: f32 = (3 << 22) as f32 + 127.0;
    let x = x.max(-40.0);
    let biased_x = x + ROUNDING_BIAS;
    let r = (x - (biased_x - ROUNDING_BIAS)) / LOG2_E;
    let mut series = r * TAYLOR_COEFFICIENTS[DEGREE] + TAYLOR_COEFFICIENTS[DEGREE - 1];
    for &coefficient in TAYLOR_COEFFICIENTS[..DEGREE - 1].iter().rev() {
        series = series * r + coefficient;
    }
    series * f32x16::from_bits(biased_x.to_bits() << 23)
}
