//! Sparse genotypes: the sample indices in each state of a SNP except the major homozygote.
//! Sums over these lists skip most samples.

use fearless_simd::{f64x8, mask8x64, prelude::*, u8x64};

use crate::genotype::interleaved::{mask_state, to_sample_index};
use crate::genotype::{encoding::MISSING, matrix::CarrierLists, sample_set::SampleSet};

/// Lists the carriers in a padded `row`, in interleaved order. `major` is a state: 0 or 2.
#[inline(always)]
pub fn list_carriers<S: Simd>(simd: S, row: &[u8], set: &SampleSet, major: usize) -> CarrierLists {
    let mut lists = CarrierLists::default();
    for (list, state) in lists.iter_mut().zip([1, 2 - major, MISSING]) {
        *list = list_samples(simd, row, set, state);
    }
    lists
}

/// Lists the samples of `set` that are in `state`.
///
/// ```text
/// for each word of 64 samples:
///     matches = (genotype == state) & mask
///     append 64 * word + compress(sample offset of each bit, matches)
/// ```
///
/// 1. One vector compress turns all the set bits of a word into byte offsets. Unlike the lookup
///    table of `append_set_bits`, it also undoes the interleaving.
/// 2. Offsets are appended `BATCH_SIZE` at a time, which avoids a branch per sample.
#[inline(always)]
fn list_samples<S: Simd>(simd: S, row: &[u8], set: &SampleSet, state: usize) -> Vec<u32> {
    const BATCH_SIZE: usize = 16;
    let offsets = u8x64::from_fn(simd, |bit| to_sample_index::<64>(bit) as u8);
    let mut list = Vec::with_capacity(set.len() + BATCH_SIZE);
    for (word, (codes, mask)) in (0..).zip(row.as_chunks().0.iter().zip(set.word_mask())) {
        let match_mask = mask_state(codes, state) & mask;
        let end = list.len() + match_mask.count_ones() as usize;
        let match_offsets = offsets.compress(mask8x64::from_bitmask(simd, match_mask)).to_array();
        for batch in match_offsets.as_chunks::<BATCH_SIZE>().0 {
            let mut samples = [64 * word; BATCH_SIZE];
            samples.iter_mut().zip(batch).for_each(|(index, &offset)| *index += u32::from(offset));
            list.extend_from_slice(&samples);
            if list.len() >= end {
                break;
            }
        }
        list.truncate(end);
    }
    list
}

/// Sums `rows[sample]` over `samples`, column by column.
#[inline(always)]
pub fn sum_rows<S: Simd>(simd: S, rows: &[[f64; 8]], samples: &[u32]) -> [f64; 8] {
    let load_row = |sample: u32| f64x8::load_array_ref(simd, &rows[sample as usize]);
    // Four independent accumulators hide the latency of floating-point addition.
    let mut sums = [f64x8::splat(simd, 0.0); 4];
    let (chunks, remainder) = samples.as_chunks::<4>();
    for chunk in chunks {
        for (sum, &sample) in sums.iter_mut().zip(chunk) {
            *sum += load_row(sample);
        }
    }
    for &sample in remainder {
        sums[0] += load_row(sample);
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).to_array()
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    proptest! {
        #![proptest_config(make_config(48))]

        #[test]
        fn lists_and_sums_match_scalar_filter(seed: u64, n in draw_n_samples(), major in 0..2usize) {
            let study = RandomStudy::new(seed, n, 3);
            let matrix = study.matrix();
            let mut samples = matrix.samples.to_vec();
            samples.sort_unstable();
            let rows: Vec<[f64; 8]> = (0..n).map(|i| std::array::from_fn(|j| (i * j) as f64)).collect();
            for (snp, states) in study.states.iter().enumerate() {
                let expected = [0, 1, 2, 3].map(|state| {
                    samples.iter().copied().filter(|&i| states[i as usize] == state).collect::<Vec<_>>()
                });
                let row = matrix.genotypes.padded_row(snp);
                for job in create_jobs() {
                    let actual = dispatch!(job.level, simd => list_carriers(simd, &row, &matrix.samples, 2 * major));
                    for (mut list, state) in actual.into_iter().zip([1, 2 - 2 * major, MISSING]) {
                        let sums = dispatch!(job.level, simd => sum_rows(simd, &rows, &list));
                        prop_assert_eq!(sums[3], 3.0 * f64::from(expected[state].iter().sum::<u32>()));
                        list.sort_unstable();
                        prop_assert_eq!(&list, &expected[state]);
                    }
                }
            }
        }
    }
}
