//! A SNP as lists of its carriers: the samples that do not have its most frequent genotype.

use fearless_simd::prelude::*;

use super::STRIP_LEN;
use crate::genotype::sample_set::SampleSet;
use crate::genotype::{encoding::MISSING, interleaved::mask_row};
use crate::kernels::contingency::GenotypeCounts;
use crate::simd::block::append_set_bits;

/// Bytes of a packed row per strip.
const STRIP_BYTES: usize = STRIP_LEN / 4;

/// Word offsets of 16 samples in a panel strip. Offset 0 addresses zero vectors and pads a list.
pub type OffsetChunk = [u16; 16];

/// The panel offsets of a SNP's carriers, in a list for each strip, state and sample set.
/// The sets are the two classes, as below, or the levels of the residuals.
///
/// ```text
///          |<------------------------- strip 0 ------------------------->|<- strip 1 ...
///          |     states[1]      |     states[2]      |  states[3]: missing |
/// offsets  | controls | cases   | controls | cases   | controls | cases    |
/// starts   0          1         2          3         4          5          6
/// ```
///
/// Each list is zero-padded to a multiple of 16 offsets.
pub struct RowCarriers {
    /// The most frequent genotype, then the listed states: the other two genotypes and `MISSING`.
    pub states: [usize; 4],
    /// The row's counts in each listed state.
    pub(super) sizes: [[f32; 2]; 3],
    n_sets: usize,
    offsets: Vec<u16>,
    /// Start of each list in `offsets`, in units of [`OffsetChunk`].
    starts: Vec<u32>,
}

impl RowCarriers {
    /// Lists the carriers of the padded `row`, as offsets in a panel of `S`'s vectors.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, row: &[u8], counts: &GenotypeCounts, sets: &[SampleSet]) -> Self {
        let mut states = [0, 1, 2, MISSING];
        states[..3].sort_by_key(|&state| std::cmp::Reverse(counts[state][0] + counts[state][1]));
        let sizes = [1, 2, 3].map(|list| counts[states[list]]);
        let (mut offsets, mut starts, n_sets) = (Vec::new(), vec![0], sets.len());
        for (strip, codes) in row.chunks(STRIP_BYTES).enumerate() {
            for list in 0..3 * n_sets {
                if sizes[list / n_sets] != [0, 0] {
                    let mask = &sets[list % n_sets].word_mask()[strip * STRIP_LEN / 64..];
                    let words = mask_row(codes, mask, states[1 + list / n_sets]);
                    append_set_bits(simd, &words, 1, &mut offsets);
                }
                offsets.resize(offsets.len().next_multiple_of(16), 0);
                starts.push((offsets.len() / 16) as u32);
            }
        }
        offsets.shrink_to_fit();
        offsets.iter_mut().for_each(|offset| *offset *= S::u32s::LEN as u16);
        Self {
            states,
            sizes: sizes.map(|sizes| sizes.map(|size| size as f32)),
            n_sets,
            offsets,
            starts,
        }
    }

    /// Returns the offsets in `strip` of the samples of `set` that are in listed state `state`.
    #[inline(always)]
    pub(super) fn get_list(&self, strip: usize, state: usize, set: usize) -> &[OffsetChunk] {
        let i = (strip * 3 + state) * self.n_sets + set;
        &self.offsets.as_chunks().0[self.starts[i] as usize..self.starts[i + 1] as usize]
    }

    #[inline(always)]
    pub(super) fn has_missing(&self) -> bool {
        self.sizes[2] != [0.0; 2]
    }
}
