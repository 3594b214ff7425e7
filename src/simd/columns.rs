//! Vectors of `f32`, zero-padded to 16 lanes. The lane count is fixed and no operation is fused,
//! so all CPU levels agree exactly.

use fearless_simd::{f32x16, prelude::*};

pub type Column = Vec<[f32; 16]>;

pub fn collect_column(values: impl ExactSizeIterator<Item = f32>) -> Column {
    let mut column = vec![[0.0; 16]; values.len().div_ceil(16)];
    column.as_flattened_mut().iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
    column
}

#[inline(always)]
pub fn compute_dot<S: Simd>(simd: S, lhs: &Column, rhs: &Column) -> f64 {
    // Two accumulators hide the latency of floating-point addition.
    let mut sums = [f32x16::splat(simd, 0.0); 2];
    for (&lhs, &rhs) in lhs.iter().zip(rhs) {
        sums = [sums[1], sums[0] + f32x16::load_array(simd, lhs) * f32x16::load_array(simd, rhs)];
    }
    let lanes = (sums[0] + sums[1]).to_array();
    let mut totals = [0.0; 4];
    for (i, total) in totals.iter_mut().enumerate() {
        *total = f64::from((lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]));
    }
    (totals[0] + totals[2]) + (totals[1] + totals[3])
}

/// Computes `target += scale * source`.
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, target: &mut Column, scale: f64, source: &Column) {
    for (target, &source) in target.iter_mut().zip(source) {
        let product = f32x16::load_array(simd, source) * scale as f32;
        *target = (f32x16::load_array(simd, *target) + product).to_array();
    }
}

/// Computes `target = lhs * rhs`, element by element.
#[inline(always)]
pub fn multiply_columns<S: Simd>(simd: S, target: &mut Column, lhs: &Column, rhs: &Column) {
    for ((target, &lhs), &rhs) in target.iter_mut().zip(lhs).zip(rhs) {
        *target = (f32x16::load_array(simd, lhs) * f32x16::load_array(simd, rhs)).to_array();
    }
}

/// Loads the 16 `values` from `16 * index`, with zeros past their end.
#[inline(always)]
pub fn load_padded<S: Simd>(simd: S, values: &[f32], index: usize) -> f32x16<S> {
    if let Some(chunk) = values.as_chunks().0.get(index) {
        return f32x16::load_array_ref(simd, chunk);
    }
    let (mut chunk, tail) = ([0.0; 16], values.as_chunks::<16>().1);
    chunk[..tail.len()].copy_from_slice(tail);
    f32x16::load_array(simd, chunk)
}

/// Adds the lanes of `sums` to `totals`. Doing so every few terms bounds the error of `f32`.
#[inline(always)]
pub fn add_lanes<S: Simd>(totals: &mut [f64; 16], sums: f32x16<S>) {
    for (total, sum) in totals.iter_mut().zip(sums.to_array()) {
        *total += f64::from(sum);
    }
}
