//! The likelihood-ratio test of a pair's interaction, adjusted for covariates and for other SNPs.
//!
//! ```text
//! reduced model = covariates + conditioning SNPs + genotype of SNP 1 + genotype of SNP 2
//! full model    = covariates + conditioning SNPs + joint genotype
//! chi2          = the difference of their deviances, on the samples called at both SNPs
//! ```

use rayon::prelude::*;

use super::null_fit::NullFit;
use crate::genotype::encoding::{MISSING, get_state};
use crate::genotype::hard_calls::HardCalls;
use crate::simd::columns::{Column, collect_column};
use crate::stats::regression::FitOptions;
use crate::{error::Result, job::Job, require};

/// The SNP indices of a pair, and of the SNPs that its test is conditioned on.
pub struct PairQuery<'a> {
    pub snps: [u32; 2],
    pub conditions: &'a [u32],
}

/// Returns the chi-square of each of `queries`, or NaN if a fit does not converge.
pub fn test_pairs(
    job: &Job,
    genotypes: &HardCalls,
    fit: &NullFit,
    queries: &[PairQuery],
) -> Result<Vec<f64>> {
    let n_snps = genotypes.n_snps();
    let mut indices = queries.iter().flat_map(|query| query.snps.iter().chain(query.conditions));
    require!(indices.all(|&snp| (snp as usize) < n_snps), "pair indices exceed n_snps={n_snps}");
    job.add_work(queries.len());
    let statistics = queries.par_iter().map(|query| {
        job.advance(1)?;
        Ok(test_pair(job, genotypes, fit, query).unwrap_or(f64::NAN))
    });
    statistics.collect()
}

fn test_pair(job: &Job, genotypes: &HardCalls, fit: &NullFit, query: &PairQuery) -> Option<f64> {
    let list_states = |snp: u32| -> Vec<u8> {
        let row = genotypes.row(snp as usize);
        fit.samples.iter().map(|&sample| get_state(row, sample as usize) as u8).collect()
    };
    let [first, second] = query.snps.map(list_states);
    let cells: Vec<u8> = first.iter().zip(&second).map(|(a, b)| 4 * a + b).collect();
    let is_called = |cell: u8| cell / 4 != MISSING as u8 && cell % 4 != MISSING as u8;
    let mask = collect_column(cells.iter().map(|&cell| f32::from(is_called(cell))));
    let mut conditions = Vec::new();
    for &snp in query.conditions {
        conditions.extend(encode_levels(&list_states(snp), |_| true));
    }
    // The full model starts from the fit of the reduced one, which it contains.
    let main_effects = [&first, &second].map(|x| encode_levels(x, |state| state != MISSING as u8));
    let reduced_columns = [conditions.clone(), main_effects.concat()].concat();
    let reduced_model = fit.build_regression(&reduced_columns, &mask);
    let reduced_log_odds = reduced_model.fit(job.level, FitOptions::default())?.log_odds;
    conditions.extend(encode_levels(&cells, is_called));
    let mut full_model = fit.build_regression(&conditions, &mask);
    full_model.offsets = &reduced_log_odds;
    let full_log_odds = full_model.fit(job.level, FitOptions::default())?.log_odds;
    let [reduced_deviance, full_deviance] =
        [&reduced_log_odds, &full_log_odds].map(|x| full_model.compute_deviance(job.level, x));
    Some((reduced_deviance - full_deviance).max(0.0))
}

/// Returns an indicator of each value of `codes` that satisfies `is_level`, except the most
/// frequent. Codes are below 16. The columns are in order of frequency, so that the order of the
/// alleles has no effect.
fn encode_levels(codes: &[u8], is_level: impl Fn(u8) -> bool) -> Vec<Column> {
    let mut counts = [0u32; 16];
    codes.iter().for_each(|&code| counts[usize::from(code & 15)] += 1);
    let mut levels: Vec<_> = (0..16).filter(|&x| is_level(x) && counts[x as usize] > 0).collect();
    levels.sort_by_cached_key(|&x| (counts[x as usize], codes.iter().position(|&code| code == x)));
    levels.pop();
    let encode_level = |level| collect_column(codes.iter().map(|&code| f32::from(code == level)));
    levels.into_iter().map(encode_level).collect()
}
