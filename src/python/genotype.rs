//! Bindings that unpack, repack, count and multiply genotypes.

#[pyo3::pymodule(submodule)]
pub mod genotype {
    use crate::genotype::{dosages::DosageMatrix, sample_set::SampleSet};
    use crate::genotype::{hard_calls::HardCallMatrix, matrix::GenotypeMatrix, packing};
    use crate::kernels::{counts::map_counts, dosage_products::add_expected_weights};
    use crate::python::prelude::*;

    #[pyfunction]
    fn unpack_calls(runner: Runner, packed: PackedIn, samples: ArrayIn<u32>) -> ArrayResult {
        let matrix = packed.select(&runner, &samples)?;
        let calls = runner.run(|job| packing::unpack_calls(job, &matrix))?;
        Ok(to_ndarray(calls, &[matrix.genotypes.n_snps(), matrix.samples.len()]))
    }

    #[pyfunction]
    fn repack_samples(runner: Runner, packed: PackedIn, samples: ArrayIn<u32>) -> ArrayResult {
        let matrix = packed.select(&runner, &samples)?;
        runner.run(|job| packing::repack_samples(job, &matrix)).map(to_array)
    }

    #[pyfunction]
    fn count_genotypes(runner: Runner, packed: PackedIn, labels: ArrayIn<i8>) -> ArrayResult {
        let (genotypes, classes) = (packed.borrow_view(&runner)?, [packed.split_classes(&labels)?]);
        let counts = runner.run(|job| map_counts(job, &genotypes, &classes, |_, x| x[0]))?;
        Ok(to_ndarray(counts.into_flattened().into_flattened(), &[genotypes.n_snps(), 4, 2]))
    }

    #[pyfunction]
    fn sum_weights(
        runner: Runner,
        packed: PackedIn,
        weights: MatrixIn<f64>,
    ) -> PyResult<ArrayPair> {
        let matrix = HardCallMatrix::with_all_samples(packed.borrow_view(&runner)?);
        let weights = weights.as_array();
        let (sums, n_calls) = runner.run(|job| matrix.matmul_one_hot(job, weights))?;
        Ok((to_array(sums), to_array(n_calls)))
    }

    /// Adds to `scores` the result of `sum_weights` for `values`, which are those of a `DosageMatrix`.
    #[pyfunction]
    fn add_dosage_weights(
        runner: Runner,
        values: numpy::PyReadonlyArray3<f32>,
        weights: MatrixIn<f64>,
        scores: (ArrayIn<f64>, ArrayIn<u64>),
    ) -> PyResult<ArrayPair> {
        let samples = &SampleSet::from_predicate(values.shape()[2], |_| true);
        let (matrix, weights) =
            (DosageMatrix { values: values.as_slice()?, samples }, weights.as_array());
        let mut scores = (scores.0.to_vec()?, scores.1.to_vec()?);
        runner.run(|job| add_expected_weights(job, &matrix, weights, &mut scores))?;
        Ok((to_array(scores.0), to_array(scores.1)))
    }

    #[pyfunction]
    fn compute_dosage_moments(
        runner: Runner,
        values: numpy::PyReadonlyArray3<f32>,
        samples: ArrayIn<u32>,
    ) -> ArrayResult {
        let samples = &SampleSet::new(values.shape()[2], samples.to_vec()?)?;
        let matrix = DosageMatrix { values: values.as_slice()?, samples };
        runner.run(|job| matrix.compute_moments(job)).map(to_matrix)
    }

    #[pyfunction]
    fn compute_moments(runner: Runner, packed: PackedIn, samples: ArrayIn<u32>) -> ArrayResult {
        let matrix = packed.select(&runner, &samples)?;
        runner.run(|job| matrix.compute_moments(job)).map(to_matrix)
    }

    #[pyfunction]
    fn matmul(
        runner: Runner,
        packed: PackedIn,
        samples: ArrayIn<u32>,
        centers: ArrayIn<f32>,
        weights: MatrixIn<f32>,
    ) -> ArrayResult {
        let matrix = packed.select(&runner, &samples)?;
        let (centers, weights) = (centers.as_slice()?, weights.as_array());
        runner.run(|job| matrix.matmul(job, centers, weights)).map(to_numpy)
    }

    #[pyfunction]
    fn transpose_matmul(
        runner: Runner,
        packed: PackedIn,
        samples: ArrayIn<u32>,
        centers: ArrayIn<f32>,
        weights: MatrixIn<f32>,
    ) -> ArrayResult {
        let matrix = packed.select(&runner, &samples)?;
        let (centers, weights) = (centers.as_slice()?, weights.as_array());
        runner.run(|job| matrix.transpose_matmul(job, centers, weights)).map(to_numpy)
    }
}
