//! [`GenotypeMatrix`] for dosages.

use fearless_simd::{dispatch, f32x16, prelude::*};
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::carriers::sum_rows;
use crate::genotype::dosages::*;
use crate::genotype::{encoding::MISSING, matrix::*};
use crate::simd::block::iter_set_bits;
use crate::simd::columns::{Column, add_lanes, load_padded};
use crate::{error::Result, job::Job, require};

const SAMPLES_PER_TASK: usize = 256;

impl GenotypeMatrix for DosageMatrix<'_> {
    fn compute_moments(&self, job: &Job) -> Result<Vec<ColumnMoments>> {
        let sum_snp = |values| {
            let [n, sum, square_sum, _] = sum_dosage_moments(job.level, values, Some(self.samples));
            [n, sum, square_sum]
        };
        Ok(self.values.par_chunks(2 * self.samples.n_stored()).map(sum_snp).collect())
    }

    fn matmul(&self, _: &Job, centers: &[f32], x: ArrayView2<f32>) -> ProductResult {
        multiply_checked(center_dosages(self, centers)?.t(), x)
    }

    fn transpose_matmul(&self, _: &Job, centers: &[f32], x: ArrayView2<f32>) -> ProductResult {
        multiply_checked(center_dosages(self, centers)?.view(), x)
    }

    fn matmul_one_hot(&self, job: &Job, weights: ArrayView2<f64>) -> Result<SampleScores> {
        let mut scores = (vec![0.0; self.samples.len()], vec![0; self.samples.len()]);
        add_expected_weights(job, self, weights, &mut scores)?;
        Ok(scores)
    }

    /// Most imputed samples have some probability of the minor allele, so the product is dense.
    ///
    /// Optimizations:
    /// 1. Sixteen columns are summed together in `f32`, and added to `f64` totals every 256 samples.
    /// 2. Sixteen samples that are all major homozygotes are skipped, as most are at a rare SNP.
    fn sum_carriers(&self, job: &Job, snp: usize, major: usize, x: &SampleWeights) -> CarrierSums {
        let mut sums = vec![[0.0; 3]; 8 * x.len()];
        dispatch!(job.level, simd => {
            let (carriers, chunks) = find_carriers(simd, self, snp, major);
            for (sums, rows) in sums.chunks_mut(16).zip(x.single_blocks()) {
                let totals = multiply_chunks(simd, &carriers.probabilities, &chunks, rows.as_chunks().0);
                sums.iter_mut().enumerate().for_each(|(k, sums)| *sums = [totals[0][k], totals[1][k], 0.0]);
            }
            for (sums, rows) in sums.chunks_mut(8).zip(x.iter()) {
                let missing_sums = sum_rows(simd, rows, carriers.missing_samples());
                sums.iter_mut().zip(missing_sums).for_each(|(sums, sum)| sums[2] = sum);
            }
            (carriers, sums)
        })
    }
}

/// Returns the carriers of `snp`, and the indices of the chunks of 16 samples that have any.
#[inline(always)]
fn find_carriers<S: Simd>(
    simd: S,
    matrix: &DosageMatrix,
    snp: usize,
    major: usize,
) -> (Carriers, Vec<usize>) {
    let ((dosages, hets), indicators) = (matrix.get_rows(snp), matrix.samples.indicators());
    let (zero, n_chunks) = (f32x16::splat(simd, 0.0), indicators.len());
    let [mut het_column, mut minor_column] = [0; 2].map(|_| Vec::with_capacity(n_chunks));
    let (mut missing_samples, mut chunks, mut length) = (Vec::new(), vec![0; n_chunks], 0);
    for (i, weight) in indicators.iter().enumerate() {
        let weight = f32x16::load_array_ref(simd, weight);
        let dosage = (load_padded(simd, dosages, i) - major as f32) * (1.0 - major as f32);
        let is_missing = dosage.is_nan() & weight.simd_gt(zero);
        missing_samples
            .extend(iter_set_bits(is_missing.to_bitmask()).map(|bit| (16 * i + bit) as u32));
        let dosage = dosage.is_nan().select(zero, dosage * weight);
        let het = load_padded(simd, hets, i) * weight;
        het_column.push(het.to_array());
        minor_column.push(((dosage - het) * 0.5).to_array());
        chunks[length] = i;
        length += usize::from(dosage.simd_gt(zero).any_true());
    }
    chunks.truncate(length);
    let lists = [Vec::new(), Vec::new(), missing_samples];
    (Carriers { lists, probabilities: [het_column, minor_column] }, chunks)
}

/// Returns the product of each of `columns` with `rows`, over the samples of `chunks`.
#[inline(always)]
fn multiply_chunks<S: Simd>(
    simd: S,
    columns: &[Column; 2],
    chunks: &[usize],
    rows: &[[[f32; 16]; 16]],
) -> [[f64; 16]; 2] {
    let mut totals = [[0.0; 16]; 2];
    for span in chunks.chunks(16) {
        // Odd and even samples have their own sums, which hides the latency of the additions.
        let mut sums = [[f32x16::splat(simd, 0.0); 2]; 2];
        for &i in span {
            let (hets, minors, rows) = (&columns[0][i], &columns[1][i], &rows[i]);
            for lane in 0..16 {
                let (row, sums) = (f32x16::load_array_ref(simd, &rows[lane]), &mut sums[lane % 2]);
                *sums = [row.mul_add(hets[lane], sums[0]), row.mul_add(minors[lane], sums[1])];
            }
        }
        add_lanes(&mut totals[0], sums[0][0] + sums[1][0]);
        add_lanes(&mut totals[1], sums[0][1] + sums[1][1]);
    }
    totals
}

/// Adds the result of [`GenotypeMatrix::matmul_one_hot`] to `scores`, so that blocks of SNPs can be
/// streamed. A certain genotype adds exactly its own weight.
pub fn add_expected_weights(
    job: &Job,
    matrix: &DosageMatrix,
    weights: ArrayView2<f64>,
    (sums, n_calls): &mut SampleScores,
) -> Result<()> {
    let (expected, actual) = ((matrix.n_snps(), 4), weights.dim());
    require!(actual == expected, "weights: expected shape {expected:?}, found {actual:?}");
    let outputs =
        sums.par_chunks_mut(SAMPLES_PER_TASK).zip(n_calls.par_chunks_mut(SAMPLES_PER_TASK));
    outputs.zip(matrix.samples.par_chunks(SAMPLES_PER_TASK)).for_each(
        |((sums, n_calls), samples)| {
            for (snp, weights) in weights.rows().into_iter().enumerate() {
                let (dosages, hets) = matrix.get_rows(snp);
                let weights: [f64; 4] = std::array::from_fn(|state| weights[state]);
                for ((sum, count), &sample) in sums.iter_mut().zip(&mut *n_calls).zip(samples) {
                    let dosage = dosages[sample as usize];
                    let [p0, p1, p2] = compute_probabilities([dosage, hets[sample as usize]]);
                    let mean = (p0 * weights[0] + p2 * weights[2]) + p1 * weights[1];
                    *sum += if dosage.is_nan() { weights[MISSING] } else { mean };
                    *count += u64::from(!dosage.is_nan());
                }
            }
        },
    );
    job.check_cancelled()
}

/// Returns the additive values of `matrix`, with one row per SNP.
fn center_dosages(matrix: &DosageMatrix, centers: &[f32]) -> ProductResult {
    let (expected, actual) = (matrix.n_snps(), centers.len());
    require!(actual == expected, "centers: expected {expected} values, found {actual}");
    Ok(Array2::from_shape_fn((expected, matrix.samples.len()), |(snp, i)| {
        let dosage = matrix.get_rows(snp).0[matrix.samples[i] as usize];
        if dosage.is_nan() { 0.0 } else { dosage - 1.0 - centers[snp] }
    }))
}

fn multiply_checked(matrix: ArrayView2<f32>, x: ArrayView2<f32>) -> ProductResult {
    let (expected, actual) = (matrix.ncols(), x.nrows());
    require!(actual == expected, "weights: expected {expected} rows, found {actual}");
    Ok(matrix.dot(&x))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    /// Returns the probabilities of the four states as `[snp][sample]`. A third are certain.
    fn draw_probabilities(study: &RandomStudy, seed: u64) -> Vec<Vec<[f64; 4]>> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut draw_sample = |&state: &usize| {
            let mut probabilities = [0.0; 4];
            let error =
                if state == MISSING { 0.0 } else { rng.random_range(-0.2..0.4f64).max(0.0) };
            probabilities[state] = 1.0 - error;
            probabilities[rng.random_range(0..3)] += error;
            probabilities
        };
        study.states.iter().map(|states| states.iter().map(&mut draw_sample).collect()).collect()
    }

    fn to_values(probabilities: &[Vec<[f64; 4]>]) -> Vec<f32> {
        let get_dosage = |p: &[f64; 4]| if p[MISSING] > 0.0 { f64::NAN } else { p[1] + 2.0 * p[2] };
        let rows = probabilities
            .iter()
            .map(|row| row.iter().map(get_dosage).chain(row.iter().map(|p| p[1])));
        rows.flatten().map(|value| value as f32).collect()
    }

    fn is_close(actual: impl IntoIterator<Item = f64>, expected: &[f64]) -> bool {
        let actual = Vec::from_iter(actual);
        let is_equal = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-3;
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_equal)
    }

    proptest! {
        #![proptest_config(make_config(24))]

        #[test]
        fn products_match_sums_over_probabilities(seed: u64, n in draw_n_samples(), major in 0..2usize) {
            let study = RandomStudy::new(seed, n, 2);
            let (probabilities, samples) = (draw_probabilities(&study, seed), study.matrix().samples);
            let matrix = DosageMatrix { values: &to_values(&probabilities), samples: &samples };
            let sum_samples = |snp: usize, get_term: &dyn Fn(usize, [f64; 4]) -> f64| -> f64 {
                samples.iter().map(|&i| get_term(i as usize, probabilities[snp][i as usize])).sum()
            };
            let sum_snps = |get_term: &dyn Fn(usize, [f64; 4]) -> f64| -> Vec<f64> {
                samples.iter().map(|&i| (0..2).map(|snp| get_term(snp, probabilities[snp][i as usize])).sum()).collect()
            };
            let (centers, weights) = ([0.3f32, -0.6], [[0.1, -0.7, 0.4, 0.9], [0.5, 0.2, -0.3, -0.8]]);
            let center = |snp: usize, p: [f64; 4]| p[2] - p[0] - f64::from(centers[snp]) * (1.0 - p[MISSING]);
            let get_weight = |i: usize| (i as f64).sin();
            let sample_weights = Array2::from_shape_fn((samples.len(), 1), |(i, _)| get_weight(samples[i] as usize) as f32);
            let make_block = |start| (0..n).map(|i| std::array::from_fn(|k| get_weight(i + start + k))).collect();
            let blocks = SampleWeights::new([0, 8, 16].map(make_block).into());
            for job in create_jobs() {
                let moments = [0, 1].map(|snp| [0, 1, 2].map(|k| sum_samples(snp, &|_, p| (p[2] - p[0]).powi(k) * (1.0 - p[MISSING]))));
                prop_assert!(is_close(matrix.compute_moments(&job)?.into_flattened(), moments.as_flattened()));

                let product = matrix.matmul(&job, &centers, ndarray::aview2(&[[1.0], [2.0]]))?;
                prop_assert!(is_close(product.mapv(f64::from), &sum_snps(&|snp, p| center(snp, p) * (snp + 1) as f64)));
                let product = matrix.transpose_matmul(&job, &centers, sample_weights.view())?;
                let expected = [0, 1].map(|snp| sum_samples(snp, &|i, p| center(snp, p) * get_weight(i)));
                prop_assert!(is_close(product.mapv(f64::from), &expected));

                let (scores, n_calls) = matrix.matmul_one_hot(&job, ndarray::aview2(&weights))?;
                prop_assert!(is_close(scores, &sum_snps(&|snp, p| (0..4).map(|k| p[k] * weights[snp][k]).sum())));
                prop_assert!(is_close(n_calls.iter().map(|&x| x as f64), &sum_snps(&|_, p| 1.0 - p[MISSING])));

                let expected: [_; 24] = std::array::from_fn(|k| {
                    [1, 2 - 2 * major, MISSING].map(|state| sum_samples(1, &|i, p| p[state] * get_weight(i + k)))
                });
                prop_assert!(is_close(matrix.sum_carriers(&job, 1, 2 * major, &blocks).1.into_flattened(), expected.as_flattened()));
            }
        }
    }
}
