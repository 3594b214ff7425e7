//! The logarithm of a product of per-sample factors that depend on the level of a variable.

use std::ops::Range;

use fearless_simd::{f64x8, mask64x8, prelude::*};

use crate::simd::block::{Block, as_words};

/// Sums `ln(1 + weights[sample] * slopes[level])` over the samples in `blocks` of `planes`.
/// A sample at no level contributes 0. Each factor must lie between 1e-20 and 1e20.
///
/// ```text
/// for each word of 64 samples:
///     product *= 1 + weights[sample] * slopes[level of sample]      in 8 lanes
///     if a lane is outside [1e-100, 1e100]: log_sum += sum(ln(product)); product = 1
/// return log_sum + sum(ln(product))
/// ```
///
/// 1. Factors are multiplied, so logarithms are needed only near overflow or underflow.
/// 2. Each byte of a plane is a lane mask that selects the slope without a branch.
#[inline(always)]
pub fn sum_log_factors<S: Simd, const N: usize>(
    simd: S,
    planes: [&[Block]; N],
    blocks: Range<usize>,
    weights: &[f64],
    slopes: [f64; N],
) -> f64 {
    let (weights, ones) = (weights.as_chunks::<64>().0, f64x8::splat(simd, 1.0));
    let sum_logs = |lanes: [f64; 8]| lanes.iter().map(|lane| lane.ln()).sum::<f64>();
    let (mut log_sum, mut product) = (0.0, ones);
    for word in 8 * blocks.start..8 * blocks.end {
        let mut factors = ones;
        for (byte, weights) in weights[word].as_chunks::<8>().0.iter().enumerate() {
            let mut slope = f64x8::splat(simd, 0.0);
            for (plane, &value) in planes.iter().zip(&slopes) {
                let mask = mask64x8::from_bitmask(simd, as_words(plane)[word] >> (8 * byte) & 255);
                slope = mask.select(f64x8::splat(simd, value), slope);
            }
            factors *= f64x8::load_array_ref(simd, weights) * slope + ones;
        }
        product *= factors;
        if (product.simd_gt(1e100) | product.simd_lt(1e-100)).any_true() {
            (log_sum, product) = (log_sum + sum_logs(product.to_array()), ones);
        }
    }
    log_sum + sum_logs(product.to_array())
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::simd::block::for_each_bit;
    use crate::testing::{create_jobs, make_config};

    proptest! {
        #![proptest_config(make_config(32))]

        #[test]
        fn log_product_matches_sum_of_logs(
            weights in vec(0.0..1.0f64, 1536), bits: [[[u64; 8]; 3]; 2], log_ratios in [-30.0..30.0f64, -1.0..1.0f64],
        ) {
            let clear_overlap = |block: usize| std::array::from_fn(|word| bits[1][block][word] & !bits[0][block][word]);
            let planes = [bits[0].map(Block), [0, 1, 2].map(|block| Block(clear_overlap(block)))];
            let (slopes, mut expected) = (log_ratios.map(f64::exp_m1), 0.0);
            for (plane, slope) in planes.iter().zip(slopes) {
                for_each_bit(&plane[1..], |bit| expected += (weights[512 + bit] * slope).ln_1p());
            }
            for job in create_jobs() {
                let planes = [&planes[0][..], &planes[1][..]];
                let actual = dispatch!(job.level, simd => sum_log_factors(simd, planes, 1..3, &weights, slopes));
                prop_assert!((actual - expected).abs() < 1e-9);
            }
        }
    }
}
