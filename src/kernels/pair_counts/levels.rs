//! Quantized residuals of a null model, which replace status in the screen of an adjusted scan.
//!
//! Each sample has a level with a small integer value. A cell of a pair's table is counted as
//! `[samples, sum of values]`, and then converted to the `[controls, cases]` that would have the
//! same mean residual in a study without confounders. The unadjusted test applies to that table.

use fearless_simd::prelude::*;

use crate::genotype::sample_set::SampleSet;
use crate::kernels::contingency::GenotypeCounts;
use crate::kernels::counts::SetCounts;
use crate::{error::Result, require};

/// With this maximum, the sum of the values in a strip fits in 16 bits.
pub const MAX_LEVEL_VALUE: u8 = 16;

pub struct ResidualLevels {
    /// The samples of each level, in descending order of value.
    pub sets: Vec<SampleSet>,
    values: Vec<u32>,
    /// Each level's value minus that of the next level, or minus 0 for the last.
    pub(super) differences: Vec<u32>,
    /// `[intercept, slope]` of a sample's contribution to the cases, as a function of its value.
    coefficients: [f32; 2],
}

impl ResidualLevels {
    /// `values` has the value of each stored sample, or -1 for one that is excluded.
    pub fn new(values: &[i8], coefficients: [f32; 2]) -> Result<Self> {
        let max_value = values.iter().copied().max().unwrap_or(-1);
        require!(
            (0..=MAX_LEVEL_VALUE as i8).contains(&max_value),
            "levels: expected a maximum from 0 to {MAX_LEVEL_VALUE}, found {max_value}"
        );
        let levels: Vec<_> = (0..=max_value).rev().filter(|value| values.contains(value)).collect();
        let select_level = |&level| SampleSet::from_predicate(values.len(), |i| values[i] == level);
        let sets = levels.iter().map(select_level).collect();
        let values: Vec<_> = levels.iter().map(|&level| level as u32).collect();
        let differences =
            (0..values.len()).map(|i| values[i] - values.get(i + 1).unwrap_or(&0)).collect();
        Ok(Self { sets, values, differences, coefficients })
    }

    /// Reduces a SNP's `counts` in each level to `[samples, sum of values]` by state.
    pub fn sum_levels(&self, counts: &[SetCounts<1>]) -> GenotypeCounts {
        std::array::from_fn(|state| {
            let levels = counts.iter().map(|counts| counts[state][0]).zip(&self.values);
            levels.fold([0, 0], |[n, sum], (count, value)| [n + count, sum + count * value])
        })
    }

    /// Converts `[samples, sum of values]` to whole numbers of `[controls, cases]`.
    #[inline(always)]
    pub fn convert_cell<S: Simd>(&self, [n, sum]: [S::f32s; 2]) -> [S::f32s; 2] {
        let cases = (n * self.coefficients[0] + sum * self.coefficients[1])
            .round_ties_even()
            .max(0.0)
            .min(n);
        [n - cases, cases]
    }

    /// Applies [`Self::convert_cell`] to each state of a SNP.
    #[inline(always)]
    pub fn convert_counts<S: Simd>(&self, simd: S, counts: &GenotypeCounts) -> GenotypeCounts {
        let mut converted_counts = *counts;
        for cell in &mut converted_counts {
            let lanes =
                [S::f32s::splat(simd, cell[0] as f32), S::f32s::splat(simd, cell[1] as f32)];
            *cell = self.convert_cell::<S>(lanes).map(|count| count[0] as u32);
        }
        converted_counts
    }
}
