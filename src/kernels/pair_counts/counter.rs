//! Counts a row's carriers against a panel, in bit-sliced counters with carry-save adders.
//!
//! ```text
//! for each strip, row, carrier list and code bit in (low, high, low & high):
//!     planes = 0
//!     for each 16 samples of the list: planes += their 16 panel vectors
//!     sums += transpose(planes)
//!
//! planes[0] (ones)       bits 0-3  of every column's count
//! planes[1] (sixteens)   bits 4-7
//! planes[2] (high)       bits 8-11
//! planes[3]              zero, to complete the 16 x 16 transpose
//! ```
//!
//! Optimizations:
//! 1. A tree of carry-save adders costs about one full adder per sample.
//! 2. `low & high` is counted only if the panel has missing calls. Otherwise it equals `low`.
//! 3. With several strips, a batch of rows reuses each strip while it is in the cache.
//! 4. With residual levels, one counter runs through the levels from the highest, and is added to a
//!    second after each. That gives the count and the sum of values in two transposes, as the two
//!    classes need, for any number of levels.

use fearless_simd::prelude::*;

use super::carriers::{OffsetChunk, RowCarriers};
use super::levels::ResidualLevels;
use super::panel::{N_GROUPS, Panel, VIEW_WORDS};
use super::{PairTable, STRIP_LEN};
use crate::simd::adders::{add_one, add_sixteen};
use crate::simd::{block::iter_set_bits, transpose::transpose_fields};

/// One pair table per lane, indexed `[row state][a1 copies at the column][class]`. Row states are
/// in the order of [`RowCarriers::states`].
pub type LaneTables<S> = [[[<S as Simd>::f32s; 2]; 3]; 3];

/// Numbers of carriers with a code bit set, indexed `[state][LOW, HIGH or BOTH][class][column
/// group]`. With residual levels, the two classes are the count and the sum of values.
type ListSums<S> = [[[ColumnSums<S>; 2]; 3]; 3];
type ColumnSums<S> = [<S as Simd>::f32s; N_GROUPS];

const LOW: usize = 0;
const HIGH: usize = 1;
const BOTH: usize = 2;

/// Rows per batch if the panel has more than one strip.
const BATCH_ROWS: usize = 32;

pub struct PairCounter<'a, S: Simd> {
    pub panel: Panel<'a, S>,
    levels: Option<&'a ResidualLevels>,
    sums: Vec<ListSums<S>>,
    n_strips: usize,
}

impl<'a, S: Simd> PairCounter<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, panel: Panel<'a, S>, levels: Option<&'a ResidualLevels>) -> Self {
        let n_strips = panel.genotypes.n_samples().div_ceil(STRIP_LEN);
        let n_rows = if n_strips == 1 { 1 } else { BATCH_ROWS };
        let sums = vec![[[[[S::f32s::splat(simd, 0.0); N_GROUPS]; 2]; 3]; 3]; n_rows];
        Self { panel, levels, sums, n_strips }
    }

    /// Maximum number of rows per call of [`Self::count`].
    pub fn batch_size(&self) -> usize {
        self.sums.len()
    }

    #[inline(always)]
    pub fn count(&mut self, simd: S, rows: &[RowCarriers]) {
        for strip in 0..self.n_strips {
            let view = self.panel.get_strip(strip);
            if self.n_strips > 1 {
                // Prefetch the strip: sequential reads are twice as fast as reads at the offsets.
                let lines = view[..STRIP_LEN * S::u32s::LEN].iter().step_by(8);
                std::hint::black_box(lines.fold(0, |checksum, word| checksum | word));
            }
            for (row, sums) in rows.iter().zip(&mut self.sums) {
                let n_states = if row.has_missing() { 3 } else { 2 };
                for (state, sums) in sums[..n_states].iter_mut().enumerate() {
                    let lists = StateLists { view, row, strip, state, levels: self.levels };
                    lists.count::<S, LOW>(simd, &mut sums[LOW]);
                    lists.count::<S, HIGH>(simd, &mut sums[HIGH]);
                    if self.panel.has_missing {
                        lists.count::<S, BOTH>(simd, &mut sums[BOTH]);
                    }
                }
            }
        }
    }

    /// Returns the tables of `row`, index `i` in the last batch, against the columns of `group`.
    #[inline(always)]
    pub fn get_tables(&self, i: usize, row: &RowCarriers, group: usize) -> LaneTables<S> {
        let mut tables = [self.panel.margins[group]; 3];
        for state in 0..3 {
            if state == 2 && !row.has_missing() {
                break;
            }
            let sums = &self.sums[i][state];
            for class in 0..2 {
                let (low, high) = (sums[LOW][class][group], sums[HIGH][class][group]);
                let n_both = sums[if self.panel.has_missing { BOTH } else { LOW }][class][group];
                let cells = [n_both, high - n_both, n_both - high - low + row.sizes[state][class]];
                for copies in 0..3 {
                    tables[0][copies][class] -= cells[copies];
                    if state < 2 {
                        tables[1 + state][copies][class] = cells[copies];
                    }
                }
            }
        }
        if let Some(levels) = self.levels {
            for cell in tables.as_flattened_mut() {
                *cell = levels.convert_cell::<S>(*cell);
            }
        }
        tables
    }
}

/// The carrier lists of a row in one strip and one listed state.
struct StateLists<'a> {
    view: &'a [u64; VIEW_WORDS],
    row: &'a RowCarriers,
    strip: usize,
    state: usize,
    levels: Option<&'a ResidualLevels>,
}

impl StateLists<'_> {
    /// Counts code bit `PLANE`. Overwrites `sums` in the first strip, and adds to them in others.
    #[inline(always)]
    fn count<S: Simd, const PLANE: usize>(&self, simd: S, sums: &mut [ColumnSums<S>; 2]) {
        if let Some(levels) = self.levels {
            return self.count_levels::<S, PLANE>(simd, &levels.differences, sums);
        }
        for (class, sums) in sums.iter_mut().enumerate() {
            let samples = self.row.get_list(self.strip, self.state, class);
            count_plane::<S, PLANE>(simd, self.view, samples, self.strip == 0, sums);
        }
    }

    /// Not inlined, so that the counters stay in registers.
    #[inline(never)]
    fn count_levels<S: Simd, const PLANE: usize>(
        &self,
        simd: S,
        differences: &[u32],
        [counts, value_sums]: &mut [ColumnSums<S>; 2],
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                let [mut planes, mut value_planes] = [[[S::u64s::splat(simd, 0); 4]; 4]; 2];
                for (level, &difference) in differences.iter().enumerate() {
                    let [ones, sixteens, high_planes, _] = &mut planes;
                    for samples in self.row.get_list(self.strip, self.state, level).chunks(16) {
                        let carry =
                            add_samples::<S, PLANE>(simd, self.view, samples, ones, sixteens);
                        add_one(high_planes, carry);
                    }
                    for shift in iter_set_bits(difference.into()) {
                        let digits = &mut value_planes.as_flattened_mut()[shift..];
                        add_counters(simd, digits, &planes.as_flattened()[..12]);
                    }
                }
                unpack_counts::<S>(planes, self.strip == 0, counts);
                unpack_counts::<S>(value_planes, self.strip == 0, value_sums);
            },
        );
    }
}

/// Adds the bit-sliced counters `terms` to `digits`, which has at least as many binary digits.
#[inline(always)]
fn add_counters<S: Simd>(simd: S, digits: &mut [S::u64s], terms: &[S::u64s]) {
    let (low_digits, high_digits) = digits.split_at_mut(terms.len());
    let mut carry = S::u64s::splat(simd, 0);
    for (digit, &term) in low_digits.iter_mut().zip(terms) {
        let partial_sum = *digit ^ term;
        (*digit, carry) = (partial_sum ^ carry, *digit & term | partial_sum & carry);
    }
    for digit in high_digits {
        (*digit, carry) = (*digit ^ carry, *digit & carry);
    }
}

/// Extracts the table in `lane`, with its rows reordered by a1 copies.
#[inline(always)]
pub fn extract_table<S: Simd>(tables: &LaneTables<S>, row: &RowCarriers, lane: usize) -> PairTable {
    let mut table = PairTable::default();
    for (cells, &state) in tables.iter().zip(&row.states) {
        table[state] = cells.each_ref().map(|cell| [cell[0][lane] as u32, cell[1][lane] as u32]);
    }
    table
}

/// Counts code bit `PLANE` over `samples`. Overwrites `sums` if `is_first`, and adds otherwise.
///
/// Not inlined, so that the counters stay in registers.
#[inline(never)]
fn count_plane<S: Simd, const PLANE: usize>(
    simd: S,
    view: &[u64; VIEW_WORDS],
    samples: &[OffsetChunk],
    is_first: bool,
    sums: &mut ColumnSums<S>,
) {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut planes = [[S::u64s::splat(simd, 0); 4]; 4];
            let [ones, sixteens, high_planes, _] = &mut planes;
            // Under 256 samples, 8 bit planes suffice and are faster to unpack.
            if samples.len() < 16 {
                add_samples::<S, PLANE>(simd, view, samples, ones, sixteens);
                return unpack_counts::<S>(planes, is_first, sums);
            }
            for samples in samples.chunks(16) {
                let carry = add_samples::<S, PLANE>(simd, view, samples, ones, sixteens);
                add_one(high_planes, carry);
            }
            unpack_counts::<S>(planes, is_first, sums);
        },
    );
}

/// Adds at most 256 samples to the 8-bit counters in `ones` and `sixteens`. Returns the carry.
#[inline(always)]
fn add_samples<S: Simd, const PLANE: usize>(
    simd: S,
    view: &[u64; VIEW_WORDS],
    samples: &[OffsetChunk],
    ones: &mut [S::u64s; 4],
    sixteens: &mut [S::u64s; 4],
) -> S::u64s {
    let mut overflow = S::u64s::splat(simd, 0);
    for offsets in samples {
        let carry = add_sixteen(
            ones,
            #[inline(always)]
            |index| {
                let (start, length) = (usize::from(offsets[index]), S::u64s::LEN);
                let low = S::u64s::from_slice(simd, &view[start..][..length]);
                let high = S::u64s::from_slice(simd, &view[start + length..][..length]);
                [low, high, low & high][PLANE]
            },
        );
        overflow |= add_one(sixteens, carry);
    }
    overflow
}

/// Converts the bit-sliced counters in `planes` to one `f32` per column.
#[inline(always)]
fn unpack_counts<S: Simd>(planes: [[S::u64s; 4]; 4], is_first: bool, sums: &mut ColumnSums<S>) {
    let mut rows = *planes.as_flattened().first_chunk().expect("4 x 4 bit planes");
    transpose_fields::<S, 16, 1>(&mut rows);
    for (group, &row) in rows.iter().enumerate() {
        let row = row.bitcast::<S::u32s>();
        let low: S::f32s = (row & 0xffff).cast_signed().to_float();
        let high: S::f32s = (row >> 16).cast_signed().to_float();
        (sums[group], sums[group + 16]) =
            if is_first { (low, high) } else { (sums[group] + low, sums[group + 16] + high) };
    }
}
