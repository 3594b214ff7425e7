//! The statistics reported for a pair.

use crate::association::probsnp;
use crate::kernels::{counts::sum_sets, pair_counts::PairTable};
use crate::stats::ld::{compute_d_prime, compute_r2};
use crate::stats::{chi2::chi2_ln_sf, interaction};

/// Returns `[chi2, df, ln p, ln ProbSNP probability, r², D']`.
pub fn summarize_pair(table: &PairTable, a1_is_major: [bool; 2]) -> [f64; 6] {
    let df = interaction::compute_df(table);
    let chi2 = interaction::compute_lrt(table, f64::NEG_INFINITY).unwrap_or(f64::NAN);
    let ln_probability = probsnp::score_pair(table, a1_is_major);
    let joint_counts = table.each_ref().map(sum_sets);
    let (r2, d_prime) = (compute_r2(&joint_counts), compute_d_prime(&joint_counts));
    [chi2, df.into(), chi2_ln_sf(chi2, df), ln_probability, r2, d_prime]
}
