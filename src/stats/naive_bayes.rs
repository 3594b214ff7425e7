//! Naive Bayes log-odds from counts, with add-one smoothing.

use super::sum_by_class;

/// `[controls, cases]` at each of a variable's `N` levels.
pub type LevelCounts<const N: usize> = [[u32; 2]; N];

/// The prior log-odds of a case, from the class `sizes`.
pub fn compute_prior(sizes: [u32; 2]) -> f64 {
    (f64::from(sizes[1] + 1) / f64::from(sizes[0] + 1)).ln()
}

/// Each level's log likelihood ratio, case to control.
pub fn compute_weights<const N: usize>(table: &LevelCounts<N>) -> [f64; N] {
    let totals = sum_by_class(table);
    let get_frequency = |row: [u32; 2], class: usize| {
        f64::from(row[class] + 1) / f64::from(totals[class] + N as u32)
    };
    table.map(|row| (get_frequency(row, 1) / get_frequency(row, 0)).ln())
}

/// Each stratum's weights for a binary variable, with a common Mantel-Haenszel odds ratio. With one
/// stratum, this equals [`compute_weights`].
pub fn compute_stratified_weights<const N: usize>(strata: &[LevelCounts<N>]) -> Vec<[f64; N]> {
    let pseudocount = 1.0 / strata.len() as f64;
    let smooth_counts =
        |table: &LevelCounts<N>| [0, 1].map(|i| table[i].map(|n| f64::from(n) + pseudocount));
    let (mut concordant_sum, mut discordant_sum) = (0.0, 0.0);
    for [low, high] in strata.iter().map(smooth_counts) {
        let n = low[0] + low[1] + high[0] + high[1];
        concordant_sum += high[1] * low[0] / n;
        discordant_sum += high[0] * low[1] / n;
    }
    let odds_ratio = concordant_sum / discordant_sum;
    let to_weights = |[low, high]: [[f64; 2]; 2]| {
        // Each class's frequencies give an estimate of the low level's weight. Average the two by
        // class size.
        let (controls, cases) = (low[0] + high[0], low[1] + high[1]);
        let control_weight = -((low[0] + high[0] * odds_ratio) / controls).ln();
        let case_weight = ((low[1] + high[1] / odds_ratio) / cases).ln();
        let low_weight = (controls * control_weight + cases * case_weight) / (controls + cases);
        std::array::from_fn(|level| low_weight + level as f64 * odds_ratio.ln())
    };
    strata.iter().map(smooth_counts).map(to_weights).collect()
}

/// How a leave-one-out classifier is smoothed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Smoothing {
    AddOne,
    /// As in Liu et al.'s released code: add-one over three states, with an unsmoothed prior.
    ThreeStates,
}

impl Smoothing {
    /// The leave-one-out prior log-odds of `class`, for a sample of that class.
    pub fn compute_loo_prior(self, sizes: [u32; 2], class: usize) -> f64 {
        let pseudocount = if self == Self::AddOne { 1.0 } else { 0.0 };
        let sizes = sizes.map(f64::from);
        ((sizes[class] - 1.0 + pseudocount) / (sizes[1 - class] + pseudocount)).ln()
    }

    /// Each level's leave-one-out log likelihood ratio of `class`, for a sample of that class.
    pub fn compute_loo_weights<const N: usize>(
        self,
        table: &LevelCounts<N>,
        class: usize,
    ) -> [f64; N] {
        let n_states = if self == Self::AddOne { N as u32 } else { 3 };
        let totals = sum_by_class(table);
        table.map(|row| {
            let p_true = f64::from(row[class]) / f64::from(totals[class] + n_states - 1);
            let p_other = f64::from(row[1 - class] + 1) / f64::from(totals[1 - class] + n_states);
            (p_true / p_other).ln()
        })
    }
}
