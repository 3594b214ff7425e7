//! Exact tail probabilities of count tables, conditional on their margins.

/// A tail is skipped if the logarithm of its largest term is this far below the overall maximum.
const MAX_LN_RATIO: f64 = 40.0;

/// Relative tolerance within which two table probabilities are treated as tied.
pub const TIE_TOLERANCE: f64 = 1e-7;

/// Lookup table of `ln n!` for `n` in `0..=max_n`.
pub struct LnFactorials(Vec<f64>);

impl LnFactorials {
    pub fn new(max_n: usize) -> Self {
        Self((0..=max_n).map(|n| libm::lgamma(n as f64 + 1.0)).collect())
    }

    pub fn ln_choose(&self, n: u32, k: u32) -> f64 {
        self.0[n as usize] - self.0[k as usize] - self.0[(n - k) as usize]
    }

    /// Returns ln of the number of ways to draw `n_draws` items, exactly `k` of them marked.
    pub fn compute_ln_count(&self, n_marked: u32, n_unmarked: u32, n_draws: u32, k: u32) -> f64 {
        self.ln_choose(n_marked, k) + self.ln_choose(n_unmarked, n_draws - k)
    }

    /// Returns ln P(extreme table) when `cases` samples are drawn from three groups of `sizes`.
    ///
    /// ```text
    /// for each number of cases in group 2:
    ///     (center, radius) = get_bounds(that number)
    ///     p += P(that number, and |cases in group 1 - center| >= radius)
    /// ```
    ///
    /// Optimizations:
    /// 1. Each hypergeometric tail is summed outwards from its largest term, by term ratios.
    /// 2. Negligible tails are skipped: in a large study, summing all would take milliseconds.
    pub fn compute_ln_exact_p(
        &self,
        sizes: [u32; 3],
        cases: u32,
        get_bounds: impl Fn(u32) -> (f64, f64),
    ) -> f64 {
        let n_common = sizes[0] + sizes[1];
        let ln_total = self.ln_choose(n_common + sizes[2], cases);
        let mut p_value = LogSumExp::EMPTY;
        let mut tails = Vec::new();
        for rare_cases in cases.saturating_sub(n_common)..=cases.min(sizes[2]) {
            let common_cases = cases - rare_cases;
            let ln_weight = self.ln_choose(sizes[2], rare_cases) - ln_total;
            let (center, radius) = get_bounds(rare_cases);
            // The observed table lies on the boundary, and must count as extreme.
            let radius = radius - 1e-7;
            if radius <= 0.0 {
                p_value.add(ln_weight + self.ln_choose(n_common, common_cases));
                continue;
            }
            for (group, mean) in [(1, center), (0, f64::from(common_cases) - center)] {
                let tail =
                    UpperTail::new(sizes[group], sizes[1 - group], common_cases, mean + radius);
                tails.extend(tail.map(|tail| (ln_weight + tail.compute_ln_peak(self), tail)));
            }
        }
        let ln_max = tails.iter().map(|&(ln_peak, _)| ln_peak).fold(p_value.ln(), f64::max);
        for (ln_peak, tail) in tails {
            if ln_peak > ln_max - MAX_LN_RATIO {
                p_value.add(ln_peak + tail.compute_ln_ratio());
            }
        }
        p_value.ln().min(0.0)
    }

    /// Returns ln of the number of ways to draw `n_draws` items, at least `min_k` of them marked.
    pub fn sum_ln_tail(&self, n_marked: u32, n_unmarked: u32, n_draws: u32, min_k: f64) -> f64 {
        let tail = UpperTail::new(n_marked, n_unmarked, n_draws, min_k);
        tail.map_or(f64::NEG_INFINITY, |tail| tail.compute_ln_peak(self) + tail.compute_ln_ratio())
    }
}

/// Unnormalized hypergeometric tail over `k >= start` marked items. Its largest term is at `peak`.
struct UpperTail {
    n_marked: u32,
    n_unmarked: u32,
    n_draws: u32,
    start: u32,
    peak: u32,
}

impl UpperTail {
    fn new(n_marked: u32, n_unmarked: u32, n_draws: u32, min_k: f64) -> Option<Self> {
        let start = (min_k.ceil() as u32).max(n_draws.saturating_sub(n_unmarked));
        let end = n_draws.min(n_marked);
        let mode = (f64::from(n_draws) + 1.0) * (f64::from(n_marked) + 1.0)
            / (f64::from(n_marked + n_unmarked) + 2.0);
        let peak = (mode as u32).max(start).min(end);
        (start <= end).then_some(Self { n_marked, n_unmarked, n_draws, start, peak })
    }

    fn compute_ln_peak(&self, factorials: &LnFactorials) -> f64 {
        factorials.compute_ln_count(self.n_marked, self.n_unmarked, self.n_draws, self.peak)
    }

    /// Returns ln(sum of all terms / largest term).
    fn compute_ln_ratio(&self) -> f64 {
        let Self { n_marked, n_unmarked, n_draws, start, peak } = *self;
        let get_ratio = |k: u32| {
            f64::from(n_marked - k) * f64::from(n_draws - k)
                / (f64::from(k + 1) * f64::from(n_unmarked + k + 1 - n_draws))
        };
        let upper_sum = sum_ratio_series((peak..n_draws.min(n_marked)).map(get_ratio));
        let lower_sum = sum_ratio_series((start..peak).rev().map(|k| get_ratio(k).recip()));
        (upper_sum + lower_sum).ln_1p()
    }
}

/// Returns `r1 + r1 r2 + r1 r2 r3 + ...` for decreasing `ratios` below 1, to terms of 1e-12.
pub fn sum_ratio_series(ratios: impl Iterator<Item = f64>) -> f64 {
    let terms = ratios.scan(1.0, |term, ratio| {
        *term *= ratio;
        Some(*term)
    });
    terms.take_while(|&term| term > 1e-12).sum()
}

/// Streaming log-sum-exp. The sum is `exp(ln_max) * scaled_sum`.
struct LogSumExp {
    ln_max: f64,
    scaled_sum: f64,
}

impl LogSumExp {
    const EMPTY: Self = Self { ln_max: f64::MIN, scaled_sum: 0.0 };

    fn add(&mut self, ln_term: f64) {
        if ln_term > self.ln_max {
            self.scaled_sum = self.scaled_sum * (self.ln_max - ln_term).exp() + 1.0;
            self.ln_max = ln_term;
        } else {
            self.scaled_sum += (ln_term - self.ln_max).exp();
        }
    }

    fn ln(&self) -> f64 {
        self.ln_max + self.scaled_sum.ln()
    }
}
