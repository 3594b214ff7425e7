//! Counts missing calls per sample.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*, u8x64, u64x8};

use crate::genotype::interleaved::{interleave_bits, to_bit_index};
use crate::genotype::{encoding::CHUNK_BYTES, hard_calls::HardCalls};
use crate::job::Job;
use crate::simd::bit_sliced_counter::{GROUP_SIZE, add_rows, count_planes, read_counts};
use crate::simd::block::{BLOCK_BITS, Block};

/// A bit-sliced counter of missing calls for every stored sample.
///
/// ```text
/// counters:  | chunk 0: depth blocks | chunk 1: depth blocks | ...    a chunk is 512 samples
/// block:     one bit of each of the chunk's 512 counts, in interleaved sample order
/// ```
pub struct MissingCounter {
    counters: Vec<Block>,
    depth: usize,
    n_samples: usize,
}

impl MissingCounter {
    pub fn new(genotypes: &HardCalls) -> Self {
        let (depth, n_samples) = (count_planes(genotypes.n_snps()), genotypes.n_samples());
        let counters = vec![Block::default(); n_samples.div_ceil(BLOCK_BITS) * depth];
        Self { counters, depth, n_samples }
    }

    /// Adds the missing calls of `snps` to the counts.
    ///
    /// ```text
    /// for each batch of 4 * GROUP_SIZE rows, for each chunk of 512 samples:
    ///     counter[chunk] += low & !high of each row     (the missing code is 0b01)
    /// ```
    ///
    /// Optimizations:
    /// 1. Rows are summed by carry-save adders, 512 samples at a time.
    /// 2. Samples stay in interleaved order, which [`Self::read_counts`] undoes once.
    pub fn add_snps(&mut self, job: &Job, genotypes: &HardCalls, snps: Range<usize>) {
        let padded_rows: Vec<_> = snps.map(|snp| genotypes.padded_row(snp)).collect();
        let zero_row = vec![0; genotypes.row_bytes().next_multiple_of(CHUNK_BYTES)];
        let mut rows: Vec<_> = padded_rows.iter().map(|row| row.as_chunks::<64>().0).collect();
        rows.resize(rows.len().next_multiple_of(GROUP_SIZE), zero_row.as_chunks().0);
        dispatch!(job.level, simd => for batch in rows.as_chunks::<GROUP_SIZE>().0.chunks(4) {
            for (chunk, counter) in self.counters.chunks_mut(self.depth).enumerate() {
                add_rows(
                    simd,
                    counter,
                    batch.len(),
                    #[inline(always)]
                    |group, row| {
                        let halves = &batch[group][row][2 * chunk..2 * chunk + 2];
                        let first: u64x8<_> = u8x64::load_array_ref(simd, &halves[0]).bitcast();
                        let second: u64x8<_> = u8x64::load_array_ref(simd, &halves[1]).bitcast();
                        let (low, high) = interleave_bits(first, second);
                        low & !high
                    },
                );
            }
        });
    }

    /// The number of missing calls of each stored sample, in file order.
    pub fn read_counts(&self, job: &Job) -> Vec<u32> {
        let mut counts = Vec::with_capacity(self.n_samples + BLOCK_BITS);
        let mut lane_counts = [0; BLOCK_BITS];
        for counter in self.counters.chunks(self.depth) {
            dispatch!(job.level, simd => read_counts(simd, counter, &mut lane_counts));
            counts.extend((0..BLOCK_BITS).map(|sample| lane_counts[to_bit_index::<512>(sample)]));
        }
        counts.truncate(self.n_samples);
        counts
    }
}
