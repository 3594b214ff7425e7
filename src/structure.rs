//! Correlation between SNPs (LD) and relatedness between samples.

pub mod close_relatives;
pub mod grm;
pub mod king;
pub mod ld;
#[cfg(test)]
mod tests;
