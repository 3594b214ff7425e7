//! Transposition of bit matrices, one or more per vector lane.
//!
//! ```text
//! for size in [n / 2, ..., 2, 1]:                       | A B |      | A C |
//!     in each square of 2 * size rows and columns,      | C D |  ->  | B D |
//!     swap the two off-diagonal quadrants
//! ```
//!
//! The rounds commute, so those that involve the same rows run together, in registers.

use fearless_simd::prelude::*;

use super::block::{Block, load_vector};

/// Eight 64 x 64 bit matrices: `tile[row].0[lane]` is one row of matrix `lane`.
pub type Tile = [Block; 64];

/// Transposes every `N` x `N` matrix of `WIDTH`-bit fields in `rows`. `N` is 8 or 16.
#[inline(always)]
pub fn transpose_fields<S: Simd, const N: usize, const WIDTH: usize>(rows: &mut [S::u64s; N]) {
    swap_quadrants::<S, 1, WIDTH>(rows);
    swap_quadrants::<S, 2, WIDTH>(rows);
    swap_quadrants::<S, 4, WIDTH>(rows);
    if N == 16 {
        swap_quadrants::<S, 8, WIDTH>(rows);
    }
}

/// Runs one round, on quadrants of `SIZE` rows and `SIZE` fields of `WIDTH` bits.
#[inline(always)]
fn swap_quadrants<S: Simd, const SIZE: usize, const WIDTH: usize>(rows: &mut [S::u64s]) {
    let shift = (SIZE * WIDTH) as u32;
    // Alternating runs of `shift` ones and `shift` zeros.
    let mask = u64::MAX / ((1 << shift) + 1);
    for pair in 0..rows.len() / 2 {
        let index = pair / SIZE * 2 * SIZE + pair % SIZE;
        let delta = ((rows[index] >> shift) ^ rows[index + SIZE]) & mask;
        rows[index] ^= delta << shift;
        rows[index + SIZE] ^= delta;
    }
}

/// Transposes each of the eight matrices of `tile` in place: first its bytes, then their bits.
#[inline(always)]
pub fn transpose_tile<S: Simd>(simd: S, tile: &mut Tile) {
    for group in 0..8 {
        transpose_eight_rows::<S, 8>(simd, &mut tile[group..]);
    }
    for group in 0..8 {
        transpose_eight_rows::<S, 1>(simd, &mut tile[group * 8..]);
    }
}

/// Transposes the `STRIDE`-bit fields of eight rows that are `STRIDE` apart.
#[inline(always)]
fn transpose_eight_rows<S: Simd, const STRIDE: usize>(simd: S, tile: &mut [Block]) {
    for word in (0..8).step_by(S::u64s::LEN) {
        let mut rows = [S::u64s::splat(simd, 0); 8];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = load_vector(simd, &tile[index * STRIDE], word);
        }
        transpose_fields::<S, 8, STRIDE>(&mut rows);
        for (index, row) in rows.iter().enumerate() {
            row.store_slice(&mut tile[index * STRIDE].0[word..word + S::u64s::LEN]);
        }
    }
}

/// Transposes `rows` into `words`, in which each column has `stride` consecutive words.
///
/// ```text
///          column 0 1 2 .. 511                     bit 0 1 2 .. 63 | 64 ..
/// rows[0]         a b c             words[0 * stride]  a d g
/// rows[1]         d e f       ->    words[1 * stride]  b e h
/// rows[2]         g h i             words[2 * stride]  c f i
/// ```
#[inline(always)]
pub fn transpose_rows<S: Simd>(
    simd: S,
    mut rows: impl ExactSizeIterator<Item = Block>,
    words: &mut [u64],
    stride: usize,
) {
    for word in 0..rows.len().div_ceil(64) {
        let mut tile = [Block::default(); 64];
        tile.iter_mut().zip(&mut rows).for_each(|(slot, row)| *slot = row);
        transpose_tile(simd, &mut tile);
        for (column, column_words) in words.chunks_mut(stride).enumerate() {
            column_words[word] = tile[column % 64].0[column / 64];
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::testing::{create_jobs, make_config};

    fn transpose_last_lane<S: Simd>(simd: S, rows: [u32; 16]) -> [u32; 16] {
        let mut vectors = rows.map(|row| S::u32s::splat(simd, row).bitcast());
        transpose_fields::<S, 16, 1>(&mut vectors);
        vectors.map(|vector| vector.bitcast::<S::u32s>()[S::u32s::LEN - 1])
    }

    proptest! {
        #![proptest_config(make_config(16))]

        #[test]
        fn rows_match_bitwise_transpose(rows in vec(any::<[u64; 8]>(), 1..200)) {
            let stride = rows.len().div_ceil(64);
            let mut expected = vec![0; 512 * stride];
            for (i, row) in rows.iter().enumerate() {
                for j in 0..512 {
                    expected[j * stride + i / 64] |= (row[j / 64] >> (j % 64) & 1) << (i % 64);
                }
            }
            for job in create_jobs() {
                let (blocks, mut actual) = (rows.iter().copied().map(Block), vec![0; 512 * stride]);
                dispatch!(job.level, simd => transpose_rows(simd, blocks, &mut actual, stride));
                prop_assert_eq!(&actual, &expected);
            }
        }

        #[test]
        fn half_lanes_match_bitwise_transpose(rows: [u32; 16]) {
            let get_bit = |i: usize, j: usize| (rows[j % 16] >> (j / 16 * 16 + i) & 1) << j;
            let expected = std::array::from_fn(|i| (0..32).map(|j| get_bit(i, j)).sum::<u32>());
            for job in create_jobs() {
                prop_assert_eq!(dispatch!(job.level, simd => transpose_last_lane(simd, rows)), expected);
            }
        }
    }
}
