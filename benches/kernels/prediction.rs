//! The Bayesian sampler and its two row kernels on one thread, at each CPU level.

mod study;

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fearless_simd::dispatch;
use snpcore::genotype::encoding::{StateCounts, get_state};
use snpcore::genotype::hard_calls::{HardCallMatrix, HardCalls};
use snpcore::job::Job;
use snpcore::kernels::residuals::Residuals;
use snpcore::prediction::problem::TrainingSample;
use snpcore::prediction::sampler::{N_CHAINS, fit_probit};
use snpcore::simd::dispatch::list_levels;

const N_SAMPLES: usize = 2048;
const N_SNPS: usize = 1000;

fn bench_kernels(criterion: &mut Criterion) {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().unwrap();
    let to_sample = |index: u32| TrainingSample {
        is_case: index.is_multiple_of(3),
        offset: -0.7,
        fold: index % N_CHAINS as u32,
    };
    let samples: Vec<_> = (0..N_SAMPLES as u32).map(to_sample).collect();
    for (name, level) in list_levels() {
        for missing_rate in [0.0, 0.01] {
            let job = Job::new(level);
            let rows = study::simulate_rows(&job, N_SAMPLES, N_SNPS, missing_rate);
            let genotypes = HardCalls::new(&[&rows], N_SAMPLES, None).unwrap();
            let count_row = |snp| {
                let (row, mut counts) = (genotypes.row(snp), StateCounts::default());
                (0..N_SAMPLES).for_each(|sample| counts[get_state(row, sample)] += 1);
                (row, counts)
            };
            let rows: Vec<_> = (0..N_SNPS).map(count_row).collect();
            let matrix = HardCallMatrix::with_all_samples(genotypes.clone());
            let mut residuals = Residuals::new(&matrix.samples);

            let mut group =
                criterion.benchmark_group(format!("bayes/{name}/missing {missing_rate}"));
            group.sample_size(10).throughput(Throughput::Elements((N_SNPS * N_SAMPLES) as u64));
            group.bench_function("sums", |bencher| {
                bencher.iter(|| {
                    dispatch!(level, simd => for (row, counts) in &rows {
                        black_box(residuals.sum_by_genotype(simd, row, counts));
                    })
                });
            });
            group.bench_function("subtract", |bencher| {
                bencher.iter(|| {
                    dispatch!(level, simd => for (row, counts) in &rows {
                        residuals.subtract(simd, row, counts, black_box([-1, 0, 1]));
                    })
                });
            });
            group.bench_function("fit", |bencher| {
                bencher.iter(|| fit_probit(&job, &matrix, &samples, 0).unwrap().n_sweeps);
            });
        }
    }
}

criterion_group!(benches, bench_kernels);
criterion_main!(benches);
