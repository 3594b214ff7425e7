//! The genetic relationship matrix (GRM) as a linear operator on packed genotypes.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};

use crate::genotype::matrix::{GenotypeMatrix, ProductResult};
use crate::{error::Result, job::Job};

/// `K = G diag(weights) G'`, for the centered genotypes `G` of a marker panel.
pub struct Grm<'a> {
    pub markers: &'a dyn GenotypeMatrix,
    pub centers: &'a [f32],
    pub weights: &'a [f32],
}

impl Grm<'_> {
    /// Returns the loadings `diag(weights) G' x`, and `x' K x` for each column of `x`.
    ///
    /// Column `j` leaves out the markers `exclusions[j]`. The weights of the others are scaled up,
    /// so that the diagonal of `K` keeps its mean.
    pub fn compute_loadings(
        &self,
        job: &Job,
        x: ArrayView2<f32>,
        exclusions: &[Range<usize>],
    ) -> Result<(Array2<f32>, Vec<f64>)> {
        let mut loadings = self.markers.transpose_matmul(job, self.centers, x)?;
        let (n_markers, mut quadratic_forms) = (self.weights.len(), Vec::new());
        for (mut column, exclusion) in loadings.columns_mut().into_iter().zip(exclusions) {
            column.slice_mut(s![exclusion.clone()]).fill(0.0);
            let scale = n_markers as f32 / (n_markers - exclusion.len()).max(1) as f32;
            let mut quadratic_form = 0.0;
            for (loading, weight) in column.iter_mut().zip(self.weights) {
                let sum = std::mem::replace(loading, *loading * weight * scale);
                quadratic_form += f64::from(sum * *loading);
            }
            quadratic_forms.push(quadratic_form);
        }
        Ok((loadings, quadratic_forms))
    }

    /// Returns `K x` from the `loadings` of `x`.
    pub fn multiply_loadings(&self, job: &Job, loadings: ArrayView2<f32>) -> ProductResult {
        self.markers.matmul(job, self.centers, loadings)
    }
}
