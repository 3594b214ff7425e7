//! Bindings of linkage disequilibrium (LD) and kinship.

#[pyo3::pymodule(submodule)]
pub mod structure {
    use rayon::prelude::*;

    use crate::genotype::hard_calls::HardCallMatrix;
    use crate::python::prelude::*;
    use crate::stats::ld::LdMeasure;
    use crate::structure::close_relatives;
    use crate::structure::king::{self, SamplePair};
    use crate::structure::ld::{self, LdSearch};

    /// The `snps` and `ends` of an [`LdSearch`], whether its measure is D', and its `min_ld`.
    type CriterionIn<'py> = (ArrayIn<'py, u32>, ArrayIn<'py, u32>, bool, f64);

    fn to_search<'a>(matrix: HardCallMatrix<'a>, input: &'a CriterionIn) -> PyResult<LdSearch<'a>> {
        let (snps, ends) = (input.0.as_slice()?, input.1.as_slice()?);
        Ok(LdSearch { matrix, snps, ends, measure: LdMeasure::new(input.2), min_ld: input.3 })
    }

    #[pyfunction]
    fn clump_snps(
        runner: Runner,
        packed: PackedIn,
        samples: ArrayIn<u32>,
        criterion: CriterionIn,
        ranks: ArrayIn<u32>,
    ) -> ArrayResult {
        let search = to_search(packed.select(&runner, &samples)?, &criterion)?;
        let ranks = ranks.as_slice()?;
        runner.run(|job| search.clump_snps(job, ranks)).map(to_array)
    }

    #[pyfunction]
    fn extend_by_ld(
        runner: Runner,
        packed: PackedIn,
        samples: ArrayIn<u32>,
        criterion: CriterionIn,
        is_seed: ArrayIn<bool>,
    ) -> ArrayResult {
        let search = to_search(packed.select(&runner, &samples)?, &criterion)?;
        let is_seed = is_seed.as_slice()?;
        runner.run(|job| search.mark_proxies(job, is_seed)).map(to_array)
    }

    #[pyfunction]
    fn compute_ld_matrix(
        runner: Runner,
        packed: PackedIn,
        samples: ArrayIn<u32>,
        is_d_prime: bool,
    ) -> ArrayResult {
        let (matrix, measure) = (packed.select(&runner, &samples)?, LdMeasure::new(is_d_prime));
        runner.run(|job| ld::compute_matrix(job, &matrix, measure)).map(to_array)
    }

    #[pyfunction]
    fn compute_pair_ld(
        runner: Runner,
        packed: PackedIn,
        samples: ArrayIn<u32>,
        pairs: ArrayIn<u32>,
    ) -> ArrayResult {
        let (matrix, pairs) = (packed.select(&runner, &samples)?, pairs.as_slice()?);
        runner.run(|job| ld::compute_pair_ld(job, &matrix, pairs)).map(to_matrix)
    }

    /// Returns a row per pair: two sample indices, `n_called`, `hethet` and `ibs0`.
    fn to_rows(pairs: &[SamplePair]) -> Vec<[u32; 5]> {
        let to_row =
            |&SamplePair { indices: [i, j], ibs }| [i, j, ibs.n_called, ibs.hethet, ibs.ibs0];
        pairs.par_iter().map(to_row).collect()
    }

    /// Returns the pairs and their kinship. `other` is a second study's genotypes and samples, and
    /// which of its SNPs are swapped.
    #[pyfunction]
    fn compute_kinship(
        runner: Runner,
        packed: PackedIn,
        samples: ArrayIn<u32>,
        other: Option<(PackedIn, ArrayIn<u32>, ArrayIn<bool>)>,
        threshold: Option<f64>,
    ) -> PyResult<ArrayPair> {
        let matrix = packed.select(&runner, &samples)?;
        let other_matrix;
        let other = match &other {
            Some((packed, samples, is_swapped)) => {
                other_matrix = packed.select(&runner, samples)?;
                Some((&other_matrix, is_swapped.as_slice()?))
            }
            None => None,
        };
        let (rows, kinship) = runner.run(|job| {
            let pairs = king::find_pairs(job, &matrix, other, threshold)?;
            let kinship = pairs.par_iter().map(|pair| king::estimate_kinship(&pair.ibs));
            Ok((to_rows(&pairs), kinship.collect()))
        })?;
        Ok((to_matrix(rows), to_array(kinship)))
    }

    /// Returns the pairs of close relatives and their kinship, and each sample's noise floor.
    #[pyfunction]
    fn find_close_relatives(
        runner: Runner,
        packed: PackedIn,
        samples: ArrayIn<u32>,
        threshold: f64,
    ) -> PyResult<(ArrayPair, NdArray)> {
        let matrix = packed.select(&runner, &samples)?;
        let (rows, result) = runner.run(|job| {
            let result = close_relatives::find_pairs(job, &matrix, threshold)?;
            Ok((to_rows(&result.pairs), result))
        })?;
        Ok(((to_matrix(rows), to_array(result.kinship)), to_array(result.noise_floors)))
    }
}
