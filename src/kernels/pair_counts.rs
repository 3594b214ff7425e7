//! Joint genotype counts by class of one SNP (the row) with a [`panel`] of hundreds of SNPs (the
//! columns) at once.
//!
//! ```text
//! panel = transpose(columns)                  # per sample, one bit per column
//! for each class and each genotype g of the row except its most frequent:
//!     for each sample of that class with genotype g:          # `carriers`
//!         counters[g][class] += panel[sample]                 # `counter`
//! counters[most frequent] = column margins - the other counters
//! ```
//!
//! Optimizations:
//! 1. Samples with the row's most frequent genotype, usually the majority, are never read.
//! 2. The counters are bit-sliced, so no popcount instruction is needed.

pub mod carriers;
pub mod counter;
pub mod levels;
pub mod panel;

/// Sample counts, indexed `[a1 copies at SNP 1][a1 copies at SNP 2][control = 0, case = 1]`.
pub type PairTable = [[[u32; 2]; 3]; 3];

/// Samples per strip: the largest multiple of 64 that a 12-bit counter holds.
const STRIP_LEN: usize = 4032;

/// Counts are accumulated as `f32`, which represents integers exactly up to this limit.
pub const MAX_SAMPLES: usize = 1 << 24;
