//! The single-SNP scan (GWAS): genotype counts, Snp2Bin coding, and trend and genotypic tests.

use bytemuck::Zeroable;

use super::{null_fit::NullFit, score_test::LogisticScoreTest};
use crate::genotype::hard_calls::{HardCallMatrix, HardCalls};
use crate::kernels::contingency::{ClassSets, GenotypeCounts};
use crate::kernels::counts::{map_counts, pool_counts};
use crate::selection::snp2bin::{BinaryCoding, Snp2Bin};
use crate::stats::hypergeometric::LnFactorials;
use crate::stats::score_moments::test_stratified;
use crate::stats::trend::{self, SnpTests, find_major, orient_table};
use crate::{error::Result, job::Job, require};

#[derive(Clone, Copy, Zeroable)]
pub struct ScanRow {
    pub counts: GenotypeCounts,
    pub coding: BinaryCoding,
    /// The effect allele is a1.
    pub tests: SnpTests,
}

/// Tests every SNP, adjusted for covariates if `null_fit` is given, and else for `strata`.
///
/// If the residuals of `null_fit` are those of a mixed model, `variance_ratios` has each SNP's
/// ratios of true to fixed-effects score variance: `[additive, dominance]`.
pub fn scan_snps(
    job: &Job,
    genotypes: &HardCalls,
    strata: &[ClassSets],
    null_fit: Option<&NullFit>,
    variance_ratios: Option<&[[f64; 2]]>,
    coder: Snp2Bin,
) -> Result<Vec<ScanRow>> {
    let (n_stored, n_snps) = (genotypes.n_samples(), genotypes.n_snps());
    let score_test = null_fit.map(LogisticScoreTest::new);
    let scanner = SnpScanner::new(n_stored, n_snps, score_test.as_ref(), variance_ratios)?;
    let matrix = HardCallMatrix::from_sets(genotypes, strata.as_flattened())?;
    map_counts(job, genotypes, strata, |snp, strata| {
        let tests = scanner.test_calls(job, &matrix, (snp, snp), strata);
        ScanRow { counts: pool_counts(strata), coding: coder.encode(strata), tests }
    })
}

/// Chooses and runs the tests of hard calls.
pub struct SnpScanner<'a> {
    score_test: Option<&'a LogisticScoreTest<'a>>,
    variance_ratios: Option<&'a [[f64; 2]]>,
    factorials: LnFactorials,
}

impl<'a> SnpScanner<'a> {
    pub fn new(
        n_stored: usize,
        n_snps: usize,
        score_test: Option<&'a LogisticScoreTest<'a>>,
        variance_ratios: Option<&'a [[f64; 2]]>,
    ) -> Result<Self> {
        let n_ratios = variance_ratios.map_or(n_snps, <[_]>::len);
        require!(n_ratios == n_snps, "expected {n_snps} variance ratios, found {n_ratios}");
        Ok(Self { score_test, variance_ratios, factorials: LnFactorials::new(n_stored) })
    }

    /// Tests the scan's SNP `snp`, which is `column` of `matrix` and has the counts `strata`.
    #[inline(always)]
    pub fn test_calls(
        &self,
        job: &Job,
        matrix: &HardCallMatrix,
        (column, snp): (usize, usize),
        strata: &[GenotypeCounts],
    ) -> SnpTests {
        let counts = pool_counts(strata);
        if let Some(score_test) = self.score_test {
            let ratios = self.variance_ratios.map(|ratios| ratios[snp]);
            return score_test.test_snp(job, matrix, column, &counts, ratios);
        }
        let major = find_major(&counts);
        let table = orient_table(&counts, major);
        if strata.len() == 1 {
            return trend::test_unadjusted(&table, &self.factorials).orient(major);
        }
        let tables: Vec<_> = strata.iter().map(|rows| orient_table(rows, major)).collect();
        test_stratified(&table, &tables).orient(major)
    }
}
