//! Logarithms of chi-square tail probabilities, accurate far below the smallest `f64`.

use std::f64::consts::PI;

use super::bisection::bisect;

/// Returns `ln P(X > statistic)` for a chi-square variable `X`. `df = 0` gives p = 1.
pub fn chi2_ln_sf(statistic: f64, df: u32) -> f64 {
    let half = statistic / 2.0;
    if df == 0 || half <= 0.0 {
        return 0.0;
    }
    if df == 1 && half < 600.0 {
        return libm::erfc(half.sqrt()).ln();
    }
    // The tail is exp(-half) times a finite series.
    let (mut sum, mut term, mut order) = match df % 2 {
        0 => (0.0, 1.0, 1.0),
        _ => (compute_erfcx(half), 2.0 * (half / PI).sqrt(), 1.5),
    };
    let mut ln_scale = -half;
    for _ in 0..df / 2 {
        sum += term;
        term *= half / order;
        order += 1.0;
        if sum > 1e200 {
            (ln_scale, term, sum) = (ln_scale + sum.ln(), term / sum, 1.0);
        }
    }
    (ln_scale + sum.ln()).min(0.0)
}

/// `exp(x) erfc(sqrt(x))`, by its asymptotic series where erfc would underflow.
fn compute_erfcx(x: f64) -> f64 {
    if x < 600.0 {
        return libm::erfc(x.sqrt()) * x.exp();
    }
    let series = [9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(1.0, |acc, k| 1.0 - k / (2.0 * x) * acc);
    series / (PI * x).sqrt()
}

/// The smallest statistic whose p-value is at most `alpha`.
pub fn find_critical_value(alpha: f64, df: u32) -> f64 {
    if alpha >= 1.0 {
        return 0.0;
    }
    if df == 0 {
        return f64::INFINITY;
    }
    bracket_critical_value(alpha.ln(), df, 64)[1]
}

/// Returns `[lower, upper]` around the critical value for `ln_p`, after `n_steps` bisections.
/// The p-value of `lower` exceeds `exp(ln_p)`, and that of `upper` does not.
pub fn bracket_critical_value(ln_p: f64, df: u32, n_steps: usize) -> [f64; 2] {
    bisect([0.0, 4.0 * (f64::from(df) - ln_p)], n_steps, |chi2| chi2_ln_sf(chi2, df) > ln_p)
}

/// Returns `ln(exp(ln_a) + exp(ln_b))` without overflow or underflow.
pub fn log_add_exp(ln_a: f64, ln_b: f64) -> f64 {
    ln_a.max(ln_b) + (-(ln_a - ln_b).abs()).exp().ln_1p()
}
