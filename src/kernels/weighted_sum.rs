//! Polygenic scoring: per-sample sums of a weight for each SNP and genotype state.

use std::borrow::Cow;

use fearless_simd::{dispatch, f64x8, prelude::*, u64x8};
use rayon::prelude::*;

use crate::genotype::{encoding::MISSING, hard_calls::HardCalls, matrix::SampleScores};
use crate::{error::Result, job::Job};

/// Limits the samples per task, so that their sums stay in the cache.
const MAX_SAMPLES_PER_TASK: usize = 8192;
/// The number of rows that are read together, so that their cache misses overlap.
const SNPS_PER_GROUP: usize = 8;
/// All tasks finish a batch of this size before the next starts, so a file is read from disk once.
const BATCH_BYTES: usize = 1 << 25;

/// Returns each stored sample's sum of `weights[snp][state]` and its number of non-missing calls.
///
/// The results are padded to a multiple of 8 samples. Each sample's terms are added in SNP order.
///
/// ```text
/// for each batch of SNPs, each range of samples (in parallel), and each SNP of the batch:
///     sums[sample] += weights[snp][state]; n_calls[sample] += (state != MISSING)
/// ```
///
/// 1. Two bytes of a row are broadcast to eight lanes, and bit tests select each lane's weight.
/// 2. Sums stay in registers across `SNPS_PER_GROUP` SNPs.
pub fn sum_weights(job: &Job, genotypes: &HardCalls, weights: &[[f64; 4]]) -> Result<SampleScores> {
    let n_padded = genotypes.n_samples().next_multiple_of(8);
    let (mut sums, mut n_calls) = (vec![0.0; n_padded], vec![0; n_padded]);
    let chunk_size = n_padded.div_ceil(2 * rayon::current_num_threads());
    let task_size = chunk_size.next_multiple_of(8).min(MAX_SAMPLES_PER_TASK);
    let batch_size = BATCH_BYTES.div_ceil(genotypes.row_bytes()).next_multiple_of(SNPS_PER_GROUP);
    job.add_work(weights.len());
    for (batch, weights) in weights.chunks(batch_size).enumerate() {
        let tasks = sums.par_chunks_mut(task_size).zip(n_calls.par_chunks_mut(task_size));
        tasks.enumerate().for_each(|(task, (sums, n_calls))| {
            dispatch!(job.level, simd => for (group, weights) in weights.chunks(SNPS_PER_GROUP).enumerate() {
                let get_row = |i: usize| genotypes.padded_row(batch * batch_size + group * SNPS_PER_GROUP + i);
                let start = task * task_size / 4;
                if let Ok(weights) = <&[_; SNPS_PER_GROUP]>::try_from(weights) {
                    add_snps(simd, &std::array::from_fn(get_row), start, weights, sums, n_calls);
                } else {
                    for (i, &weights) in weights.iter().enumerate() {
                        add_snps(simd, &[get_row(i)], start, &[weights], sums, n_calls);
                    }
                }
            })
        });
        job.advance(weights.len())?;
    }
    Ok((sums, n_calls))
}

/// Adds the weights of `N` SNPs to `sums`, for the samples from byte `start` of each row.
#[inline(always)]
fn add_snps<S: Simd, const N: usize>(
    simd: S,
    rows: &[Cow<[u8]>; N],
    start: usize,
    weights: &[[f64; 4]; N],
    sums: &mut [f64],
    n_calls: &mut [u64],
) {
    let low_bits = u64x8::load_array(simd, std::array::from_fn(|lane| 1 << (2 * lane)));
    let (high_bits, zero) = (low_bits << 1, u64x8::splat(simd, 0));
    let (sums, n_calls) = (sums.as_chunks_mut::<8>().0, n_calls.as_chunks_mut::<8>().0);
    let rows = rows.each_ref().map(|row| &row[start..].as_chunks::<2>().0[..sums.len()]);
    for (i, (sums, n_calls)) in sums.iter_mut().zip(n_calls).enumerate() {
        let mut sum = f64x8::load_array(simd, *sums);
        let mut count = u64x8::load_array(simd, *n_calls);
        for (row, weights) in rows.iter().zip(weights) {
            let codes = u64x8::splat(simd, u16::from_le_bytes(row[i]).into());
            let is_low_clear = (codes & low_bits).simd_eq(zero);
            let is_high_clear = (codes & high_bits).simd_eq(zero);
            let splat_weight = |state: usize| f64x8::splat(simd, weights[state]);
            let weight_if_clear = is_low_clear.select(splat_weight(2), splat_weight(MISSING));
            let weight_if_set = is_low_clear.select(splat_weight(1), splat_weight(0));
            sum += is_high_clear.select(weight_if_clear, weight_if_set);
            count = (is_high_clear & !is_low_clear).select(count, count + 1);
        }
        (*sums, *n_calls) = (sum.to_array(), count.to_array());
    }
}
