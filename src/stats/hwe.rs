//! The exact test of Hardy-Weinberg proportions (Wigginton, Cutler and Abecasis, 2005).

use std::f64::consts::LN_2;

use super::hypergeometric::{LnFactorials, TIE_TOLERANCE, sum_ratio_series};

/// The null distribution of a SNP's genotype counts, conditional on its allele counts.
pub struct HweTest<'a> {
    n_samples: u32,
    /// The number of copies of the minor allele.
    n_minor: u32,
    /// The observed number of minor homozygotes, which determines the other two counts.
    n_minor_hom: u32,
    factorials: &'a LnFactorials,
}

impl<'a> HweTest<'a> {
    /// `counts` is indexed by allele copies. `factorials` must cover twice the sum of `counts`.
    pub fn new(counts: [u32; 3], factorials: &'a LnFactorials) -> Self {
        let n_minor_hom = counts[0].min(counts[2]);
        let n_minor = 2 * n_minor_hom + counts[1];
        Self { n_samples: counts.iter().sum(), n_minor, n_minor_hom, factorials }
    }

    /// The log probability of the observed counts: a cheap lower bound on [`Self::compute_ln_p`].
    pub fn compute_ln_observed(&self) -> f64 {
        self.compute_ln_pmf(self.n_minor_hom)
    }

    /// The log p-value: the total probability of all counts no more probable than those observed.
    ///
    /// ```text
    /// find the first count of each tail: the observed one, and the first across the mode
    /// tail = pmf(start) * (1 + r1 + r1 * r2 + ...), where r is the ratio of successive pmfs
    /// return ln(lower tail + upper tail)
    /// ```
    ///
    /// Optimizations:
    /// 1. The ratio recurrence needs one `exp` per tail.
    /// 2. Terms are relative to the observed probability, so they do not underflow.
    pub fn compute_ln_p(&self) -> f64 {
        let (ln_observed, max_k) = (self.compute_ln_observed(), self.n_minor / 2);
        let is_in_tail = |&k: &u32| self.compute_ln_pmf(k) <= ln_observed + TIE_TOLERANCE;
        // The more probable counts form one interval, which is adjacent to the observed count.
        let is_below_mode = self.n_minor_hom < max_k && self.compute_ratio(self.n_minor_hom) > 1.0;
        let (lower, upper) = if is_below_mode {
            (Some(self.n_minor_hom), (self.n_minor_hom + 1..=max_k).find(is_in_tail))
        } else {
            ((0..self.n_minor_hom).rev().find(is_in_tail), Some(self.n_minor_hom))
        };
        let get_pmf_ratio = |k| (self.compute_ln_pmf(k) - ln_observed).exp();
        let lower = lower.map_or(0.0, |start| {
            let ratios = (0..start).rev().map(|k| self.compute_ratio(k).recip());
            get_pmf_ratio(start) * (1.0 + sum_ratio_series(ratios))
        });
        let upper = upper.map_or(0.0, |start| {
            let ratios = (start..max_k).map(|k| self.compute_ratio(k));
            get_pmf_ratio(start) * (1.0 + sum_ratio_series(ratios))
        });
        (ln_observed + (lower + upper).ln()).min(0.0)
    }

    /// The log probability of `k` minor homozygotes.
    fn compute_ln_pmf(&self, k: u32) -> f64 {
        let n_het = self.n_minor - 2 * k;
        self.factorials.ln_choose(self.n_samples, n_het)
            + self.factorials.ln_choose(self.n_samples - n_het, k)
            + f64::from(n_het) * LN_2
            - self.factorials.ln_choose(2 * self.n_samples, self.n_minor)
    }

    /// The ratio `P(k + 1) / P(k)`, where `k` counts minor homozygotes.
    fn compute_ratio(&self, k: u32) -> f64 {
        let n_het = self.n_minor - 2 * k;
        let n_major_hom = self.n_samples - n_het - k;
        let denominator = 4.0 * f64::from(k + 1) * f64::from(n_major_hom + 1);
        f64::from(n_het) * f64::from(n_het - 1) / denominator
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn enumerate_ln_p([n_hom_a1, n_het, n_hom_a2]: [u32; 3]) -> f64 {
        let get_ln_factorial = |n: u32| (1..=n).map(|k| f64::from(k).ln()).sum::<f64>();
        let (n_a1, n_a2) = (2 * n_hom_a1 + n_het, 2 * n_hom_a2 + n_het);
        let get_ln_weight = |n_het: u32| {
            let [ln_a1, ln_a2] = [n_a1, n_a2].map(|n| get_ln_factorial((n - n_het) / 2));
            f64::from(n_het) * LN_2 - (ln_a1 + ln_a2) - get_ln_factorial(n_het)
        };
        let support = (n_het % 2..=n_a1.min(n_a2)).step_by(2);
        let ratios: Vec<_> =
            support.map(|n| (get_ln_weight(n) - get_ln_weight(n_het)).exp()).collect();
        let tail: f64 = ratios.iter().filter(|&&ratio| ratio <= 1.0 + TIE_TOLERANCE).sum();
        (tail / ratios.iter().sum::<f64>()).ln()
    }

    proptest! {
        #![proptest_config(crate::testing::make_config(400))]

        #[test]
        fn ln_p_matches_enumeration(counts in [0..150u32, 0..150, 0..150], divisor in 1..60u32) {
            let (counts, factorials) = (counts.map(|count| count / divisor), LnFactorials::new(900));
            let test = HweTest::new(counts, &factorials);
            prop_assert!((test.compute_ln_p() - enumerate_ln_p(counts)).abs() < 1e-8);
            prop_assert!(test.compute_ln_observed() <= test.compute_ln_p() + 1e-9);
        }
    }

    #[test]
    fn ln_p_does_not_underflow() {
        let factorials = LnFactorials::new(20_000);
        let test = HweTest::new([5000, 0, 5000], &factorials);
        let expected = factorials.ln_choose(10_000, 5000) - factorials.ln_choose(20_000, 10_000);
        assert!(expected < -6900.0 && (test.compute_ln_p() - expected).abs() < 1e-6);
    }
}
