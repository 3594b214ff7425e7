//! Max-Min Parents and Children (MMPC): selects the variables that no set of up to `max_k` others
//! makes independent of status.
//!
//! ```text
//! forward, while candidates remain:
//!     select the candidate whose maximum p-value is smallest
//!     for each set of up to max_k selected variables that contains it:
//!         test every candidate given the set; drop it if p > alpha, else update its maximum
//! backward, in order of selection:
//!     remove a variable if it is independent of status given a set of selected variables
//! ```
//!
//! Optimizations:
//! 1. Statistics are compared with critical values. A p-value is computed only for a new minimum.
//! 2. Vectorized lower bounds on the statistics rule out most exact tests.
//! 3. The forward phase's tables also give the backward phase's tests, which need no counting.
//! 4. Conditioning sets are processed in batches, and the next group's planes are prefetched.

use fearless_simd::{dispatch, prelude::*};

use crate::kernels::{bit_planes::SnpVariable, contingency::CellMasks};
use crate::stats::independence::{IndependenceTest, TestResult};
use crate::stats::{chi2::find_critical_value, independence::lower_bound::LowerBounds};
use crate::{error::Result, job::Job};

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct MmpcOptions {
    pub alpha: f64,
    /// The size of the largest conditioning set.
    pub max_k: usize,
    /// Use Pearson's chi-square instead of G².
    pub is_pearson: bool,
    /// The size of IterMMPC's groups. `None` runs plain MMPC.
    pub group_size: Option<usize>,
    /// IterMMPC stops after a round that removes no candidate, or less than this fraction of them.
    pub tolerance: f64,
}

/// A variable that is marginally dependent on status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate<const N: usize> {
    pub variable: SnpVariable<N>,
    /// Log p-value of the marginal test.
    pub ln_p: f64,
    /// Its index in the planes that were most recently built.
    pub slot: u32,
}

/// An independence test with its critical values at `alpha`.
pub struct Mmpc {
    pub test: IndependenceTest,
    /// Indexed by degrees of freedom.
    critical_values: Vec<f64>,
    pub options: MmpcOptions,
}

/// A candidate in the forward phase.
#[derive(Clone, Copy)]
struct ActiveCandidate {
    /// Its index in its group. `slot` is its index in the planes.
    group_index: usize,
    slot: usize,
    snp: u32,
    /// The maximum log p-value over the tests so far.
    ln_p: f64,
    /// The minimum statistic so far at 1 to 4 df. Only a new minimum can increase `ln_p`.
    min_stats: [f64; 4],
    is_dropped: bool,
}

/// Conditioning sets per batch. The CPU overlaps the work on the tables of a batch.
const SET_BATCH_SIZE: usize = 8;

#[derive(Default)]
struct MmpcScratch {
    /// The slots of the batch's conditioning sets, concatenated.
    sets: Vec<usize>,
    /// The active candidates' indices in the planes.
    slots: Vec<usize>,
    tables: Vec<[u32; 2]>,
    bounds: LowerBounds,
    active_set: Vec<ActiveCandidate>,
    selected_set: Vec<ActiveCandidate>,
    /// `(slot, set)`: `slot` is independent of status given the other members of `set`.
    separators: Vec<(usize, Vec<usize>)>,
}

impl Mmpc {
    pub fn new<const N: usize>(options: MmpcOptions, n_samples: usize, n_strata: usize) -> Self {
        let test = IndependenceTest::new(options.is_pearson, n_samples, n_strata);
        let max_df = (N.pow(options.max_k as u32) * (N - 1)) as u32;
        let dfs = 0..=max_df.max(N as u32 * N as u32);
        let critical_values = dfs.map(|df| find_critical_value(options.alpha, df)).collect();
        Self { test, critical_values, options }
    }

    #[inline(always)]
    pub fn is_independent(&self, result: &TestResult) -> bool {
        !result.is_skipped
            && (result.df == 0 || result.statistic < self.critical_values[result.df as usize])
    }

    /// Runs MMPC in each group, and concatenates the selected variables in order of selection.
    pub fn run<'a, const N: usize>(
        &self,
        job: &Job,
        cells: &mut CellMasks<N>,
        groups: impl Iterator<Item = &'a [Candidate<N>]>,
    ) -> Result<Vec<Candidate<N>>> {
        let (mut survivors, mut scratch) = (Vec::new(), MmpcScratch::default());
        let mut groups = groups.peekable();
        while let Some(group) = groups.next() {
            for next_candidate in groups.peek().copied().unwrap_or_default() {
                cells.planes.prefetch(next_candidate.slot as usize);
            }
            scratch.active_set.extend((0..).zip(group).map(|(i, candidate)| ActiveCandidate {
                group_index: i,
                slot: candidate.slot as usize,
                snp: candidate.variable.snp,
                ln_p: candidate.ln_p,
                min_stats: [f64::INFINITY; 4],
                is_dropped: false,
            }));
            dispatch!(job.level, simd => self.grow_set(simd, job, cells, &mut scratch))?;
            shrink_set(&mut scratch.selected_set, &scratch.separators);
            survivors.extend(scratch.selected_set.drain(..).map(|entry| group[entry.group_index]));
            scratch.separators.clear();
        }
        Ok(survivors)
    }

    /// The forward phase: moves candidates from `active_set` to `selected_set` until none is left.
    #[inline(always)]
    fn grow_set<S: Simd, const N: usize>(
        &self,
        simd: S,
        job: &Job,
        cells: &mut CellMasks<N>,
        scratch: &mut MmpcScratch,
    ) -> Result<()> {
        let mut subset = Vec::new();
        while let Some(top_index) = find_min_p(&scratch.active_set) {
            let top_candidate = scratch.active_set.swap_remove(top_index);
            // Sets without `top_candidate` were tested in earlier iterations.
            for n_others in 0..self.options.max_k.min(scratch.selected_set.len() + 1) {
                subset.clear();
                subset.extend(0..n_others);
                let mut has_next = true;
                while has_next && !scratch.active_set.is_empty() {
                    scratch.sets.clear();
                    while has_next && scratch.sets.len() < SET_BATCH_SIZE * (n_others + 1) {
                        scratch.sets.extend(subset.iter().map(|&i| scratch.selected_set[i].slot));
                        scratch.sets.push(top_candidate.slot);
                        has_next = advance_combination(&mut subset, scratch.selected_set.len());
                    }
                    let n_rows = self.count_tables(simd, cells, n_others + 1, scratch);
                    self.test_tables::<N>(n_others + 1, n_rows, scratch);
                    job.check_cancelled()?;
                }
            }
            scratch.selected_set.push(top_candidate);
        }
        Ok(())
    }

    /// Computes the contingency table and lower bounds of each active candidate given each set of
    /// `size` variables. Returns the number of rows per table.
    #[inline(always)]
    fn count_tables<S: Simd, const N: usize>(
        &self,
        simd: S,
        cells: &mut CellMasks<N>,
        size: usize,
        MmpcScratch { sets, slots, tables, bounds, active_set, .. }: &mut MmpcScratch,
    ) -> usize {
        slots.clear();
        slots.extend(active_set.iter().map(|candidate| candidate.slot));
        let n_rows = self.test.n_strata * N.pow(size as u32 + 1);
        let n_tables = sets.len() / size * active_set.len();
        tables.resize(tables.len().max(n_tables * n_rows), [0; 2]);
        for (i, set) in sets.chunks(size).enumerate() {
            cells.fill(simd, set);
            cells.count_tables(simd, slots, &mut tables[i * active_set.len() * n_rows..]);
        }
        bounds.fill::<S, N>(simd, &self.test, &tables[..n_tables * n_rows], n_rows);
        n_rows
    }

    /// Drops the active candidates that are independent of status given a set. Each table is also
    /// used to test the members of its set, which fills `separators` for the backward phase.
    #[inline(always)]
    fn test_tables<const N: usize>(
        &self,
        size: usize,
        n_rows: usize,
        MmpcScratch { sets, tables, bounds, active_set, separators, .. }: &mut MmpcScratch,
    ) {
        let get_table = |i: usize| &tables[i * n_rows..][..n_rows];
        // The critical value at `max_df` is an upper bound for tests with fewer df.
        let (n_active, max_df) = (active_set.len(), N.pow(size as u32) * (N - 1));
        let critical_value = self.critical_values[max_df];
        // The bounds for x, the candidate, which is the first axis of each table.
        let x_bounds = bounds.get(0);
        for (first, candidate) in active_set.iter_mut().enumerate() {
            // Run the test with the lowest bound first, since its result excludes most others.
            let indices = (first..x_bounds.len()).step_by(n_active);
            let get_min_index = |i: usize, j: usize| if x_bounds[j] < x_bounds[i] { j } else { i };
            let min_index = indices.clone().fold(first, get_min_index);
            for i in std::iter::once(min_index).chain(indices.filter(|&i| i != min_index)) {
                let minimum = candidate.min_stats.get(max_df - 1).copied().unwrap_or(f64::INFINITY);
                if f64::from(x_bounds[min_index]) >= minimum || candidate.is_dropped {
                    break;
                } else if f64::from(x_bounds[i]) < minimum {
                    let result = self.test.run::<N>(get_table(i), 1);
                    candidate.is_dropped = self.is_independent(&result);
                    candidate.update_max_p(&result);
                }
            }
        }
        for axis in 1..=size {
            for (i, &bound) in bounds.get(axis).iter().enumerate() {
                if f64::from(bound) < critical_value {
                    let set = &sets[i / n_active * size..][..size];
                    let candidate = active_set[i % n_active];
                    let (table, stride) = (get_table(i), N.pow(axis as u32));
                    if !candidate.is_dropped
                        && self.is_independent(&self.test.run::<N>(table, stride))
                    {
                        separators.push((set[size - axis], [set, &[candidate.slot]].concat()));
                    }
                }
            }
        }
        active_set.retain(|candidate| !candidate.is_dropped);
    }
}

impl ActiveCandidate {
    #[inline(always)]
    fn update_max_p(&mut self, result: &TestResult) {
        if result.is_skipped || self.is_dropped {
            return;
        }
        if let Some(minimum) = self.min_stats.get_mut(result.df as usize - 1) {
            if result.statistic >= *minimum {
                return;
            }
            *minimum = result.statistic;
        }
        self.ln_p = self.ln_p.max(result.ln_p());
    }
}

/// The index of the smallest p-value. Ties go to the first SNP in file order.
fn find_min_p(active_set: &[ActiveCandidate]) -> Option<usize> {
    let entries = active_set.iter().enumerate();
    let min = entries.min_by(|(_, a), (_, b)| a.ln_p.total_cmp(&b.ln_p).then(a.snp.cmp(&b.snp)));
    min.map(|(i, _)| i)
}

/// The backward phase: removes, in order, each variable with a separating set still selected.
fn shrink_set(selected_set: &mut Vec<ActiveCandidate>, separators: &[(usize, Vec<usize>)]) {
    let mut i = 0;
    while let Some(variable) = selected_set.get(i) {
        let is_selected = |&slot: &usize| selected_set.iter().any(|other| other.slot == slot);
        let mut sets = separators.iter().filter(|(slot, _)| *slot == variable.slot);
        if sets.any(|(_, set)| set.iter().all(is_selected)) {
            selected_set.remove(i);
        } else {
            i += 1;
        }
    }
}

/// Advances ascending `indices` to the next combination of `0..n`. Returns false after the last.
fn advance_combination(indices: &mut [usize], n: usize) -> bool {
    let size = indices.len();
    let Some(pivot) = (0..size).rfind(|&i| indices[i] + size - i < n) else { return false };
    let first = indices[pivot] + 1;
    indices[pivot..].iter_mut().zip(first..).for_each(|(index, value)| *index = value);
    true
}
