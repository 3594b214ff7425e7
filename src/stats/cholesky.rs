//! Cholesky factorization of a small information matrix that may be singular.

/// A column is aliased if the earlier ones leave less than this fraction of its variance. The
/// matrix is summed in `f32`, so smaller remainders are rounding error.
const MIN_PIVOT_FRACTION: f64 = 1e-5;

/// The lower triangular factor `L` of `L L'`. An aliased column is zero.
pub struct Cholesky {
    size: usize,
    /// Row-major, with a stride of `size`.
    lower: Vec<f64>,
}

impl Cholesky {
    /// Factorizes the row-major `matrix`, of which only the lower triangle is read.
    pub fn new(size: usize, mut matrix: Vec<f64>) -> Self {
        for i in 0..size {
            for j in 0..=i {
                let products = (0..j).map(|k| matrix[i * size + k] * matrix[j * size + k]);
                let (entry, pivot) = (matrix[i * size + j], matrix[j * size + j]);
                let remainder = entry - products.sum::<f64>();
                matrix[i * size + j] = match i == j {
                    true if remainder > MIN_PIVOT_FRACTION * entry => remainder.sqrt(),
                    false if pivot > 0.0 => remainder / pivot,
                    _ => 0.0,
                };
            }
        }
        Self { size, lower: matrix }
    }

    /// Returns the entries of row `i` left of the diagonal, and the inverse of the diagonal entry,
    /// which is 0 for an aliased column.
    pub fn get_row(&self, i: usize) -> (&[f64], f64) {
        let pivot = self.lower[i * self.size + i];
        (&self.lower[i * self.size..][..i], if pivot > 0.0 { pivot.recip() } else { 0.0 })
    }

    /// Solves `L L' x = values`, with `x = 0` at the aliased columns.
    pub fn solve(&self, values: &[f64]) -> Vec<f64> {
        let mut solution = values.to_vec();
        for i in 0..self.size {
            let (row, inverse_pivot) = self.get_row(i);
            let sum: f64 = row.iter().zip(&solution).map(|(entry, x)| entry * x).sum();
            solution[i] = (solution[i] - sum) * inverse_pivot;
        }
        for i in (0..self.size).rev() {
            let (row, inverse_pivot) = self.get_row(i);
            solution[i] *= inverse_pivot;
            let value = solution[i];
            solution.iter_mut().zip(row).for_each(|(x, entry)| *x -= entry * value);
        }
        solution
    }
}
