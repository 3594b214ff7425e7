//! Likelihood-ratio test of interaction in a 3x3x2 table (BOOST; Wan et al. 2010).
//!
//! The log-linear model with all two-way margins is the logistic regression of status on both
//! genotypes as factors, and the statistic is its deviance. The deviance at any other odds of the
//! form `row * column` is an upper bound on the statistic: see [`bounds`].
//!
//! ```text
//! ln_odds[a][b] = row logit[a] + column logit[b] - overall logit
//! repeat: take a Newton step, halved until the deviance decreases
//! statistic = deviance - deviance of the saturated model
//! ```
//!
//! Optimizations:
//! 1. The deviance only decreases, so the fit stops once it is below the critical value.
//! 2. The row effects are eliminated, which leaves a 2 x 2 system with a closed-form solution.

pub mod bounds;

use super::sum_by_class;
use crate::kernels::pair_counts::PairTable;

/// Convergence tolerance on the deviance.
const DEVIANCE_TOLERANCE: f64 = 1e-10;

/// Ridge term that keeps the Newton system non-singular when a row or a column is empty.
const RIDGE: f64 = 1e-13;

/// Maximum change in a cell's log odds per step.
const MAX_STEP: f64 = 4.0;

/// Returns the degrees of freedom: 4, fewer with empty rows or columns, and 0 if a class is empty.
pub fn compute_df(table: &PairTable) -> u32 {
    let [rows, columns] = sum_margins(table);
    let count_df = |margin: [[u32; 2]; 3]| {
        (margin.iter().filter(|&&counts| counts != [0, 0]).count() as u32).saturating_sub(1)
    };
    if sum_by_class(&rows).contains(&0) { 0 } else { count_df(rows) * count_df(columns) }
}

/// Returns the likelihood-ratio statistic, or `None` as soon as it is known to be below `min_chi2`.
///
/// The result is bit-identical if the SNPs or their alleles are swapped.
pub fn compute_lrt(table: &PairTable, min_chi2: f64) -> Option<f64> {
    let table = canonicalize_table(table);
    let [rows, columns] = sum_margins(&table);
    let totals = sum_by_class(&rows);
    let row_logits = rows.map(|row| estimate_odds(row, totals).ln());
    let column_logits = columns.map(|column| estimate_odds(column, totals).ln());
    let base_logit = estimate_odds(totals, totals).ln();
    let mut fit =
        AdditiveFit::new(&table, make_3x3(|a, b| row_logits[a] + column_logits[b] - base_logit));
    let min_deviance = compute_min_deviance(&table);
    // If the maximum likelihood is at infinite odds, each step still divides the error by e.
    for _ in 0..100 {
        if fit.deviance - min_deviance < min_chi2 {
            return None;
        }
        match fit.try_step(&table) {
            Some(next_fit) => fit = next_fit,
            None => break,
        }
    }
    Some((fit.deviance - min_deviance).max(0.0))
}

/// Returns the case odds in `group`, shrunk slightly towards those in `totals` to stay finite.
pub fn estimate_odds(group: [u32; 2], totals: [u32; 2]) -> f64 {
    let weight = 0.25 / f64::from(totals[0] + totals[1] + 2);
    let get_count = |class: usize| f64::from(group[class]) + weight * f64::from(totals[class] + 1);
    get_count(1) / get_count(0)
}

fn make_3x3<T>(get_cell: impl Fn(usize, usize) -> T) -> [[T; 3]; 3] {
    std::array::from_fn(|a| std::array::from_fn(|b| get_cell(a, b)))
}

fn sum_margins(table: &PairTable) -> [[[u32; 2]; 3]; 2] {
    [*table, make_3x3(|a, b| table[b][a])].map(|rows| rows.map(|row| sum_by_class(&row)))
}

/// Returns the lexicographic minimum of `table` over the 8 swaps of SNPs and alleles.
fn canonicalize_table(table: &PairTable) -> PairTable {
    let mut minimum = *table;
    for mut table in [*table, make_3x3(|a, b| table[b][a])] {
        for _ in 0..2 {
            table.reverse();
            minimum = minimum.min(table);
            table.iter_mut().for_each(|row| row.reverse());
            minimum = minimum.min(table);
        }
    }
    minimum
}

/// Returns `-2 ln L` of the saturated model, in which each cell has its own odds.
fn compute_min_deviance(table: &PairTable) -> f64 {
    let mixed_cells = table.as_flattened().iter().filter(|cell| !cell.contains(&0));
    let terms = mixed_cells.map(|cell| {
        let [controls, cases] = cell.map(f64::from);
        controls * (cases / controls).ln_1p() + cases * (controls / cases).ln_1p()
    });
    2.0 * terms.sum::<f64>()
}

/// Additive log odds, with their `-2 ln L` (`deviance`) and each cell's residual and weight.
struct AdditiveFit {
    ln_odds: [[f64; 3]; 3],
    deviance: f64,
    residuals: [[f64; 3]; 3],
    weights: [[f64; 3]; 3],
}

impl AdditiveFit {
    fn new(table: &PairTable, ln_odds: [[f64; 3]; 3]) -> Self {
        let mut fit =
            Self { ln_odds, deviance: 0.0, residuals: [[0.0; 3]; 3], weights: [[0.0; 3]; 3] };
        for (a, b) in (0..9).map(|cell| (cell / 3, cell % 3)) {
            let (magnitude, sign) = (ln_odds[a][b].abs(), ln_odds[a][b].signum());
            let n_samples = f64::from(table[a][b][0] + table[a][b][1]);
            // Use the counts of the less probable class, to avoid catastrophic cancellation.
            let class_count = f64::from(table[a][b][usize::from(sign < 0.0)]);
            let odds = (-magnitude).exp();
            let expected = n_samples * odds / (1.0 + odds);
            fit.deviance += 2.0 * (n_samples * odds.ln_1p() + class_count * magnitude);
            fit.residuals[a][b] = sign * (expected - class_count);
            fit.weights[a][b] = expected / (1.0 + odds);
        }
        fit
    }

    /// Returns the fit after one damped Newton step, or `None` if it has converged.
    fn try_step(&self, table: &PairTable) -> Option<Self> {
        let step = self.solve_newton();
        let pairs = step.as_flattened().iter().zip(self.residuals.as_flattened());
        let decrement: f64 = pairs.map(|(step, residual)| step * residual).sum();
        let pairs = step.as_flattened().iter().zip(table.as_flattened());
        let step_sizes = pairs.filter(|(_, cell)| **cell != [0, 0]).map(|(step, _)| step.abs());
        let mut damping = MAX_STEP / step_sizes.fold(MAX_STEP, f64::max);
        while damping * decrement > DEVIANCE_TOLERANCE {
            let fit = Self::new(table, make_3x3(|a, b| self.ln_odds[a][b] + damping * step[a][b]));
            if fit.deviance < self.deviance {
                return Some(fit);
            }
            damping /= 2.0;
        }
        None
    }

    /// Returns the Newton step of each cell. Eliminating the row effects (Schur complement) leaves
    /// a weight `w` that couples each two columns, and two unknowns once column 0 is fixed at 0.
    fn solve_newton(&self) -> [[f64; 3]; 3] {
        let Self { weights, residuals, .. } = self;
        let row_weights = weights.map(|row| row.iter().sum::<f64>() + RIDGE);
        let row_steps = [0, 1, 2].map(|a| residuals[a].iter().sum::<f64>() / row_weights[a]);
        let get_coupling = |b: usize, c: usize| {
            (0..3).map(|a| weights[a][b] * weights[a][c] / row_weights[a]).sum::<f64>() + RIDGE
        };
        let get_rhs =
            |b| (0..3).map(|a| residuals[a][b] - weights[a][b] * row_steps[a]).sum::<f64>();
        let (w01, w02, w12) = (get_coupling(0, 1), get_coupling(0, 2), get_coupling(1, 2));
        let determinant = w01 * w02 + w12 * (w01 + w02);
        let cross_term = w12 * (get_rhs(1) + get_rhs(2));
        let columns = [0.0, w02 * get_rhs(1) + cross_term, w01 * get_rhs(2) + cross_term];
        let columns = columns.map(|column| column / determinant);
        let rows = [0, 1, 2].map(|a| {
            row_steps[a] - (0..3).map(|b| weights[a][b] * columns[b]).sum::<f64>() / row_weights[a]
        });
        make_3x3(|a, b| rows[a] + columns[b])
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{dispatch, prelude::*};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{create_jobs, make_config};

    /// Reference statistic by iterative proportional fitting (IPF), which converges from above.
    fn fit_ipf(table: &PairTable, n_rounds: usize) -> f64 {
        let counts: Vec<f64> =
            table.as_flattened().as_flattened().iter().map(|&n| n.into()).collect();
        let mut fitted_counts = [1.0; 18];
        let index_fns: [fn(usize) -> usize; 3] = [|i| i / 2, |i| i % 6, |i| i / 6 * 2 + i % 2];
        for to_margin in index_fns.iter().cycle().take(3 * n_rounds) {
            let mut totals = [[0.0; 2]; 9];
            for i in 0..18 {
                totals[to_margin(i)][0] += counts[i];
                totals[to_margin(i)][1] += fitted_counts[i];
            }
            for (i, cell) in fitted_counts.iter_mut().enumerate() {
                *cell *= totals[to_margin(i)][0] / totals[to_margin(i)][1].max(1e-300);
            }
        }
        let nonzero_cells = counts.iter().zip(fitted_counts).filter(|(n, _)| **n > 0.0);
        2.0 * nonzero_cells.map(|(n, m)| n * (n / m).ln()).sum::<f64>()
    }

    fn generate_table(count: impl Strategy<Value = u32>) -> impl Strategy<Value = PairTable> {
        prop::array::uniform18(count).prop_map(bytemuck::cast)
    }

    proptest! {
        #![proptest_config(make_config(300))]

        #[test]
        fn agrees_with_proportional_fitting(table in generate_table(1..400u32)) {
            prop_assert!((compute_lrt(&table, 0.0).unwrap() - fit_ipf(&table, 1000)).abs() < 1e-7);
        }

        /// With empty cells the optimum may be at infinity, where doubling the rounds only about
        /// halves the IPF error. The difference between two runs estimates the remaining error.
        #[test]
        fn converges_on_sparse_tables(table in generate_table(prop_oneof![Just(0), 0..4u32, 0..60u32])) {
            let [coarse_lrt, fine_lrt] = [3000, 6000].map(|n_rounds| fit_ipf(&table, n_rounds));
            let actual = compute_lrt(&table, -1.0).unwrap();
            prop_assert!((-1e-7..1e-7 + 2.0 * (coarse_lrt - fine_lrt)).contains(&(fine_lrt - actual)));
        }

        #[test]
        fn upper_bounds_are_at_least_the_deviance(
            table in generate_table(prop_oneof![Just(0), 0..4u32, 0..60u32, 0..100_000u32]),
            ln_odds in prop::array::uniform6(-4.0..4.0f32),
        ) {
            let [rows, columns] = bytemuck::cast::<_, [[f32; 3]; 2]>(ln_odds.map(f32::exp));
            let fit = AdditiveFit::new(&table, make_3x3(|a, b| f64::from(rows[a] * columns[b]).ln()));
            let deviance = fit.deviance - compute_min_deviance(&table);
            prop_assert!(compute_lrt(&table, -1.0).unwrap() <= deviance + 1e-6);
            for job in create_jobs() {
                let actual = dispatch!(job.level, simd => compute_bounds(simd, &table, rows, columns));
                prop_assert!(actual.iter().all(|&bound| f64::from(bound) >= deviance), "{actual:?}");
            }
        }
    }

    #[test]
    fn statistic_is_zero_for_exact_fit_at_infinite_odds() {
        let table =
            [[[1, 16], [0, 0], [53, 0]], [[0, 0], [0, 0], [0, 50]], [[0, 1], [0, 0], [1, 0]]];
        assert!(compute_lrt(&table, -1.0).unwrap() < 1e-8);
        assert_eq!(compute_df(&table), 2);
    }

    fn compute_bounds<S: Simd>(
        simd: S,
        table: &PairTable,
        rows: [f32; 3],
        columns: [f32; 3],
    ) -> [f32; 2] {
        let tables = make_3x3(|a, b| table[a][b].map(|count| S::f32s::splat(simd, count as f32)));
        let columns = columns.map(|odds| S::f32s::splat(simd, odds));
        let input = bounds::WeightedTables { simd, tables, rows, columns };
        [bounds::compute_loose_bound(&input)[0], bounds::compute_tight_bound(&input)[0]]
    }
}
