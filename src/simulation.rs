//! Simulates genotypes with linkage disequilibrium (LD) and missing calls.

use fearless_simd::dispatch;
use rand::{Rng, RngExt};
use rayon::prelude::*;

use crate::genotype::encoding::{CODE_OF_STATE, MISSING};
use crate::genotype::packing::pack_row;
use crate::{error::Result, job::Job, random::create_rng};

/// SNPs in different blocks are independent.
const SNPS_PER_BLOCK: usize = 100;

/// The number of values of a 16-bit uniform variate.
const UNIFORM_RANGE: f64 = 65536.0;

/// Draws one packed row per a1 frequency in `frequencies`.
///
/// ```text
/// for each SNP, for each haplotype:
///     with probability ld keep its uniform from the previous SNP, else draw a new one
///     the haplotype carries a1 if uniform < frequency
///
/// bit            31 .. 16      15 .. 0
/// 32-bit draw    new uniform   compared with ld
/// ```
///
/// Optimizations:
/// 1. One 64-bit draw serves two haplotypes, and the 16-bit comparisons vectorize.
/// 2. Each block has its own random stream, so blocks run in parallel, reproducibly.
pub fn draw_genotypes(
    job: &Job,
    n_samples: usize,
    frequencies: &[f64],
    ld: f64,
    seed: u64,
) -> Result<Vec<u8>> {
    let row_bytes = n_samples.div_ceil(4);
    let mut packed_rows = vec![0; frequencies.len() * row_bytes];
    job.add_work(frequencies.len());
    let blocks = packed_rows.par_chunks_mut(SNPS_PER_BLOCK * row_bytes);
    let blocks = blocks.zip(frequencies.par_chunks(SNPS_PER_BLOCK)).enumerate();
    blocks.try_for_each(|(block, (rows, frequencies))| {
        let mut rng = create_rng(seed, block as u64);
        let (mut uniforms, mut calls) = (vec![0u16; 2 * n_samples], vec![0i8; n_samples]);
        let mut draws = vec![0u64; n_samples];
        let mut copy_limit = 0;
        for (row, frequency) in rows.chunks_mut(row_bytes).zip(frequencies) {
            draws.fill_with(|| rng.next_u64());
            let a1_limit = (frequency * UNIFORM_RANGE) as u16;
            dispatch!(job.level, _simd => {
                for (uniform, &draw) in uniforms.iter_mut().zip(bytemuck::cast_slice::<_, u32>(&draws)) {
                    *uniform = if (draw as u16) < copy_limit { *uniform } else { (draw >> 16) as u16 };
                }
                let (first, second) = uniforms.split_at(n_samples);
                for ((call, &first), &second) in calls.iter_mut().zip(first).zip(second) {
                    *call = i8::from(first < a1_limit) + i8::from(second < a1_limit);
                }
            });
            pack_row(&calls, row);
            copy_limit = (ld * UNIFORM_RANGE) as u16;
        }
        job.advance(frequencies.len())
    })?;
    Ok(packed_rows)
}

/// Sets each call in the packed rows `bed` to missing with probability `rate`, which must be
/// positive.
///
/// The gaps between missing calls are geometric, so only one variate is drawn per missing call.
pub fn drop_calls(job: &Job, bed: &mut [u8], n_samples: usize, rate: f64, seed: u64) -> Result<()> {
    bed.par_chunks_mut(n_samples.div_ceil(4)).enumerate().try_for_each(|(snp, row)| {
        let mut rng = create_rng(seed, !(snp as u64));
        let mut draw_gap = || ((-rng.random::<f64>()).ln_1p() / (-rate).ln_1p()) as u32 as usize;
        let mut sample = draw_gap();
        while sample < n_samples {
            let shift = sample % 4 * 2;
            row[sample / 4] = row[sample / 4] & !(3 << shift) | CODE_OF_STATE[MISSING] << shift;
            sample += 1 + draw_gap();
        }
        job.check_cancelled()
    })
}
