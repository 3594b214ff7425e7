//! One Markov chain over the SNP effects (Gibbs sampling with Metropolis-Hastings moves).
//!
//! ```text
//! sweep:
//!     draw the liabilities given status
//!     for each non-null SNP, and each null SNP with probability rate[snp]:
//!         odds = posterior odds of non-null against null, with the effect integrated out
//!         a null SNP enters with probability min(1, odds / rate)
//!         a non-null SNP leaves with probability min(1, rate / odds)
//!         if non-null: draw its component and effect; update the residuals
//!     update the prior
//!     redraw the liabilities and the foreground (non-background) effects
//!     move strong effects within windows of neighboring SNPs
//! ```
//!
//! Optimizations:
//! 1. Null SNPs are visited at adaptive proposal rates, so a sweep skips most of the genome.
//! 2. Weights and residuals are 16-bit fixed point, so updates are exact and accumulate no error.
//! 3. A SNP's data is prefetched a few visits before it is needed.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use prefetch_index::prefetch_index;

use super::accumulators::{PosteriorSums, ScoreSums};
use super::liabilities::{Liabilities, RESIDUAL_SCALE};
use super::prior::{BACKGROUND, CODING_INDEX, N_COMPONENTS, NULL_COMPONENT};
use super::prior::{MixturePrior, SufficientStatistics};
use super::{codings::CODINGS, conditional::FullConditional, distributions::ChainRng};
use super::{problem::ProbitProblem, proposal_rates::ProposalRates};
use crate::error::Result;

/// Single-SNP updates rarely move an effect above `STRONG_CHI2` to a SNP in LD. Each sweep
/// therefore redraws the SNP of up to `MAX_RELOCATIONS` such effects within `WINDOW_SIZE` SNPs.
const STRONG_CHI2: f64 = 6.0;
const MAX_RELOCATIONS: usize = 16;
const WINDOW_SIZE: usize = 32;

/// Liabilities and effects are correlated in the posterior, more so when status is less
/// informative, which slows mixing. With few cases, a sweep therefore redraws the liabilities and
/// the foreground effects up to this many additional times.
const MAX_RESAMPLES: f64 = 12.0;

/// The number of visits by which a prefetch precedes its use.
const PREFETCH_DISTANCE: usize = 4;

pub struct GibbsChain<'a> {
    problem: &'a ProbitProblem<'a>,
    /// The fold whose status the chain treats as unknown.
    pub masked_fold: Option<u32>,
    rng: ChainRng,
    prior: MixturePrior,
    /// The statistics of the current sweep.
    stats: SufficientStatistics,
    pub liabilities: Liabilities<'a>,
    /// Each SNP's mixture component or `NULL_COMPONENT`, padded to a multiple of 64.
    components: Vec<u8>,
    /// Each SNP's current score for 0, 1 and 2 minor alleles, times `RESIDUAL_SCALE`.
    weights: Vec<[i16; 3]>,
    pub rates: ProposalRates,
    pub posteriors: Vec<PosteriorSums>,
    pub scores: ScoreSums,
}

impl<'a> GibbsChain<'a> {
    pub fn new(problem: &'a ProbitProblem, masked_fold: u32, seed: u64) -> Self {
        let n_snps = problem.snp_counts.len();
        let prior = MixturePrior::new(n_snps, problem.information);
        Self {
            problem,
            masked_fold: Some(masked_fold),
            rng: ChainRng::new(seed),
            liabilities: Liabilities::new(problem),
            components: vec![NULL_COMPONENT; n_snps.next_multiple_of(64)],
            weights: vec![[0; 3]; n_snps],
            // At this minimum rate, each sweep replaces about all background SNPs.
            rates: ProposalRates::new(n_snps, prior.odds[BACKGROUND]),
            prior,
            stats: SufficientStatistics::default(),
            posteriors: vec![PosteriorSums::default(); n_snps],
            scores: ScoreSums::new(problem.samples.len()),
        }
    }

    /// Runs `n_sweeps` sweeps, adapts the proposal rates, and resets the accumulated sums.
    pub fn run_warm_up(&mut self, n_sweeps: usize) -> Result<()> {
        self.run(n_sweeps)?;
        self.rates.update(&self.posteriors);
        self.posteriors.fill(PosteriorSums::default());
        self.liabilities.rescale_offsets();
        self.take_scores();
        Ok(())
    }

    pub fn take_scores(&mut self) -> ScoreSums {
        std::mem::replace(&mut self.scores, ScoreSums::new(self.problem.samples.len()))
    }

    pub fn run(&mut self, n_sweeps: usize) -> Result<()> {
        for _ in 0..n_sweeps {
            self.liabilities.draw(self.masked_fold, &mut self.rng);
            self.scores.add(&self.liabilities.scores);
            dispatch!(self.problem.job.level, simd => self.run_sweep(simd))?;
            self.problem.job.advance(self.weights.len())?;
        }
        Ok(())
    }

    #[inline(always)]
    fn run_sweep<S: Simd>(&mut self, simd: S) -> Result<()> {
        let mut foreground_snps = Vec::new();
        let mut snps = self.rates.draw_snps(simd, &self.components, &mut self.rng);
        snps.truncate(snps.partition_point(|&snp| snp < self.weights.len()));
        for (index, &snp) in snps.iter().enumerate() {
            self.problem.job.check_cancelled()?;
            if let Some(&next_snp) = snps.get(index + PREFETCH_DISTANCE) {
                self.prefetch_snp(next_snp);
            }
            if self.update_snp(simd, snp).is_some_and(|c| c != BACKGROUND) {
                foreground_snps.push(snp);
            }
        }
        self.prior.update(&std::mem::take(&mut self.stats), &mut self.rng);
        let samples_per_liability = self.problem.samples.len() as f64 / self.problem.information;
        for _ in 0..(2.0 * samples_per_liability - 3.0).min(MAX_RESAMPLES) as usize {
            self.problem.job.check_cancelled()?;
            self.liabilities.draw(self.masked_fold, &mut self.rng);
            for &snp in &foreground_snps {
                self.resample_effect(simd, snp);
            }
        }
        let is_strong = self.prior.flag_strong_components(STRONG_CHI2);
        foreground_snps.retain(|&snp| is_strong[usize::from(self.components[snp])]);
        for _ in 0..MAX_RELOCATIONS.min(foreground_snps.len()) {
            let snp = foreground_snps.swap_remove(self.rng.sample_index(foreground_snps.len()));
            self.relocate_effect(simd, snp, &is_strong);
        }
        Ok(())
    }

    #[inline(always)]
    fn prefetch_snp(&self, snp: usize) {
        prefetch_index(&self.problem.snp_counts, snp);
        prefetch_index(&self.weights, snp);
        prefetch_index(&self.posteriors, snp);
        self.problem.matrix.genotypes.prefetch(snp);
    }

    /// Redraws the effect of `snp`. Returns its component, or `None` if it is null.
    #[inline(always)]
    fn update_snp<S: Simd>(&mut self, simd: S, snp: usize) -> Option<usize> {
        let conditional = self.evaluate_snp(simd, snp);
        let odds: f32 = conditional.odds.iter().sum();
        let rate = self.rates.get(snp);
        let was_null = self.components[snp] == NULL_COMPONENT;
        let weight = if was_null { rate.recip() } else { 1.0 };
        self.posteriors[snp].add_visit(&conditional, odds, weight);

        let uniform = self.rng.sample_uniform() as f32;
        let is_included = if was_null { uniform * rate < odds } else { uniform * odds >= rate };
        if !is_included {
            self.remove_effect(simd, snp);
            return None;
        }
        let component = self.draw_effect(simd, snp, &conditional);
        self.stats.counts[component] += 1;
        if component == BACKGROUND {
            let (gradient, information) =
                conditional.compute_derivatives(self.prior.variances[BACKGROUND]);
            self.stats.gradient += f64::from(gradient);
            self.stats.information += f64::from(information);
        }
        Some(component)
    }

    /// Redraws the effect of `snp`, conditional on its being a foreground effect.
    #[inline(always)]
    fn resample_effect<S: Simd>(&mut self, simd: S, snp: usize) {
        let mut conditional = self.evaluate_snp(simd, snp);
        conditional.odds[BACKGROUND] = 0.0;
        self.draw_effect(simd, snp, &conditional);
    }

    /// Removes the strong effect of `snp` and redraws it on a null SNP of a window around `snp`.
    #[inline(always)]
    fn relocate_effect<S: Simd>(&mut self, simd: S, snp: usize, is_strong: &[bool; N_COMPONENTS]) {
        self.remove_effect(simd, snp);
        let window = self.draw_window(snp);
        let mut targets = Vec::with_capacity(WINDOW_SIZE);
        for target in window.filter(|&target| self.components[target] == NULL_COMPONENT) {
            let mut conditional = self.evaluate_snp(simd, target);
            for (component, odds) in conditional.odds.iter_mut().enumerate() {
                *odds *= f32::from(is_strong[component]);
            }
            targets.push((target, conditional));
        }
        let max_scale = targets.iter().map(|(_, c)| c.log2_scale).fold(0.0, f32::max);
        let get_scale = |c: &FullConditional| libm::exp2f(c.log2_scale - max_scale);
        let odds: Vec<_> =
            targets.iter().map(|(_, c)| c.odds.iter().sum::<f32>() * get_scale(c)).collect();
        let (snp, conditional) = &targets[self.rng.choose_index(&odds)];
        self.draw_effect(simd, *snp, conditional);
    }

    /// Draws a window that contains `snp`. The probability of a window is the same from each of its
    /// SNPs, which gives detailed balance.
    fn draw_window(&mut self, snp: usize) -> Range<usize> {
        let end = snp + 1 + self.rng.sample_index(WINDOW_SIZE);
        end.saturating_sub(WINDOW_SIZE)..end.min(self.weights.len())
    }

    #[inline(always)]
    fn evaluate_snp<S: Simd>(&self, simd: S, snp: usize) -> FullConditional {
        let (counts, row) = self.problem.get_snp(snp);
        // The divisions of `compute_moments` overlap with the sums that follow.
        let moments = counts.compute_moments();
        let sums = self.liabilities.residuals.sum_by_genotype(simd, &row, &counts.state_counts);
        let mut sums = counts.orient_values(sums);
        if self.components[snp] != NULL_COMPONENT {
            for (copies, count) in counts.count_by_minor().into_iter().enumerate() {
                sums[copies] += i64::from(count) * i64::from(self.weights[snp][copies]);
            }
        }
        FullConditional::new(simd, &self.prior, moments, sums)
    }

    /// Draws a component and an effect for `snp` from `conditional`. Returns the component.
    #[inline(always)]
    fn draw_effect<S: Simd>(
        &mut self,
        simd: S,
        snp: usize,
        conditional: &FullConditional,
    ) -> usize {
        let component = self.rng.choose_index(&conditional.odds);
        let noise = self.rng.sample_normal() as f32 * conditional.variances[component].sqrt();
        let effect = (conditional.means[component] + noise) * RESIDUAL_SCALE;
        let (coding, means) = (CODING_INDEX[component], conditional.moments.means);
        let weights = CODINGS[coding].map(|x| (effect * (x - means[coding])).round() as i16);
        self.set_weights(simd, snp, component as u8, weights);
        component
    }

    #[inline(always)]
    fn remove_effect<S: Simd>(&mut self, simd: S, snp: usize) {
        if self.components[snp] != NULL_COMPONENT {
            self.set_weights(simd, snp, NULL_COMPONENT, [0; 3]);
        }
    }

    #[inline(always)]
    fn set_weights<S: Simd>(&mut self, simd: S, snp: usize, component: u8, weights: [i16; 3]) {
        let (counts, row) = self.problem.get_snp(snp);
        let old_weights = std::mem::replace(&mut self.weights[snp], weights);
        let delta =
            counts.orient_values([0, 1, 2].map(|i| weights[i].wrapping_sub(old_weights[i])));
        self.liabilities.residuals.subtract(simd, &row, &counts.state_counts, delta);
        self.components[snp] = component;
    }
}
