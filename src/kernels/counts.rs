//! Genotype counts in each of `K` sample sets, computed directly from the packed rows.

use std::{array::from_fn, ops::Range};

use bytemuck::Zeroable;
use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use crate::genotype::encoding::{CHUNK_BYTES, StateCounts};
use crate::genotype::hard_calls::{HardCallMatrix, HardCalls};
use crate::genotype::{interleaved::load_chunk, sample_set::SampleSet};
use crate::simd::block::{Block, load_vector, sum_pair};
use crate::{error::Result, job::Job};

/// Sample counts, indexed by `[state][sample set]`.
pub type SetCounts<const K: usize> = [[u32; K]; 4];

/// Counts the genotypes of a padded `row` under each of `masks`, which have `sizes` bits set.
///
/// ```text
/// for each chunk of 512 samples, and each mask:
///     L += popcount(low & mask); H += popcount(high & mask); B += popcount(low & high & mask)
/// state 0 = B; state 1 = H - B; missing = L - B; state 2 = size - H - missing
/// ```
///
/// 1. Interleaving gives words in which every bit is a sample, which halves the popcounts.
/// 2. State 2 follows by subtraction, so a mask needs three popcounts and not four.
/// 3. Sums stay in vector lanes, and two sums share each final horizontal reduction.
#[inline(always)]
pub fn count_masked<S: Simd, const K: usize>(
    simd: S,
    row: &[u8],
    masks: [&[Block]; K],
    sizes: [u32; K],
) -> SetCounts<K> {
    let chunks = row.as_chunks::<CHUNK_BYTES>().0;
    // Slicing every mask to the row's length removes the bounds checks from the loop.
    let masks: [_; K] = from_fn(|k| &masks[k][..chunks.len()]);
    let mut sums = [[S::u64s::splat(simd, 0); K]; 4];
    for (i, chunk) in chunks.iter().enumerate() {
        for word in (0..8).step_by(S::u64s::LEN) {
            let (low, high) = load_chunk(simd, chunk, word);
            for (k, mask) in masks.iter().enumerate() {
                let mask = load_vector(simd, &mask[i], word);
                sums[0][k] += (low & high & mask).count_ones();
                sums[1][k] += (high & mask).count_ones();
                sums[2][k] += (low & mask).count_ones();
            }
        }
    }
    let (sums, mut totals) = (sums.as_flattened(), [[0; K]; 4]);
    for i in (0..3 * K).step_by(2) {
        totals.as_flattened_mut()[i..i + 2].copy_from_slice(&sum_pair::<S>(sums[i], sums[i + 1]));
    }
    let [n_both, n_high, n_low, _] = totals;
    let n_missing: [_; K] = from_fn(|k| n_low[k] - n_both[k]);
    let n_hets = from_fn(|k| n_high[k] - n_both[k]);
    [n_both, n_hets, from_fn(|k| sizes[k] - n_high[k] - n_missing[k]), n_missing]
}

/// Counts the genotypes of each of `sets` in a padded `row`.
#[inline(always)]
pub fn count_row<S: Simd, const K: usize>(
    simd: S,
    row: &[u8],
    sets: &[SampleSet; K],
) -> SetCounts<K> {
    count_masked(simd, row, from_fn(|k| sets[k].chunk_mask()), from_fn(|k| sets[k].len() as u32))
}

/// Calls `visit_snp` with each SNP index in `snps` and its counts in each of `partitions`.
fn visit_counts<const K: usize>(
    job: &Job,
    genotypes: &HardCalls,
    partitions: &[[SampleSet; K]],
    snps: Range<usize>,
    mut visit_snp: impl FnMut(usize, &[SetCounts<K>]),
) -> Result<()> {
    let mut counts = vec![[[0; K]; 4]; partitions.len()];
    dispatch!(job.level, simd => for snp in snps.clone() {
        genotypes.prefetch(snp + 6);
        let row = genotypes.padded_row(snp);
        for (counts, sets) in counts.iter_mut().zip(partitions) {
            *counts = count_row(simd, &row, sets);
        }
        visit_snp(snp, &counts);
    });
    job.advance(snps.len())
}

/// Maps each SNP index and its counts in each of `partitions` through `map_snp`, in parallel.
pub fn map_counts<T: Zeroable + Send, const K: usize>(
    job: &Job,
    genotypes: &HardCalls,
    partitions: &[[SampleSet; K]],
    map_snp: impl Fn(usize, &[SetCounts<K>]) -> T + Sync,
) -> Result<Vec<T>> {
    // A few SNPs are still shared among the threads, since `map_snp` may be slow.
    let even_size = genotypes.n_snps() / (4 * rayon::current_num_threads());
    let task_size = genotypes.snps_per_task().min(even_size.max(16));
    let mut results = bytemuck::zeroed_vec(genotypes.n_snps());
    job.add_work(results.len());
    results.par_chunks_mut(task_size).enumerate().try_for_each(|(task, outputs)| {
        let snps = task * task_size..task * task_size + outputs.len();
        visit_counts(job, genotypes, partitions, snps, |snp, counts| {
            outputs[snp - task * task_size] = map_snp(snp, counts);
        })
    })?;
    Ok(results)
}

/// Like [`map_counts`], for the one sample set of `matrix`.
pub fn map_state_counts<T: Zeroable + Send>(
    job: &Job,
    matrix: &HardCallMatrix,
    map_snp: impl Fn(usize, StateCounts) -> T + Sync,
) -> Result<Vec<T>> {
    let sets = [[matrix.samples.clone()]];
    map_counts(job, &matrix.genotypes, &sets, |snp, counts| map_snp(snp, sum_sets(&counts[0])))
}

/// Like [`map_counts`], but `select_snp` appends items to any of `n_lists` lists, in SNP order.
pub fn select_by_counts<T: Clone + Send, const K: usize>(
    job: &Job,
    genotypes: &HardCalls,
    partitions: &[[SampleSet; K]],
    n_lists: usize,
    select_snp: impl Fn(usize, &[SetCounts<K>], &mut [Vec<T>]) + Sync,
) -> Result<Vec<Vec<T>>> {
    job.add_work(genotypes.n_snps());
    let tasks = genotypes.split_tasks().map(|snps| {
        let mut lists = vec![Vec::new(); n_lists];
        let visit_snp = |snp, counts: &[_]| select_snp(snp, counts, &mut lists);
        visit_counts(job, genotypes, partitions, snps, visit_snp)?;
        lists.iter_mut().for_each(Vec::shrink_to_fit);
        Ok(lists)
    });
    let mut outputs = tasks.collect::<Result<Vec<_>>>()?;
    let mut concat_list = |i: usize| {
        outputs.iter_mut().map(|lists| std::mem::take(&mut lists[i])).collect::<Vec<_>>().concat()
    };
    Ok((0..n_lists).map(&mut concat_list).collect())
}

/// Sums count tables over `partitions`, which must not be empty.
#[inline(always)]
pub fn pool_counts<const K: usize, const N: usize>(partitions: &[[[u32; K]; N]]) -> [[u32; K]; N] {
    let add_counts = |total: [[u32; K]; N], counts: &[[u32; K]; N]| {
        from_fn(|i| from_fn(|k| total[i][k] + counts[i][k]))
    };
    partitions[1..].iter().fold(partitions[0], add_counts)
}

/// Sums each row of `counts` over the sample sets.
#[inline(always)]
pub fn sum_sets<const K: usize, const N: usize>(counts: &[[u32; K]; N]) -> [u32; N] {
    counts.map(|row| row.iter().sum())
}

/// The minor allele frequency from one SNP's state `counts`, or 0 if it has no calls.
pub fn compute_maf(counts: StateCounts) -> f64 {
    f64::from(2 * counts[0].min(counts[2]) + counts[1])
        / f64::from(2 * (counts[0] + counts[1] + counts[2]).max(1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    fn check_counts<const K: usize>(study: &RandomStudy, sets: [SampleSet; K]) {
        let count_snp = |states: &Vec<usize>| -> SetCounts<K> {
            let count_state =
                |state, k: usize| sets[k].iter().filter(|&&i| states[i as usize] == state).count();
            from_fn(|state| from_fn(|k| count_state(state, k) as u32))
        };
        let expected: Vec<_> = study.states.iter().map(count_snp).collect();
        for job in create_jobs() {
            let is_equal = |snp: usize, counts: &[SetCounts<K>]| counts == [expected[snp]];
            let results =
                map_counts(&job, &study.genotypes(), std::slice::from_ref(&sets), is_equal);
            assert_eq!(results.unwrap(), vec![true; expected.len()]);
        }
    }

    proptest! {
        #![proptest_config(make_config(32))]

        #[test]
        fn counts_match_scalar_count_for_one_to_three_sets(seed: u64, n in draw_n_samples()) {
            let study = RandomStudy::new(seed, n, 5);
            check_counts(&study, [study.matrix().samples]);
            check_counts(&study, study.classes.clone());
            check_counts(&study, [1, 2, 3].map(|step| SampleSet::from_predicate(n, |i| i % step == 1)));
        }
    }
}
