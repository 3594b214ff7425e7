//! Max(T) permutation test: the maximum trend chi-square over SNPs, per permutation of status.
//!
//! A permutation table has one block per sample, with a bit set where that sample is a case:
//!
//! ```text
//!                    permutation 0  1  2 ... 511
//! sample 0                       1  0  0 ...  1
//! sample 1                       0  1  0 ...  1
//! ...
//! row n_samples (padding)        0  0  0 ...  0
//!
//! for each SNP, in all 512 permutations at once:
//!     copies  = sum of the heterozygotes' rows + 2 * sum of the minor homozygotes' rows
//!     missing = sum of the rows of the samples with a missing call
//!     maxima  = max(maxima, chi2(copies, missing))
//! ```
//!
//! Optimizations:
//! 1. Rows are summed in bit-sliced counters, and major homozygotes are never read.
//! 2. Terms that do not depend on the permutation are computed once per SNP.
//! 3. Several tables share each pass over the genotypes, and so each SNP's carrier lists.
//!
//! The table is a private layout because its entries are single bits: one vector adds a sample to
//! 512 permutations, where a `GenotypeMatrix` product handles eight.

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*, u64x8};
use rand::RngExt;
use rayon::prelude::*;

use crate::genotype::hard_calls::{HardCallMatrix, HardCalls};
use crate::genotype::{encoding::MISSING, matrix::CarrierLists};
use crate::kernels::carriers::list_carriers;
use crate::kernels::contingency::{ClassSets, GenotypeCounts};
use crate::kernels::counts::{count_row, pool_counts, sum_sets};
use crate::simd::bit_sliced_counter::{GROUP_SIZE, add_rows, count_planes, read_counts};
use crate::simd::block::{BLOCK_BITS, Block};
use crate::stats::{sum_by_class, trend::find_major};
use crate::{error::Result, job::Job, random::create_rng};

/// Blocks of 512 permutations per pass over the genotypes.
const BLOCKS_PER_PASS: usize = 2;

type BlockMaxima = [[f32; 16]; BLOCK_BITS / 16];

pub struct PermutationTest<'a> {
    matrix: HardCallMatrix<'a>,
    strata: &'a [ClassSets],
    seed: u64,
}

impl<'a> PermutationTest<'a> {
    /// Status is permuted within `strata`.
    pub fn new(genotypes: &HardCalls<'a>, strata: &'a [ClassSets], seed: u64) -> Result<Self> {
        let matrix = HardCallMatrix::from_sets(genotypes, strata.as_flattened())?;
        Ok(Self { matrix, strata, seed })
    }

    /// Returns the maximum chi-square for each of `n_permutations`.
    pub fn compute_maxima(&self, job: &Job, n_permutations: usize) -> Result<Vec<f32>> {
        let (n_blocks, mut maxima) = (n_permutations.div_ceil(BLOCK_BITS), Vec::new());
        job.add_work(self.matrix.genotypes.n_snps() * n_blocks);
        for first in (0..n_blocks).step_by(BLOCKS_PER_PASS) {
            let blocks = first..n_blocks.min(first + BLOCKS_PER_PASS);
            let tables = blocks.map(|block| self.permute_status(job, block));
            let tables = tables.collect::<Result<Vec<_>>>()?;
            maxima.extend(self.scan_blocks(job, &tables)?.as_flattened().as_flattened());
        }
        maxima.truncate(n_permutations);
        Ok(maxima)
    }

    /// Builds the permutation table with index `block`.
    fn permute_status(&self, job: &Job, block: usize) -> Result<Vec<Block>> {
        let n_samples = self.matrix.genotypes.n_samples();
        let words = (0..8).into_par_iter().map(|word| {
            let mut rng = create_rng(self.seed, (8 * block + word) as u64);
            let mut bits = vec![0u64; n_samples + 1];
            for [controls, cases] in self.strata {
                // Selection sampling: P(case) = `n_cases_needed` / `n_remaining`.
                let mut n_cases_needed = [cases.len() as u32; 64];
                let size = (controls.len() + cases.len()) as u32;
                let samples = controls.iter().chain(&cases[..]);
                for (n_remaining, &sample) in (1..=size).rev().zip(samples) {
                    for (bit, n_cases_needed) in n_cases_needed.iter_mut().enumerate() {
                        let is_case = rng.random_range(0..n_remaining) < *n_cases_needed;
                        *n_cases_needed -= u32::from(is_case);
                        bits[sample as usize] |= u64::from(is_case) << bit;
                    }
                    job.check_cancelled()?;
                }
            }
            Ok(bits)
        });
        let words = words.collect::<Result<Vec<_>>>()?;
        Ok((0..=n_samples).map(|i| Block(std::array::from_fn(|word| words[word][i]))).collect())
    }

    /// Makes one pass over the genotypes and returns the maxima for each permutation table.
    fn scan_blocks(&self, job: &Job, tables: &[Vec<Block>]) -> Result<Vec<BlockMaxima>> {
        let Self { matrix: HardCallMatrix { genotypes, samples }, strata, .. } = self;
        let make_maxima = || vec![BlockMaxima::default(); tables.len()];
        let tasks = genotypes.split_tasks().map(|snps| {
            let mut maxima = make_maxima();
            let mut counts = vec![GenotypeCounts::default(); strata.len()];
            dispatch!(job.level, simd => for snp in snps.clone() {
                genotypes.prefetch(snp + 2);
                let row = genotypes.padded_row(snp);
                for (counts, classes) in counts.iter_mut().zip(*strata) {
                    *counts = count_row(simd, &row, classes);
                }
                if let Some(trend) = TrendInvariants::new(&counts) {
                    let mut carriers = list_carriers(simd, &row, samples, trend.major);
                    for list in &mut carriers {
                        list.resize(list.len().next_multiple_of(GROUP_SIZE), genotypes.n_samples() as u32);
                    }
                    for (maxima, table) in maxima.iter_mut().zip(tables) {
                        trend.update_maxima(simd, &carriers, table, maxima);
                    }
                }
            });
            job.advance(snps.len() * tables.len())?;
            Ok(maxima)
        });
        tasks.try_reduce(make_maxima, |mut maxima, other| {
            let values = maxima.as_flattened_mut().as_flattened_mut().iter_mut();
            values.zip(other.as_flattened().as_flattened()).for_each(|(a, b)| *a = a.max(*b));
            Ok(maxima)
        })
    }
}

/// The terms of a SNP's trend test that are invariant under permutation. Missing calls are
/// mean-imputed, which without strata gives the Cochran-Armitage statistic exactly.
struct TrendInvariants {
    major: usize,
    sizes: [u32; 4],
    totals: [u32; 2],
    mean: f64,
    /// Expected minor allele count in cases.
    expected: f64,
    /// Variance of that count, divided by (called cases * called controls).
    variance_scale: f64,
}

impl TrendInvariants {
    /// Returns `None` if the statistic has zero variance.
    fn new(strata: &[GenotypeCounts]) -> Option<Self> {
        let counts = pool_counts(strata);
        let (major, totals) = (find_major(&counts), sum_by_class(&counts));
        let sizes = sum_sets(&counts);
        let n_called = f64::from(sizes[0] + sizes[1] + sizes[2]);
        let mean = f64::from(sizes[1] + 2 * sizes[2 - major]) / n_called;
        let values = [major as f64, 1.0, (2 - major) as f64, mean];
        let (mut expected, mut variance) = (0.0, 0.0);
        for counts in strata {
            let [controls, cases] = sum_by_class(counts).map(f64::from);
            let n = controls + cases;
            let sizes = sum_sets(counts).map(f64::from);
            let sum_weighted =
                |f: &dyn Fn(f64) -> f64| (0..4).map(|i| sizes[i] * f(values[i])).sum::<f64>();
            let center = sum_weighted(&|value| value) / n;
            let divisor = if strata.len() == 1 { n } else { (n - 1.0).max(1.0) };
            expected += cases * center;
            variance +=
                sum_weighted(&|value| (value - center).powi(2)) * cases * controls / (n * divisor);
        }
        let [n0, n1] = totals.map(f64::from);
        let variance_scale = variance * ((n0 + n1) / n_called).powi(2) / (n0 * n1);
        (variance > 1e-9).then_some(Self { major, sizes, totals, mean, expected, variance_scale })
    }

    #[inline(always)]
    fn update_maxima<S: Simd>(
        &self,
        simd: S,
        carriers: &CarrierLists,
        table: &[Block],
        maxima: &mut BlockMaxima,
    ) {
        let n_planes = count_planes(2 * table.len()) + 1;
        let mut counters = [[Block::default(); 33]; 2];
        // Homozygotes are added at bit plane 1, which counts them twice.
        for (list, (index, shift)) in carriers.iter().zip([(0, 0), (0, 1), (1, 0)]) {
            let groups = list.as_chunks::<GROUP_SIZE>().0;
            add_rows(
                simd,
                &mut counters[index][shift..n_planes],
                groups.len(),
                #[inline(always)]
                |group, i| u64x8::load_array_ref(simd, &table[groups[group][i] as usize].0),
            );
        }
        let mut counts = [[0; BLOCK_BITS]; 2];
        for (planes, counts) in counters.iter().zip(&mut counts) {
            read_counts(simd, &planes[..n_planes], counts);
        }
        // Subtract the integer part of each expectation first, so `f32` is precise for large n.
        let [controls, cases] = self.totals.map(f64::from);
        let n_missing = f64::from(self.sizes[MISSING]);
        let base_missing = (n_missing * cases / (controls + cases)).round();
        let base_copies = self.expected - self.mean * base_missing;
        let to_f32s = |value: f64| f32x16::splat(simd, value as f32);
        let [copies, missing]: &[[[i32; 16]; BLOCK_BITS / 16]; 2] = bytemuck::cast_ref(&counts);
        for (maximum, (copies, missing)) in maxima.iter_mut().zip(copies.iter().zip(missing)) {
            let copies = i32x16::load_array_ref(simd, copies) - base_copies as i32;
            let missing = i32x16::load_array_ref(simd, missing) - base_missing as i32;
            let (copies, missing): (f32x16<S>, f32x16<S>) = (copies.to_float(), missing.to_float());
            let excess = copies + missing * to_f32s(self.mean) - to_f32s(base_copies.fract());
            let product = (to_f32s(cases - base_missing) - missing)
                * (to_f32s(controls - n_missing + base_missing) + missing);
            let chi2 = excess * excess / (product.max(to_f32s(1.0)) * to_f32s(self.variance_scale));
            *maximum = f32x16::load_array_ref(simd, maximum).max(chi2).to_array();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stats::{hypergeometric::LnFactorials, trend::test_trend};
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    fn is_case(table: &[Block], sample: u32, permutation: usize) -> bool {
        table[sample as usize].0[permutation / 64] >> (permutation % 64) & 1 == 1
    }

    proptest! {
        #![proptest_config(make_config(12))]

        #[test]
        fn maxima_match_per_permutation_trend_tests(seed: u64, n in draw_n_samples()) {
            let (study, factorials) = (RandomStudy::new(seed, n, 6), LnFactorials::new(n));
            let (strata, samples) = (std::slice::from_ref(&study.classes), study.matrix().samples);
            for job in create_jobs() {
                let test = PermutationTest::new(&study.genotypes(), strata, seed)?;
                let actual = test.compute_maxima(&job, 1100)?;
                let tables = [0, 1, 2].map(|block| test.permute_status(&job, block).unwrap());
                for permutation in (0..1100).step_by(37) {
                    let get_status = |&i: &u32| is_case(&tables[permutation / 512], i, permutation % 512);
                    prop_assert_eq!(samples.iter().filter(|i| get_status(i)).count(), study.classes[1].len());
                    let chi2 = study.states.iter().map(|states| {
                        let mut counts = [[0; 2]; 4];
                        samples.iter().for_each(|i| counts[states[*i as usize]][usize::from(get_status(i))] += 1);
                        test_trend(&[counts[0], counts[1], counts[2]], &factorials).chi2
                    });
                    let expected = chi2.fold(0.0, f64::max);
                    prop_assert!((f64::from(actual[permutation]) - expected).abs() < 1e-5 * (1.0 + expected));
                }
            }
        }
    }
}
