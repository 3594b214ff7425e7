//! Exhaustive scan of SNP pairs.
//!
//! ```text
//! for each tile of rows x columns, in parallel:
//!     list the carriers of each row
//!     for each panel of columns and each row:
//!         count the pair tables
//!         discard those whose score bound fails the cutoff
//!         score the remainder exactly, merge them into the top k, and update the cutoff
//! ```
//!
//! Optimizations:
//! 1. Carrier lists are built once per tile, and each panel is transposed once per tile.
//! 2. Two screens run in SIMD lanes, the cheaper first, so few tables are scored exactly.
//! 3. Threads share one cutoff, which tightens as hits are merged.

pub mod rankings;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod top_k;

use std::ops::Range;
use std::sync::Mutex;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use self::rankings::PairRanking;
use self::top_k::{HitLimits, PairHit, TopHits};
use crate::genotype::hard_calls::{HardCallMatrix, HardCalls};
use crate::kernels::contingency::{ClassSets, GenotypeCounts};
use crate::kernels::joint_counts::AnchorSnp;
use crate::kernels::pair_counts::carriers::RowCarriers;
use crate::kernels::pair_counts::counter::{PairCounter, extract_table};
use crate::kernels::pair_counts::levels::ResidualLevels;
use crate::kernels::pair_counts::panel::{self, N_GROUPS, Panel};
use crate::kernels::{counts::map_counts, pair_counts::MAX_SAMPLES};
use crate::simd::block::iter_set_bits;
use crate::stats::interaction::bounds::WeightedTables;
use crate::{error::Result, job::Job, require};

/// Maximum tile size: large enough to amortize listing the rows and transposing the columns.
const MAX_TILE_ROWS: usize = 512;
const MAX_TILE_COLUMNS: usize = 16384;

/// Maximum genotype calls in a tile's rows. Carrier lists take about one byte per call.
const MAX_TILE_CALLS: usize = 1 << 26;

/// The SNP indices of a tile: `[rows, columns]`.
type TileRanges = [Range<usize>; 2];

/// The pairs `(row, column)` with `row < n_rows`, `column` in `columns` and `row < column`.
pub struct PairSet<'a> {
    pub n_rows: usize,
    pub columns: Range<usize>,
    /// `(positions, window)`: pairs whose positions differ by at most `window` are excluded.
    pub exclusion: Option<(&'a [i64], u64)>,
}

/// Returns the top-ranked `pairs` within `limits`, in ascending order of score.
///
/// With `levels`, the score is that of the residuals' table. A hit's table always counts `classes`.
pub fn scan_pairs<R: PairRanking>(
    job: &Job,
    genotypes: &HardCalls,
    classes: &ClassSets,
    levels: Option<&ResidualLevels>,
    pairs: &PairSet,
    ranking: &R,
    limits: HitLimits,
) -> Result<Vec<PairHit>> {
    let (n_samples, n_snps) = (genotypes.n_samples(), genotypes.n_snps());
    require!(n_samples <= MAX_SAMPLES, "expected at most {MAX_SAMPLES} samples, found {n_samples}");
    require!(pairs.n_rows.max(pairs.columns.end) <= n_snps, "pair indices exceed n_snps={n_snps}");
    let n_positions = pairs.exclusion.map_or(n_snps, |(positions, _)| positions.len());
    require!(n_positions == n_snps, "expected {n_snps} positions, found {n_positions}");
    job.add_work(count_pairs(0..pairs.n_rows, pairs.columns.clone()));
    let counts = match levels {
        None => map_counts(job, genotypes, std::slice::from_ref(classes), |_, strata| strata[0]),
        Some(levels) => {
            let (sets, _) = levels.sets.as_chunks();
            map_counts(job, genotypes, sets, |_, counts| levels.sum_levels(counts))
        }
    }?;
    let top_hits = Mutex::new(TopHits::new(limits));
    let scanner = PairScanner { job, genotypes, classes, levels, counts, pairs, ranking, top_hits };
    let run_tile = |tile| dispatch!(job.level, simd => scanner.scan_tile(simd, tile));
    split_tiles(pairs, n_samples).par_bridge().try_for_each(run_tile)?;
    let mut hits = scanner.top_hits.into_inner().expect("no thread panicked").into_sorted();
    if levels.is_some() {
        count_tables(job, genotypes, classes, &mut hits)?;
    }
    Ok(hits)
}

/// Replaces the table of each of `hits` with its counts in `classes`.
fn count_tables(
    job: &Job,
    genotypes: &HardCalls,
    classes: &ClassSets,
    hits: &mut [PairHit],
) -> Result<()> {
    for (class, samples) in classes.iter().enumerate() {
        let matrix = HardCallMatrix { genotypes: genotypes.clone(), samples: samples.clone() };
        hits.par_iter_mut().try_for_each_with(AnchorSnp::new(&matrix), |anchor, hit| {
            let counts = dispatch!(job.level, simd => {
                anchor.set_snp(simd, hit.snps[0]);
                anchor.count_cells(simd, hit.snps[1])
            });
            let cells = hit.table.as_flattened_mut().iter_mut().zip(counts.as_flattened());
            cells.for_each(|(cell, &count)| cell[class] = count);
            job.check_cancelled()
        })?;
    }
    Ok(())
}

fn count_pairs(rows: Range<usize>, columns: Range<usize>) -> usize {
    rows.map(|row| columns.end.saturating_sub(columns.start.max(row + 1))).sum()
}

/// Splits `pairs` into `[rows, columns]` tiles, at least four per thread where the size allows.
fn split_tiles(pairs: &PairSet, n_samples: usize) -> impl Iterator<Item = TileRanges> {
    let Range { start, end } = pairs.columns;
    let n_rows = pairs.n_rows.min(end);
    let n_tasks = 4 * rayon::current_num_threads();
    let height = (n_rows / n_tasks).clamp(64, MAX_TILE_ROWS);
    let height = height.min(MAX_TILE_CALLS.div_ceil(n_samples));
    let n_splits = n_tasks.div_ceil(n_rows.div_ceil(height).max(1));
    let width = (pairs.columns.len() / n_splits + 1).next_multiple_of(512).min(MAX_TILE_COLUMNS);
    (0..n_rows).step_by(height).flat_map(move |row| {
        let starts = (start.max(row + 1)..end).step_by(width);
        starts.map(move |column| [row..n_rows.min(row + height), column..end.min(column + width)])
    })
}

struct PairScanner<'a, R: PairRanking> {
    job: &'a Job,
    genotypes: &'a HardCalls<'a>,
    classes: &'a ClassSets,
    levels: Option<&'a ResidualLevels>,
    /// By class, or with `levels` as `[samples, sum of values]`.
    counts: Vec<GenotypeCounts>,
    pairs: &'a PairSet<'a>,
    ranking: &'a R,
    top_hits: Mutex<TopHits<R>>,
}

/// The carrier lists and screening weights of a tile's rows, from SNP index `start`.
struct TileRows {
    start: usize,
    carriers: Vec<RowCarriers>,
    /// Screening weights, in the order of [`RowCarriers::states`].
    weights: Vec<[f32; 3]>,
}

impl<R: PairRanking> PairScanner<'_, R> {
    #[inline(always)]
    fn scan_tile<S: Simd>(&self, simd: S, [rows, columns]: TileRanges) -> Result<()> {
        let mut tile = TileRows { start: rows.start, carriers: Vec::new(), weights: Vec::new() };
        for snp in rows {
            let (row, counts) = (self.genotypes.padded_row(snp), &self.counts[snp]);
            let sets = self.levels.map_or(&self.classes[..], |levels| &levels.sets);
            let carriers = RowCarriers::new(simd, &row, counts, sets);
            let [weights, _] = self.get_weights(simd, snp);
            tile.weights.push([0, 1, 2].map(|i| weights[carriers.states[i]]));
            tile.carriers.push(carriers);
            self.job.check_cancelled()?;
        }
        let panel = Panel::new(simd, self.genotypes, &self.counts);
        let mut counter = PairCounter::new(simd, panel, self.levels);
        for column in columns.clone().step_by(panel::get_width::<S>()) {
            counter.panel.fill(simd, column..columns.end.min(column + panel::get_width::<S>()));
            self.scan_panel(simd, &tile, &mut counter)?;
        }
        Ok(())
    }

    /// Screens every row against the panel, scores the pairs that pass, and merges the hits.
    #[inline(always)]
    fn scan_panel<S: Simd>(
        &self,
        simd: S,
        tile: &TileRows,
        counter: &mut PairCounter<S>,
    ) -> Result<()> {
        let (columns, n_lanes) = (counter.panel.columns.clone(), S::u32s::LEN);
        let mut weights = [[S::f32s::splat(simd, 1.0); 3]; N_GROUPS];
        for (i, snp) in columns.clone().enumerate() {
            let [_, snp_weights] = self.get_weights(simd, snp);
            (0..3).for_each(|state| weights[i / n_lanes][state][i % n_lanes] = snp_weights[state]);
        }
        let n_rows = tile.carriers.len().min(columns.end - 1 - tile.start);
        let n_groups = columns.len().div_ceil(n_lanes);
        let mut hits = Vec::new();
        let mut cutoff = self.merge_hits(&mut hits)?;
        for start in (0..n_rows).step_by(counter.batch_size()) {
            let batch = &tile.carriers[start..n_rows.min(start + counter.batch_size())];
            counter.count(simd, batch);
            for (i, carriers) in batch.iter().enumerate() {
                let (row, rows) = (tile.start + start + i, tile.weights[start + i]);
                let first_group = (row + 1).saturating_sub(columns.start) / n_lanes;
                // The first screen has a separate loop so that the tables stay in registers.
                let mut group_mask = 0;
                for (group, &columns) in (first_group..n_groups).zip(&weights[first_group..]) {
                    let tables = counter.get_tables(i, carriers, group);
                    let vectors = WeightedTables { simd, tables, rows, columns };
                    group_mask |= u64::from(R::may_pass(&vectors, &cutoff, false) != 0) << group;
                }
                for group in iter_set_bits(group_mask) {
                    let tables = counter.get_tables(i, carriers, group);
                    let vectors = WeightedTables { simd, tables, rows, columns: weights[group] };
                    for lane in iter_set_bits(R::may_pass(&vectors, &cutoff, true)) {
                        let snps = [row, columns.start + group * n_lanes + lane];
                        if snps[1] < columns.end && self.is_eligible(snps) {
                            let table = extract_table::<S>(&tables, carriers, lane);
                            let ln_score = self.ranking.get_score(snps, &table, &cutoff);
                            hits.extend(ln_score.map(|ln_score| PairHit { ln_score, snps, table }));
                        }
                    }
                }
                if !hits.is_empty() {
                    cutoff = self.merge_hits(&mut hits)?;
                }
            }
            self.job.check_cancelled()?;
        }
        self.job.advance(count_pairs(tile.start..tile.start + n_rows, columns))
    }

    #[inline(always)]
    fn get_weights<S: Simd>(&self, simd: S, snp: usize) -> [[f32; 3]; 2] {
        match self.levels {
            Some(levels) => {
                self.ranking.get_weights(snp, &levels.convert_counts(simd, &self.counts[snp]))
            }
            None => self.ranking.get_weights(snp, &self.counts[snp]),
        }
    }

    fn is_eligible(&self, [row, column]: [usize; 2]) -> bool {
        let is_distant = |(bp, window): (&[i64], u64)| bp[row].abs_diff(bp[column]) > window;
        row < column && self.pairs.exclusion.is_none_or(is_distant)
    }

    fn merge_hits(&self, hits: &mut Vec<PairHit>) -> Result<R::Cutoff> {
        self.top_hits.lock().expect("no thread panicked").merge(hits)
    }
}
