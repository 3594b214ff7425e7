//! Linkage disequilibrium from the joint genotype counts of two SNPs.

use super::bisection::bisect;
use crate::kernels::joint_counts::JointCounts;

#[derive(Clone, Copy, Debug)]
pub enum LdMeasure {
    R2,
    DPrime,
}

impl LdMeasure {
    pub fn new(is_d_prime: bool) -> Self {
        if is_d_prime { Self::DPrime } else { Self::R2 }
    }

    #[inline(always)]
    pub fn compute(self, counts: &JointCounts) -> f64 {
        match self {
            Self::R2 => compute_r2(counts),
            Self::DPrime => compute_d_prime(counts),
        }
    }
}

/// The squared correlation of the two SNPs' allele counts. NaN if either is constant.
#[inline(always)]
pub fn compute_r2(counts: &JointCounts) -> f64 {
    let sum_cells = |get_weight: fn(u32, u32) -> u32| {
        let cells = (0..9).map(|cell| (cell / 3, cell % 3));
        f64::from(cells.map(|(a, b)| counts[a][b] * get_weight(a as u32, b as u32)).sum::<u32>())
    };
    let (n, x, y) = (sum_cells(|_, _| 1), sum_cells(|a, _| a), sum_cells(|_, b| b));
    let covariance = n * sum_cells(|a, b| a * b) - x * y;
    covariance * covariance
        / ((n * sum_cells(|a, _| a * a) - x * x) * (n * sum_cells(|_, b| b * b) - y * y))
}

/// Lewontin's |D'| at the maximum-likelihood haplotype frequencies. NaN if a SNP is monomorphic.
pub fn compute_d_prime(counts: &JointCounts) -> f64 {
    let get_cell = |a: usize, b: usize| f64::from(counts[a][b]);
    // `h`: haplotype counts of known phase, in the order a1-a1, a2-a2, a1-a2, a2-a1.
    let cells = [(2, 2), (0, 0), (2, 0), (0, 2)];
    let h = cells.map(|(a, b)| 2.0 * get_cell(a, b) + get_cell(a, 1) + get_cell(1, b));
    let n_hethet = get_cell(1, 1);
    let coupling = estimate_coupling(h, n_hethet);
    let [h11, h22, h12, h21] = count_haplotypes(h, n_hethet, coupling);
    let d = h11 * h22 - h12 * h21;
    let d_max = if d >= 0.0 {
        [(h11 + h12) * (h22 + h12), (h11 + h21) * (h22 + h21)]
    } else {
        [(h11 + h12) * (h11 + h21), (h22 + h12) * (h22 + h21)]
    };
    let ratio = d.abs() / d_max[0].min(d_max[1]);
    ratio.clamp(0.0, 1.0)
}

/// The haplotype counts if `coupling` of the `n_hethet` double heterozygotes are a1-a1/a2-a2.
/// `h` holds the haplotype counts of known phase.
fn count_haplotypes(h: [f64; 4], n_hethet: f64, coupling: f64) -> [f64; 4] {
    let repulsion = n_hethet - coupling;
    [h[0] + coupling, h[1] + coupling, h[2] + repulsion, h[3] + repulsion]
}

/// The maximum-likelihood number of double heterozygotes in coupling phase (a1-a1/a2-a2).
///
/// ```text
/// cubic(x) = x * h12 * h21 - (n_hethet - x) * h11 * h22, zero at the stationary points
/// bisect for a root on [0, first extremum] and on [second extremum, n_hethet]
/// return the root with the higher likelihood
/// ```
fn estimate_coupling(h: [f64; 4], n_hethet: f64) -> f64 {
    let get_ln_likelihood = |coupling: f64| {
        let counts = count_haplotypes(h, n_hethet, coupling);
        let terms = h.iter().zip(counts).filter(|(n, _)| **n > 0.0);
        terms.map(|(n, count)| n * count.ln()).sum::<f64>()
            + n_hethet * (counts[0] * counts[1] + counts[2] * counts[3]).ln()
    };
    // The likelihood increases where this cubic is negative, so its maxima are where the cubic
    // crosses zero upwards: before its first extremum, or after its second.
    let evaluate_cubic = |x: f64| {
        let [h11, h22, h12, h21] = count_haplotypes(h, n_hethet, x);
        x * h12 * h21 - (n_hethet - x) * h11 * h22
    };
    let (cis, trans) = (h[0] + h[1], h[2] + h[3] + 2.0 * n_hethet);
    let x2_coeff = cis - trans - n_hethet;
    let x_coeff = (h[2] + n_hethet) * (h[3] + n_hethet) + h[0] * h[1] - n_hethet * cis;
    let root = (x2_coeff * x2_coeff - 6.0 * x_coeff).max(0.0).sqrt();
    let extrema = [-root, root].map(|offset| ((offset - x2_coeff) / 6.0).clamp(0.0, n_hethet));
    let [low, high] = [[0.0, extrema[0]], [extrema[1], n_hethet]].map(|bracket| {
        let [lower, upper] = bisect(bracket, 48, |middle| evaluate_cubic(middle) < 0.0);
        f64::midpoint(lower, upper)
    });
    if get_ln_likelihood(low) > get_ln_likelihood(high) { low } else { high }
}
