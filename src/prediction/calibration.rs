//! Calibration: converts posterior-mean liability scores to log-odds.
//!
//! Under the model, the posterior determines the slope. The held-out scores rescale it when they
//! clearly contradict it, as when relatives or duplicates inflate the estimated heritability.
//!
//! ```text
//! slope = mean derivative of the log-odds by the score, under the probit model
//! observed = score statistic of the held-out scores; expected = its mean under that slope
//! slope *= posterior mean of f, given observed / se ~ Normal(f * expected / se, 1)
//! intercept = the value at which the mean risk equals the case fraction
//! ```

use super::{accumulators::ScoreSums, problem::TrainingSample};
use crate::stats::normal::{compute_cdf, compute_pdf, logit_to_probit};
use crate::stats::{bisection::bisect, logistic::sigmoid};

/// Prior on the factor that corrects the model's slope: normal with mean 1 and `NORMAL_SD` with
/// probability `NORMAL_WEIGHT`, otherwise uniform from 0 to [`MAX_FACTOR`].
const NORMAL_WEIGHT: f64 = 0.9;
const NORMAL_SD: f64 = 0.1;
const MAX_FACTOR: f64 = 1.5;

/// A sample's score from the chain that masked its status.
#[derive(Clone)]
pub struct HeldOutScore {
    sample: TrainingSample,
    /// Mean score in each half of the sweeps. Monte Carlo error does not bias their product.
    half_means: [f64; 2],
    mean_square: f64,
}

impl HeldOutScore {
    pub fn from_fold(samples: &[TrainingSample], fold: u32, halves: [&ScoreSums; 2]) -> Vec<Self> {
        let fold_samples = samples.iter().enumerate().filter(|(_, sample)| sample.fold == fold);
        let rows = fold_samples.map(|(index, &sample)| Self {
            sample,
            half_means: halves.map(|scores| scores.mean(index)),
            mean_square: (halves[0].mean_square(index) + halves[1].mean_square(index)) / 2.0,
        });
        rows.collect()
    }

    fn get_risk(&self, intercept: f64, slope: f64, score: f64) -> f64 {
        sigmoid(self.sample.offset + intercept + slope * score)
    }

    fn score(&self) -> f64 {
        (self.half_means[0] + self.half_means[1]) / 2.0
    }
}

pub struct Calibration {
    pub slope: f64,
    pub intercept: f64,
    pub held_out_z: f64,
}

impl Calibration {
    pub fn new(rows: &[HeldOutScore]) -> Self {
        let slope = compute_model_slope(rows);
        let (mut observed_sum, mut expected_sum, mut variance) = (0.0, 0.0, 0.0);
        let intercept = solve_intercept(rows, slope);
        let predict_risks = |half: usize| -> Vec<f64> {
            rows.iter().map(|row| row.get_risk(intercept, slope, row.half_means[half])).collect()
        };
        let mean_score = get_mean(rows, HeldOutScore::score);
        for ((row, risk_0), risk_1) in rows.iter().zip(predict_risks(0)).zip(predict_risks(1)) {
            let base_risk = sigmoid(row.sample.offset);
            let score = row.score() - mean_score;
            observed_sum += score * (f64::from(row.sample.is_case) - base_risk);
            expected_sum += (row.half_means[0] - mean_score) * (risk_1 - base_risk) / 2.0;
            expected_sum += (row.half_means[1] - mean_score) * (risk_0 - base_risk) / 2.0;
            // Each pair of samples counts twice, since each is in the other's training set.
            variance += 2.0 * score * score * base_risk * (1.0 - base_risk);
        }
        let se = variance.sqrt().max(f64::MIN_POSITIVE);
        let slope = slope * estimate_slope_factor(observed_sum / se, expected_sum.max(0.0) / se);
        Self { slope, intercept: solve_intercept(rows, slope), held_out_z: observed_sum / se }
    }
}

fn get_mean(rows: &[HeldOutScore], get_value: impl Fn(&HeldOutScore) -> f64) -> f64 {
    rows.iter().map(get_value).sum::<f64>() / rows.len() as f64
}

/// The mean increase in log-odds per unit of score. Posterior uncertainty in the score adds to the
/// noise variance, which lowers the slope.
fn compute_model_slope(rows: &[HeldOutScore]) -> f64 {
    let score_variance = get_mean(rows, |row| row.half_means[0] * row.half_means[1]).max(0.0);
    let noise_sd = (1.0 + get_mean(rows, |row| row.mean_square) - score_variance).sqrt();
    let offset_scale = (1.0 + score_variance / (noise_sd * noise_sd)).sqrt();
    let get_probit = |row: &HeldOutScore| {
        offset_scale * logit_to_probit(row.sample.offset) + row.score() / noise_sd
    };
    let status_variance =
        get_mean(rows, |row| compute_cdf(get_probit(row)) * compute_cdf(-get_probit(row)));
    get_mean(rows, |row| compute_pdf(get_probit(row))) / status_variance / noise_sd
}

/// Posterior mean of the slope's factor, given `observed_z ~ Normal(factor * expected_z, 1)`.
fn estimate_slope_factor(observed_z: f64, expected_z: f64) -> f64 {
    let observed_z = observed_z.clamp(-8.0, MAX_FACTOR * expected_z + 8.0);
    let (mut mass, mut moment) = (0.0, 0.0);
    for step in 0..=1000 {
        let factor = f64::from(step) / 1000.0 * MAX_FACTOR;
        let normal_prior = compute_pdf((factor - 1.0) / NORMAL_SD) / NORMAL_SD;
        let prior = NORMAL_WEIGHT * normal_prior + (1.0 - NORMAL_WEIGHT) / MAX_FACTOR;
        let weight = prior * compute_pdf(observed_z - factor * expected_z);
        (mass, moment) = (mass + weight, moment + weight * factor);
    }
    moment / mass
}

/// Finds the intercept at which the mean risk equals the case fraction.
fn solve_intercept(rows: &[HeldOutScore], slope: f64) -> f64 {
    let case_fraction = get_mean(rows, |row| row.sample.is_case.into());
    let is_too_low = |intercept: f64| {
        get_mean(rows, |row| row.get_risk(intercept, slope, row.score())) < case_fraction
    };
    bisect([-32.0, 32.0], 40, is_too_low)[0]
}
