//! Marginal and conditional independence tests of a variable against status.
//!
//! ```text
//! for each cell (combination of levels of the conditioning variables):
//!     if both the variable and status vary in it:
//!         statistic += G², Pearson's chi-square or, with strata, Cochran-Mantel-Haenszel
//!         df += observed levels - 1
//! ```
//!
//! Optimizations:
//! 1. G² reads `n ln n` from a lookup table.
//! 2. The loops are unrolled for tables of two and three binary variables.
//! 3. A stride selects the tested variable, so one joint table serves the tests of all of them.

pub mod lower_bound;

use bytemuck::Zeroable;

use super::cmh::{CmhMargins, CmhStatistic, compute_case_excess};
use super::{chi2::chi2_ln_sf, sum_by_class};

/// A conditional test is skipped if the mean count in its table is below this.
const MIN_MEAN_COUNT: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Zeroable)]
pub struct TestResult {
    pub statistic: f64,
    pub df: u32,
    pub n_samples: u32,
    /// The table is too sparse for a valid test, so the result must not remove a variable.
    pub is_skipped: bool,
}

impl TestResult {
    pub fn ln_p(&self) -> f64 {
        chi2_ln_sf(self.statistic, self.df)
    }
}

pub struct IndependenceTest {
    /// Whether the statistic without strata is Pearson's chi-square, and not G².
    is_pearson: bool,
    pub n_strata: usize,
    /// `n ln n` for every count that can occur, so that G² takes no logarithm.
    n_ln_n: Vec<f64>,
}

impl IndependenceTest {
    /// With several strata, variables must be binary, and each cell of the conditioning
    /// variables gives a Cochran-Mantel-Haenszel statistic. Strata then cost no degrees of freedom.
    pub fn new(is_pearson: bool, n_samples: usize, n_strata: usize) -> Self {
        let n_ln_n = (0..=n_samples).map(|n| n as f64 * (n.max(1) as f64).ln()).collect();
        Self { is_pearson, n_strata, n_ln_n }
    }

    /// Tests one variable of a joint table of `N`-level variables given all the others.
    ///
    /// The tested variable's levels are `stride` rows apart, and the strata's tables are
    /// concatenated. Each row is `[controls, cases]`. For three binary variables:
    ///
    /// ```text
    /// row   0 1 2 3 4 5 6 7
    /// x     0 1 0 1 0 1 0 1    stride 1
    /// y     0 0 1 1 0 0 1 1    stride 2
    /// z     0 0 0 0 1 1 1 1    stride 4
    /// ```
    #[inline(always)]
    pub fn run<const N: usize>(&self, table: &[[u32; 2]], stride: usize) -> TestResult {
        // A constant length lets the compiler unroll the most frequent tests.
        match (self.n_strata, table.len()) {
            (1, 4) => self.sum_cells::<N>(&table[..4], stride),
            (1, 8) => self.sum_cells::<N>(&table[..8], stride),
            _ => self.sum_cells::<N>(table, stride),
        }
    }

    #[inline(always)]
    fn sum_cells<const N: usize>(&self, table: &[[u32; 2]], stride: usize) -> TestResult {
        let mut result = TestResult::default();
        let n_rows = if self.n_strata == 1 { table.len() } else { table.len() / self.n_strata };
        for cell in 0..n_rows / N {
            // Strides are powers of two.
            let start = (cell & !(stride - 1)) * N + (cell & (stride - 1));
            if self.n_strata > 1 {
                let mut cmh = CmhStatistic::default();
                for table in table.chunks_exact(n_rows) {
                    let [controls, cases] = sum_by_class(&[table[start], table[start + stride]]);
                    result.n_samples += controls + cases;
                    cmh.add(&CmhMargins::new_hypergeometric([controls, cases]), table[start]);
                }
                result.df += u32::from(cmh.variance > 0.0);
                result.statistic += cmh.chi2();
                continue;
            }
            let rows: [[u32; 2]; N] = std::array::from_fn(|level| table[start + level * stride]);
            let [controls, cases] = sum_by_class(&rows);
            let n_levels = rows.iter().filter(|row| row[0] + row[1] > 0).count() as u32;
            result.n_samples += controls + cases;
            if controls > 0 && cases > 0 && n_levels > 1 {
                result.df += n_levels - 1;
                result.statistic +=
                    if self.is_pearson { compute_pearson(&rows) } else { self.compute_g2(&rows) };
            }
        }
        result.statistic = result.statistic.max(0.0);
        result.is_skipped = n_rows > N && (result.n_samples as usize) < MIN_MEAN_COUNT * 2 * n_rows;
        result
    }

    #[inline(always)]
    fn compute_g2<const N: usize>(&self, rows: &[[u32; 2]; N]) -> f64 {
        let get_ln_likelihood = |[controls, cases]: [u32; 2]| {
            let get_n_ln_n = |count: u32| self.n_ln_n[count as usize];
            get_n_ln_n(controls) + get_n_ln_n(cases) - get_n_ln_n(controls + cases)
        };
        let level_sum: f64 = rows.iter().map(|&row| get_ln_likelihood(row)).sum();
        2.0 * (level_sum - get_ln_likelihood(sum_by_class(rows)))
    }
}

/// Pearson's chi-square without continuity correction. `rows` must contain both classes.
#[inline(always)]
pub fn compute_pearson(rows: &[[u32; 2]]) -> f64 {
    let totals = sum_by_class(rows);
    let terms = rows
        .iter()
        .map(|&row| compute_case_excess(row, totals).powi(2) / f64::from((row[0] + row[1]).max(1)));
    terms.sum::<f64>() / (f64::from(totals[0]) * f64::from(totals[1]))
}
