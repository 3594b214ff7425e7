//! The training data that all chains share.

use std::borrow::Cow;

use super::codings::SnpCounts;
use crate::genotype::hard_calls::HardCallMatrix;
use crate::kernels::counts::map_state_counts;
use crate::stats::normal::{compute_cdf, compute_pdf, logit_to_probit};
use crate::{error::Result, job::Job};

#[derive(Clone, Copy)]
pub struct TrainingSample {
    pub is_case: bool,
    /// Log-odds from the covariates alone.
    pub offset: f64,
    /// The chain that masks this sample's status during warm-up. Grouped samples share a fold.
    pub fold: u32,
}

pub struct ProbitProblem<'a> {
    pub job: &'a Job,
    pub matrix: &'a HardCallMatrix<'a>,
    /// One entry per sample of `matrix`.
    pub samples: &'a [TrainingSample],
    pub snp_counts: Vec<SnpCounts>,
    /// The samples' offsets on the probit scale, as a mean and deviations from it.
    pub mean_offset: f64,
    pub deviations: Vec<f64>,
    /// Fisher information of the statuses, as an equivalent number of observed liabilities.
    pub information: f64,
}

impl<'a> ProbitProblem<'a> {
    pub fn new(
        job: &'a Job,
        matrix: &'a HardCallMatrix,
        samples: &'a [TrainingSample],
    ) -> Result<Self> {
        let snp_counts = map_state_counts(job, matrix, |snp, state_counts| SnpCounts {
            state_counts,
            a1_is_minor: matrix.find_minor_state(snp, &state_counts) == 2,
        })?;
        let probits: Vec<_> = samples.iter().map(|sample| logit_to_probit(sample.offset)).collect();
        let mean_offset = probits.iter().sum::<f64>() / probits.len() as f64;
        let deviations: Vec<_> = probits.iter().map(|probit| probit - mean_offset).collect();
        let get_weight = |x| compute_pdf(x) / compute_cdf(x) * compute_pdf(x) / compute_cdf(-x);
        let information = deviations.iter().map(|x| get_weight(mean_offset + x)).sum();
        Ok(Self { job, matrix, samples, snp_counts, mean_offset, deviations, information })
    }

    /// Returns the counts and the padded row of `snp`.
    #[inline(always)]
    pub fn get_snp(&self, snp: usize) -> (&SnpCounts, Cow<'a, [u8]>) {
        (&self.snp_counts[snp], self.matrix.genotypes.padded_row(snp))
    }
}
