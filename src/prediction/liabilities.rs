//! Latent liabilities of the probit model: offset + SNP score + standard normal noise.
//!
//! ```text
//! draw the intercept given the residuals
//! for each sample:
//!     mean = intercept + offset + score
//!     noise = normal, truncated so that mean + noise > 0 exactly for a case (unless masked)
//! ```
//!
//! Optimization: a change of effects updates only the residuals. A score is recovered as
//! `score_plus_noise - residual`, with no pass over the genotypes.

use super::{distributions::ChainRng, problem::ProbitProblem};
use crate::kernels::residuals::Residuals;

/// Fixed-point scale of the `i16` residuals, which gives a range of ±16 standard deviations.
pub const RESIDUAL_SCALE: f32 = 2048.0;

pub struct Liabilities<'a> {
    problem: &'a ProbitProblem<'a>,
    /// The noise term, times `RESIDUAL_SCALE`.
    pub residuals: Residuals<'a>,
    /// SNP score plus noise, times `RESIDUAL_SCALE`. Invariant under a change of effects.
    score_plus_noise: Vec<i32>,
    /// Each sample's SNP score at the last draw.
    pub scores: Vec<f64>,
    /// Each sample's noise, summed over the draws in which its status was not masked.
    noise_sums: Vec<f64>,
    intercept: f64,
    /// Multiplies the offsets, which were fitted with the SNP score as part of the noise.
    offset_scale: f64,
}

impl<'a> Liabilities<'a> {
    pub fn new(problem: &'a ProbitProblem) -> Self {
        let n_samples = problem.samples.len();
        Self {
            problem,
            residuals: Residuals::new(&problem.matrix.samples),
            score_plus_noise: vec![0; n_samples],
            scores: vec![0.0; n_samples],
            noise_sums: vec![0.0; n_samples],
            intercept: problem.mean_offset,
            offset_scale: 1.0,
        }
    }

    pub fn take_noise_sums(&mut self) -> Vec<f64> {
        std::mem::replace(&mut self.noise_sums, vec![0.0; self.scores.len()])
    }

    /// Sets `offset_scale` to the standard deviation of the current SNP score plus noise.
    pub fn rescale_offsets(&mut self) {
        let sum_squares: f64 = self.scores.iter().map(|score| score * score).sum();
        self.offset_scale = (1.0 + sum_squares / self.scores.len() as f64).sqrt();
    }

    /// Draws the intercept, then every liability. Status is treated as unknown in `masked_fold`.
    pub fn draw(&mut self, masked_fold: Option<u32>, rng: &mut ChainRng) {
        let ProbitProblem { matrix, samples, deviations, .. } = self.problem;
        let (n_samples, scale) = (samples.len() as f64, f64::from(RESIDUAL_SCALE));
        self.intercept += self.residuals.total() as f64 / scale / n_samples;
        self.intercept += rng.sample_normal() / n_samples.sqrt();
        for (i, sample) in samples.iter().enumerate() {
            self.residuals.update(matrix.samples[i] as usize, |residual| {
                let score = self.score_plus_noise[i] - i32::from(residual);
                self.scores[i] = f64::from(score) / scale;
                let offset = self.intercept + self.offset_scale * deviations[i];
                let mean = offset + self.scores[i];
                let is_masked = masked_fold == Some(sample.fold);
                let noise = match sample.is_case {
                    _ if is_masked => rng.sample_normal(),
                    true => rng.sample_normal_above(-mean),
                    false => -rng.sample_normal_above(mean),
                };
                self.noise_sums[i] += if is_masked { 0.0 } else { noise };
                let residual = (noise.clamp(-8.0, 8.0) * scale) as i16;
                self.score_plus_noise[i] = score + i32::from(residual);
                residual
            });
        }
    }
}
