//! Removes the SNPs whose weights together contribute negligibly to the score.
//!
//! ```text
//! budget = limit
//! loop:
//!     cutoff = the effect variance at which the ascending cumulative sum exceeds budget
//!     measure the variance of the score of the effects below cutoff, which includes LD
//!     if it is at most limit: remove those effects and stop; otherwise reduce budget
//! ```

use rayon::prelude::*;

use super::{problem::ProbitProblem, summary::SnpEffect};
use crate::error::Result;
use crate::genotype::{encoding::get_state, hard_calls::HardCallMatrix};

/// The maximum fraction of the score's variance that the removed effects may explain.
const MAX_PRUNED_FRACTION: f64 = 0.005;

/// Small weights of SNPs in LD add up, so variance is measured on the scores of chunks of
/// `CHUNK_SIZE` SNPs, in about `SUBSAMPLE_SIZE` samples. The variance of the genome-wide score
/// would be inflated in the training samples.
const CHUNK_SIZE: usize = 128;
const SUBSAMPLE_SIZE: usize = 128;

/// Removes the smallest `effects`, up to [`MAX_PRUNED_FRACTION`] plus `extra_variance`.
pub fn prune_effects(
    problem: &ProbitProblem,
    effects: &mut Vec<SnpEffect>,
    extra_variance: f64,
) -> Result<()> {
    let total_variance = compute_variance(problem, effects, f32::INFINITY)?;
    let limit = extra_variance + MAX_PRUNED_FRACTION * total_variance;
    let mut variances: Vec<f32> = effects.iter().map(|effect| effect.variance).collect();
    variances.sort_unstable_by(f32::total_cmp);
    let mut budget = limit;
    loop {
        let mut remaining_budget = budget;
        let cutoff = variances.iter().copied().find(|&variance| {
            remaining_budget -= f64::from(variance);
            remaining_budget < 0.0
        });
        let cutoff = cutoff.unwrap_or(f32::INFINITY);
        let pruned_variance = compute_variance(problem, effects, cutoff)?;
        if pruned_variance <= limit {
            effects.retain(|effect| effect.variance >= cutoff);
            return Ok(());
        }
        budget *= 0.8 * limit / pruned_variance;
    }
}

/// The variance of the summed score of the effects whose own variance is below `cutoff`.
fn compute_variance(problem: &ProbitProblem, effects: &[SnpEffect], cutoff: f32) -> Result<f64> {
    let HardCallMatrix { genotypes, samples } = problem.matrix;
    let indices: Vec<_> = samples.iter().step_by(samples.len().div_ceil(SUBSAMPLE_SIZE)).collect();
    let chunk_sums = effects.par_chunks(CHUNK_SIZE).map(|chunk| {
        problem.job.check_cancelled()?;
        let mut scores = vec![0.0; indices.len()];
        for effect in chunk.iter().filter(|e| 0.0 < e.variance && e.variance < cutoff) {
            let row = genotypes.row(effect.snp as usize);
            let weights = [effect.weights[0], effect.weights[1], effect.weights[2], 0.0];
            for (score, &index) in scores.iter_mut().zip(&indices) {
                *score += weights[get_state(row, *index as usize)];
            }
        }
        Ok(scores.iter().map(|&score| f64::from(score * score)).sum::<f64>())
    });
    Ok(chunk_sums.collect::<Result<Vec<_>>>()?.iter().sum::<f64>() / indices.len() as f64)
}
