//! Random studies and scalar reference implementations for the tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::genotype::encoding::{MISSING, StateSet};
use crate::genotype::hard_calls::{HardCallMatrix, HardCalls};
use crate::genotype::{packing, sample_set::SampleSet};
use crate::job::Job;
use crate::kernels::{bit_planes::SnpVariable, contingency::ClassSets};
use crate::simd::dispatch::list_levels;

/// Configures a property test with a fixed seed and `n_cases` test cases.
pub fn make_config(n_cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(0);
    ProptestConfig { cases: n_cases, rng_seed, failure_persistence: None, ..Default::default() }
}

/// Creates one job for each SIMD level that this CPU supports.
pub fn create_jobs() -> impl Iterator<Item = Job> {
    list_levels().into_iter().map(|(_, level)| Job::new(level))
}

/// Draws a sample count: within 1 of a byte, word or block boundary, or any in `2..1300`.
pub fn draw_n_samples() -> impl Strategy<Value = usize> {
    let sizes = [4, 32, 64, 256, 512, 1024].iter().flat_map(|&size| [size - 1, size, size + 1]);
    prop_oneof![prop::sample::select(sizes.collect::<Vec<usize>>()), 2..1300usize]
}

/// Random genotypes and case-control status, both packed and unpacked.
pub struct RandomStudy {
    /// Genotype states, indexed by `[snp][sample]`.
    pub states: Vec<Vec<usize>>,
    /// Sample 0 is a control and sample 1 a case. About 10% of the others are in neither class.
    pub classes: ClassSets,
    packed_rows: Vec<u8>,
}

impl RandomStudy {
    /// Draws SNPs of any allele frequency. Some are monomorphic and half have missing calls.
    pub fn new(seed: u64, n_samples: usize, n_snps: usize) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut draw_snp = |_| {
            let frequency = rng.random_range(-0.05..1.05f64).clamp(0.0, 1.0);
            let missing_rate = rng.random_range(-0.3..0.3f64).max(0.0);
            let draw_state = |_| match rng.random_bool(missing_rate) {
                true => MISSING,
                false => (0..2).filter(|_| rng.random_bool(frequency)).count(),
            };
            (0..n_samples).map(draw_state).collect()
        };
        let states: Vec<Vec<usize>> = (0..n_snps).map(&mut draw_snp).collect();
        let mut classes = [vec![0], vec![1]];
        for sample in 2..n_samples as u32 {
            if rng.random_bool(0.9) {
                classes[usize::from(rng.random_bool(0.4))].push(sample);
            }
        }
        let calls: Vec<i8> = states.iter().flatten().map(|&state| [0, 1, 2, -1][state]).collect();
        let packed_rows = packing::pack_calls(fearless_simd::Level::new(), &calls, n_samples);
        let classes = classes.map(|indices| SampleSet::new(n_samples, indices).unwrap());
        Self { states, classes, packed_rows }
    }

    /// Splits each class round-robin into `n_partitions` partitions.
    pub fn split_samples(&self, n_partitions: usize) -> Vec<ClassSets> {
        let classes = self.classes.each_ref();
        let select_partition = |samples: &SampleSet, partition| {
            let indices = samples.iter().copied().skip(partition).step_by(n_partitions);
            SampleSet::new(self.states[0].len(), indices.collect()).unwrap()
        };
        (0..n_partitions).map(|i| classes.map(|samples| select_partition(samples, i))).collect()
    }

    /// Draws a variable per SNP. Each state has a random level, or none with probability 0.1.
    pub fn draw_variables<const N: usize>(&self, seed: u64) -> Vec<SnpVariable<N>> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let draw_variable = |snp: usize| {
            let mut levels = [StateSet(0); N];
            for state in 0..4 {
                levels[rng.random_range(0..N)].0 |= u8::from(rng.random_bool(0.9)) << state;
            }
            SnpVariable { snp: snp as u32, levels }
        };
        (0..self.states.len()).map(draw_variable).collect()
    }

    /// Counts controls and cases by partition and combination of levels, one sample at a time.
    /// The level of the last variable varies fastest.
    pub fn count_table<const N: usize>(
        &self,
        partitions: &[ClassSets],
        variables: &[SnpVariable<N>],
    ) -> Vec<[u32; 2]> {
        let mut table = vec![[0; 2]; partitions.len() * N.pow(variables.len() as u32)];
        for (partition, classes) in partitions.iter().enumerate() {
            for (class, samples) in classes.iter().enumerate() {
                let find_row = |&sample: &u32| {
                    variables.iter().try_fold(partition, |row, variable| {
                        let state = self.states[variable.snp as usize][sample as usize];
                        Some(row * N + variable.find_level(state)?)
                    })
                };
                samples.iter().filter_map(find_row).for_each(|row| table[row][class] += 1);
            }
        }
        table
    }

    /// The genotypes of the controls, then the cases.
    pub fn matrix(&self) -> HardCallMatrix<'_> {
        HardCallMatrix::from_sets(&self.genotypes(), &self.classes).unwrap()
    }

    pub fn genotypes(&self) -> HardCalls<'_> {
        HardCalls::new(&[&self.packed_rows], self.states[0].len(), None).unwrap()
    }
}
