//! Tests kinship and the search for close relatives against naive reference implementations.

use proptest::prelude::*;

use super::close_relatives;
use super::king::{SamplePair, find_pairs};
use crate::genotype::hard_calls::{HardCallMatrix, HardCalls};
use crate::genotype::{encoding::MISSING, packing};
use crate::kernels::ibs_counts::IbsCounts;
use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

fn count_ibs(calls: impl Iterator<Item = [usize; 2]>) -> IbsCounts {
    let mut ibs = IbsCounts::default();
    for [a, b] in calls.filter(|calls| !calls.contains(&MISSING)) {
        ibs.n_called += 1;
        ibs.n_hets[0] += u32::from(a == 1);
        ibs.n_hets[1] += u32::from(b == 1);
        ibs.hethet += u32::from(a == 1 && b == 1);
        ibs.ibs0 += u32::from(a.abs_diff(b) == 2);
    }
    ibs
}

fn check_ibs_counts(study: &RandomStudy) {
    let samples = study.matrix().samples.to_vec();
    let mut expected = Vec::new();
    for (first, &i) in (0..).zip(&samples) {
        for (second, &j) in (0..).zip(&samples).skip(first as usize + 1) {
            let calls = study.states.iter().map(|row| [row[i as usize], row[j as usize]]);
            expected.push(SamplePair { indices: [first, second], ibs: count_ibs(calls) });
        }
    }
    for job in create_jobs() {
        assert!(find_pairs(&job, &study.matrix(), None, None).unwrap() == expected);
    }
}

#[test]
fn ibs_counts_are_exact_across_snp_chunks_and_sample_batches() {
    check_ibs_counts(&RandomStudy::new(1, 40, 2 * 4095 + 1));
    check_ibs_counts(&RandomStudy::new(2, 2400, 9));
}

#[test]
fn close_relatives_finds_duplicated_samples() {
    let (n_samples, n_snps) = (700, 1500);
    let mut states = RandomStudy::new(3, n_samples, n_snps).states;
    let duplicate_pairs = [[0, 699], [5, 6], [300, 600]];
    for (snp, row) in states.iter_mut().enumerate() {
        duplicate_pairs.iter().for_each(|&[source, target]| row[target] = row[source]);
        row[600] = if snp % 2 == 0 { MISSING } else { row[600] };
    }
    let calls: Vec<i8> = states.iter().flatten().map(|&state| [0, 1, 2, -1][state]).collect();
    let packed_rows = packing::pack_calls(fearless_simd::Level::new(), &calls, n_samples);
    let genotypes = HardCalls::new(&[&packed_rows], n_samples, None).unwrap();
    let expected = duplicate_pairs.map(|pair| SamplePair {
        indices: pair.map(|k| k as u32),
        ibs: count_ibs(states.iter().map(|row| pair.map(|k| row[k]))),
    });
    let matrix = HardCallMatrix::new(genotypes, (0..700).collect()).unwrap();
    for job in create_jobs() {
        let actual = close_relatives::find_pairs(&job, &matrix, 0.177).unwrap();
        assert_eq!(actual.pairs, expected);
    }
}

proptest! {
    #![proptest_config(make_config(12))]

    #[test]
    fn ibs_counts_are_exact_within_a_study(seed: u64, n_samples in draw_n_samples(), n_snps in 1..60usize) {
        check_ibs_counts(&RandomStudy::new(seed, n_samples, n_snps));
    }

    #[test]
    fn ibs_counts_are_exact_between_studies(seed: u64, n_samples in draw_n_samples(), n_snps in 1..300usize) {
        let first = RandomStudy::new(seed, 9, n_snps);
        let second = RandomStudy::new(!seed, n_samples, n_snps);
        let is_swapped: Vec<bool> = (0..n_snps).map(|snp| snp % 3 == 0).collect();
        let (samples, other_samples) = (first.matrix().samples, second.matrix().samples);
        for job in create_jobs() {
            let actual = find_pairs(&job, &first.matrix(), Some((&second.matrix(), &is_swapped)), None).unwrap();
            prop_assert_eq!(actual.len(), samples.len() * other_samples.len());
            for SamplePair { indices: [i, j], ibs: actual_ibs } in actual {
                let calls = (0..n_snps).map(|snp| {
                    let state = second.states[snp][other_samples[j as usize] as usize];
                    let state = if is_swapped[snp] { [2, 1, 0, MISSING][state] } else { state };
                    [first.states[snp][samples[i as usize] as usize], state]
                });
                prop_assert_eq!(actual_ibs, count_ibs(calls));
            }
        }
    }
}
