//! A borrowed view of packed hard calls: one row per SNP, in the encoding of a .bed file.

use std::{borrow::Cow, ops::Range};

use prefetch_index::prefetch_index;
use rayon::prelude::*;

use super::encoding::{CHUNK_BYTES, StateCounts, get_state};
use super::sample_set::SampleSet;
use crate::{error::Result, require};

/// Packed rows from one or more files, optionally restricted to a list of SNPs.
#[derive(Clone)]
pub struct HardCalls<'a> {
    /// For each file, the stored index of its first row and its packed rows.
    buffers: Vec<(usize, &'a [u8])>,
    /// The stored row index of each SNP in the view. `None` selects all rows.
    rows: Option<&'a [u32]>,
    n_samples: usize,
    n_snps: usize,
}

impl<'a> HardCalls<'a> {
    pub fn new(files: &[&'a [u8]], n_samples: usize, rows: Option<&'a [u32]>) -> Result<Self> {
        require!(n_samples > 0, "expected at least one sample, found none");
        let row_bytes = n_samples.div_ceil(4);
        let mut n_rows = 0;
        let mut buffers = Vec::new();
        for &bytes in files {
            require!(bytes.len() % row_bytes == 0, "expected a multiple of {row_bytes} bytes");
            buffers.push((n_rows, bytes));
            n_rows += bytes.len() / row_bytes;
        }
        let min_rows = rows.and_then(|rows| rows.iter().max()).map_or(0, |&row| row as usize + 1);
        require!(min_rows <= n_rows, "expected at least {min_rows} stored SNPs, found {n_rows}");
        Ok(Self { buffers, rows, n_samples, n_snps: rows.map_or(n_rows, <[u32]>::len) })
    }

    /// Converts SNP indices in this view to stored row indices, for [`Self::with_rows`].
    pub fn to_stored_rows(&self, snps: impl Iterator<Item = u32>) -> Vec<u32> {
        snps.map(|snp| self.rows.map_or(snp, |rows| rows[snp as usize])).collect()
    }

    /// Returns a view of the same files that selects the stored row indices `rows`.
    pub fn with_rows(&self, rows: &'a [u32]) -> Self {
        Self { rows: Some(rows), n_snps: rows.len(), ..self.clone() }
    }

    pub fn n_samples(&self) -> usize {
        self.n_samples
    }

    pub fn n_snps(&self) -> usize {
        self.n_snps
    }

    pub fn row_bytes(&self) -> usize {
        self.n_samples.div_ceil(4)
    }

    /// SNPs per parallel task: enough to amortize scheduling, few enough to cancel promptly.
    pub fn snps_per_task(&self) -> usize {
        ((1 << 19) / self.row_bytes()).clamp(16, 2048)
    }

    /// Splits the SNP indices into one range per parallel task.
    pub fn split_tasks(&self) -> impl IndexedParallelIterator<Item = Range<usize>> {
        let (n_snps, step) = (self.n_snps, self.snps_per_task());
        (0..n_snps).into_par_iter().step_by(step).map(move |start| start..n_snps.min(start + step))
    }

    /// Returns the bytes from the start of the row of `snp` to the end of its file.
    #[inline(always)]
    fn slice_from_row(&self, snp: usize) -> &'a [u8] {
        let row = self.rows.map_or(snp, |rows| rows[snp] as usize);
        let index = self.buffers.iter().skip(1).take_while(|(start, _)| *start <= row).count();
        let (first_row, bytes) = self.buffers[index];
        &bytes[(row - first_row) * self.row_bytes()..]
    }

    #[inline(always)]
    pub fn row(&self, snp: usize) -> &'a [u8] {
        &self.slice_from_row(snp)[..self.row_bytes()]
    }

    /// Prefetches up to 16 cache lines of `snp`, if in range. The hardware prefetches the rest.
    #[inline(always)]
    pub fn prefetch(&self, snp: usize) {
        if snp < self.n_snps {
            let row = self.row(snp);
            // Rows are not aligned to cache lines, so a row can span one extra line.
            for byte in (0..row.len() + 64).step_by(64).take(16) {
                prefetch_index(row, byte);
            }
        }
    }

    /// Returns a row padded to a multiple of `CHUNK_BYTES`. The padding has arbitrary values.
    #[inline(always)]
    pub fn padded_row(&self, snp: usize) -> Cow<'a, [u8]> {
        let length = self.row_bytes().next_multiple_of(CHUNK_BYTES);
        let bytes = self.slice_from_row(snp);
        match bytes.get(..length) {
            Some(row) => Cow::Borrowed(row),
            None => Cow::Owned([bytes, &vec![0; length - bytes.len()]].concat()),
        }
    }
}

/// Hard calls restricted to a set of samples: a matrix of samples by SNPs.
pub struct HardCallMatrix<'a> {
    pub genotypes: HardCalls<'a>,
    pub samples: SampleSet,
}

impl<'a> HardCallMatrix<'a> {
    /// Selects the stored samples at `indices`, which must be distinct and in range.
    pub fn new(genotypes: HardCalls<'a>, indices: Vec<u32>) -> Result<Self> {
        Ok(Self { samples: SampleSet::new(genotypes.n_samples, indices)?, genotypes })
    }

    /// Selects the samples of the disjoint `sets`, concatenated.
    pub fn from_sets(genotypes: &HardCalls<'a>, sets: &[SampleSet]) -> Result<Self> {
        let samples = SampleSet::concatenate(genotypes.n_samples, sets)?;
        Ok(Self { genotypes: genotypes.clone(), samples })
    }

    /// Finds the state (0 or 2) of the rarer homozygote of `snp`, whose state counts are `counts`.
    /// In a tie, the first homozygous sample defines the major homozygote, so the result does not
    /// depend on which allele is a1.
    pub fn find_minor_state(&self, snp: usize, counts: &StateCounts) -> usize {
        if counts[0] != counts[2] || counts[0] == 0 {
            return if counts[0] < counts[2] { 0 } else { 2 };
        }
        let row = self.genotypes.row(snp);
        let mut states = self.samples.iter().map(|&sample| get_state(row, sample as usize));
        2 - states.find(|state| matches!(state, 0 | 2)).unwrap_or(0)
    }

    /// Selects every stored sample.
    pub fn with_all_samples(genotypes: HardCalls<'a>) -> Self {
        Self { samples: SampleSet::from_predicate(genotypes.n_samples, |_| true), genotypes }
    }
}
