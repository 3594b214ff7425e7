//! IterMMPC: two filtering passes over the genome, then rounds of MMPC in small random groups.
//!
//! ```text
//! 1. keep the SNPs that are marginally dependent on status
//! 2. keep the most significant SNP, and those still dependent on status given it
//! 3. shuffle the survivors into groups of about group_size; run MMPC in each group
//! 4. repeat step 3 until a round removes less than the fraction tolerance
//! ```
//!
//! Optimizations:
//! 1. Steps 1 and 2 count the packed rows directly, and several selectors share step 1's pass.
//! 2. In step 3, a task repacks only its own groups, so that their bit planes stay in cache.
//! 3. Once the survivors fit in `MAX_CACHED_BLOCKS`, rounds reuse one set of bit planes.

use std::iter::once;

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::mmpc::{Candidate, Mmpc, MmpcOptions};
use crate::genotype::encoding::{StateSet, get_state};
use crate::genotype::hard_calls::HardCalls;
use crate::kernels::bit_planes::{BitPlanes, SnpVariable};
use crate::kernels::contingency::{CellMasks, ClassSets, GenotypeCounts};
use crate::kernels::{counts::select_by_counts, sample_layout::SampleLayout};
use crate::stats::independence::TestResult;
use crate::{error::Result, job::Job, random::create_rng};

/// A task repacks about this many blocks, which stay in cache while its groups are tested.
const BLOCKS_PER_TASK: usize = 1280;
/// The size limit of the bit planes that are reused across rounds: 16 MB.
const MAX_CACHED_BLOCKS: usize = 1 << 18;

/// The selected variables, and the number of candidates after each step of IterMMPC.
pub type Survivors<const N: usize> = (Vec<Candidate<N>>, Vec<usize>);

/// Gives a SNP's levels from its index and its counts in each stratum.
pub type Encoder<'a, const N: usize> =
    dyn Fn(usize, &[GenotypeCounts]) -> [StateSet; N] + Sync + 'a;

/// One search for each of `strata_sets`, such as the training sets of the folds.
pub struct MmpcSearch<'a> {
    pub genotypes: HardCalls<'a>,
    pub strata_sets: Vec<Vec<ClassSets>>,
    pub options: MmpcOptions,
    /// Search `i` uses `seed + i`.
    pub seed: u64,
}

impl MmpcSearch<'_> {
    pub fn run<const N: usize>(&self, job: &Job, encode: &Encoder<N>) -> Result<Vec<Survivors<N>>> {
        let Self { genotypes, strata_sets, options, seed } = self;
        let selectors = strata_sets.par_iter().map(|strata| {
            let mmpc = Mmpc::new::<N>(*options, genotypes.n_samples(), strata.len());
            MmpcSelector { job, genotypes, strata, layout: SampleLayout::new(strata), mmpc }
        });
        let (selectors, n_sets) = (selectors.collect::<Vec<_>>(), strata_sets.len());
        // Step 1: one pass counts the strata of all searches.
        let test_snp = |snp, mut tail: &[_], lists: &mut [Vec<_>]| {
            for (selector, survivors) in selectors.iter().zip(lists) {
                let counts;
                (counts, tail) = tail.split_at(selector.strata.len());
                let variable = SnpVariable { snp: snp as u32, levels: encode(snp, counts) };
                let result = selector.test_variable(&variable, counts);
                if !selector.mmpc.is_independent(&result) {
                    survivors.push(Candidate { variable, ln_p: result.ln_p(), slot: 0 });
                }
            }
        };
        let candidates = select_by_counts(job, genotypes, &strata_sets.concat(), n_sets, test_snp)?;
        let run_selector = |(i, list): (usize, _)| selectors[i].select_snps(list, seed + i as u64);
        candidates.into_par_iter().enumerate().with_max_len(1).map(run_selector).collect()
    }
}

struct MmpcSelector<'a, const N: usize> {
    job: &'a Job,
    genotypes: &'a HardCalls<'a>,
    strata: &'a [ClassSets],
    layout: SampleLayout,
    mmpc: Mmpc,
}

impl<const N: usize> MmpcSelector<'_, N> {
    /// Builds the bit planes of `candidates`, and sets each one's `slot`.
    fn build_planes(&self, candidates: &mut [Candidate<N>]) -> Result<BitPlanes<N>> {
        candidates.iter_mut().zip(0..).for_each(|(candidate, slot)| candidate.slot = slot);
        let variables: Vec<_> = candidates.iter().map(|candidate| candidate.variable).collect();
        BitPlanes::new(self.job, self.genotypes, &self.layout, &variables)
    }

    /// Runs plain MMPC, or else steps 2 to 4, whose survivors are in file order.
    fn select_snps(&self, mut candidates: Vec<Candidate<N>>, seed: u64) -> Result<Survivors<N>> {
        let MmpcOptions { group_size: Some(group_size), tolerance, .. } = self.mmpc.options else {
            let planes = self.build_planes(&mut candidates)?;
            let cells = &mut CellMasks::new(&self.layout, &planes);
            return Ok((self.mmpc.run(self.job, cells, once(&candidates[..]))?, Vec::new()));
        };
        let mut sizes = vec![candidates.len()];
        let mut candidates = self.filter_given_strongest(candidates)?;
        sizes.push(candidates.len());
        let mut rng = create_rng(seed, 0);
        // Cached planes are rebuilt whenever the number of candidates has halved.
        let (mut cache, mut repack_size) = (None, MAX_CACHED_BLOCKS / (N * self.layout.n_blocks()));
        while !candidates.is_empty() {
            let n_before = candidates.len();
            if n_before <= repack_size {
                (cache, repack_size) = (Some(self.build_planes(&mut candidates)?), n_before / 2);
            }
            candidates.shuffle(&mut rng);
            candidates = self.run_round(&candidates, cache.as_ref(), group_size)?;
            sizes.push(candidates.len());
            let n_removed = n_before - candidates.len();
            if n_removed == 0 || (n_removed as f64) < tolerance * n_before as f64 {
                break;
            }
        }
        candidates.sort_unstable_by_key(|candidate| candidate.variable.snp);
        Ok((candidates, sizes))
    }

    /// Step 2: tests every candidate given the one with the smallest p-value.
    fn filter_given_strongest(&self, candidates: Vec<Candidate<N>>) -> Result<Vec<Candidate<N>>> {
        let Some(top_hit) = candidates.iter().min_by(|a, b| a.ln_p.total_cmp(&b.ln_p)) else {
            return Ok(candidates);
        };
        let condition = top_hit.variable;
        let row = self.genotypes.row(condition.snp as usize);
        let filter_samples = |classes: &ClassSets, level: StateSet| {
            classes.each_ref().map(|set| set.filter(|i| level.contains(get_state(row, i))))
        };
        let split_stratum = |classes| condition.levels.map(|level| filter_samples(classes, level));
        let cells = self.strata.iter().flat_map(split_stratum);
        let rows = self.genotypes.to_stored_rows(candidates.iter().map(|c| c.variable.snp));
        let (view, cells) = (self.genotypes.with_rows(&rows), cells.collect::<Vec<_>>());
        let mut lists = select_by_counts(self.job, &view, &cells, 1, |index, counts, lists| {
            let candidate = candidates[index];
            let result = self.test_variable(&candidate.variable, counts);
            if candidate.variable == condition || !self.mmpc.is_independent(&result) {
                lists[0].push(candidate);
            }
        })?;
        Ok(lists.swap_remove(0))
    }

    /// Tests a variable from its SNP's counts in each cell of each stratum.
    #[inline(always)]
    fn test_variable(&self, variable: &SnpVariable<N>, cells: &[GenotypeCounts]) -> TestResult {
        let run_test = |table: &[[[u32; 2]; N]]| self.mmpc.test.run::<N>(table.as_flattened(), 1);
        let count_cell = |cell| variable.count_levels(cell);
        match cells {
            [cell] => run_test(&[count_cell(cell)]),
            [first, second] => run_test(&[count_cell(first), count_cell(second)]),
            _ => run_test(&cells.iter().map(count_cell).collect::<Vec<_>>()),
        }
    }

    /// Step 3: runs MMPC in consecutive groups of `candidates`.
    fn run_round(
        &self,
        candidates: &[Candidate<N>],
        cache: Option<&BitPlanes<N>>,
        group_size: usize,
    ) -> Result<Vec<Candidate<N>>> {
        // Group sizes differ by at most one, since a small last group has few conditioning sets.
        let n_groups = candidates.len().div_ceil(group_size);
        let get_start = |group: usize| group.min(n_groups) * candidates.len() / n_groups;
        let repack_size = (BLOCKS_PER_TASK / self.layout.n_blocks()).clamp(64, 320);
        let task_size = (if cache.is_some() { 128 } else { repack_size } / group_size).max(1);
        self.job.add_work(candidates.len());
        let tasks = (0..n_groups).into_par_iter().step_by(task_size).map(|first| {
            let (offset, end) = (get_start(first), get_start(first + task_size));
            let mut batch = candidates[offset..end].to_vec();
            let planes = match cache {
                Some(planes) => planes,
                None => &self.build_planes(&mut batch)?,
            };
            let get_group = |i| &batch[get_start(i) - offset..get_start(i + 1) - offset];
            self.job.advance(end - offset)?;
            let groups = (first..first + task_size).map(get_group);
            self.mmpc.run(self.job, &mut CellMasks::new(&self.layout, planes), groups)
        });
        Ok(tasks.collect::<Result<Vec<_>>>()?.concat())
    }
}
