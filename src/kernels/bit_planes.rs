//! Repacks selected SNPs as bit planes, with the samples in the order of a `SampleLayout`.
//!
//! ```text
//! for each batch of 64 SNPs:
//!     transpose the packed rows, so that a word holds one sample's low or high bit of each SNP
//!     for each block of the layout:
//!         gather the low word and the high word of each of its 512 samples
//!         transpose back, which gives a low and a high bit plane per SNP
//!         plane(level) = OR of the masks of the level's states, AND valid_mask
//! ```
//!
//! 1. Between the transposes, two word copies move a sample for 64 SNPs, in any sample order.
//! 2. Each transpose handles eight 64 x 64 bit matrices, one per vector lane.
//! 3. Only the tiles from the lowest to the highest sample index in the layout are transposed.

use std::ops::RangeInclusive;

use fearless_simd::{dispatch, prelude::*, u8x64, u64x8};
use rayon::prelude::*;

use super::sample_layout::SampleLayout;
use crate::genotype::{encoding::StateSet, hard_calls::HardCalls};
use crate::simd::block::{BLOCK_BITS, Block, prefetch_blocks};
use crate::simd::transpose::{Tile, transpose_tile};
use crate::{error::Result, job::Job};

/// The number of SNPs that are transposed together: one per bit of a word.
const BATCH_SIZE: usize = 64;

/// A SNP coded as a categorical variable with `N` levels. A state in no level is unobserved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SnpVariable<const N: usize> {
    pub snp: u32,
    pub levels: [StateSet; N],
}

impl<const N: usize> SnpVariable<N> {
    pub fn find_level(&self, state: usize) -> Option<usize> {
        self.levels.iter().position(|level| level.contains(state))
    }

    /// Counts the samples of each set at each level, from `counts[state][set]`.
    #[inline(always)]
    pub fn count_levels<const K: usize>(&self, counts: &[[u32; K]; 4]) -> [[u32; K]; N] {
        self.levels.map(|level| level.sum_counts(counts))
    }
}

/// One bit plane per variable and level, in which a bit is set for each sample at that level.
///
/// ```text
///         | variable 0            | variable 1            | ...
/// blocks  | level 0 | ... | N - 1 | level 0 | ... | N - 1 |       plane_blocks blocks each
/// ```
pub struct BitPlanes<const N: usize> {
    blocks: Vec<Block>,
    plane_blocks: usize,
}

impl<const N: usize> BitPlanes<N> {
    /// Repacks `variables` in parallel. `layout` must contain at least one sample.
    pub fn new<const K: usize>(
        job: &Job,
        genotypes: &HardCalls,
        layout: &SampleLayout<K>,
        variables: &[SnpVariable<N>],
    ) -> Result<Self> {
        let plane_blocks = layout.n_blocks();
        let mut blocks = vec![Block::default(); variables.len() * N * plane_blocks];
        // The layout may cover a small range of the stored samples, and so few of the tiles.
        let tiles = layout.iter_bits().map(|bit| layout.samples[bit] as usize / 256);
        let (first, last) = tiles.fold((usize::MAX, 0), |(min, max), i| (min.min(i), max.max(i)));
        let batches = blocks
            .par_chunks_mut(BATCH_SIZE * N * plane_blocks)
            .zip(variables.par_chunks(BATCH_SIZE));
        batches.with_min_len(8).try_for_each_init(Vec::new, |tile_buffer, (output, batch)| {
            dispatch!(job.level, simd => {
                transpose_rows(simd, genotypes, batch, first..=last, tile_buffer);
                gather_planes(simd, tile_buffer, layout, batch, output);
            });
            job.check_cancelled()
        })?;
        Ok(Self { blocks, plane_blocks })
    }

    #[inline(always)]
    pub fn plane(&self, variable: usize, level: usize) -> &[Block] {
        &self.blocks[(variable * N + level) * self.plane_blocks..][..self.plane_blocks]
    }

    /// Prefetches up to 16 leading blocks of the planes of `variable`.
    #[inline(always)]
    pub fn prefetch(&self, variable: usize) {
        let length = N * self.plane_blocks;
        prefetch_blocks(&self.blocks[variable * length..][..length.min(16)]);
    }
}

/// Transposes the rows of `batch` into `tile_buffer[tiles]`. A tile holds 256 samples.
///
/// ```text
///                lane 0          lane 1           ...  lane 7
/// tile[0]        sample 0 low    sample 32 low         sample 224 low
/// tile[1]        sample 0 high   sample 32 high        sample 224 high
/// ...
/// tile[63]       sample 31 high  sample 63 high        sample 255 high
/// ```
///
/// Bit `j` of each word belongs to `batch[j]`.
#[inline(always)]
fn transpose_rows<S: Simd, const N: usize>(
    simd: S,
    genotypes: &HardCalls,
    batch: &[SnpVariable<N>],
    tiles: RangeInclusive<usize>,
    tile_buffer: &mut Vec<Tile>,
) {
    tile_buffer.resize(genotypes.row_bytes().div_ceil(64), [Block::default(); BATCH_SIZE]);
    // The rows are scattered in memory, so prefetch six rows ahead.
    let mut prefetches = batch.iter().map(|variable| genotypes.prefetch(variable.snp as usize));
    prefetches.nth(5);
    for (index, variable) in batch.iter().enumerate() {
        prefetches.next();
        let row = genotypes.padded_row(variable.snp as usize);
        let cache_lines = &row.as_chunks::<64>().0[tiles.clone()];
        for (tile, bytes) in tile_buffer[tiles.clone()].iter_mut().zip(cache_lines) {
            tile[index].0 = u8x64::load_array_ref(simd, bytes).bitcast::<u64x8<S>>().to_array();
        }
    }
    for tile in &mut tile_buffer[tiles] {
        transpose_tile(simd, tile);
    }
}

/// Gathers the samples from `tile_buffer` in `layout` order, and writes the planes of `batch`.
#[inline(always)]
fn gather_planes<S: Simd, const N: usize, const K: usize>(
    simd: S,
    tile_buffer: &[Tile],
    layout: &SampleLayout<K>,
    batch: &[SnpVariable<N>],
    output: &mut [Block],
) {
    let [mut low, mut high] = [[Block::default(); BATCH_SIZE]; 2];
    for (block, samples) in layout.samples.as_chunks::<BLOCK_BITS>().0.iter().enumerate() {
        for (lane, samples) in samples.as_chunks::<64>().0.iter().enumerate() {
            for (bit, &sample) in samples.iter().enumerate() {
                let sample = sample as usize;
                let tile = &tile_buffer[sample / 256];
                low[bit].0[lane] = tile[sample % 32 * 2].0[sample / 32 % 8];
                high[bit].0[lane] = tile[sample % 32 * 2 + 1].0[sample / 32 % 8];
            }
        }
        transpose_tile(simd, &mut low);
        transpose_tile(simd, &mut high);

        let valid_mask = u64x8::load_array(simd, layout.valid_mask[block].0);
        for (index, variable) in batch.iter().enumerate() {
            let low = u64x8::load_array(simd, low[index].0);
            let high = u64x8::load_array(simd, high[index].0);
            let state_masks = [low & high, !low & high, !low & !high, low & !high];
            for (level, states) in variable.levels.iter().enumerate() {
                let mut plane = u64x8::splat(simd, 0);
                for (state, &mask) in state_masks.iter().enumerate() {
                    plane |= mask & u64::from(states.contains(state)).wrapping_neg();
                }
                output[(index * N + level) * layout.n_blocks() + block].0 =
                    (plane & valid_mask).to_array();
            }
        }
    }
}
