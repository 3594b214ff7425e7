//! A transposed block of SNPs: one bit per SNP (column) and two vectors per sample.
//!
//! ```text
//! strip   | zero | zero | low 0 | high 0 | low 1 | high 1 | ... | low 4031 | high 4031 |
//!
//! vector           lane 0      lane 1         ...   lane L-1
//!         bit 0    column 0    column 1       ...   column L-1        group 0
//!         bit 1    column L    column L+1     ...   column 2L-1       group 1
//!         ...
//!         bit 31   column 31L  column 31L+1   ...   column 32L-1      group 31
//! ```
//!
//! `L` is the number of 32-bit lanes. `low i` and `high i` hold the two bits of the genotype codes
//! of the sample with index `i` in interleaved order.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::STRIP_LEN;
use crate::genotype::{encoding::MISSING, hard_calls::HardCalls, interleaved::to_bit_index};
use crate::kernels::contingency::GenotypeCounts;
use crate::simd::block::{Block, as_words};
use crate::simd::transpose::transpose_fields;

/// Length in words of the array through which a strip is read. It exceeds every 16-bit offset plus
/// two vectors, so the compiler removes the bounds checks.
pub const VIEW_WORDS: usize = (1 << 16) + 16;

/// Column groups per panel. Column `group * L + lane` is bit `group` of lane `lane`.
pub const N_GROUPS: usize = 32;

/// Returns the number of columns in a panel.
#[inline(always)]
pub fn get_width<S: Simd>() -> usize {
    N_GROUPS * S::u32s::LEN
}

pub struct Panel<'a, S: Simd> {
    pub(super) genotypes: &'a HardCalls<'a>,
    counts: &'a [GenotypeCounts],
    /// The indices of the SNPs that are loaded.
    pub columns: Range<usize>,
    /// Consecutive strips, in the layout shown in the module documentation.
    blocks: Vec<Block>,
    /// Genotype counts of the columns, indexed `[group][a1 copies][class]`.
    pub(super) margins: [[[S::f32s; 2]; 3]; N_GROUPS],
    pub has_missing: bool,
}

impl<'a, S: Simd> Panel<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, genotypes: &'a HardCalls, counts: &'a [GenotypeCounts]) -> Self {
        let last_offset = Self::locate_strip(genotypes.n_samples().div_ceil(STRIP_LEN) - 1);
        let blocks = vec![Block::default(); (last_offset + VIEW_WORDS).div_ceil(8)];
        let margins = [[[S::f32s::splat(simd, 0.0); 2]; 3]; N_GROUPS];
        Self { genotypes, counts, columns: 0..0, blocks, margins, has_missing: false }
    }

    /// Returns the word offset of `strip`. A sample's two vectors occupy one word per 32-bit lane.
    #[inline(always)]
    fn locate_strip(strip: usize) -> usize {
        strip * (STRIP_LEN + 1) * S::u32s::LEN
    }

    #[inline(always)]
    pub(super) fn get_strip(&self, strip: usize) -> &[u64; VIEW_WORDS] {
        let words = &as_words(&self.blocks)[Self::locate_strip(strip)..];
        words.first_chunk().expect("allocated in `new`")
    }

    /// Loads the SNPs in `columns`, at most [`get_width`] of them. Unused columns are unspecified.
    ///
    /// ```text
    /// for each cache line (256 samples) of the rows:
    ///     gather it from every column into 16 tiles of 16 samples
    ///     transpose and store each tile
    /// ```
    #[inline(always)]
    pub fn fill(&mut self, simd: S, columns: Range<usize>) {
        let (genotypes, n_lanes) = (self.genotypes, S::u32s::LEN);
        let counts = &self.counts[columns.clone()];
        self.columns = columns.clone();
        self.has_missing = counts.iter().any(|counts| counts[MISSING] != [0, 0]);
        for (column, counts) in counts.iter().enumerate() {
            for (margins, counts) in self.margins[column / n_lanes].iter_mut().zip(counts) {
                margins[0][column % n_lanes] = counts[0] as f32;
                margins[1][column % n_lanes] = counts[1] as f32;
            }
        }
        let rows: Vec<_> = columns.map(|snp| genotypes.padded_row(snp)).collect();
        // Each lane holds the codes of 16 samples. One padding vector per tile avoids cache-set
        // conflicts between tiles.
        let mut tiles = [[S::u32s::splat(simd, 0); N_GROUPS + 1]; 16];
        for line in 0..genotypes.row_bytes().div_ceil(64) {
            for (column, row) in rows.iter().enumerate() {
                let codes = row.as_chunks::<64>().0[line].as_chunks::<4>().0;
                for (tile, &codes) in tiles.iter_mut().zip(codes) {
                    tile[column / n_lanes % N_GROUPS][column % n_lanes] = u32::from_le_bytes(codes);
                }
            }
            let starts = (line * 256..genotypes.n_samples()).step_by(16);
            for (first_sample, tile) in starts.zip(&tiles) {
                self.store_tile(first_sample, tile);
            }
        }
    }

    /// Transposes and stores the codes of the 16 samples that start at `first_sample`.
    #[inline(always)]
    fn store_tile(&mut self, first_sample: usize, tile: &[S::u32s; N_GROUPS + 1]) {
        let n_words = S::u64s::LEN;
        let start = Self::locate_strip(first_sample / STRIP_LEN)
            + (1 + to_bit_index::<64>(first_sample % STRIP_LEN)) * 2 * n_words;
        let output: &mut [u64] = bytemuck::cast_slice_mut(&mut self.blocks);
        for half in 0..2 {
            let mut rows = [tile[0].bitcast(); 16];
            for (index, row) in rows.iter_mut().enumerate() {
                let (low, high) = (tile[index], tile[index + 16]);
                *row = ((low >> (16 * half)) & 0xffff | (high >> (16 * half)) << 16).bitcast();
            }
            transpose_fields::<S, 16, 1>(&mut rows);
            for (bit, row) in rows.iter().enumerate() {
                let sample = half as usize * 8 + bit / 2;
                row.store_slice(&mut output[start + (4 * sample + bit % 2) * n_words..][..n_words]);
            }
        }
    }
}
