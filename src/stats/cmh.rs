//! The Cochran-Mantel-Haenszel (CMH) statistic of a binary grouping, summed over strata.

/// The terms that depend only on a stratum's class totals, and not on the grouping.
#[derive(Clone, Copy)]
pub struct CmhMargins {
    totals: [u32; 2],
    pub inverse_n: f64,
    pub variance_scale: f64,
}

impl CmhMargins {
    /// Uses the binomial variance, which for one stratum gives Pearson's chi-square.
    #[inline(always)]
    pub fn new_binomial(totals: [u32; 2]) -> Self {
        let inverse_n = f64::from((totals[0] + totals[1]).max(1)).recip();
        let variance_scale = f64::from(totals[0]) * f64::from(totals[1]) * inverse_n.powi(3);
        Self { totals, inverse_n, variance_scale }
    }

    /// Uses the hypergeometric variance, which is unbiased in small strata.
    #[inline(always)]
    pub fn new_hypergeometric(totals: [u32; 2]) -> Self {
        let (mut margins, n) = (Self::new_binomial(totals), (totals[0] + totals[1]).max(2));
        margins.variance_scale *= f64::from(n) / f64::from(n - 1);
        margins
    }
}

/// Observed minus expected cases in one group, and its variance, summed over strata.
#[derive(Clone, Copy, Default)]
pub struct CmhStatistic {
    pub excess: f64,
    pub variance: f64,
}

impl CmhStatistic {
    /// Adds a stratum in which the group has the counts `group = [controls, cases]`.
    #[inline(always)]
    pub fn add(&mut self, margins: &CmhMargins, group: [u32; 2]) {
        let n_group = group[0] + group[1];
        let n_other = margins.totals[0] + margins.totals[1] - n_group;
        self.excess += compute_case_excess(group, margins.totals) * margins.inverse_n;
        self.variance += f64::from(n_group) * f64::from(n_other) * margins.variance_scale;
    }

    #[inline(always)]
    pub fn chi2(&self) -> f64 {
        if self.variance > 0.0 { self.excess * self.excess / self.variance } else { 0.0 }
    }
}

/// Observed minus expected cases in `row`, times the table's total: an integer, so exact.
#[inline(always)]
pub fn compute_case_excess(row: [u32; 2], totals: [u32; 2]) -> f64 {
    f64::from(row[1]) * f64::from(totals[0]) - f64::from(row[0]) * f64::from(totals[1])
}
