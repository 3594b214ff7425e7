//! Interleaves two halves of a span of 2-bit codes into a plane of low bits and a plane of high
//! bits, so that every bit is a sample.
//!
//! ```text
//! bit      0     1     2     3    ...
//! first    a0.l  a0.h  a1.l  a1.h        samples a0, a1, ... of the first half
//! second   b0.l  b0.h  b1.l  b1.h        samples b0, b1, ... of the second half
//! low      a0.l  b0.l  a1.l  b1.l
//! high     a0.h  b0.h  a1.h  b1.h
//! ```
//!
//! This needs only shifts and masks. It permutes the samples, so sample masks use the same order.
//! `SPAN` is the number of samples in both halves: 512 for kernels that count with vectors, and 64
//! for those that list samples one word at a time.

use std::ops::{BitAnd, BitOr, Shl, Shr};

use fearless_simd::prelude::*;

use super::encoding::{CHUNK_BYTES, CODE_OF_STATE};

const EVEN_BITS: u64 = 0x5555_5555_5555_5555;

/// Interleaves two words or vectors of codes. Returns the low bits and the high bits.
#[inline(always)]
pub fn interleave_bits<T>(first: T, second: T) -> (T, T)
where
    T: Copy + BitAnd<u64, Output = T> + BitOr<Output = T>,
    T: Shl<u32, Output = T> + Shr<u32, Output = T>,
{
    (first & EVEN_BITS | (second << 1) & !EVEN_BITS, (first >> 1) & EVEN_BITS | second & !EVEN_BITS)
}

/// Loads the low and high bits of a `chunk` of 512 samples, as native vectors starting at `word`.
#[inline(always)]
pub fn load_chunk<S: Simd>(simd: S, chunk: &[u8; CHUNK_BYTES], word: usize) -> (S::u64s, S::u64s) {
    let first = S::u8s::from_slice(simd, &chunk[word * 8..][..S::u8s::LEN]);
    let second = S::u8s::from_slice(simd, &chunk[64 + word * 8..][..S::u8s::LEN]);
    interleave_bits(first.bitcast(), second.bitcast())
}

/// Returns the mask of those of 64 samples that are in `state`, with `SPAN` = 64.
#[inline(always)]
pub fn mask_state(codes: &[u8; 16], state: usize) -> u64 {
    let codes = u128::from_le_bytes(*codes);
    // The XOR turns the code of `state`, and no other, into 0b11.
    let flip_mask = !(EVEN_BITS * u64::from(CODE_OF_STATE[state]));
    let (low, high) = interleave_bits(codes as u64 ^ flip_mask, (codes >> 64) as u64 ^ flip_mask);
    low & high
}

/// Returns the mask of the samples of `sample_mask` that are in `state`, with `SPAN` = 64.
#[inline(always)]
pub fn mask_row(row: &[u8], sample_mask: &[u64], state: usize) -> Vec<u64> {
    let mut words = sample_mask[..row.len() / 16].to_vec();
    for (word, codes) in words.iter_mut().zip(row.as_chunks().0) {
        *word &= mask_state(codes, state);
    }
    words
}

/// Converts a sample index to its interleaved bit index.
#[inline(always)]
pub fn to_bit_index<const SPAN: usize>(sample: usize) -> usize {
    sample / SPAN * SPAN + sample % (SPAN / 2) * 2 + sample / (SPAN / 2) % 2
}

/// Converts an interleaved bit index to its sample index.
#[inline(always)]
pub fn to_sample_index<const SPAN: usize>(bit: usize) -> usize {
    bit / SPAN * SPAN + bit % SPAN / 2 + bit % 2 * (SPAN / 2)
}
