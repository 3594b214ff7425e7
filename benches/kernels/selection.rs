//! Benchmarks of the selection, scan and scoring kernels, on one thread at each CPU level.

mod study;

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use ndarray::{Array1, Array2};
use snpcore::association::{max_t, null_fit::NullFit, scan::scan_snps};
use snpcore::genotype::hard_calls::{HardCallMatrix, HardCalls};
use snpcore::genotype::{matrix::GenotypeMatrix, packing, sample_set::SampleSet};
use snpcore::job::Job;
use snpcore::kernels::bit_planes::{BitPlanes, SnpVariable};
use snpcore::kernels::{counts::map_counts, sample_layout::SampleLayout};
use snpcore::selection::opt_nbc::features::{FeatureSet, StepKind};
use snpcore::selection::snp2bin::Snp2Bin;
use snpcore::selection::{ci_test, iter_mmpc::MmpcSearch, mmpc, opt_nbc::classifier::NaiveBayes};
use snpcore::simd::dispatch::list_levels;
use snpcore::stats::naive_bayes::Smoothing;

const N_SAMPLES: usize = 2048;
const N_SNPS: usize = 8192;

fn bench_kernels(criterion: &mut Criterion) {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let strata = [[0, 1].map(|class| SampleSet::from_predicate(N_SAMPLES, |i| i / 1024 == class))];
    let layout = SampleLayout::new(&strata);
    let coder = Snp2Bin { missing_is_state: false, is_majority: false };
    let options = mmpc::MmpcOptions {
        alpha: 0.1,
        max_k: 2,
        is_pearson: false,
        group_size: Some(10),
        tolerance: 0.01,
    };
    let weights = vec![[0.1, 0.2, 0.3, 0.0]; N_SNPS];
    let status = Array1::from_shape_fn(N_SAMPLES, |i| strata[0][1].contains(&(i as u32)).into());
    let (log_odds, basis) = (Array1::zeros(N_SAMPLES), Array2::zeros((N_SAMPLES, 0)));
    let (samples, residuals) =
        (SampleSet::from_predicate(N_SAMPLES, |_| true), status.mapv(f64::from) - 0.5);
    let null_fit =
        NullFit::new(samples, status.view(), log_odds.view(), residuals.view(), basis.view());
    let null_fit = null_fit.unwrap();
    for (name, level) in list_levels() {
        let job = &Job::new(level);
        let rows = study::simulate_rows(job, N_SAMPLES, N_SNPS, 0.01);
        let genotypes = &HardCalls::new(&[&rows], N_SAMPLES, None).unwrap();
        let strata_sets = vec![strata.to_vec()];
        let search = MmpcSearch { genotypes: genotypes.clone(), strata_sets, options, seed: 0 };
        let encode_levels = |_, counts: &[_]| coder.encode(counts).levels;
        let levels = map_counts(job, genotypes, &strata, encode_levels).unwrap();
        let variables: Vec<_> =
            (0..1000).zip(levels).map(|(snp, levels)| SnpVariable { snp, levels }).collect();
        let indices: Vec<_> = (0..variables.len()).collect();
        let triples: Vec<_> = (0..300_000).map(|i| i * 37 % variables.len()).collect();
        let features = FeatureSet::new(job, genotypes, &layout, false, &variables).unwrap();
        let classifier = NaiveBayes::new(&features, None, Smoothing::AddOne);
        let matrix = &HardCallMatrix::with_all_samples(genotypes.clone());
        let calls = packing::unpack_calls(job, matrix).unwrap();

        let mut group = criterion.benchmark_group(name);
        macro_rules! bench {
            ($name:literal, $body:expr) => {
                group.bench_function($name, |bencher| bencher.iter(|| black_box($body)));
            };
        }
        bench!("unpack", packing::unpack_calls(job, matrix));
        bench!("pack", packing::pack_calls(job.level, &calls, N_SAMPLES));
        bench!("count", map_counts(job, genotypes, &strata, |_, counts| counts[0][0][0]));
        bench!("weighted sums", matrix.matmul_one_hot(job, ndarray::aview2(&weights)));
        bench!("snp2bin", map_counts(job, genotypes, &strata, |_, counts| coder.encode(counts)));
        bench!("scan", scan_snps(job, genotypes, &strata, None, None, coder));
        bench!("score test", scan_snps(job, genotypes, &strata, Some(&null_fit), None, coder));
        let permutations = max_t::PermutationTest::new(genotypes, &strata, 0).unwrap();
        bench!("1,024 permutations", permutations.compute_maxima(job, 1024));
        bench!("repack 1,000 SNPs", BitPlanes::new(job, genotypes, &layout, &variables));
        let tests = (&triples[..], 3);
        bench!(
            "100,000 tests",
            ci_test::run_tests(job, genotypes, &layout, &variables, tests, false)
        );
        bench!("IterMMPC", search.run(job, &encode_levels));
        bench!("search step of 1,000", classifier.find_top_k(&indices, StepKind::Add, 1));
    }
}

criterion_group!(benches, bench_kernels);
criterion_main!(benches);
