//! SIMD dispatch and operations on bits and floats, with no knowledge of genotypes.

pub mod adders;
pub mod bit_sliced_counter;
pub mod bit_sliced_weights;
pub mod block;
pub mod columns;
pub mod dispatch;
pub mod exponential;
pub mod transpose;
