//! A naive Bayes classifier that stores each sample's log-odds, so that evaluating a feature takes
//! one pass over the samples.
//!
//! ```text
//! find_top_k:
//!     compute an upper bound on every candidate's gain
//!     while candidates remain:
//!         compute the exact gains of the batch with the highest bounds; update the top k
//!         discard the candidates whose bound is below the k-th gain
//! ```
//!
//! Optimizations:
//! 1. The bounds leave only a few exact gains to compute. Batches grow fourfold if they do not.
//! 2. Sums of logarithms are computed as logarithms of products.
//! 3. Leave-one-out (LOO) log-odds have a closed form, so accuracy needs no refit.

use std::array::from_fn;

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::features::{FeatureSet, StepKind};
use super::gain_upper_bound::compute_upper_bounds;
use crate::error::Result;
use crate::kernels::{log_product::sum_log_factors, sample_layout::Segment};
use crate::simd::block::for_each_bit;
use crate::stats::naive_bayes::Smoothing;

const BLOCKS_PER_TASK: usize = 128;
/// The maximum by which rounding error can put a gain above its upper bound.
const BOUND_TOLERANCE: f64 = 1e-7;

/// A feature index, and the change in score from adding or removing it.
type Gain = (usize, f64);

/// A feature added or removed, and the classifier's state after that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SearchStep {
    pub feature: usize,
    pub is_added: bool,
    pub score: f64,
    pub accuracy: f64,
    /// The feature's log-odds weight for a new sample in each genotype state.
    pub weights: [f64; 4],
}

pub struct NaiveBayes<'a, const N: usize> {
    features: &'a FeatureSet<'a, N>,
    /// The log-odds of each sample's true class, indexed by layout bit.
    pub margins: Vec<f64>,
    /// Leave-one-out margins. `None` with an offset, for which they have no closed form.
    loo_state: Option<(Smoothing, Vec<f64>)>,
    /// Each sample's posterior probability of the wrong class.
    error_probs: Vec<f64>,
    /// The sum of the log posteriors of the true classes.
    score: f64,
}

impl<'a, const N: usize> NaiveBayes<'a, N> {
    /// A classifier with no features. `offset`, a log-odds per stored sample, replaces the prior.
    pub fn new(features: &'a FeatureSet<N>, offset: Option<&[f64]>, smoothing: Smoothing) -> Self {
        let layout = features.layout;
        let error_probs = vec![0.0; layout.samples.len()];
        let (mut margins, mut loo_margins) = (error_probs.clone(), error_probs.clone());
        for segment in &layout.segments {
            let prior = features.compute_prior(segment.partition);
            for bit in segment.bits.clone() {
                let log_odds = offset.map_or(prior, |offset| offset[layout.samples[bit] as usize]);
                margins[bit] = StepKind::Add.sign(segment) * log_odds;
            }
            let prior = smoothing.compute_loo_prior(layout.class_sizes(), segment.class);
            loo_margins[segment.bits.clone()].fill(prior);
        }
        let loo_state = offset.is_none().then_some((smoothing, loo_margins));
        let mut classifier = Self { features, margins, loo_state, error_probs, score: 0.0 };
        classifier.update_posteriors();
        classifier
    }

    /// The leave-one-out margins by layout bit, or the training margins if there is an offset.
    pub fn loo_margins(&self) -> &[f64] {
        self.loo_state.as_ref().map_or(&self.margins, |(_, margins)| margins)
    }

    pub fn accuracy(&self) -> f64 {
        let [controls, cases] = self.features.layout.class_sizes();
        // Padding bits have a margin of zero, so they are not counted.
        let n_correct = self.loo_margins().iter().filter(|&&margin| margin > 1e-9).count();
        n_correct as f64 / f64::from(controls + cases)
    }

    /// Adds or removes feature `index`, and returns the resulting state.
    pub fn apply_step(&mut self, index: usize, kind: StepKind) -> SearchStep {
        let (features, feature) = (self.features, &self.features.entries[index]);
        let is_added = kind == StepKind::Add;
        let direction = if is_added { 1.0 } else { -1.0 };
        let add_weights = |segment: &Segment, weights: [f64; N], margins: &mut [f64]| {
            for (level, weight) in weights.into_iter().enumerate() {
                let plane = &features.planes.plane(index, level)[segment.blocks()];
                for_each_bit(plane, |bit| margins[segment.bits.start + bit] += weight);
            }
        };
        for segment in &features.layout.segments {
            let weights = features.get_weights(index, segment.partition);
            add_weights(segment, weights.map(|w| w * kind.sign(segment)), &mut self.margins);
            if let Some((smoothing, margins)) = &mut self.loo_state {
                let weights = smoothing.compute_loo_weights(&feature.table, segment.class);
                add_weights(segment, weights.map(|w| direction * w), margins);
            }
        }
        self.update_posteriors();
        let get_level = |state| features.variables[index].find_level(state);
        let weights = from_fn(|state| get_level(state).map_or(0.0, |level| feature.weights[level]));
        let (score, accuracy) = (self.score, self.accuracy());
        SearchStep { feature: index, is_added, score, accuracy, weights }
    }

    /// The `k` `candidates` with the largest gains, in descending order. Ties go to the lower
    /// index.
    pub fn find_top_k(&self, candidates: &[usize], kind: StepKind, k: usize) -> Result<Vec<Gain>> {
        let bounds = compute_upper_bounds(self.features, &self.error_probs, candidates, kind)?;
        let mut queue: Vec<_> = candidates.iter().copied().zip(bounds).collect();
        let mut top_k = Vec::new();
        let compare_gains = |a: &Gain, b: &Gain| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        // Compute exact gains in order of bound, until no pending candidate can enter `top_k`.
        let mut batch_size = k + 1;
        let min_len = BLOCKS_PER_TASK.div_ceil(self.features.layout.n_blocks());
        while !queue.is_empty() {
            batch_size = batch_size.min(queue.len());
            queue.select_nth_unstable_by(batch_size - 1, compare_gains);
            let batch = queue[..batch_size].par_iter().with_min_len(min_len);
            let gains = batch.map(|&(feature, _)| {
                self.features.job.check_cancelled()?;
                Ok((feature, self.compute_gain(feature, kind)))
            });
            top_k.extend(gains.collect::<Result<Vec<_>>>()?);
            top_k.sort_unstable_by(compare_gains);
            top_k.truncate(k);
            let threshold = top_k[top_k.len() - 1].1 - BOUND_TOLERANCE;
            queue.drain(..batch_size);
            queue.retain(|&(_, bound)| bound >= threshold);
            batch_size *= 4;
        }
        Ok(top_k)
    }

    /// The exact change in score. Adding `w` to a sample's margin divides the posterior of its true
    /// class by `1 + error_prob (exp(-w) - 1)`.
    fn compute_gain(&self, index: usize, kind: StepKind) -> f64 {
        let Self { features, error_probs, .. } = self;
        let planes = from_fn(|level| features.planes.plane(index, level));
        let losses = features.layout.segments.iter().map(|segment| {
            let weights = features.get_weights(index, segment.partition);
            let slopes = weights.map(|weight| (-kind.sign(segment) * weight).exp_m1());
            let blocks = segment.blocks();
            dispatch!(features.job.level, simd => sum_log_factors(simd, planes, blocks, error_probs, slopes))
        });
        -losses.sum::<f64>()
    }

    fn update_posteriors(&mut self) {
        self.score = 0.0;
        for segment in &self.features.layout.segments {
            let margins = self.margins[segment.bits.clone()].chunks(512);
            let error_probs = self.error_probs[segment.bits.clone()].chunks_mut(512);
            for (margins, error_probs) in margins.zip(error_probs) {
                // Each factor is at most 2, so a product of 512 cannot overflow.
                let mut product = 1.0;
                for (&margin, error_prob) in margins.iter().zip(error_probs) {
                    let odds = (-margin.abs()).exp();
                    *error_prob = if margin < 0.0 { 1.0 } else { odds } / (1.0 + odds);
                    self.score += margin.min(0.0);
                    product *= 1.0 + odds;
                }
                self.score -= f64::ln(product);
            }
        }
    }
}
