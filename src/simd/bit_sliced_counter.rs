//! 512 bit-sliced counters: plane `k` holds bit `k` of every counter.
//!
//! ```text
//!          counter: 0 1 2 ... 511
//! counters[0]       1 0 1            planes 0..4 stay in registers
//! counters[1]       0 1 1            planes 4..8 are updated once per 256 rows
//! counters[2]       0 0 1            planes 8..  are updated only by a carry
//! value             1 2 7
//! ```
//!
//! Adding a row of 512 bits costs about one full adder, and needs no popcount instruction.

use fearless_simd::{mask32x16, prelude::*, u32x16, u64x8};

use super::adders::add_sixteen;
use super::block::{BLOCK_BITS, Block};

/// The number of rows that one carry-save adder tree adds.
pub const GROUP_SIZE: usize = 16;

/// Allocates `N` zeroed rows on the heap.
pub fn allocate_rows<const N: usize>() -> Box<[Block; N]> {
    vec![Block::default(); N].try_into().expect("the length is N")
}

/// Returns the number of planes needed to count up to `limit`, and at least 8.
pub const fn count_planes(limit: usize) -> usize {
    (limit | 255).ilog2() as usize + 1
}

/// Adds `rows[index]` for each of `indices`, whose length must be a multiple of `GROUP_SIZE`.
#[inline(always)]
pub fn add_indexed_rows<S: Simd, const N: usize>(
    simd: S,
    counters: &mut [Block],
    rows: &[Block; N],
    indices: &[u16],
) {
    // `% N` then compiles to a bit mask, which is cheaper than a bounds check.
    const { assert!(N.is_power_of_two()) };
    // Read four indices per `u64`. As `u16`s, the compiler would mask them in a vector register,
    // from which they are slow to extract.
    let groups: &[[[u8; 8]; GROUP_SIZE / 4]] = bytemuck::cast_slice(indices);
    add_rows(
        simd,
        counters,
        groups.len(),
        #[inline(always)]
        |group, i| {
            let index = u64::from_ne_bytes(groups[group][i / 4]) >> (i % 4 * 16);
            u64x8::load_array(simd, rows[index as usize % N].0)
        },
    );
}

/// Adds `load_row(group, i)` for each `group` in `0..n_groups` and `i` in `0..GROUP_SIZE`.
///
/// ```text
/// for each batch of 16 groups:
///     carries = [add_sixteen(counters[0..4], rows of the group) for each group]
///     carry = add_sixteen(counters[4..8], carries)
///     ripple carry through counters[8..]
/// ```
///
/// 1. Two levels of carry-save adders leave one ripple carry per 256 rows.
/// 2. The ripple stops at the first plane that receives no carry.
#[inline(always)]
pub fn add_rows<S: Simd>(
    simd: S,
    counters: &mut [Block],
    n_groups: usize,
    load_row: impl Fn(usize, usize) -> u64x8<S>,
) {
    let (low_planes, upper_planes) = counters.split_at_mut(4);
    let (middle_planes, high_planes) = upper_planes.split_at_mut(4);
    let mut ones = load_planes(simd, low_planes);
    for first_group in (0..n_groups).step_by(GROUP_SIZE) {
        let mut carries = [u64x8::splat(simd, 0); GROUP_SIZE];
        for (carry, group) in carries.iter_mut().zip(first_group..n_groups) {
            *carry = add_sixteen(
                &mut ones,
                #[inline(always)]
                |i| load_row(group, i),
            );
        }
        let mut sixteens = load_planes(simd, middle_planes);
        let mut carry = add_sixteen(
            &mut sixteens,
            #[inline(always)]
            |i| carries[i],
        );
        store_planes(sixteens, middle_planes);
        for plane in high_planes.iter_mut() {
            if carry.simd_eq(0).all_true() {
                break;
            }
            let old_bits = u64x8::load_array(simd, plane.0);
            plane.0 = (old_bits ^ carry).to_array();
            carry &= old_bits;
        }
    }
    store_planes(ones, low_planes);
}

#[inline(always)]
fn load_planes<S: Simd>(simd: S, planes: &[Block]) -> [u64x8<S>; 4] {
    let mut vectors = [u64x8::splat(simd, 0); 4];
    for (vector, plane) in vectors.iter_mut().zip(planes) {
        *vector = u64x8::load_array(simd, plane.0);
    }
    vectors
}

#[inline(always)]
fn store_planes<S: Simd>(vectors: [u64x8<S>; 4], planes: &mut [Block]) {
    for (vector, plane) in vectors.iter().zip(planes) {
        plane.0 = vector.to_array();
    }
}

/// Returns a mask of the counters whose value is at most `limit`.
///
/// ```text
/// for each bit, from the least significant:
///     is_above = if limit has the bit { is_above & plane } else { is_above | plane }
/// ```
#[inline(always)]
pub fn mask_at_most<S: Simd>(simd: S, counters: &[Block], limit: usize) -> u64x8<S> {
    let mut is_above = u64x8::splat(simd, 0);
    for (bit, plane) in counters.iter().enumerate() {
        let plane = u64x8::load_array(simd, plane.0);
        let zero_mask = u64::from(limit >> bit & 1 == 0).wrapping_neg();
        is_above = is_above & plane | (is_above | plane) & zero_mask;
    }
    !is_above
}

/// Converts the bit-sliced `counters` to integers in `counts`.
///
/// ```text
/// for each plane k, and each counter i: if plane has bit i { counts[i] |= 1 << k }
/// ```
///
/// 1. Each 16 bits of a plane are the lane mask of one vector operation.
/// 2. High planes that are all zero are skipped.
#[inline(always)]
pub fn read_counts<S: Simd>(simd: S, counters: &[Block], counts: &mut [u32; BLOCK_BITS]) {
    let depth = counters.iter().rposition(|plane| *plane != Block::default()).map_or(0, |i| i + 1);
    // Eight independent accumulators hide the latency of each select.
    for (quarter, counts) in counts.as_chunks_mut::<128>().0.iter_mut().enumerate() {
        let mut sums = [u32x16::splat(simd, 0); 8];
        for (shift, plane) in counters[..depth].iter().enumerate() {
            let bits = &bytemuck::cast_ref::<_, [[u16; 8]; 4]>(plane)[quarter];
            for (sum, &bits) in sums.iter_mut().zip(bits) {
                let is_set = mask32x16::from_bitmask(simd, bits.into());
                *sum = is_set.select(*sum | u32x16::splat(simd, 1 << shift), *sum);
            }
        }
        for (counts, sum) in counts.as_chunks_mut::<16>().0.iter_mut().zip(sums) {
            *counts = sum.to_array();
        }
    }
}
