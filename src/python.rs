//! The `snpcore._core` extension module: conversions only, no algorithms.

mod arrays;
mod association;
mod bus_error;
mod genotype;
mod io;
mod prediction;
mod prelude;
mod quality;
mod records;
mod runner;
mod selection;
mod simd;
mod simulation;
mod stats;
mod structure;
mod thread_pool;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::{
        association::association, genotype::genotype, io::io, prediction::prediction,
        quality::quality, records::records, selection::selection, simd::simd,
        simulation::simulation, stats::stats, structure::structure,
    };
}
