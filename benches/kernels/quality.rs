//! Benchmarks the quality-control kernels on one thread, at each CPU level.

mod study;

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use ndarray::{Array2, Axis};
use snpcore::genotype::hard_calls::{HardCallMatrix, HardCalls};
use snpcore::genotype::{matrix::GenotypeMatrix, sample_set::SampleSet};
use snpcore::job::Job;
use snpcore::kernels::ibs0_prefilter;
use snpcore::quality::QcScreen;
use snpcore::simd::dispatch::list_levels;
use snpcore::structure::{close_relatives, king};

const N_SAMPLES: usize = 2048;
const N_SNPS: usize = 65_520;
/// The search for relatives uses few SNPs, and needs many samples to amortize its set-up.
const N_COHORT_SAMPLES: usize = 32_768;

fn bench_kernels(criterion: &mut Criterion) {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().unwrap();
    let [controls, cases, unlabeled_set] =
        [0, 1, 2].map(|label| SampleSet::from_predicate(N_SAMPLES, |i| i % 2 == label));
    let classes = [controls, cases];
    let (centers, weights) = (vec![0.5; N_SNPS], Array2::ones((N_SNPS, 8)));
    for (name, level) in list_levels() {
        let job = &Job::new(level);
        let rows = study::simulate_rows(job, N_SAMPLES, N_SNPS, 0.01);
        let genotypes = &HardCalls::new(&[&rows], N_SAMPLES, None).unwrap();
        let mut group = criterion.benchmark_group(name);
        group.sample_size(10);
        let mut bench_kernel = |name: &str, run_kernel: &dyn Fn() -> usize| {
            group.bench_function(name, |bencher| bencher.iter(|| black_box(run_kernel())));
        };
        let cutoffs = [0.95, 0.01, -13.8, -11.5];
        let screen = QcScreen::new(genotypes.clone(), classes.clone(), unlabeled_set.clone());
        bench_kernel("filters", &|| screen.apply_filters(job, cutoffs).unwrap().0.len());
        bench_kernel("exact tests", &|| screen.compute_statistics(job).unwrap().0.len());
        let matrix = &HardCallMatrix::with_all_samples(genotypes.clone());
        bench_kernel("kinship", &|| {
            king::find_pairs(job, matrix, None, Some(0.177)).unwrap().len()
        });
        let rows = study::simulate_rows(job, N_COHORT_SAMPLES, ibs0_prefilter::MAX_SNPS, 0.01);
        let cohort = HardCalls::new(&[&rows], N_COHORT_SAMPLES, None).unwrap();
        let cohort = &HardCallMatrix::with_all_samples(cohort);
        bench_kernel("close relatives", &|| {
            close_relatives::find_pairs(job, cohort, 0.177).unwrap().pairs.len()
        });
        bench_kernel("sum over samples", &|| {
            matrix
                .transpose_matmul(job, &centers, weights.view().split_at(Axis(0), N_SAMPLES).0)
                .unwrap()
                .len()
        });
        bench_kernel("sum over SNPs", &|| {
            matrix.matmul(job, &centers, weights.view()).unwrap().len()
        });
    }
}

criterion_group!(benches, bench_kernels);
criterion_main!(benches);
