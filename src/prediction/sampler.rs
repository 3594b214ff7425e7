//! The schedule of the Gibbs chains: warm-up, calibration, sampling and pruning.

use rayon::prelude::*;

use super::calibration::{Calibration, HeldOutScore};
use super::problem::{ProbitProblem, TrainingSample};
use super::pruning::prune_effects;
use super::summary::{SnpEffect, estimate_mc_variance_ratio};
use super::{accumulators::PosteriorSums, chain::GibbsChain, proposal_rates::estimate_rate_levels};
use crate::genotype::hard_calls::{HardCallMatrix, HardCalls};
use crate::genotype::packing::repack_samples;
use crate::{error::Result, job::Job, require};

pub const N_CHAINS: usize = 4;

/// Sweeps per warm-up step, per half of the held-out phase, and per sampling round.
const WARM_UP_SWEEPS: usize = 10;
const HELD_OUT_SWEEPS: usize = 40;
const ROUND_SWEEPS: usize = 100;

/// A null SNP's weight is a mean over its visits. During sampling, a sweep therefore visits at
/// least about `MIN_NULL_VISITS` null SNPs, and at least the fraction `MIN_RATE` of them.
const MIN_NULL_VISITS: f32 = 2_000.0;
const MIN_RATE: f32 = 1.0 / 64.0;

/// Pairs of (Monte Carlo variance ratio, maximum rounds spent to get below it). A ratio `r` costs
/// about `r / 2` of the AUC's excess over 0.5.
const ROUND_LIMITS: [(f64, usize); 2] = [(0.01, 3), (MAX_MC_VARIANCE_RATIO, 8)];

/// Above this Monte Carlo variance ratio, the chains have not converged.
pub const MAX_MC_VARIANCE_RATIO: f64 = 0.03;

/// The held-out z that is significant at the one-sided 5% level.
pub const MIN_SIGNAL_Z: f64 = 1.645;

/// Without signal, this much additional log-odds variance is pruned from the model. On its own it
/// corresponds to an AUC of 0.509.
const NO_SIGNAL_VARIANCE: f64 = 1e-3;

/// Below this fraction of the stored samples, repacking the training samples saves time.
const MAX_REPACK_FRACTION: f64 = 0.4;

pub struct ProbitFit {
    pub effects: Vec<SnpEffect>,
    /// Added to the offset and the SNP weights.
    pub intercept: f64,
    /// Score test of the held-out scores against status: standard normal without signal.
    pub held_out_z: f64,
    /// The fraction of the scores' variance that is Monte Carlo error.
    pub mc_variance_ratio: f64,
    pub n_sweeps: usize,
}

/// Fits the model. `samples` has one entry per sample of `matrix`.
pub fn fit_probit(
    job: &Job,
    matrix: &HardCallMatrix,
    samples: &[TrainingSample],
    seed: u64,
) -> Result<ProbitFit> {
    let (n_samples, n_snps) = (samples.len(), matrix.genotypes.n_snps());
    let n_cases = samples.iter().filter(|sample| sample.is_case).count();
    require!((1..n_samples).contains(&n_cases), "expected cases and controls, found one class");
    require!(n_snps > 0, "expected at least one SNP, found none");
    require!(samples.iter().all(|s| s.offset.is_finite()), "offsets: expected finite values");
    if (n_samples as f64) < MAX_REPACK_FRACTION * matrix.genotypes.n_samples() as f64 {
        let packed_rows = repack_samples(job, matrix)?;
        let genotypes = HardCalls::new(&[&packed_rows], n_samples, None)?;
        return fit_probit(job, &HardCallMatrix::with_all_samples(genotypes), samples, seed);
    }
    // Progress is counted in SNPs, with one sweep weighted like the pass that counts genotypes.
    job.add_work(n_snps * N_CHAINS * (6 * WARM_UP_SWEEPS + 2 * HELD_OUT_SWEEPS + ROUND_SWEEPS));
    ProbitProblem::new(job, matrix, samples)?.fit(seed)
}

impl ProbitProblem<'_> {
    fn fit(&self, seed: u64) -> Result<ProbitFit> {
        let base_seed = seed.wrapping_mul(N_CHAINS as u64);
        let create_chain = |fold| GibbsChain::new(self, fold, base_seed.wrapping_add(fold.into()));
        let mut chains: Vec<_> = (0..N_CHAINS as u32).map(create_chain).collect();
        let Calibration { slope, intercept, held_out_z } = self.calibrate_model(&mut chains)?;
        self.unmask_folds(&mut chains)?;
        chains.par_iter_mut().try_for_each(|chain| chain.run(ROUND_SWEEPS))?;
        let mut n_rounds = 1;
        let mut mc_variance_ratio = estimate_mc_variance_ratio(self, &chains);
        // Without signal, more rounds would not improve the model.
        while held_out_z >= MIN_SIGNAL_Z
            && ROUND_LIMITS.iter().any(|&(ratio, n)| mc_variance_ratio > ratio && n_rounds < n)
        {
            self.job.add_work(self.snp_counts.len() * N_CHAINS * ROUND_SWEEPS);
            // Pooled rates make all chains visit a SNP that only some of the chains include.
            let posteriors = self.pool_posteriors(&chains);
            chains.par_iter_mut().try_for_each(|chain| {
                chain.rates.update(&posteriors);
                chain.run(ROUND_SWEEPS)
            })?;
            n_rounds += 1;
            mc_variance_ratio = estimate_mc_variance_ratio(self, &chains);
        }
        let posteriors = self.pool_posteriors(&chains);
        drop(chains);
        let snps = self.snp_counts.par_iter().zip(posteriors).enumerate();
        let mut effects =
            snps.map(|(snp, (counts, sums))| SnpEffect::new(snp, counts, sums, slope)).collect();
        let extra_variance = if held_out_z < MIN_SIGNAL_Z { NO_SIGNAL_VARIANCE } else { 0.0 };
        prune_effects(self, &mut effects, extra_variance)?;
        let n_sweeps = n_rounds * ROUND_SWEEPS;
        Ok(ProbitFit { effects, intercept, held_out_z, mc_variance_ratio, n_sweeps })
    }

    fn pool_posteriors(&self, chains: &[GibbsChain]) -> Vec<PosteriorSums> {
        let pool_snp = |snp: usize| {
            let mut sums = PosteriorSums::default();
            chains.iter().for_each(|chain| sums.merge(chain.posteriors[snp]));
            sums
        };
        (0..self.snp_counts.len()).into_par_iter().map(pool_snp).collect()
    }

    /// Warms up the chains and calibrates the model on their scores of the masked folds.
    fn calibrate_model(&self, chains: &mut [GibbsChain]) -> Result<Calibration> {
        chains.par_iter_mut().try_for_each(|chain| chain.run_warm_up(WARM_UP_SWEEPS))?;
        for chain in chains.iter_mut() {
            let sums = chain.liabilities.take_noise_sums();
            chain.rates.raise_levels(&estimate_rate_levels(self, &sums)?);
        }
        let fold_scores = chains.par_iter_mut().zip(0..N_CHAINS as u32).map(|(chain, fold)| {
            chain.run_warm_up(WARM_UP_SWEEPS)?;
            chain.run_warm_up(WARM_UP_SWEEPS)?;
            chain.run(HELD_OUT_SWEEPS)?;
            let first_half = chain.take_scores();
            chain.run(HELD_OUT_SWEEPS)?;
            Ok(HeldOutScore::from_fold(self.samples, fold, [&first_half, &chain.scores]))
        });
        Ok(Calibration::new(&fold_scores.collect::<Result<Vec<_>>>()?.concat()))
    }

    /// Unmasks every chain's fold and repeats the warm-up on all samples.
    fn unmask_folds(&self, chains: &mut [GibbsChain]) -> Result<()> {
        chains.par_iter_mut().try_for_each(|chain| {
            chain.masked_fold = None;
            chain.liabilities.take_noise_sums();
            chain.run_warm_up(WARM_UP_SWEEPS)
        })?;
        let sums: Vec<_> = chains.iter_mut().map(|c| c.liabilities.take_noise_sums()).collect();
        let pooled_sums = (0..self.samples.len()).map(|i| sums.iter().map(|sums| sums[i]).sum());
        let levels = estimate_rate_levels(self, &pooled_sums.collect::<Vec<_>>())?;
        chains.par_iter_mut().try_for_each(|chain| {
            chain.rates.raise_levels(&levels);
            chain.run_warm_up(2 * WARM_UP_SWEEPS)?;
            let rate = MIN_NULL_VISITS / self.snp_counts.len() as f32;
            chain.rates.raise_minimum(rate.max(MIN_RATE));
            Ok(())
        })
    }
}
