//! The full conditional of one SNP's effect, given the liabilities and all other effects.
//!
//! ```text
//! for each component, with x its centered coding and v its prior variance per unit of x:
//!     shrinkage = 1 / (1 + v x'x)
//!     variance = v * shrinkage;  mean = variance * x'residuals
//!     odds = prior odds * sqrt(shrinkage) * exp(mean * x'residuals / 2)
//! ```
//!
//! Optimizations:
//! 1. `x'residuals` for all three codings comes from three residual sums, one per genotype.
//! 2. The 16 components are the lanes of one vector.
//! 3. `exp2` is a polynomial. Every operation is correctly rounded and none is fused, so all CPU
//!    levels give identical bits.

use std::array::from_fn;
use std::f32::consts::LOG2_E;

use fearless_simd::{f32x16, prelude::*};

use super::prior::{ByComponent, CODING_INDEX, MixturePrior};
use super::{codings::CodingMoments, liabilities::RESIDUAL_SCALE};
use crate::simd::exponential::exp2;

/// To avoid overflow, all odds are rescaled when the largest base-2 exponent exceeds this. The
/// null's probability is negligible at that point.
const MAX_LOG2_ODDS: f32 = 80.0;

pub struct FullConditional {
    /// Each component's posterior odds against null, divided by `2^log2_scale`.
    pub odds: ByComponent,
    pub log2_scale: f32,
    /// Each component's posterior mean and variance of the effect per unit of its coding.
    pub means: ByComponent,
    pub variances: ByComponent,
    pub moments: CodingMoments,
    /// Each coding's dot product with the residuals.
    products: [f32; 3],
}

impl FullConditional {
    /// `sums` are the residuals excluding this SNP's effect, summed by minor allele count.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        prior: &MixturePrior,
        moments: CodingMoments,
        sums: [i64; 3],
    ) -> Self {
        let sums = sums.map(|sum| sum as f32 / RESIDUAL_SCALE);
        let coded_sums = [sums[1] + 2.0 * sums[2], sums[1] + sums[2], sums[2]];
        let called_sum = sums[0] + coded_sums[1];
        let products = from_fn(|coding| coded_sums[coding] - moments.means[coding] * called_sum);

        let prior_variances =
            f32x16::load_array(simd, prior.variances) * expand_codings(simd, moments.scales);
        let shrinkage = f32x16::splat(simd, 1.0)
            / (prior_variances * expand_codings(simd, moments.squares) + 1.0);
        let variances = prior_variances * shrinkage;
        let means = variances * expand_codings(simd, products);
        let exponents = means * expand_codings(simd, products) * (LOG2_E / 2.0);
        let log2_scale = (exponents.reduce_max() - MAX_LOG2_ODDS).max(0.0);
        let odds = f32x16::load_array(simd, prior.odds)
            * shrinkage.sqrt()
            * exp2::<S, 4>(exponents - log2_scale);
        let [odds, means, variances] = [odds.to_array(), means.to_array(), variances.to_array()];
        Self { odds, log2_scale, means, variances, moments, products }
    }

    /// The gradient and Fisher information of the log-likelihood with respect to the `variance` of
    /// an additive component that contains this SNP.
    #[inline(always)]
    pub fn compute_derivatives(&self, variance: f32) -> (f32, f32) {
        let squares = self.moments.squares[0] * self.moments.scales[0];
        let shrinkage = (1.0 + variance * squares).recip();
        let squared_product = self.products[0] * self.products[0] * self.moments.scales[0];
        let gradient = (squared_product * shrinkage - squares) * shrinkage / 2.0;
        (gradient, (squares * shrinkage) * (squares * shrinkage) / 2.0)
    }
}

/// Copies each coding's value to the lanes of its components.
#[inline(always)]
fn expand_codings<S: Simd>(simd: S, values: [f32; 3]) -> f32x16<S> {
    f32x16::load_array(simd, from_fn(|component| values[CODING_INDEX[component]]))
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::prediction::codings::{CODINGS, SnpCounts, VARIANCE_RIDGE};
    use crate::simd::dispatch::list_levels;

    #[test]
    fn odds_and_means_match_numerical_integration() {
        let (counts, sums, n_samples) = ([500.0, 400.0, 90.0], [-45.0, 20.0, 31.0], 1000.0);
        let moments =
            SnpCounts { state_counts: [500, 400, 90, 10], a1_is_minor: true }.compute_moments();
        let prior = MixturePrior::new(5000, 600.0);
        let scaled_sums = sums.map(|sum| (sum * RESIDUAL_SCALE) as i64);
        let evaluate_level = |(_, level): (_, fearless_simd::Level)| {
            dispatch!(level, simd => {
                FullConditional::new(simd, &prior, moments, scaled_sums)
            })
        };
        let actual: Vec<_> = list_levels().into_iter().map(evaluate_level).collect();
        assert!(actual.iter().all(|other| other.odds == actual[0].odds));

        let sum_products =
            |a: [f32; 3], b: [f32; 3]| f64::from(a[0] * b[0] + a[1] * b[1] + a[2] * b[2]);
        for (component, &coding) in CODING_INDEX.iter().enumerate() {
            let deviations =
                CODINGS[coding].map(|x| x - sum_products(CODINGS[coding], counts) as f32 / 990.0);
            let squares = sum_products(deviations.map(|x| x * x), counts);
            let variance = f64::from(prior.variances[component])
                / (squares / n_samples + f64::from(VARIANCE_RIDGE));
            let (mut prior_mass, mut mass, mut moment) = (0.0, 0.0, 0.0);
            for step in -8000..=8000 {
                let effect = f64::from(step) / 1000.0 * variance.sqrt();
                let density = (-effect * effect / variance / 2.0).exp();
                let likelihood = (effect * sum_products(deviations, sums)
                    - effect * effect * squares / 2.0)
                    .exp();
                prior_mass += density;
                mass += density * likelihood;
                moment += density * likelihood * effect;
            }
            let odds = f64::from(prior.odds[component]) * mass / prior_mass;
            assert!((f64::from(actual[0].odds[component]) / odds - 1.0).abs() < 1e-3);
            assert!((f64::from(actual[0].means[component]) * mass / moment - 1.0).abs() < 1e-3);
        }
    }
}
