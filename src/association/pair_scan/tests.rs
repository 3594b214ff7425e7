use proptest::prelude::*;

use super::rankings::{BoostRanking, ProbSnpRanking};
use super::*;
use crate::association::probsnp::score_pair;
use crate::genotype::encoding::MISSING;
use crate::kernels::pair_counts::PairTable;
use crate::stats::{chi2::chi2_ln_sf, interaction};
use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

fn count_pair_table(study: &RandomStudy, [first, second]: [usize; 2]) -> PairTable {
    let mut table = PairTable::default();
    for (class, samples) in study.classes.iter().enumerate() {
        for &sample in samples.iter() {
            let [a, b] = [first, second].map(|snp| study.states[snp][sample as usize]);
            if a != MISSING && b != MISSING {
                table[a][b][class] += 1;
            }
        }
    }
    table
}

/// Reference implementation: scores every pair without screening, and drops NaN scores.
fn scan_pairs_naive(
    study: &RandomStudy,
    pairs: &PairSet,
    get_score: impl Fn([usize; 2], &PairTable) -> f64,
) -> Vec<PairHit> {
    let snps = pairs.columns.clone().flat_map(|b| (0..pairs.n_rows.min(b)).map(move |a| [a, b]));
    let hits = snps.map(|snps| {
        let table = count_pair_table(study, snps);
        PairHit { ln_score: get_score(snps, &table), snps, table }
    });
    let mut hits: Vec<PairHit> = hits.filter(|hit| !hit.ln_score.is_nan()).collect();
    hits.sort_by(|a, b| a.ln_score.total_cmp(&b.ln_score).then(a.snps.cmp(&b.snps)));
    hits
}

fn compute_ln_p(_: [usize; 2], table: &PairTable) -> f64 {
    match interaction::compute_df(table) {
        0 => f64::NAN,
        df => chi2_ln_sf(interaction::compute_lrt(table, f64::NEG_INFINITY).unwrap(), df),
    }
}

/// Checks the top 7 pairs, the pairs under a threshold, and all pairs, at every SIMD level.
fn check_scan(
    study: &RandomStudy,
    pairs: &PairSet,
    ranking: &impl PairRanking,
    expected: &[PairHit],
) {
    let ln_cutoff = expected.get(expected.len() / 20).map_or(0.0, |hit| hit.ln_score);
    let n_passing = expected.iter().filter(|hit| hit.ln_score <= ln_cutoff).count();
    let scenarios = [(7, 0.0, 7), (1 << 20, ln_cutoff, n_passing), (1 << 20, 0.0, expected.len())];
    for job in create_jobs() {
        for (top, ln_threshold, n_hits) in scenarios {
            let limits = HitLimits { top, ln_threshold, require_all: false };
            let hits =
                scan_pairs(&job, &study.genotypes(), &study.classes, None, pairs, ranking, limits);
            assert!(hits.unwrap() == expected[..n_hits.min(expected.len())], "{limits:?}");
        }
        let (n_completed, n_total) = job.progress();
        assert_eq!(n_completed, n_total);
    }
}

fn check_both_rankings(study: &RandomStudy, pairs: &PairSet) {
    check_scan(study, pairs, &BoostRanking, &scan_pairs_naive(study, pairs, compute_ln_p));
    let a1_is_major: Vec<bool> = (0..study.states.len()).map(|snp| snp % 3 == 0).collect();
    let expected = scan_pairs_naive(study, pairs, |snps, table| {
        score_pair(table, snps.map(|snp| a1_is_major[snp]))
    });
    check_scan(study, pairs, &ProbSnpRanking { a1_is_major: &a1_is_major }, &expected);
}

proptest! {
    #![proptest_config(make_config(12))]

    #[test]
    fn scan_matches_naive_scan(seed: u64, n_samples in draw_n_samples(), n_snps in 2..70usize) {
        let pairs = PairSet { n_rows: n_snps, columns: 0..n_snps, exclusion: None };
        check_both_rankings(&RandomStudy::new(seed, n_samples, n_snps), &pairs);
    }
}

/// Checks a scan of residual levels against tables that are summed one sample at a time.
fn check_levels(study: &RandomStudy, level_values: &[i8]) {
    let (n_snps, coefficients) = (study.states.len(), [-0.125, 0.078_125]);
    let mut values = vec![-1; study.states[0].len()];
    for &sample in study.classes.iter().flat_map(|samples| samples.iter()) {
        values[sample as usize] = level_values[(sample as usize * 7 / 3) % level_values.len()];
    }
    let compute_score = |snps: [usize; 2], _: &PairTable| {
        let mut table = PairTable::default();
        for (sample, &value) in values.iter().enumerate().filter(|(_, value)| **value >= 0) {
            let [a, b] = snps.map(|snp| study.states[snp][sample]);
            if a != MISSING && b != MISSING {
                table[a][b] = [table[a][b][0] + 1, table[a][b][1] + value as u32];
            }
        }
        let convert_cell = |[n, sum]: [u32; 2]| {
            let cases = (n as f32 * coefficients[0] + sum as f32 * coefficients[1])
                .round_ties_even() as u32;
            [n - cases.min(n), cases.min(n)]
        };
        compute_ln_p(snps, &table.map(|row| row.map(convert_cell)))
    };
    let pairs = PairSet { n_rows: n_snps, columns: 0..n_snps, exclusion: None };
    let expected = scan_pairs_naive(study, &pairs, compute_score);
    let (levels, genotypes) =
        (ResidualLevels::new(&values, coefficients).unwrap(), study.genotypes());
    for (job, top) in create_jobs().flat_map(|job| [(Job::new(job.level), 7), (job, 1 << 20)]) {
        let limits = HitLimits { top, ln_threshold: 0.0, require_all: false };
        let hits = scan_pairs(
            &job,
            &genotypes,
            &study.classes,
            Some(&levels),
            &pairs,
            &BoostRanking,
            limits,
        );
        assert!(hits.unwrap() == expected[..top.min(expected.len())], "top={top}");
    }
}

proptest! {
    #![proptest_config(make_config(12))]

    #[test]
    fn scan_of_levels_matches_naive_scan(
        seed: u64, n_samples in draw_n_samples(), values in prop::collection::vec(0..=16i8, 1..9),
    ) {
        check_levels(&RandomStudy::new(seed, n_samples, 24), &values);
    }
}

#[test]
fn level_sums_accumulate_across_full_strips() {
    for values in [&[16, 16, 16, 15, 16, 0][..], &[0, 1, 4, 11, 16]] {
        check_levels(&RandomStudy::new(4, 8100, 12), values);
    }
}

#[test]
fn scan_handles_columns_in_multiple_panels() {
    let pairs = PairSet { n_rows: 5, columns: 3..1100, exclusion: None };
    check_both_rankings(&RandomStudy::new(1, 130, 1101), &pairs);
}

#[test]
fn counts_accumulate_across_strips() {
    for n_samples in [4032, 4033, 12_500] {
        let pairs = PairSet { n_rows: 11, columns: 0..20, exclusion: None };
        check_both_rankings(&RandomStudy::new(2, n_samples, 20), &pairs);
    }
}

#[test]
fn require_all_rejects_more_than_top_hits() {
    let (study, job) = (RandomStudy::new(3, 100, 30), create_jobs().next().unwrap());
    let pairs = PairSet { n_rows: 30, columns: 0..30, exclusion: None };
    let limits = HitLimits { top: 10, ln_threshold: 0.0, require_all: true };
    let hits =
        scan_pairs(&job, &study.genotypes(), &study.classes, None, &pairs, &BoostRanking, limits);
    assert!(hits.is_err());
}
