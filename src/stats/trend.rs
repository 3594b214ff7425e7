//! Unadjusted single-SNP association tests.

use bytemuck::Zeroable;

use super::logistic::{fit_log_odds_ratio, fit_stratified_log_odds_ratio};
use super::{chi2::chi2_ln_sf, cmh::compute_case_excess, hypergeometric::LnFactorials};
use super::{independence::compute_pearson, sum_by_class};
use crate::kernels::counts::sum_sets;

/// `[controls, cases]` with 0, 1 and 2 copies of an allele.
pub type GenotypeTable = [[u32; 2]; 3];

/// A chi-square statistic and its ln p-value. Both are NaN if genotype or status is constant.
#[derive(Clone, Copy, Debug, Zeroable)]
pub struct Chi2Test {
    pub chi2: f64,
    pub ln_p: f64,
}

pub const UNDEFINED_TEST: Chi2Test = Chi2Test { chi2: f64::NAN, ln_p: f64::NAN };

#[derive(Clone, Copy, Debug, Zeroable)]
pub struct SnpTests {
    /// `[per-allele log odds ratio, standard error]`, or NaN if it cannot be estimated.
    pub effect: [f64; 2],
    pub trend: Chi2Test,
    pub genotypic: Chi2Test,
}

impl SnpTests {
    /// Makes a1 the effect allele, in tests of the minor allele. `major` is a state: 0 or 2.
    pub fn orient(mut self, major: usize) -> Self {
        if major == 2 {
            self.effect[0] = -self.effect[0];
        }
        self
    }
}

pub const UNDEFINED_TESTS: SnpTests =
    SnpTests { effect: [f64::NAN; 2], trend: UNDEFINED_TEST, genotypic: UNDEFINED_TEST };

pub fn test_unadjusted(table: &GenotypeTable, factorials: &LnFactorials) -> SnpTests {
    let trend = test_trend(table, factorials);
    let effect = match is_separated(table) {
        true if trend.chi2.is_nan() => None,
        true => fit_stratified_log_odds_ratio(&[*table], true),
        false => fit_log_odds_ratio(table),
    };
    SnpTests {
        effect: effect.unwrap_or([f64::NAN; 2]),
        trend,
        genotypic: test_genotypic(table, factorials),
    }
}

/// The Cochran-Armitage trend test, with an exact p-value where the normal tail is biased.
pub fn test_trend(table: &GenotypeTable, factorials: &LnFactorials) -> Chi2Test {
    let table = orient_table(table, find_major(table));
    let (totals, sizes) = (sum_by_class(&table), sum_sets(&table));
    let n = f64::from(totals[0] + totals[1]);
    let excess =
        compute_case_excess(table[1], totals) + 2.0 * compute_case_excess(table[2], totals);
    let variance = sum_moment(sizes, 2) * f64::from(totals[0]) * f64::from(totals[1]);
    if variance.is_nan() || variance <= 0.0 {
        return UNDEFINED_TEST;
    }
    let chi2 = excess * excess / variance;
    let ln_p = if is_trend_tail_biased(chi2, &table, compute_status_variance(&table)) {
        let center = compute_mean(sizes) * f64::from(totals[1]);
        factorials.compute_ln_exact_p(sizes, totals[1], |rare_cases| {
            (center - 2.0 * f64::from(rare_cases), excess.abs() / n)
        })
    } else {
        chi2_ln_sf(chi2, 1)
    };
    Chi2Test { chi2, ln_p }
}

/// Pearson's test over the observed genotypes, with an exact p-value where the tail is biased.
pub fn test_genotypic(table: &GenotypeTable, factorials: &LnFactorials) -> Chi2Test {
    let mut table = *table;
    table.sort_unstable_by_key(|row| std::cmp::Reverse((row[0] + row[1], row[1])));
    let (totals, sizes) = (sum_by_class(&table), sum_sets(&table));
    if sizes[1] == 0 || totals.contains(&0) {
        return UNDEFINED_TEST;
    }
    let (chi2, df) = (compute_pearson(&table), 1 + u32::from(sizes[2] > 0));
    if !is_genotypic_tail_biased(chi2, &table, compute_status_variance(&table)) {
        return Chi2Test { chi2, ln_p: chi2_ln_sf(chi2, df) };
    }
    // Partition chi2 into (rarest genotype vs. the others) + (between the two common genotypes).
    let case_rate = f64::from(totals[1]) / f64::from(totals[0] + totals[1]);
    let n_common = sizes[0] + sizes[1];
    let fraction = f64::from(sizes[1]) / f64::from(n_common);
    let variance = f64::from(sizes[0]) * fraction * case_rate * (1.0 - case_rate);
    let ln_p = factorials.compute_ln_exact_p(sizes, totals[1], |rare_cases| {
        let cases = totals[1] - rare_cases;
        let remainder = chi2 * (1.0 - 1e-9)
            - compute_pearson(&[[sizes[2] - rare_cases, rare_cases], [n_common - cases, cases]]);
        (fraction * f64::from(cases), (remainder.max(0.0) * variance).sqrt())
    });
    Chi2Test { chi2, ln_p }
}

/// Whether the dosage separates the classes (no control has more copies than any case, or the
/// reverse), which makes the odds ratio infinite.
pub fn is_separated(table: &GenotypeTable) -> bool {
    let get_range = |class: usize| {
        let mut observed_copies = (0..3).filter(|&copies| table[copies][class] > 0);
        let min_copies = observed_copies.next()?;
        Some((min_copies, observed_copies.next_back().unwrap_or(min_copies)))
    };
    let (Some(controls), Some(cases)) = (get_range(0), get_range(1)) else { return true };
    controls.1 <= cases.0 || cases.1 <= controls.0
}

/// Returns `p (1 - p)`, where `p` is the fraction of cases in `table`.
pub fn compute_status_variance(table: &[[u32; 2]]) -> f64 {
    let [controls, cases] = sum_by_class(table).map(f64::from);
    controls * cases / (controls + cases).powi(2)
}

/// Returns the effective number of carriers: the sample count over the kurtosis of the dosage.
pub fn count_effective_carriers(table: &GenotypeTable) -> f64 {
    let sizes = sum_sets(table);
    sum_moment(sizes, 2).powi(2) / sum_moment(sizes, 4)
}

pub fn is_trend_tail_biased(chi2: f64, table: &GenotypeTable, status_variance: f64) -> bool {
    is_tail_biased(chi2, status_variance, || count_effective_carriers(table))
}

pub fn is_genotypic_tail_biased(chi2: f64, table: &GenotypeTable, status_variance: f64) -> bool {
    let get_min_size = || sum_sets(table).into_iter().filter(|&size| size > 0).min().unwrap_or(1);
    is_tail_biased(chi2, status_variance, || get_min_size().into())
}

/// Returns the absolute skewness of a sum of `n` Bernoulli variables of variance `variance`.
pub fn compute_skewness(variance: f64, n: f64) -> f64 {
    ((1.0 - 4.0 * variance).max(0.0) / (variance * n)).sqrt()
}

/// Whether the normal approximation underestimates the p-value by more than about 20%, based on
/// the skewness and kurtosis terms of the Edgeworth expansion. `count_carriers` returns the
/// effective number of carriers, and `variance` is that of their status.
fn is_tail_biased(chi2: f64, variance: f64, count_carriers: impl Fn() -> f64) -> bool {
    if chi2 < 3.0 {
        return false;
    }
    let skewness = compute_skewness(variance, count_carriers());
    let kurtosis = (1.0 - 6.0 * variance) / (variance * count_carriers());
    skewness * chi2 * chi2.sqrt() / 6.0 + kurtosis * chi2 * chi2 / 24.0 > 0.2
}

fn compute_mean(sizes: [u32; 3]) -> f64 {
    f64::from(sizes[1] + 2 * sizes[2]) / f64::from(sizes[0] + sizes[1] + sizes[2])
}

/// Returns the sum over samples of `(copies - mean)^power`.
#[inline(always)]
fn sum_moment(sizes: [u32; 3], power: i32) -> f64 {
    let mean = compute_mean(sizes);
    (0..3).map(|copies| f64::from(sizes[copies]) * (copies as f64 - mean).powi(power)).sum()
}

/// Returns the row index (0 or 2) of the more frequent homozygote. Ties are broken by the case
/// count, so the choice does not depend on allele order.
pub fn find_major(rows: &[[u32; 2]]) -> usize {
    let get_key = |row: [u32; 2]| (row[0] + row[1], row[1]);
    if get_key(rows[0]) < get_key(rows[2]) { 2 } else { 0 }
}

/// Returns the three genotype rows, ordered from the `major` homozygote to the minor.
pub fn orient_table(rows: &[[u32; 2]], major: usize) -> GenotypeTable {
    [rows[major], rows[1], rows[2 - major]]
}
