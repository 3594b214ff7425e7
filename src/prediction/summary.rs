//! Posterior summaries: each SNP's weights, and the Monte Carlo error of the scores.

use super::problem::ProbitProblem;
use super::{accumulators::PosteriorSums, chain::GibbsChain, codings::SnpCounts};

/// Information per status added to the scores' variance in the Monte Carlo variance ratio, so that
/// nearly constant scores do not trigger more rounds.
const MIN_INFORMATION: f64 = 0.015;

/// One SNP of the fitted model.
pub struct SnpEffect {
    pub snp: u32,
    /// Log-odds for 0, 1 and 2 copies of a1, centered on the called training samples.
    pub weights: [f32; 3],
    /// The variance of its weight among the training samples.
    pub variance: f32,
    /// Posterior probability of a foreground effect: additive, a1 dominant and a1 recessive.
    pub pips: [f32; 3],
}

impl SnpEffect {
    pub fn new(snp: usize, counts: &SnpCounts, sums: PosteriorSums, slope: f64) -> Self {
        let n_called = counts.count_by_minor().map(f64::from);
        let sum_calls =
            |values: [f64; 3]| values.iter().zip(n_called).map(|(x, n)| x * n).sum::<f64>();
        let effects = sums.mean_effects().map(|effect| slope * f64::from(effect));
        let weights =
            effects.map(|effect| effect - sum_calls(effects) / sum_calls([1.0; 3]).max(1.0));
        let [pip_add, pip_dom, pip_rec] = sums.mean_pips();
        let [pip_dom, _, pip_rec] = counts.orient_values([pip_dom, pip_add, pip_rec]);
        let n_samples = f64::from(counts.state_counts.iter().sum::<u32>());
        Self {
            snp: snp as u32,
            weights: counts.orient_values(weights).map(|weight| weight as f32),
            variance: (sum_calls(weights.map(|weight| weight * weight)) / n_samples) as f32,
            pips: [pip_add, pip_dom, pip_rec],
        }
    }
}

/// The Monte Carlo variance of the pooled scores, estimated from the variance between chains, as a
/// fraction of the scores' variance.
pub fn estimate_mc_variance_ratio(problem: &ProbitProblem, chains: &[GibbsChain]) -> f64 {
    let (n_chains, n_samples) = (chains.len() as f64, problem.samples.len());
    let min_variance = MIN_INFORMATION * n_samples as f64 / problem.information;
    let (mut between_squares, mut total_squares) = (0.0, min_variance * n_samples as f64);
    for sample in 0..n_samples {
        let scores = chains.iter().map(|chain| chain.scores.mean(sample));
        let mean = scores.clone().sum::<f64>() / n_chains;
        between_squares += scores.map(|score| (score - mean) * (score - mean)).sum::<f64>();
        total_squares += mean * mean;
    }
    between_squares / (n_chains - 1.0) / n_chains / total_squares
}
