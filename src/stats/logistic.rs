//! Logistic regression of status on allele dosage.

use super::sum_by_class;

#[inline(always)]
pub fn sigmoid(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// Returns `[per-allele log odds ratio, standard error]`, or `None` if the fit does not converge.
///
/// `table` holds `[controls, cases]` by dosage, and the dosage must not separate the classes.
///
/// ```text
/// odds = cases / controls; ratio = 1              # heterozygote odds, per-allele odds ratio
/// repeat until the step is below 1e-6:
///     solve the 2 x 2 Newton system; scale the step down to a norm of at most 2
///     odds *= exp(intercept step); ratio *= exp(slope step)
/// ```
pub fn fit_log_odds_ratio(table: &[[u32; 2]; 3]) -> Option<[f64; 2]> {
    let [controls, cases] = sum_by_class(table).map(f64::from);
    let table = table.map(|row| row.map(f64::from));
    // Updates are multiplicative, so a Padé approximant replaces `exp`. Below, p / q is the odds.
    let (mut odds, mut ratio) = (cases / controls, 1.0);
    let approximate_exp = |step: f64| (12.0 + step * (step + 6.0)) / (12.0 + step * (step - 6.0));
    for _ in 0..100 {
        let (mut residuals, mut weights) = ([0.0; 3], [0.0; 3]);
        let fractions = [[ratio, odds], [1.0, odds], [1.0, odds * ratio]];
        for (copies, [q, p]) in fractions.into_iter().enumerate() {
            let ([controls, cases], scale) = (table[copies], 1.0 / (q + p));
            residuals[copies] = (cases * q - controls * p) * scale;
            weights[copies] = (cases + controls) * q * p * scale * scale;
        }
        let inverse_weight = 1.0 / (weights[0] + weights[1] + weights[2]);
        let center = (weights[2] - weights[0]) * inverse_weight;
        let information = weights[0] + weights[2] - center * (weights[2] - weights[0]);
        if information.is_nan() || information <= 1e-10 * (weights[0] + weights[2]) {
            return None;
        }
        let excess = residuals[0] + residuals[1] + residuals[2];
        let slope_step = (residuals[2] - residuals[0] - center * excess) / information;
        let intercept_step = excess * inverse_weight - center * slope_step;
        // An undamped step can overshoot where risks are near 0 or 1.
        let step_norm = intercept_step.abs() + slope_step.abs();
        if step_norm < 1e-6 {
            return Some([ratio.ln() + slope_step, information.sqrt().recip()]);
        }
        let damping = if step_norm > 2.0 { 2.0 / step_norm } else { 1.0 };
        odds *= approximate_exp(damping * intercept_step);
        ratio *= approximate_exp(damping * slope_step);
    }
    None
}

/// Like [`fit_log_odds_ratio`], with an intercept for each of `tables`, which must contain both
/// classes. With `is_penalized` it maximizes Firth's likelihood, which is finite under separation.
///
/// ```text
/// repeat until the step is negligible:
///     with Firth's penalty, add half of each cell's leverage to its cases and to its controls
///     eliminate the intercepts from the Newton system, and solve it for the slope
/// ```
pub fn fit_stratified_log_odds_ratio(
    tables: &[[[u32; 2]; 3]],
    is_penalized: bool,
) -> Option<[f64; 2]> {
    let mut strata: Vec<_> = tables.iter().map(StratumFit::new).collect();
    let mut slope = 0.0;
    for _ in 0..100 {
        strata.iter_mut().for_each(|stratum| stratum.set_slope(slope));
        let sum_information = |strata: &[StratumFit]| -> f64 {
            strata.iter().map(|stratum| stratum.sum_moment(stratum.weights, 2)).sum()
        };
        let mut information = sum_information(&strata);
        if information.is_nan() || information < 1e-10 {
            return None;
        }
        if is_penalized {
            strata.iter_mut().for_each(|stratum| stratum.add_penalty(information));
            information = sum_information(&strata);
        }
        let score: f64 = strata.iter().map(|x| x.sum_moment(x.residuals, 1)).sum();
        let step = (score / information).clamp(-2.0, 2.0);
        let steps = strata.iter_mut().map(|stratum| stratum.update_intercept(step));
        let max_step = steps.fold(step.abs(), f64::max);
        slope += step;
        if max_step < 1e-5 {
            return Some([slope, information.sqrt().recip()]);
        }
    }
    None
}

/// One stratum of [`fit_stratified_log_odds_ratio`]. Arrays are indexed by dosage.
#[derive(Default)]
struct StratumFit {
    table: [[f64; 2]; 3],
    intercept: f64,
    risks: [f64; 3],
    residuals: [f64; 3],
    weights: [f64; 3],
    /// The mean dosage under `weights`.
    center: f64,
}

impl StratumFit {
    fn new(table: &[[u32; 2]; 3]) -> Self {
        let [controls, cases] = sum_by_class(table).map(f64::from);
        let table = table.map(|row| row.map(f64::from));
        Self { table, intercept: (cases / controls).ln(), ..Self::default() }
    }

    fn set_slope(&mut self, slope: f64) {
        for (dosage, [controls, cases]) in self.table.into_iter().enumerate() {
            let risk = sigmoid(self.intercept + slope * dosage as f64);
            self.risks[dosage] = risk;
            self.residuals[dosage] = cases - (controls + cases) * risk;
            self.weights[dosage] = (controls + cases) * risk * (1.0 - risk);
        }
        self.update_center();
    }

    fn add_penalty(&mut self, information: f64) {
        let weight_sum = self.sum_moment(self.weights, 0);
        for (dosage, risk) in self.risks.into_iter().enumerate() {
            let variance = 1.0 / weight_sum + (dosage as f64 - self.center).powi(2) / information;
            let leverage = self.weights[dosage] * variance;
            self.residuals[dosage] += leverage * (0.5 - risk);
            self.weights[dosage] += leverage * risk * (1.0 - risk);
        }
        self.update_center();
    }

    fn update_center(&mut self) {
        let [major, heterozygous, minor] = self.weights;
        self.center = (heterozygous + 2.0 * minor) / (major + heterozygous + minor);
    }

    /// Returns the sum of `values * (dosage - center)^power`.
    #[inline(always)]
    fn sum_moment(&self, values: [f64; 3], power: i32) -> f64 {
        (0..3).map(|dosage| values[dosage] * (dosage as f64 - self.center).powi(power)).sum()
    }

    /// Takes the Newton step that goes with `slope_step`, and returns its size.
    fn update_intercept(&mut self, slope_step: f64) -> f64 {
        let step = self.sum_moment(self.residuals, 0) / self.sum_moment(self.weights, 0);
        self.intercept += step.clamp(-2.0, 2.0) - self.center * slope_step;
        step.abs()
    }
}
