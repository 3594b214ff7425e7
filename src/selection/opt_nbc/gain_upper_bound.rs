//! An upper bound on a feature's gain in score, cheap enough to compute for every candidate.
//!
//! Let `q` be a sample's posterior probability of the wrong class. Adding `w` to the log-odds of
//! its true class gains `-ln(1 + q (exp(-w) - 1))`, which is at most `q w - q (1 - q) (exp(-|w|) -
//! 1 + |w|)`. The bound is tight to second order.
//!
//! ```text
//! for each segment, feature and level, with w the level's weight:
//!     bound += w * sum(q) - bound_curvature(w) * sum(q (1 - q))    over the level's samples
//! add the maximum error from quantizing q
//! ```
//!
//! Optimizations:
//! 1. `q` and `q (1 - q)` are bit-sliced to 11 and 5 bits, so the sums are population counts.
//! 2. Samples are tiled, so that the bit slices stay in the L1 cache across a task's features.
//! 3. With no missing calls, the last level's sums are the totals minus the other levels'.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use rayon::prelude::*;

use super::features::{FeatureSet, StepKind};
use crate::error::Result;
use crate::kernels::sample_layout::Segment;
use crate::simd::bit_sliced_weights::BitSlicedWeights;
use crate::simd::block::{Block, prefetch_blocks};

const BLOCKS_PER_TASK: usize = 2048;

/// A tile's bit slices stay in the L1 cache while a task's features are summed.
const BLOCKS_PER_TILE: usize = 20;
const MIN_FEATURES_PER_TASK: usize = 64;
/// A tile's reads jump between planes, which the hardware prefetcher does not predict.
const PREFETCH_BLOCKS: usize = 24;

/// Each sample's `q` and `q (1 - q)`, rounded down.
struct QuantizedErrors(BitSlicedWeights<11>, BitSlicedWeights<5>);

impl QuantizedErrors {
    #[inline(always)]
    fn sum_plane<S: Simd>(&self, simd: S, plane: &[Block], blocks: &Range<usize>) -> [f64; 2] {
        [
            self.0.sum_masked(simd, plane, blocks.clone()),
            self.1.sum_masked(simd, plane, blocks.clone()),
        ]
    }
}

/// A segment's blocks in tiles, each with the sums of `q` and `q (1 - q)` over all its samples.
struct TiledSegment<'a, const N: usize> {
    features: &'a FeatureSet<'a, N>,
    errors: &'a QuantizedErrors,
    segment: &'a Segment,
    tiles: Vec<(Range<usize>, [f64; 2])>,
    rounding_loss: f64,
}

/// Bounds the gain of each of `candidates`. `error_probs` has each sample's `q`, by layout bit.
pub fn compute_upper_bounds<const N: usize>(
    features: &FeatureSet<N>,
    error_probs: &[f64],
    candidates: &[usize],
    kind: StepKind,
) -> Result<Vec<f64>> {
    let FeatureSet { job, layout, .. } = *features;
    let variances: Vec<_> = error_probs.iter().map(|q| q * (1.0 - q)).collect();
    let errors = &dispatch!(job.level, _ => {
        QuantizedErrors(BitSlicedWeights::new(error_probs), BitSlicedWeights::new(&variances))
    });
    let segments = layout.segments.iter().map(|segment| {
        let tiles = segment.blocks().step_by(BLOCKS_PER_TILE).map(|first| {
            let blocks = first..segment.blocks().end.min(first + BLOCKS_PER_TILE);
            let sums =
                dispatch!(job.level, simd => errors.sum_plane(simd, &layout.valid_mask, &blocks));
            (blocks, sums)
        });
        let tiles: Vec<_> = tiles.collect();
        let exact_sum: f64 = error_probs[segment.bits.clone()].iter().sum();
        let rounding_loss = exact_sum - tiles.iter().map(|(_, [q, _])| q).sum::<f64>();
        TiledSegment { features, errors, segment, tiles, rounding_loss }
    });
    let segments: Vec<_> = segments.collect();
    let task_size = BLOCKS_PER_TASK.div_ceil(layout.n_blocks()).max(MIN_FEATURES_PER_TASK);
    let mut bounds = vec![0.0; candidates.len()];
    let tasks = bounds.par_chunks_mut(task_size).zip(candidates.par_chunks(task_size));
    tasks.try_for_each(|(bounds, candidates)| {
        dispatch!(job.level, simd => for segment in &segments {
            segment.add_bounds(simd, bounds, candidates, kind);
        });
        job.check_cancelled()
    })?;
    Ok(bounds)
}

impl<const N: usize> TiledSegment<'_, N> {
    #[inline(always)]
    fn add_bounds<S: Simd>(&self, simd: S, bounds: &mut [f64], indices: &[usize], kind: StepKind) {
        let Self { features, errors, segment, .. } = *self;
        let (sign, planes) = (kind.sign(segment), &features.planes);
        for (tile, (blocks, totals)) in self.tiles.iter().enumerate() {
            let distance = PREFETCH_BLOCKS.div_ceil(blocks.len());
            for (i, (bound, &feature)) in bounds.iter_mut().zip(indices).enumerate() {
                let weights = features.get_weights(feature, segment.partition).map(|w| sign * w);
                let next_feature = indices.get(i + distance);
                let mut remainder = *totals;
                for (level, weight) in weights.into_iter().enumerate() {
                    let [q, variance] = if features.is_complete && level == N - 1 {
                        remainder
                    } else {
                        if let Some(&next) = next_feature {
                            prefetch_blocks(&planes.plane(next, level)[blocks.clone()]);
                        }
                        errors.sum_plane(simd, planes.plane(feature, level), blocks)
                    };
                    remainder = [remainder[0] - q, remainder[1] - variance];
                    *bound += weight * q - bound_curvature(weight) * variance;
                }
                if tile == 0 {
                    let sizes = features.entries[feature].table.map(|row| row[segment.class]);
                    *bound += self.bound_rounding_error(weights, sizes);
                }
            }
        }
    }

    /// The maximum by which quantization lowers the bound. A rare level has a large weight, but
    /// each of its samples loses less than `unit`, so the smaller of two bounds is used.
    #[inline(always)]
    fn bound_rounding_error(&self, weights: [f64; N], sizes: [u32; N]) -> f64 {
        let (mut max_weight, mut sample_bound) = (0.0, 0.0);
        for (weight, size) in weights.into_iter().zip(sizes) {
            let gain = if weight > 0.0 { weight } else { 0.0 };
            max_weight = if gain > max_weight { gain } else { max_weight };
            sample_bound += gain * f64::from(size) * self.errors.0.unit;
        }
        let segment_bound = max_weight * self.rounding_loss;
        if sample_bound < segment_bound { sample_bound } else { segment_bound }
    }
}

/// A close rational lower bound on `exp(-|w|) - 1 + |w|`.
#[inline(always)]
fn bound_curvature(weight: f64) -> f64 {
    weight * weight / (2.0 + 0.7 * weight.abs() + 0.1 * weight * weight)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::RngExt;

    use super::*;
    use crate::kernels::sample_layout::SampleLayout;
    use crate::random::create_rng;
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    proptest! {
        #![proptest_config(make_config(16))]
        #[test]
        fn upper_bounds_match_per_sample_sum_within_rounding(
            seed: u64,
            n in prop_oneof![draw_n_samples(), 25_000..45_000usize],
            n_partitions in 1..3usize,
            kind in prop::sample::select(vec![StepKind::Add, StepKind::Remove]),
        ) {
            let study = RandomStudy::new(seed, n, 8);
            let (layout, variables) = (SampleLayout::new(&study.split_samples(n_partitions)), study.draw_variables::<2>(seed));
            let (mut q, mut rng) = (vec![0.0; layout.samples.len()], create_rng(seed, 0));
            layout.iter_bits().for_each(|bit| q[bit] = rng.random());
            for job in create_jobs() {
                let features =
                    FeatureSet::new(&job, &study.genotypes(), &layout, true, &variables)?;
                let actual = compute_upper_bounds(&features, &q, &[0, 1, 2, 3, 4, 5, 6, 7], kind);
                for (feature, bound) in actual.unwrap().into_iter().enumerate() {
                    let (mut expected, mut tolerance) = (0.0, 1e-9);
                    for segment in &layout.segments {
                        for bit in segment.bits.clone() {
                            let state = study.states[feature][layout.samples[bit] as usize];
                            let weights = features.get_weights(feature, segment.partition);
                            let level = variables[feature].find_level(state);
                            let weight = level.map_or(0.0, |level| kind.sign(segment) * weights[level]);
                            expected += q[bit] * (weight - bound_curvature(weight) * (1.0 - q[bit]));
                            tolerance += (weights[0].abs() + weights[1].abs()) / 1000.0;
                            tolerance += bound_curvature(weight) / 100.0;
                        }
                    }
                    prop_assert!((-1e-9..tolerance).contains(&(bound - expected)), "{bound} {expected}");
                }
            }
        }
    }
}
