//! Upper bounds on kernel throughput: single-threaded popcount from L1, L2 and main memory.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fearless_simd::{dispatch, prelude::*};
use snpcore::simd::block::{Block, load_vector};
use snpcore::simd::dispatch::list_levels;

/// Independent accumulators, so that no addition waits for the previous one.
const N_ACCUMULATORS: usize = 8;

/// Counts the set bits of `blocks`, with one AND, popcount and addition per vector.
#[inline(always)]
fn count_bits<S: Simd>(simd: S, blocks: &[Block]) -> u64 {
    let mask = S::u64s::splat(simd, black_box(u64::MAX));
    let mut sums = [S::u64s::splat(simd, 0); N_ACCUMULATORS];
    for blocks in blocks.as_chunks::<N_ACCUMULATORS>().0 {
        for word in (0..8).step_by(S::u64s::LEN) {
            for (sum, block) in sums.iter_mut().zip(blocks) {
                *sum += (load_vector(simd, block, word) & mask).count_ones();
            }
        }
    }
    sums[1..].iter().fold(sums[0], |total, &sum| total + sum).reduce_sum()
}

fn bench_popcount(criterion: &mut Criterion) {
    for (storage, n_bytes) in [("L1 cache", 1 << 15), ("L2 cache", 1 << 18), ("memory", 1 << 30)] {
        let blocks = vec![Block([1; 8]); n_bytes / size_of::<Block>()];
        let mut group = criterion.benchmark_group(storage);
        group.sample_size(10).throughput(Throughput::BytesDecimal(n_bytes as u64));
        for (name, level) in list_levels() {
            group.bench_function(name, |bencher| {
                bencher.iter(|| dispatch!(level, simd => count_bits(simd, black_box(&blocks))));
            });
        }
    }
}

criterion_group!(benches, bench_popcount);
criterion_main!(benches);
