//! Bindings of the genotype simulator.

#[pyo3::pymodule(submodule)]
pub mod simulation {
    use crate::python::prelude::*;
    use crate::simulation;

    #[pyfunction]
    fn draw_genotypes(
        runner: Runner,
        n_samples: usize,
        frequencies: ArrayIn<f64>,
        ld: f64,
        seed: u64,
    ) -> ArrayResult {
        let frequencies = frequencies.as_slice()?;
        let draw_rows = |job: &_| simulation::draw_genotypes(job, n_samples, frequencies, ld, seed);
        runner.run(draw_rows).map(to_array)
    }

    #[pyfunction]
    fn drop_calls(
        runner: Runner,
        mut rows: numpy::PyReadwriteArray1<u8>,
        n_samples: usize,
        rate: f64,
        seed: u64,
    ) -> PyResult<()> {
        let rows = rows.as_slice_mut()?;
        runner.run(|job| simulation::drop_calls(job, rows, n_samples, rate, seed))
    }
}
