//! Adaptive proposal rates: the probability that a sweep visits each null SNP.
//!
//! A rate is proportional to the SNP's estimated posterior inclusion probability (PIP). The
//! Metropolis-Hastings acceptance ratio corrects for it, so rates affect only the efficiency.

use fearless_simd::{dispatch, prelude::*, u8x64};
use rayon::prelude::*;

use super::prior::{BACKGROUND, MixturePrior, NULL_COMPONENT};
use super::{accumulators::PosteriorSums, conditional::FullConditional, distributions::ChainRng};
use super::{liabilities::RESIDUAL_SCALE, problem::ProbitProblem};
use crate::error::Result;
use crate::kernels::residuals::Residuals;
use crate::simd::block::iter_set_bits;

/// A SNP's proposal rate as a multiple of its PIP.
const RATE_SCALE: f32 = 6.0;

/// Rates quantized to one byte per SNP: `rate = (max(level, min_level) + 1) / 256`.
pub struct ProposalRates {
    /// Padded to a multiple of 64.
    levels: Vec<u8>,
    min_level: u8,
}

fn to_level(rate: f32) -> u8 {
    ((rate * 256.0).ceil() - 1.0) as u8
}

impl ProposalRates {
    pub fn new(n_snps: usize, min_rate: f32) -> Self {
        Self { levels: vec![0; n_snps.next_multiple_of(64)], min_level: to_level(min_rate) }
    }

    pub fn raise_minimum(&mut self, rate: f32) {
        self.min_level = self.min_level.max(to_level(rate));
    }

    #[inline(always)]
    pub fn get(&self, snp: usize) -> f32 {
        (f32::from(self.levels[snp].max(self.min_level)) + 1.0) / 256.0
    }

    /// Raises each SNP's level to at least `levels`, the result of [`estimate_rate_levels`].
    pub fn raise_levels(&mut self, levels: &[u8]) {
        self.levels.iter_mut().zip(levels).for_each(|(level, &min)| *level = min.max(*level));
    }

    /// Sets the rates from the PIPs. A rate at most halves, since a PIP from few visits is noisy.
    pub fn update(&mut self, posteriors: &[PosteriorSums]) {
        for (level, sums) in self.levels.iter_mut().zip(posteriors) {
            *level = to_level(RATE_SCALE * sums.mean_pips().iter().sum::<f32>()).max(*level / 2);
        }
    }

    /// The SNPs of a sweep: the non-null ones, and those for which a random byte is at most
    /// their level, 64 SNPs per comparison. The result may include padding indices.
    #[inline(always)]
    pub fn draw_snps<S: Simd>(&self, simd: S, components: &[u8], rng: &mut ChainRng) -> Vec<usize> {
        let mut snps = Vec::new();
        let chunks = self.levels.as_chunks().0.iter().zip(components.as_chunks().0);
        for (chunk, (levels, components)) in chunks.enumerate() {
            let random_bytes = u8x64::load_array(simd, rng.sample_bytes());
            let thresholds = u8x64::load_array_ref(simd, levels).max(self.min_level);
            let is_non_null = u8x64::load_array_ref(simd, components).simd_ne(NULL_COMPONENT);
            let mask = (random_bytes.simd_le(thresholds) | is_non_null).to_bitmask();
            snps.extend(iter_set_bits(mask).map(|bit| chunk * 64 + bit));
        }
        snps
    }
}

/// Estimates every SNP's rate level from `sums`, each sample's residual summed over sweeps. The
/// residuals of one sweep are too noisy to detect a SNP genome-wide.
pub fn estimate_rate_levels(problem: &ProbitProblem, sums: &[f64]) -> Result<Vec<u8>> {
    let ProbitProblem { job, matrix, snp_counts, .. } = problem;
    let scale = (sums.iter().map(|sum| sum * sum).sum::<f64>() / sums.len() as f64).sqrt();
    let mut residuals = Residuals::new(&matrix.samples);
    for (&sample, sum) in matrix.samples.iter().zip(sums) {
        residuals.update(sample as usize, |_| (sum / scale * f64::from(RESIDUAL_SCALE)) as i16);
    }
    let prior = MixturePrior::new(snp_counts.len(), problem.information);
    let task_size = matrix.genotypes.snps_per_task();
    let mut levels = vec![0; snp_counts.len()];
    levels.par_chunks_mut(task_size).enumerate().try_for_each(|(task, levels)| {
        dispatch!(job.level, simd => for (snp, level) in (task * task_size..).zip(levels) {
            let (counts, row) = problem.get_snp(snp);
            let sums = counts.orient_values(residuals.sum_by_genotype(simd, &row, &counts.state_counts));
            let odds = FullConditional::new(simd, &prior, counts.compute_moments(), sums).odds;
            *level = to_level(RATE_SCALE * odds[BACKGROUND + 1..].iter().sum::<f32>());
        });
        job.check_cancelled()
    })?;
    Ok(levels)
}
