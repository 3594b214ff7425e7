//! Bayesian probit regression on all SNPs jointly, with a mixture prior on each SNP's effect.
//!
//! `N_CHAINS` Gibbs chains run at any thread count. Each chain warms up with the status of one
//! fold masked, which gives held-out scores for calibration, and then samples on all folds.
//!
//! ```text
//! for each chain k: mask fold k; warm up; average the scores of fold k
//! slope, intercept, held_out_z = calibrate(held-out scores)
//! for each chain: unmask its fold; warm up
//! repeat: run ROUND_SWEEPS sweeps of each chain, until the chains agree (ROUND_LIMITS)
//! weights = slope * posterior mean effects, without the negligible ones
//! ```
//!
//! Optimizations:
//! 1. The chains run in parallel, and the held-out phase is also their burn-in.
//! 2. A small subset of the stored samples is repacked first, so that a visit reads fewer bytes.
//! 3. Without signal, sampling stops after one round.

mod accumulators;
mod calibration;
mod chain;
mod codings;
mod conditional;
mod distributions;
mod liabilities;
mod prior;
pub mod problem;
mod proposal_rates;
mod pruning;
pub mod sampler;
mod summary;
