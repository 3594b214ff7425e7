//! Logistic score test adjusted for covariates, on the samples that are called at the SNP.
//!
//! ```text
//! G = probabilities of (heterozygote, minor homozygote), centered on their weighted means
//! X = G' W B / (1 - f)                  # slopes on the covariate basis B; W = diag(weights)
//! U = G' residuals, with a missing call imputed by its row of B X'
//! V = G' W G - X (G' W B)'
//! chi2 = (c' U)^2 / (c' V c)            # for a contrast c
//! ```
//!
//! `f` is the fraction of the covariates' information about G that is lost with the missing calls.
//! If those calls are informative about status, or `f` is large, the null model is refitted.
//!
//! Optimizations:
//! 1. Sums run over carriers and missing calls only. Centering uses precomputed column totals.
//! 2. Eight columns are stored together, so each sample adds one vector.

mod effect;

use fearless_simd::{dispatch, f32x16, f64x8, prelude::*};

use super::null_fit::NullFit;
use crate::genotype::matrix::{Carriers, GenotypeMatrix, SampleWeights};
use crate::job::Job;
use crate::kernels::contingency::GenotypeCounts;
use crate::simd::columns::{Column, collect_column};
use crate::stats::saddlepoint::{NullScore, ScoreTerm};
use crate::stats::score_moments::{ADDITIVE_CONTRAST, Contrast, ScoreMoments, count_samples, dot};
use crate::stats::sum_by_class;
use crate::stats::trend::{SnpTests, UNDEFINED_TESTS, find_major, orient_table};

const RESIDUAL_COLUMN: usize = 0;
const WEIGHT_COLUMN: usize = 1;
const BASIS_START: usize = 2;

/// The null model is refitted if dropping the missing calls would shift it by more than this
/// chi-square and this mean square of the log-odds.
const MAX_SHIFT_CHI2: f64 = 3.0;
const MAX_SHIFT_MEAN_SQUARE: f64 = 1e-3;
/// It is also refitted if the relative error of the variance may exceed this.
const MAX_VARIANCE_ERROR: f64 = 1e-3;
/// The covariates determine a genotype if they leave less than this fraction of its variance.
const MIN_VARIANCE_FRACTION: f64 = 1e-5;
/// In the saddlepoint approximation, a less likely carrier belongs to the normal term.
const MIN_CARRIER_PROBABILITY: f64 = 0.05;

pub struct LogisticScoreTest<'a> {
    fit: &'a NullFit,
    /// The row in `fit` of each stored sample.
    rows: Vec<u32>,
    /// Per stored sample, in chunks of 8 columns: the residual, the weight `risk * (1 - risk)`,
    /// and the weight times each basis column.
    columns: SampleWeights,
    /// The weight of each stored sample again, as a vector.
    weights: Column,
    totals: Vec<f64>,
}

/// A SNP's carriers, and the regression of its genotype indicators on the covariates.
struct AdjustedSnp {
    carriers: Carriers,
    means: [f64; 2],
    /// The slopes of both indicators, indexed like `columns`. They are 0 before `BASIS_START`.
    slopes: Vec<[f64; 2]>,
    moments: ScoreMoments,
}

impl<'a> LogisticScoreTest<'a> {
    pub fn new(fit: &'a NullFit) -> Self {
        let (n_stored, width) = (fit.samples.n_stored(), BASIS_START + fit.basis.ncols());
        let mut columns = vec![vec![[0.0; 8]; n_stored]; width.div_ceil(8)];
        let (mut totals, mut rows) = (vec![0.0; 8 * columns.len()], vec![0; n_stored]);
        for (row, (&sample, basis)) in fit.samples.iter().zip(fit.basis.rows()).enumerate() {
            rows[sample as usize] = row as u32;
            let weight = fit.risks[row] * (1.0 - fit.risks[row]);
            let products = basis.iter().map(|value| weight * value);
            let values = [fit.residuals[row], weight].into_iter().chain(products);
            for (column, value) in values.enumerate() {
                columns[column / 8][sample as usize][column % 8] = value;
                totals[column] += value;
            }
        }
        let weights = collect_column(columns[0].iter().map(|row| row[WEIGHT_COLUMN] as f32));
        Self { fit, rows, columns: SampleWeights::new(columns), weights, totals }
    }

    /// Tests `snp` of `matrix`, whose genotype counts are `counts`, with a1 as the effect allele.
    /// For a mixed model, `variance_ratios` are those of [`ScoreMoments::standardize`].
    pub fn test_snp(
        &self,
        job: &Job,
        matrix: &dyn GenotypeMatrix,
        snp: usize,
        counts: &GenotypeCounts,
        variance_ratios: Option<[f64; 2]>,
    ) -> SnpTests {
        let major = find_major(counts);
        let table = orient_table(counts, major);
        let is_monomorphic = table.iter().filter(|row| **row != [0, 0]).count() < 2;
        if is_monomorphic || sum_by_class(&table).contains(&0) || job.check_cancelled().is_err() {
            return UNDEFINED_TESTS;
        }
        let (mut carriers, sums) = matrix.sum_carriers(job, snp, major, &self.columns);
        let weights = sums[WEIGHT_COLUMN];
        if weights[2] == 0.0 {
            // A refitted null model already excludes the missing calls.
            carriers.lists[2].clear();
        }
        let mut adjusted_snp = self.center_snp(job, carriers, &sums);
        if !self.adjust_snp(job, &mut adjusted_snp, &sums) {
            let fit = self.fit.refit(job.level, &self.mask_called(&adjusted_snp));
            let Some(fit) = fit else { return UNDEFINED_TESTS };
            return LogisticScoreTest::new(&fit).test_snp(
                job,
                matrix,
                snp,
                counts,
                variance_ratios,
            );
        }
        let moments = adjusted_snp.moments;
        let moments = variance_ratios.map_or(moments, |ratios| moments.standardize(ratios));
        let carrier_variance = (weights[0] + weights[1]) / f64::from(count_samples(&table[1..]));
        let ratio = variance_ratios.map(|ratios| ratios[0]);
        let sd_ratio = ratio.unwrap_or(1.0).sqrt();
        let fit_effect = || {
            let [slope, error] = self.fit_effect(job, &adjusted_snp, &table, ratio)?;
            Some([slope * sd_ratio, error])
        };
        let null_fn = |contrast| self.build_score(&adjusted_snp, contrast);
        let mut tests = moments.run_tests(&table, carrier_variance, &null_fn, fit_effect);
        // Undo the standardization of the score.
        tests.effect = tests.effect.map(|value| value / sd_ratio);
        tests.orient(major)
    }

    /// Centers the indicators on their weighted means over the called samples. The slopes and
    /// moments are those before [`Self::adjust_snp`].
    fn center_snp(&self, job: &Job, carriers: Carriers, sums: &[[f64; 3]]) -> AdjustedSnp {
        let weights = sums[WEIGHT_COLUMN];
        let means = [0, 1].map(|i| weights[i] / (self.totals[WEIGHT_COLUMN] - weights[2]));
        let center_sums = |(sums, total): (&[f64; 3], &f64)| {
            [0, 1].map(|state| sums[state] - means[state] * (total - sums[2]))
        };
        let mut slopes: Vec<_> = sums.iter().zip(&self.totals).map(center_sums).collect();
        let uncertainty = self.sum_uncertainty(job, &carriers);
        let covariance = [0, 1].map(|i| {
            [0, 1].map(|j| weights[i] * (f64::from(i == j) - means[j]) - uncertainty[i + j])
        });
        let moments = ScoreMoments { excess: slopes[RESIDUAL_COLUMN], covariance };
        slopes[..BASIS_START].fill([0.0; 2]);
        AdjustedSnp { carriers, means, slopes, moments }
    }

    /// Returns the weighted sum of each sample's own covariance of the two indicators, as its three
    /// distinct entries. It is the variance that imputed probabilities lack.
    fn sum_uncertainty(&self, job: &Job, carriers: &Carriers) -> [f64; 3] {
        let [hets, minors] = &carriers.probabilities;
        if hets.is_empty() {
            return [0.0; 3];
        }
        dispatch!(job.level, simd => {
            let mut sums = [f32x16::splat(simd, 0.0); 3];
            for ((&het, &minor), &weight) in hets.iter().zip(minors).zip(&self.weights) {
                let (het, minor) = (f32x16::load_array(simd, het), f32x16::load_array(simd, minor));
                let weight = f32x16::load_array(simd, weight);
                sums[0] += weight * het * (-het + 1.0);
                sums[1] -= weight * het * minor;
                sums[2] += weight * minor * (-minor + 1.0);
            }
            [sums[0].reduce_sum().into(), sums[1].reduce_sum().into(), sums[2].reduce_sum().into()]
        })
    }

    /// Adjusts `snp` for the covariates and its missing calls. Returns false if that needs a refit.
    fn adjust_snp(&self, job: &Job, snp: &mut AdjustedSnp, sums: &[[f64; 3]]) -> bool {
        let slopes = snp.get_slopes(ADDITIVE_CONTRAST);
        let (lost_variance, mut shifts) =
            self.sum_missing(job, snp.carriers.missing_samples(), &slopes);
        let explained_variance: f64 = slopes.iter().map(|slope| slope * slope).sum();
        let lost_fraction = (lost_variance / explained_variance.max(1e-300)).min(0.99);
        let total_variance = snp.moments.compute_variance(ADDITIVE_CONTRAST);
        let scale = 1.0 / (1.0 - lost_fraction);
        let variance = total_variance - explained_variance * scale;

        let weight_sum = self.totals[WEIGHT_COLUMN];
        shifts[..BASIS_START].copy_from_slice(&[sums[RESIDUAL_COLUMN][2] / weight_sum.sqrt(), 0.0]);
        let shift_chi2: f64 = shifts.iter().map(|shift| shift * shift).sum();
        let is_shifted = shift_chi2 > MAX_SHIFT_CHI2.max(MAX_SHIFT_MEAN_SQUARE * weight_sum);
        let is_inexact = lost_fraction * lost_variance > MAX_VARIANCE_ERROR * variance;
        if !snp.carriers.missing_samples().is_empty() && (is_shifted || is_inexact) {
            return false;
        }
        for (slopes, shift) in snp.slopes.iter_mut().zip(shifts) {
            let projections = std::mem::replace(slopes, slopes.map(|slope| slope * scale));
            for (i, slope) in slopes.iter().enumerate() {
                snp.moments.excess[i] += slope * shift;
                (0..2).for_each(|j| snp.moments.covariance[i][j] -= slope * projections[j]);
            }
        }
        if variance < MIN_VARIANCE_FRACTION * total_variance {
            snp.moments = ScoreMoments::default();
        }
        true
    }

    /// Returns the sums over `samples` of `weight * (basis . slopes)^2` and of `residual * basis`.
    /// `slopes` and the second sum are indexed like `columns`.
    fn sum_missing(&self, job: &Job, samples: &[u32], slopes: &[f64]) -> (f64, Vec<f64>) {
        let (mut square_sum, mut sums) = (0.0, vec![0.0; slopes.len()]);
        dispatch!(job.level, simd => for sample in samples.iter().map(|&sample| sample as usize) {
            let inverse_weight = self.columns[0][sample][WEIGHT_COLUMN].recip();
            let scale = self.columns[0][sample][RESIDUAL_COLUMN] * inverse_weight;
            let mut products = f64x8::splat(simd, 0.0);
            let chunks = slopes.as_chunks().0.iter().zip(sums.as_chunks_mut().0);
            for (rows, (&slopes, sums)) in self.columns.iter().zip(chunks) {
                let row = f64x8::load_array(simd, rows[sample]);
                products += row * f64x8::load_array(simd, slopes);
                *sums = (f64x8::load_array(simd, *sums) + row * scale).to_array();
            }
            square_sum += products.reduce_sum().powi(2) * inverse_weight;
        });
        (square_sum, sums)
    }

    /// Iterates over the rows in `fit` of the stored `samples`.
    fn iter_rows(&self, samples: &[u32]) -> impl Iterator<Item = usize> {
        samples.iter().map(|&sample| self.rows[sample as usize] as usize)
    }

    /// Iterates over the carriers' rows in `fit`, and their probabilities of the two states.
    fn iter_carriers(&self, snp: &AdjustedSnp) -> impl Iterator<Item = (usize, [f64; 2])> {
        snp.carriers.iter().map(|(sample, state)| (self.rows[sample as usize] as usize, state))
    }

    /// Returns the product of `row` of the basis with `slopes`, which are indexed like `columns`.
    fn apply_slopes(&self, row: usize, slopes: &[f64]) -> f64 {
        let products = self.fit.basis.row(row).into_iter().zip(&slopes[BASIS_START..]);
        products.map(|(value, slope)| value * slope).sum()
    }

    fn mask_called(&self, snp: &AdjustedSnp) -> Column {
        let mut mask = self.fit.create_mask();
        self.iter_rows(snp.carriers.missing_samples())
            .for_each(|row| mask.as_flattened_mut()[row] = 0.0);
        mask
    }

    /// Builds the null distribution of the score: one Bernoulli term per carrier, and a normal
    /// approximation for all other samples (Dey et al. 2017).
    fn build_score(&self, snp: &AdjustedSnp, contrast: Contrast) -> NullScore {
        let (slopes, variance) = (snp.get_slopes(contrast), snp.moments.compute_variance(contrast));
        let mut score = NullScore { terms: Vec::new(), normal_variance: variance };
        for (row, state) in self.iter_carriers(snp) {
            if state[0] + state[1] >= MIN_CARRIER_PROBABILITY {
                let mean = dot(snp.means, contrast);
                let weight = dot(state, contrast) - mean - self.apply_slopes(row, &slopes);
                let risk = self.fit.risks[row];
                score.terms.push(ScoreTerm { count: 1.0, weight, risk });
                score.normal_variance -= weight * weight * risk * (1.0 - risk);
            }
        }
        score.normal_variance = score.normal_variance.max(0.0);
        score
    }
}

impl AdjustedSnp {
    fn get_slopes(&self, contrast: Contrast) -> Vec<f64> {
        self.slopes.iter().map(|&slopes| dot(slopes, contrast)).collect()
    }
}
