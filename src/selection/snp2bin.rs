//! Snp2Bin: the binary split of a SNP's genotype states that best separates cases from controls.
//!
//! ```text
//! for each split: chi2 = Pearson's statistic (Cochran-Mantel-Haenszel with several strata)
//! take the split with the largest chi2; high = its side with an excess of cases
//! assign the states that no training sample has to a side
//! ```
//!
//! Optimization: the number of splits is a compile-time constant, so their loops are unrolled, and
//! they share each stratum's margins.

use bytemuck::Zeroable;

use crate::genotype::encoding::{MISSING, StateSet};
use crate::kernels::{contingency::GenotypeCounts, counts::pool_counts};
use crate::stats::cmh::{CmhMargins, CmhStatistic};

/// One side of each split, as a mask of states. The first three split the called states.
///
/// ```text
/// bit       3         2          1        0
///      | missing | 2 copies | 1 copy | 0 copies |  of a1
/// ```
const SPLIT_MASKS: [u8; 7] = [0b0001, 0b0010, 0b0100, 0b1000, 0b0011, 0b0101, 0b0110];

/// One level per genotype state: the paper's ablation without Snp2Bin.
pub const IDENTITY_LEVELS: [StateSet; 4] = [StateSet(1), StateSet(2), StateSet(4), StateSet(8)];

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
pub struct Snp2Bin {
    pub missing_is_state: bool,
    /// Code a state as high if it has more cases than controls, instead of maximizing chi-square.
    pub is_majority: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Zeroable)]
pub struct BinaryCoding {
    /// The low-risk states, then the high-risk states.
    pub levels: [StateSet; 2],
    pub chi2: f64,
}

impl Snp2Bin {
    /// Encodes a SNP from its counts in each stratum.
    #[inline]
    pub fn encode(self, strata: &[GenotypeCounts]) -> BinaryCoding {
        let counts = pool_counts(strata);
        let states = if self.missing_is_state { 0b1111 } else { 0b0111 };
        let (high, chi2) = if self.is_majority {
            let high = mask_states(|state| counts[state][1] > counts[state][0]) & states;
            (high, compute_cmh(strata, states, [high])[0].chi2())
        } else if self.missing_is_state {
            select_split(strata, &counts, states, SPLIT_MASKS)
        } else {
            select_split(strata, &counts, states, [SPLIT_MASKS[0], SPLIT_MASKS[1], SPLIT_MASKS[2]])
        };
        BinaryCoding { levels: [StateSet(states & !high), StateSet(high)], chi2 }
    }
}

#[inline(always)]
fn mask_states(predicate: impl Fn(usize) -> bool) -> u8 {
    (0..4).map(|state| u8::from(predicate(state)) << state).sum()
}

#[inline(always)]
fn compute_cmh<const K: usize>(
    strata: &[GenotypeCounts],
    states: u8,
    masks: [u8; K],
) -> [CmhStatistic; K] {
    let mut statistics = [CmhStatistic::default(); K];
    for counts in strata {
        let totals = StateSet(states).sum_counts(counts);
        let margins = match strata.len() {
            1 => CmhMargins::new_binomial(totals),
            _ => CmhMargins::new_hypergeometric(totals),
        };
        for (statistic, mask) in statistics.iter_mut().zip(masks) {
            statistic.add(&margins, StateSet(mask).sum_counts(counts));
        }
    }
    statistics
}

#[inline(always)]
fn select_split<const K: usize>(
    strata: &[GenotypeCounts],
    counts: &GenotypeCounts,
    states: u8,
    masks: [u8; K],
) -> (u8, f64) {
    let statistics = compute_cmh(strata, states, masks);
    let scores = statistics.map(|statistic| statistic.chi2());
    let chi2 = scores.iter().fold(0.0, |max, &score| if score > max { score } else { max });
    if chi2 == 0.0 {
        return (0, 0.0);
    }
    let get_high_mask =
        |split: usize| masks[split] ^ (states * u8::from(statistics[split].excess < 0.0));
    let argmax_bits: u8 = (0..K).map(|split| u8::from(scores[split] == chi2) << split).sum();
    let mut high = get_high_mask(argmax_bits.trailing_zeros() as usize);
    if !argmax_bits.is_power_of_two() {
        // Break ties by the counts on the high side, which do not depend on allele order.
        let tied_masks = (0..K).filter(|split| argmax_bits >> split & 1 == 1).map(get_high_mask);
        let get_tie_key = |&high: &u8| {
            let [controls, cases] = StateSet(high).sum_counts(counts);
            (controls + cases, cases)
        };
        high = tied_masks.max_by_key(get_tie_key).unwrap_or(high);
    }
    (assign_empty_states(high, counts, states), chi2)
}

/// Assigns the states with no training samples: a homozygote to the heterozygote's side, and any
/// other state to the side with more samples.
#[inline(always)]
fn assign_empty_states(high: u8, counts: &GenotypeCounts, states: u8) -> u8 {
    let empty_mask = mask_states(|state| counts[state] == [0, 0]) & states;
    if empty_mask == 0 {
        return high;
    }
    let count_samples = |mask: u8| StateSet(mask).sum_counts(counts).iter().sum::<u32>();
    let high_is_larger = count_samples(high) > count_samples(states & !high);
    let het_is_high =
        if StateSet(empty_mask).contains(1) { high_is_larger } else { StateSet(high).contains(1) };
    let default_mask =
        mask_states(|state| if state == MISSING { high_is_larger } else { het_is_high });
    high & !empty_mask | default_mask & empty_mask
}
