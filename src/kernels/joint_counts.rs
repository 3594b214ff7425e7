//! Joint counts of one SNP (the anchor) with a few others, computed from the packed 2-bit rows.
//!
//! ```text
//! masks[g] = the samples of the set that have genotype g at the anchor
//! for each other SNP: joint[g] = its genotype counts under masks[g]
//! ```
//!
//! Optimization: the anchor's masks are built once and reused for every other SNP.

use std::array::from_fn;

use fearless_simd::prelude::*;

use super::counts::count_masked;
use crate::genotype::{hard_calls::HardCallMatrix, interleaved::load_chunk};
use crate::simd::block::{Block, load_vector};

/// Sample counts, indexed `[a1 copies at SNP 1][a1 copies at SNP 2]`.
pub type JointCounts = [[u32; 3]; 3];

/// The SNP of `matrix` that others are counted against.
#[derive(Clone)]
pub struct AnchorSnp<'a> {
    matrix: &'a HardCallMatrix<'a>,
    /// The samples with 0, 1 and 2 copies of a1, in the layout of `SampleSet::chunk_mask`.
    masks: [Vec<Block>; 3],
    sizes: [u32; 3],
}

impl<'a> AnchorSnp<'a> {
    pub fn new(matrix: &'a HardCallMatrix) -> Self {
        Self { matrix, masks: from_fn(|_| matrix.samples.chunk_mask().to_vec()), sizes: [0; 3] }
    }

    /// Makes `snp` the anchor.
    #[inline(always)]
    pub fn set_snp<S: Simd>(&mut self, simd: S, snp: usize) {
        let row = self.matrix.genotypes.padded_row(snp);
        let mut sizes = [S::u64s::splat(simd, 0); 3];
        let chunks = row.as_chunks().0.iter().zip(self.matrix.samples.chunk_mask());
        for (i, (chunk, sample_mask)) in chunks.enumerate() {
            for word in (0..8).step_by(S::u64s::LEN) {
                let (low, high) = load_chunk(simd, chunk, word);
                let genotype_masks = [low & high, !low & high, !(low | high)];
                for copies in 0..3 {
                    let mask = genotype_masks[copies] & load_vector(simd, sample_mask, word);
                    mask.store_slice(&mut self.masks[copies][i].0[word..word + S::u64s::LEN]);
                    sizes[copies] += mask.count_ones();
                }
            }
        }
        for (size, lane_sums) in self.sizes.iter_mut().zip(sizes) {
            *size = lane_sums.reduce_sum() as u32;
        }
    }

    /// Counts joint genotypes over the samples called at both the anchor and `snp`.
    #[inline(always)]
    pub fn count_cells<S: Simd>(&self, simd: S, snp: usize) -> JointCounts {
        let row = self.matrix.genotypes.padded_row(snp);
        let counts = count_masked(simd, &row, from_fn(|a| &self.masks[a][..]), self.sizes);
        from_fn(|a| from_fn(|b| counts[b][a]))
    }
}
