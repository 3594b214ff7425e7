//! Simulated genotypes for the kernel benchmarks.

use snpcore::job::Job;
use snpcore::simulation::{draw_genotypes, drop_calls};

/// Simulates packed rows of SNPs without LD, with allele frequencies from 0.05 to 0.5.
pub fn simulate_rows(job: &Job, n_samples: usize, n_snps: usize, missing_rate: f64) -> Vec<u8> {
    let frequencies: Vec<_> = (0..n_snps).map(|snp| 0.05 + (snp % 46) as f64 / 100.0).collect();
    let mut rows = draw_genotypes(job, n_samples, &frequencies, 0.0, 0).unwrap();
    if missing_rate > 0.0 {
        drop_calls(job, &mut rows, n_samples, missing_rate, 0).unwrap();
    }
    rows
}
