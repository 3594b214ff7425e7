//! Bit layouts of genotypes, and the counts and sums over them. Statistics belong in `stats`.
//!
//! Each kernel is written once, generic over `fearless_simd::Simd`, and marked
//! `#[inline(always)]` so that it is compiled for the SIMD level that `dispatch!` selects.

pub mod bit_planes;
pub mod carriers;
pub mod contingency;
pub mod counts;
pub mod dosage_products;
pub mod hard_call_products;
pub mod ibs0_prefilter;
pub mod ibs_counts;
pub mod joint_counts;
pub mod log_product;
pub mod matmul;
pub mod missing_counts;
pub mod pair_counts;
pub mod residuals;
pub mod sample_layout;
pub mod weighted_sum;
