//! A prefilter that finds the pairs with few opposite homozygotes (IBS0) among very many samples.
//!
//! ```text
//! indices = for each SNP where the query is homozygous, the row of the opposite homozygotes
//! candidates = a block of 512 target samples
//! for each stage of STAGE_ROWS indices:
//!     counter += the stage's rows
//!     candidates &= counter <= max_count[stage]
//!     stop if no candidate remains
//! ```
//!
//! Optimizations:
//! 1. Addition and comparison are bit-sliced, so each step covers 512 pairs.
//! 2. The query's minor homozygotes come first: unrelated samples are most often IBS0 there.
//! 3. One or two stages reject nearly every unrelated sample, so most blocks exit early.

use std::array::from_fn;

use fearless_simd::{prelude::*, u64x8};

use super::{bit_planes::BitPlanes, ibs_counts::IbsCounts};
use crate::simd::bit_sliced_counter::mask_at_most;
use crate::simd::bit_sliced_counter::{add_indexed_rows, allocate_rows, count_planes};
use crate::simd::block::{BLOCK_BITS, Block, append_set_bits, load_vector, sum_pair};
use crate::simd::transpose::transpose_rows;

/// Rows added between two comparisons with the IBS0 limit.
pub const STAGE_ROWS: usize = 128;
pub const MAX_QUERY_ROWS: usize = 4 * STAGE_ROWS;

/// Each SNP takes two of the `N_ROWS` rows, and the last row stays zero for padding.
pub const MAX_SNPS: usize = 4095;
const N_ROWS: usize = 2 * (MAX_SNPS + 1);
pub const ZERO_ROW: u16 = N_ROWS as u16 - 1;

/// The homozygote indicators of a block of 512 samples, one bit per sample.
///
/// ```text
/// row  0 .. n_snps         n_snps .. 2 * n_snps    .. ZERO_ROW
///      major homozygotes   minor homozygotes       all zero
/// ```
pub struct HomozygoteRows {
    rows: Box<[Block; N_ROWS]>,
}

impl HomozygoteRows {
    /// `carriers` has two planes per SNP: the carriers of the major allele, and of the minor.
    pub fn new(carriers: &BitPlanes<2>, n_snps: usize, block: usize) -> Self {
        let mask_homozygotes = |snp, allele: usize| {
            let planes = [allele, 1 - allele].map(|i| carriers.plane(snp, i)[block].0);
            Block(from_fn(|word| planes[0][word] & !planes[1][word]))
        };
        let mut rows = allocate_rows();
        for snp in 0..n_snps {
            (rows[snp], rows[n_snps + snp]) = (mask_homozygotes(snp, 0), mask_homozygotes(snp, 1));
        }
        Self { rows }
    }

    /// Returns the `candidates` whose IBS0 count is within `max_counts` after every stage.
    #[inline(always)]
    pub fn filter_candidates<S: Simd>(
        &self,
        simd: S,
        indices: &[u16],
        max_counts: impl Iterator<Item = usize>,
        candidates: Block,
    ) -> Block {
        let mut counter = [Block::default(); count_planes(MAX_QUERY_ROWS)];
        let mut candidates = u64x8::load_array(simd, candidates.0);
        for (indices, max_count) in indices.chunks(STAGE_ROWS).zip(max_counts) {
            add_indexed_rows(simd, &mut counter, &self.rows, indices);
            candidates &= mask_at_most(simd, &counter, max_count);
            if candidates.simd_eq(0).all_true() {
                break;
            }
        }
        Block(candidates.to_array())
    }
}

/// One sample's genotypes as two bit vectors, with one bit per SNP.
///
/// ```text
/// blocks  | carries the major allele ... | carries the minor allele ... |
///
/// (major, minor)   (1, 0) major hom   (1, 1) het   (0, 1) minor hom   (0, 0) missing
/// ```
#[derive(Clone, Copy)]
pub struct SampleBits<'a>(pub &'a [Block]);

/// The number of blocks in one sample's [`SampleBits`].
pub fn count_sample_blocks(n_snps: usize) -> usize {
    2 * n_snps.div_ceil(BLOCK_BITS)
}

/// Writes the [`SampleBits`] of the samples of `block` consecutively to `sample_bits`.
#[inline(always)]
pub fn fill_sample_bits<S: Simd>(
    simd: S,
    carriers: &BitPlanes<2>,
    n_snps: usize,
    block: usize,
    sample_bits: &mut [Block],
) {
    let stride = 8 * count_sample_blocks(n_snps);
    let words: &mut [u64] = bytemuck::cast_slice_mut(sample_bits);
    for allele in 0..2 {
        let rows = (0..n_snps).map(|snp| carriers.plane(snp, allele)[block]);
        transpose_rows(simd, rows, &mut words[allele * stride / 2..], stride);
    }
}

impl SampleBits<'_> {
    /// Lists up to `MAX_QUERY_ROWS` indices of the [`HomozygoteRows`] that are IBS0 with this
    /// sample, starting with the SNPs at which it is a minor homozygote.
    #[inline(always)]
    pub fn list_ibs0_rows<S: Simd>(self, simd: S, n_snps: usize) -> Vec<u16> {
        let (majors, minors) = self.0.split_at(self.0.len() / 2);
        let mut indices = Vec::with_capacity(MAX_QUERY_ROWS + BLOCK_BITS + 8);
        for (offset, own_bits, other_bits) in [(0, minors, majors), (n_snps, majors, minors)] {
            for (block, (own_bits, other_bits)) in own_bits.iter().zip(other_bits).enumerate() {
                if indices.len() < MAX_QUERY_ROWS {
                    let words: [_; 8] = from_fn(|word| own_bits.0[word] & !other_bits.0[word]);
                    append_set_bits(simd, &words, offset + block * BLOCK_BITS, &mut indices);
                }
            }
        }
        indices.truncate(MAX_QUERY_ROWS);
        indices
    }

    /// Computes the exact IBS counts of this sample and `other` by population counts.
    #[inline(always)]
    pub fn count_ibs<S: Simd>(self, simd: S, other: SampleBits) -> IbsCounts {
        let n_blocks = self.0.len() / 2;
        let mut sums = [S::u64s::splat(simd, 0); 5];
        for block in 0..n_blocks {
            for word in (0..8).step_by(S::u64s::LEN) {
                let major_bits = load_vector(simd, &self.0[block], word);
                let minor_bits = load_vector(simd, &self.0[n_blocks + block], word);
                let other_major = load_vector(simd, &other.0[block], word);
                let other_minor = load_vector(simd, &other.0[n_blocks + block], word);
                let mask = (major_bits | minor_bits) & (other_major | other_minor);
                let (het_bits, other_hets) = (major_bits & minor_bits, other_major & other_minor);
                sums[0] += (het_bits & mask).count_ones();
                sums[1] += (other_hets & mask).count_ones();
                sums[2] += (het_bits & other_hets).count_ones();
                let shared_alleles = major_bits & other_major | minor_bits & other_minor;
                sums[3] += (mask & !shared_alleles).count_ones();
                sums[4] += mask.count_ones();
            }
        }
        let [hethet, ibs0] = sum_pair::<S>(sums[2], sums[3]);
        let (n_called, n_hets) = (sums[4].reduce_sum() as u32, sum_pair::<S>(sums[0], sums[1]));
        IbsCounts { n_called, n_hets, hethet, ibs0 }
    }
}
