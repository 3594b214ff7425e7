//! The refitted log odds ratio of a SNP: by maximum likelihood, or by Firth's method if separated.
//!
//! Under a mixed model the likelihood's score at zero is replaced by the mixed model's, so the
//! estimate solves the estimating equation whose first Newton step is `score / variance`.

use fearless_simd::dispatch;

use super::{AdjustedSnp, BASIS_START, LogisticScoreTest, WEIGHT_COLUMN};
use crate::job::Job;
use crate::simd::columns::{Column, add_scaled};
use crate::stats::regression::FitOptions;
use crate::stats::score_moments::{ADDITIVE_CONTRAST, MAX_EFFECT_ERROR, dot, is_rare};
use crate::stats::trend::{GenotypeTable, is_separated};

/// A fit with a larger standard error has diverged: with the covariates, the SNP separates status.
const MAX_STANDARD_ERROR: f64 = 8.0;

impl LogisticScoreTest<'_> {
    /// Returns `[log odds ratio, standard error]`. The error omits `variance_ratio`.
    pub(super) fn fit_effect(
        &self,
        job: &Job,
        snp: &AdjustedSnp,
        table: &GenotypeTable,
        variance_ratio: Option<f64>,
    ) -> Option<[f64; 2]> {
        let excess = snp.moments.compute_excess(ADDITIVE_CONTRAST);
        let score = excess / variance_ratio.unwrap_or(1.0);
        let start = (score / snp.moments.compute_variance(ADDITIVE_CONTRAST)).clamp(-2.0, 2.0);
        let fixed_score = variance_ratio.map_or(excess, |_| self.compute_fixed_score(snp));
        let is_finite = |effect: &[f64; 2]| effect[1] > 0.0 && effect[1] < MAX_STANDARD_ERROR;
        let has_estimate = !is_separated(table);
        if self.is_sparse_fit_accurate(snp, table, score) {
            let distribution = self.build_score(snp, ADDITIVE_CONTRAST);
            let saddle = has_estimate.then(|| distribution.find_saddle(score)).flatten();
            // The carriers alone must bound the estimate, as the normal term has no boundary.
            let saddle = saddle.filter(|x| x.information > 2.0 * distribution.normal_variance);
            let effect = saddle.map(|saddle| [saddle.tilt, saddle.information.sqrt().recip()]);
            let fit_penalized = || distribution.fit_penalized_tilt(fixed_score);
            let effect = if has_estimate { effect.filter(is_finite) } else { fit_penalized() };
            if effect.is_some() {
                return effect;
            }
        }
        let (columns, mask) = ([self.build_column(job, snp)], self.mask_called(snp));
        let regression = self.fit.build_regression(&columns, &mask);
        let fit = |options| regression.fit(job.level, options).map(|fit| fit.effect);
        let score_shift = score - fixed_score;
        let options = FitOptions { start, is_orthonormal: true, is_penalized: false, score_shift };
        let effect = has_estimate.then(|| fit(options)).flatten().filter(is_finite);
        effect.or_else(|| fit(FitOptions { is_penalized: true, ..FitOptions::default() }))
    }

    /// Whether the allele is so rare that the covariates' coefficients need no refit.
    fn is_sparse_fit_accurate(&self, snp: &AdjustedSnp, table: &GenotypeTable, score: f64) -> bool {
        let weight_sum = self.totals[WEIGHT_COLUMN];
        let dosage_sum = dot(snp.means, ADDITIVE_CONTRAST) * weight_sum;
        let explained_variance: f64 = snp.get_slopes(ADDITIVE_CONTRAST).iter().map(|x| x * x).sum();
        // The leverage of the mean carrier, per unit of weight.
        let leverage = 1.0 / weight_sum + explained_variance / dosage_sum.powi(2);
        let variance = snp.moments.compute_variance(ADDITIVE_CONTRAST);
        let curvature = (score.abs() / variance / 2.0).min(1.0);
        let error = (score.abs() + 0.5) * curvature * leverage * (variance + score.abs()).sqrt();
        is_rare(table) && error < MAX_EFFECT_ERROR
    }

    /// Returns the additive score of `status - risk`, with missing calls imputed as in the test.
    fn compute_fixed_score(&self, snp: &AdjustedSnp) -> f64 {
        let (fit, slopes) = (self.fit, snp.get_slopes(ADDITIVE_CONTRAST));
        let get_residual = |row: usize| f64::from(fit.status.as_flattened()[row]) - fit.risks[row];
        let impute_dosage =
            |row| dot(snp.means, ADDITIVE_CONTRAST) + self.apply_slopes(row, &slopes);
        let called_terms = self
            .iter_carriers(snp)
            .map(|(i, state)| dot(state, ADDITIVE_CONTRAST) * get_residual(i));
        let imputed_terms = self
            .iter_rows(snp.carriers.missing_samples())
            .map(|i| impute_dosage(i) * get_residual(i));
        called_terms.chain(imputed_terms).sum()
    }

    /// Returns the dosage minus its regression on the covariates.
    fn build_column(&self, job: &Job, snp: &AdjustedSnp) -> Column {
        let mean = dot(snp.means, ADDITIVE_CONTRAST);
        let mut column = vec![[-mean as f32; 16]; self.fit.status.len()];
        self.iter_carriers(snp).for_each(|(row, state)| {
            column.as_flattened_mut()[row] = (dot(state, ADDITIVE_CONTRAST) - mean) as f32;
        });
        let slopes = snp.get_slopes(ADDITIVE_CONTRAST);
        dispatch!(job.level, simd => {
            for (slope, basis) in slopes[BASIS_START..].iter().zip(&self.fit.columns()[1..]) {
                add_scaled(simd, &mut column, -slope, basis);
            }
        });
        column
    }
}
