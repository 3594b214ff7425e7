//! Contingency tables of variables against case-control status, counted from bit planes.

use fearless_simd::{prelude::*, u64x8};

use super::{bit_planes::BitPlanes, sample_layout::SampleLayout};
use crate::genotype::sample_set::SampleSet;
use crate::simd::block::{Block, load_vector};

/// The controls (class 0) and the cases (class 1).
pub type ClassSets = [SampleSet; 2];

/// Sample counts, indexed by `[state][class]`.
pub type GenotypeCounts = [[u32; 2]; 4];

/// A sample mask for each cell: one combination of levels of the conditioning variables.
///
/// ```text
/// conditions = [a, b], N = 2
/// masks  | a=0 & b=0 | a=0 & b=1 | a=1 & b=0 | a=1 & b=1 |    n_blocks blocks each
/// ```
pub struct CellMasks<'a, const N: usize> {
    layout: &'a SampleLayout,
    pub planes: &'a BitPlanes<N>,
    /// The masks, concatenated. The buffer is reused, so it may be longer than they are.
    masks: Vec<Block>,
    n_cells: usize,
}

impl<'a, const N: usize> CellMasks<'a, N> {
    pub fn new(layout: &'a SampleLayout, planes: &'a BitPlanes<N>) -> Self {
        Self { layout, planes, masks: Vec::new(), n_cells: 0 }
    }

    /// Builds the masks for the variables in `conditions`. The level of the last varies fastest.
    #[inline(always)]
    pub fn fill<S: Simd>(&mut self, simd: S, conditions: &[usize]) {
        let (layout, planes, n_blocks) = (self.layout, self.planes, self.layout.n_blocks());
        self.n_cells = N.pow(conditions.len() as u32);
        self.masks.resize(self.masks.len().max(self.n_cells * n_blocks), Block::default());
        for (cell, masks) in self.masks.chunks_mut(n_blocks).take(self.n_cells).enumerate() {
            let get_plane = |depth: usize| match conditions.iter().nth_back(depth) {
                Some(&index) => planes.plane(index, cell >> (depth as u32 * N.ilog2()) & (N - 1)),
                None => &layout.valid_mask,
            };
            for (mask, (lhs, rhs)) in masks.iter_mut().zip(get_plane(0).iter().zip(get_plane(1))) {
                *mask = intersect_blocks(simd, lhs, rhs);
            }
            for depth in 2..conditions.len() {
                for (mask, rhs) in masks.iter_mut().zip(get_plane(depth)) {
                    *mask = intersect_blocks(simd, mask, rhs);
                }
            }
        }
    }

    /// The number of rows in one contingency table: partitions x cells x levels.
    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.layout.n_partitions() * self.n_cells * N
    }

    /// Writes a contingency table for each of `variables`, consecutively, to `tables`.
    ///
    /// ```text
    /// for each variable, partition, cell, level and class:
    ///     tables[variable][partition][cell][level][class] =
    ///         popcount(masks[cell] & plane(variable, level)) over segment(class, partition)
    /// ```
    ///
    /// 1. Up to eight rows are counted per pass, with their accumulators in registers.
    /// 2. Cases and controls share an accumulator, in the high and low 32 bits of each lane.
    /// 3. The accumulators are reduced together, and the result is already in the table's layout.
    #[inline(always)]
    pub fn count_tables<S: Simd>(&self, simd: S, variables: &[usize], tables: &mut [[u32; 2]]) {
        match self.n_cells * N {
            2 => self.count_unrolled::<S, 2>(simd, variables, tables),
            4 => self.count_unrolled::<S, 4>(simd, variables, tables),
            _ => self.count_unrolled::<S, 8>(simd, variables, tables),
        }
    }

    /// Counts `ROWS` table rows per pass over the blocks.
    #[inline(always)]
    fn count_unrolled<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        variables: &[usize],
        tables: &mut [[u32; 2]],
    ) {
        let Self { layout, planes, .. } = *self;
        // Slicing every plane to `n_blocks` removes the bounds checks from the inner loop.
        let (n_blocks, n_rows) = (layout.n_blocks(), self.n_rows());
        let (mut partition, mut cell) = (0, 0);
        for first_row in (0..n_rows).step_by(ROWS) {
            let mut masks = [&layout.valid_mask[..]; ROWS];
            for (row, mask) in masks.iter_mut().enumerate() {
                *mask = &self.masks[(cell + row / N) * n_blocks..][..n_blocks];
            }
            let [cases, controls] = [partition + layout.n_partitions(), partition];
            let segments = [layout.segments[cases].blocks(), layout.segments[controls].blocks()];
            for (table, &variable) in variables.iter().enumerate() {
                let mut levels = [&layout.valid_mask[..]; N];
                for (level, plane) in levels.iter_mut().enumerate() {
                    *plane = &planes.plane(variable, level)[..n_blocks];
                }
                let mut sums = [S::u64s::splat(simd, 0); 8];
                // The second shift moves the case counts to the high half of each lane.
                for blocks in &segments {
                    for sum in &mut sums {
                        *sum <<= 32;
                    }
                    for block in blocks.start..blocks.end.min(n_blocks) {
                        for word in (0..8).step_by(S::u64s::LEN) {
                            for row in 0..ROWS {
                                let mask = load_vector(simd, &masks[row][block], word);
                                let level = load_vector(simd, &levels[row % N][block], word);
                                sums[row] += (mask & level).count_ones();
                            }
                        }
                    }
                }
                let totals = bytemuck::cast::<_, [_; 8]>(sum_lanes::<S>(sums));
                tables[table * n_rows + first_row..][..ROWS].copy_from_slice(&totals[..ROWS]);
            }
            cell += ROWS / N;
            if cell == self.n_cells {
                (partition, cell) = (partition + 1, 0);
            }
        }
    }
}

#[inline(always)]
fn intersect_blocks<S: Simd>(simd: S, lhs: &Block, rhs: &Block) -> Block {
    Block((u64x8::load_array_ref(simd, &lhs.0) & u64x8::load_array_ref(simd, &rhs.0)).to_array())
}

/// Sums the lanes of each of eight vectors by repeated pairwise addition.
#[inline(always)]
fn sum_lanes<S: Simd>(mut sums: [S::u64s; 8]) -> [u64; 8] {
    for round in 0..S::u64s::LEN.ilog2() {
        for pair in 0..4 >> round {
            let (even_lanes, odd_lanes) = sums[2 * pair].deinterleave(sums[2 * pair + 1]);
            sums[pair] = even_lanes + odd_lanes;
        }
    }
    let mut totals = [0; 8];
    for (totals, sum) in totals.chunks_mut(S::u64s::LEN).zip(sums) {
        sum.store_slice(totals);
    }
    totals
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    fn check_table<const N: usize>(seed: u64, n_samples: usize, order: usize, n_partitions: usize) {
        let study = RandomStudy::new(seed, n_samples, 70);
        let partitions = study.split_samples(n_partitions);
        let variables = study.draw_variables::<N>(seed);
        let layout = SampleLayout::new(&partitions);
        // Variable 69 is tested given `order` others. It is in the second batch of 64 SNPs.
        let indices = &[63, 0, 17, 69][3 - order..];
        let selected_variables: Vec<_> = indices.iter().map(|&index| variables[index]).collect();
        for job in create_jobs() {
            let planes = BitPlanes::new(&job, &study.genotypes(), &layout, &variables).unwrap();
            let (mut cells, mut table) = (CellMasks::new(&layout, &planes), Vec::new());
            dispatch!(job.level, simd => {
                cells.fill(simd, &indices[..order]);
                table.resize(cells.n_rows(), [0; 2]);
                cells.count_tables(simd, &[69], &mut table);
            });
            assert_eq!(table, study.count_table(&partitions, &selected_variables));
        }
    }

    proptest! {
        #![proptest_config(make_config(48))]

        #[test]
        fn tables_match_scalar_count(
            seed: u64, n in draw_n_samples(), order in 0..4usize, n_partitions in 1..4usize,
        ) {
            check_table::<2>(seed, n, order, n_partitions);
            check_table::<4>(seed, n, order, n_partitions);
        }
    }
}
