//! Lower bounds on the test statistics of small tables, with one table per SIMD lane.
//!
//! G² is at least the sum of `3 (O - E)² / (O + 2E)`, which agrees with it to third order. For the
//! other statistics, the bound is the statistic minus a margin for single precision.
//!
//! ```text
//! for each vector of tables:
//!     for each stratum: transpose; add each 2 x 2 cell's excess (O - E) and variance
//!     bound = 0.998 * sum over cells of excess² / variance - 0.01
//! ```
//!
//! Optimizations:
//! 1. The bound needs no logarithm or table lookup, so it vectorizes.
//! 2. One transpose serves the tests of all the variables of a table.

use fearless_simd::prelude::*;

use super::IndependenceTest;

/// The number of `f32` lanes in the widest vector.
const MAX_LANES: usize = 16;

/// Added to denominators, to avoid 0 / 0 in an empty row or column.
const EPSILON: f32 = 1e-20;

/// A lower bound for the test of each variable in each table of a batch.
#[derive(Default)]
pub struct LowerBounds {
    variable_bounds: [Vec<f32>; 3],
    zeros: Vec<f32>,
}

impl LowerBounds {
    /// Each table's bound for the variable whose levels are `2^variable` rows apart.
    #[inline(always)]
    pub fn get(&self, variable: usize) -> &[f32] {
        self.variable_bounds.get(variable).map_or(&self.zeros, |bounds| &bounds[..self.zeros.len()])
    }

    /// Bounds `tables` of `n_rows` rows each. The bound is 0 unless they have two or three binary
    /// variables.
    #[inline(always)]
    pub fn fill<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        test: &IndependenceTest,
        tables: &[[u32; 2]],
        n_rows: usize,
    ) {
        self.zeros.resize(tables.len() / n_rows, 0.0);
        for bounds in &mut self.variable_bounds {
            bounds.resize(bounds.len().max(self.zeros.len() + MAX_LANES), 0.0);
        }
        if N == 2 && n_rows == 8 * test.n_strata {
            self.fill_binary_bounds::<S, 16>(simd, test, tables.as_flattened().as_chunks().0);
        } else if N == 2 && n_rows == 4 * test.n_strata {
            self.fill_binary_bounds::<S, 8>(simd, test, tables.as_flattened().as_chunks().0);
        } else {
            self.variable_bounds.iter_mut().for_each(|bounds| bounds.fill(0.0));
        }
    }

    #[inline(always)]
    fn fill_binary_bounds<S: Simd, const N_COUNTS: usize>(
        &mut self,
        simd: S,
        test: &IndependenceTest,
        strata: &[[u32; N_COUNTS]],
    ) {
        let zero = S::f32s::splat(simd, 0.0);
        for start in (0..self.zeros.len()).step_by(S::f32s::LEN) {
            // Indexed by tested variable, then by cell of the others: [excess, variance].
            let mut sums = [[[zero; 2]; 4]; 3];
            for stratum in 0..test.n_strata {
                let mut tables = [[0; N_COUNTS]; MAX_LANES];
                for (lane, table) in tables[..S::f32s::LEN].iter_mut().enumerate() {
                    let index = (start + lane) * test.n_strata + stratum;
                    *table = strata[index.min(strata.len() - 1)];
                }
                let counts = transpose_tables(simd, &tables);
                test.add_stratum::<S, N_COUNTS, 2>(&counts, &mut sums[0]);
                test.add_stratum::<S, N_COUNTS, 4>(&counts, &mut sums[1]);
                if N_COUNTS == 16 {
                    test.add_stratum::<S, N_COUNTS, 8>(&counts, &mut sums[2]);
                }
            }
            for (bounds, cells) in self.variable_bounds.iter_mut().zip(&sums) {
                let mut statistic = zero;
                for &[excess, variance] in &cells[..N_COUNTS / 4] {
                    statistic += excess * excess / (variance + EPSILON);
                }
                (statistic * 0.998 - 0.01).store_slice(&mut bounds[start..][..S::f32s::LEN]);
            }
        }
    }
}

impl IndependenceTest {
    /// Adds each cell's excess and variance to `sums`. Counts that are `STRIDE` apart differ in the
    /// tested variable, and adjacent counts differ in class.
    #[inline(always)]
    fn add_stratum<S: Simd, const N_COUNTS: usize, const STRIDE: usize>(
        &self,
        counts: &[S::f32s; N_COUNTS],
        sums: &mut [[S::f32s; 2]; 4],
    ) {
        for (cell, [excess, variance]) in sums[..N_COUNTS / 4].iter_mut().enumerate() {
            let i = 2 * cell / STRIDE * 2 * STRIDE + 2 * cell % STRIDE;
            let [a, b, c, d] =
                [counts[i], counts[i + 1], counts[i + STRIDE], counts[i + STRIDE + 1]];
            let n = (a + b) + (c + d);
            let deviation = (a * d - b * c) / (n + EPSILON);
            *excess += deviation;
            *variance += if self.n_strata == 1 && !self.is_pearson {
                let shift = deviation * (2.0 / 3.0);
                let (ad, bc) = ((a - shift) * (d - shift), (b + shift) * (c + shift));
                let (ad_sum, bc_sum) = (a + d - shift * 2.0, b + c + shift * 2.0);
                ad * bc / (ad_sum * bc + bc_sum * ad + EPSILON)
            } else {
                let divisor = if self.n_strata > 1 { n - 1.0 } else { n };
                (a + b) * (c + d) * (a + c) * (b + d) / (n * n * divisor + EPSILON)
            };
        }
    }
}

/// Transposes the first `S::f32s::LEN` tables, so that lane `i` belongs to table `i`.
///
/// ```text
/// tables   a0 a1 a2 ..    vectors   a0 b0 c0 ..
///          b0 b1 b2 ..  ->          a1 b1 c1 ..
///          c0 c1 c2 ..              a2 b2 c2 ..
/// ```
#[inline(always)]
fn transpose_tables<S: Simd, const N_COUNTS: usize>(
    simd: S,
    tables: &[[u32; N_COUNTS]; MAX_LANES],
) -> [S::f32s; N_COUNTS] {
    let mut vectors = [S::f32s::splat(simd, 0.0); N_COUNTS];
    for (vector, counts) in vectors.iter_mut().zip(tables.as_flattened().chunks(S::u32s::LEN)) {
        *vector = S::u32s::from_slice(simd, counts).cast_signed().to_float();
    }
    for _ in 0..N_COUNTS.ilog2() {
        let inputs = vectors;
        for pair in 0..N_COUNTS / 2 {
            (vectors[pair], vectors[pair + N_COUNTS / 2]) =
                inputs[2 * pair].deinterleave(inputs[2 * pair + 1]);
        }
    }
    vectors
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::testing::{create_jobs, make_config};

    proptest! {
        #![proptest_config(make_config(300))]

        #[test]
        fn lower_bounds_hold_and_are_tight_in_dense_tables(
            random_values in vec(0..1000u32, 48..900),
            (min_count, range) in prop::sample::select(vec![(0, 2), (0, 9), (0, 999), (200, 60), (30_000, 700)]),
            n_variables in 2..4usize,
            n_strata in 1..4usize,
            is_pearson: bool,
        ) {
            let counts: Vec<_> = random_values.iter().map(|value| min_count + value % range).collect();
            let n_rows = n_strata << n_variables;
            let tables = &counts.as_chunks::<2>().0[..counts.len() / 2 / n_rows * n_rows];
            let test = IndependenceTest::new(is_pearson, 4 * (min_count + range) as usize, n_strata);
            let mut bounds = LowerBounds::default();
            for job in create_jobs() {
                dispatch!(job.level, simd => bounds.fill::<_, 2>(simd, &test, tables, n_rows));
                for variable in 0..n_variables {
                    prop_assert_eq!(bounds.get(variable).len(), tables.len() / n_rows);
                    for (table, &bound) in tables.chunks(n_rows).zip(bounds.get(variable)) {
                        let exact_statistic = test.run::<2>(table, 1 << variable).statistic as f32;
                        prop_assert!(bound <= exact_statistic && (min_count == 0 || bound > 0.99 * exact_statistic - 0.02));
                    }
                }
            }
        }
    }
}
