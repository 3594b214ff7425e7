//! Finds duplicates and first-degree relatives at any sample size, from a few thousand common SNPs.
//!
//! Close relatives are rarely opposite homozygotes (IBS0).
//!
//! ```text
//! sort the samples by missing calls, descending
//! for each query sample, for each block of 512 later samples:
//!     candidates = the samples that pass the IBS0 prefilter
//!     keep each candidate whose KING kinship exceeds the threshold and the noise floor
//!     tighten the query's IBS0 limit if too many candidates were rejected
//! ```
//!
//! Optimizations:
//! 1. The prefilter discards nearly every unrelated pair, at about one CPU cycle per pair.
//! 2. A budget of false positives per query bounds the number of exact comparisons.
//! 3. A task runs all its queries against one block before the next, so the rows stay in cache.
//! 4. `MAX_RELATIVES` bounds the output for large families.

use fearless_simd::{Simd, dispatch};
use rayon::prelude::*;

use super::king::{SamplePair, estimate_with_hets};
use crate::genotype::{encoding::StateSet, hard_calls::HardCallMatrix};
use crate::kernels::bit_planes::{BitPlanes, SnpVariable};
use crate::kernels::counts::{compute_maf, map_state_counts};
use crate::kernels::ibs0_prefilter::{HomozygoteRows, MAX_SNPS, STAGE_ROWS, SampleBits, ZERO_ROW};
use crate::kernels::ibs0_prefilter::{count_sample_blocks, fill_sample_bits};
use crate::kernels::sample_layout::SampleLayout;
use crate::kernels::{ibs_counts::IbsCounts, missing_counts::MissingCounter};
use crate::simd::bit_sliced_counter::GROUP_SIZE;
use crate::simd::block::{BLOCK_BITS, Block, for_each_bit};
use crate::stats::chi2::find_critical_value;
use crate::{error::Result, job::Job, require};

const BATCH_SIZE: usize = 64 * BLOCK_BITS;
const SAMPLES_PER_TASK: usize = 512;

/// The prefilter passes pairs with up to this multiple of the IBS0 count of unrelated samples.
/// Siblings average 0.25, and half siblings 0.5.
const MAX_IBS0_RATIO: f64 = 0.5;

/// False-positive candidates allowed, over all queries, before IBS0 limits are tightened.
/// This covers every pair of up to 4,000 samples.
const FALSE_POSITIVE_BUDGET: usize = 16_000_000;
/// A query's false-positive budget after its IBS0 limit is tightened.
const RESET_BUDGET: usize = 16;

/// The standard error of an unrelated pair's kinship is at most this value over `sqrt(n_hets)`.
const STANDARD_ERROR_SCALE: f64 = 0.45;

/// The lower bound on a sample's heterozygote count, as a fraction of the Hardy-Weinberg
/// expectation. Inbred lines have no heterozygotes, and their duplicates must still be found.
const MIN_HET_FRACTION: f64 = 0.5;

/// The expected number of unrelated pairs per study that exceed the noise floor.
const EXPECTED_FALSE_PAIRS: f64 = 0.05;

/// A query with this many pairs accepts only duplicates, and with twice as many accepts none.
/// A clique then stays connected without an edge for every pair.
const MAX_RELATIVES: usize = 256;
const DUPLICATE_KINSHIP: f64 = 0.354;

pub struct CloseRelatives {
    pub pairs: Vec<SamplePair>,
    pub kinship: Vec<f64>,
    /// For each sample, the kinship that sampling error alone could give it with another sample.
    pub noise_floors: Vec<f64>,
}

/// Finds the pairs whose kinship exceeds both `threshold` and the noise floor, sorted by index.
pub fn find_pairs(job: &Job, matrix: &HardCallMatrix, threshold: f64) -> Result<CloseRelatives> {
    let HardCallMatrix { genotypes, samples } = matrix;
    let (n_samples, n_snps) = (samples.len(), genotypes.n_snps());
    require!((1..=MAX_SNPS).contains(&n_snps), "expected 1 to {MAX_SNPS} SNPs, found {n_snps}");
    require!(n_samples > 0, "samples: expected at least one, found none");
    let counts = map_state_counts(job, matrix, |_, counts| counts)?;
    let find_minor_state = |snp| matrix.find_minor_state(snp, &counts[snp]) as u8;
    let minor_states: Vec<_> = (0..n_snps).map(find_minor_state).collect();
    let search = RelativeSearch::new(n_samples, threshold, &counts, &minor_states);
    let carriers = minor_states.iter().zip(0..).map(|(&minor, snp)| SnpVariable {
        snp,
        levels: [2 - minor, minor].map(|state| StateSet(1 << state | 0b10)),
    });
    let carriers: Vec<_> = carriers.collect();

    // A missing call is never IBS0, so the sample with more missing calls must be the query.
    let mut missing_counter = MissingCounter::new(genotypes);
    missing_counter.add_snps(job, genotypes, 0..n_snps);
    let n_missing = missing_counter.read_counts(job);
    let mut order: Vec<u32> = (0..n_samples as u32).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(n_missing[samples[index as usize] as usize]));

    let stride = count_sample_blocks(n_snps);
    let mut bits = vec![Block::default(); n_samples * stride];
    let budget = FALSE_POSITIVE_BUDGET / n_samples;
    let state = QueryState { pairs: Vec::new(), ibs0_ratio: MAX_IBS0_RATIO, budget };
    let mut states = vec![state; n_samples];
    job.add_work((0..n_samples).step_by(BATCH_SIZE).map(|i| n_samples.min(i + BATCH_SIZE)).sum());
    for (batch, indices) in order.chunks(BATCH_SIZE).enumerate() {
        let subset: Vec<_> = indices.iter().map(|&index| samples[index as usize]).collect();
        let planes = BitPlanes::new(job, genotypes, &SampleLayout::new(&[[subset]]), &carriers)?;
        let (start, end) = (batch * BATCH_SIZE, batch * BATCH_SIZE + indices.len());
        let blocks = bits[start * stride..end * stride].par_chunks_mut(BLOCK_BITS * stride);
        let blocks = blocks.enumerate().map(|(block, bits)| {
            dispatch!(job.level, simd => fill_sample_bits(simd, &planes, n_snps, block, bits));
            (start + block * BLOCK_BITS, HomozygoteRows::new(&planes, n_snps, block))
        });
        let blocks: Vec<_> = blocks.collect();
        let tasks = states[..end].par_chunks_mut(SAMPLES_PER_TASK).enumerate();
        tasks.try_for_each(|(task, states)| {
            let first = task * SAMPLES_PER_TASK;
            dispatch!(job.level, simd => search.match_queries(simd, job, &bits, &blocks, first, states))?;
            job.advance(states.len())
        })?;
    }

    let mut noise_floors = vec![0.0; n_samples];
    dispatch!(job.level, simd => for (sample, &index) in bits.chunks(stride).zip(&order) {
        let sample = SampleBits(sample);
        noise_floors[index as usize] = search.compute_floor(&sample.count_ibs(simd, sample));
    });
    let pairs = states.into_iter().flat_map(|state| state.pairs).map(|pair| {
        SamplePair { indices: pair.indices.map(|i| order[i as usize]), ..pair }.sort_indices(true)
    });
    let mut pairs: Vec<_> = pairs.collect();
    pairs.sort_unstable_by_key(|pair| pair.indices);
    let kinship = pairs.iter().map(|pair| search.estimate_kinship(&pair.ibs)).collect();
    Ok(CloseRelatives { pairs, kinship, noise_floors })
}

/// The pairs found for one query sample, and its adaptive IBS0 limit.
#[derive(Clone)]
struct QueryState {
    pairs: Vec<SamplePair>,
    ibs0_ratio: f64,
    /// The remaining false-positive candidates before `ibs0_ratio` is reduced.
    budget: usize,
}

/// A query's prefilter row indices, and an unrelated sample's expected IBS0 count after each stage.
struct Ibs0Query {
    indices: Vec<u16>,
    expected_counts: Vec<f64>,
}

struct RelativeSearch {
    n_snps: usize,
    threshold: f64,
    /// The fraction of samples set in each row of [`HomozygoteRows`].
    frequencies: Vec<f64>,
    /// The lower bound on heterozygotes per called SNP.
    min_het_rate: f64,
    /// The noise floor, in standard errors.
    z: f64,
}

impl RelativeSearch {
    fn new(n_samples: usize, threshold: f64, counts: &[[u32; 4]], minor_states: &[u8]) -> Self {
        let (n, n_snps) = (n_samples as f64, counts.len());
        let get_frequency = |snp: usize, state: u8| f64::from(counts[snp][usize::from(state)]) / n;
        let major_frequencies = (0..n_snps).map(|snp| get_frequency(snp, 2 - minor_states[snp]));
        let minor_frequencies = (0..n_snps).map(|snp| get_frequency(snp, minor_states[snp]));
        let frequencies = major_frequencies.chain(minor_frequencies).collect();
        let z = find_critical_value(2.0 * EXPECTED_FALSE_PAIRS / (n * n / 2.0), 1).sqrt();
        let het_rates = counts.iter().map(|counts| {
            let frequency = compute_maf(*counts);
            2.0 * frequency * (1.0 - frequency)
        });
        let min_het_rate = MIN_HET_FRACTION * het_rates.sum::<f64>() / n_snps as f64;
        Self { n_snps, threshold, frequencies, min_het_rate, z }
    }

    /// The smaller heterozygote count of the pair, raised to the bound that `min_het_rate` sets.
    #[inline(always)]
    fn clamp_het_count(&self, ibs: &IbsCounts) -> f64 {
        let n_hets = ibs.n_hets[0].min(ibs.n_hets[1]);
        f64::from(n_hets).max(self.min_het_rate * f64::from(ibs.n_called))
    }

    #[inline(always)]
    fn estimate_kinship(&self, ibs: &IbsCounts) -> f64 {
        estimate_with_hets(ibs, self.clamp_het_count(ibs))
    }

    /// The noise floor: `z` standard errors of the kinship of an unrelated pair with these counts.
    #[inline(always)]
    fn compute_floor(&self, ibs: &IbsCounts) -> f64 {
        self.z * STANDARD_ERROR_SCALE / self.clamp_het_count(ibs).sqrt()
    }

    /// Returns `None` if `sample` has so few calls that even a duplicate is below the noise floor.
    #[inline(always)]
    fn build_query<S: Simd>(&self, simd: S, sample: SampleBits) -> Option<Ibs0Query> {
        if self.compute_floor(&sample.count_ibs(simd, sample)) >= 0.5 {
            return None;
        }
        let mut indices = sample.list_ibs0_rows(simd, self.n_snps);
        let running_sums = indices.chunks(STAGE_ROWS).scan(0.0, |sum, stage| {
            *sum += stage.iter().map(|&row| self.frequencies[usize::from(row)]).sum::<f64>();
            Some(*sum)
        });
        let expected_counts = running_sums.collect();
        indices.resize(indices.len().next_multiple_of(GROUP_SIZE), ZERO_ROW);
        Some(Ibs0Query { indices, expected_counts })
    }

    /// Adds to `states`, which belong to the samples from index `first` on, their pairs with later
    /// samples in `blocks`.
    #[inline(always)]
    fn match_queries<S: Simd>(
        &self,
        simd: S,
        job: &Job,
        bits: &[Block],
        blocks: &[(usize, HomozygoteRows)],
        first: usize,
        states: &mut [QueryState],
    ) -> Result<()> {
        let stride = count_sample_blocks(self.n_snps);
        let get_bits = |i: usize| SampleBits(&bits[i * stride..][..stride]);
        let mut queries = Vec::with_capacity(states.len());
        for i in first..first + states.len() {
            queries.push(self.build_query(simd, get_bits(i)));
        }
        for (start, rows) in blocks.iter().filter(|(start, _)| start + BLOCK_BITS > first) {
            let end = BLOCK_BITS.min(bits.len() / stride - start);
            for ((i, query), state) in (first..).zip(&queries).zip(states.iter_mut()) {
                let is_active = state.pairs.len() < 2 * MAX_RELATIVES;
                let Some(query) = query.as_ref().filter(|_| is_active) else { continue };
                let targets = build_lane_mask((i + 1).saturating_sub(*start), end);
                let limits = query.expected_counts.iter().map(|&count| state.compute_limit(count));
                let mut n_rejected = 0;
                for_each_bit(
                    &[rows.filter_candidates(simd, &query.indices, limits, targets)],
                    #[inline(always)]
                    |lane| {
                        let ibs = get_bits(i).count_ibs(simd, get_bits(start + lane));
                        let is_full = state.pairs.len() >= MAX_RELATIVES;
                        let min_kinship = if is_full { DUPLICATE_KINSHIP } else { self.threshold };
                        if self.estimate_kinship(&ibs) > min_kinship.max(self.compute_floor(&ibs)) {
                            let indices = [i as u32, (start + lane) as u32];
                            state.pairs.push(SamplePair { indices, ibs });
                        } else {
                            n_rejected += 1;
                        }
                    },
                );
                state.update_budget(n_rejected);
            }
            job.check_cancelled()?;
        }
        Ok(())
    }
}

impl QueryState {
    /// The largest IBS0 count that passes: two Poisson standard deviations above a relative's mean.
    #[inline(always)]
    fn compute_limit(&self, expected_count: f64) -> usize {
        let mean = self.ibs0_ratio * expected_count;
        (mean + 2.0 * mean.sqrt()) as usize
    }

    /// Allows one false-positive candidate per block before tightening the IBS0 limit. More pass
    /// when SNPs are few or the query's ancestry is rare in the study, and comparing them all
    /// exactly would take far longer than the prefilter.
    #[inline(always)]
    fn update_budget(&mut self, n_rejected: usize) {
        self.budget = (self.budget + 1).checked_sub(n_rejected).unwrap_or_else(|| {
            self.ibs0_ratio *= 0.9;
            RESET_BUDGET
        });
    }
}

/// A block in which bits `start..end` are set.
#[inline(always)]
fn build_lane_mask(start: usize, end: usize) -> Block {
    let build_mask =
        |bit: usize, word: usize| u64::MAX.unbounded_shl(bit.saturating_sub(64 * word) as u32);
    Block(std::array::from_fn(|word| build_mask(start, word) & !build_mask(end, word)))
}
