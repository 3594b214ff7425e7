//! The mixture prior on a SNP's effect, and the update of its hyperparameters.
//!
//! A SNP is null or belongs to one of 16 components, each a normal effect on a standardized coding.
//! Component 0 is the polygenic background: a fixed expected number of additive effects with a
//! learned variance, which represents all effects too small to detect individually. The foreground
//! components have fixed variances (sizes) and learned odds.
//!
//! ```text
//! component |     0      | 1 2 3 4 5 | 6 7 8 9 10 | 11 12 13 14 15
//! coding    |  additive  | additive  |  dominant  |   recessive
//! size      | background | 0 1 2 3 4 | 0 1 2 3  4 |  0  1  2  3  4
//! ```
//!
//! ```text
//! update:
//!     odds of each size ~ Gamma(SIZE_SHAPE + its SNP count)
//!     coding proportions ~ Dirichlet(CODING_PSEUDOCOUNTS + their SNP counts)
//!     background variance: one Langevin step, reflected at 0
//! ```

use std::array::from_fn;

use super::distributions::ChainRng;

pub const N_COMPONENTS: usize = 16;
pub const BACKGROUND: usize = 0;
/// The component index of a SNP with no effect.
pub const NULL_COMPONENT: u8 = N_COMPONENTS as u8;
const N_SIZES: usize = 5;

/// A value for each component.
pub type ByComponent<T = f32> = [T; N_COMPONENTS];

/// Each component's index into `CODINGS`.
pub const CODING_INDEX: ByComponent<usize> = [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2];

/// Background SNPs per unit of information, so that each effect is small, and the range to which
/// their number is clamped.
const BACKGROUND_DENSITY: f64 = 1.5;
const BACKGROUND_RANGE: (f64, f64) = (250.0, 2_000.0);

/// Prior mean of the variance explained by the background and by each size, relative to a noise
/// variance of 1, and the shape of the gamma prior on each size's odds.
const BACKGROUND_VARIANCE: f64 = 0.25;
const SIZE_VARIANCE: f64 = 0.08;
const SIZE_SHAPE: f64 = 0.5;

/// The smallest size has an expected chi-square of about `MIN_CHI2`, with its variance clamped to
/// `MIN_VARIANCE_RANGE`. Variances increase geometrically to `MAX_VARIANCE`.
const MIN_CHI2: f64 = 4.0;
const MIN_VARIANCE_RANGE: (f64, f64) = (2e-4, 1e-2);
const MAX_VARIANCE: f64 = 0.2;

/// Dirichlet prior on the additive, dominant and recessive proportions.
const CODING_PSEUDOCOUNTS: [f64; 3] = [4.0, 1.0, 1.0];

/// The fraction of a Newton step that the background variance takes per sweep.
const STEP_SIZE: f64 = 0.25;

pub struct MixturePrior {
    /// Each component's odds against null.
    pub odds: ByComponent,
    pub variances: ByComponent,
    n_snps: f64,
    n_background: f64,
    information: f64,
}

/// Statistics of the non-null SNPs of one sweep, for [`MixturePrior::update`].
#[derive(Default)]
pub struct SufficientStatistics {
    pub counts: ByComponent<u32>,
    /// Gradient and Fisher information for the background variance, with effects integrated out.
    pub gradient: f64,
    pub information: f64,
}

fn get_size(component: usize) -> usize {
    (component - 1) % N_SIZES
}

impl MixturePrior {
    /// `information` is the number of observed liabilities equivalent to the samples' statuses.
    pub fn new(n_snps: usize, information: f64) -> Self {
        let n_snps = n_snps as f64;
        let min_variance =
            (MIN_CHI2 / information).clamp(MIN_VARIANCE_RANGE.0, MIN_VARIANCE_RANGE.1);
        let ratio = libm::pow(MAX_VARIANCE / min_variance, 1.0 / (N_SIZES - 1) as f64);
        let n_background =
            (BACKGROUND_DENSITY * information).clamp(BACKGROUND_RANGE.0, BACKGROUND_RANGE.1);
        let mut prior =
            Self { odds: [0.0; _], variances: [0.0; _], n_snps, n_background, information };
        prior.odds[BACKGROUND] = (n_background / n_snps).min(1.0) as f32;
        prior.variances[BACKGROUND] = (BACKGROUND_VARIANCE / 2.0 / n_background) as f32;
        for (component, variance) in prior.variances.iter_mut().enumerate().skip(1) {
            *variance = (min_variance * libm::pow(ratio, get_size(component) as f64)) as f32;
        }
        prior.set_odds(from_fn(|size| prior.compute_mean_odds(size) / 2.0), CODING_PSEUDOCOUNTS);
        prior
    }

    /// Flags the foreground components whose expected chi-square exceeds `chi2`.
    pub fn flag_strong_components(&self, chi2: f64) -> ByComponent<bool> {
        from_fn(|i| i != BACKGROUND && f64::from(self.variances[i]) * self.information > chi2)
    }

    fn compute_mean_odds(&self, size: usize) -> f64 {
        (SIZE_VARIANCE / f64::from(self.variances[1 + size]) / self.n_snps).min(0.05)
    }

    fn set_odds(&mut self, sizes: [f64; N_SIZES], codings: [f64; 3]) {
        let total: f64 = codings.iter().sum();
        for (component, odds) in self.odds.iter_mut().enumerate().skip(1) {
            *odds = (sizes[get_size(component)] * codings[CODING_INDEX[component]] / total) as f32;
        }
    }

    pub fn update(&mut self, stats: &SufficientStatistics, rng: &mut ChainRng) {
        let (mut sizes, mut codings) = ([SIZE_SHAPE; N_SIZES], CODING_PSEUDOCOUNTS);
        for (component, &count) in stats.counts.iter().enumerate().skip(1) {
            sizes[get_size(component)] += f64::from(count);
            codings[CODING_INDEX[component]] += f64::from(count);
        }
        // Given this auxiliary variable, the odds of the sizes are independent gamma variables.
        let exposure =
            rng.sample_gamma(self.n_snps) / (1.0 + f64::from(self.odds.iter().sum::<f32>()));
        let size_odds = from_fn(|size| {
            rng.sample_gamma(sizes[size]) / (exposure + SIZE_SHAPE / self.compute_mean_odds(size))
        });
        self.set_odds(size_odds, codings.map(|count| rng.sample_gamma(count)));

        // A Gibbs draw given thousands of effects would mix slowly, so take a Langevin step.
        let prior_rate = self.n_background / BACKGROUND_VARIANCE;
        let step = STEP_SIZE / (stats.information + prior_rate * prior_rate);
        let drift = step * (stats.gradient - prior_rate);
        let mean = f64::from(self.variances[BACKGROUND]) + drift;
        self.variances[BACKGROUND] =
            (mean + (2.0 * step).sqrt() * rng.sample_normal()).abs() as f32;
    }
}
