//! Exact identity-by-state (IBS) counts of every pair of samples, over all SNPs.
//!
//! A row holds one SNP's indicator of one genotype state for 512 samples. Summing the rows of the
//! SNPs at which a query sample is, say, heterozygous compares it with 512 target samples at once.
//!
//! ```text
//! for each chunk of SNPs:
//!     build the rows of each state, and each sample's list of SNPs in each state
//!     for each (query_state, target_state) in STATE_PAIRS, query sample and target block:
//!         counter += rows[target_state][snp], for each snp where the query has query_state
//! for each pair: derive IbsCounts from its counters and the per-sample totals
//! ```
//!
//! Optimizations:
//! 1. The most frequent state, the major homozygote, is never a query state, so most SNPs
//!    add no row.
//! 2. Counters are bit-sliced: one carry-save addition updates 512 pairs.
//! 3. Symmetric state pairs are counted in one direction only.
//! 4. A chunk's rows fit in the L2 cache.

use std::slice::Chunks;

use fearless_simd::{Simd, dispatch};
use rayon::prelude::*;

use super::bit_planes::{BitPlanes, SnpVariable};
use super::sample_layout::SampleLayout;
use crate::genotype::encoding::{MISSING, StateSet};
use crate::genotype::hard_calls::HardCalls;
use crate::simd::bit_sliced_counter::read_counts;
use crate::simd::bit_sliced_counter::{GROUP_SIZE, add_indexed_rows, allocate_rows, count_planes};
use crate::simd::block::{BLOCK_BITS, Block, append_set_bits};
use crate::simd::transpose::transpose_rows;
use crate::{error::Result, job::Job};

/// SNPs per chunk. Their rows, and one zero row for padding, fit in the L2 cache.
const CHUNK_SNPS: usize = 4095;

const HET: usize = 0;
const MINOR: usize = 1;
const NO_CALL: usize = 2;
const MAJOR: usize = 3;

/// The (query, target) states that are counted.
/// The first two are asymmetric in the samples, so they are counted in both directions.
const STATE_PAIRS: [(usize, usize); 4] =
    [(MINOR, MAJOR), (NO_CALL, HET), (HET, HET), (NO_CALL, NO_CALL)];

/// Counts over the SNPs that are called in both samples of a pair.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IbsCounts {
    pub n_called: u32,
    /// SNPs that are heterozygous in the first sample, and in the second.
    pub n_hets: [u32; 2],
    /// SNPs that are heterozygous in both samples.
    pub hethet: u32,
    /// SNPs at which the samples are homozygous for different alleles.
    pub ibs0: u32,
}

/// A subset of the stored samples, and each SNP's minor homozygous state (0 or 2).
#[derive(Clone, Copy)]
pub struct SampleBatch<'a> {
    pub genotypes: &'a HardCalls<'a>,
    pub samples: &'a [u32],
    pub minor_states: &'a [u8],
}

impl SampleBatch<'_> {
    /// Describes `snp` with its states in the order `HET`, `MINOR`, `NO_CALL`, `MAJOR`.
    fn get_variable(&self, snp: usize) -> SnpVariable<4> {
        let states = [1, self.minor_states[snp], MISSING as u8, 2 - self.minor_states[snp]];
        SnpVariable { snp: snp as u32, levels: states.map(|state| StateSet(1 << state)) }
    }
}

/// The indicators of one state for 512 samples and a chunk of SNPs, by SNP and by sample.
///
/// ```text
/// rows[snp]         one bit per sample; rows[CHUNK_SNPS] is all zero
/// indices           | SNPs of sample 0, padding | SNPs of sample 1, padding | ...
///                   ^ offsets[0]                ^ offsets[1]                ^ offsets[2]
/// ```
#[derive(Clone)]
struct StatePlane {
    rows: Box<[Block; CHUNK_SNPS + 1]>,
    /// Each sample's row indices, padded to a multiple of `GROUP_SIZE` with the zero row's index.
    indices: Vec<u16>,
    /// The start of each sample's list in `indices`, then the end of the last list.
    offsets: Vec<usize>,
    /// Each sample's number of SNPs in this state, over all chunks loaded so far.
    snp_counts: Vec<u32>,
}

/// The planes of a batch, at index `4 * block + state`.
struct BatchPlanes<'a> {
    batch: SampleBatch<'a>,
    layout: SampleLayout<1>,
    planes: Vec<StatePlane>,
}

impl<'a> BatchPlanes<'a> {
    fn new(batch: SampleBatch<'a>) -> Self {
        let layout = SampleLayout::new(&[[batch.samples]]);
        let (rows, snp_counts) = (allocate_rows(), vec![0; BLOCK_BITS]);
        let (indices, offsets) = (Vec::new(), vec![0; BLOCK_BITS + 1]);
        let planes = vec![StatePlane { rows, indices, offsets, snp_counts }; 4 * layout.n_blocks()];
        Self { batch, layout, planes }
    }

    fn load_chunk(&mut self, job: &Job, snps: std::ops::Range<usize>) -> Result<()> {
        let variables: Vec<_> = snps.map(|snp| self.batch.get_variable(snp)).collect();
        let bit_planes = BitPlanes::new(job, self.batch.genotypes, &self.layout, &variables)?;
        self.planes.par_iter_mut().enumerate().with_max_len(1).for_each(|(index, plane)| {
            let (block, state) = (index / 4, index % 4);
            for (snp, row) in plane.rows[..variables.len()].iter_mut().enumerate() {
                *row = bit_planes.plane(snp, state)[block];
            }
            if state != MAJOR {
                dispatch!(job.level, simd => plane.build_indices(simd, variables.len()));
            }
        });
        Ok(())
    }

    fn get_plane(&self, block: usize, state: usize) -> &StatePlane {
        &self.planes[4 * block + state]
    }

    fn get_snp_count(&self, sample: usize, state: usize) -> u32 {
        self.get_plane(sample / BLOCK_BITS, state).snp_counts[sample % BLOCK_BITS]
    }
}

impl StatePlane {
    #[inline(always)]
    fn build_indices<S: Simd>(&mut self, simd: S, n_snps: usize) {
        let n_words = n_snps.div_ceil(64);
        // An odd stride prevents the samples from mapping to the same cache set.
        let stride = n_words | 1;
        let mut words = vec![0; BLOCK_BITS * stride];
        transpose_rows(simd, self.rows[..n_snps].iter().copied(), &mut words, stride);
        self.indices.clear();
        for (sample, words) in words.chunks(stride).enumerate() {
            append_set_bits(simd, &words[..n_words], 0, &mut self.indices);
            self.snp_counts[sample] += (self.indices.len() - self.offsets[sample]) as u32;
            self.indices.resize(self.indices.len().next_multiple_of(GROUP_SIZE), CHUNK_SNPS as u16);
            self.offsets[sample + 1] = self.indices.len();
        }
    }
}

/// The 512 x 512 counters of block `query` against block `target`, for `STATE_PAIRS[pair]`.
///
/// ```text
/// counters:  | query lane 0: depth blocks | query lane 1: depth blocks | ...
/// block:     one bit of the counts against each of the 512 target samples
/// ```
struct CounterTile {
    query: usize,
    target: usize,
    pair: usize,
    counters: Vec<Block>,
}

/// The tiles of a query batch against a target batch. Tiles that are not needed have no counters.
struct CounterGrid {
    tiles: Vec<CounterTile>,
    n_target_blocks: usize,
    depth: usize,
}

impl CounterGrid {
    fn new(query: &BatchPlanes, target: &BatchPlanes, is_needed: fn(&CounterTile) -> bool) -> Self {
        let depth = count_planes(target.batch.genotypes.n_snps());
        let n_target_blocks = target.layout.n_blocks();
        let indices = (0..query.layout.n_blocks() * n_target_blocks * 4).into_par_iter();
        let tiles = indices.map(|index| {
            let (query, target) = (index / 4 / n_target_blocks, index / 4 % n_target_blocks);
            let mut tile = CounterTile { query, target, pair: index % 4, counters: Vec::new() };
            if is_needed(&tile) {
                tile.counters = vec![Block::default(); BLOCK_BITS * depth];
            }
            tile
        });
        Self { tiles: tiles.collect(), n_target_blocks, depth }
    }

    fn add_chunk(&mut self, job: &Job, query: &BatchPlanes, target: &BatchPlanes) {
        self.tiles.par_iter_mut().with_max_len(1).for_each(|tile| {
            let (query_state, target_state) = STATE_PAIRS[tile.pair];
            let StatePlane { indices, offsets, .. } = query.get_plane(tile.query, query_state);
            let rows = &target.get_plane(tile.target, target_state).rows;
            dispatch!(job.level, simd => {
                for (counter, ends) in tile.counters.chunks_mut(self.depth).zip(offsets.windows(2)) {
                    add_indexed_rows(simd, counter, rows, &indices[ends[0]..ends[1]]);
                }
            });
        });
    }

    fn get_tile(&self, query: usize, target: usize, pair: usize) -> Chunks<'_, Block> {
        self.tiles[(query * self.n_target_blocks + target) * 4 + pair].counters.chunks(self.depth)
    }
}

/// Collects `map_pair(i, j, counts)` over all pairs, in unspecified order.
///
/// `i` indexes `first.samples` and `j` indexes `second.samples`. If `second` is `None`, the pairs
/// are those within `first`, with `i > j`. Memory is proportional to the product of the batch
/// sizes. Progress advances by one per SNP.
pub fn map_pairs<T: Send>(
    job: &Job,
    first: SampleBatch,
    second: Option<SampleBatch>,
    map_pair: impl Fn(usize, usize, IbsCounts) -> Option<T> + Sync,
) -> Result<Vec<T>> {
    let (n_snps, is_within) = (first.genotypes.n_snps(), second.is_none());
    let (mut first, mut second) = (BatchPlanes::new(first), second.map(BatchPlanes::new));
    let mut forward_grid = match &second {
        Some(second) => CounterGrid::new(&first, second, |_| true),
        None => CounterGrid::new(&first, &first, |t| t.pair < 2 || t.target <= t.query),
    };
    let mut reverse_grid =
        second.as_ref().map(|batch| CounterGrid::new(batch, &first, |t| t.pair < 2));
    for start in (0..n_snps).step_by(CHUNK_SNPS) {
        let snps = start..n_snps.min(start + CHUNK_SNPS);
        first.load_chunk(job, snps.clone())?;
        if let (Some(second), Some(reverse_grid)) = (&mut second, &mut reverse_grid) {
            second.load_chunk(job, snps.clone())?;
            reverse_grid.add_chunk(job, second, &first);
        }
        forward_grid.add_chunk(job, &first, second.as_ref().unwrap_or(&first));
        job.advance(snps.len())?;
    }

    let second = second.as_ref().unwrap_or(&first);
    let reverse_grid = reverse_grid.as_ref().unwrap_or(&forward_grid);
    let block_pairs = (0..first.layout.n_blocks()).flat_map(|block| {
        (0..if is_within { block + 1 } else { second.layout.n_blocks() }).map(move |j| (block, j))
    });
    let block_pairs: Vec<_> = block_pairs.collect();
    let results = block_pairs.into_par_iter().flat_map_iter(|(block, other_block)| {
        let mut results = Vec::new();
        dispatch!(job.level, simd => {
            // The padding prevents a column's counts from mapping to the same cache set.
            let mut columns = vec![[0; 2 * BLOCK_BITS + 16]; BLOCK_BITS];
            for pair in 0..2 {
                for (counter, row) in reverse_grid.get_tile(other_block, block, pair).zip(&mut columns) {
                    read_counts(simd, counter, &mut row.as_chunks_mut().0[pair]);
                }
            }
            let mut counters = [0, 1, 2, 3].map(|pair| forward_grid.get_tile(block, other_block, pair));
            let mut counts = [[0; BLOCK_BITS]; 4];
            for (lane, i) in (block * BLOCK_BITS..first.batch.samples.len()).take(BLOCK_BITS).enumerate() {
                for (counter, counts) in counters.iter_mut().flat_map(Iterator::next).zip(&mut counts) {
                    read_counts(simd, counter, counts);
                }
                let end = if is_within { i } else { second.batch.samples.len() };
                let n_hets = first.get_snp_count(i, HET);
                let n_called = n_snps as u32 - first.get_snp_count(i, NO_CALL);
                for (k, j) in (other_block * BLOCK_BITS..end).take(BLOCK_BITS).enumerate() {
                    let n_other_hets = second.get_snp_count(j, HET) - counts[1][k];
                    let ibs = IbsCounts {
                        n_called: n_called + counts[3][k] - second.get_snp_count(j, NO_CALL),
                        n_hets: [n_hets - columns[k][BLOCK_BITS + lane], n_other_hets],
                        hethet: counts[2][k],
                        ibs0: counts[0][k] + columns[k][lane],
                    };
                    results.extend(map_pair(i, j, ibs));
                }
            }
        });
        results
    });
    Ok(results.collect())
}
