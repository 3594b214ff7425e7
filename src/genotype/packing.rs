//! Conversion between packed .bed rows and one byte per call (copies of a1, or -1 for missing).
//!
//! ```text
//! calls  | 2 | 1 | 0 | -1 |     samples 0 to 3
//! byte   0b_01_11_10_00         sample 0 in the lowest two bits
//! ```

use std::array::from_fn;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::encoding::{MISSING, STATE_OF_CODE, get_code};
use super::hard_calls::HardCallMatrix;
use crate::{error::Result, job::Job};

/// Packs `calls`, which has a row of `n_samples` per SNP, on the calling thread.
pub fn pack_calls(level: Level, calls: &[i8], n_samples: usize) -> Vec<u8> {
    let n_samples = n_samples.max(1);
    let mut packed_rows = vec![0; calls.len() / n_samples * n_samples.div_ceil(4)];
    let rows = packed_rows.chunks_mut(n_samples.div_ceil(4)).zip(calls.chunks(n_samples));
    dispatch!(level, _ => for (row, calls) in rows {
        pack_row(calls, row);
    });
    packed_rows
}

/// Packs the `calls` of one SNP onto the end of `rows`.
pub fn append_packed_row(level: Level, calls: &[i8], rows: &mut Vec<u8>) {
    let start = rows.len();
    rows.resize(start + calls.len().div_ceil(4), 0);
    dispatch!(level, _ => pack_row(calls, &mut rows[start..]));
}

/// Packs the `calls` of one SNP into `row`. The padding bits of the last byte are zero.
#[inline(always)]
pub fn pack_row(calls: &[i8], row: &mut [u8]) {
    let (chunks, tail) = bytemuck::cast_slice::<_, u8>(calls).as_chunks::<4>();
    for (byte, &chunk) in row.iter_mut().zip(chunks) {
        *byte = pack_byte(chunk);
    }
    if !tail.is_empty() {
        let mut chunk = [2; 4];
        chunk[..tail.len()].copy_from_slice(tail);
        row[chunks.len()] = pack_byte(chunk);
    }
}

/// Packs four calls into a byte. The low two bits of a call are its state, since -1 ends in 0b11.
///
/// ```text
/// code.high = !state.high
/// code.low  = !(state.high ^ state.low)
/// ```
///
/// 1. The four calls are converted together in one `u32`.
/// 2. Bitwise arithmetic, unlike a lookup table, lets the compiler vectorize the caller's loop.
#[inline(always)]
fn pack_byte(calls: [u8; 4]) -> u8 {
    let states = u32::from_le_bytes(calls);
    let codes = !states & 0x0202_0202 | !(states ^ states >> 1) & 0x0101_0101;
    (codes | codes >> 6 | codes >> 12 | codes >> 18) as u8
}

/// Counts the leading bytes of a row in which `samples[i] == i`. These need no per-sample gather.
fn count_prefix_bytes(samples: &[u32]) -> usize {
    samples.iter().zip(0..).take_while(|&(&sample, i)| sample == i).count() / 4
}

/// Returns packed rows that contain only the samples of `matrix`, in their order.
pub fn repack_samples(job: &Job, matrix: &HardCallMatrix) -> Result<Vec<u8>> {
    let (genotypes, samples) = (&matrix.genotypes, &matrix.samples[..]);
    let row_bytes = samples.len().div_ceil(4);
    let n_copied = count_prefix_bytes(samples);
    let mut packed_rows = vec![0; genotypes.n_snps() * row_bytes];
    packed_rows.par_chunks_mut(row_bytes.max(1)).enumerate().try_for_each(|(snp, output)| {
        let row = genotypes.row(snp);
        output[..n_copied].copy_from_slice(&row[..n_copied]);
        for (byte, chunk) in output[n_copied..].iter_mut().zip(samples[4 * n_copied..].chunks(4)) {
            *byte = chunk.iter().rev().fold(0, |byte, &i| byte << 2 | get_code(row, i as usize));
        }
        job.check_cancelled()
    })?;
    Ok(packed_rows)
}

/// Unpacks `matrix` to one row of calls per SNP, with a 256-entry lookup table.
pub fn unpack_calls(job: &Job, matrix: &HardCallMatrix) -> Result<Vec<i8>> {
    let (genotypes, samples) = (&matrix.genotypes, &matrix.samples[..]);
    let mut calls = vec![0; genotypes.n_snps() * samples.len()];
    let call_of_code = STATE_OF_CODE.map(|state| if state == MISSING { -1 } else { state as i8 });
    let calls_of_byte: [[i8; 4]; 256] =
        from_fn(|byte| from_fn(|i| call_of_code[byte >> (2 * i) & 3]));
    let prefix_len = 4 * count_prefix_bytes(samples);
    calls.par_chunks_mut(samples.len().max(1)).enumerate().try_for_each(|(snp, calls)| {
        let (row, (prefix, tail)) = (genotypes.row(snp), calls.split_at_mut(prefix_len));
        for (chunk, &byte) in prefix.as_chunks_mut().0.iter_mut().zip(row) {
            *chunk = calls_of_byte[usize::from(byte)];
        }
        for (call, &sample) in tail.iter_mut().zip(&samples[prefix_len..]) {
            *call = calls_of_byte[usize::from(row[sample as usize / 4])][sample as usize % 4];
        }
        job.check_cancelled()
    })?;
    Ok(calls)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{RandomStudy, create_jobs, draw_n_samples, make_config};

    proptest! {
        #![proptest_config(make_config(40))]
        #[test]
        fn unpack_and_repack_preserve_calls_in_any_sample_order(
            seed: u64,
            n in draw_n_samples(),
            prefix_len: prop::sample::Index,
        ) {
            let study = RandomStudy::new(seed, n, 3);
            let prefix = 0..prefix_len.index(n + 1) as u32;
            let other_samples = study.matrix().samples.to_vec().into_iter().filter(|i| !prefix.contains(i));
            let samples: Vec<_> = prefix.clone().chain(other_samples).collect();
            let select_calls = |states: &Vec<usize>| -> Vec<i8> {
                samples.iter().map(|&sample| [0, 1, 2, -1][states[sample as usize]]).collect()
            };
            let expected: Vec<_> = study.states.iter().flat_map(select_calls).collect();
            let packed_rows = pack_calls(Level::new(), &expected, samples.len());
            let matrix = HardCallMatrix::new(study.genotypes(), samples)?;
            for job in create_jobs() {
                prop_assert_eq!(&unpack_calls(&job, &matrix)?, &expected);
                prop_assert_eq!(&repack_samples(&job, &matrix)?, &packed_rows);
            }
        }
    }
}
