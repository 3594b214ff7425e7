//! Statistics on count tables, and logistic regression. A table is a slice of `[controls, cases]` rows,
//! and every p-value is a natural logarithm.

pub mod bisection;
pub mod chi2;
pub mod cholesky;
pub mod cmh;
pub mod fisher;
pub mod hwe;
pub mod hypergeometric;
pub mod independence;
pub mod interaction;
pub mod ld;
pub mod logistic;
pub mod naive_bayes;
pub mod normal;
pub mod regression;
pub mod saddlepoint;
pub mod score_moments;
pub mod trend;

/// Returns the column sums of `rows`: `[controls, cases]`.
#[inline(always)]
pub fn sum_by_class(rows: &[[u32; 2]]) -> [u32; 2] {
    rows.iter().fold([0, 0], |total, row| [total[0] + row[0], total[1] + row[1]])
}
