//! Top-k selection of pairs, in memory that does not grow with the number of pairs scanned.

use std::cmp::Ordering;

use super::rankings::PairRanking;
use crate::kernels::pair_counts::PairTable;
use crate::{error::Result, require};

#[derive(Clone, Debug, PartialEq)]
pub struct PairHit {
    /// Natural logarithm of the p-value or probability. Lower ranks first.
    pub ln_score: f64,
    pub snps: [usize; 2],
    pub table: PairTable,
}

/// Keeps the `top` lowest-scoring pairs with `ln_score <= ln_threshold`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct HitLimits {
    pub top: usize,
    pub ln_threshold: f64,
    /// Whether it is an error for more than `top` pairs to pass the threshold.
    pub require_all: bool,
}

pub(super) struct TopHits<R: PairRanking> {
    limits: HitLimits,
    hits: Vec<PairHit>,
    cutoff: R::Cutoff,
}

impl<R: PairRanking> TopHits<R> {
    pub fn new(limits: HitLimits) -> Self {
        Self { limits, hits: Vec::new(), cutoff: R::make_cutoff(limits.ln_threshold) }
    }

    /// Drains `hits` into the buffer and returns the cutoff for later hits.
    ///
    /// The buffer is truncated to `top` only when it is 25% larger, to amortize the selection.
    pub fn merge(&mut self, hits: &mut Vec<PairHit>) -> Result<R::Cutoff> {
        let HitLimits { top, require_all, .. } = self.limits;
        self.hits.append(hits);
        require!(
            !require_all || self.hits.len() <= top,
            "threshold: expected at most {top} pairs to pass, found more. Lower threshold or set top"
        );
        if self.hits.len() > top + top / 4 + 16 {
            let (_, cutoff_hit, _) = self.hits.select_nth_unstable_by(top, compare_hits);
            self.cutoff = R::make_cutoff(cutoff_hit.ln_score);
            self.hits.truncate(top);
        }
        Ok(self.cutoff)
    }

    pub fn into_sorted(mut self) -> Vec<PairHit> {
        self.hits.sort_unstable_by(compare_hits);
        self.hits.truncate(self.limits.top);
        self.hits
    }
}

/// Orders by score, then by SNP indices, so that the result does not depend on thread scheduling.
fn compare_hits(lhs: &PairHit, rhs: &PairHit) -> Ordering {
    lhs.ln_score.total_cmp(&rhs.ln_score).then(lhs.snps.cmp(&rhs.snps))
}
