//! The pair scan and the LD kernel on one thread, at each CPU level.

mod study;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use snpcore::association::pair_scan::{PairSet, scan_pairs};
use snpcore::association::{pair_scan::rankings::BoostRanking, pair_scan::top_k::HitLimits};
use snpcore::genotype::hard_calls::{HardCallMatrix, HardCalls};
use snpcore::genotype::sample_set::SampleSet;
use snpcore::job::Job;
use snpcore::simd::dispatch::list_levels;
use snpcore::stats::ld::LdMeasure;
use snpcore::structure::ld;

const N_SAMPLES: usize = 2000;

fn bench_pairs(criterion: &mut Criterion) {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().unwrap();
    let classes = [0, 1].map(|class| SampleSet::from_predicate(N_SAMPLES, |i| i % 2 == class));
    let to_throughput = |n_snps: usize| Throughput::Elements((n_snps * (n_snps - 1) / 2) as u64);
    let mut group = criterion.benchmark_group("pairs");
    group.sample_size(10);
    for (name, level) in list_levels() {
        let job = Job::new(level);
        for missing_rate in [0.0, 0.01] {
            let rows = study::simulate_rows(&job, N_SAMPLES, 5000, missing_rate);
            let genotypes = HardCalls::new(&[&rows], N_SAMPLES, None).unwrap();
            let pairs = PairSet { n_rows: 5000, columns: 0..5000, exclusion: None };
            let limits = HitLimits { top: 100, ln_threshold: 0.0, require_all: false };
            group.throughput(to_throughput(5000));
            group.bench_function(format!("scan/{name}/missing={missing_rate}"), |bencher| {
                bencher.iter(|| {
                    scan_pairs(&job, &genotypes, &classes, None, &pairs, &BoostRanking, limits)
                });
            });
        }
        let rows = study::simulate_rows(&job, N_SAMPLES, 300, 0.01);
        let genotypes = HardCalls::new(&[&rows], N_SAMPLES, None).unwrap();
        let matrix = HardCallMatrix::with_all_samples(genotypes);
        group.throughput(to_throughput(300)).bench_function(format!("r2/{name}"), |bencher| {
            bencher.iter(|| ld::compute_matrix(&job, &matrix, LdMeasure::R2));
        });
    }
}

criterion_group!(benches, bench_pairs);
criterion_main!(benches);
