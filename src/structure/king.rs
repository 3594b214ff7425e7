//! The between-family KING-robust kinship estimator (Manichaikul et al., 2010), as in PLINK 2.

use rayon::prelude::*;

use crate::genotype::hard_calls::HardCallMatrix;
use crate::kernels::counts::map_state_counts;
use crate::kernels::ibs_counts::{IbsCounts, SampleBatch, map_pairs};
use crate::{error::Result, job::Job, require};

/// Samples per batch. Comparing two batches at a time bounds the memory of the counters.
const BATCH_SIZE: usize = 2048;

/// A table of this many pairs takes about 6 GB.
const MAX_PAIRS: usize = 50_000_000;
const PAIR_LIMIT_ERROR: &str =
    "threshold: expected one, such as 0.0884, that leaves up to 50,000,000 pairs, found more";

/// Two indices into the sample lists, and the IBS counts of those samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SamplePair {
    pub indices: [u32; 2],
    pub ibs: IbsCounts,
}

/// The kinship coefficient, or NaN if either sample has no heterozygous call.
#[inline(always)]
pub fn estimate_kinship(ibs: &IbsCounts) -> f64 {
    estimate_with_hets(ibs, ibs.n_hets[0].min(ibs.n_hets[1]).into())
}

/// Computes `1/2 - (4 * IBS0 + IBS1) / (4 * n_hets)`, or NaN unless `n_hets` is positive.
#[inline(always)]
pub fn estimate_with_hets(ibs: &IbsCounts, n_hets: f64) -> f64 {
    let [first, second] = ibs.n_hets.map(f64::from);
    let ibs1 = first + second - 2.0 * f64::from(ibs.hethet);
    let distance = 4.0 * f64::from(ibs.ibs0) + ibs1;
    if n_hets > 0.0 { 0.5 - distance / (4.0 * n_hets) } else { f64::NAN }
}

/// Finds the pairs with kinship of at least `threshold` (`None`: all pairs), sorted by index.
///
/// The pairs are within `matrix`, or between it and `other`: a second study with the same SNPs,
/// and a flag for each SNP whose a1 and a2 are swapped.
///
/// ```text
/// for each pair of batches: count IBS for all their pairs; keep those that reach threshold
/// ```
///
/// Optimizations:
/// 1. Within one study, only the lower triangle of batch pairs is computed.
pub fn find_pairs(
    job: &Job,
    matrix: &HardCallMatrix,
    other: Option<(&HardCallMatrix, &[bool])>,
    threshold: Option<f64>,
) -> Result<Vec<SamplePair>> {
    let (HardCallMatrix { genotypes, samples }, n_snps) = (matrix, matrix.genotypes.n_snps());
    let n_others = other.map_or(samples.len() / 2, |(other, _)| other.samples.len());
    require!(threshold.is_some() || samples.len() * n_others <= MAX_PAIRS, "{PAIR_LIMIT_ERROR}");
    let n_batches = samples.len().div_ceil(BATCH_SIZE);
    job.add_work(match other {
        Some(_) => n_snps * n_batches * n_others.div_ceil(BATCH_SIZE),
        None => n_snps * (n_batches * (n_batches + 1) / 2),
    });
    let find_minor_state = |snp, counts| matrix.find_minor_state(snp, &counts) as u8;
    let states = map_state_counts(job, matrix, find_minor_state)?;
    let study = SampleBatch { genotypes, samples, minor_states: &states };
    let mut other_study = study;
    let swapped_states: Vec<u8>;
    if let Some((HardCallMatrix { genotypes, samples }, is_swapped)) = other {
        let is_aligned = genotypes.n_snps() == n_snps && is_swapped.len() == n_snps;
        require!(is_aligned, "other: expected {n_snps} SNPs and as many swapped flags");
        let swap_state = |snp: usize| if is_swapped[snp] { 2 - states[snp] } else { states[snp] };
        swapped_states = (0..n_snps).map(swap_state).collect();
        other_study = SampleBatch { genotypes, samples, minor_states: &swapped_states };
    }

    let (is_within, mut pairs) = (other.is_none(), Vec::new());
    for (batch, samples) in samples.chunks(BATCH_SIZE).enumerate() {
        let targets = other_study.samples.chunks(BATCH_SIZE).enumerate();
        for (other_batch, targets) in targets.take(if is_within { batch + 1 } else { usize::MAX }) {
            let second = SampleBatch { samples: targets, ..other_study };
            let second = (!is_within || other_batch != batch).then_some(second);
            let first = SampleBatch { samples, ..study };
            pairs.append(&mut map_pairs(job, first, second, |i, j, ibs| {
                let indices =
                    [batch * BATCH_SIZE + i, other_batch * BATCH_SIZE + j].map(|i| i as u32);
                let is_kept = threshold.is_none_or(|cutoff| estimate_kinship(&ibs) >= cutoff);
                is_kept.then(|| SamplePair { indices, ibs }.sort_indices(is_within))
            })?);
            require!(pairs.len() <= MAX_PAIRS, "{PAIR_LIMIT_ERROR}");
        }
    }
    pairs.par_sort_unstable_by_key(|pair| pair.indices);
    Ok(pairs)
}

impl SamplePair {
    /// Puts the lower index first if `is_within`, that is, if both samples are from one study.
    pub fn sort_indices(mut self, is_within: bool) -> Self {
        if is_within && self.indices[0] > self.indices[1] {
            self.indices.reverse();
            self.ibs.n_hets.reverse();
        }
        self
    }
}
