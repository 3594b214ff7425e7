//! The standard normal distribution. Uses libm, so results are bit-identical on every platform.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

pub fn compute_pdf(x: f64) -> f64 {
    libm::exp(-x * x / 2.0) / TAU.sqrt()
}

pub fn compute_cdf(x: f64) -> f64 {
    libm::erfc(-x * FRAC_1_SQRT_2) / 2.0
}

/// Returns the normal quantile of `sigmoid(log_odds)`, with `log_odds` clamped to ±500.
pub fn logit_to_probit(log_odds: f64) -> f64 {
    let ln_tail = -libm::log1p(libm::exp(log_odds.abs().min(500.0)));
    // The log CDF is concave, so Newton's method converges monotonically from below.
    let mut x = -(-2.0 * ln_tail).sqrt();
    for _ in 0..6 {
        x += (ln_tail - libm::log(compute_cdf(x))) * compute_cdf(x) / compute_pdf(x);
    }
    x.copysign(log_odds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probit_inverts_cdf() {
        assert!((logit_to_probit(39f64.ln()) - 1.959_963_984_540_054).abs() < 1e-12);
        for log_odds in [-400.0, -30.0, -2.0, -1e-3, 0.0, 0.7, 9.0] {
            let x = logit_to_probit(log_odds);
            let actual = (compute_cdf(x) / compute_cdf(-x)).ln();
            assert!((actual - log_odds).abs() < 1e-9, "{log_odds}");
        }
    }
}
