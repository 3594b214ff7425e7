//! A SNP's genotype counts, oriented to its minor allele, and the moments of its three codings.

use bytemuck::Zeroable;

use crate::genotype::encoding::StateCounts;

/// The additive, dominant and recessive codings of 0, 1 and 2 minor alleles.
pub const CODINGS: [[f32; 3]; 3] = [[0.0, 1.0, 2.0], [0.0, 1.0, 1.0], [0.0, 0.0, 1.0]];

/// Added to a coding's variance when standardizing, to bound the effects of rare genotypes.
pub const VARIANCE_RIDGE: f32 = 0.01;

#[derive(Zeroable)]
pub struct SnpCounts {
    /// The number of training samples in each genotype state.
    pub state_counts: StateCounts,
    pub a1_is_minor: bool,
}

/// Each coding's mean, and its sum of squares about that mean, over the called samples.
#[derive(Clone, Copy)]
pub struct CodingMoments {
    pub means: [f32; 3],
    pub squares: [f32; 3],
    /// The reciprocal of its ridged variance.
    pub scales: [f32; 3],
}

impl SnpCounts {
    /// Reorders values from a1 allele count to minor allele count, or the reverse.
    #[inline(always)]
    pub fn orient_values<T>(&self, [x0, x1, x2]: [T; 3]) -> [T; 3] {
        if self.a1_is_minor { [x0, x1, x2] } else { [x2, x1, x0] }
    }

    /// The numbers of called samples with 0, 1 and 2 minor alleles.
    #[inline(always)]
    pub fn count_by_minor(&self) -> [u32; 3] {
        self.orient_values([self.state_counts[0], self.state_counts[1], self.state_counts[2]])
    }

    #[inline(always)]
    pub fn compute_moments(&self) -> CodingMoments {
        let [n0, n1, n2] = self.count_by_minor().map(|count| count as f32);
        let inverse_n = (n0 + n1 + n2).max(1.0).recip();
        let means = [(n1 + 2.0 * n2) * inverse_n, (n1 + n2) * inverse_n, n2 * inverse_n];
        let squares = [n0 * n1 + n1 * n2 + 4.0 * n0 * n2, n0 * (n1 + n2), (n0 + n1) * n2];
        let squares = squares.map(|product| product * inverse_n);
        let n_samples = self.state_counts.iter().sum::<u32>() as f32;
        let scales = squares.map(|squares| n_samples / (squares + VARIANCE_RIDGE * n_samples));
        CodingMoments { means, squares, scales }
    }
}
