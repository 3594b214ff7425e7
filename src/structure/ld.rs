//! Linkage disequilibrium (LD) between SNPs: matrices, clumping and proxies.
//!
//! The packed rows are read in place, so working memory for genotypes is independent of their size.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use rayon::prelude::*;

use crate::genotype::hard_calls::HardCallMatrix;
use crate::kernels::joint_counts::AnchorSnp;
use crate::stats::ld::LdMeasure;
use crate::{error::Result, job::Job, require};

/// The lead of a SNP that is not yet in a clump.
const UNASSIGNED: u32 = u32::MAX;

/// Subtracted from thresholds, so that identical SNPs meet a threshold of 1 despite rounding.
const LD_TOLERANCE: f64 = 1e-9;

/// Two SNPs are in LD if each is in the other's window and their `measure` is at least `min_ld`.
pub struct LdSearch<'a> {
    pub matrix: HardCallMatrix<'a>,
    /// SNP indices in genome order.
    pub snps: &'a [u32],
    /// The window of `snps[i]` ends at index `ends[i]`, exclusive.
    pub ends: &'a [u32],
    pub measure: LdMeasure,
    pub min_ld: f64,
}

fn check_snp_indices(matrix: &HardCallMatrix, snps: &[u32]) -> Result<()> {
    let n_snps = matrix.genotypes.n_snps();
    require!(snps.iter().all(|&snp| (snp as usize) < n_snps), "expected SNP indices < {n_snps}");
    Ok(())
}

impl LdSearch<'_> {
    fn check_windows(&self) -> Result<()> {
        let Self { matrix, snps, ends, .. } = self;
        let is_in_range = |(i, &end): (usize, &u32)| (i + 1..=snps.len()).contains(&(end as usize));
        let is_valid = ends.len() == snps.len() && ends.iter().enumerate().all(is_in_range);
        require!(is_valid && ends.is_sorted(), "ends: expected one window end per SNP, sorted");
        check_snp_indices(matrix, snps)
    }

    /// Whether the LD between `anchor` and the SNP at index `i` reaches `min_ld`.
    #[inline(always)]
    fn is_in_ld<S: Simd>(&self, simd: S, anchor: &AnchorSnp, i: usize) -> bool {
        let joint_counts = anchor.count_cells(simd, self.snps[i] as usize);
        self.measure.compute(&joint_counts) >= self.min_ld - LD_TOLERANCE
    }

    /// The indices of the window on both sides of index `i`, including `i`.
    fn get_window(&self, i: usize) -> Range<usize> {
        self.ends.partition_point(|&end| end as usize <= i)..self.ends[i] as usize
    }

    /// Splits the indices into segments such that no window spans two segments.
    fn split_segments(&self) -> Vec<Range<usize>> {
        let ends = (1..=self.snps.len()).filter(|&end| self.ends[end - 1] as usize == end);
        ends.scan(0, |start, end| Some(std::mem::replace(start, end)..end)).collect()
    }

    /// Returns, for each index in `snps`, the index of the lead SNP of its clump.
    ///
    /// `ranks` must be distinct. The lead SNPs form an LD-pruned set.
    ///
    /// ```text
    /// for each SNP by ascending rank, if it is unassigned:
    ///     make it a lead, and assign to it the unassigned SNPs that are in LD with it
    /// ```
    ///
    /// Optimizations:
    /// 1. Segments are independent, so they run in parallel.
    /// 2. Rank order matters only within a window. SNPs are visited in genome order, with a stack
    ///    that first resolves lower-ranked neighbors, so rows stay in cache. A lead then also
    ///    takes SNPs from higher-ranked leads that were resolved before it.
    pub fn clump_snps(&self, job: &Job, ranks: &[u32]) -> Result<Vec<u32>> {
        self.check_windows()?;
        require!(ranks.len() == self.snps.len(), "ranks: expected one per SNP");
        job.add_work(ranks.len().next_multiple_of(256));
        let clump_segment = |anchor: &mut AnchorSnp, segment: Range<usize>| {
            let (first, mut leads) = (segment.start, vec![UNASSIGNED; segment.len()]);
            let mut stack = Vec::new();
            for root in segment {
                // Each entry is a SNP and the part of its window not yet searched for a lower rank.
                stack.push((root, self.get_window(root)));
                while let Some((i, window)) = stack.last_mut() {
                    let (i, is_unset) = (*i, |i: usize| leads[i - first] == UNASSIGNED);
                    if !is_unset(i) {
                        stack.pop();
                    } else if let Some(j) = window.find(|&j| is_unset(j) && ranks[j] < ranks[i]) {
                        stack.push((j, self.get_window(j)));
                    } else {
                        leads[i - first] = i as u32;
                        dispatch!(job.level, simd => {
                            anchor.set_snp(simd, self.snps[i] as usize);
                            for j in self.get_window(i) {
                                let lead = &mut leads[j - first];
                                let is_assignable = *lead == UNASSIGNED || ranks[*lead as usize] > ranks[i];
                                if is_assignable && self.is_in_ld(simd, anchor, j) {
                                    *lead = i as u32;
                                }
                            }
                        });
                        job.check_cancelled()?;
                    }
                }
                if root % 256 == 0 {
                    job.advance(256)?;
                }
            }
            Ok(leads)
        };
        let segments = self.split_segments().into_par_iter();
        let leads = segments.map_with(AnchorSnp::new(&self.matrix), clump_segment);
        Ok(leads.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Marks each index in `snps` that is a seed, or is in LD with a seed.
    pub fn mark_proxies(&self, job: &Job, is_seed: &[bool]) -> Result<Vec<bool>> {
        self.check_windows()?;
        require!(is_seed.len() == self.snps.len(), "is_seed: expected one flag per SNP");
        let seeds: Vec<usize> = (0..is_seed.len()).filter(|&i| is_seed[i]).collect();
        job.add_work(is_seed.len());
        let is_marked = |anchor: &mut AnchorSnp, i| {
            job.advance(1)?;
            let Range { start, end } = self.get_window(i);
            let [start, end] = [start, end].map(|j| seeds.partition_point(|&s| s < j));
            if is_seed[i] || start == end {
                return Ok(is_seed[i]);
            }
            dispatch!(job.level, simd => {
                anchor.set_snp(simd, self.snps[i] as usize);
                for &seed in &seeds[start..end] {
                    if self.is_in_ld(simd, anchor, seed) {
                        return Ok(true);
                    }
                }
                Ok(false)
            })
        };
        let indices = (0..is_seed.len()).into_par_iter();
        indices.map_with(AnchorSnp::new(&self.matrix), is_marked).collect()
    }
}

/// Computes the symmetric matrix of `measure` between all SNPs, in row-major order.
pub fn compute_matrix(job: &Job, matrix: &HardCallMatrix, measure: LdMeasure) -> Result<Vec<f64>> {
    let n_snps = matrix.genotypes.n_snps();
    let mut values = vec![0.0; n_snps * n_snps];
    job.add_work(n_snps * (n_snps + 1) / 2);
    let rows = values.par_chunks_mut(n_snps.max(1)).enumerate();
    rows.try_for_each_with(AnchorSnp::new(matrix), |anchor, (snp, row)| {
        dispatch!(job.level, simd => {
            anchor.set_snp(simd, snp);
            for (j, value) in row[..=snp].iter_mut().enumerate() {
                *value = measure.compute(&anchor.count_cells(simd, j));
            }
        });
        job.advance(snp + 1)
    })?;
    for snp in 0..n_snps {
        for j in 0..snp {
            values[j * n_snps + snp] = values[snp * n_snps + j];
        }
    }
    Ok(values)
}

/// Computes r² and |D'| for each two consecutive SNP indices in `pairs`.
pub fn compute_pair_ld(job: &Job, matrix: &HardCallMatrix, pairs: &[u32]) -> Result<Vec<[f64; 2]>> {
    let length = pairs.len();
    require!(length.is_multiple_of(2), "pairs: expected an even length, found {length}");
    check_snp_indices(matrix, pairs)?;
    let values = pairs.par_chunks(2).map_with(AnchorSnp::new(matrix), |anchor, pair| {
        job.check_cancelled()?;
        let joint_counts = dispatch!(job.level, simd => {
            anchor.set_snp(simd, pair[0] as usize);
            anchor.count_cells(simd, pair[1] as usize)
        });
        Ok([LdMeasure::R2, LdMeasure::DPrime].map(|measure| measure.compute(&joint_counts)))
    });
    values.collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::genotype::encoding::MISSING;
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    const N_SNPS: usize = 24;

    fn compute_naive_r2(study: &RandomStudy, first: usize, second: usize) -> f64 {
        let samples = study.matrix().samples.to_vec().into_iter();
        let calls =
            samples.map(|sample| [first, second].map(|snp| study.states[snp][sample as usize]));
        let calls: Vec<_> = calls.filter(|pair| !pair.contains(&MISSING)).collect();
        let means =
            [0, 1].map(|i| calls.iter().map(|c| c[i]).sum::<usize>() as f64 / calls.len() as f64);
        let sum_products = |a: usize, b: usize| {
            calls.iter().map(|c| (c[a] as f64 - means[a]) * (c[b] as f64 - means[b])).sum::<f64>()
        };
        sum_products(0, 1).powi(2) / (sum_products(0, 0) * sum_products(1, 1))
    }

    proptest! {
        #![proptest_config(make_config(24))]

        #[test]
        fn r2_is_the_squared_correlation(seed: u64, n_samples in draw_n_samples()) {
            let study = RandomStudy::new(seed, n_samples, 8);
            for job in create_jobs() {
                let actual = compute_matrix(&job, &study.matrix(), LdMeasure::R2);
                for (i, actual) in actual.unwrap().into_iter().enumerate() {
                    let expected = compute_naive_r2(&study, i / 8, i % 8);
                    prop_assert!((actual - expected).abs() < 1e-9 || actual.is_nan() && expected.is_nan());
                }
            }
        }

        #[test]
        fn clumps_and_proxies_match_naive_search(seed: u64, radius in 0..6usize) {
            let (study, min_r2) = (RandomStudy::new(seed, 12, N_SNPS), 0.1234);
            let snps: Vec<u32> = (0..N_SNPS as u32).collect();
            let ends: Vec<u32> = (0..N_SNPS).map(|i| (i + radius + 1).min(i / 12 * 12 + 12) as u32).collect();
            let search = LdSearch { matrix: study.matrix(), snps: &snps, ends: &ends, measure: LdMeasure::R2, min_ld: min_r2 };
            let is_in_ld = |a: usize, b: usize| {
                a == b || a / 12 == b / 12 && a.abs_diff(b) <= radius && compute_naive_r2(&study, a, b) >= min_r2
            };
            let ranks: Vec<u32> = snps.iter().map(|snp| snp * 7 % 24).collect();
            let mut leads = [UNASSIGNED; N_SNPS];
            for i in (0..N_SNPS).map(|rank| rank * 7 % 24) {
                if leads[i] == UNASSIGNED {
                    for j in (0..N_SNPS).filter(|&j| is_in_ld(i, j)) {
                        if leads[j] == UNASSIGNED {
                            leads[j] = i as u32;
                        }
                    }
                }
            }
            let is_seed: Vec<bool> = (0..N_SNPS).map(|i| i % 5 == 0).collect();
            let is_marked: Vec<bool> =
                (0..N_SNPS).map(|i| (0..N_SNPS).step_by(5).any(|seed| is_in_ld(i, seed))).collect();
            for job in create_jobs() {
                prop_assert_eq!(search.clump_snps(&job, &ranks)?, leads);
                prop_assert_eq!(&search.mark_proxies(&job, &is_seed)?, &is_marked);
            }
        }
    }
}
