//! Ranking criteria for pairs. Each has an exact score and a screen with no false negatives.

use fearless_simd::prelude::*;

use crate::association::probsnp;
use crate::kernels::{contingency::GenotypeCounts, pair_counts::PairTable};
use crate::stats::chi2::{bracket_critical_value, chi2_ln_sf};
use crate::stats::interaction::bounds::{
    WeightedTables, compute_df, compute_loose_bound, compute_tight_bound,
};
use crate::stats::{interaction, sum_by_class};

pub trait PairRanking: Sync {
    /// The maximum accepted score, precomputed in the forms that the screens compare with.
    type Cutoff: Copy + Send;

    fn make_cutoff(ln_score: f64) -> Self::Cutoff;

    /// Returns the screening weight of each genotype of `snp`, as `[row weights, column weights]`.
    fn get_weights(&self, snp: usize, counts: &GenotypeCounts) -> [[f32; 3]; 2];

    /// Returns a bitmask of the lanes whose tables may pass `cutoff`. Only tables that pass reach a
    /// second screen with `is_tight`, which may therefore cost more.
    fn may_pass<S: Simd>(input: &WeightedTables<S>, cutoff: &Self::Cutoff, is_tight: bool) -> u64;

    /// Returns the logarithm of the exact score, or `None` if it is undefined or fails `cutoff`.
    fn get_score(&self, snps: [usize; 2], table: &PairTable, cutoff: &Self::Cutoff) -> Option<f64>;
}

/// Ranks by the p-value of BOOST's interaction test.
pub struct BoostRanking;

#[derive(Clone, Copy)]
pub struct BoostCutoff {
    ln_p: f64,
    /// A lower bound on the critical value for `ln_p`, indexed by degrees of freedom.
    min_chi2: [f64; 5],
    /// `[intercept, slope]` of a line in df that does not exceed `min_chi2` at df = 1, 2 and 4.
    chi2_line: [f32; 2],
}

impl PairRanking for BoostRanking {
    type Cutoff = BoostCutoff;

    fn make_cutoff(ln_p: f64) -> Self::Cutoff {
        let min_chi2 = [0, 1, 2, 3, 4].map(|df| bracket_critical_value(ln_p, df, 16)[0] - 1e-3);
        let slope = (min_chi2[2] - min_chi2[1]).min((min_chi2[4] - min_chi2[1]) / 3.0);
        BoostCutoff { ln_p, min_chi2, chi2_line: [(min_chi2[1] - slope) as f32, slope as f32] }
    }

    /// Marginal case odds by genotype. Column odds are divided by the overall odds, so that the
    /// product of a row and a column weight includes the overall odds once.
    fn get_weights(&self, _: usize, counts: &GenotypeCounts) -> [[f32; 3]; 2] {
        let totals = sum_by_class(&counts[..3]);
        let odds = [0, 1, 2].map(|copies| interaction::estimate_odds(counts[copies], totals));
        let divisors = [1.0, interaction::estimate_odds(totals, totals)];
        divisors.map(|divisor| odds.map(|odds| (odds / divisor) as f32))
    }

    #[inline(always)]
    fn may_pass<S: Simd>(input: &WeightedTables<S>, cutoff: &Self::Cutoff, is_tight: bool) -> u64 {
        let bound = if is_tight { compute_tight_bound(input) } else { compute_loose_bound(input) };
        let df = compute_df(input.simd, &input.tables);
        // The comparison is negated so that a bound that overflowed to NaN passes.
        (!bound.simd_lt(df.mul_add(cutoff.chi2_line[1], cutoff.chi2_line[0]))).to_bitmask()
    }

    fn get_score(&self, _: [usize; 2], table: &PairTable, cutoff: &Self::Cutoff) -> Option<f64> {
        let df = Some(interaction::compute_df(table)).filter(|&df| df > 0)?;
        let statistic = interaction::compute_lrt(table, cutoff.min_chi2[df as usize])?;
        Some(chi2_ln_sf(statistic, df)).filter(|&ln_p| ln_p <= cutoff.ln_p)
    }
}

/// Ranks by ProbSNP's pair probability.
pub struct ProbSnpRanking<'a> {
    pub a1_is_major: &'a [bool],
}

impl PairRanking for ProbSnpRanking<'_> {
    type Cutoff = f64;

    fn make_cutoff(ln_probability: f64) -> f64 {
        ln_probability
    }

    /// Half the major allele dosage of each genotype.
    fn get_weights(&self, snp: usize, _: &GenotypeCounts) -> [[f32; 3]; 2] {
        [probsnp::get_major_dosages(self.a1_is_major[snp]).map(|dosage| dosage as f32 / 2.0); 2]
    }

    #[inline(always)]
    fn may_pass<S: Simd>(input: &WeightedTables<S>, cutoff: &f64, _: bool) -> u64 {
        let WeightedTables { simd, tables, rows, columns } = *input;
        let zero = S::f32s::splat(simd, 0.0);
        let [mut n, mut controls, mut sum_a, mut sum_b, mut sum_ab] = [zero; 5];
        for a in 0..3 {
            for b in 0..3 {
                let cell_size = tables[a][b][0] + tables[a][b][1];
                n += cell_size;
                controls += tables[a][b][0];
                sum_a = cell_size.mul_add(rows[a], sum_a);
                sum_b = cell_size.mul_add(columns[b], sum_b);
                sum_ab = tables[a][b][0].mul_add(columns[b] * rows[a], sum_ab);
            }
        }
        // The formula of the exact score, with a margin for `f32` rounding error at each step.
        let inverse_n = n.recip();
        let mean = (sum_a * inverse_n) * (sum_b * inverse_n) * (controls * inverse_n);
        let deviation = mean.mul_add(4e-6, sum_ab.mul_sub(inverse_n, mean).abs());
        let variance = mean * (-mean + (1.0 - 4e-6)) * inverse_n;
        (!(deviation * deviation).simd_lt(variance * (-1.999 * cutoff) as f32)).to_bitmask()
    }

    fn get_score(&self, snps: [usize; 2], table: &PairTable, cutoff: &f64) -> Option<f64> {
        let a1_is_major = snps.map(|snp| self.a1_is_major[snp]);
        Some(probsnp::score_pair(table, a1_is_major)).filter(|score| score <= cutoff)
    }
}
