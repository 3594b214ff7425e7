//! Saddlepoint approximation to the tails of a weighted sum of independent Bernoulli variables.
//!
//! ```text
//! solve K'(tilt) = value                # K is the cumulant generating function (CGF)
//! w = sqrt(2 (tilt * value - K(tilt)));  v = |tilt| sqrt(K''(tilt))
//! P(score >= value) = P(Z >= w + ln(v / w) / w)
//! ```

use std::f64::consts::LN_2;

use super::chi2::{chi2_ln_sf, log_add_exp};

/// `count` samples with case probability `risk`. Each adds `weight * (status - risk)` to the score.
#[derive(Clone, Copy)]
pub struct ScoreTerm {
    pub count: f64,
    pub weight: f64,
    pub risk: f64,
}

impl ScoreTerm {
    fn tilt_risk(&self, tilt: f64) -> f64 {
        let tilted_risk = self.risk * (tilt * self.weight).exp();
        tilted_risk / (1.0 - self.risk + tilted_risk)
    }
}

/// Null distribution of a score: `terms`, plus a normal variable for the samples of small weight.
pub struct NullScore {
    pub terms: Vec<ScoreTerm>,
    pub normal_variance: f64,
}

/// The exponential tilt under which the expected score equals the observed value.
pub struct Saddlepoint {
    /// In log odds per unit of weight, so it is also the effect estimate.
    pub tilt: f64,
    pub information: f64,
    /// The likelihood-ratio statistic of `tilt` against 0.
    pub deviance: f64,
}

impl NullScore {
    /// Solves for the saddlepoint of `value` by Newton's method, safeguarded by bisection.
    /// Returns `None` if `value` is on or beyond the boundary of the score's support.
    pub fn find_saddle(&self, value: f64) -> Option<Saddlepoint> {
        let max_weight = self.terms.iter().fold(0.0, |max, term| term.weight.abs().max(max));
        let (mut tilt, mut lower, mut upper) = (0.0, -50.0 / max_weight, 50.0 / max_weight);
        for _ in 0..60 {
            let (mut mean, mut information) = (tilt * self.normal_variance, self.normal_variance);
            for term in &self.terms {
                let risk = term.tilt_risk(tilt);
                mean += term.count * term.weight * (risk - term.risk);
                information += term.count * term.weight.powi(2) * risk * (1.0 - risk);
            }
            let step = (value - mean) / information;
            if step.abs() * max_weight < 1e-5 {
                let deviance = 2.0 * (tilt * value - self.compute_cgf(tilt));
                return Some(Saddlepoint { tilt: tilt + step, information, deviance });
            }
            *(if step > 0.0 { &mut lower } else { &mut upper }) = tilt;
            let iterate = tilt + step.clamp(-3.0 / max_weight, 3.0 / max_weight);
            tilt = if lower < iterate && iterate < upper { iterate } else { (lower + upper) / 2.0 };
        }
        None
    }

    /// Returns the saddlepoint of `value`, which is shrunk towards 0 if it is on the boundary.
    pub fn find_inner_saddle(&self, value: f64) -> Option<Saddlepoint> {
        [1.0, 0.99, 0.9, 0.5].iter().find_map(|scale| self.find_saddle(scale * value))
    }

    /// Returns `ln P(|score| >= |value|)`. `saddle` is the saddlepoint of `value`.
    pub fn compute_ln_p(&self, value: f64, saddle: &Saddlepoint) -> f64 {
        let ln_near = saddle.compute_ln_tail();
        let ln_far = self.find_saddle(-value).map_or(f64::NEG_INFINITY, |s| s.compute_ln_tail());
        log_add_exp(ln_near, ln_far).min(0.0)
    }

    /// Returns `[tilt, standard error]` at the maximum of Firth's penalized likelihood of `value`,
    /// which is finite on the boundary of the support. The penalty adds each term's leverage to it,
    /// half as cases and half as controls.
    pub fn fit_penalized_tilt(&self, value: f64) -> Option<[f64; 2]> {
        let mut tilt = 0.0;
        for _ in 0..100 {
            let (mut score, mut information) = (value - tilt * self.normal_variance, 0.0);
            let (mut penalty_score, mut penalty_information) = (0.0, 0.0);
            for term in &self.terms {
                let risk = term.tilt_risk(tilt);
                let variance = term.weight.powi(2) * risk * (1.0 - risk);
                score -= term.count * term.weight * (risk - term.risk);
                information += term.count * variance;
                penalty_score += term.count * variance * term.weight * (0.5 - risk);
                penalty_information += term.count * variance * variance;
            }
            information += self.normal_variance;
            score += penalty_score / information;
            information += penalty_information / information;
            let step = (score / information).clamp(-1.0, 1.0);
            tilt += step;
            if step.abs() < 1e-4 {
                return Some([tilt, information.sqrt().recip()]);
            }
        }
        None
    }

    fn compute_cgf(&self, tilt: f64) -> f64 {
        let compute_term = |term: &ScoreTerm| {
            let shift = tilt * term.weight;
            term.count * ((term.risk * shift.exp_m1()).ln_1p() - term.risk * shift)
        };
        self.terms.iter().map(compute_term).sum::<f64>() + tilt * tilt * self.normal_variance / 2.0
    }
}

impl Saddlepoint {
    /// Returns Barndorff-Nielsen's one-sided ln tail probability, capped at the Chernoff bound.
    fn compute_ln_tail(&self) -> f64 {
        let (root, wald) = (self.deviance.sqrt(), self.tilt.abs() * self.information.sqrt());
        let z = (root + (wald / root).ln() / root).max(0.0);
        (chi2_ln_sf(z * z, 1) - LN_2).min(-self.deviance / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::hypergeometric::LnFactorials;

    #[test]
    fn ln_p_is_within_tolerance_of_exact_binomial_tail() {
        let (n, risk) = (200, 0.02f64);
        let terms = vec![ScoreTerm { count: n.into(), weight: 1.0, risk }];
        let score = NullScore { terms, normal_variance: 0.0 };
        let factorials = LnFactorials::new(200);
        let get_pmf = |k: u32| {
            (factorials.ln_choose(n, k) + f64::from(k) * risk.ln()).exp()
                * (1.0 - risk).powi((n - k) as i32)
        };
        for cases in [10, 15, 25] {
            let value = f64::from(cases) - 0.5 - f64::from(n) * risk;
            let saddle = score.find_saddle(value).unwrap();
            // Daniels' continuity correction for an integer-valued score.
            let ln_correction = (2.0 * (saddle.tilt / 2.0).sinh() / saddle.tilt).ln();
            let actual = score.compute_ln_p(value, &saddle) - ln_correction;
            let expected = (cases..=n).map(get_pmf).sum::<f64>().ln();
            assert!((actual - expected).abs() < 0.1, "cases={cases}: {actual} vs {expected}");
        }
    }
}
