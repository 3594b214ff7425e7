//! The PLINK .bed encoding of genotypes: one row per SNP, two bits per sample.
//!
//! ```text
//! byte    |     0       |     1       | ...    a row has ceil(n_samples / 4) bytes
//! bits    | 76 54 32 10 | 76 54 32 10 |
//! sample  |  3  2  1  0 |  7  6  5  4 |
//!
//! code (high bit, low bit)   00   01        10   11
//! state (copies of a1)        2   MISSING    1    0
//! ```

use bytemuck::Zeroable;

/// The state of a missing call. Any other call's state is its number of a1 alleles: 0, 1 or 2.
pub const MISSING: usize = 3;

/// The state of each two-bit code.
pub const STATE_OF_CODE: [usize; 4] = [2, MISSING, 1, 0];

/// The two-bit code of each state.
pub const CODE_OF_STATE: [u8; 4] = [0b11, 0b10, 0b00, 0b01];

/// The number of samples in each state.
pub type StateCounts = [u32; 4];

/// Kernels read rows in chunks of this many bytes, which hold 512 samples.
pub const CHUNK_BYTES: usize = 128;

/// A set of genotype states: bit `s` is set if it contains state `s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Zeroable)]
pub struct StateSet(pub u8);

impl StateSet {
    #[inline(always)]
    pub fn contains(self, state: usize) -> bool {
        self.0 >> state & 1 == 1
    }

    /// Sums `counts[state][set]` over the states in this set, for each of `K` sample sets.
    #[inline(always)]
    pub fn sum_counts<const K: usize>(self, counts: &[[u32; K]; 4]) -> [u32; K] {
        std::array::from_fn(|k| (0..4).map(|i| counts[i][k] * u32::from(self.contains(i))).sum())
    }
}

/// Returns the two-bit code of `sample` in a packed `row`.
#[inline(always)]
pub fn get_code(row: &[u8], sample: usize) -> u8 {
    row[sample / 4] >> (sample % 4 * 2) & 3
}

/// Returns the genotype state of `sample` in a packed `row`.
#[inline(always)]
pub fn get_state(row: &[u8], sample: usize) -> usize {
    STATE_OF_CODE[usize::from(get_code(row, sample))]
}
