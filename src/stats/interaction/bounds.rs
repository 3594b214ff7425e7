//! Upper bounds on the interaction statistic, for one table per SIMD lane, without logarithms.
//!
//! Both bound the deviance at the odds `rows[a] * columns[b]`, which may be any positive numbers.
//! Both are inflated to cover `f32` rounding and the error of the CPU's approximate reciprocal.

use fearless_simd::prelude::*;

use crate::kernels::pair_counts::counter::LaneTables;

/// Covers the least accurate reciprocal, NEON's, whose relative error is up to 1/256.
const SAFETY_FACTOR: f32 = 1.01;

/// Prevents 0 / 0 in an empty cell.
const EPSILON: f32 = 1e-30;

/// One table per lane, with a weight for each genotype of the row SNP and of each column SNP.
#[derive(Clone, Copy)]
pub struct WeightedTables<S: Simd> {
    pub simd: S,
    pub tables: LaneTables<S>,
    pub rows: [f32; 3],
    pub columns: [S::f32s; 3],
}

/// Returns a loose bound: twice Pearson's chi-square, which follows from `ln x <= x - 1`.
#[inline(always)]
pub fn compute_loose_bound<S: Simd>(input: &WeightedTables<S>) -> S::f32s {
    let WeightedTables { simd, tables, rows, columns } = *input;
    let mut sums = [S::f32s::splat(simd, 0.0); 3];
    for a in 0..3 {
        for b in 0..3 {
            let ([controls, cases], odds) = (tables[a][b], columns[b] * rows[a]);
            let residual = controls.mul_sub(odds, cases);
            let variance = (controls + cases).mul_add(odds, EPSILON);
            sums[b] = (residual * residual).mul_add(variance.approximate_recip(), sums[b]);
        }
    }
    (sums[0] + sums[1] + sums[2]) * (2.0 * SAFETY_FACTOR)
}

/// Returns a tight bound. A count `n` with expectation `m` adds `n ln(n/m) - n + m` to half the
/// deviance, which is at most `(n - m)(sqrt(n/m) - 1)` if `n > m`, and else `(m - n)^2 / (m + n)`.
#[inline(always)]
pub fn compute_tight_bound<S: Simd>(input: &WeightedTables<S>) -> S::f32s {
    let WeightedTables { simd, tables, rows, columns } = *input;
    let mut sum = S::f32s::splat(simd, 0.0);
    for a in 0..3 {
        for b in 0..3 {
            let ([controls, cases], odds) = (tables[a][b], columns[b] * rows[a]);
            let p_control = (odds + 1.0).recip();
            let control_mean = (controls + cases).mul_add(p_control, EPSILON);
            let case_mean = control_mean.mul_add(odds, EPSILON);
            let residual = controls.mul_sub(odds, cases) * p_control;
            let has_case_excess = residual.simd_lt(0.0);
            let high_count = has_case_excess.select(cases, controls);
            let high_mean = has_case_excess.select(case_mean, control_mean);
            let low_term = has_case_excess.select(controls + control_mean, cases + case_mean);
            let high_term = (high_count * high_mean).sqrt() + high_mean;
            let weight = high_term.approximate_recip() + low_term.approximate_recip();
            sum = (residual * residual).mul_add(weight, sum);
        }
    }
    sum * (2.0 * SAFETY_FACTOR)
}

/// SIMD version of [`super::compute_df`], for tables that contain both classes.
#[inline(always)]
pub fn compute_df<S: Simd>(simd: S, tables: &LaneTables<S>) -> S::f32s {
    let mut rows = [S::f32s::splat(simd, 0.0); 3];
    let mut columns = rows;
    for a in 0..3 {
        for b in 0..3 {
            let cell_size = tables[a][b][0] + tables[a][b][1];
            rows[a] += cell_size;
            columns[b] += cell_size;
        }
    }
    count_margin_df::<S>(rows) * count_margin_df::<S>(columns)
}

#[inline(always)]
fn count_margin_df<S: Simd>(totals: [S::f32s; 3]) -> S::f32s {
    totals[0].min(1.0) + totals[1].min(1.0) + totals[2].min(1.0) - 1.0
}
