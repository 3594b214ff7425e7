//! The fitted logistic regression of status on the covariates, from which SNPs are tested.

use fearless_simd::Level;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use crate::genotype::sample_set::SampleSet;
use crate::simd::columns::{Column, collect_column};
use crate::stats::logistic::sigmoid;
use crate::stats::regression::{FitOptions, Regression};
use crate::{error::Result, require};

/// Every array has a row for each of `samples`. The weight of a sample is `risk * (1 - risk)`.
pub struct NullFit {
    pub samples: SampleSet,
    pub risks: Array1<f64>,
    /// `status - risk`, or the residuals of a mixed model. They sum to zero.
    pub residuals: Array1<f64>,
    /// Under the weights, the columns are orthonormal, have mean zero and span the covariates.
    pub basis: Array2<f64>,
    pub status: Column,
    log_odds: Column,
    /// The intercept and `basis`, for refits.
    columns: Vec<Column>,
}

impl NullFit {
    pub fn new(
        samples: SampleSet,
        status: ArrayView1<i8>,
        log_odds: ArrayView1<f64>,
        residuals: ArrayView1<f64>,
        basis: ArrayView2<f64>,
    ) -> Result<Self> {
        let (n, lengths) =
            (samples.len(), [status.len(), log_odds.len(), residuals.len(), basis.nrows()]);
        require!(lengths == [n; 4], "null fit: expected {n} rows, found {lengths:?}");
        let to_column = |values: ArrayView1<f64>| collect_column(values.iter().map(|&x| x as f32));
        let risks = log_odds.mapv(sigmoid);
        let intercept = Array1::from_elem(n, risks.dot(&(1.0 - &risks)).sqrt().recip());
        let columns =
            [intercept.view()].into_iter().chain(basis.columns()).map(to_column).collect();
        let (status, log_odds) = (to_column(status.mapv(f64::from).view()), to_column(log_odds));
        let (residuals, basis) = (residuals.to_owned(), basis.to_owned());
        Ok(Self { samples, risks, residuals, basis, status, log_odds, columns })
    }

    /// Returns a mask of all the samples.
    pub fn create_mask(&self) -> Column {
        collect_column(self.samples.iter().map(|_| 1.0))
    }

    /// The intercept, then the columns of `basis`.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Returns the regression on the covariates and `columns`, which starts from this fit.
    pub fn build_regression<'a>(
        &'a self,
        columns: &'a [Column],
        mask: &'a Column,
    ) -> Regression<'a> {
        let columns = self.columns.iter().chain(columns).collect();
        Regression { columns, offsets: &self.log_odds, status: &self.status, mask }
    }

    /// Refits the samples of `mask`. Returns `None` if the fit does not converge.
    pub fn refit(&self, level: Level, mask: &Column) -> Option<Self> {
        let regression = self.build_regression(&[], mask);
        let log_odds = regression.fit(level, FitOptions::default())?.log_odds;
        let columns = regression.orthonormalize(level, &log_odds);
        let rows: Vec<_> =
            (0..self.samples.len()).filter(|&i| mask.as_flattened()[i] > 0.0).collect();
        let get_value = |column: &Column, i: usize| f64::from(column.as_flattened()[rows[i]]);
        let select_rows = |column| Array1::from_shape_fn(rows.len(), |i| get_value(column, i));
        let shape = (rows.len(), columns.len());
        let basis = Array2::from_shape_fn(shape, |(i, j)| get_value(&columns[j], i));
        let log_odds = select_rows(&log_odds);
        let risks = log_odds.mapv(sigmoid);
        // A mixed model's residuals keep their polygenic correction.
        let mut residuals = (&self.residuals + &self.risks).select(Axis(0), &rows) - &risks;
        residuals -= &(basis.dot(&residuals.dot(&basis)) * &risks * (1.0 - &risks));
        let samples = self.samples.select(&rows);
        let status = select_rows(&self.status).mapv(|value| value as i8);
        let basis = basis.slice(ndarray::s![.., 1..]);
        Self::new(samples, status.view(), log_odds.view(), residuals.view(), basis).ok()
    }
}
