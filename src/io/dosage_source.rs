//! Streams the genotypes of a list of SNPs. Each task decodes and uses a few, one at a time, so
//! they stay in the cache.

use std::ops::Range;

use rayon::prelude::*;

use super::compressed_file::Compression;
use super::record_file::{RecordFile, RowLocation};
use crate::error::Result;
use crate::genotype::dosages::{SnpGenotypes, interpolate_dosage};
use crate::genotype::packing::append_packed_row;
use crate::job::Job;

const CALLS_PER_TASK: usize = 1 << 18;

pub enum DosageRows<'a> {
    /// Rows of a file, in file order.
    File(&'a RecordFile, Vec<RowLocation>),
    /// A row of dosages for each SNP, which are negative where missing, and each SNP's number of
    /// haploid samples. The last field is the threshold of [`SnpGenotypes::derive_calls`].
    Array(&'a [f32], &'a [u32], Option<f32>),
}

pub struct DosageSource<'a> {
    pub rows: DosageRows<'a>,
    pub n_samples: usize,
}

impl DosageSource<'_> {
    pub fn n_snps(&self) -> usize {
        match &self.rows {
            DosageRows::File(_, locations) => locations.len(),
            DosageRows::Array(_, n_haploid, _) => n_haploid.len(),
        }
    }

    /// Calls `visit_snp` with each SNP's index and genotypes, and a vector to append results to.
    /// Returns the results in SNP order.
    pub fn collect<T: Send + Clone>(
        &self,
        job: &Job,
        visit_snp: impl Fn(usize, &SnpGenotypes, &mut Vec<T>) + Sync,
    ) -> Result<Vec<T>> {
        let run_task = |snps: Range<usize>, bytes| {
            let (mut results, mut indices) = (Vec::new(), snps.clone());
            self.visit_snps(job, snps, bytes, &mut |genotypes| {
                visit_snp(indices.next().expect("one visit per SNP"), genotypes, &mut results);
            })?;
            Ok(results)
        };
        Ok(self.map_tasks(job, &run_task)?.concat())
    }

    /// Returns the packed calls, and each SNP's estimated imputation quality.
    pub fn pack_calls(&self, job: &Job) -> Result<(Vec<u8>, Vec<f32>)> {
        let parts = self.map_tasks(job, &|snps, bytes| {
            let (mut rows, mut qualities) = (Vec::new(), Vec::new());
            self.visit_snps(job, snps, bytes, &mut |genotypes| {
                append_packed_row(job.level, &genotypes.calls, &mut rows);
                qualities.push(genotypes.estimate_quality(job.level));
            })?;
            Ok((rows, qualities))
        })?;
        let (rows, qualities): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        Ok((rows.concat(), qualities.concat()))
    }

    /// Maps each task's SNPs through `run_task`, with their records if those must be read in order.
    fn map_tasks<T: Send>(
        &self,
        job: &Job,
        run_task: &(dyn Fn(Range<usize>, Option<Vec<u8>>) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let n_snps = self.n_snps();
        let even_size = n_snps.div_ceil(4 * rayon::current_num_threads());
        let task_size = (CALLS_PER_TASK / self.n_samples).min(even_size).max(1);
        job.add_work(n_snps);
        let tasks = (0..n_snps).step_by(task_size).map(|start| {
            let snps = start..n_snps.min(start + task_size);
            let bytes = match &self.rows {
                DosageRows::File(file, rows) if file.source.compression == Compression::Gzip => {
                    Some(file.read_rows(&rows[snps.clone()]))
                }
                _ => None,
            };
            (snps, bytes)
        });
        let results = tasks
            .par_bridge()
            .map(|(snps, bytes)| Ok((snps.start, run_task(snps, bytes.transpose()?)?)));
        let mut results = results.collect::<Result<Vec<_>>>()?;
        results.sort_unstable_by_key(|&(start, _)| start);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    fn visit_snps(
        &self,
        job: &Job,
        snps: Range<usize>,
        bytes: Option<Vec<u8>>,
        visit_snp: &mut dyn FnMut(&SnpGenotypes),
    ) -> Result<()> {
        match self.rows {
            DosageRows::File(file, ref rows) => {
                let bytes = bytes.map_or_else(|| file.read_rows(&rows[snps.clone()]), Ok)?;
                file.visit_rows(job, &rows[snps], &bytes, visit_snp)
            }
            DosageRows::Array(values, n_haploid, threshold) => {
                let mut genotypes = SnpGenotypes::default();
                for snp in snps.clone() {
                    genotypes.reset(self.n_samples, true);
                    let (dosages, hets) = genotypes.get_rows_mut();
                    for ((dosage, het), &x) in
                        dosages.iter_mut().zip(hets).zip(&values[snp * self.n_samples..])
                    {
                        [*dosage, *het] = interpolate_dosage(if x < 0.0 { f32::NAN } else { x });
                    }
                    genotypes.n_haploid = n_haploid[snp] as usize;
                    genotypes.derive_calls(job.level, threshold);
                    visit_snp(&genotypes);
                }
                job.advance(snps.len())
            }
        }
    }
}
