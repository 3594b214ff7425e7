//! Bindings of the QC filters.

#[pyo3::pymodule(submodule)]
pub mod quality {
    use crate::genotype::sample_set::SampleSet;
    use crate::python::prelude::*;
    use crate::quality::{QcScreen, SnpStatistics};

    /// Label 2 marks a sample that is included but has no status.
    fn build_screen<'a>(
        runner: &Runner,
        packed: &'a PackedIn,
        labels: &ArrayIn<i8>,
    ) -> PyResult<QcScreen<'a>> {
        let (classes, labels) = (packed.split_classes(labels)?, labels.as_array());
        let unlabeled_set = SampleSet::from_predicate(labels.len(), |i| labels[i] == 2);
        Ok(QcScreen::new(packed.borrow_view(runner)?, classes, unlabeled_set))
    }

    #[pyfunction]
    fn filter_snps(
        runner: Runner,
        packed: PackedIn,
        labels: ArrayIn<i8>,
        minima: SnpStatistics,
    ) -> PyResult<ArrayPair> {
        let screen = build_screen(&runner, &packed, &labels)?;
        let (failures, missing_counts) = runner.run(|job| screen.apply_filters(job, minima))?;
        Ok((to_array(failures), to_array(missing_counts)))
    }

    #[pyfunction]
    fn compute_statistics(runner: Runner, packed: PackedIn, labels: ArrayIn<i8>) -> ArrayResult {
        let screen = build_screen(&runner, &packed, &labels)?;
        Ok(to_matrix(runner.run(|job| screen.compute_statistics(job))?.0))
    }
}
