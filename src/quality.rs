//! The statistics of the SNP and sample filters, computed in one pass over the genotypes.

use fearless_simd::dispatch;
use rayon::prelude::*;

use crate::genotype::{encoding::StateCounts, hard_calls::HardCalls, sample_set::SampleSet};
use crate::kernels::counts::{compute_maf, count_row, sum_sets};
use crate::kernels::{contingency::ClassSets, missing_counts::MissingCounter};
use crate::stats::{fisher, hwe::HweTest, hypergeometric::LnFactorials, sum_by_class};
use crate::{error::Result, job::Job};

/// Call rate, minor allele frequency, and `ln P` of the Hardy-Weinberg and missingness tests.
pub type SnpStatistics = [f64; 4];

/// A value per SNP, and the number of missing calls of each stored sample.
type ScreenResult<T> = Result<(Vec<T>, Vec<u32>)>;

pub struct QcScreen<'a> {
    genotypes: HardCalls<'a>,
    classes: ClassSets,
    /// The samples that have no status. They count only towards call rate and frequency.
    unlabeled_set: SampleSet,
    factorials: LnFactorials,
}

impl<'a> QcScreen<'a> {
    pub fn new(genotypes: HardCalls<'a>, classes: ClassSets, unlabeled_set: SampleSet) -> Self {
        let factorials = LnFactorials::new(2 * genotypes.n_samples());
        Self { genotypes, classes, unlabeled_set, factorials }
    }

    pub fn compute_statistics(&self, job: &Job) -> ScreenResult<SnpStatistics> {
        self.map_snps(job, |totals, hwe, missing_table| {
            let ln_p_missing = fisher::compute_ln_p(missing_table, &self.factorials);
            [compute_call_rate(totals), compute_maf(totals), hwe.compute_ln_p(), ln_p_missing]
        })
    }

    /// Finds the 1-based index of each SNP's first statistic below `cutoffs`, or 0 if none is.
    ///
    /// The probability of the observed table is a lower bound on an exact p-value, so the tails are
    /// summed only when that bound is below the cutoff.
    pub fn apply_filters(&self, job: &Job, cutoffs: SnpStatistics) -> ScreenResult<u8> {
        self.map_snps(job, |totals, hwe, missing_table| {
            if compute_call_rate(totals) < cutoffs[0] {
                1
            } else if compute_maf(totals) < cutoffs[1] {
                2
            } else if hwe.compute_ln_observed() < cutoffs[2] && hwe.compute_ln_p() < cutoffs[2] {
                3
            } else if fisher::is_ln_p_below(missing_table, &self.factorials, cutoffs[3]) {
                4
            } else {
                0
            }
        })
    }

    /// Calls `evaluate_snp` for each SNP with its state counts over all samples, its Hardy-Weinberg
    /// test in controls, and its table of missing and called genotypes (rows) by class (columns).
    ///
    /// ```text
    /// for each task's SNPs, in parallel, for each step of rows:
    ///     count the genotypes of each row and evaluate them
    ///     add the rows to the task's per-sample missing counts
    /// concatenate the results and sum the missing counts
    /// ```
    ///
    /// Optimizations:
    /// 1. Missing calls are counted while the step's rows are still in cache.
    /// 2. There are about 8 tasks per thread, so few counters are allocated and read.
    fn map_snps<T: Send>(
        &self,
        job: &Job,
        evaluate_snp: impl Fn(StateCounts, HweTest, &[[u32; 2]; 2]) -> T + Sync,
    ) -> ScreenResult<T> {
        let Self { genotypes, classes, unlabeled_set, factorials } = self;
        let (n_snps, n_tasks) = (genotypes.n_snps(), 8 * rayon::current_num_threads());
        let step = (genotypes.snps_per_task() / 2).next_multiple_of(16);
        let task_size = n_snps.div_ceil(n_tasks).max(1).next_multiple_of(step);
        job.add_work(n_snps);
        let tasks = (0..n_snps).into_par_iter().step_by(task_size).map(|task_start| {
            let (mut results, mut missing_counter) = (Vec::new(), MissingCounter::new(genotypes));
            for start in (task_start..n_snps.min(task_start + task_size)).step_by(step) {
                let snps = start..n_snps.min(start + step);
                dispatch!(job.level, simd => for snp in snps.clone() {
                    genotypes.prefetch(snp + 6);
                    let row = genotypes.padded_row(snp);
                    let counts = count_row(simd, &row, classes);
                    let mut totals = sum_sets(&counts);
                    if !unlabeled_set.is_empty() {
                        let unlabeled_counts = count_row(simd, &row, std::array::from_ref(unlabeled_set));
                        totals = std::array::from_fn(|state| totals[state] + unlabeled_counts[state][0]);
                    }
                    let hwe = HweTest::new([counts[0][0], counts[1][0], counts[2][0]], factorials);
                    results.push(evaluate_snp(totals, hwe, &[counts[3], sum_by_class(&counts[..3])]));
                });
                job.advance(snps.len())?;
                missing_counter.add_snps(job, genotypes, snps);
            }
            Ok((results, missing_counter.read_counts(job)))
        });
        let (mut results, mut n_missing) = (Vec::new(), vec![0; genotypes.n_samples()]);
        for (task_results, counts) in tasks.collect::<Result<Vec<_>>>()? {
            results.extend(task_results);
            n_missing.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        }
        Ok((results, n_missing))
    }
}

fn compute_call_rate(totals: StateCounts) -> f64 {
    let n_called = totals[0] + totals[1] + totals[2];
    f64::from(n_called) / f64::from((n_called + totals[3]).max(1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::genotype::encoding::MISSING;
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    proptest! {
        #![proptest_config(make_config(12))]

        #[test]
        fn filters_match_naive_counts(seed: u64, n_samples in draw_n_samples(), n_snps in 1..2500usize) {
            let study = RandomStudy::new(seed, n_samples, n_snps);
            let labeled_set = study.matrix().samples;
            let unlabeled_set = SampleSet::from_predicate(n_samples, |k| !labeled_set.contains(&(k as u32)));
            let screen = QcScreen::new(study.genotypes(), study.classes.clone(), unlabeled_set);
            let cutoffs = [0.8, 0.05, 0.2f64.ln(), 0.2f64.ln()];
            for job in create_jobs() {
                let (statistics, _) = screen.compute_statistics(&job)?;
                let (failures, n_missing) = screen.apply_filters(&job, cutoffs)?;
                for ((row, actual), failure) in study.states.iter().zip(statistics).zip(failures) {
                    let calls = row.iter().filter(|&&state| state != MISSING);
                    let (n_called, copies) = (calls.clone().count(), calls.sum::<usize>());
                    let n_minor = copies.min(2 * n_called - copies);
                    prop_assert_eq!(actual[0], n_called as f64 / n_samples as f64);
                    prop_assert_eq!(actual[1], n_minor as f64 / (2 * n_called.max(1)) as f64);
                    let failed_test = (0..4).find(|&test| actual[test] < cutoffs[test]);
                    prop_assert_eq!(usize::from(failure), failed_test.map_or(0, |test| test + 1));
                }
                let count_missing = |k| study.states.iter().filter(|row: &&Vec<_>| row[k] == MISSING).count();
                prop_assert!((0..n_samples).map(|k: usize| count_missing(k) as u32).eq(n_missing));
            }
        }
    }
}
