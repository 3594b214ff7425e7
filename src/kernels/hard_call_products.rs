//! [`GenotypeMatrix`] for hard calls.

use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView2, Axis};

use super::carriers::{list_carriers, sum_rows};
use super::matmul::{N_VECTORS, WeightRow, sum_over_samples, sum_over_snps};
use super::{counts::map_state_counts, weighted_sum::sum_weights};
use crate::genotype::{hard_calls::HardCallMatrix, matrix::*};
use crate::{error::Result, job::Job, require};

impl GenotypeMatrix for HardCallMatrix<'_> {
    fn compute_moments(&self, job: &Job) -> Result<Vec<ColumnMoments>> {
        map_state_counts(job, self, |_, counts| {
            let [n0, n1, n2, _] = counts.map(f64::from);
            [n0 + n1 + n2, n2 - n0, n0 + n2]
        })
    }

    fn matmul(&self, job: &Job, centers: &[f32], x: ArrayView2<f32>) -> ProductResult {
        let run_kernel = |x: &[_]| sum_over_snps(job, &self.genotypes, centers, x);
        multiply_blocks(x, &list_snps(self, centers)?, &self.samples, run_kernel)
    }

    fn transpose_matmul(&self, job: &Job, centers: &[f32], x: ArrayView2<f32>) -> ProductResult {
        let run_kernel = |x: &[_]| sum_over_samples(job, &self.genotypes, centers, x);
        multiply_blocks(x, &self.samples, &list_snps(self, centers)?, run_kernel)
    }

    fn matmul_one_hot(&self, job: &Job, weights: ArrayView2<f64>) -> Result<SampleScores> {
        let (expected, actual) = ((self.genotypes.n_snps(), 4), weights.dim());
        require!(actual == expected, "weights: expected shape {expected:?}, found {actual:?}");
        let weights: Vec<_> = weights.iter().copied().collect();
        let (sums, n_calls) = sum_weights(job, &self.genotypes, weights.as_chunks().0)?;
        Ok(self.samples.iter().map(|&i| (sums[i as usize], n_calls[i as usize])).unzip())
    }

    fn sum_carriers(&self, job: &Job, snp: usize, major: usize, x: &SampleWeights) -> CarrierSums {
        let (row, mut sums) = (self.genotypes.padded_row(snp), vec![[0.0; 3]; 8 * x.len()]);
        dispatch!(job.level, simd => {
            let carriers = list_carriers(simd, &row, &self.samples, major);
            for (sums, rows) in sums.as_chunks_mut::<8>().0.iter_mut().zip(x.iter()) {
                for (list, samples) in carriers.iter().enumerate() {
                    for (sums, sum) in sums.iter_mut().zip(sum_rows(simd, rows, samples)) {
                        sums[list] = sum;
                    }
                }
            }
            (Carriers { lists: carriers, ..Carriers::default() }, sums)
        })
    }
}

/// Returns the SNP indices of `matrix`, or an error unless each has one of `centers`.
fn list_snps(matrix: &HardCallMatrix, centers: &[f32]) -> Result<Vec<u32>> {
    let (expected, actual) = (matrix.genotypes.n_snps(), centers.len());
    require!(actual == expected, "centers: expected {expected} values, found {actual}");
    Ok((0..expected as u32).collect())
}

/// Calls `run_kernel` on each `N_VECTORS` columns of `x`. Row `i` of `x` is row `input_rows[i]` of
/// the kernel's argument, whose other rows are zero. Row `i` of the product is row `output_rows[i]`
/// of the kernel's result.
fn multiply_blocks(
    x: ArrayView2<f32>,
    input_rows: &[u32],
    output_rows: &[u32],
    run_kernel: impl Fn(&[WeightRow]) -> Result<Vec<WeightRow>>,
) -> ProductResult {
    let (expected, actual) = (input_rows.len(), x.nrows());
    require!(actual == expected, "weights: expected {expected} rows, found {actual}");
    let n_rows = input_rows.iter().max().map_or(0, |&index| index as usize + 1);
    let mut product = Array2::zeros((output_rows.len(), x.ncols()));
    let products = product.axis_chunks_iter_mut(Axis(1), N_VECTORS);
    for (x, mut product) in x.axis_chunks_iter(Axis(1), N_VECTORS).zip(products) {
        let mut block = vec![[0.0; N_VECTORS]; n_rows];
        for (row, &i) in x.rows().into_iter().zip(input_rows) {
            block[i as usize].iter_mut().zip(row).for_each(|(slot, &value)| *slot = value);
        }
        let sums = run_kernel(&block)?;
        for (row, &i) in product.rows_mut().into_iter().zip(output_rows) {
            row.into_iter().zip(sums[i as usize]).for_each(|(slot, sum)| *slot = sum);
        }
    }
    Ok(product)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::genotype::encoding::MISSING;
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    /// The states of `study.matrix()`, as samples by SNPs.
    fn get_states(study: &RandomStudy) -> Array2<usize> {
        let samples = study.matrix().samples;
        let shape = (samples.len(), study.states.len());
        Array2::from_shape_fn(shape, |(i, snp)| study.states[snp][samples[i] as usize])
    }

    fn make_weights(n_rows: usize, n_columns: usize) -> Array2<f32> {
        Array2::from_shape_fn((n_rows, n_columns), |(i, k)| ((i * n_columns + k) as f32).sin())
    }

    fn is_close(actual: Array2<f32>, expected: &Array2<f32>) -> bool {
        actual.dim() == expected.dim() && (actual - expected).iter().all(|error| error.abs() < 2e-3)
    }

    proptest! {
        #![proptest_config(make_config(12))]

        #[test]
        fn products_match_dense_products(
            seed: u64, n in draw_n_samples(), n_snps in prop_oneof![1..40usize, 2040..2060usize], n_columns in 0..11usize,
        ) {
            let study = RandomStudy::new(seed, n, n_snps);
            let (matrix, states) = (study.matrix(), get_states(&study));
            let centers: Vec<f32> = (0..n_snps).map(|snp| (snp as f32).cos()).collect();
            let dense_matrix = Array2::from_shape_fn(states.dim(), |(i, snp)| match states[[i, snp]] {
                MISSING => 0.0,
                copies => copies as f32 - 1.0 - centers[snp],
            });
            let [snp_weights, sample_weights] = [n_snps, dense_matrix.nrows()].map(|n| make_weights(n, n_columns));
            let expected = [dense_matrix.dot(&snp_weights), dense_matrix.t().dot(&sample_weights)];
            for job in create_jobs() {
                prop_assert!(is_close(matrix.matmul(&job, &centers, snp_weights.view())?, &expected[0]));
                prop_assert!(is_close(matrix.transpose_matmul(&job, &centers, sample_weights.view())?, &expected[1]));
            }
        }
    }

    proptest! {
        #![proptest_config(make_config(40))]

        #[test]
        fn moments_match_scalar_sums(seed: u64, n in draw_n_samples()) {
            let study = RandomStudy::new(seed, n, 6);
            let expected = get_states(&study).map_axis(Axis(0), |states| {
                let values = states.iter().filter(|&&state| state != MISSING).map(|&state| state as f64 - 1.0);
                [0, 1, 2].map(|power| values.clone().map(|value| value.powi(power)).sum::<f64>())
            });
            for job in create_jobs() {
                prop_assert_eq!(study.matrix().compute_moments(&job)?, expected.to_vec());
            }
        }

        #[test]
        fn scores_equal_sums_in_snp_order(
            seed: u64,
            n in draw_n_samples(),
            weights in prop::collection::vec(prop::array::uniform4(-1.0..1.0f64), 1..30),
        ) {
            let study = RandomStudy::new(seed, n, weights.len());
            let score_sample = |states: ndarray::ArrayView1<usize>| {
                let score = states.iter().zip(&weights).fold(0.0, |sum, (&state, row)| sum + row[state]);
                (score, states.iter().filter(|&&state| state != MISSING).count() as u64)
            };
            let expected: SampleScores = get_states(&study).rows().into_iter().map(score_sample).unzip();
            for job in create_jobs() {
                prop_assert_eq!(&study.matrix().matmul_one_hot(&job, ndarray::aview2(&weights))?, &expected);
            }
        }

        #[test]
        fn carrier_sums_match_scalar_sums(seed: u64, n in draw_n_samples(), major in 0..2usize) {
            let study = RandomStudy::new(seed, n, 1);
            let (matrix, states) = (study.matrix(), [1, 2 - 2 * major, MISSING]);
            let make_row = |i: usize, block: usize| std::array::from_fn(|k| (i * (8 * block + k)) as f64);
            let blocks = SampleWeights::new([0, 1].map(|block| (0..n).map(|i| make_row(i, block)).collect()).into());
            let totals = states.map(|state| {
                matrix.samples.iter().filter(|&&i| study.states[0][i as usize] == state).sum::<u32>()
            });
            let expected: Vec<_> = (0..16).map(|k| totals.map(|total| f64::from(k * total))).collect();
            for job in create_jobs() {
                prop_assert_eq!(&matrix.sum_carriers(&job, 0, 2 * major, &blocks).1, &expected);
            }
        }
    }
}
