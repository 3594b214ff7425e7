//! Association tests of single SNPs and of SNP pairs.

pub mod dosage_scan;
pub mod max_t;
pub mod mixed_model;
pub mod null_fit;
pub mod pair_scan;
pub mod pair_test;
pub mod probsnp;
pub mod scan;
pub mod score_test;
