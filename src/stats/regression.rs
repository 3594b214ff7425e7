//! Logistic regression on a few columns, for the refits of single SNPs and of pairs.
//!
//! ```text
//! repeat until the Newton decrement is negligible:
//!     risks = sigmoid(log_odds);  weights = risks (1 - risks)
//!     step = solve(X' diag(weights) X, X' (status - risks))
//!     log_odds += X step, scaled down if it would overshoot
//! ```
//!
//! Optimizations:
//! 1. Columns are `f32` and are processed 16 samples at a time.
//! 2. If all but the last column are orthonormal under the null weights, the first iterations
//!    update only the last row of the information matrix, so their cost is linear in the columns.

use std::f32::consts::LOG2_E;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::cholesky::Cholesky;
use crate::simd::columns::{Column, add_scaled, compute_dot, multiply_columns};
use crate::simd::exponential::exp2;

const MAX_ITERATIONS: usize = 100;
const N_APPROXIMATE_ITERATIONS: usize = 3;
/// The squared length of the last step, in standard errors. That step is still taken.
const MAX_DECREMENT: f64 = 1e-3;
/// A step changes no log-odds by more than this, except where the residual is negligible.
const MAX_CHANGE: f32 = 3.0;
const NEGLIGIBLE_RESIDUAL: f32 = 1e-3;

pub struct Regression<'a> {
    pub columns: Vec<&'a Column>,
    pub offsets: &'a Column,
    /// 1 for a case and 0 for a control.
    pub status: &'a Column,
    /// 1 for a sample that is used, and 0 for any other and for padding.
    pub mask: &'a Column,
}

#[derive(Clone, Copy, Default)]
pub struct FitOptions {
    /// The initial coefficient of the last column. The others start at 0.
    pub start: f64,
    /// Whether all but the last column are orthonormal under the weights at the offsets.
    pub is_orthonormal: bool,
    /// Whether to maximize Firth's penalized likelihood.
    pub is_penalized: bool,
    /// A constant that is added to the score of the last column.
    pub score_shift: f64,
}

pub struct RegressionFit {
    /// `[coefficient, standard error]` of the last column. The error is 0 if it is aliased.
    pub effect: [f64; 2],
    pub log_odds: Column,
}

/// The state of each sample at given log-odds. Residuals and weights are 0 outside the mask.
struct WorkingValues {
    risks: Column,
    residuals: Column,
    weights: Column,
}

impl Regression<'_> {
    /// Returns the maximum-likelihood fit, or `None` if it does not converge.
    pub fn fit(&self, level: Level, options: FitOptions) -> Option<RegressionFit> {
        dispatch!(level, simd => self.run_newton(simd, options))
    }

    /// Returns minus twice the log-likelihood of `log_odds`.
    pub fn compute_deviance(&self, level: Level, log_odds: &Column) -> f64 {
        dispatch!(level, simd => {
            let mut ln_likelihood = 0.0;
            for ((&log_odds, &status), &mask) in log_odds.iter().zip(self.status).zip(self.mask) {
                let sign = f32x16::load_array(simd, status) * 2.0 - 1.0;
                let odds = compute_inverse_odds(f32x16::load_array(simd, log_odds) * sign);
                // One logarithm serves 16 samples. Each factor is at most 2^40.
                let factors = (odds * f32x16::load_array(simd, mask)).to_array();
                ln_likelihood -= factors.iter().map(|&x| 1.0 + f64::from(x)).product::<f64>().ln();
            }
            -2.0 * ln_likelihood
        })
    }

    /// Returns a basis of the columns that is orthonormal under the weights at `log_odds`.
    pub fn orthonormalize(&self, level: Level, log_odds: &Column) -> Vec<Column> {
        dispatch!(level, simd => {
            let weights = self.evaluate(simd, log_odds).weights;
            self.whiten_columns(simd, &self.factorize(simd, &weights, 0))
        })
    }

    #[inline(always)]
    fn run_newton<S: Simd>(&self, simd: S, options: FitOptions) -> Option<RegressionFit> {
        let last = self.columns.len() - 1;
        let (mut log_odds, mut coefficient) = (self.offsets.clone(), options.start);
        add_scaled(simd, &mut log_odds, coefficient, self.columns[last]);
        for iteration in 0..MAX_ITERATIONS {
            let mut values = self.evaluate(simd, &log_odds);
            if options.is_penalized {
                self.add_penalty(simd, &mut values);
            }
            let is_approximate = options.is_orthonormal && iteration < N_APPROXIMATE_ITERATIONS;
            let factor =
                self.factorize(simd, &values.weights, if is_approximate { last } else { 0 });
            let mut scores = vec![0.0; last + 1];
            for (score, column) in scores.iter_mut().zip(&self.columns) {
                *score = compute_dot(simd, column, &values.residuals);
            }
            scores[last] += options.score_shift;
            let steps = factor.solve(&scores);
            let mut changes = vec![[0.0; 16]; log_odds.len()];
            for (&step, column) in steps.iter().zip(&self.columns) {
                add_scaled(simd, &mut changes, step, column);
            }
            let damping = compute_damping(simd, &changes, &values.residuals);
            add_scaled(simd, &mut log_odds, damping, &changes);
            coefficient += damping * steps[last];
            if steps.iter().zip(scores).map(|(step, x)| step * x).sum::<f64>() < MAX_DECREMENT {
                return Some(RegressionFit {
                    effect: [coefficient, factor.get_row(last).1],
                    log_odds,
                });
            }
        }
        None
    }

    #[inline(always)]
    fn evaluate<S: Simd>(&self, simd: S, log_odds: &Column) -> WorkingValues {
        let zeros = vec![[0.0; 16]; log_odds.len()];
        let (mut risks, mut residuals, mut weights) = (zeros.clone(), zeros.clone(), zeros);
        for (i, &log_odds) in log_odds.iter().enumerate() {
            let inverse_odds = compute_inverse_odds(f32x16::load_array(simd, log_odds));
            let risk = f32x16::splat(simd, 1.0) / (inverse_odds + 1.0);
            let mask = f32x16::load_array(simd, self.mask[i]);
            risks[i] = risk.to_array();
            residuals[i] = ((f32x16::load_array(simd, self.status[i]) - risk) * mask).to_array();
            weights[i] = (risk * inverse_odds * risk * mask).to_array();
        }
        WorkingValues { risks, residuals, weights }
    }

    /// Factorizes the information matrix. Rows before `first_row` are taken from the identity.
    #[inline(always)]
    fn factorize<S: Simd>(&self, simd: S, weights: &Column, first_row: usize) -> Cholesky {
        let size = self.columns.len();
        let (mut matrix, mut products) = (vec![0.0; size * size], weights.clone());
        (0..first_row).for_each(|i| matrix[i * size + i] = 1.0);
        for i in first_row..size {
            multiply_columns(simd, &mut products, weights, self.columns[i]);
            for j in 0..=i {
                matrix[i * size + j] = compute_dot(simd, &products, self.columns[j]);
            }
        }
        Cholesky::new(size, matrix)
    }

    /// Returns the columns of `X inverse(L')`. Those of aliased columns are zero.
    #[inline(always)]
    fn whiten_columns<S: Simd>(&self, simd: S, factor: &Cholesky) -> Vec<Column> {
        let mut basis: Vec<Column> = Vec::new();
        for (i, column) in self.columns.iter().enumerate() {
            let (row, inverse_pivot) = factor.get_row(i);
            let mut remainder = vec![[0.0; 16]; column.len()];
            add_scaled(simd, &mut remainder, inverse_pivot, column);
            for (entry, earlier_column) in row.iter().zip(&basis) {
                add_scaled(simd, &mut remainder, -entry * inverse_pivot, earlier_column);
            }
            basis.push(remainder);
        }
        basis
    }

    /// Adds each sample's leverage to the data, half as a case and half as a control.
    #[inline(always)]
    fn add_penalty<S: Simd>(&self, simd: S, values: &mut WorkingValues) {
        let basis = self.whiten_columns(simd, &self.factorize(simd, &values.weights, 0));
        for (i, &risks) in values.risks.iter().enumerate() {
            let weight = f32x16::load_array(simd, values.weights[i]);
            let mut leverage = f32x16::splat(simd, 0.0);
            for column in &basis {
                let entry = f32x16::load_array(simd, column[i]);
                leverage += weight * entry * entry;
            }
            let shift = leverage * (-f32x16::load_array(simd, risks) + 0.5);
            values.residuals[i] =
                (f32x16::load_array(simd, values.residuals[i]) + shift).to_array();
            values.weights[i] = (weight * (leverage + 1.0)).to_array();
        }
    }
}

/// Returns `exp(-log_odds)`, limited to the range from 2^-40 to 2^40.
#[inline(always)]
fn compute_inverse_odds<S: Simd>(log_odds: f32x16<S>) -> f32x16<S> {
    exp2::<S, 6>((log_odds * -LOG2_E).min(40.0))
}

/// Returns the largest fraction of `changes`, up to 1, that respects `MAX_CHANGE`.
#[inline(always)]
fn compute_damping<S: Simd>(simd: S, changes: &Column, residuals: &Column) -> f64 {
    let mut maxima = f32x16::splat(simd, MAX_CHANGE);
    for (&change, &residual) in changes.iter().zip(residuals) {
        let is_negligible = f32x16::load_array(simd, residual).abs().simd_lt(NEGLIGIBLE_RESIDUAL);
        maxima = is_negligible.select(maxima, maxima.max(f32x16::load_array(simd, change).abs()));
    }
    f64::from(MAX_CHANGE / maxima.reduce_max())
}
