//! The unit of bit storage, and the SIMD helpers that the kernels share.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{prelude::*, u16x8};
use prefetch_index::prefetch_index;

/// 512 bits, aligned to a cache line. Bits count from the least significant of each word.
///
/// ```text
/// word  |   0   |    1    | ... |    7     |
/// bits  | 0..64 | 64..128 | ... | 448..512 |
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Block(pub [u64; 8]);

pub const BLOCK_BITS: usize = 512;

#[inline(always)]
pub fn as_words(blocks: &[Block]) -> &[u64] {
    bytemuck::cast_slice(blocks)
}

pub fn set_bit(blocks: &mut [Block], bit: usize) {
    blocks[bit / BLOCK_BITS].0[bit / 64 % 8] |= 1 << (bit % 64);
}

/// Calls `visit_bit` with the index of each set bit, in ascending order.
#[inline(always)]
pub fn for_each_bit(blocks: &[Block], mut visit_bit: impl FnMut(usize)) {
    for (word_index, &word) in as_words(blocks).iter().enumerate() {
        for bit in iter_set_bits(word) {
            visit_bit(word_index * 64 + bit);
        }
    }
}

/// Iterates over the indices of the set bits, in ascending order.
#[inline(always)]
pub fn iter_set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest_bit = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest_bit
    })
}

/// The indices of the set bits of each byte value, ascending and padded with zeros.
static SET_BIT_INDICES: [[u16; 8]; 256] = {
    let (mut indices, mut byte) = ([[0; 8]; 256], 0usize);
    while byte < 256 {
        let (mut bits, mut count) = (byte, 0);
        while bits != 0 {
            indices[byte][count] = bits.trailing_zeros() as u16;
            (bits, count) = (bits & (bits - 1), count + 1);
        }
        byte += 1;
    }
    indices
};

/// Appends `offset + i` to `indices` for each set bit `i` of `words`.
///
/// ```text
/// for each byte:
///     store SET_BIT_INDICES[byte] + base at indices[end..end + 8]
///     end += popcount(byte); base += 8
/// ```
///
/// 1. All 8 entries are stored and the next store overwrites the unused ones, so no branch
///    depends on the bits.
#[inline(always)]
pub fn append_set_bits<S: Simd>(simd: S, words: &[u64], offset: usize, indices: &mut Vec<u16>) {
    let mut end = indices.len();
    let n_set: u32 = words.iter().map(|word| word.count_ones()).sum();
    indices.resize(end + n_set as usize + 8, 0);
    let (mut base, buffer) = (u16x8::splat(simd, offset as u16), indices.as_mut_slice());
    for word in words {
        for byte in word.to_le_bytes() {
            let batch = u16x8::load_array(simd, SET_BIT_INDICES[usize::from(byte)]) + base;
            batch.store_slice(&mut buffer[end..end + 8]);
            end += byte.count_ones() as usize;
            base += 8;
        }
    }
    indices.truncate(end);
}

/// Loads the native-width vector that starts at `word_index` of `block`.
#[inline(always)]
pub fn load_vector<S: Simd>(simd: S, block: &Block, word_index: usize) -> S::u64s {
    S::u64s::from_slice(simd, &block.0[word_index..word_index + S::u64s::LEN])
}

/// Prefetches `blocks` into the cache.
#[inline(always)]
pub fn prefetch_blocks(blocks: &[Block]) {
    (0..blocks.len()).for_each(|block| prefetch_index(blocks, block));
}

/// Sums the lanes of two vectors with one horizontal reduction. Each sum must be below 2^32.
#[inline(always)]
pub fn sum_pair<S: Simd>(first: S::u64s, second: S::u64s) -> [u32; 2] {
    let packed_sums = (first + (second << 32)).reduce_sum();
    [packed_sums as u32, (packed_sums >> 32) as u32]
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::testing::{create_jobs, make_config};

    proptest! {
        #![proptest_config(make_config(64))]

        #[test]
        fn appended_indices_match_scalar_filter(
            words in vec(prop_oneof![Just(0), Just(u64::MAX), 0..300u64, any::<u64>()], 0..9),
        ) {
            let is_set = |bit: &u16| words[usize::from(bit / 64)] >> (bit % 64) & 1 == 1;
            let indices = (0..64 * words.len() as u16).filter(is_set);
            let expected: Vec<_> = [7].into_iter().chain(indices.map(|bit| 3 + bit)).collect();
            for job in create_jobs() {
                let mut actual = vec![7];
                dispatch!(job.level, simd => append_set_bits(simd, &words, 3, &mut actual));
                prop_assert_eq!(&actual, &expected);
            }
        }
    }
}
