//! Genotypes as a matrix of samples by SNPs, known only by its moments and products.
//!
//! There are two views of one genotype. Each is linear in the probabilities of the states, so it is
//! defined for dosages as well as for hard calls:
//!
//! ```text
//! state      0 copies      1 copy    2 copies     missing
//! additive   -1 - center   -center   1 - center   0          G: one column per SNP
//! one-hot    1 0 0 0       0 1 0 0   0 0 1 0      0 0 0 1    H: four columns per SNP
//! ```
//!
//! The additive value is `copies of a1 - 1`, so swapping the alleles negates it exactly.
//! No product depends on the thread count.

use std::{ops::Deref, sync::OnceLock};

use ndarray::{Array2, ArrayView2};

use crate::{error::Result, job::Job, simd::columns::Column};

/// The number of samples called at a SNP, and their sum and sum of squares of `copies - 1`.
pub type ColumnMoments = [f64; 3];

/// The stored indices of the heterozygotes, the minor homozygotes and the missing calls of a SNP.
pub type CarrierLists = [Vec<u32>; 3];

/// The samples of a SNP that may not be major homozygotes.
#[derive(Default)]
pub struct Carriers {
    pub lists: CarrierLists,
    /// If the SNP is imputed, each stored sample's probabilities of being a heterozygote and a
    /// minor homozygote. They are 0 for a sample that is missing or not in use.
    pub probabilities: [Column; 2],
}

impl Carriers {
    /// Iterates over the called carriers, with their probabilities of the two states.
    pub fn iter(&self) -> impl Iterator<Item = (u32, [f64; 2])> {
        let lists = self.lists.iter().zip([[1.0, 0.0], [0.0, 1.0]]);
        let calls = lists.flat_map(|(list, state)| list.iter().map(move |&sample| (sample, state)));
        let [hets, minors] = self.probabilities.each_ref().map(|column| column.as_flattened());
        let states = hets.iter().zip(minors).map(|(&het, &minor)| [het.into(), minor.into()]);
        calls.chain((0..).zip(states).filter(|(_, [het, minor])| het + minor > 0.0))
    }

    pub fn missing_samples(&self) -> &[u32] {
        &self.lists[2]
    }
}

pub type ProductResult = Result<Array2<f32>>;

/// Eight columns of weights, with one row per stored sample.
pub type WeightBlock = Vec<[f64; 8]>;

/// Columns of weights, with one row per stored sample. It dereferences to their blocks.
pub struct SampleWeights {
    blocks: Vec<WeightBlock>,
    /// Built on first use, since only dosages read it.
    single_blocks: OnceLock<Vec<Vec<[f32; 16]>>>,
}

impl SampleWeights {
    pub fn new(blocks: Vec<WeightBlock>) -> Self {
        Self { blocks, single_blocks: OnceLock::new() }
    }

    /// The weights as `f32` in blocks of 16 columns, with zero rows up to a multiple of 16.
    pub fn single_blocks(&self) -> &[Vec<[f32; 16]>] {
        let convert_pair = |pair: &[WeightBlock]| {
            let get_weight = |row: usize, k: usize| Some(pair.get(k / 8)?.get(row)?[k % 8] as f32);
            let rows = 0..pair[0].len().next_multiple_of(16);
            rows.map(|row| std::array::from_fn(|k| get_weight(row, k).unwrap_or(0.0))).collect()
        };
        self.single_blocks.get_or_init(|| self.blocks.chunks(2).map(convert_pair).collect())
    }
}

impl Deref for SampleWeights {
    type Target = [WeightBlock];

    fn deref(&self) -> &[WeightBlock] {
        &self.blocks
    }
}

/// Each sample's score and its number of non-missing calls.
pub type SampleScores = (Vec<f64>, Vec<u64>);

/// A SNP's carriers, and the sums of weights over them, indexed by `[weight column][list]`.
pub type CarrierSums = (Carriers, Vec<[f64; 3]>);

pub trait GenotypeMatrix: Sync {
    fn compute_moments(&self, job: &Job) -> Result<Vec<ColumnMoments>>;

    /// Returns `G x`, with one row per sample. `centers` and `x` have one row per SNP.
    fn matmul(&self, job: &Job, centers: &[f32], x: ArrayView2<f32>) -> ProductResult;

    /// Returns `G' x`, with one row per SNP. `x` has one row per sample.
    fn transpose_matmul(&self, job: &Job, centers: &[f32], x: ArrayView2<f32>) -> ProductResult;

    /// Returns `H weights`, for `weights[snp][state]`. Each sample's terms are added in SNP order,
    /// so its score depends on no other sample.
    fn matmul_one_hot(&self, job: &Job, weights: ArrayView2<f64>) -> Result<SampleScores>;

    /// Returns the rows of `H' x` for `snp`, except that of the `major` homozygote (state 0 or 2),
    /// which follows from the column totals of `x`.
    fn sum_carriers(&self, job: &Job, snp: usize, major: usize, x: &SampleWeights) -> CarrierSums;
}
