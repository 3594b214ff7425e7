//! Per-sample residuals in 16-bit fixed point, with sums by genotype and subtraction of effects.
//!
//! `i16` fills twice as many lanes as `f32`, accumulates no rounding error, and gives identical
//! sums at every SIMD level, so a Markov chain follows the same trajectory on every machine.
//!
//! This layout is private to the Gibbs sampler because it reads and updates one vector after each
//! SNP. A `GenotypeMatrix` product computes eight floating-point columns, and is many times slower.

use fearless_simd::{prelude::*, u8x16};

use crate::genotype::encoding::{MISSING, STATE_OF_CODE, StateCounts};
use crate::genotype::sample_set::SampleSet;
use crate::simd::block::{Block, load_vector};

/// The number of samples in 64 bytes of a packed row.
const TILE_SAMPLES: usize = 256;

/// The number of tiles whose sums are certain to fit in an `i32`.
const TILES_PER_BATCH: usize = 64;

/// The values of 256 samples, ordered to match a packed row that is read as 16-bit lanes.
/// Shifting the row right by `2 * i` bits aligns the codes with `tile[i]`.
///
/// ```text
///           lane 0   lane 1   ...  lane 31
/// tile[0]   0        8             248         sample indices: 8 * lane + i
/// tile[1]   1        9             249
/// ...
/// tile[7]   7        15            255
/// ```
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct ValueTile([[i16; 32]; 8]);

/// One residual per stored sample, and their total. Those of samples outside the set stay 0.
pub struct Residuals<'a> {
    tiles: Vec<ValueTile>,
    /// The chunk mask of the sample set. A tile's samples are the even or the odd bits of a block.
    mask: &'a [Block],
    total: i64,
}

impl<'a> Residuals<'a> {
    /// Creates zero residuals for `samples`.
    pub fn new(samples: &'a SampleSet) -> Self {
        let n_tiles = samples.iter().max().map_or(0, |&last| last as usize / TILE_SAMPLES + 1);
        Self { tiles: vec![ValueTile::default(); n_tiles], mask: samples.chunk_mask(), total: 0 }
    }

    pub fn total(&self) -> i64 {
        self.total
    }

    /// Applies `map_value` to the residual of `sample`, which must be in the sample set.
    #[inline(always)]
    pub fn update(&mut self, sample: usize, map_value: impl FnOnce(i16) -> i16) {
        let value = &mut self.tiles[sample / TILE_SAMPLES].0[sample % 8][sample / 8 % 32];
        let old_value = std::mem::replace(value, map_value(*value));
        self.total += i64::from(*value) - i64::from(old_value);
    }

    /// Sums the residuals of the samples with 0, 1 and 2 copies of a1 in a padded `row`.
    /// `counts` has the state counts of the sample set.
    ///
    /// ```text
    /// L = dot(low bits, residuals); C = dot(codes, residuals); B = dot(low & high, residuals)
    /// H = (C - L) / 2
    /// return [B, H - B, total - H - (L - B)]
    /// ```
    ///
    /// 1. A pairwise multiply-add takes the masked codes directly, so the row is never unpacked.
    /// 2. The sum for 2 copies follows from the running `total`.
    /// 3. Without missing calls B = L, which saves one of the three dot products.
    #[inline(always)]
    pub fn sum_by_genotype<S: Simd>(&self, simd: S, row: &[u8], counts: &StateCounts) -> [i64; 3] {
        let [low_sum, code_sum, both_sum] = if counts[MISSING] == 0 {
            let [low_sum, code_sum] = self.dot_planes(simd, row);
            [low_sum, code_sum, low_sum]
        } else {
            self.dot_planes(simd, row)
        };
        let high_sum = (code_sum - low_sum) / 2;
        [both_sum, high_sum - both_sum, self.total - high_sum - (low_sum - both_sum)]
    }

    /// Dots the residuals with the first `N` of: the low bits, the codes, and `low & high`.
    #[inline(always)]
    fn dot_planes<S: Simd, const N: usize>(&self, simd: S, row: &[u8]) -> [i64; N] {
        let mut totals = [0; N];
        let batches = row.as_chunks::<64>().0.chunks(TILES_PER_BATCH);
        for (batch, tiles) in batches.zip(self.tiles.chunks(TILES_PER_BATCH)) {
            let mut sums = [S::i32s::splat(simd, 0); N];
            for (bytes, tile) in batch.iter().zip(tiles) {
                for lane in (0..32).step_by(S::i16s::LEN) {
                    let codes = S::u8s::from_slice(simd, &bytes[lane * 2..][..S::u8s::LEN]);
                    let mut codes = codes.bitcast::<S::i16s>();
                    for values in &tile.0 {
                        let values = S::i16s::from_slice(simd, &values[lane..][..S::i16s::LEN]);
                        let planes = [codes & 1, codes & 3, (codes & 3) >> 1 & codes];
                        for (sum, plane) in sums.iter_mut().zip(planes) {
                            *sum += plane.pairwise_dot_product(values);
                        }
                        codes >>= 2;
                    }
                }
            }
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total += i64::from(sum.reduce_sum());
            }
        }
        totals
    }

    /// Subtracts `weights[state]` from each sample of the set. A missing call subtracts 0.
    ///
    /// ```text
    /// for each sample: residual -= weight_of_code[if it is in the set { code } else { missing }]
    /// total -= dot(weights, counts)
    /// ```
    ///
    /// 1. One byte shuffle looks up both bytes of the weight for every lane.
    /// 2. `total` is updated from `counts`, with no reduction over the samples.
    #[inline(always)]
    pub fn subtract<S: Simd>(&mut self, simd: S, row: &[u8], counts: &[u32; 4], weights: [i16; 3]) {
        // Bytes 0..4 are the low bytes of the weights by code, and bytes 4..8 the high bytes.
        let mut table = [0; 16];
        for (code, &state) in STATE_OF_CODE.iter().enumerate() {
            [table[code], table[code + 4]] = weights.get(state).unwrap_or(&0).to_le_bytes();
        }
        let table = S::u8s::block_splat(u8x16::load_array(simd, table));
        for (i, (bytes, tile)) in row.as_chunks::<64>().0.iter().zip(&mut self.tiles).enumerate() {
            for lane in (0..32).step_by(S::i16s::LEN) {
                let codes = S::u8s::from_slice(simd, &bytes[lane * 2..][..S::u8s::LEN]);
                let mask = load_vector(simd, &self.mask[i / 2], lane / 4) >> (i % 2) as u32;
                let mask = mask.bitcast::<S::u16s>() & 0x5555;
                let codes = codes.bitcast::<S::u16s>() & (mask | mask << 1) | mask ^ 0x5555;
                // With a row byte in both halves of a lane, one mask gives both table indices.
                let mut byte_pairs = [codes & 0x00ff | codes << 8, codes & 0xff00 | codes >> 8];
                for shift in 0..8 {
                    let indices = (byte_pairs[shift / 4] & 0x0303 | 0x0400).bitcast::<S::u8s>();
                    byte_pairs[shift / 4] >>= 2;
                    let weight = table.swizzle_dyn_within_blocks(indices).bitcast::<S::i16s>();
                    let values = &mut tile.0[shift][lane..][..S::i16s::LEN];
                    (S::i16s::from_slice(simd, values) - weight).store_slice(values);
                }
            }
        }
        for (&weight, &count) in weights.iter().zip(counts) {
            self.total -= i64::from(weight) * i64::from(count);
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;
    use crate::genotype::encoding::get_state;
    use crate::simd::dispatch::list_levels;

    #[test]
    fn sums_and_subtraction_match_scalar_loop() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let sizes = [1, 7, 255, 257, 513, 16_385, 70_001];
        for (n_stored, is_complete) in sizes.into_iter().flat_map(|n| [(n, false), (n, true)]) {
            let row: Vec<u8> = (0..17_536).map(|_| rng.random()).collect();
            let decode_state = |sample: u32| get_state(&row, sample as usize);
            let is_excluded = |sample| is_complete && decode_state(sample) == MISSING;
            let indices = (0..n_stored).filter(|&i| rng.random_bool(0.8) && !is_excluded(i));
            let samples = SampleSet::new(n_stored as usize, indices.collect()).unwrap();
            // Large values of one sign expose any overflow.
            let values: Vec<i16> =
                samples.iter().map(|_| rng.random_range(25_000..32_000)).collect();
            let weights = [-700, 3, 6_000, 0];
            let (mut counts, mut expected) = ([0; 4], [0; 4]);
            for (&sample, &value) in samples.iter().zip(&values) {
                counts[decode_state(sample)] += 1;
                expected[decode_state(sample)] += i64::from(value - weights[decode_state(sample)]);
            }
            for (name, level) in list_levels() {
                let mut residuals = Residuals::new(&samples);
                for (&sample, &value) in samples.iter().zip(&values) {
                    residuals.update(sample as usize, |_| value);
                }
                let actual = dispatch!(level, simd => {
                    residuals.subtract(simd, &row, &counts, [weights[0], weights[1], weights[2]]);
                    residuals.sum_by_genotype(simd, &row, &counts)
                });
                assert_eq!(actual, expected[..3], "{name}, {n_stored} samples");
            }
        }
    }
}
