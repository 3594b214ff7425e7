//! Bindings of the Bayesian probit learner.

#[pyo3::pymodule(submodule)]
pub mod prediction {
    use crate::genotype::hard_calls::HardCallMatrix;
    use crate::prediction::{problem::TrainingSample, sampler};
    use crate::python::prelude::*;

    #[pymodule_export]
    const N_CHAINS: usize = sampler::N_CHAINS;
    #[pymodule_export]
    const MIN_SIGNAL_Z: f64 = sampler::MIN_SIGNAL_Z;
    #[pymodule_export]
    const MAX_MC_VARIANCE_RATIO: f64 = sampler::MAX_MC_VARIANCE_RATIO;

    /// `weights` and `pips` are flattened, with 3 values per SNP.
    #[pyclass(frozen, get_all, module = "snpcore._core.prediction")]
    struct Posterior {
        snps: NdArray,
        weights: NdArray,
        pips: NdArray,
        intercept: f64,
        held_out_z: f64,
        mc_variance_ratio: f64,
        n_sweeps: usize,
    }

    /// `labels`, `offsets` and `folds` have one entry per stored sample. A negative label excludes
    /// the sample.
    #[pyfunction]
    fn sample_posterior(
        runner: Runner,
        packed: PackedIn,
        labels: ArrayIn<i8>,
        offsets: ArrayIn<f64>,
        folds: ArrayIn<i64>,
        seed: u64,
    ) -> PyResult<Posterior> {
        let (labels, offsets, folds) = (labels.as_slice()?, offsets.as_slice()?, folds.as_slice()?);
        let entries = (0..).zip(labels.iter().zip(offsets).zip(folds));
        let samples = entries.filter_map(|(index, ((&label, &offset), &fold))| {
            let sample = TrainingSample { is_case: label == 1, offset, fold: fold as u32 };
            (label >= 0).then_some((index, sample))
        });
        let (indices, samples): (_, Vec<_>) = samples.unzip();
        let matrix = HardCallMatrix::new(packed.borrow_view(&runner)?, indices)?;
        let fit = runner.run(|job| sampler::fit_probit(job, &matrix, &samples, seed))?;
        let iter_effects = || fit.effects.iter();
        Ok(Posterior {
            snps: to_array(iter_effects().map(|effect| effect.snp).collect()),
            weights: to_array(iter_effects().flat_map(|effect| effect.weights).collect()),
            pips: to_array(iter_effects().flat_map(|effect| effect.pips).collect()),
            intercept: fit.intercept,
            held_out_z: fit.held_out_z,
            mc_variance_ratio: fit.mc_variance_ratio,
            n_sweeps: fit.n_sweeps,
        })
    }
}
