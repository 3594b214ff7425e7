//! Imputed genotypes: each sample's expected copies of a1, and its probability of heterozygosity.
//!
//! ```text
//! values    | dosages of SNP 0 | heterozygosities of SNP 0 | dosages of SNP 1 | ...
//!
//! P(2 copies) = (dosage - heterozygosity) / 2;   P(0 copies) = 1 - (dosage + heterozygosity) / 2
//! ```
//!
//! A missing genotype has a dosage of NaN and a heterozygosity of 0.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::calling::{call_dosage, call_likeliest};
use super::sample_set::SampleSet;
use crate::simd::columns::{add_lanes, load_padded};

/// `[dosage, heterozygosity]` of one sample.
pub type SampleDosage = [f32; 2];
pub const MISSING_DOSAGE: SampleDosage = [f32::NAN, 0.0];

/// The number of samples with a dosage, and their sums of `x`, `x^2` and the heterozygosity, for
/// `x = dosage - 1`.
pub type DosageMoments = [f64; 4];

/// Dosages restricted to a set of samples: a matrix of samples by SNPs.
#[derive(Clone, Copy)]
pub struct DosageMatrix<'a> {
    pub values: &'a [f32],
    pub samples: &'a SampleSet,
}

impl<'a> DosageMatrix<'a> {
    pub fn n_snps(&self) -> usize {
        self.values.len() / (2 * self.samples.n_stored())
    }

    /// Returns the dosages and the heterozygosities of the stored samples.
    pub fn get_rows(&self, snp: usize) -> (&'a [f32], &'a [f32]) {
        let n_stored = self.samples.n_stored();
        self.values[2 * snp * n_stored..][..2 * n_stored].split_at(n_stored)
    }
}

/// One decoded SNP. A decoder reuses it for each record.
#[derive(Default)]
pub struct SnpGenotypes {
    /// Copies of a1, or -1.
    pub calls: Vec<i8>,
    /// One SNP of a [`DosageMatrix`], or empty if the record has only calls.
    pub values: Vec<f32>,
    /// The number of haploid samples, which count 0 or 2 copies.
    pub n_haploid: usize,
}

impl SnpGenotypes {
    /// Sizes the buffers, and sets every call to missing. The dosages keep arbitrary values.
    pub fn reset(&mut self, n_samples: usize, has_dosages: bool) {
        self.calls.clear();
        self.calls.resize(n_samples, -1);
        self.values.resize(2 * n_samples * usize::from(has_dosages), 0.0);
        self.n_haploid = 0;
    }

    pub fn has_dosages(&self) -> bool {
        !self.values.is_empty()
    }

    /// Returns the dosages and the heterozygosities.
    pub fn get_rows_mut(&mut self) -> (&mut [f32], &mut [f32]) {
        self.values.split_at_mut(self.calls.len())
    }

    #[inline(always)]
    pub fn set_dosage(&mut self, sample: usize, [dosage, heterozygosity]: SampleDosage) {
        self.values[sample] = dosage;
        self.values[self.calls.len() + sample] = heterozygosity;
    }

    /// Derives calls from the dosages: all of them within `threshold`, or else only the missing
    /// ones, as the likeliest genotype.
    pub fn derive_calls(&mut self, level: Level, threshold: Option<f32>) {
        let Some((dosages, hets)) = self.values.split_at_checked(self.calls.len()) else { return };
        let samples = self.calls.iter_mut().zip(dosages).zip(hets);
        dispatch!(level, _ => match threshold {
            Some(threshold) => for ((call, &dosage), _) in samples {
                *call = call_dosage(dosage, threshold);
            },
            None => for ((call, &dosage), &het) in samples {
                let likeliest_call = call_likeliest(dosage, het);
                *call = if *call < 0 { likeliest_call } else { *call };
            },
        });
    }

    /// Whether the dosages say no more than the calls.
    pub fn is_certain(&self, level: Level) -> bool {
        const SPAN: usize = 512;
        let (dosages, hets) = self.values.split_at(self.values.len() / 2);
        // Spans let the comparison vectorize, and still end soon after an imputed sample.
        let spans = self.calls.chunks(SPAN).zip(dosages.chunks(SPAN)).zip(hets.chunks(SPAN));
        dispatch!(level, _ => {
            for ((calls, dosages), hets) in spans {
                let mut n_uncertain = 0;
                for ((&call, &dosage), &het) in calls.iter().zip(dosages).zip(hets) {
                    // A comparison with NaN is false, so a missing genotype is certain.
                    let error = (dosage - f32::from(call)).abs() + het * (1.0 - het);
                    n_uncertain += u32::from(error > 0.0);
                }
                if n_uncertain > 0 {
                    return false;
                }
            }
            true
        })
    }

    /// Estimates the squared correlation of the dosages with the true genotypes (MaCH's r²): their
    /// variance over that of Hardy-Weinberg equilibrium. It is 1 for certain calls.
    pub fn estimate_quality(&self, level: Level) -> f32 {
        if self.is_certain(level) {
            return 1.0;
        }
        self.compute_variance_ratio(sum_dosage_moments(level, &self.values, None))
    }

    /// Returns [`Self::estimate_quality`] of an imputed SNP, given the moments of all its samples.
    pub fn compute_variance_ratio(&self, [n, sum, square_sum, _]: DosageMoments) -> f32 {
        let square_mean = (sum / n).powi(2);
        // A haploid sample has twice the variance of a diploid one.
        let ploidy_factor = 1.0 + self.n_haploid as f64 / self.calls.len() as f64;
        let expected_variance = (1.0 - square_mean) / 2.0 * ploidy_factor;
        ((square_sum / n - square_mean) / expected_variance.max(1e-9)).clamp(0.0, 1.0) as f32
    }

    /// Appends the SNP to the `values` of a [`DosageMatrix`].
    pub fn append_dosages(&self, values: &mut Vec<f32>) {
        values.extend_from_slice(&self.values);
        if !self.has_dosages() {
            (0..2).for_each(|i| values.extend(self.calls.iter().map(|&x| convert_call(x)[i])));
        }
    }
}

#[inline(always)]
pub fn convert_call(call: i8) -> SampleDosage {
    if call < 0 { MISSING_DOSAGE } else { [f32::from(call), f32::from(call == 1)] }
}

/// Divides the probability between the two genotypes that are nearest to `dosage`.
#[inline(always)]
pub fn interpolate_dosage(dosage: f32) -> SampleDosage {
    [dosage, if dosage.is_nan() { 0.0 } else { 1.0 - (dosage - 1.0).abs() }]
}

/// Returns the probabilities of 0, 1 and 2 copies of a1.
#[inline(always)]
pub fn compute_probabilities([dosage, het]: SampleDosage) -> [f64; 3] {
    let (dosage, het) = (f64::from(dosage), f64::from(het));
    [1.0 - (dosage + het) / 2.0, het, (dosage - het) / 2.0]
}

/// Sums the moments of the one SNP in `values`, over `samples` or else over all.
pub fn sum_dosage_moments(
    level: Level,
    values: &[f32],
    samples: Option<&SampleSet>,
) -> DosageMoments {
    const CHUNKS_PER_SPAN: usize = 32;
    let (dosages, hets) = values.split_at(values.len() / 2);
    let (n_chunks, indicators) = (dosages.len().div_ceil(16), samples.map(SampleSet::indicators));
    let mut totals = [[0.0; 16]; 4];
    dispatch!(level, simd => for start in (0..n_chunks).step_by(CHUNKS_PER_SPAN) {
        let zero = f32x16::splat(simd, 0.0);
        let mut sums = [zero; 4];
        for i in start..n_chunks.min(start + CHUNKS_PER_SPAN) {
            let weight = match indicators {
                Some(column) => f32x16::load_array_ref(simd, &column[i]),
                None => load_padded(simd, &[1.0; 16][..(dosages.len() - 16 * i).min(16)], 0),
            };
            let dosage = load_padded(simd, dosages, i);
            let x = dosage.is_nan().select(zero, (dosage - 1.0) * weight);
            sums[0] += dosage.is_nan().select(zero, weight);
            sums[1] += x;
            sums[2] += x * x;
            sums[3] += load_padded(simd, hets, i) * weight;
        }
        for (totals, sums) in totals.iter_mut().zip(sums) {
            add_lanes(totals, sums);
        }
    });
    totals.map(|lanes| lanes.iter().sum())
}
