//! Bindings of Snp2Bin, conditional independence tests, MMPC and OptNBC.

#[pyo3::pymodule(submodule)]
pub mod selection {
    use pyo3::IntoPyObjectExt;

    use crate::error::Result;
    use crate::genotype::encoding::StateSet;
    use crate::kernels::sample_layout::SampleLayout;
    use crate::kernels::{bit_planes::SnpVariable, counts::map_counts};
    use crate::python::prelude::*;
    use crate::selection::iter_mmpc::{MmpcSearch, Survivors};
    use crate::selection::opt_nbc::{NbcPath, OptNbcOptions, OptNbcSearch};
    use crate::selection::snp2bin::{IDENTITY_LEVELS, Snp2Bin};
    use crate::selection::{ci_test::run_tests, mmpc::MmpcOptions};

    /// Each variable's SNP index, and a mask of genotype states for each of its levels.
    #[derive(FromPyObject)]
    struct VariablesIn<'py> {
        snps: ArrayIn<'py, u32>,
        levels: MatrixIn<'py, u8>,
    }

    impl VariablesIn<'_> {
        fn to_variables<const N: usize>(&self) -> PyResult<Vec<SnpVariable<N>>> {
            let pairs = self.snps.as_slice()?.iter().zip(self.levels.as_slice()?.as_chunks().0);
            Ok(pairs.map(|(&snp, row)| SnpVariable { snp, levels: row.map(StateSet) }).collect())
        }
    }

    #[derive(FromPyObject)]
    enum CodingIn<'py> {
        Rule(Snp2Bin),
        Levels(MatrixIn<'py, u8>),
    }

    #[pyfunction]
    fn code_snps(runner: Runner, packed: PackedIn, strata: StrataIn, rule: Snp2Bin) -> DictResult {
        let (genotypes, strata) = (packed.borrow_view(&runner)?, packed.split_partitions(&strata)?);
        let rows = runner.run(|job| map_counts(job, &genotypes, &strata, |_, x| rule.encode(x)))?;
        to_dict([
            ("levels", to_column(&rows, |row| row.levels.map(|level| level.0))),
            ("chi2", to_column(&rows, |row| [row.chi2])),
        ])
    }

    #[pyfunction]
    fn test_independence(
        runner: Runner,
        packed: PackedIn,
        strata: StrataIn,
        variables: VariablesIn,
        tests: MatrixIn<usize>,
        is_pearson: bool,
    ) -> DictResult {
        let genotypes = packed.borrow_view(&runner)?;
        let layout = SampleLayout::new(&packed.split_partitions(&strata)?);
        let variables = variables.to_variables()?;
        let tests = (tests.as_slice()?, tests.shape()[1]);
        let rows =
            runner.run(|job| run_tests(job, &genotypes, &layout, &variables, tests, is_pearson))?;
        to_dict([
            ("statistic", to_column(&rows, |row| [row.result.statistic])),
            ("df", to_column(&rows, |row| [i64::from(row.result.df)])),
            ("ln_p", to_column(&rows, |row| [row.ln_p])),
            ("samples", to_column(&rows, |row| [i64::from(row.result.n_samples)])),
            ("skipped", to_column(&rows, |row| [row.result.is_skipped])),
        ])
    }

    #[pyfunction]
    fn select_candidates(
        runner: Runner,
        packed: PackedIn,
        strata_sets: Vec<StrataIn>,
        coding: Option<CodingIn>,
        options: MmpcOptions,
        seed: u64,
    ) -> PyResult<Vec<Py<PyDict>>> {
        let sets = strata_sets.iter().map(|strata| packed.split_partitions(strata));
        let (genotypes, strata_sets) = (packed.borrow_view(&runner)?, sets.collect::<Result<_>>()?);
        let search = MmpcSearch { genotypes, strata_sets, options, seed };
        match coding {
            None => to_dicts(runner.run(|job| search.run(job, &|_, _| IDENTITY_LEVELS))?),
            Some(CodingIn::Rule(rule)) => {
                to_dicts(runner.run(|job| search.run(job, &|_, x| rule.encode(x).levels))?)
            }
            Some(CodingIn::Levels(levels)) => {
                let levels = levels.as_slice()?.as_chunks::<2>().0;
                to_dicts(runner.run(|job| search.run(job, &|snp, _| levels[snp].map(StateSet)))?)
            }
        }
    }

    fn to_dicts<const N: usize>(results: Vec<Survivors<N>>) -> PyResult<Vec<Py<PyDict>>> {
        let to_output = |(rows, sizes): Survivors<N>| {
            to_dict([
                ("snps", to_column(&rows, |row| [row.variable.snp])),
                ("levels", to_column(&rows, |row| row.variable.levels.map(|level| level.0))),
                ("ln_p", to_column(&rows, |row| [row.ln_p])),
                ("sizes", Python::attach(|py| sizes.into_py_any(py))?),
            ])
        };
        results.into_iter().map(to_output).collect()
    }

    #[pyfunction]
    fn search_features(
        runner: Runner,
        packed: PackedIn,
        partitions: StrataIn,
        offset: Option<ArrayIn<f64>>,
        variables: VariablesIn,
        initial: Vec<usize>,
        options: OptNbcOptions,
    ) -> PyResult<Vec<Py<PyDict>>> {
        let genotypes = packed.borrow_view(&runner)?;
        let layout = SampleLayout::new(&packed.split_partitions(&partitions)?);
        let offset = offset.as_ref().map(|offset| offset.as_slice()).transpose()?;
        let search = OptNbcSearch { genotypes, layout, offset, initial, options };

        let paths = if variables.levels.shape()[1] == 2 {
            let variables = variables.to_variables::<2>()?;
            runner.run(|job| search.run(job, &variables))?
        } else {
            let variables = variables.to_variables::<4>()?;
            runner.run(|job| search.run(job, &variables))?
        };
        let to_output = |NbcPath { steps, margins, loo_margins }| {
            to_dict([
                ("feature_indices", to_column(&steps, |step| [step.feature as i64])),
                ("is_added", to_column(&steps, |step| [step.is_added])),
                ("score", to_column(&steps, |step| [step.score])),
                ("accuracy", to_column(&steps, |step| [step.accuracy])),
                ("weights", to_column(&steps, |step| step.weights)),
                ("margins", to_array(margins)),
                ("loo_margins", to_array(loo_margins)),
            ])
        };
        paths.into_iter().map(to_output).collect()
    }
}
