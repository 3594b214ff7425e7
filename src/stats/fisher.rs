//! Fisher's exact test of a 2x2 table.

use super::hypergeometric::{LnFactorials, TIE_TOLERANCE};
use super::{chi2::log_add_exp, sum_by_class};

/// Returns the two-sided ln p-value: the total probability, given the margins, of the tables that
/// are no more probable than `table`.
///
/// `factorials` must cover the sum of `table`.
pub fn compute_ln_p(table: &[[u32; 2]; 2], factorials: &LnFactorials) -> f64 {
    let [controls, cases] = sum_by_class(table);
    let n_draws = table[0][0] + table[0][1];
    let get_ln_count = |k| factorials.compute_ln_count(cases, controls, n_draws, k);
    let ln_limit = get_ln_count(table[0][1]) + TIE_TOLERANCE;
    let numerator = (u64::from(n_draws) + 1) * (u64::from(cases) + 1);
    let mode = (numerator / (u64::from(controls + cases) + 2)) as u32;
    if get_ln_count(mode) <= ln_limit {
        return 0.0;
    }
    // The more probable tables form one interval around the mode. Binary search finds its ends.
    let start = find_first(n_draws.saturating_sub(controls), mode, |k| get_ln_count(k) > ln_limit);
    let end = find_first(mode, n_draws.min(cases) + 1, |k| get_ln_count(k) <= ln_limit);
    let ln_lower = factorials.sum_ln_tail(controls, cases, n_draws, f64::from(n_draws + 1 - start));
    let ln_upper = factorials.sum_ln_tail(cases, controls, n_draws, f64::from(end));
    (log_add_exp(ln_lower, ln_upper) - factorials.ln_choose(controls + cases, n_draws)).min(0.0)
}

/// Whether [`compute_ln_p`] is below `limit`. The probability of `table` is a cheap lower bound.
pub fn is_ln_p_below(table: &[[u32; 2]; 2], factorials: &LnFactorials, limit: f64) -> bool {
    let ([controls, cases], n_draws) = (sum_by_class(table), table[0][0] + table[0][1]);
    let ln_count = factorials.compute_ln_count(cases, controls, n_draws, table[0][1]);
    let ln_pmf = ln_count - factorials.ln_choose(controls + cases, n_draws);
    ln_pmf < limit && compute_ln_p(table, factorials) < limit
}

/// Returns the first value in `start..end` that satisfies the monotone `predicate`, or `end`.
fn find_first(mut start: u32, mut end: u32, predicate: impl Fn(u32) -> bool) -> u32 {
    while start < end {
        let middle = start.midpoint(end);
        if predicate(middle) { end = middle } else { start = middle + 1 }
    }
    start
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn enumerate_ln_p(table: &[[u32; 2]; 2], factorials: &LnFactorials) -> f64 {
        let ([controls, cases], n_draws) = (sum_by_class(table), table[0][0] + table[0][1]);
        let get_pmf = |k| {
            let ln_n = factorials.ln_choose(cases, k) + factorials.ln_choose(controls, n_draws - k);
            (ln_n - factorials.ln_choose(controls + cases, n_draws)).exp()
        };
        let pmf = (n_draws.saturating_sub(controls)..=n_draws.min(cases)).map(get_pmf);
        pmf.filter(|&p| p <= get_pmf(table[0][1]) * (1.0 + TIE_TOLERANCE)).sum::<f64>().ln()
    }

    proptest! {
        #![proptest_config(crate::testing::make_config(500))]

        #[test]
        fn agrees_with_enumeration(cells in [0..60u32, 0..60, 0..60, 0..60], divisor in 1..30u32) {
            let [a, b, c, d] = cells;
            let (table, factorials) = ([[a / divisor, b / divisor], [c, d]], LnFactorials::new(240));
            let error = compute_ln_p(&table, &factorials) - enumerate_ln_p(&table, &factorials);
            prop_assert!(error.abs() < 1e-9);
        }
    }

    #[test]
    fn matches_fisher_tea_tasting_example() {
        let ln_p = compute_ln_p(&[[3, 1], [1, 3]], &LnFactorials::new(8));
        assert!((ln_p.exp() - 34.0 / 70.0).abs() < 1e-12);
    }
}
