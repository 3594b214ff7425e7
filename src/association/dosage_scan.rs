//! The single-SNP scan of imputed genotypes, which are decoded and tested one SNP at a time.

use fearless_simd::dispatch;

use super::null_fit::NullFit;
use super::scan::{ScanRow, SnpScanner};
use super::score_test::LogisticScoreTest;
use crate::genotype::dosages::{DosageMatrix, DosageMoments, sum_dosage_moments};
use crate::genotype::hard_calls::{HardCallMatrix, HardCalls};
use crate::genotype::{encoding::CHUNK_BYTES, packing::append_packed_row, sample_set::SampleSet};
use crate::io::dosage_source::DosageSource;
use crate::kernels::contingency::{ClassSets, GenotypeCounts};
use crate::kernels::counts::{count_row, pool_counts};
use crate::selection::snp2bin::Snp2Bin;
use crate::{error::Result, job::Job};

#[derive(Clone, Copy)]
pub struct DosageScanRow {
    /// The counts and the coding are those of the hard calls.
    pub row: ScanRow,
    /// The number of samples with a dosage, and their frequency of a1.
    pub n_called: u32,
    pub a1_frequency: f64,
    pub quality: f32,
}

/// Like [`super::scan::scan_snps`], with the score test of `null_fit` for every imputed SNP.
///
/// A SNP whose genotypes are all certain gets the same tests as its hard calls. Unless
/// `has_covariates`, those are the tests of count tables, and `null_fit` spans only the `strata`.
pub fn scan_dosages(
    job: &Job,
    source: &DosageSource,
    strata: &[ClassSets],
    (null_fit, has_covariates): (&NullFit, bool),
    variance_ratios: Option<&[[f64; 2]]>,
    coder: Snp2Bin,
) -> Result<Vec<DosageScanRow>> {
    let (n_stored, score_test) = (source.n_samples, LogisticScoreTest::new(null_fit));
    let call_test = has_covariates.then_some(&score_test);
    let scanner = SnpScanner::new(n_stored, source.n_snps(), call_test, variance_ratios)?;
    let samples = SampleSet::concatenate(n_stored, strata.as_flattened())?;
    // Each SNP of certain calls copies this set, so its one lazy mask is built now.
    let call_samples = samples.clone();
    call_samples.word_mask();
    let join_class = |class: usize| {
        SampleSet::concatenate(n_stored, &Vec::from_iter(strata.iter().map(|x| x[class].clone())))
    };
    let classes = [join_class(0)?, join_class(1)?];
    // The hypergeometric variance of the Cochran-Mantel-Haenszel test.
    let strata_ratio = (!has_covariates && strata.len() > 1)
        .then(|| [samples.len() as f64 / (samples.len() - strata.len()).max(1) as f64; 2]);
    source.collect(job, |snp, genotypes, rows| {
        let mut row = Vec::new();
        append_packed_row(job.level, &genotypes.calls, &mut row);
        let row_bytes = row.len();
        row.resize(row_bytes.next_multiple_of(CHUNK_BYTES), 0);
        let mut counts = vec![GenotypeCounts::default(); strata.len()];
        dispatch!(job.level, simd => for (counts, sets) in counts.iter_mut().zip(strata) {
            *counts = count_row(simd, &row, sets);
        });
        let (tests, moments, quality) = if genotypes.is_certain(job.level) {
            let calls = HardCalls::new(&[&row[..row_bytes]], n_stored, None).expect("one row");
            let matrix = HardCallMatrix { genotypes: calls, samples: call_samples.clone() };
            let [n0, n1, n2, _] =
                pool_counts(&counts).map(|[controls, cases]| f64::from(controls + cases));
            (scanner.test_calls(job, &matrix, (0, snp), &counts), [n0 + n1 + n2, n2 - n0], 1.0)
        } else {
            let moments = classes
                .each_ref()
                .map(|x| sum_dosage_moments(job.level, &genotypes.values, Some(x)));
            let matrix = DosageMatrix { values: &genotypes.values, samples: &samples };
            let ratios = variance_ratios.map(|ratios| ratios[snp]).or(strata_ratio);
            let tests =
                score_test.test_snp(job, &matrix, 0, &compute_expected_counts(moments), ratios);
            let totals = std::array::from_fn(|k| moments[0][k] + moments[1][k]);
            let quality = match samples.len() == n_stored {
                true => genotypes.compute_variance_ratio(totals),
                false => genotypes.estimate_quality(job.level),
            };
            (tests, [totals[0], totals[1]], quality)
        };
        rows.push(DosageScanRow {
            row: ScanRow { counts: pool_counts(&counts), coding: coder.encode(&counts), tests },
            n_called: moments[0] as u32,
            a1_frequency: (moments[0] + moments[1]) / 2.0 / moments[0],
            quality,
        });
    })
}

/// Rounds each class's expected number of each genotype. The missing calls are left at 0.
fn compute_expected_counts(moments: [DosageMoments; 2]) -> GenotypeCounts {
    let [controls, cases] = moments.map(|[n, sum, _, n_hets]| {
        [(n - n_hets - sum) / 2.0, n_hets, (n - n_hets + sum) / 2.0, 0.0].map(|x| x.round() as u32)
    });
    std::array::from_fn(|state| [controls[state], cases[state]])
}
