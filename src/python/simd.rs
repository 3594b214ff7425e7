//! Bindings that report the SIMD levels.

#[pyo3::pymodule(submodule)]
pub mod simd {
    use crate::python::prelude::*;
    use crate::simd::dispatch::{list_levels, select_level};

    #[pyfunction]
    fn list_cpu_levels() -> Vec<&'static str> {
        list_levels().into_iter().map(|(name, _)| name).collect()
    }

    #[pyfunction]
    fn get_cpu_level() -> PyResult<&'static str> {
        Ok(select_level()?.0)
    }
}
