//! Feature selection: Snp2Bin, MMPC, IterMMPC and OptNBC.

pub mod ci_test;
pub mod iter_mmpc;
pub mod mmpc;
pub mod opt_nbc;
pub mod snp2bin;
