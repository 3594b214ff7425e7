//! The storage of genotypes, and sets of samples over it.

pub mod calling;
pub mod dosages;
pub mod encoding;
pub mod hard_calls;
pub mod interleaved;
pub mod matrix;
pub mod packing;
pub mod sample_set;
