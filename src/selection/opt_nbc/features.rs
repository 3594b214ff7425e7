//! The candidate features: their bit planes, and their weights in each partition of the samples.

use std::array::from_fn;

use fearless_simd::dispatch;
use rayon::prelude::*;

use crate::genotype::hard_calls::HardCalls;
use crate::kernels::bit_planes::{BitPlanes, SnpVariable};
use crate::kernels::sample_layout::{SampleLayout, Segment};
use crate::kernels::{contingency::CellMasks, counts::pool_counts};
use crate::stats::naive_bayes::{self, LevelCounts, compute_weights};
use crate::stats::sum_by_class;
use crate::{error::Result, job::Job};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepKind {
    Add,
    Remove,
}

impl StepKind {
    /// The sign that converts a case log-odds weight to the change in `segment`'s margins.
    #[inline(always)]
    pub fn sign(self, segment: &Segment) -> f64 {
        if (self == Self::Add) == (segment.class == 1) { 1.0 } else { -1.0 }
    }
}

pub struct Feature<const N: usize> {
    pub table: LevelCounts<N>,
    /// Each level's log-odds weight for a new sample.
    pub weights: [f64; N],
}

pub struct FeatureSet<'a, const N: usize> {
    pub job: &'a Job,
    pub layout: &'a SampleLayout,
    pub variables: &'a [SnpVariable<N>],
    /// If true, the partitions are folds, and a sample is scored from the other folds' counts.
    /// Otherwise they are strata, and it is scored from its stratum's, with a common odds ratio.
    has_folds: bool,
    /// Whether every feature is observed in every sample.
    pub is_complete: bool,
    pub planes: BitPlanes<N>,
    pub entries: Vec<Feature<N>>,
    weight_table: Vec<[f64; N]>,
}

impl<'a, const N: usize> FeatureSet<'a, N> {
    pub fn new(
        job: &'a Job,
        genotypes: &HardCalls,
        layout: &'a SampleLayout,
        has_folds: bool,
        variables: &'a [SnpVariable<N>],
    ) -> Result<Self> {
        let planes = BitPlanes::new(job, genotypes, layout, variables)?;
        let mut cells = CellMasks::new(layout, &planes);
        dispatch!(job.level, simd => cells.fill(simd, &[]));
        let new_table = || vec![[0; 2]; cells.n_rows()];
        let entries = (0..variables.len()).into_par_iter().map_init(new_table, |rows, variable| {
            dispatch!(job.level, simd => cells.count_tables(simd, &[variable], rows));
            Feature::new(rows.as_chunks::<N>().0, layout, has_folds)
        });
        let (entries, weights): (Vec<_>, Vec<_>) = entries.unzip();
        let is_complete = entries.iter().all(|f| sum_by_class(&f.table) == layout.class_sizes());
        let weight_table = weights.concat();
        Ok(Self { job, layout, variables, has_folds, is_complete, planes, entries, weight_table })
    }

    /// The log-odds weight of each level of `feature` for a sample in `partition`.
    #[inline(always)]
    pub fn get_weights(&self, feature: usize, partition: usize) -> [f64; N] {
        self.weight_table[feature * self.layout.n_partitions() + partition]
    }

    /// The prior log-odds of a sample in `partition`.
    pub fn compute_prior(&self, partition: usize) -> f64 {
        let (totals, sizes) = (self.layout.class_sizes(), self.layout.partition_sizes(partition));
        naive_bayes::compute_prior(if self.has_folds { sub_counts(totals, sizes) } else { sizes })
    }
}

impl<const N: usize> Feature<N> {
    /// Returns the feature and its weights in each partition, from one table per partition.
    fn new(
        tables: &[LevelCounts<N>],
        layout: &SampleLayout,
        has_folds: bool,
    ) -> (Self, Vec<[f64; N]>) {
        let table = pool_counts(tables);
        let weights = compute_weights(&table);
        if tables.len() == 1 {
            return (Self { table, weights }, vec![weights]);
        }
        if has_folds {
            let exclude_fold = |fold: &LevelCounts<N>| from_fn(|i| sub_counts(table[i], fold[i]));
            let fold_weights = tables.iter().map(|fold| compute_weights(&exclude_fold(fold)));
            return (Self { table, weights }, fold_weights.collect());
        }
        // A new sample's stratum is unknown, so average the weights by stratum size.
        let weight_table = naive_bayes::compute_stratified_weights(tables);
        let sum_counts = |[controls, cases]: [u32; 2]| f64::from(controls + cases);
        let weights = from_fn(|level| {
            let terms = weight_table.iter().enumerate();
            let terms = terms.map(|(i, row)| row[level] * sum_counts(layout.partition_sizes(i)));
            terms.sum::<f64>() / sum_counts(layout.class_sizes())
        });
        (Self { table, weights }, weight_table)
    }
}

fn sub_counts(lhs: [u32; 2], rhs: [u32; 2]) -> [u32; 2] {
    [lhs[0] - rhs[0], lhs[1] - rhs[1]]
}
