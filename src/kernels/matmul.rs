//! Products of the centered genotype matrix, or its transpose, with eight vectors at once.
//!
//! The packed rows are read in place, by the method of Four Russians:
//!
//! ```text
//! bit   7 6 | 5 4 | 3 2 | 1 0
//! byte  c3  | c2  | c1  | c0       four 2-bit genotype codes
//!
//! for each group of 4 indices of the summed dimension:
//!     table[byte] = term[0][c0] + term[1][c1] + term[2][c2] + term[3][c3]
//!     for each output row: sum[row] += table[the row's byte in this group]
//! ```
//!
//! Optimizations:
//! 1. One lookup and one vector addition replace 32 multiplications (4 calls x 8 vectors).
//! 2. Four tables are applied per load and store of a sum.
//! 3. A table is built from the 16 sums of each half byte, at one addition per entry.
//!
//! The order of every sum is fixed, so results do not depend on the thread count.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{dispatch, f32x8, prelude::*, u8x64, u64x8};
use rayon::prelude::*;

use crate::genotype::encoding::{MISSING, STATE_OF_CODE};
use crate::genotype::hard_calls::HardCalls;
use crate::genotype::interleaved::{mask_state, to_sample_index};
use crate::simd::block::{Block, iter_set_bits};
use crate::{error::Result, job::Job};

/// The number of vectors per product: the lanes of an `f32x8`.
pub const N_VECTORS: usize = 8;

/// One row of a matrix whose columns are the `N_VECTORS` vectors.
pub type WeightRow = [f32; N_VECTORS];

/// Genotype calls per 64-byte cache line.
const LINE_CALLS: usize = 256;

const SNPS_PER_TASK: usize = 2048;

/// The padding prevents the columns from mapping to the same cache set.
const COLUMN_STRIDE: usize = SNPS_PER_TASK + 16;

/// The sum of four calls' terms, indexed by the byte that packs their codes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
struct LookupTable([WeightRow; 256]);

impl LookupTable {
    /// Sets the entry of each byte to the sum of `terms[slot][code]` over its four 2-bit slots.
    #[inline(always)]
    fn fill<S: Simd>(&mut self, terms: &[[f32x8<S>; 4]; 4]) {
        let mut low = [terms[0][0]; 16];
        for (codes, sum) in low.iter_mut().enumerate() {
            *sum = terms[0][codes % 4] + terms[1][codes / 4];
        }
        for (codes, sums) in self.0.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let high = terms[2][codes % 4] + terms[3][codes / 4];
            for (sum, &low) in sums.iter_mut().zip(&low) {
                *sum = (low + high).to_array();
            }
        }
    }
}

/// Adds `tables[i][bytes[i]]` to `sum`, for `i` in `0..4`.
#[inline(always)]
fn add_lookups<S: Simd>(simd: S, tables: &[LookupTable; 4], bytes: [u8; 4], sum: &mut WeightRow) {
    let mut terms = [f32x8::splat(simd, 0.0); 4];
    for ((term, table), byte) in terms.iter_mut().zip(tables).zip(bytes) {
        *term = f32x8::load_array(simd, table.0[usize::from(byte)]);
    }
    let increment = (terms[0] + terms[1]) + (terms[2] + terms[3]);
    *sum = (f32x8::load_array(simd, *sum) + increment).to_array();
}

/// For each SNP, the sum over called samples of `weights[sample] * (copies of a1 - 1 - center)`.
///
/// ```text
/// for each cache line of 256 samples:
///     columns[c][snp] = bytes 4c..4c + 4 of the SNP's line
///     sums[snp] += weight * (copies - 1), by table lookup
///     missing_sums[snp] += weights of the samples with a missing call
/// sums[snp] -= center * (weight_sum - missing_sums[snp])
/// ```
///
/// Optimizations:
/// 1. Centering is applied last, so all SNPs of a task share the tables.
/// 2. The bytes are copied to `columns`, so the lookups read them sequentially.
pub fn sum_over_samples(
    job: &Job,
    genotypes: &HardCalls,
    centers: &[f32],
    weights: &[WeightRow],
) -> Result<Vec<WeightRow>> {
    let mut weights = weights.to_vec();
    weights.resize(weights.len().next_multiple_of(LINE_CALLS), [0.0; N_VECTORS]);
    let sum_column = |k: usize| weights.iter().map(|row| f64::from(row[k])).sum::<f64>();
    let weight_sum: WeightRow = std::array::from_fn(|k| sum_column(k) as f32);
    let mut sums = vec![[0.0; N_VECTORS]; genotypes.n_snps()];
    sums.par_chunks_mut(SNPS_PER_TASK).enumerate().try_for_each(|(task, sums)| {
        let snps = task * SNPS_PER_TASK..task * SNPS_PER_TASK + sums.len();
        let rows: Vec<_> = snps.clone().map(|snp| genotypes.padded_row(snp)).collect();
        let mut lines = vec![[0; 64]; sums.len()];
        let mut columns = vec![[[0; 4]; COLUMN_STRIDE]; 16];
        let mut missing_sums = vec![[0.0; N_VECTORS]; sums.len()];
        for (line, weights) in weights.as_chunks::<LINE_CALLS>().0.iter().enumerate() {
            for (slot, row) in lines.iter_mut().zip(&rows) {
                *slot = row.as_chunks::<64>().0[line];
            }
            for (snp, line) in lines.iter().enumerate() {
                for (column, &bytes) in columns.iter_mut().zip(line.as_chunks().0) {
                    column[snp] = bytes;
                }
            }
            dispatch!(job.level, simd => {
                add_called_weights(simd, &columns, weights, sums);
                add_missing_weights(simd, &lines, weights, &mut missing_sums);
            });
            job.check_cancelled()?;
        }
        for ((sum, missing_sums), center) in sums.iter_mut().zip(missing_sums).zip(&centers[snps]) {
            *sum = std::array::from_fn(|k| sum[k] - center * (weight_sum[k] - missing_sums[k]));
        }
        job.check_cancelled()
    })?;
    Ok(sums)
}

/// Adds `weight * (copies of a1 - 1)` over the called samples of a cache line to each SNP's sum.
#[inline(always)]
fn add_called_weights<S: Simd>(
    simd: S,
    columns: &[[[u8; 4]; COLUMN_STRIDE]],
    weights: &[WeightRow; LINE_CALLS],
    sums: &mut [WeightRow],
) {
    let zero = f32x8::splat(simd, 0.0);
    let mut tables = [LookupTable::zeroed(); 4];
    for (column, weights) in columns.iter().zip(weights.as_chunks::<16>().0) {
        for (table, weights) in tables.iter_mut().zip(weights.as_chunks::<4>().0) {
            let mut terms = [[zero; 4]; 4];
            for (terms, &weight) in terms.iter_mut().zip(weights) {
                let weight = f32x8::load_array(simd, weight);
                *terms = [weight, zero, zero, -weight];
            }
            table.fill(&terms);
        }
        for (sum, &bytes) in sums.iter_mut().zip(column) {
            add_lookups(simd, &tables, bytes, sum);
        }
    }
}

/// Adds the weights of a cache line's samples with a missing call to each SNP's sum.
#[inline(always)]
fn add_missing_weights<S: Simd>(
    simd: S,
    lines: &[[u8; 64]],
    weights: &[WeightRow; LINE_CALLS],
    sums: &mut [WeightRow],
) {
    for (snp_sum, line) in sums.iter_mut().zip(lines) {
        let mut sum = f32x8::load_array(simd, *snp_sum);
        for (word, codes) in line.as_chunks().0.iter().enumerate() {
            for bit in iter_set_bits(mask_state(codes, MISSING)) {
                sum += f32x8::load_array(simd, weights[64 * word + to_sample_index::<64>(bit)]);
            }
        }
        *snp_sum = sum.to_array();
    }
}

/// For each sample, the sum over called SNPs of `weights[snp] * (copies of a1 - 1 - center)`.
///
/// ```text
/// for each 16 SNPs:
///     for each group of 4: build its table, and interleave its rows to one byte per sample
///     for each sample: sums[sample] += the 4 table entries of its bytes
/// ```
///
/// Optimizations:
/// 1. The sums stay in the sample order of `interleave_codes` and are permuted once, at the end.
pub fn sum_over_snps(
    job: &Job,
    genotypes: &HardCalls,
    centers: &[f32],
    weights: &[WeightRow],
) -> Result<Vec<WeightRow>> {
    let (n_samples, n_snps) = (genotypes.n_samples(), genotypes.n_snps());
    let samples_per_thread = n_samples.div_ceil(rayon::current_num_threads());
    let lines_per_task = samples_per_thread.div_ceil(LINE_CALLS).clamp(2, 32);
    let mut sums = vec![[[0.0; N_VECTORS]; LINE_CALLS]; n_samples.div_ceil(LINE_CALLS)];
    sums.par_chunks_mut(lines_per_task).enumerate().try_for_each(|(task, sums)| {
        let mut tables = [LookupTable::zeroed(); 4];
        let mut bytes = vec![[[Block::default(); 4]; 4]; sums.len()];
        for start in (0..n_snps).step_by(16) {
            dispatch!(job.level, simd => {
                for (group, table) in tables.iter_mut().enumerate() {
                    let start = start + 4 * group;
                    let mut terms = [[f32x8::splat(simd, 0.0); 4]; 4];
                    for (terms, snp) in terms.iter_mut().zip(start..n_snps) {
                        for code in [0, 2, 3] {
                            let value = STATE_OF_CODE[code] as f32 - 1.0 - centers[snp];
                            terms[code] = f32x8::load_array(simd, weights[snp]) * value;
                        }
                    }
                    table.fill(&terms);
                    // Past the last SNP the terms are zero, so the row index may wrap.
                    let rows = [0, 1, 2, 3].map(|i| genotypes.padded_row((start + i) % n_snps));
                    let rows = rows.each_ref().map(|row| row.as_chunks::<64>().0);
                    for (line, bytes) in (task * lines_per_task..).zip(&mut bytes) {
                        interleave_codes(simd, rows.map(|row| &row[line]), &mut bytes[group]);
                    }
                }
                for (sums, bytes) in sums.iter_mut().zip(&bytes) {
                    let bytes: &[[u8; LINE_CALLS]; 4] = bytemuck::cast_ref(bytes);
                    for (i, sum) in sums.iter_mut().enumerate() {
                        let keys = [bytes[0][i], bytes[1][i], bytes[2][i], bytes[3][i]];
                        add_lookups(simd, &tables, keys, sum);
                    }
                }
            });
            job.check_cancelled()?;
        }
        job.check_cancelled()
    })?;
    Ok((0..n_samples).map(|i| sums[i / LINE_CALLS][i % 4 * 64 + i % LINE_CALLS / 4]).collect())
}

/// Writes the codes of sample `4b + k` at four SNPs to byte `b` of `blocks[k]`.
///
/// ```text
/// bit                  7 6      5 4      3 2      1 0
/// lines[s], byte b     4b + 3   4b + 2   4b + 1   4b       4 samples at SNP s
/// blocks[k], byte b    SNP 3    SNP 2    SNP 1    SNP 0    4 SNPs of sample 4b + k
/// ```
#[inline(always)]
fn interleave_codes<S: Simd>(simd: S, lines: [&[u8; 64]; 4], blocks: &mut [Block; 4]) {
    for (k, block) in (0..).zip(blocks) {
        let mut interleaved_codes = u64x8::splat(simd, 0);
        for (slot, line) in (0..).zip(lines) {
            let codes: u64x8<S> = u8x64::load_array_ref(simd, line).bitcast();
            interleaved_codes |= (codes >> (2 * k) & 0x0303_0303_0303_0303) << (2 * slot);
        }
        block.0 = interleaved_codes.to_array();
    }
}
