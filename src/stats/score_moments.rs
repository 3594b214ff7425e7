//! Score tests of a SNP, adjusted for strata or covariates.

use super::cmh::{CmhMargins, compute_case_excess};
use super::saddlepoint::{NullScore, ScoreTerm};
use super::trend::{self, Chi2Test, GenotypeTable, SnpTests, UNDEFINED_TESTS};
use super::{chi2::chi2_ln_sf, logistic::fit_stratified_log_odds_ratio, sum_by_class};

/// Genotype weights `[heterozygote, minor homozygote]`. The major homozygote has weight 0.
pub type Contrast = [f64; 2];

/// Returns the null distribution of a contrast's score.
pub type NullFn<'a> = &'a dyn Fn(Contrast) -> NullScore;

pub const ADDITIVE_CONTRAST: Contrast = [1.0, 2.0];
/// A log odds ratio is refitted if its error may exceed this many standard errors.
pub const MAX_EFFECT_ERROR: f64 = 0.05;
/// Up to this many strata per sample, the maximum-likelihood estimate is not corrected.
const NEGLIGIBLE_BIAS: f64 = 0.05;

/// Observed minus expected cases in `[heterozygotes, minor homozygotes]`, and its null covariance.
#[derive(Clone, Copy, Default)]
pub struct ScoreMoments {
    pub excess: [f64; 2],
    pub covariance: [[f64; 2]; 2],
}

impl ScoreMoments {
    /// Sums the Cochran-Mantel-Haenszel moments of `tables`, each with the major homozygote first.
    fn from_strata(tables: &[GenotypeTable]) -> Self {
        let mut moments = Self::default();
        for table in tables {
            let totals = sum_by_class(table);
            let margins = CmhMargins::new_hypergeometric(totals);
            let n = f64::from(totals[0] + totals[1]);
            let sizes = [1, 2].map(|copies| f64::from(table[copies][0] + table[copies][1]));
            for i in 0..2 {
                moments.excess[i] += compute_case_excess(table[i + 1], totals) * margins.inverse_n;
                for j in 0..2 {
                    let factor = if i == j { n - sizes[i] } else { -sizes[j] };
                    moments.covariance[i][j] += sizes[i] * factor * margins.variance_scale;
                }
            }
        }
        moments
    }

    pub fn compute_excess(&self, contrast: Contrast) -> f64 {
        dot(self.excess, contrast)
    }

    pub fn compute_variance(&self, contrast: Contrast) -> f64 {
        dot(self.covariance.map(|row| dot(row, contrast)), contrast)
    }

    /// Returns the moments of scores whose true variances are `ratios` times those of `covariance`:
    /// `[additive contrast, dominance deviation]`. Each score is divided by the root of its ratio.
    pub fn standardize(self, ratios: [f64; 2]) -> Self {
        let slope =
            self.compute_excess(ADDITIVE_CONTRAST) / self.compute_variance(ADDITIVE_CONTRAST);
        let additive_excess = self.covariance.map(|row| dot(row, ADDITIVE_CONTRAST) * slope);
        let [additive_sd, dominance_sd] = ratios.map(f64::sqrt);
        let excess = [0, 1].map(|i| {
            additive_excess[i] / additive_sd + (self.excess[i] - additive_excess[i]) / dominance_sd
        });
        Self { excess, ..self }
    }

    /// Runs the trend and genotypic tests, with the minor allele as the effect allele.
    ///
    /// `table` counts all samples, major homozygote first, and `carrier_variance` is the mean null
    /// variance of status in its other two rows. `null_fn` is called only where the saddlepoint
    /// approximation is needed, and `fit_effect` only where one Newton step may be inaccurate.
    pub fn run_tests(
        &self,
        table: &GenotypeTable,
        carrier_variance: f64,
        null_fn: NullFn,
        fit_effect: impl FnOnce() -> Option<[f64; 2]>,
    ) -> SnpTests {
        let excess = self.compute_excess(ADDITIVE_CONTRAST);
        let variance = self.compute_variance(ADDITIVE_CONTRAST);
        // The variance is zero if the strata or covariates determine the genotype.
        if variance.is_nan() || variance < 1e-7 {
            return UNDEFINED_TESTS;
        }
        let chi2 = excess * excess / variance;
        let pooled_variance = trend::compute_status_variance(table);
        let min_variance = pooled_variance.min(carrier_variance);
        // The carriers of a common allele span all risks, so their skewness mostly cancels.
        let is_skewed = is_rare(table) || 2.0 * min_variance < pooled_variance;
        let status_variance = if is_skewed { min_variance } else { pooled_variance };
        let mut trend = Chi2Test { chi2, ln_p: chi2_ln_sf(chi2, 1) };
        if trend::is_trend_tail_biased(chi2, table, status_variance) {
            let score = null_fn(ADDITIVE_CONTRAST);
            if let Some(saddle) = score.find_inner_saddle(excess) {
                trend.ln_p = score.compute_ln_p(excess, &saddle);
            }
        }
        // The next two terms of the estimate's expansion, from the third and fourth cumulants.
        let n_carriers = trend::count_effective_carriers(table).min(variance / min_variance);
        let effect_error = chi2 * trend::compute_skewness(min_variance, n_carriers) / 2.0
            + chi2 * chi2.sqrt() / (4.0 * min_variance * n_carriers);
        let effect = match effect_error > MAX_EFFECT_ERROR || trend::is_separated(table) {
            true => fit_effect().unwrap_or([f64::NAN; 2]),
            false => [excess / variance, variance.sqrt().recip()],
        };
        let genotypic = self.test_genotypic(table, status_variance, null_fn).unwrap_or(trend);
        SnpTests { effect, trend, genotypic }
    }

    /// Returns the 2-df test, or `None` if the covariance matrix is singular.
    fn test_genotypic(
        &self,
        table: &GenotypeTable,
        status_variance: f64,
        null_fn: NullFn,
    ) -> Option<Chi2Test> {
        let [[a, b], [_, d]] = self.covariance;
        let determinant = a * d - b * b;
        // Imputed probabilities can vary even for a genotype that no sample is expected to have.
        if determinant <= 1e-7 * (a + d) || table.contains(&[0, 0]) {
            return None;
        }
        let optimal_contrast = [[d, -b], [-b, a]].map(|row| dot(row, self.excess) / determinant);
        let chi2 = self.compute_excess(optimal_contrast).max(0.0);
        // With a rare genotype, the likelihood ratio along the optimal contrast stays calibrated.
        let statistic = match trend::is_genotypic_tail_biased(chi2, table, status_variance) {
            true => null_fn(optimal_contrast).find_inner_saddle(chi2).map_or(chi2, |s| s.deviance),
            false => chi2,
        };
        Some(Chi2Test { chi2, ln_p: chi2_ln_sf(statistic, 2) })
    }
}

/// Runs the Cochran-Mantel-Haenszel tests of `tables`, whose sum is `table`.
pub fn test_stratified(table: &GenotypeTable, tables: &[GenotypeTable]) -> SnpTests {
    let iter_informative = || tables.iter().filter(|table| !sum_by_class(*table).contains(&0));
    let sum_variance = |table: &GenotypeTable| {
        trend::compute_status_variance(table) * f64::from(count_samples(&table[1..]))
    };
    let variance_sum: f64 = iter_informative().map(sum_variance).sum();
    let carrier_variance = variance_sum / f64::from(count_samples(&table[1..]));
    let fit_effect = || {
        let tables: Vec<_> = iter_informative().copied().collect();
        // Estimating the intercepts inflates the log odds ratio: twofold for matched pairs.
        let bias = tables.len() as f64 / f64::from(count_samples(tables.as_flattened()));
        let scale = if bias > NEGLIGIBLE_BIAS { 1.0 - bias } else { 1.0 };
        let fit = || fit_stratified_log_odds_ratio(&tables, false);
        let estimate = if trend::is_separated(table) { None } else { fit() };
        let scaled_estimate = estimate.map(|[slope, error]| [slope * scale, error * scale.sqrt()]);
        scaled_estimate.or_else(|| fit_stratified_log_odds_ratio(&tables, true))
    };
    let null_fn = |contrast| build_stratified_score(tables, contrast);
    ScoreMoments::from_strata(tables).run_tests(table, carrier_variance, &null_fn, fit_effect)
}

/// Whether under 10% of the samples of `table` carry the minor allele.
pub fn is_rare(table: &GenotypeTable) -> bool {
    10 * count_samples(&table[1..]) < count_samples(table)
}

pub fn count_samples(rows: &[[u32; 2]]) -> u32 {
    rows.as_flattened().iter().sum()
}

/// Builds the null distribution of the score of `contrast`, with one risk per stratum.
fn build_stratified_score(tables: &[GenotypeTable], contrast: Contrast) -> NullScore {
    let values = [0.0, contrast[0], contrast[1]];
    let mut terms = Vec::new();
    for table in tables {
        let [controls, cases] = sum_by_class(table).map(f64::from);
        let (sizes, n) = (table.map(|row| f64::from(row[0] + row[1])), controls + cases);
        let mean = (sizes[1] * values[1] + sizes[2] * values[2]) / n;
        // Finite-population correction, to match the hypergeometric variance.
        let scale = (n / (n - 1.0)).sqrt();
        for (count, value) in sizes.into_iter().zip(values) {
            if count > 0.0 && controls > 0.0 && cases > 0.0 {
                terms.push(ScoreTerm { count, weight: (value - mean) * scale, risk: cases / n });
            }
        }
    }
    NullScore { terms, normal_variance: 0.0 }
}

pub fn dot(a: [f64; 2], b: [f64; 2]) -> f64 {
    a[0] * b[0] + a[1] * b[1]
}
