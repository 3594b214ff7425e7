//! Batches of conditional independence tests of a variable against status.
//!
//! ```text
//! for each batch of tests:
//!     repack the variables that it uses into bit planes
//!     for each test: intersect the conditioning variables' planes into cells,
//!         count the tested variable in each cell, and compute the statistic
//! ```
//!
//! Optimizations:
//! 1. A variable is repacked once per batch, however many tests use it.
//! 2. P-values are computed after the SIMD counting loop of each task.

use bytemuck::Zeroable;
use fearless_simd::dispatch;
use rayon::prelude::*;

use crate::genotype::hard_calls::HardCalls;
use crate::kernels::bit_planes::{BitPlanes, SnpVariable};
use crate::kernels::{contingency::CellMasks, sample_layout::SampleLayout};
use crate::stats::independence::{IndependenceTest, TestResult};
use crate::{error::Result, job::Job};

const BLOCKS_PER_TASK: usize = 1 << 13;

/// A batch ends when its bit planes reach 32 MB or it has `MAX_BATCH_TESTS` tests.
const MAX_BATCH_BLOCKS: usize = 1 << 19;
const MAX_BATCH_TESTS: usize = 1 << 18;

/// Marks a variable that is not in the current batch's planes.
const NO_SLOT: u32 = u32::MAX;

#[derive(Clone, Copy, Zeroable)]
pub struct CiTestRow {
    pub result: TestResult,
    pub ln_p: f64,
}

/// Runs `tests`, each `width` indices into `variables`: the tested one, then its conditioning set.
pub fn run_tests(
    job: &Job,
    genotypes: &HardCalls,
    layout: &SampleLayout,
    variables: &[SnpVariable<2>],
    (tests, width): (&[usize], usize),
    is_pearson: bool,
) -> Result<Vec<CiTestRow>> {
    let test = IndependenceTest::new(is_pearson, genotypes.n_samples(), layout.n_partitions());
    let mut results: Vec<CiTestRow> = bytemuck::zeroed_vec(tests.len() / width);
    let (mut slots, mut start) = (vec![NO_SLOT; variables.len()], 0);
    let task_size = BLOCKS_PER_TASK.div_ceil(layout.n_blocks());
    job.add_work(results.len());
    while start < results.len() {
        let (mut batch, mut end) = (Vec::new(), start);
        while end < results.len().min(start + MAX_BATCH_TESTS)
            && 2 * batch.len() * layout.n_blocks() < MAX_BATCH_BLOCKS
        {
            for &index in &tests[end * width..][..width] {
                if slots[index] == NO_SLOT {
                    slots[index] = batch.len() as u32;
                    batch.push(index);
                }
            }
            end += 1;
        }
        let batch_variables: Vec<_> = batch.iter().map(|&index| variables[index]).collect();
        let planes = BitPlanes::new(job, genotypes, layout, &batch_variables)?;
        let tasks = results[start..end].par_chunks_mut(task_size);
        let tasks = tasks.zip(tests[start * width..].par_chunks(task_size * width));
        tasks.try_for_each(|(results, tests)| {
            let indices: Vec<_> = tests.iter().map(|&index| slots[index] as usize).collect();
            let (mut cells, mut table) = (CellMasks::new(layout, &planes), Vec::new());
            dispatch!(job.level, simd => for (row, indices) in results.iter_mut().zip(indices.chunks(width)) {
                cells.fill(simd, &indices[1..]);
                table.resize(cells.n_rows(), [0; 2]);
                cells.count_tables(simd, &indices[..1], &mut table);
                row.result = test.run::<2>(&table, 1);
            });
            results.iter_mut().for_each(|row| row.ln_p = row.result.ln_p());
            job.advance(results.len())
        })?;
        batch.iter().for_each(|&index| slots[index] = NO_SLOT);
        start = end;
    }
    Ok(results)
}
