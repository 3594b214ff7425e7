//! Bit-sliced weights: sums of a per-sample weight over a bit plane, computed with popcounts.
//!
//! This layout is private to OptNBC's bounds, which need one vector at low precision and reuse the
//! planes at every step. A `GenotypeMatrix` product computes eight columns and is slower.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::block::{BLOCK_BITS, Block, load_vector};

/// Non-negative weights, one per bit of a layout, rounded down to `D`-bit multiples of `unit`.
///
/// ```text
///            sample: 0 1 2 ... 511
/// blocks[b][0]       1 0 1            place value 1 unit
/// blocks[b][1]       0 1 1            place value 2 units, and so on up to blocks[b][D - 1]
/// weight / unit      1 2 3
/// ```
pub struct BitSlicedWeights<const D: usize> {
    blocks: Vec<[Block; D]>,
    /// The quantization step: the maximum weight divided by `2^D - 1`.
    pub unit: f64,
}

impl<const D: usize> BitSlicedWeights<D> {
    #[inline(always)]
    pub fn new(values: &[f64]) -> Self {
        let max_value = values.iter().fold(1e-300, |max, &value| value.max(max));
        let unit = max_value / f64::from((1u32 << D) - 1);
        let mut blocks = vec![[Block::default(); D]; values.len() / BLOCK_BITS];
        for (word, values) in values.as_chunks::<64>().0.iter().enumerate() {
            let units = values.map(|value| (value / unit) as u32);
            for (shift, plane) in blocks[word / 8].iter_mut().enumerate() {
                for (bit, units) in units.iter().enumerate() {
                    plane.0[word % 8] |= u64::from(units >> shift & 1) << bit;
                }
            }
        }
        Self { blocks, unit }
    }

    /// Sums the quantized weights of the samples that are set in `plane[blocks]`.
    ///
    /// ```text
    /// unit * sum over blocks b and digits d of popcount(plane[b] & self.blocks[b][d]) << d
    /// ```
    ///
    /// 1. A block of 512 samples costs `D` popcounts, in place of 512 masked additions.
    /// 2. The digits of a block are adjacent in memory, so the weights are read sequentially.
    #[inline(always)]
    pub fn sum_masked<S: Simd>(&self, simd: S, plane: &[Block], blocks: Range<usize>) -> f64 {
        let mut sums = S::u64s::splat(simd, 0);
        for (digits, mask) in self.blocks[blocks.clone()].iter().zip(&plane[blocks]) {
            for word in (0..8).step_by(S::u64s::LEN) {
                let mask = load_vector(simd, mask, word);
                for (shift, digit) in digits.iter().enumerate() {
                    sums += (mask & load_vector(simd, digit, word)).count_ones() << shift as u32;
                }
            }
        }
        sums.reduce_sum() as i64 as f64 * self.unit
    }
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
        fn sums_match_scalar_loop(mut units in vec(0..64u8, 1536), words: [[u64; 8]; 3], start in 0..3usize) {
            units[0] = 63;
            // Every value but the maximum has a fractional part for quantization to discard.
            let to_value = |&units: &u8| (f64::from(units) + 0.9).min(63.0) / 8.0;
            let weights = BitSlicedWeights::<6>::new(&units.iter().map(to_value).collect::<Vec<_>>());
            let (plane, mut expected) = (words.map(Block), 0.0);
            for_each_bit(&plane[start..], |bit| expected += f64::from(units[512 * start + bit]) / 8.0);
            for job in create_jobs() {
                let actual = dispatch!(job.level, simd => weights.sum_masked(simd, &plane, start..3));
                prop_assert_eq!(actual, expected);
            }
        }
    }
}
