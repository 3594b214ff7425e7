//! Sets of samples. A fold, a stratum, a sex and a class are all sets over the same packed rows.
//!
//! Kernels read a set as a bit mask, in the order in which [`super::interleaved`] decodes a row:
//!
//! ```text
//! bit           0    1   2    3   ...  62   63 | 64  ...  510  511
//! chunk_mask    0  256   1  257   ...  31  287 | 32  ...  255  511     sample index, SPAN = 512
//! word_mask     0   32   1   33   ...  31   63 | 64  ...  479  511     sample index, SPAN = 64
//! ```

use std::{ops::Deref, sync::OnceLock};

use super::interleaved::to_bit_index;
use crate::simd::block::{BLOCK_BITS, Block, as_words, set_bit};
use crate::simd::columns::Column;
use crate::{error::Result, require};

/// Distinct indices of stored samples, in the order given. It dereferences to those indices.
#[derive(Clone, Debug)]
pub struct SampleSet {
    indices: Vec<u32>,
    n_stored: usize,
    chunk_mask: Vec<Block>,
    /// Built on first use, since only the kernels that list carriers read it.
    word_mask: OnceLock<Vec<Block>>,
    /// Built on first use, since only dosages read it.
    indicators: OnceLock<Column>,
}

impl SampleSet {
    /// Returns an error unless `indices` are distinct and below `n_stored`.
    pub fn new(n_stored: usize, indices: Vec<u32>) -> Result<Self> {
        let end = indices.iter().max().map_or(0, |&index| index as usize + 1);
        require!(end <= n_stored, "samples: expected indices below {n_stored}, found {}", end - 1);
        let set = Self::from_valid_indices(n_stored, indices);
        let n_distinct: u32 = as_words(&set.chunk_mask).iter().map(|word| word.count_ones()).sum();
        require!(n_distinct as usize == set.len(), "samples: expected no index twice");
        Ok(set)
    }

    /// Joins the disjoint `sets`, in their order.
    pub fn concatenate(n_stored: usize, sets: &[Self]) -> Result<Self> {
        Self::new(n_stored, sets.iter().flat_map(|set| set.iter().copied()).collect())
    }

    /// The stored samples whose index satisfies `is_member`, in ascending order.
    pub fn from_predicate(n_stored: usize, is_member: impl Fn(usize) -> bool) -> Self {
        let indices = (0..n_stored as u32).filter(|&i| is_member(i as usize));
        Self::from_valid_indices(n_stored, indices.collect())
    }

    /// The samples of this set whose index satisfies `is_member`, in the same order.
    pub fn filter(&self, is_member: impl Fn(usize) -> bool) -> Self {
        let indices = self.iter().copied().filter(|&i| is_member(i as usize));
        Self::from_valid_indices(self.n_stored, indices.collect())
    }

    /// The samples at the distinct indices `rows` of this set.
    pub fn select(&self, rows: &[usize]) -> Self {
        Self::from_valid_indices(self.n_stored, rows.iter().map(|&row| self[row]).collect())
    }

    pub fn n_stored(&self) -> usize {
        self.n_stored
    }

    fn from_valid_indices(n_stored: usize, indices: Vec<u32>) -> Self {
        let chunk_mask = build_mask::<512>(n_stored, &indices);
        Self {
            indices,
            n_stored,
            chunk_mask,
            word_mask: OnceLock::new(),
            indicators: OnceLock::new(),
        }
    }

    /// The mask of kernels that count with vectors: one block per chunk of a padded row.
    #[inline(always)]
    pub fn chunk_mask(&self) -> &[Block] {
        &self.chunk_mask
    }

    /// The mask of kernels that list samples: one word per 16 bytes of a padded row.
    pub fn word_mask(&self) -> &[u64] {
        as_words(self.word_mask.get_or_init(|| build_mask::<64>(self.n_stored, self)))
    }

    /// The mask of kernels on floats: 1 for each stored sample in the set, and 0 for the others.
    pub fn indicators(&self) -> &Column {
        self.indicators.get_or_init(|| {
            let mut column = vec![[0.0; 16]; self.n_stored.div_ceil(16)];
            self.iter().for_each(|&sample| column.as_flattened_mut()[sample as usize] = 1.0);
            column
        })
    }
}

impl Deref for SampleSet {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.indices
    }
}

fn build_mask<const SPAN: usize>(n_stored: usize, indices: &[u32]) -> Vec<Block> {
    let mut mask = vec![Block::default(); n_stored.div_ceil(BLOCK_BITS)];
    indices.iter().for_each(|&index| set_bit(&mut mask, to_bit_index::<SPAN>(index as usize)));
    mask
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::genotype::interleaved::to_sample_index;
    use crate::testing::{RandomStudy, draw_n_samples, make_config};

    fn list_masked_samples<const SPAN: usize>(mask: &[u64]) -> Vec<u32> {
        let bits = (0..64 * mask.len()).filter(|bit| mask[bit / 64] >> (bit % 64) & 1 == 1);
        let mut indices: Vec<_> = bits.map(|bit| to_sample_index::<SPAN>(bit) as u32).collect();
        indices.sort_unstable();
        indices
    }

    proptest! {
        #![proptest_config(make_config(48))]

        #[test]
        fn masks_contain_exactly_the_indices(seed: u64, n in draw_n_samples()) {
            let classes = RandomStudy::new(seed, n, 1).classes;
            let set = SampleSet::new(n, [&classes[1][..], &classes[0]].concat())?;
            prop_assert_eq!(&set[..], [&classes[1][..], &classes[0]].concat());
            let sorted_set = SampleSet::from_predicate(n, |index| set.contains(&(index as u32)));
            prop_assert_eq!(list_masked_samples::<512>(as_words(set.chunk_mask())), &sorted_set[..]);
            prop_assert_eq!(list_masked_samples::<64>(set.word_mask()), &sorted_set[..]);
        }
    }

    #[test]
    fn out_of_range_and_repeated_indices_are_rejected() {
        let get_message = |indices| SampleSet::new(5, indices).unwrap_err().to_string();
        assert_eq!(get_message(vec![0, 5]), "samples: expected indices below 5, found 5");
        assert_eq!(get_message(vec![4, 1, 4]), "samples: expected no index twice");
        assert!(SampleSet::new(5, Vec::new()).unwrap().is_empty());
    }
}
