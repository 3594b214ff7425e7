//! The Rust core of snpcore. Each module imports only from those declared before it.
//!
//! [`kernels`] counts and sums the genotypes of [`genotype`], [`stats`] tests the counts, the
//! modules after [`io`] combine the two into methods, and `python` exposes those to Python.

pub mod error;
pub mod job;
pub mod random;

pub mod simd;

pub mod genotype;
pub mod kernels;
pub mod stats;

pub mod io;
pub mod structure;

pub mod selection;

pub mod association;
pub mod prediction;
pub mod quality;
pub mod simulation;

#[cfg(feature = "python")]
mod python;
#[cfg(test)]
mod testing;
