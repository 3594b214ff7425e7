//! ProbSNP's probabilities (Yuan, Zhang and Wang). They measure how far the frequency of haplotypes
//! that carry the major allele and belong to a control deviates from its value under independence.

use crate::genotype::hard_calls::HardCalls;
use crate::kernels::contingency::{ClassSets, GenotypeCounts};
use crate::kernels::{counts::map_counts, pair_counts::PairTable};
use crate::stats::trend::{UNDEFINED_TEST, test_trend};
use crate::stats::{hypergeometric::LnFactorials, sum_by_class};
use crate::{error::Result, job::Job};

/// Logarithm of the paper's Gaussian density at `frequency`, relative to its peak, for `n` samples.
fn compute_ln_density(frequency: f64, mean: f64, n: f64) -> f64 {
    -(frequency - mean).powi(2) * n / (2.0 * mean * (1.0 - mean))
}

/// Returns the major allele dosage, indexed by a1 copies.
pub fn get_major_dosages(a1_is_major: bool) -> [u32; 3] {
    if a1_is_major { [0, 1, 2] } else { [2, 1, 0] }
}

/// Returns the logarithm of a SNP's probability, or NaN unless both classes have a call.
///
/// At an allele frequency of 0.5, the result does not depend on the allele order.
pub fn score_snp(counts: &GenotypeCounts) -> f64 {
    let [controls, cases] = sum_by_class(&counts[..3]);
    if controls == 0 || cases == 0 {
        return f64::NAN;
    }
    let alleles =
        [0, 2].map(|copies| [0, 1].map(|class| 2 * counts[copies][class] + counts[1][class]));
    let major_counts = alleles.into_iter().fold([0, 0], |major_counts, allele| {
        std::cmp::max_by_key(major_counts, allele, |copies| (copies[0] + copies[1], copies[0]))
    });
    let n = f64::from(controls + cases);
    let mean = f64::from(major_counts[0] + major_counts[1]) * f64::from(controls) / (2.0 * n * n);
    compute_ln_density(f64::from(major_counts[0]) / (2.0 * n), mean, n)
}

/// Returns the logarithm of a pair's probability over the samples called at both SNPs, or NaN
/// unless those samples include both classes and both major alleles.
pub fn score_pair(table: &PairTable, a1_is_major: [bool; 2]) -> f64 {
    let [rows, columns] = a1_is_major.map(get_major_dosages);
    let (mut sum_a, mut sum_b, mut sum_ab) = (0, 0, 0);
    for (cells, row) in table.iter().zip(rows) {
        for (cell, column) in cells.iter().zip(columns) {
            sum_a += row * (cell[0] + cell[1]);
            sum_b += column * (cell[0] + cell[1]);
            sum_ab += row * column * cell[0];
        }
    }
    let [controls, cases] = sum_by_class(table.as_flattened());
    if cases == 0 {
        return f64::NAN;
    }
    let n = f64::from(controls + cases);
    let mean = f64::from(sum_a) * f64::from(sum_b) * f64::from(controls) / (4.0 * n.powi(3));
    compute_ln_density(f64::from(sum_ab) / (4.0 * n), mean, n)
}

/// Returns `[ln probability, ln p of the trend test]` for every SNP.
///
/// The p-value is NaN where `ln probability <= ln_skip`, as extreme exact tails are slow.
pub fn score_snps(
    job: &Job,
    genotypes: &HardCalls,
    classes: &ClassSets,
    ln_skip: f64,
) -> Result<Vec<[f64; 2]>> {
    let factorials = LnFactorials::new(classes[0].len() + classes[1].len());
    map_counts(job, genotypes, std::slice::from_ref(classes), |_, counts| {
        let counts = &counts[0];
        let table = [counts[0], counts[1], counts[2]];
        let ln_probability = score_snp(counts);
        let skip_test = ln_probability <= ln_skip;
        let test = if skip_test { UNDEFINED_TEST } else { test_trend(&table, &factorials) };
        [ln_probability, test.ln_p]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probability_matches_published_example() {
        let probability = compute_ln_density(0.232, 0.360 * 0.613, 1000.0).exp();
        assert!((probability - 0.6890).abs() < 5e-5);
    }
}
